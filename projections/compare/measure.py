"""The saving between two arms of traffic, beside what the first arm's plans projected."""

from concurrent.futures import Executor

import numpy as np

from observer.errors import UserError
from observer.model.traffic import Source, Window
from projections.accounting.edited import CallIndex
from projections.accounting.intervals import FEWEST_UNITS
from projections.analysis import Options, analyse
from projections.arrays import pick
from projections.compare.arms import Against, ArmSums, AtTime, Split, Sum
from projections.compare.result import Comparison, Match
from projections.compare.strata import ANY_MODEL, SAME_MODEL, Strata
from projections.pricing import PriceBook
from projections.result import Workload
from projections.words import counted, iso_time, percent

NO_QUALITY = "This doesn't measure the quality of answers."


def compare(
    source: Source, book: PriceBook, split: Split, window: Window, executor: Executor | None = None
) -> Comparison:
    before, after, workloads = _arms(source, book, split, window, executor)
    unit = _resampling_unit(before, after)
    cells = (before.cells(unit or "hours"), after.cells(unit or "hours"))
    by_rate = Strata.of(workloads, cells, Sum.LIST, SAME_MODEL)
    by_request = Strata.of(workloads, cells, Sum.PRICED, ANY_MODEL)
    caching = by_rate.saving(cells, Sum.INPUT, Sum.LIST, bool(unit))
    bill = by_request.saving(cells, Sum.BILL, Sum.PRICED, bool(unit))
    cost, costs = by_rate.rates(Sum.BILL, Sum.PRICED)
    saved = by_rate.after[:, Sum.PRICED] * (cost - costs)
    was, now = by_rate.rates(Sum.INPUT, Sum.LIST)
    planned, volume = by_rate.rates(Sum.ACHIEVABLE, Sum.LIST)[0], by_rate.after[:, Sum.LIST]
    matches = [
        Match(
            workloads[rows[0]].name + f" and {len(rows) - 1:,} like it" * (len(rows) > 1),
            *(round(float(arm[at, Sum.PRICED])) for arm in (by_rate.before, by_rate.after)),
            *(float(each[at]) for each in (was, now, planned, cost, costs, saved)),
        )
        for at, rows in enumerate(by_rate.members)
    ]
    result = Comparison(
        before=before.arm(),
        after=after.arm(),
        saving_usd=bill.saving_usd,
        saving_ci95=bill.ci95,
        expected_input_usd=caching.expected_usd,
        projected_usd=float(volume @ (was - planned)) if matches else None,
        coverage=bill.coverage,
        whole_bill=bill,
        input_rate=caching,
        resampled=unit,
        workloads=sorted(matches, key=lambda match: -round(abs(match.saving_usd), 9)),
        notes=[],
    )
    result.notes = _notes(result, split, before.flat_rate + after.flat_rate)
    return result


def _arms(
    source: Source, book: PriceBook, split: Split, window: Window, executor: Executor | None
) -> tuple[ArmSums, ArmSums, list[Workload]]:
    """Plans are chosen on the first arm alone; workloads are found in both together."""
    first, its_window = split.first(source, window)
    ids, planned = [], []
    for receipts in analyse(first, book, Options(its_window, breakdowns=()), executor).batches():
        ids.append(receipts.calls.id)
        planned.append(receipts.input_usd["achievable"])
    if not ids:
        raise _empty(split, 0)
    index, achievable = CallIndex(ids), np.concatenate(planned)

    both = analyse(split.both(source), book, Options(window, breakdowns=()), executor)
    before, after = map(ArmSums, split.names)
    for receipts in both.batches():
        rows = index.rows(receipts.calls.id)
        for arm, mine in ((before, rows >= 0), (after, rows < 0)):
            arm.add(receipts, mine, pick(achievable, rows))
    for number, arm in enumerate((before, after)):
        if not arm.requests:  # a trial's calls are in neither
            raise _empty(split, number)
    by_name = {workload.name: workload for workload in both.projection.workloads}
    return before, after, [by_name[name] for name in both.settlements[0].directory.workloads]


def _empty(split: Split, arm: int) -> UserError:
    if isinstance(split, AtTime):
        when = f"{split.names[arm]} {iso_time(split.at, 'seconds')}"
        return UserError(f"No requests {when}. Change --at, --since or --until.")
    if isinstance(split, Against):
        return UserError(f"No requests for text in {split.names[arm]}. Check --since and --until.")
    return UserError(
        f"No request has the label {split.names[arm]!r}. "
        "List the labels with `cacheshadow summary --by label`."
    )


def _resampling_unit(*arms: ArmSums) -> str | None:
    if all(len(np.unique(arm.cells("hours").unit)) >= FEWEST_UNITS for arm in arms):
        return "hours"
    return "conversations" if all(arm.conversations >= FEWEST_UNITS for arm in arms) else None


def _notes(result: Comparison, split: Split, flat_rate: int) -> list[str]:
    notes = [
        {
            "hours": (
                "The intervals are from resampling each arm's hours; in simulation, over nine in "
                "ten of those on the share of list held the true value."
            ),
            "conversations": (
                "The intervals are from resampling conversations, which understates the "
                f"uncertainty: an arm has under {FEWEST_UNITS} active hours. On bursty traffic in "
                "simulation, over a quarter missed the true value."
            ),
            None: f"No interval: it takes {FEWEST_UNITS} conversations in each arm.",
        }[result.resampled]
    ]
    if 0 < result.coverage < 0.9995:
        notes.append(
            f"{percent(1 - result.coverage)} of the second arm's requests have no like in the "
            "first, and are left out."
        )
    arms = (result.before, result.after)
    if flat_rate:
        notes.append(f"{counted(flat_rate, 'request')} on a flat-rate plan are out of the money.")
    if unknown := max(sum(arm.requests - arm.priced - arm.errors for arm in arms) - flat_rate, 0):
        notes.append(
            f"{counted(unknown, 'request')} had no usage, price or cache counts: left out."
        )
    if isinstance(split, Against):
        notes.append("Whatever else differs between the two recordings is in these figures.")
    if isinstance(split, AtTime):
        notes.append(
            "Whatever else changed at that time is in these figures, busier hours included: "
            "they keep a cache warmer. Two labels run side by side avoid that."
        )
    return [*notes, NO_QUALITY]
