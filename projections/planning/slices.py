"""Split traffic by time and account. A cache forgets, so each slice needs only a short lead-in."""

from dataclasses import dataclass, replace

import numpy as np

from observer.model.observation import MINUTE, SECOND
from observer.model.traffic import Census, Ints, Window
from projections.arrays import factorize
from projections.pricing import PriceBook
from projections.replay.partial_blocks import REUSE_TTLS

SLICE_CALLS = 125_000
BLOCKS_PER_CALL = 20  # a call with more than this counts as several
STRAYS = 0.1
LARGE_CALLS = SLICE_CALLS
UNEVEN = 0.07  # the share of the calls by which the halves of large traffic may be off


@dataclass(frozen=True)
class Slice:
    since: int
    until: int
    lead_in_since: int
    accounts: frozenset[int] | None
    is_last: bool
    count: int = 1  # of all slices
    borrows_since: int | None = None  # for a short one; see `rare_calls`

    @property
    def window(self) -> Window:
        return Window(self.lead_in_since, self.until)

    def holds(self, at: int) -> bool:
        return self.since <= at < self.until


def longest_ttl(census: Census, book: PriceBook) -> int:
    _, firsts = factorize(census.provider.codes, census.model.codes)
    rules = (book.rules(census.provider.at(row), census.model.at(row)) for row in firsts)
    return max([REUSE_TTLS[1], *(ttl.seconds * SECOND for each in rules for ttl in each.ttls)])


def weights_of(census: Census) -> Ints:
    return np.maximum(census.calls, census.blocks // BLOCKS_PER_CALL)


def is_large(census: Census) -> bool:
    """Then what every slice depends on is rounded, so that their results outlast new calls."""
    return int(weights_of(census).sum()) > LARGE_CALLS


def roundest(low: int, high: int) -> int:
    """The number in the range with the most trailing zero bits. It stays while the range drifts."""
    bits = max((low ^ high).bit_length() - 1, 0)
    return high >> bits << bits


def midpoint(census: Census, slices: list[Slice]) -> int:
    """Halves the window, or the calls, if a few strays would be all that one half has."""
    middle = (int(census.first_at.min()) + int(census.last_at.max()) + 1) // 2
    times = np.concatenate((census.first_at, census.last_at))
    order = np.argsort(times, kind="stable")
    share = np.cumsum(np.tile(census.calls, 2)[order]) / (2 * census.calls.sum())
    times = times[order]
    early, median, late = times[np.searchsorted(share, (STRAYS, 0.5, 1 - STRAYS))]
    middle = middle if early < middle <= late else int(median) + 1
    if not is_large(census):
        return middle
    around = share[np.searchsorted(times, middle) - 1] + np.array([-UNEVEN, UNEVEN])
    low, high = times[np.searchsorted(share, around.clip(STRAYS, 1 - STRAYS))].tolist()
    if not low < middle <= high:
        return middle
    cuts = (each.since for each in slices if low < each.since <= high)
    return min(cuts, key=lambda cut: abs(cut - middle), default=roundest(low, high))


def split(census: Census, lead_in: int) -> list[Slice]:
    """Slices in time order. They depend on the traffic alone, not on how it was stored.

    They end at round times, so a late call or a window that has moved on leaves most as they were.
    """
    order = np.argsort(census.first_at, kind="stable")
    minute = census.first_at[order] // MINUTE * MINUTE
    weight, account = weights_of(census)[order], census.account[order]
    before, total = np.cumsum(weight) - weight, int(weight.sum())
    start, end = int(census.first_at.min()), int(census.last_at.max()) + 1
    step, fewest, large = max(SLICE_CALLS // 5, 1), SLICE_CALLS // 20, is_large(census)

    def minute_after(calls: int) -> int:
        at = int(np.searchsorted(before, before[row] + calls))
        return int(minute[at]) // MINUTE if at < len(minute) else end // MINUTE + 1

    def borrows_since() -> int | None:
        if weight[row:stop].sum() >= (half := SLICE_CALLS // 2):
            return None
        first = int(np.searchsorted(before, before[row] - half))
        # Whole minutes only, and none that would take it past the half.
        at = int(minute[first - 1]) + MINUTE if first else start
        return at if at < since - lead_in else None

    slices: list[Slice] = []
    row = 0
    while row < len(minute):
        spare, until = total - int(before[row]) - fewest, end
        if spare > SLICE_CALLS:
            cut = roundest(minute_after(SLICE_CALLS * 3 // 4), minute_after(SLICE_CALLS))
            # A slice shorter than its lead-in would spend most of its work on that.
            until = min(max(cut, -(-(int(minute[row]) + lead_in) // MINUTE)) * MINUTE, end)
        elif large and slices and (steps := spare // step) > 0:
            # The last slice is the one that new calls change, so it is kept short.
            cut = minute_after(steps * step) * MINUTE
            until = min(cut, end) if cut - int(minute[row]) >= steps * lead_in else end
        stop = int(np.searchsorted(minute, until))
        since = max(int(minute[row]), start)
        warm = slice(int(np.searchsorted(minute, since - lead_in - MINUTE)), stop)
        times = since, until, max(since - lead_in, start)
        slices += [
            Slice(*times, accounts, until == end, borrows_since=borrows_since())
            for accounts in _account_sets(account[warm], weight[warm])
        ]
        row = stop
    return [replace(each, count=len(slices)) for each in slices]


def _account_sets(account: np.ndarray, weight: Ints) -> list[frozenset[int] | None]:
    if weight.sum() <= 3 * SLICE_CALLS:
        return [None]
    row, firsts = factorize(account)
    size = np.bincount(row, weight)
    batch = (np.cumsum(size) - size) // (2 * SLICE_CALLS)
    return [frozenset(account[firsts[batch == n]].tolist()) for n in np.unique(batch)]
