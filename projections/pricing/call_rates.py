"""Rates for columns of calls. Each distinct case is quoted once."""

from collections.abc import Callable
from datetime import date, datetime, timedelta

import numpy as np

from observer.model.arrays import names, renumber
from observer.model.observation import DAY, SECOND, Usage
from observer.model.traffic import Calls, Floats, Ints, Names
from projections.arrays import factorize
from projections.pricing.fees import fees_of
from projections.pricing.rates import Rates
from projections.pricing.storage import storage_shares
from projections.pricing.tariff import Quote, Tariff
from projections.words import EPOCH

MILLION = 1e6
UNPRICED = Quote(0, 0, 0, 0, 0, None, "unpriced")

type FindTariff = Callable[[str, str, str, str], Tariff]


def rates_for(calls: Calls, find: FindTariff) -> Rates:
    sizes = prompt_sizes(calls)
    named = (calls.provider, calls.model, calls.requested_model, calls.server)
    tariff_of, examples = factorize(*(column.codes for column in named))
    tariffs = [find(*(column.at(row) for column in named)) for row in examples]
    case_of, examples = factorize(
        tariff_of,
        calls.service_tier.codes,
        calls.region.codes,
        _price_periods(calls.started_at, tariffs),
        _stretch(sizes, {step + 1 for tariff in tariffs for step in tariff.steps()}),
    )
    quotes = [_quote(tariffs[tariff_of[row]], calls, row, sizes[row]) for row in examples]
    prices: list[dict[str, float]] = [
        {} if quote is UNPRICED else tariffs[tariff_of[row]].fees(_time(calls, row), quote)
        for row, quote in zip(examples, quotes, strict=True)
    ]
    fee_of, examples = factorize(case_of, calls.metered.codes)
    fees = [fees_of(calls.metered.at(row), prices[case_of[row]]) for row in examples]

    blended: dict[tuple[Quote, ...], int] = {}
    mixed_rates = {}
    for row in np.flatnonzero(calls.side_calls.astype(bool)).tolist():
        sides = calls.side_calls_at(row)
        parts = [quotes[case_of[row]]]
        for side in sides:
            tariff = find(calls.provider.at(row), side.model, "", "")
            parts.append(_quote(tariff, calls, row, side.usage.input))
        if tuple(parts) not in blended:
            blended[tuple(parts)] = len(quotes)
            quotes.append(_named_blend(parts, [side.model for side in sides]))
        case_of[row] = blended[tuple(parts)]
        if UNPRICED not in parts:
            mixed_rates[row] = _blend(parts, _tokens(calls, row), [side.usage for side in sides])

    table = np.array([_per_token(quote) for quote in quotes]).reshape(-1, 5)
    columns = np.take(table.T, case_of, axis=1)
    for row, rates in mixed_rates.items():
        columns[:, row] = rates
    hourly = np.array([(quote.storage or 0) / MILLION for quote in quotes])
    storage_usd, incomplete = storage_shares(calls, columns[0], hourly[case_of])
    sources = [quote.source for quote in quotes]
    if incomplete.any():
        sources += [f"{source}; without the cost of a cache made unobserved" for source in sources]
    return Rates(
        priced=np.array([quote is not UNPRICED for quote in quotes], dtype=bool)[case_of],
        input=columns[0],
        read=columns[1],
        write=columns[2],
        write_long=columns[3],
        output=columns[4],
        storage_usd=storage_usd,
        fees_usd=np.array([usd for usd, _ in fees], float)[fee_of],
        unpriced_fees=_used(names([unpriced for _, unpriced in fees]), fee_of),
        cache_unknown=np.zeros(len(calls), bool),
        from_log=np.zeros(len(calls), bool),
        source=_used(names(sources), case_of + incomplete * len(quotes)),
    )


def _used(texts: Names, rows: Ints) -> Names:
    used, codes = renumber(texts.codes[rows])
    return Names(codes, [texts.values[code] for code in used])


def prompt_sizes(calls: Calls) -> Ints:
    """The length that decides a long-context price. Cached tokens count towards it."""
    billed: Ints = calls.input_tokens
    for row in np.flatnonzero(calls.side_calls.astype(bool)).tolist():
        billed[row] -= sum(side.usage.input for side in calls.side_calls_at(row))
    return np.where(calls.prompt_tokens > 0, calls.prompt_tokens, billed)


def _stretch(values: Ints, edges: set[int]) -> Ints:
    return np.searchsorted(np.array(sorted(edges), np.int64), values, side="right")


def _price_periods(started_at: Ints, tariffs: list[Tariff]) -> Ints:
    """A number that two calls share only if no price differs between their times."""
    days = {(day - date(1970, 1, 1)).days * DAY for tariff in tariffs for day in tariff.dates()}
    periods = _stretch(started_at, days)
    if hours := {second * SECOND for tariff in tariffs for second in tariff.hours()}:
        weekend = (started_at // DAY + EPOCH.weekday()) % 7 >= 5
        periods = (periods * 2 + weekend) * (len(hours) + 1) + _stretch(started_at % DAY, hours)
    return periods


def _time(calls: Calls, row: int) -> datetime:
    return EPOCH + timedelta(microseconds=int(calls.started_at[row]))


def _quote(tariff: Tariff, calls: Calls, row: int, size: int) -> Quote:
    at = _time(calls, row)
    return tariff.quote(at, calls.service_tier.at(row), calls.region.at(row), size) or UNPRICED


def _per_token(quote: Quote) -> Floats:
    rates = (quote.input, quote.cache_read, quote.cache_write, quote.cache_write_long, quote.output)
    return np.divide(rates, MILLION, dtype=np.float64)


def _tokens(calls: Calls, row: int) -> Usage:
    return Usage(*(int(getattr(calls, name)[row]) for name in Usage.__struct_fields__))


def _by_rate(usage: Usage) -> list[int]:
    long = usage.cache_write_1h + usage.cache_write_12h
    return [usage.input, usage.cache_read, usage.cache_write - long, long, usage.output]


def _named_blend(parts: list[Quote], models: list[str]) -> Quote:
    if UNPRICED in parts:
        return UNPRICED
    others = ", ".join(dict.fromkeys(models))
    return Quote(0, 0, 0, 0, 0, None, f"{parts[0].source}; blended with {others}")


def _blend(parts: list[Quote], total: Usage, sides: list[Usage]) -> Floats:
    """Rates for a call that several models served, which give its list and its actual cost.

    The input rate is averaged over all input, and each cache rate by how far it is from that.
    """
    tokens = np.array([_by_rate(usage) for usage in (total, *sides)], dtype=float)
    tokens[0] = np.maximum(tokens[0] - tokens[1:].sum(axis=0), 0)
    tokens[0] += tokens.sum(axis=0) == 0
    rates = np.array([_per_token(part) for part in parts])
    rates[:, 1:4] -= rates[:, :1]
    blend: Floats = np.average(rates, axis=0, weights=tokens)
    blend[1:4] += blend[0]
    return blend
