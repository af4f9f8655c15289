"""Observed calls, added up in the groups that an export has."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from observer.dialects.hosts import PROVIDERS
from observer.model.observation import DAY, Api
from observer.model.traffic import Calls, Flags, Floats, Ints
from projections.arrays import factorize
from projections.pricing import names
from projections.pricing.call_rates import prompt_sizes
from projections.pricing.rates import RATES, Rates, tokens_by_rate
from projections.reconcile.periods import Day

BANDS = (0, 100_000, 200_000, 272_000)  # where an export's bands of prompt length can begin


class Group(NamedTuple):
    provider: str  # as observed, so perhaps a gateway's host
    model: str
    service_tier: str
    region: str
    longer_than: int
    priced: bool


@dataclass
class Totals:
    requests: int = 0
    tokens: Floats = field(default_factory=lambda: np.zeros(5))  # by TOKEN_KINDS
    usd: Floats = field(default_factory=lambda: np.zeros(5))


type Groups = dict[Group, Totals]


@dataclass
class Observed:
    days: dict[tuple[str, int], Groups] = field(default_factory=lambda: defaultdict(dict))
    left_out: Counter[str] = field(default_factory=Counter)  # calls, by reason


def add_up(batches: Iterable[tuple[Calls, Rates]], days: list[Day]) -> Observed:
    observed = Observed()
    by_key = {(day.provider, day.number): day for day in days}
    edges = np.array(sorted({edge for day in days for span in day.spans for edge in span}))
    for calls, rates in batches:
        band = np.searchsorted(BANDS[1:], prompt_sizes(calls))
        billable = _billable(calls)
        group_of, examples = factorize(
            np.searchsorted(edges, calls.started_at, side="right"),
            calls.provider.codes,
            calls.model.codes,
            calls.requested_model.codes,
            calls.service_tier.codes,
            calls.region.codes,
            band,
            billable,
            calls.measured,
            calls.subscription,
            rates.priced,
        )
        requests = np.bincount(group_of)
        tokens, usd = _sums(calls, rates, group_of)
        for at, row in enumerate(examples):
            provider = calls.provider.at(row)
            model = calls.model.at(row) or calls.requested_model.at(row)
            # A gateway or a log that names no known host is taken to have used the model's maker.
            vendor = provider if provider in PROVIDERS else names.maker(provider, model)
            time = int(calls.started_at[row])
            day = by_key.get((vendor, time // DAY))
            if not (billable[row] and day and any(a <= time < b for a, b in day.spans)):
                continue
            if reason := _reason_to_leave_out(calls, row, day):
                observed.left_out[reason] += int(requests[at])
                continue
            tier, region = calls.service_tier.at(row), calls.region.at(row)
            group = Group(provider, model, tier, region, BANDS[band[row]], bool(rates.priced[row]))
            totals = observed.days[vendor, day.number].setdefault(group, Totals())
            totals.requests += int(requests[at])
            totals.tokens += tokens[at]
            totals.usd += usd[at]
    return observed


def _billable(calls: Calls) -> Flags:
    generates = ~calls.api.among(Api.OTHER, Api.GEMINI_CACHE)
    return generates & calls.served


def _reason_to_leave_out(calls: Calls, row: int, day: Day) -> str:
    if calls.subscription[row]:
        return "on a subscription, which these exports don't cover"
    if day.omits_priority and calls.service_tier.at(row) == "priority":
        return "on Priority Tier, which Anthropic's cost report leaves out"
    if not calls.measured[row]:
        return "with no usage reported; their cost is among what wasn't observed"
    return ""


def _sums(calls: Calls, rates: Rates, group_of: Ints) -> tuple[Floats, Floats]:
    counts, prices = tokens_by_rate(calls), (getattr(rates, name) for name in RATES)
    tokens = [np.bincount(group_of, count) for count in counts]
    usd = [np.bincount(group_of, n * price) for n, price in zip(counts, prices, strict=True)]
    return np.array(tokens, float).T, np.array(usd, float).T
