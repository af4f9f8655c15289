"""Rates for calls whose log doesn't say what was cached. Unknown is not zero."""

from dataclasses import replace

import numpy as np

from observer.dialects.hosts import PROVIDERS
from observer.model.arrays import names
from observer.model.traffic import Calls, Names
from projections.pricing.rates import Rates
from projections.pricing.rule_columns import never_cached

LOGGED_USD = 1e-9  # the unit of a call's `logged_cost`


def without_cache_prices(calls: Calls, rates: Rates) -> Rates:
    """Every input token of such a call has one rate, so that no plan can claim a saving on it.

    That is what the log's own cost leaves for input, or else the list rate.
    """
    tokens = calls.input_tokens
    unknown = calls.measured & calls.served & ~(calls.cache_reported | calls.estimated)
    # A host that we don't know may well have a cache, though the price has no rate for one.
    may_cache = (rates.read < rates.input) | (rates.priced & ~calls.provider.among(*PROVIDERS))
    unknown &= may_cache & (tokens == calls.input_uncached) & ~never_cached(calls)
    if not unknown.any():
        return rates
    for_input = calls.logged_cost * LOGGED_USD - calls.output * rates.output - rates.fees_usd
    from_log = unknown & (for_input > 0) & (tokens > 0) & calls.output_reported
    rate = np.where(from_log, for_input / np.maximum(tokens, 1), rates.input)
    endings = ("", "; cache use unknown, input at list", "; cache use unknown, input as logged")
    sources = names([source + ending for source in rates.source.values for ending in endings])
    codes = sources.codes[rates.source.codes * len(endings) + unknown + from_log]
    return replace(
        rates,
        input=rate,
        read=np.where(unknown, rate, rates.read),
        write=np.where(unknown, rate, rates.write),
        write_long=np.where(unknown, rate, rates.write_long),
        cache_unknown=unknown,
        from_log=from_log,
        source=Names(codes, sources.values),
    )
