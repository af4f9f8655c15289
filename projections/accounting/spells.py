"""Each workload's calls in spells of time, cut where a cause first shows and after it last does."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from observer.model.observation import CLOCK_LINES, SECOND
from observer.model.traffic import Flags, Floats, Hashes, Ints
from projections.accounting.receipts import Receipts
from projections.arrays import Array, changes, factorize
from projections.causes import CAUSES, Cause
from projections.planning.replayed import Replayed
from projections.pricing.rule_columns import LONG
from projections.repairs.catalog import BITS, REPAIRS

# These are read from the requests, so they show whatever else is wrong.
NEVER_HIDDEN = (
    *(Cause.VOLATILE_TEXT, Cause.SHARED_TEXT_IN_BLOCK, Cause.PASSAGES_REORDERED),
    *(Cause.TOOLS_REORDERED, Cause.KEYS_REORDERED),
)
OF_WRITES = (Cause.TTL_TOO_LONG, Cause.WASTED_WRITE)
OF_LATER_TURNS = (Cause.HISTORY_EDITED, Cause.OUT_OF_REACH)


class Sum(IntEnum):
    CALLS = 0  # that the model read
    LIST = 1
    ACTUAL = 2
    ACHIEVABLE = 3
    CLOCKS = 4  # calls that state their own time in the text to be cached
    MARKERS = 5  # this and the rest say how the calls ask for caching
    LONG = 6
    MARKS_END = 7


class Evidence(IntEnum):
    ANY = 0  # a miss, or a request that a repair would change
    MISSES = 1
    IN_SYSTEM = 2  # changing text, in the tools or the system text


class Count(IntEnum):
    """Calls, for one cause."""

    SHOWS = 0
    ONSETS = 1  # it shows, and didn't in the trial before
    TRIALS = 2  # it could have shown
    CONVERSATIONS_SHOWING = 3  # each is counted at its first such call
    CONVERSATIONS_TRIED = 4


@dataclass(frozen=True)
class Clock:
    where: str
    line: int
    example: str


@dataclass(frozen=True)
class Spells:
    """One row a spell."""

    workload: Ints
    times: Ints  # of its first and last call
    ids: Hashes  # the same
    sums: Floats  # by Sum
    counts: Ints  # by Count, Evidence and Cause
    clocks: dict[int, Clock]  # by workload

    @classmethod
    def of(cls, receipts: Receipts) -> Spells:
        replayed, calls, today = receipts.replayed, receipts.replayed.calls, receipts.replayed.today
        rows = np.flatnonzero(replayed.own & calls.served)
        rows = rows[np.argsort(replayed.workloads.of_call[rows], kind="stable")]
        workload = receipts.workload_rows[replayed.workloads.of_call[rows]]
        has_clock = (calls.clock_at > 0) & ((today.markers.counts > 0) | replayed.rules.automatic)
        missed: Array = (_missed(replayed) | has_clock << Cause.VOLATILE_TEXT)[rows]
        in_system: Array = (has_clock | replayed.diagnosis.system_varies)[rows]
        bits = {
            Evidence.ANY: missed | _repaired(replayed)[rows],
            Evidence.MISSES: missed,
            Evidence.IN_SYSTEM: in_system << Cause.VOLATILE_TEXT,
        }
        shows = {(it, cause): bits[it] >> cause & 1 > 0 for it in Evidence for cause in CAUSES[1:]}

        begins = np.append(changes(workload), False)
        for flags in shows.values():
            at = np.flatnonzero(flags)
            firsts = changes(workload[at])
            begins[at[firsts]] = begins[at[np.roll(firsts, -1)] + 1] = True
        starts = np.flatnonzero(begins[:-1])
        spell = np.cumsum(begins[:-1]) - 1
        ends = rows[np.stack((starts, np.append(starts, len(rows))[1:] - 1), axis=1)]

        counts = np.zeros((len(starts), len(Count), len(Evidence), len(CAUSES)), np.int32)
        conversation, _ = factorize(workload, replayed.conversation[rows])
        could = [_could_show(replayed, cause)[rows] for cause in CAUSES]
        for (evidence, cause), flags in shows.items():
            if evidence == Evidence.IN_SYSTEM and cause != Cause.VOLATILE_TEXT:
                continue
            tried = np.flatnonzero(flags | could[cause])
            shown = flags[tried]
            onsets = tried[shown & changes(workload[tried], shown)]
            first_of_each = (_firsts(conversation, it) for it in (tried[shown], tried))
            for count, at in zip(Count, (tried[shown], onsets, tried, *first_of_each), strict=True):
                counts[:, count, evidence, cause] = np.bincount(spell[at], minlength=len(starts))
        usd = (receipts.input_usd[name] for name in ("list", "actual", "achievable"))
        marks_end = today.markers.last() == replayed.locator.starts[1:] - 1
        asks = (has_clock, today.markers.counts, today.outcome.cached_long > 0, marks_end)
        columns: list[Array] = [
            np.ones(len(rows)),
            *(column[rows - receipts.first] for column in usd),
            *(column[rows] for column in asks),
        ]
        sums = np.stack([np.bincount(spell, it, len(starts)) for it in columns], axis=1)
        ticking = np.flatnonzero(has_clock[rows])
        clocks = {
            int(workload[at]): _clock(replayed, int(rows[at]))
            for at in ticking[changes(workload[ticking])]
        }
        return cls(workload[starts], calls.started_at[ends], calls.id[ends], sums, counts, clocks)

    @classmethod
    def joined(cls, parts: list[Spells]) -> Spells:
        """Of slices in time order. The rows are by workload, and then by time."""
        order = np.argsort(np.concatenate([it.workload for it in parts]), kind="stable")
        columns = {
            name: np.concatenate([getattr(it, name) for it in parts])[order]
            for name in ("workload", "times", "ids", "sums", "counts")
        }
        return cls(**columns, clocks={row: it for each in parts for row, it in each.clocks.items()})

    def renumbered(self, rows: Ints) -> Spells:
        clocks = {int(rows[row]): clock for row, clock in self.clocks.items()}
        return replace(self, workload=rows[self.workload], clocks=clocks)

    def of_workload(self, workload: int) -> Spells:
        at = slice(*np.searchsorted(self.workload, (workload, workload + 1)))
        columns = self.workload[at], self.times[at], self.ids[at], self.sums[at], self.counts[at]
        return Spells(*columns, self.clocks)


def _firsts(group: Ints, rows: Ints) -> Ints:
    """Of these rising rows, the first in each group."""
    first = np.full(len(group), -1)
    of_row = group[rows]
    first[of_row[::-1]] = rows[::-1]
    is_first = first[of_row] == rows
    firsts: Ints = rows[is_first]
    return firsts


def _missed(replayed: Replayed) -> Ints:
    """A bit for each cause that cost a call something."""
    misses = replayed.diagnosis.misses
    bits: Array = (replayed.today.outcome.cached_long > 0) << Cause.TTL_TOO_LONG
    for cause in (misses.head.cause, misses.history.cause, misses.cause):
        bits |= np.int64(1) << cause
    return bits


def _repaired(replayed: Replayed) -> Ints:
    """A bit for each cause that a call has, though another hid it or a warm cache spared it."""
    bits: Array = replayed.diagnosis.misses.faults | replayed.diagnosis.varying
    for repair in (each for each in REPAIRS if each.changes_content):
        for variant, _ in replayed.planning.variants.by_repairs.get(BITS[repair.name], ()):
            bits[variant.rows[variant.touched > 0]] |= 1 << repair.cause
    return bits


def _could_show(replayed: Replayed, cause: Cause) -> Flags:
    """A call with nothing to reuse proves nothing, nor does one that an earlier cause broke."""
    if cause in OF_WRITES:
        return replayed.own
    gap = replayed.planning.reuse_gap
    could: Flags = (gap >= 0) & (gap * SECOND <= replayed.rules.ttl[LONG])
    could |= replayed.today.outcome.read > 0
    if cause in OF_LATER_TURNS:
        could &= replayed.conversation_start < replayed.calls.started_at
    if cause not in NEVER_HIDDEN:
        earlier = np.array([0 < it < cause or it in NEVER_HIDDEN for it in CAUSES])
        misses = replayed.diagnosis.misses
        could &= ~earlier[misses.head.cause] & ~earlier[misses.history.cause]
    return could


def _clock(replayed: Replayed, call: int) -> Clock:
    position, line = divmod(int(replayed.calls.clock_at[call]), CLOCK_LINES)
    return Clock(replayed.locator.path_of(call, position), line, replayed.id_of(call))
