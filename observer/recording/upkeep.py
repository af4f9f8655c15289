"""What goes on beside recording: filling the store from the spool, checks, pruning, shipping."""

import time
from collections.abc import Callable
from contextlib import suppress

from observer.errors import UserError, warn
from observer.fleet.shipping import Shipper
from observer.recording.repeating import Repeating
from observer.store import salvage, shipped, spool
from observer.store.retention import Retention
from observer.store.store import Store

FLUSH_EVERY = 0.5  # seconds
STORE_EVERY = 2.0  # a write costs some 30 ms however small, and readers empty the spool themselves
CHECK_EVERY = 6 * 3600.0
LAST_SHIPMENT_WITHIN = 20


class Upkeep:
    """Each job has a thread, so that a slow one holds up no other."""

    def __init__(
        self, store: Store, ship: str, retention: Retention, seal: Callable[[], None] = lambda: None
    ) -> None:
        self._store, self._ship, self._seal = store, ship, seal
        self._backlog: tuple[tuple[object, ...], tuple[int, int | None]] = (), (0, None)
        self._store_after = 0.0
        self._is_finishing = False
        if ship:
            with suppress(OSError):
                shipped.expect(store.home)  # before retention can delete anything
        self._checking = Repeating(self._check, "The store was not checked", retry_after=60)
        self._flushing = Repeating(self._flush, "Calls wait in the spool", 2 * FLUSH_EVERY)
        self._shipping = self._pruning = None
        if ship:
            self._shipping = Repeating(Shipper(store, ship).keep_up, "Not shipped", retry_after=10)
        if retention:
            self._pruning = Repeating(lambda: retention.enforce(store), "Not pruned", 60)

    def backlog(self) -> tuple[int, int | None]:
        """As `shipped.backlog`. The last known answer stands while the store can't be read."""
        if self._ship:
            with suppress(UserError, OSError):
                version = *self._store.version(), shipped.lock_file(self._store.home).read_bytes()
                if version != self._backlog[0]:
                    self._backlog = version, self._store.backlog()
        return self._backlog[1]

    def finish(self) -> None:
        self._is_finishing = True
        self._checking.cancel(within=2)
        self._flushing.finish(within=30)
        if self._shipping:
            self._shipping.finish(within=LAST_SHIPMENT_WITHIN)
            if calls := self.backlog()[0]:
                warn(
                    f"{calls:,} call{'s were' if calls > 1 else ' was'} not shipped to "
                    f"{self._ship}. Keep {self._store.home}, and run `cacheshadow ship`."
                )
        if self._pruning:
            self._pruning.cancel(within=5)

    def _flush(self) -> float:
        self._seal()
        if self._is_finishing or time.monotonic() >= self._store_after:
            has_calls = bool(spool.files(self._store.home))
            self._store.drain_spool(wait=1)
            self._store_after = time.monotonic() + STORE_EVERY * has_calls
        return FLUSH_EVERY

    def _check(self) -> float:
        if salvage.is_damaged(self._store.database):
            salvage.mend(self._store.database)
        return CHECK_EVERY
