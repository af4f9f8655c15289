"""Calls that won't be sent again, so no plan has them: a trial's, and those from before a fix."""

from dataclasses import replace

import numpy as np

from projections.planning.generation import TRIAL_CLIENT
from projections.planning.plan_sums import PlanSums, Sum, sum_plans
from projections.planning.replayed import Replayed
from projections.planning.variants import Member
from projections.replay.billing import Cost

type Mended = dict[int, int]  # by a workload's key: the start of its first call since

OF_DELIVERY = [Sum.PREDICTED, Sum.REPORTED, Sum.DELIVERED, Sum.PREDICTED_HITS]


def without_past(replayed: Replayed, mended: Mended) -> Replayed:
    """Past calls keep their receipts and their causes, and cost what they did under every plan."""
    is_past = replayed.calls.client.among(TRIAL_CLIENT)
    if not mended and not is_past.any():
        return replayed
    since = np.array([mended.get(key, 0) for key in replayed.workloads.key.tolist()])
    is_past |= replayed.calls.started_at < since[replayed.workloads.of_call]
    variants, today = replayed.planning.variants, replayed.today
    by_repairs = {
        repairs: [Member(variant, calls[~is_past[calls]]) for variant, calls in members]
        for repairs, members in variants.by_repairs.items()
    }
    actual = replayed.billing.actual_usd
    ceiling = Cost(*(np.where(is_past, actual, usd) for usd in vars(today.ceiling).values()))
    return replace(
        replayed,
        current=replayed.own & ~is_past,
        today=replace(today, ceiling=ceiling),
        planning=replace(replayed.planning, variants=replace(variants, by_repairs=by_repairs)),
    )


def current_sums(replayed: Replayed, whole: PlanSums, midpoint: int) -> PlanSums:
    """Plans are judged on the current calls. What the provider delivered is judged on all."""
    if np.array_equal(replayed.current, replayed.own):
        return whole
    current = sum_plans(replace(replayed, own=replayed.current), midpoint)
    current.sums[OF_DELIVERY] = whole.sums[OF_DELIVERY]
    return replace(whole, sums=current.sums, plans=current.plans, touched=current.touched)
