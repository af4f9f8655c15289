"""Choose each group's repairs and markers: the cheapest that pass their gates.

A *choice* is one number for a set of repairs and a marker plan, or LEAVE.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from observer.model.traffic import Flags, Floats, Ints
from projections import wilson
from projections.arrays import components, ratio, reduced, sums
from projections.planning.plan_sums import PlanSum, PlanSums, Sum, subsets
from projections.pricing.rule_columns import LONG, SHORT, TTL_CLASSES
from projections.repairs.catalog import BITS, REPAIRS, WHAT_IFS
from projections.repairs.repair import WORTHWHILE
from projections.replay.plans import PLANS, Plan

LEAVE = -1
DELIVERY_HITS = 20  # fewer predicted hits don't measure delivery
DELIVERY_STEPS = (64, 1024)  # the fewest and the most between none and all
NEARLY_NONE = 0.05
BOTH_HALVES = slice(None)
UNMARKED, EVERYTHING_MARKED, HEAD_MARKED = Plan(None, None), Plan(None, SHORT), Plan(SHORT, None)


def choice_of(repairs: Ints, plan: Plan) -> Ints:
    return repairs * len(PLANS) + PLANS.index(plan)


def repairs_of[T: (int, Ints)](choice: T) -> T:
    """Negative for LEAVE."""
    return choice // len(PLANS)


def plan_of(choice: int) -> Plan:
    return PLANS[choice % len(PLANS)]


class Evidence(NamedTuple):
    """One gate, for every workload."""

    marker: Literal["head", "moving", "removed"]
    hits: Floats
    trials: Floats
    break_even: Floats

    def passes(self, strictly: bool = True) -> Flags:
        rate = ratio(self.hits, self.trials)
        lower, upper = wilson.bounds(self.hits, self.trials) if strictly else (rate, rate)
        if self.marker == "removed":
            return (self.trials == 0) | (upper < self.break_even)
        return lower > self.break_even


class Chosen(NamedTuple):
    choice: Ints
    usd: Floats
    margin: Floats  # what its repairs have to save to be worth making


@dataclass(frozen=True)
class Decisions:
    """One row a workload."""

    markers_only: Ints
    achievable: Ints
    with_what_ifs: Ints
    candidate: Ints  # what would be chosen if today's hit rates were sure to hold
    unpriced: Ints  # the repairs that apply, where no plan can be priced
    has_room: Flags  # the ceiling is below the achievable cost
    delivery: Floats

    def of(self, rows: Ints) -> Decisions:
        return Decisions(*(column[rows] for column in vars(self).values()))


def model_rows(total: PlanSums) -> Ints:
    """Each workload's provider and model, numbered."""
    known: dict[tuple[str, str], int] = {}
    return np.array([known.setdefault((p.provider, p.model), len(known)) for p in total.profiles])


def measured_delivery(total: PlanSums) -> Floats:
    """For each workload's model, or NaN."""
    model, whole = model_rows(total), total.sums.sum(axis=1)
    delivered, predicted, hits = (
        np.bincount(model, whole[name])
        for name in (Sum.DELIVERED, Sum.PREDICTED, Sum.PREDICTED_HITS)
    )
    by_model: Floats = np.where(hits >= DELIVERY_HITS, ratio(delivered, predicted), np.nan)
    if total.is_large:  # rounded down by about its sampling error, which new calls seldom cross
        steps = 2 ** np.ceil(np.log2(np.sqrt(hits).clip(*DELIVERY_STEPS)))
        by_model = np.floor(by_model * steps) / steps
    return by_model[model]


class Chooser:
    """Judges on the whole window, or on one half of it. `repairs` is a set for each workload."""

    def __init__(self, total: PlanSums, halves: slice = BOTH_HALVES) -> None:
        self.total, self.rows = total, np.arange(len(total.keys))
        self.sums = total.sums[:, halves].sum(axis=1)
        self.list_usd, self.actual = self.sums[Sum.LIST], self.sums[Sum.ACTUAL]
        self.group = components(total.sharing, len(total.keys))
        self.head_set = components(total.same_head, len(total.keys))
        self.delivery = np.nan_to_num(measured_delivery(total), nan=1.0)
        self.fired = reduced(np.bitwise_or, self.group, total.cells.fired, len(self.rows), 0)[
            self.group
        ]
        self.no_repairs = np.zeros_like(self.fired)
        models = np.array([profile.rules.model for profile in total.profiles])
        self.takes_markers = np.array([profile.takes_markers for profile in total.profiles])
        self.automatic = (models != "breakpoints") & (models != "unknown")
        self._can_change = np.array([profile.user_can_change for profile in total.profiles])
        self._was_long = self.sums[Sum.MARKED_LONG] * 2 > self.sums[Sum.MARKED]
        self.has_long = np.array([profile.has_long for profile in total.profiles])
        self._plans: Floats = total.plans[:, :, halves].sum(axis=2)
        self._is_refused: Flags = total.plans[:, PlanSum.REFUSED].sum(axis=1) > 0
        margins = [it.margin * (total.touched & BITS[it.name] > 0) for it in REPAIRS]
        self._margins: Floats = np.sum(margins, axis=0)
        self._best: dict[tuple[bytes, bool], Chosen] = {}
        self._leave = Chosen(np.full(len(self.rows), LEAVE), self.actual, self.actual * 0)

    def in_group(self, values: Floats) -> Floats:
        return sums(self.group, values, len(self.group))[self.group]

    def _under(self, repairs: Ints, plan: Plan) -> Floats:
        return self._plans[PLANS.index(plan), :, self.total.cells.rows(self.rows, repairs)].T

    def touched(self, repairs: Ints) -> Ints:
        """Those of the repairs that change a request of each workload."""
        return self.total.touched[self.total.cells.rows(self.rows, np.maximum(repairs, 0))]

    def is_refused(self, repairs: Ints, plan: Plan) -> Flags:
        refused: Flags = self._is_refused[PLANS.index(plan)]
        return refused[self.total.cells.rows(self.rows, repairs)]

    def usd_of(self, choice: Ints) -> Floats:
        repairs, plan = np.divmod(np.maximum(choice, 0), len(PLANS))
        under = self._plans[plan, :, self.total.cells.rows(self.rows, repairs)]
        undelivered, delivered = under[:, PlanSum.UNDELIVERED], under[:, PlanSum.DELIVERED]
        return np.where(
            choice == LEAVE, self.actual, undelivered + self.delivery * (delivered - undelivered)
        )

    def usd(self, repairs: Ints, plan: Plan) -> Floats:
        return self.usd_of(choice_of(repairs, plan))

    def offered(self, repairs: Ints, plan: Plan) -> Flags:
        fits = self.takes_markers | (
            self.automatic & (plan.head is None) & (plan.moving is not None)
        )
        offered: Flags = (
            fits & (self.has_long | (LONG not in plan)) & ~self.is_refused(repairs, plan)
        )
        if plan == UNMARKED:
            offered &= self.sums[Sum.SENDS_MARKERS] > 0
        if plan.moving == SHORT:  # a longer retention costs nothing, so it is never given up
            offered &= ~self.automatic | (self.sums[Sum.ASKS_LONG] * 2 <= self.sums[Sum.CALLS])
        return offered & self._user_can_make(repairs, plan)

    def _user_can_make(self, repairs: Ints, plan: Plan) -> Flags:
        sets_ttl = (self._can_change == "ttl") & (self.touched(repairs) == 0)
        sets_ttl &= plan.moving is not None and plan.head in (None, plan.moving)
        sets_ttl &= self._was_long != (plan.moving == LONG)
        can_make: Flags = sets_ttl | (self._can_change == "anything")
        return can_make

    def _break_even(self, long: Flags | bool) -> Floats:
        write = np.where(long, self.sums[Sum.WRITE_LONG_RATE], self.sums[Sum.WRITE_RATE])
        return wilson.break_even(self.sums[Sum.INPUT_RATE], self.sums[Sum.READ_RATE], write)

    def gates(self, repairs: Ints, plan: Plan) -> list[Evidence]:
        """Workloads with one head pool the evidence for it."""
        under, gates = self._under(repairs, plan), []
        if plan.head is not None:
            hits, trials = (
                sums(self.head_set, under[n], len(self.group))[self.head_set]
                for n in (PlanSum.HEAD_HITS, PlanSum.HEAD_TRIALS)
            )
            gates.append(Evidence("head", hits, trials, self._break_even(plan.head == LONG)))
        if plan.moving is not None:
            hits, trials = under[PlanSum.MOVING_HITS], under[PlanSum.MOVING_TRIALS]
            gates.append(Evidence("moving", hits, trials, self._break_even(plan.moving == LONG)))
        hits, trials = under[PlanSum.REMOVED_HITS], under[PlanSum.REMOVED_TRIALS]
        return [*gates, Evidence("removed", hits, trials, self._break_even(self._was_long))]

    def passes(self, repairs: Ints, plan: Plan, strictly: bool = True) -> Flags:
        passed = [gate.passes(strictly) for gate in self.gates(repairs, plan)]
        return self.offered(repairs, plan) & np.all(passed, axis=0)

    @cached_property
    def can_judge(self) -> Flags:
        """False for a mock, and for calls with no price or no time: no plan could show a saving."""
        trials = self._under(self.no_repairs, EVERYTHING_MARKED)[PlanSum.MOVING_TRIALS]
        trials = trials + self._under(self.no_repairs, HEAD_MARKED)[PlanSum.HEAD_TRIALS]
        is_timed = np.array([not profile.is_untimed for profile in self.total.profiles])
        judged: Flags = (trials > 0) & (self.delivery > NEARLY_NONE) & is_timed
        return judged

    def _with_head(self, repairs: Ints, head: int | None, strictly: bool) -> Chosen:
        """Once the group's head is settled, each workload picks its own moving marker."""
        plans = [plan for plan in PLANS if plan.head == head]
        under, touched = self._under(repairs, plans[0]), self.touched(repairs)
        if head is None:
            # Another workload may be reading what this one writes, or the reverse.
            is_alone = np.bincount(self.group)[self.group] == 1
            fits_in = self.automatic | (self.sums[Sum.MARKED] == 0) | is_alone
        else:
            fits_in = under[PlanSum.HEAD_NOT_IN_PLACE] <= NEARLY_NONE * under[PlanSum.HEAD_TRIALS]
        may_stay = (fits_in & (touched == 0)) | (self.list_usd == 0)
        if head is not None:  # one whose own head is unproven doesn't hold the others back
            may_stay |= ~self.gates(repairs, plans[0])[0].passes(strictly)
        chosen = self._leave.choice
        to_beat = np.where(may_stay, self.actual - WORTHWHILE * self.list_usd, np.inf)
        for plan in plans:
            usd = self.usd(repairs, plan)
            if not (better := usd < to_beat).any():
                continue
            better &= self.passes(repairs, plan, strictly)
            chosen = np.where(better, choice_of(repairs, plan), chosen)
            # A second marker has to be worth its line of code too.
            to_beat = np.where(
                better, usd - WORTHWHILE * self.list_usd * (plan.moving is None), to_beat
            )
        margin = self._margins[self.total.cells.rows(self.rows, repairs)]
        usd = np.where(np.isinf(to_beat), np.inf, self.usd_of(chosen))
        return Chosen(chosen, usd, margin * self.list_usd * (chosen != LEAVE))

    def _better(self, current: Chosen, other: Chosen, by: Floats | float = 0.0) -> Chosen:
        score, to_beat = (self.in_group(it.usd + it.margin) for it in (other, current))
        wins = score < to_beat - by - 1e-9 * self.in_group(self.list_usd)
        return Chosen(*(np.where(wins, new, old) for new, old in zip(other, current, strict=True)))

    def best_with(self, repairs: Ints, strictly: bool = True) -> Chosen:
        # A repair that changes nothing in a group is as good as left out.
        touched = reduced(np.bitwise_or, self.group, self.touched(repairs), len(self.rows), 0)
        key = touched[self.group].tobytes(), strictly
        if key not in self._best:
            self._best[key] = self._best_with(touched[self.group], strictly)
        return self._best[key]

    def _best_with(self, repairs: Ints, strictly: bool) -> Chosen:
        found = self._leave
        for head in (*TTL_CLASSES, None):
            found = self._better(found, self._with_head(repairs, head, strictly))
        edited = self.in_group(self.list_usd * (found.choice != LEAVE))
        return self._better(self._leave, found, WORTHWHILE * edited * (repairs == 0))

    def choose(self, allowed: int, strictly: bool = True) -> Chosen:
        """The best of all the sets of allowed repairs."""
        best = self._leave
        for repairs in subsets(self.fired & allowed):
            best = self._better(best, self.best_with(repairs, strictly))
        return best

    def without_each(self, choice: Ints) -> dict[str, Floats]:
        """What each repair saves its group, given the others that were chosen."""
        repairs = reduced(np.maximum, self.group, repairs_of(choice), len(choice), 0)[self.group]
        usd = self.in_group(self.usd_of(choice))
        return {
            repair.name: self.in_group(self.best_with(repairs & ~BITS[repair.name]).usd) - usd
            for repair in REPAIRS
            if (repairs & BITS[repair.name]).any()
        }

    def decide(self) -> Decisions:
        achievable = self.choose(~WHAT_IFS)
        hoped, counted = self.choose(~WHAT_IFS, strictly=False), self.fired & ~WHAT_IFS
        is_unpriced = (
            ~self.can_judge & (self.touched(counted) > 0) & ~self.is_refused(counted, UNMARKED)
        )
        further = self.choose(-1) if (self.fired & WHAT_IFS).any() else achievable
        return Decisions(
            markers_only=self.choose(0).choice,
            achievable=achievable.choice,
            with_what_ifs=self._better(achievable, further).choice,
            candidate=self._better(
                achievable, hoped, WORTHWHILE * self.in_group(self.list_usd)
            ).choice,
            unpriced=np.where(is_unpriced, choice_of(counted, UNMARKED), LEAVE),
            has_room=self.in_group(self.sums[Sum.CEILING]) < self.in_group(achievable.usd),
            delivery=self.delivery,
        )


def cross_checked(total: PlanSums) -> Floats:
    """Each workload's saving when the plan chosen on one half is scored on the other."""
    first, second = Chooser(total, slice(0, 1)), Chooser(total, slice(1, 2))
    return sum(
        (
            judge.actual - judge.usd_of(chooser.choose(~WHAT_IFS).choice)
            for chooser, judge in ((first, second), (second, first))
        ),
        np.zeros(len(total.keys)),
    )
