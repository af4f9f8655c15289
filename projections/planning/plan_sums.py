"""Sums for each workload, set of repairs and plan. Slices add up, and the choice is made on the
totals."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from observer.model.observation import HOUR
from observer.model.traffic import Floats, Hashes, Ints
from projections.arrays import Array, factorize, reduced, sums
from projections.diagnosis.misses import SLACK_TOKENS
from projections.planning.generation import TRIAL_CLIENT
from projections.planning.profiles import Profile
from projections.planning.replayed import Replayed
from projections.planning.variants import Variant
from projections.pricing.rule_columns import LONG, SHORT
from projections.repairs.catalog import REPAIRS
from projections.replay.as_sent import is_comparable, requests_long
from projections.replay.new_prefixes import NewPrefixes
from projections.replay.plans import PLANS, Plan


class Sum(IntEnum):
    """For a workload."""

    CALLS = 0
    LIST = 1
    ACTUAL = 2
    CEILING = 3
    MARKED = 4  # calls, as is the next
    MARKED_LONG = 5
    INPUT_RATE = 6
    READ_RATE = 7
    WRITE_RATE = 8
    WRITE_LONG_RATE = 9
    PREDICTED = 10  # tokens, as are the next two
    REPORTED = 11
    DELIVERED = 12
    PREDICTED_HITS = 13
    SENDS_MARKERS = 14  # calls, as is the next
    ASKS_LONG = 15


class PlanSum(IntEnum):
    """For a workload under one set of repairs and one plan."""

    UNDELIVERED = 0
    DELIVERED = 1
    HEAD_HITS = 2
    HEAD_TRIALS = 3
    MOVING_HITS = 4
    MOVING_TRIALS = 5
    REMOVED_HITS = 6
    REMOVED_TRIALS = 7
    HEAD_NOT_IN_PLACE = 8
    REFUSED = 9


def subsets(sets: Ints) -> Iterator[Ints]:
    """Every subset of each set, the empty ones first. A small set's come round more than once."""
    subset = np.zeros_like(sets)
    for _ in range(1 << int(np.bitwise_count(sets).max(initial=0))):
        yield subset
        subset = (subset - sets) & sets


@dataclass(frozen=True)
class Cells:
    """A row for each workload and each subset of the repairs that apply to it."""

    fired: Ints  # by workload
    keys: Ints  # rising

    @classmethod
    def of(cls, fired: Ints) -> Cells:
        workloads = np.arange(len(fired)) << len(REPAIRS)
        return cls(fired, np.unique(np.concatenate([workloads | it for it in subsets(fired)])))

    def rows(self, workloads: Ints, repairs: Ints | int) -> Ints:
        """A repair that doesn't apply changes nothing, so the row without it stands in."""
        return np.searchsorted(
            self.keys, workloads << len(REPAIRS) | repairs & self.fired[workloads]
        )


@dataclass(frozen=True)
class PlanSums:
    keys: Hashes
    profiles: list[Profile]
    sharing: Ints
    same_head: Ints
    period: tuple[int, int]  # the first and last start
    sums: Floats  # by Sum, half of the window, and workload
    cells: Cells
    plans: Floats  # by plan, PlanSum, half, and cell
    touched: Ints  # by cell: those of its repairs that change a request of its workload
    api_keys: Hashes  # by first appearance, as are users
    users: Hashes
    active_hours: Ints
    new_prefixes: list[NewPrefixes]
    is_large: bool = False  # see `slices.is_large`


def sum_plans(replayed: Replayed, midpoint: int) -> PlanSums:
    calls, billing, rates, today = (
        replayed.calls,
        replayed.billing,
        replayed.billing.rates,
        replayed.today,
    )
    of_call, first = replayed.workloads.of_call, int(np.argmax(replayed.own))
    half = np.where(replayed.own, calls.started_at >= midpoint, 2)

    def added(columns: list[Array], workload: Ints, halves: Ints, count: int) -> Floats:
        cell = workload + count * halves
        return np.array([sums(cell, it, 3 * count) for it in columns]).reshape(-1, 3, count)[:, :2]

    comparable = is_comparable(calls, replayed.rules)
    comparable &= ~calls.client.among(TRIAL_CLIENT)  # stored with no prompt to predict from
    predicted, reported = billing.predicted * comparable, calls.cache_read * comparable
    columns: list[Array] = [
        replayed.own,
        billing.list_usd,
        billing.actual_usd,
        today.ceiling.delivered,
        (today.outcome.cached > 0) | (calls.cache_write > 0),
        today.outcome.cached_long > 0,
        *(
            rate * billing.billed
            for rate in (rates.input, rates.read, rates.write, rates.write_long)
        ),
        predicted,
        reported,
        np.minimum(predicted, reported),
        predicted > 0,
        ~calls.marker_style.among("") | replayed.rules.column("implicit_marker"),
        requests_long(calls, replayed.rules),
    ]

    variants = replayed.planning.variants
    cells = Cells.of(variants.fired)
    plans = np.zeros((len(PLANS), len(PlanSum), 2, len(cells.keys)))
    touched, known = np.zeros(len(cells.keys), np.int64), {}
    for repairs, members in variants.by_repairs.items():
        for variant, member_calls in members:
            if id(variant) not in known:
                workloads, row = np.unique(of_call[variant.rows], return_inverse=True)
                where = row, half[variant.rows], len(workloads)
                by_plan = [added(_plan_columns(replayed, variant, plan), *where) for plan in PLANS]
                changed = variant.touched * replayed.own[variant.rows]
                known[id(variant)] = (
                    workloads,
                    np.array(by_plan),
                    reduced(np.bitwise_or, row, changed, len(workloads), 0),
                )
            workloads, totals, changed = known[id(variant)]
            wanted = np.isin(workloads, of_call[member_calls])
            at = cells.rows(workloads[wanted], repairs)
            plans[..., at], touched[at] = totals[..., wanted], changed[wanted]
    return PlanSums(
        keys=replayed.workloads.key,
        profiles=replayed.planning.profiles,
        sharing=replayed.planning.sharing,
        same_head=replayed.planning.same_head,
        period=(int(calls.started_at[first]), int(calls.started_at[-1])),
        sums=added(columns, of_call, half, len(replayed.workloads)),
        cells=cells,
        plans=plans,
        touched=touched,
        api_keys=_distinct(calls.key_or_account[first:]),
        users=_distinct(calls.user[first:]),
        new_prefixes=[today.new_prefixes],
        active_hours=np.unique(replayed.conversation_start[replayed.own & ~calls.failed] // HOUR),
    )


def _distinct(values: Hashes) -> Hashes:
    values = values[values != 0]
    return values[factorize(values)[1]]


def _plan_columns(replayed: Replayed, variant: Variant, plan: Plan) -> list[Array]:
    billing, replays, rows, today = variant.billing, variant.replays, variant.rows, replayed.today
    outcome = replays.outcome(plan)
    counts = billing.replayable & (billing.prompt + billing.added >= billing.minimum)
    cost = billing.cost(outcome)
    gated, head = replays.head[LONG if plan.head == LONG else SHORT], replays.heads(plan)
    moving = replays.moving[plan.moving or SHORT]
    head_trial = counts & (gated.cached > 0) & (plan.head is not None)
    moving_trial = billing.automatic | (moving.cached > head.cached)
    moving_trial &= counts & (plan.moving is not None)

    # A marker that goes elsewhere is moved, and answers to the gate of its new place.
    last = np.maximum(
        np.where(head_trial, head.sent_as, -1), np.where(moving_trial, moving.sent_as, -1)
    )
    marks, writes = head_trial * head.count + moving_trial, billing.calls.cache_write > 0
    was_written = (today.last_mark[rows] > last) | ((last < 0) & writes)
    sent_marks = np.maximum(today.markers.counts[rows], 1)
    removed = counts & ~billing.automatic & was_written & (sent_marks > marks)
    if plan.moving is not None:  # with text moved behind it, it may only be under the minimum
        removed &= (moving.cached > 0) | (variant.touched == 0)
    was_read = np.maximum(billing.predicted, billing.calls.cache_read)
    return [
        cost.undelivered,
        cost.delivered,
        head_trial & (gated.read >= gated.cached - 1),
        head_trial,
        moving_trial & (moving.read > head.cached + 1),
        moving_trial,
        removed & (was_read > outcome.cached * billing.scale + SLACK_TOKENS),
        removed,
        head_trial & ~head.is_in_place,
        variant.is_refused | (replays.markers(plan) > replayed.rules.column("max_markers")[rows]),
    ]


def merged(parts: list[PlanSums]) -> tuple[PlanSums, list[Ints]]:
    """The total, and each slice's workloads as rows of it."""
    keys = np.concatenate([part.keys for part in parts])
    row, firsts = factorize(keys)
    rows = np.split(row, np.cumsum([len(part.keys) for part in parts])[:-1])
    fired = np.concatenate([part.cells.fired for part in parts])
    cells = Cells.of(reduced(np.bitwise_or, row, fired, len(firsts), 0))
    workload, repairs = np.divmod(cells.keys, 1 << len(REPAIRS))

    total_sums = np.zeros((*parts[0].sums.shape[:2], len(firsts)))
    plans = np.zeros((*parts[0].plans.shape[:3], len(cells.keys)))
    touched = np.zeros(len(cells.keys), np.int64)
    for part, at in zip(parts, rows, strict=True):
        total_sums[..., at] += part.sums
        own = np.full(len(firsts), -1)
        own[at] = np.arange(len(at))
        present = np.flatnonzero(own[workload] >= 0)
        source = part.cells.rows(own[workload[present]], repairs[present])
        plans[..., present] += part.plans[..., source]
        touched[present] |= part.touched[source]

    profiles = [profile for part in parts for profile in part.profiles]
    pairs = list(zip(parts, rows, strict=True))
    total = PlanSums(
        keys=keys[firsts],
        profiles=[profiles[first] for first in firsts.tolist()],
        sharing=np.concatenate([at[part.sharing] for part, at in pairs]),
        same_head=np.concatenate([at[part.same_head] for part, at in pairs]),
        period=(min(it.period[0] for it in parts), max(it.period[1] for it in parts)),
        sums=total_sums,
        cells=cells,
        plans=plans,
        touched=touched,
        api_keys=_distinct(np.concatenate([part.api_keys for part in parts])),
        users=_distinct(np.concatenate([part.users for part in parts])),
        new_prefixes=[new_prefixes for part in parts for new_prefixes in part.new_prefixes],
        active_hours=np.unique(np.concatenate([part.active_hours for part in parts])),
    )
    return total, rows
