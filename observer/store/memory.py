"""A `Source` that holds its traffic in memory, for commands that are given files."""

from collections.abc import Iterable, Iterator

import numpy as np

from observer.model.arrays import fullest_rows, take, take_calls
from observer.model.columns import to_traffic
from observer.model.observation import MINUTE, Observation
from observer.model.overlaps import CLUES, POLL, REST, Sighting, settle
from observer.model.traffic import HELD_BLOCKS, Census, Ints, Loss, Names, Traffic, Window


class MemorySource:
    def __init__(self, observations: Iterable[Observation], losses: Iterable[Loss] = ()) -> None:
        traffic = to_traffic(observations)
        # Read second: an importer reports its losses while its observations are being consumed.
        self._losses = list(losses)
        ids = traffic.calls.id
        unnumbered = np.flatnonzero(ids == 0)
        ids[unnumbered] = unnumbered + 1
        traffic = take(traffic, fullest_rows(traffic.calls))
        self._traffic = settle(_sightings(traffic)).apply(traffic)

    def census(self, window: Window) -> Census:
        calls, rows = self._traffic.calls, self._rows(window)
        keys = [
            calls.account[rows],
            calls.model.codes[rows],
            calls.provider.codes[rows],
            calls.started_at[rows] // MINUTE,
        ]
        order = np.lexsort(keys)
        begins_group = np.arange(len(rows)) == 0
        for key in keys:
            begins_group[1:] |= np.diff(key[order]) != 0
        rows, begins = rows[order], np.flatnonzero(begins_group)
        counts = np.diff(begins, append=len(rows))
        lengths = np.diff(self._traffic.prompt_starts) + HELD_BLOCKS * (calls.follows != 0)
        blocks = np.add.reduceat(lengths[rows], begins)
        by_time = np.argsort(rows[begins])
        first, last = rows[begins][by_time], rows[begins + counts - 1][by_time]
        return Census(
            first_at=calls.started_at[first],
            last_at=calls.started_at[last],
            provider=Names(calls.provider.codes[first], calls.provider.values),
            model=Names(calls.model.codes[first], calls.model.values),
            account=calls.account[first],
            calls=counts[by_time],
            blocks=blocks[by_time],
        )

    def load(self, window: Window, accounts: frozenset[int] | None = None) -> Traffic:
        rows = self._rows(window)
        if accounts is not None:
            wanted = np.fromiter(accounts, np.uint64)
            rows = rows[np.isin(self._traffic.calls.account[rows], wanted)]
        return take(self._traffic, rows)

    def losses(self, window: Window) -> list[Loss]:
        return window.losses_among(self._losses)

    def _rows(self, window: Window) -> Ints:
        return np.arange(*np.searchsorted(self._traffic.calls.started_at, window.bounds()))


def _sightings(traffic: Traffic) -> Iterator[Sighting]:
    calls = traffic.calls
    polls = calls.shape.among(POLL)
    if len(calls.origin.values) < 2 and not polls.any():
        return iter(())
    witnesses = np.where(polls, -1, calls.origin.codes).tolist()
    summed = calls.session.codes[calls.origin.among(REST)]
    suspect = polls | np.isin(calls.session.codes, summed)
    for clue in CLUES:
        values = list(zip(*(getattr(calls, name).tolist() for name in clue), strict=True))
        last = dict(zip(values, witnesses, strict=True))
        shared = {v for v, by in zip(values, witnesses, strict=True) if v[0] and by != last[v]}
        suspect = suspect | np.fromiter(map(shared.__contains__, values), np.bool_)
    rows = np.flatnonzero(suspect)
    columns = vars(take_calls(calls, rows)) | {"block_count": np.diff(traffic.prompt_starts)[rows]}
    return map(Sighting, *(columns[name].tolist() for name in Sighting._fields), strict=False)
