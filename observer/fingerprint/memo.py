"""Remember what has been read, because each turn of a conversation repeats the ones before."""

from collections import defaultdict
from collections.abc import Hashable
from typing import Any

from observer.limits import MEBIBYTE

BUDGET_BYTES = 48 * MEBIBYTE
ENTRY_BYTES = 400


class Memo:
    """Tables that share one budget, and are all emptied when it is spent."""

    def __init__(self) -> None:
        self.tables: defaultdict[Hashable, dict[Any, Any]] = defaultdict(dict)
        self._spent = 0

    def keep(self, table: dict[Any, Any], key: Hashable, value: object, size: int = 0) -> None:
        self._spent += ENTRY_BYTES + size
        table[key] = value

    def spend(self, size: int) -> None:
        self._spent += size

    def trim(self) -> None:
        """Only between calls: the times in a call's blocks are looked up after it has been read."""
        if self._spent > BUDGET_BYTES:
            self._spent = 0
            for each in self.tables.values():
                each.clear()
