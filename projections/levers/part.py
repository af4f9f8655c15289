"""One slice of traffic, as the levers see it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from observer.model.arrays import take, take_calls
from observer.model.traffic import Flags, Floats, Ints, Names, Traffic
from projections.accounting.edited import CallIndex
from projections.accounting.intervals import Units
from projections.analysis import Settlement
from projections.context.sent import Sent
from projections.levers.options import LeverOptions
from projections.levers.response_cache import ResponseCache
from projections.planning.rare_calls import load_slice
from projections.pricing.repricing import reference_usd, token_usd
from projections.prompts.history import with_held_history

OVERHEAD_LABELS = ("overhead", "overhead-*", "overhead:*", "overhead.*")


def is_named(name: str, patterns: Sequence[str]) -> bool:
    return bool(name) and any(
        re.fullmatch(".*".join(map(re.escape, each.strip().split("*"))), name, re.I | re.S)
        for each in patterns
    )


def named(names: Names, patterns: Sequence[str]) -> Flags:
    if not patterns:
        return np.zeros(len(names.codes), bool)
    chosen: Flags = np.array([is_named(name, patterns) for name in names.values], bool)
    return chosen[names.codes]


class Part:
    """Its columns have a row for each of the slice's own calls, unless they say otherwise."""

    def __init__(
        self,
        settlement: Settlement,
        units: Units,
        options: LeverOptions,
        cache: ResponseCache,
        called: frozenset[str],
    ) -> None:
        self.job, self.book = settlement.job, settlement.job.book
        self._called = called
        self.receipts = receipts = settlement.receipts()
        self.unit: Ints = units.of_calls(receipts)[0]
        self.bill_usd: Floats = receipts.bill_usd * ~receipts.calls.subscription
        # What a lever may value each call at.
        self.calls, self.rates, self.usd = receipts.calls, receipts.rates, self.bill_usd
        self.assumed: Flags = receipts.rates.assumed
        if receipts.replayed.rates.assumed.any():
            self._take_assumed_input_as_read()
        calls = self.calls
        self.overhead = named(calls.label, OVERHEAD_LABELS + options.overhead)
        # The user's own calls that the provider answered and bills by the token.
        self.live = calls.served & ~(calls.subscription | self.overhead)
        # A cost that is taken from a log can't be set against one at list prices.
        self.paid: Flags = self.live & receipts.billed & ~receipts.rates.from_log
        self.repeats = cache.serve(calls, self.live, self.paid, self.job.slice.since)

    def _take_assumed_input_as_read(self) -> None:
        """The bill has input with no cache counts at list. Only its least cost can be claimed."""
        replayed, own = self.receipts.replayed, self.receipts.own
        calls, assumed = replayed.calls, replayed.rates.assumed
        read = calls.input_uncached * assumed
        calls = replace(
            calls,
            input_uncached=calls.input_uncached - read,
            cache_read=calls.cache_read + read,
            cache_reported=calls.cache_reported | assumed,
        )
        rates, billed = self.book.rates(calls), replayed.billing.billed & replayed.rates.priced
        self.calls, self.rates = take_calls(calls, np.arange(len(calls))[own]), rates.of(own)
        least = token_usd(self.calls, self.rates)
        self.usd = np.where(self.assumed, np.minimum(least, self.bill_usd), self.bill_usd)
        self.reference_usd = reference_usd(calls, rates, billed, self.book)[own]

    @cached_property
    def reference_usd(self) -> Floats:
        return self.receipts.reference_usd

    @cached_property
    def traffic(self) -> Traffic:
        """The replay's calls, lead-in included, with the prompts that it doesn't keep."""
        return with_held_history(self._loaded).traffic

    @cached_property
    def sent(self) -> Sent | None:
        """None if no call has its prompt."""
        replayed = self.receipts.replayed
        if not self.calls.has_prompt.any():
            return None
        return Sent(replayed, replace(self._loaded, calls=replayed.calls), self._called)

    @cached_property
    def _loaded(self) -> Traffic:
        loaded = load_slice(self.job.source, self.job.slice)
        ids = self.receipts.replayed.calls.id
        if not np.array_equal(loaded.calls.id, ids):
            loaded = take(loaded, CallIndex([loaded.calls.id]).rows(ids))
        return loaded
