"""Pick out the calls that the projection is about, and price them."""

from dataclasses import replace

import numpy as np

from observer.model.arrays import take
from observer.model.observation import Api
from observer.model.traffic import Calls, Names, Traffic
from projections.arrays import best_rows, factorize
from projections.pricing import PriceBook
from projections.pricing.rates import Rates
from projections.pricing.rule_columns import cache_scope
from projections.pricing.unknown_cache import without_cache_prices

NOT_GENERATION = (Api.OTHER, Api.NOT_ANALYSED, Api.GEMINI_CACHE)
TRIAL_CLIENT = "cacheshadow-trial"


def generation_calls(traffic: Traffic, book: PriceBook, since: int) -> tuple[Traffic, Rates]:
    """Calls that generate text, and explicit caches that cost money and that no call read."""
    calls = with_server_facts(book.declared(traffic.calls))
    traffic = replace(traffic, calls=replace(calls, output=calls.output * calls.output_reported))
    # A cache made in the lead-in is paid for in the slice before.
    resources = traffic.calls.cache_resource * (traffic.calls.started_at >= since)
    rates = book.rates(replace(traffic.calls, cache_resource=resources))
    kept = ~traffic.calls.api.among(*NOT_GENERATION) | (rates.storage_usd != 0)
    if not kept.all():
        rows = np.flatnonzero(kept)
        traffic, rates = take(traffic, rows), rates.of(rows)
    traffic = replace(traffic, calls=_with_usual_models(traffic.calls))
    calls = traffic.calls
    if (stores := calls.api.among(Api.GEMINI_CACHE)).any():
        counts = {
            name: getattr(calls, name) * ~stores for name in ("input_uncached", "cache_write")
        }
        traffic = replace(traffic, calls=replace(calls, **counts, measured=calls.measured | stores))
    return traffic, without_cache_prices(traffic.calls, rates)


def with_server_facts(calls: Calls) -> Calls:
    """What a self-hosted server's other answers tell about a call.

    An error doesn't show which server it came from, and a server that reports cached tokens at all
    may leave out a count of zero.
    """
    is_own = calls.self_hosted
    if not is_own.any():
        return calls
    model, models = factorize(calls.provider.codes, calls.requested_model.codes)
    known = best_rows(model, is_own, len(models))[model]
    like = np.where(is_own[known] & ~is_own & ~calls.measured, known, np.arange(len(calls)))
    server, route = (Names(it.codes[like], it.values) for it in (calls.server, calls.route))
    calls = replace(calls, server=server, route=route)
    cache, _ = factorize(cache_scope(calls), calls.api.codes)
    reports = np.bincount(cache, calls.cache_reported & calls.measured)[cache] > 0
    return replace(calls, cache_reported=calls.cache_reported | (is_own & reports))


def _with_usual_models(calls: Calls) -> Calls:
    """A call with no answer names only an alias. Give it the model that usually answers to that."""
    answered = calls.measured & ~calls.failed
    if answered.all():
        return calls
    asked, firsts = factorize(calls.provider.codes, calls.requested_model.codes)
    pair, _ = factorize(asked, calls.model.codes)
    usual = best_rows(asked, np.bincount(pair, answered)[pair] * answered, len(firsts))[asked]
    codes = np.where(answered | ~answered[usual], calls.model.codes, calls.model.codes[usual])
    return replace(calls, model=Names(codes, calls.model.values))
