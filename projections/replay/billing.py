"""Price what a cache does with each call."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from observer.model.traffic import Calls, Flags, Floats, Ints
from projections.arrays import Array
from projections.pricing.rates import Rates
from projections.replay.as_sent import Outcome


@dataclass(frozen=True)
class Cost:
    """Dollars if the provider delivers no read beyond today's, and if it delivers them all."""

    undelivered: Floats
    delivered: Floats

    def at(self, delivery: Array) -> Floats:
        cost: Floats = self.undelivered + delivery * (self.delivered - self.undelivered)
        return cost


@dataclass(frozen=True)
class Billing:
    calls: Calls
    rates: Rates
    billed: Flags  # measured, answered by the provider, and with a price or a nominal rate
    replayable: Flags  # a plan can change its bill
    automatic: Flags
    prompt: Floats  # tokens
    scale: Floats
    minimum: Ints
    sent: Outcome
    added: Floats | float = 0.0  # tokens, by a rewrite
    sure: Floats | float = np.inf  # the most that a self-hosted cache is seen to have room for

    def of(self, rows: Ints, calls: Calls, end: Floats) -> Billing:
        """For some of the calls, whose prompts a rewrite has brought to `end` tokens."""
        flags = (self.billed[rows], self.replayable[rows], self.automatic[rows])
        sent = Outcome(*(column[rows] for column in vars(self.sent).values()))
        prompt, scale = self.prompt[rows], self.scale[rows]
        added = end * scale - prompt
        return Billing(
            calls, self.rates.of(rows), *flags, prompt, scale, self.minimum[rows], sent, added
        )

    def tokens(self, in_prompt: Array) -> Floats:
        """As billed. A prefix that the bill shows to be under the minimum is never claimed."""
        tokens: Floats = np.minimum(in_prompt * self.scale, self.prompt + self.added)
        tokens *= tokens >= self._fewest
        return tokens

    def within_room(self, planned: Floats) -> Floats:
        sure = np.maximum(
            self.tokens(np.nan_to_num(np.asarray(self.sure), posinf=0)), self.predicted
        )
        within: Floats = np.where(np.isinf(self.sure), planned, np.minimum(planned, sure))
        return within

    @cached_property
    def _fewest(self) -> Floats:
        return np.where(self.scale < 1, self.minimum, 0.0)

    @cached_property
    def predicted(self) -> Floats:
        return np.round(self.tokens(self.sent.read))

    @cached_property
    def total(self) -> Floats:
        calls = self.calls
        return calls.input_tokens.astype(np.float64)

    @cached_property
    def list_usd(self) -> Floats:
        return self.total * self.rates.input * self.billed

    @cached_property
    def actual_usd(self) -> Floats:
        calls = self.calls
        long = calls.long_writes
        counts = (calls.cache_read, calls.cache_write - long, long)
        added = (tokens * rate for tokens, rate in zip(counts, self._against_list, strict=True))
        return sum(added, self._uncached_usd)

    @property
    def output_usd(self) -> Floats:
        return self.calls.output * self.rates.output * self.billed

    @cached_property
    def _against_list(self) -> tuple[Floats, ...]:
        """What a read, a write and a long write add to a token's list price."""
        rates = self.rates
        return tuple(
            (rate - rates.input) * self.billed
            for rate in (rates.read, rates.write, rates.write_long)
        )

    @cached_property
    def _later_passes_usd(self) -> Floats:
        """A server's later passes read and write beyond the prompt, wherever the markers are."""
        read = np.maximum(self.calls.cache_read - self.prompt, 0)
        write = np.maximum(self.calls.cache_read + self.calls.cache_write - self.prompt - read, 0)
        usd: Floats = read * self._against_list[0] + write * self._against_list[1]
        return usd

    @cached_property
    def _uncached_usd(self) -> Floats:
        return self.list_usd + self.rates.storage_usd * self.billed

    @cached_property
    def _always_written(self) -> Floats:
        """An automatic cache that bills its writes writes the whole prompt."""
        return (self.prompt + self.added) * (self.automatic & (self.calls.cache_write > 0))

    def cost(self, outcome: Outcome) -> Cost:
        """A read that the replay predicted and the provider missed stays missed, as a write."""
        per_read, per_write, per_long_write = self._against_list
        planned = self.tokens(outcome.read)
        if np.ndim(self.sure):  # a nominal rate only picks the plan, which may as well have room
            planned = np.where(self.rates.priced, self.within_room(planned), planned)
        sure = np.minimum(np.minimum(planned, self.predicted), self.calls.cache_read)
        cached = np.maximum(self.tokens(outcome.cached), self._always_written)
        cached_long = self.tokens(outcome.cached_long) if outcome.cached_long.any() else None
        fixed = self._uncached_usd + self._later_passes_usd * (cached > 0)
        fixed += self.added * self.rates.input

        def usd(read: Floats) -> Floats:
            usd = fixed + read * per_read + np.maximum(cached - read, 0) * per_write
            if cached_long is not None:
                usd += np.maximum(cached_long - read, 0) * (per_long_write - per_write)
            return np.where(self.replayable, usd, self.actual_usd)

        return Cost(usd(sure), usd(sure + np.maximum(planned - self.predicted, 0)))
