"""A slice's prompts block by block: each visit's tokens, and the rate that they were billed at."""

from functools import cached_property

import numpy as np

from observer.model.observation import NO_TOOLS, Kind, Trait
from observer.model.traffic import Calls, Flags, Floats, Ints, Names, Traffic
from projections.arrays import ratio
from projections.planning.replayed import Replayed, lay_out_as_sent
from projections.pricing.rates import Rates
from projections.prompts.as_served import as_served
from projections.prompts.history import CHARS_PER_TOKEN


def billed_rate(calls: Calls, rates: Rates, call: Ints, begin: Floats, end: Floats) -> Floats:
    """The mean rate of a stretch of tokens. A prompt is read, then written, then plain input."""
    usd, edge = np.zeros(len(call)), np.zeros(len(call))
    for tokens, rate in (
        (calls.cache_read, rates.read),
        (calls.long_writes, rates.write_long),
        (calls.cache_write - calls.long_writes, rates.write),
        (calls.input_uncached, rates.input),
    ):
        overlap = np.minimum(end, edge + tokens[call]) - np.maximum(begin, edge)
        usd += np.maximum(overlap, 0) * rate[call]
        edge += tokens[call]
    return ratio(usd, end - begin)


def tools_called_in(traffic: Traffic) -> set[str]:
    """By an answer, or in the history that a prompt holds."""
    blocks, answers = traffic.blocks, traffic.calls.tools_called
    shown = blocks.name.codes[np.isin(blocks.kind, (Kind.TOOL_USE, Kind.TOOL_RESULT))]
    called = {blocks.name.values[code] for code in np.unique(shown).tolist()}
    for code in np.unique(answers.codes).tolist():
        called.update(answers.values[code].split())
    return called - {NO_TOOLS}


class Sent:
    """It covers the lead-in too. Its own columns have a row a visit, unless they say otherwise."""

    def __init__(self, replayed: Replayed, traffic: Traffic, called: frozenset[str]) -> None:
        """`called` has every tool that was called in the window."""
        self.replayed, self._called = replayed, called
        self.served = as_served(traffic, replayed.rules)
        self.layout, self.talks, *_ = lay_out_as_sent(self.served, replayed.rules)
        self.prompts = self.layout.prompts
        # Without cache counts, a token could have cost a tenth of what it seems to.
        self.is_costed: Flags = replayed.calls.has_prompt & ~replayed.rates.cache_unknown  # by call

    @cached_property
    def tokens(self) -> Floats:
        return self._each(self.layout.sizes.tokens)

    @cached_property
    def own_tokens(self) -> Floats:
        """Without the provider's hidden text, of which `tokens` gives each block a share."""
        weight = self._each(self.layout.sizes.evidence.extent)
        return np.minimum(self.tokens, weight / CHARS_PER_TOKEN)

    @cached_property
    def scale(self) -> Floats:
        """Billed tokens for each of `tokens`; 0 in a call that is not billed."""
        return self.prompts.spread(self.layout.sizes.scale * self.replayed.billing.billed)

    @cached_property
    def usd(self) -> Floats:
        end, tokens = self.layout.sizes.tokens * self.scale, self.tokens * self.scale
        replayed = self.replayed
        return tokens * billed_rate(
            replayed.calls, replayed.rates, self.prompts.call, end - tokens, end
        )

    @cached_property
    def names(self) -> Names:
        """The tool that each defines, calls or answers."""
        names = self.layout.blocks.name
        return Names(names.codes[self.prompts.block], names.values)

    @cached_property
    def answer_known(self) -> Flags:
        """By call: its answer was recorded, or a later prompt holds it."""
        calls, parent = self.replayed.calls, self.talks.parent
        known: Flags = ~calls.tools_called.among("") | calls.failed
        known[parent[(parent >= 0) & (self.served.follows < 0)]] = True
        return known

    @cached_property
    def shows_calls(self) -> Flags:
        """By call: most of its workload's answers are known, so a tool's absence says something."""
        workload = self.replayed.workloads.of_call
        shows: Flags = 2 * np.bincount(workload, self.answer_known) > np.bincount(workload)
        return shows[workload]

    @cached_property
    def uncalled(self) -> Flags:
        """Definitions of functions that no call is known of."""
        is_function = (self.prompts.kind == Kind.TOOL) & ~self.prompts.has(Trait.NOT_A_FUNCTION)
        is_idle = np.array([bool(name) and name not in self._called for name in self.names.values])
        uncalled: Flags = is_function & is_idle[self.names.codes]
        return uncalled

    @cached_property
    def unused(self) -> Flags:
        unused: Flags = self.uncalled & self.prompts.spread(self.shows_calls)
        return unused

    def _each(self, running: Floats) -> Floats:
        return np.maximum(self.prompts.increments(running), 0)
