"""How much sooner the first token comes for each prompt token that is read and not computed.

For each model, the wait is fitted to the tokens computed, the tokens read and, where the answer
came all at once, its length. Each token also attends to those ahead of it, so the first ones, which
a cache saves, are the quickest; a straight line would overstate them.

A busy server slows neighbouring calls alike, and prompts may grow with the load. So the fit is to
how each call differs from the one before, and the interval is a jackknife over stretches of time.
"""

from dataclasses import dataclass

import numpy as np

from observer.model.observation import SECOND
from observer.model.traffic import Calls, Flags, Floats, Ints
from projections.accounting.totals import GroupTotals
from projections.arrays import Array, previous, running, starts_of, sums

STRETCHES = 20  # each needs a call that follows another
# For 99%, with one degree of freedom fewer than STRETCHES. That leaves 95% among the estimates that
# are shown, since one that came out too high is likelier to pass WIDEST.
STUDENTS_T = 2.861
LEAST_R_SQUARED = 0.3
WIDEST = 2 / 3  # half the interval, over the estimate
STREAMED = 0.05  # of its duration, at least, came after the first byte
STEADY_READS = 32  # tokens; reads that vary by less say nothing about the time that one takes
UNIT = 1000  # tokens, to keep the sums of like size
COLUMNS = 6
ONE, COMPUTED, READ, OUTPUT, ATTENTION, WAIT = range(COLUMNS)
_PAIRS = np.triu_indices(COLUMNS)
CALLS, WAITED = -2, -1


@dataclass(frozen=True)
class Fit:
    costs: Floats  # seconds for a token that is computed and not read, and for a unit of attention
    without_each: Floats  # the same, with each stretch left out
    calls: int
    r_squared: float

    def saved(self, tokens: float, attended: float) -> tuple[float, float] | None:
        """Seconds, and half of their 95% interval; None if that is too wide."""
        work = np.array([tokens, attended])
        seconds = float(self.costs @ work)
        margin = STUDENTS_T * float(np.sqrt((STRETCHES - 1) * np.var(self.without_each @ work)))
        return (seconds, margin) if margin < WIDEST * seconds else None


def attention(begin: Array, end: Array) -> Floats:
    """The pairs of tokens that computing this part of a prompt takes, in millions."""
    pairs: Floats = ((end / UNIT) ** 2 - (begin / UNIT) ** 2) / 2
    return pairs


def wait_sums(calls: Calls, workload: Ints, read: Floats, known: Flags) -> GroupTotals:
    """The products of each two columns, then the calls and their waits, by workload and stretch.

    `read` holds where `known`.
    """
    timed = known & calls.served & calls.measured & (calls.first_byte_at > calls.started_at)
    rows = np.flatnonzero(timed & (calls.prompt_tokens == 0))  # the others made several passes
    rows = rows[np.argsort(calls.model.codes[rows], kind="stable")]
    counts = np.bincount(calls.model.codes[rows])
    turn = running(np.ones(len(rows), np.int64), starts_of(counts)) - 1
    stretch = turn * STRETCHES // np.repeat(counts, counts)

    wait = (calls.first_byte_at - calls.started_at)[rows]
    at_once = (calls.ended_at - calls.first_byte_at)[rows] < STREAMED * wait
    total = calls.input_tokens[rows]
    tokens = (total - read[rows], read[rows], calls.output[rows] * at_once)
    levels = [*(it / UNIT for it in tokens), attention(read[rows], total), wait / SECOND]
    before = previous(workload[rows], calls.route.codes[rows])
    columns: list[Array] = [before >= 0, *((it - it[before]) * (before >= 0) for it in levels)]
    products = [1.0 * columns[a] * columns[b] for a, b in zip(*_PAIRS, strict=True)]
    products += [np.ones(len(rows)), wait / SECOND]
    return GroupTotals.of(workload[rows] * STRETCHES + stretch, products)


def mean_waits(table: GroupTotals, workloads: int) -> Floats:
    workload = np.array(table.keys, np.int64) // STRETCHES
    calls, waited = (sums(workload, table.rows[:, n], workloads) for n in (CALLS, WAITED))
    return waited / np.maximum(calls, 1)


def fits(table: GroupTotals, model: Ints) -> dict[int, Fit]:
    """Only those that are good enough, by the numbers that `model` gives the workloads."""
    workload, stretch = np.divmod(np.array(table.keys, np.int64), STRETCHES)
    found = {}
    for each in np.unique(model[workload]).tolist():
        rows = model[workload] == each
        moments = np.zeros((STRETCHES, COLUMNS, COLUMNS))
        for column, (a, b) in enumerate(zip(*_PAIRS, strict=True)):
            added = sums(stretch[rows], table.rows[rows, column], STRETCHES)
            moments[:, a, b] = moments[:, b, a] = added
        calls = round(table.rows[rows, CALLS].sum())
        if moments[:, ONE, ONE].all() and (fit := _fit(moments, calls)):
            found[each] = fit
    return found


def _fit(moments: Array, calls: int) -> Fit | None:
    steps, squares = moments.sum(axis=0)[(ONE, READ), (ONE, READ)]
    if squares / steps / 2 < (STEADY_READS / UNIT) ** 2:  # a difference has twice the variance
        moments[:, READ] = moments[:, :, READ] = 0
    whole = moments.sum(axis=0)
    costs, r_squared = _solved(whole)
    if r_squared < LEAST_R_SQUARED:
        return None
    without_each = np.array([_solved(whole - stretch)[0] for stretch in moments])
    return Fit(costs, without_each, calls, r_squared)


def _solved(moments: Array) -> tuple[Floats, float]:
    """`Fit.costs`, and the share of the variance that is explained."""
    spread: Array = moments - np.outer(moments[ONE], moments[ONE]) / moments[ONE, ONE]
    spread[np.abs(spread) < 1e-9 * np.abs(moments)] = 0  # rounding, in a column that never varies
    slopes: Array = np.linalg.lstsq(spread[:WAIT, :WAIT], spread[:WAIT, WAIT], rcond=1e-9)[0]
    explained = float(slopes @ spread[:WAIT, WAIT] / (spread[WAIT, WAIT] or 1))
    return np.array([(slopes[COMPUTED] - slopes[READ]) / UNIT, slopes[ATTENTION]]), explained
