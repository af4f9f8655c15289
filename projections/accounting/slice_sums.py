"""Boil one slice's receipts down to sums that add up across slices."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from observer.model.observation import Api
from observer.model.traffic import Floats, Ints
from projections.accounting.bill import BillSums
from projections.accounting.blame import Blame, Prospect, blame, prospects
from projections.accounting.computed import computed_tables
from projections.accounting.first_token import STRETCHES
from projections.accounting.intervals import Units, unit_keys
from projections.accounting.month import SLOTS, day_keys, days_of, hour_keys
from projections.accounting.receipts import Planned, Receipts
from projections.accounting.totals import GroupTotals, columns_of, grouping
from projections.arrays import Array, sums
from projections.causes import CAUSE_NAMES, Cause

GAP_EDGES_S = [10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 12 * 3600, 24 * 3600]
# The tables whose keys count workloads, and how many keys each has for a workload.
BY_WORKLOAD = dict.fromkeys(("workload", "each_workload", "gaps", "gained_reads", "computed"), 1)
BY_WORKLOAD |= {"waits": STRETCHES, "days_back": SLOTS}


@dataclass(frozen=True)
class Questions:
    """What to add up."""

    breakdowns: tuple[str, ...]
    timeline_step: int
    units: Units


@dataclass(frozen=True)
class Grain:
    """All that a slice's sums know of the rest of the window."""

    breakdowns: tuple[str, ...]
    timeline_step: int
    units_are_hours: bool
    end: int | None  # that days are counted back from; without it, hours are added up instead


@dataclass
class SliceSums:
    counts: Counter[str]  # requests, by kind of coverage
    amounts: dict[str, float]
    causes: Counter[str]
    bill: BillSums
    tables: dict[str, list[GroupTotals]]
    blames: dict[tuple[int, Cause], Blame]
    prospects: dict[tuple[int, str], Prospect]
    by_unit: Floats  # the unrealized saving; filled by `placed`

    def placed(self, rows: Ints, names: list[str], questions: Questions) -> SliceSums:
        """One slice's sums, with its workloads, days and units numbered as the window's are."""
        units, row_of = questions.units, rows.tolist()
        tables = {name: table for name, (table,) in self.tables.items()}
        if hours := tables.pop("hours", None):
            tables["days_back"] = days_of(hours, units.end)
        for name in BY_WORKLOAD.keys() & tables.keys():
            tables[name] = tables[name].renumbered(rows, BY_WORKLOAD[name])
        if named := tables.get("workload"):
            tables["workload"] = GroupTotals([names[row] for row in named.keys], named.rows)
        saved, blames = tables.pop("units"), {}
        for (row, cause), each in self.blames.items():
            by_unit: dict[int, float] = {}
            for key, usd in each.by_unit.items():
                unit = units.of_keys(key)
                by_unit[unit] = by_unit.get(unit, 0) + usd
            blames[row_of[row], cause] = replace(each, by_unit=by_unit)
        owners = {(by, row_of[row], name): n for (by, row, name), n in self.bill.owners.items()}
        return replace(
            self,
            bill=replace(self.bill, owners=Counter(owners)),
            tables={name: [table] for name, table in tables.items()},
            blames=blames,
            prospects={(row_of[row], says): it for (row, says), it in self.prospects.items()},
            by_unit=sums(units.of_keys(np.array(saved.keys)), saved.rows[:, 0], len(units)),
        )

    def add(self, other: SliceSums) -> SliceSums:
        for name in ("counts", "causes"):
            getattr(self, name).update(getattr(other, name))
        self.amounts = {name: value + other.amounts[name] for name, value in self.amounts.items()}
        for name, tables in other.tables.items():
            self.tables[name] += tables
        self.bill.add(other.bill)
        self.by_unit = self.by_unit + other.by_unit
        for name in ("blames", "prospects"):
            mine = getattr(self, name)
            for key, value in getattr(other, name).items():
                if mine.setdefault(key, value) is not value:
                    mine[key].add(value)
        return self

    def table(self, name: str) -> GroupTotals:
        return GroupTotals.joined(self.tables[name])


def sum_slice(receipts: Receipts, grain: Grain) -> SliceSums:
    """They add up with those of other slices once they are `placed`."""
    replayed, calls, own, usd = receipts.replayed, receipts.calls, receipts.own, receipts.input_usd
    by_token = ~calls.subscription
    unrealized = (usd["actual"] - usd["achievable"]) * by_token
    unit, conversations = unit_keys(receipts, grain.units_are_hours)
    tables = _tables(receipts, grain) | {"units": GroupTotals.of(unit, [unrealized])}
    decisions = receipts.decisions
    candidate = receipts.achievable
    if (decisions.candidate != decisions.achievable).any():
        candidate = Planned.of(replayed, decisions.candidate, receipts.delivery)

    live = calls.served
    rates, gains = receipts.rates, np.maximum(unrealized, 0)
    paid = receipts.billed & by_token
    long = calls.long_writes
    premium = (calls.cache_write - long) * (rates.write - rates.input) + long * (
        rates.write_long - rates.input
    )
    amounts = {
        "prompt_tokens": replayed.today.prompt_total[own] * live,
        **{f"reuse_{n}": tokens[own] * live for n, tokens in enumerate(replayed.today.reuse)},
        "floored": np.maximum(usd["list"] - usd["actual"], 0) * by_token,
        "floored_achievable": np.maximum(usd["list"] - usd["achievable"], 0) * by_token,
        "gains": gains,
        "priced_tokens": replayed.today.prompt_total[own] * paid,
        "metered_tokens": replayed.today.prompt_total[own] * (live & by_token),
        "interpolated_gains": gains * ~receipts.achievable.pinned[own],
        "read_discount": calls.cache_read * (rates.input - rates.read) * paid,
        "write_premium": premium * paid,
    }
    causes = np.bincount(receipts.cause.codes, minlength=len(CAUSE_NAMES)).tolist()
    return SliceSums(
        counts=_coverage(receipts) + Counter(conversations=conversations),
        amounts={name: float(column.sum()) for name, column in amounts.items()},
        causes=Counter(dict(zip(CAUSE_NAMES[1:], causes[1:], strict=True))),
        bill=BillSums.of(receipts),
        tables={name: [table] for name, table in tables.items()},
        by_unit=np.zeros(0),
        blames=blame(receipts, candidate, unit),
        prospects=prospects(receipts, candidate),
    )


def _coverage(receipts: Receipts) -> Counter[str]:
    calls, rules = receipts.calls, receipts.replayed.rules
    live = calls.served
    unmeasured = live & ~calls.measured
    flags = {
        "total": np.ones(len(calls), bool),
        "unmeasured": unmeasured,
        "unpriced": live & calls.measured & ~receipts.rates.priced,
        "estimated": live & calls.estimated,
        "errors": calls.failed,
        "subscription": calls.subscription,
        "without_prompt": live & ~calls.has_prompt & ~calls.origin.among("live", "block_trace"),
        "unknown_rules": live & ~rules.known[receipts.own],
        "without_stream_usage": unmeasured & ~calls.aborted & calls.api.among(Api.OPENAI_CHAT),
        "cache_unknown": receipts.rates.cache_unknown,
        "output_unmeasured": live & calls.measured & ~calls.output_reported,
        "gateway_cached": calls.gateway_cached,
        "self_hosted": live & calls.self_hosted,
        "cache_counted": live & calls.measured & calls.cache_reported,
        "cache_uncounted": live & calls.measured & ~calls.cache_reported,
    }
    return Counter({name: int(flag.sum()) for name, flag in flags.items()})


def _tables(receipts: Receipts, grain: Grain) -> dict[str, GroupTotals]:
    calls, step = receipts.calls, grain.timeline_step
    columns = columns_of(receipts)
    flat_rate = columns_of(receipts, subscription=True)
    own: list[Array] = [
        np.where(calls.subscription, *pair) for pair in zip(flat_rate, columns, strict=True)
    ]
    gap = receipts.replayed.planning.reuse_gap[receipts.own]
    bins = np.where(gap >= 0, np.searchsorted(GAP_EDGES_S, gap), -1)
    workload = receipts.workload.codes
    groups = {
        by: workload if by == "workload" else grouping(receipts, by) for by in grain.breakdowns
    }
    if grain.end is None:
        groups["hours"] = hour_keys(workload, calls.started_at)
    else:
        groups["days_back"] = day_keys(workload, grain.end - calls.started_at)
    return {
        **{name: GroupTotals.of(by, columns) for name, by in groups.items()},
        "timeline": GroupTotals.of(calls.started_at // step * step, columns),
        **computed_tables(receipts),
        "each_workload": GroupTotals.of(workload, own),
        "gaps": GroupTotals.of(workload, [bins == n for n in range(len(GAP_EDGES_S) + 1)]),
    }
