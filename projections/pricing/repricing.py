"""What the same tokens would cost on another model or service tier, or with no gateway."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from observer.model.arrays import take_calls
from observer.model.traffic import Calls, Flags, Floats, Hashes, Names
from projections.arrays import factorize, latest_offer, mix
from projections.pricing import PriceBook
from projections.pricing.names import family
from projections.pricing.rates import RATES, Rates, tokens_by_rate
from projections.pricing.rule_columns import name_hashes

# A name that adds one of these to another is another model.
SIZES = frozenset(("mini", "nano", "lite", "pro"))


@lru_cache(maxsize=1024)
def is_same_model(requested: str, answered: str) -> bool:
    """An alias, a dated snapshot and a gateway's spelling are all one model."""
    asked, got = family(requested), family(answered)
    sizes = SIZES.intersection(set(asked.split("-")) ^ set(got.split("-")))
    return not (asked and got) or ((asked in got or got in asked) and not sizes)


def everywhere(text: str, calls: Calls) -> Names:
    return Names(np.zeros(len(calls), np.int32), [text])


def token_usd(calls: Calls, rates: Rates) -> Floats:
    """Input and output, with each kind of token at its own rate, and the fees."""
    priced = zip(tokens_by_rate(calls), RATES, strict=True)
    usd: Floats = sum(tokens * getattr(rates, name) for tokens, name in priced) + rates.fees_usd
    return usd


def usd_on(calls: Calls, book: PriceBook, provider: Names, model: Names) -> Floats:
    """The same tokens on another model, at its own cache rates. NaN where it has no price."""
    moved = replace(calls, provider=provider, model=model, requested_model=model)
    rates = book.rates(moved)
    return np.where(rates.priced, token_usd(calls, rates), np.nan)


def request_keys(calls: Calls) -> Hashes:
    """Equal for identical requests from one account to one provider."""
    return mix(calls.body_hash, calls.account, name_hashes(calls.provider), calls.subscription)


def rerouted(calls: Calls) -> Flags:
    pair, firsts = factorize(calls.requested_model.codes, calls.model.codes)
    same = [is_same_model(calls.requested_model.at(row), calls.model.at(row)) for row in firsts]
    other: Flags = ~np.array(same, bool)[pair] & ~calls.gateway_cached
    return other


def reference_usd(calls: Calls, rates: Rates, billed: Flags, book: PriceBook) -> Floats:
    """What a call that a gateway answered from its cache, or with another model, would have cost.

    That is the cost of the latest identical call that was billed, for a cached answer, and else
    its own tokens on the model asked for. NaN for other calls, and where neither is known.
    """
    usd = np.full(len(calls), np.nan)
    diverted = (calls.gateway_cached | rerouted(calls)) & ~calls.failed
    if len(rows := np.flatnonzero(diverted & calls.measured & (calls.input_tokens > 0))):
        some = take_calls(calls, rows)
        usd[rows] = usd_on(some, book, some.provider, some.requested_model)
    if len(hits := np.flatnonzero(diverted & calls.gateway_cached & (calls.body_hash != 0))):
        keys, answered = request_keys(calls), np.flatnonzero(billed & ~calls.aborted)
        earlier = latest_offer(keys[answered], answered, keys[hits], hits)
        usd[hits[earlier >= 0]] = token_usd(calls, rates)[earlier[earlier >= 0]]
    return usd
