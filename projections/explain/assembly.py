"""Put the sums of all slices together as one Projection."""

from collections import Counter

import numpy as np

from observer.model.observation import SECOND
from observer.model.traffic import Loss
from projections.accounting.intervals import intervals
from projections.accounting.month import monthly
from projections.accounting.receipts import Directory
from projections.accounting.slice_sums import GAP_EDGES_S, Questions, SliceSums
from projections.accounting.totals import totals_of
from projections.advice import RepairName
from projections.arrays import factorize, sums
from projections.explain.notes import left_out_of, notes_on, notes_on_servers
from projections.explain.unpriced import (
    add_computed,
    findings_in_tokens,
    total_computed,
    without_prices,
)
from projections.explain.workload_views import Planner
from projections.planning.choice import NEARLY_NONE, cross_checked, measured_delivery, model_rows
from projections.planning.plan_sums import PlanSums, Sum
from projections.repairs.catalog import REPAIRS
from projections.replay.new_prefixes import reused_across
from projections.result import (
    Delivery,
    Fidelity,
    Gap,
    Gaps,
    Period,
    Projection,
    Requests,
    Reuse,
    Tokens,
    Totals,
)
from projections.words import NO_MODEL, iso_time, percent, share

DATE_FORMS = {"day": "2026-12-01", "month": "2026-12"}


def assemble(
    planner: Planner,
    directory: Directory,
    questions: Questions,
    losses: list[Loss],
    monthly_spend: float | None,
    breakdown_rows: int | None,
    gpu_hour: float | None,
) -> Projection:
    slice_sums, plan_sums, units = planner.slice_sums, planner.chooser.total, questions.units
    slice_sums.amounts["reuse_2"] += reused_across(plan_sums.new_prefixes)
    amounts, timeline = slice_sums.amounts, slice_sums.table("timeline")
    total = totals_of("", timeline.rows.sum(axis=0).tolist())
    flat_rate = np.array([profile.subscription for profile in plan_sums.profiles])
    each = slice_sums.table("each_workload")
    subscription = each.rows[flat_rate[np.array(each.keys)]]

    uncertainty = units.describe(
        slice_sums.counts["conversations"], share(amounts["interpolated_gains"], amounts["gains"])
    )
    resampled = (
        min(len(units), uncertainty.units) if uncertainty.unit and total.input_usd.list else 0
    )
    interval = None
    if resampled:
        by_unit = sums(np.arange(len(units)) % resampled, slice_sums.by_unit, resampled)
        (interval,) = intervals(by_unit[:, None])
    workloads, tokens = planner.workloads(), total.tokens
    unpriced = without_prices(planner, workloads)
    add_computed(planner, workloads, unpriced)
    is_billed = ~flat_rate & ~unpriced
    checked = cross_checked(plan_sums) * is_billed
    covered = share(amounts["priced_tokens"], amounts["metered_tokens"]) or 0.0
    monthly_usd, month, factors = monthly(
        slice_sums.table("days_back"),
        units.end - units.start,
        checked,
        interval,
        monthly_spend,
        covered,
    )
    bill, row_of = slice_sums.bill, {name: row for row, name in enumerate(directory.workloads)}
    owners = bill.commonest_owners()
    for workload in workloads:
        workload.team = owners.get(("team", row_of[workload.name]), "")
        workload.project = owners.get(("project", row_of[workload.name]), "")
        workload.monthly_factor = factors[row_of[workload.name]] if factors else None
    sent = tokens.input
    has_counts = slice_sums.counts["cache_counted"] or total.rdr.actual is not None
    counts = slice_sums.counts | {"dropped": sum(loss.count for loss in losses)}
    projection = Projection(
        window=Period(iso_time(units.start, "seconds"), iso_time(units.end, "seconds")),
        requests=Requests(**{name: counts.get(name, 0) for name in Requests.__struct_fields__}),
        tokens=tokens,
        input_usd=total.input_usd,
        output_usd=total.output_usd,
        fees_usd=total.fees_usd,
        with_what_ifs_input_usd=total.input_usd.achievable
        - float(planner.what_if_savings[is_billed].sum()),
        repairs=[RepairName(it.name, it.title, it.changes_content) for it in REPAIRS],
        rdr=total.rdr,
        buckets_usd=total.buckets_usd,
        unrealized_ci95=interval,
        cross_checked_usd=float(checked.sum()),
        monthly_usd=monthly_usd,
        reuse=Reuse(*(share(amounts[f"reuse_{n}"], amounts["prompt_tokens"]) for n in range(3))),
        fidelity=_fidelity(plan_sums, slice_sums.counts, tokens),
        findings=findings_in_tokens(planner, workloads, unpriced, resampled),
        uncertainty=uncertainty,
        monthly=month,
        read_ratio=share(tokens.cache_read, sent if has_counts else 0),
        write_amortisation=share(amounts["read_discount"], amounts["write_premium"]),
        floored_saving_usd=amounts["floored"],
        floored_achievable_saving_usd=amounts["floored_achievable"],
        subscription=totals_of("subscription", subscription.sum(axis=0).tolist())
        if len(subscription)
        else None,
        workloads=workloads,
        breakdowns={
            by: _breakdown(slice_sums, by, directory, breakdown_rows) for by in questions.breakdowns
        },
        timeline=timeline.in_time(),
        timeline_step_s=questions.timeline_step // SECOND,
        reuse_gaps=Gaps(
            GAP_EDGES_S, slice_sums.table("gaps").rows.sum(axis=0).astype(int).tolist()
        ),
        causes=dict((+slice_sums.causes).most_common()),
        prices=bill.prices_used(),
        unpriced_models=[model or NO_MODEL for model, _ in bill.unpriced_models.most_common()],
        gaps=gaps_of(losses),
        notes=[],
        logged_cost=bill.logged_cost(),
        unmatched_prices=bill.unmatched,
        computed=total_computed(workloads, gpu_hour),
        cache_unknown_usd=total.cache_unknown_usd,
        assumed_usd=total.assumed_usd,
    )
    projection.left_out = left_out_of(projection, bill.unpriced_fees)
    projection.notes = notes_on(projection) + notes_on_servers(
        projection, plan_sums.profiles, gpu_hour
    )
    return projection


def gaps_of(losses: list[Loss]) -> list[Gap]:
    return [
        Gap(loss.reason, loss.count, iso_time(loss.at) if loss.at else None, loss.where)
        for loss in losses
    ]


def _breakdown(
    slice_sums: SliceSums, by: str, directory: Directory, rows: int | None
) -> list[Totals]:
    table = slice_sums.table(by)
    if by in DATE_FORMS:
        return table.in_time(len(DATE_FORMS[by]))
    name = {"key": directory.key, "user": directory.user}.get(by, str)
    return table.dearest([name(key) or "" for key in table.keys], rows)


def _fidelity(plan_sums: PlanSums, counts: Counter[str], tokens: Tokens) -> Fidelity:
    model, totals, delivery = (
        model_rows(plan_sums),
        plan_sums.sums.sum(axis=1),
        measured_delivery(plan_sums),
    )
    predicted, reported, hits = (
        np.bincount(model, totals[name]).round().astype(int).tolist()
        for name in (Sum.PREDICTED, Sum.REPORTED, Sum.PREDICTED_HITS)
    )
    by_model = [
        Delivery(
            plan_sums.profiles[first].provider,
            plan_sums.profiles[first].model,
            predicted[row],
            reported[row],
            hits[row],
            None if np.isnan(delivery[first]) else float(delivery[first]),
        )
        for row, first in enumerate(factorize(model)[1].tolist())
    ]
    counted_calls = counts["cache_counted"]
    today = "where that is reported" if counts["cache_uncounted"] else "today"
    if sum(predicted):
        note = (
            f"reported cache reads are {percent(sum(reported) / sum(predicted))} of those predicted"
        )
        if all(each.delivery is None for each in by_model):
            note += "; too few hits, so delivery not measured"
    elif 0 < tokens.cache_read < NEARLY_NONE * tokens.input_uncached:
        note = f"not testable: almost nothing is read from the cache {today}"
    elif sum(reported):
        note = "not testable: the cache was written by traffic that was not observed"
    elif tokens.cache_read:
        note = "not testable: the cache is read only where it can't be replayed"
    elif not counted_calls:
        note = "not testable: no call has cache counts"
    else:
        note = f"not testable: nothing is read from the cache {today}"
    return Fidelity(sum(predicted), sum(reported), note, by_model)
