"""One receipt by its id, quickly, even from a large store that changes every second."""

import re
import time

import msgspec
import numpy as np

from cacheshadow.service.analyses import Analyses, Held
from cacheshadow.service.following import Following
from cacheshadow.service.questions import FoundReceipt, NotFound, ReceiptQuestion
from observer.model.traffic import Window
from observer.store.lookup import Neighbours, Place, locate
from observer.store.snapshot import Snapshot
from projections.analysis import Options, analyse
from projections.planning.slices import BLOCKS_PER_CALL
from projections.result import SCHEMA_VERSION, Receipt

# Both count a long prompt as several calls, as a replay's cost does.
SMALL_STORE = 10_000
NEIGHBOURS = 2_000

_MADE_ID = re.compile(r"call-([0-9]{1,18})-[0-9]+")  # of a call that came with none
_MISSING = (
    "No text generation call has that response or request id. A call appears within two "
    "seconds of its end."
)


class Finder:
    def __init__(self, following: Following, analyses: Analyses) -> None:
        self._following, self._analyses = following, analyses
        self._nearby: Held | None = None

    def find(self, question: ReceiptQuestion, asked_at: float) -> FoundReceipt:
        wanted = question.id.strip()
        if question.whole or not self._following.store:
            return _receipt(self._analyses.current(question, asked_at), wanted)
        window, snapshot = self._following.window(question), self._following.source()
        if not (wanted and isinstance(snapshot, Snapshot)):
            raise NotFound(_MISSING)
        made = _MADE_ID.fullmatch(wanted)
        place = locate(snapshot, window, wanted, int(made[1]) if made else None, NEIGHBOURS)
        if not place:
            raise NotFound(_MISSING)
        if max(place.store_calls, place.store_blocks // BLOCKS_PER_CALL) <= SMALL_STORE:
            return _receipt(self._analyses.current(question, asked_at), wanted)
        whole, nearby = self._analyses.held(question), self._nearby
        if whole and self._has(whole, snapshot, place):
            return _receipt(whole, wanted, place.started_at)
        inside = nearby and nearby.window.overlap(window) == nearby.window
        if not (nearby and inside and self._has(nearby, snapshot, place)):
            nearby = self._nearby = self._among_neighbours(snapshot, place)
        return _receipt(nearby, wanted)

    def _among_neighbours(self, snapshot: Snapshot, place: Place) -> Held:
        """Mostly those before the call, since they are what it could have read."""
        window = Window(_reach(place.before, NEIGHBOURS), _reach(place.after, NEIGHBOURS // 4) + 1)
        version, book = self._following.version(), self._following.reading().price_book()
        return Held(analyse(snapshot, book, Options(window, ())), window, version, time.monotonic())

    def _has(self, held: Held, now: Snapshot, place: Place) -> bool:
        """Whether it knows the call as it now stands, and can give it without another replay."""
        jobs = [settlement.job for settlement in held.analysis.settlements]
        then = jobs[0].source if jobs else None
        return (
            isinstance(then, Snapshot)
            and then.generation == now.generation
            and then.last_batch >= place.batch
            and held.window.holds(place.started_at)
            and held.version.prices == self._following.prices_version()
            and all(job.kept for job in jobs if job.slice.holds(place.started_at))
        )


def _reach(neighbours: Neighbours, most: int) -> int:
    times, blocks = neighbours
    so_far = np.cumsum(np.maximum(blocks / BLOCKS_PER_CALL, 1))
    return int(times[min(int(np.searchsorted(so_far, most)), len(times) - 1)])


def _receipt(held: Held, wanted: str, started_at: int | None = None) -> FoundReceipt:
    found: list[Receipt] = []
    settlements = held.analysis.replayed() if started_at is None else held.analysis.settlements
    for settlement in settlements if wanted else ():
        if started_at is not None and not settlement.job.slice.holds(started_at):
            continue
        kept = settlement.job.kept
        if kept and not _MADE_ID.fullmatch(wanted):
            calls = kept[0].calls
            if wanted not in calls.response_id and wanted not in calls.request_id:
                continue
        batch = settlement.receipts()
        rows = np.flatnonzero((batch.ids == wanted) | (batch.calls.request_id == wanted))
        found += batch.receipts(rows[:1])
    if not found and started_at is not None:  # that was the time of a duplicate, or of a poll
        return _receipt(held, wanted)
    if not found:
        raise NotFound(_MISSING)
    return FoundReceipt(
        **msgspec.structs.asdict(min(found, key=lambda receipt: receipt.started_at)),
        schema_version=SCHEMA_VERSION,
        window=held.analysis.projection.window,
    )
