"""Which prefixes recur, and how long after they were last sent."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from observer.model.observation import Trait
from observer.model.traffic import Calls, Flags, Hashes, Ints
from projections.arrays import NEVER, gather, mix, pick, placed, running
from projections.pricing.rule_columns import CallRules, name_hashes
from projections.prompts.visits import Prompts


@dataclass(frozen=True)
class Prefixes:
    """Visits with the same `node` end the same prefix in the same scope."""

    prompts: Prompts
    started_at: Ints
    node: Ints
    hash: Hashes  # by node
    earlier: Ints  # by visit: the latest earlier call that sent its prefix, or -1
    later: Ints  # and the next one that did
    messages_settings: Hashes  # by call: all that its messages depend on, but their text

    @classmethod
    def of(cls, prompts: Prompts, calls: Calls, rules: CallRules, scope: Hashes) -> Prefixes:
        terms = placed(prompts.hash, prompts.depths)
        # A call that never reached the model shares nothing.
        apart = np.where(calls.served, 0, np.arange(1, len(calls) + 1))
        default_effort = name_hashes(calls.effort) == name_hashes(rules.default_effort)
        effort = name_hashes(calls.effort) * ~(default_effort | calls.effort.among(""))
        images = prompts.count(prompts.has(Trait.IMAGE)) > 0
        images &= rules.column("marker") == "cache_control"
        settings = mix(calls.messages_settings, effort, images)
        for at, salt in (
            (prompts.first, mix(scope, calls.tools_settings, apart)),
            (prompts.system_at, mix(calls.system_settings, 1)),
            (prompts.messages_at, settings),
        ):
            present = at <= prompts.last
            terms[at[present]] += salt[present]
        hashes = running(terms, prompts.starts, out=terms)
        order, begins = gather(hashes)
        hashes = hashes[order[begins]]
        del terms

        node = np.empty_like(order)
        node[order] = np.cumsum(begins, dtype=np.int32) - 1
        call = prompts.call.astype(np.int32)[order]
        earlier, later = np.empty_like(call), np.empty_like(call)
        earlier[order] = np.where(begins, np.int32(-1), np.roll(call, 1))
        later[order] = np.roll(np.where(begins, np.int32(-1), call), -1)
        if prompts.folded.size:
            _count_folded_senders(prompts, earlier, later)
        return cls(prompts, calls.started_at, node, hashes, earlier, later, settings)

    @property
    def nodes(self) -> int:
        return len(self.hash)

    def gap(self, visits: Ints) -> Ints:
        """The time since each visit's prefix was last sent, or about NEVER."""
        then = pick(self.started_at, self.earlier[visits], -NEVER)
        gaps: Ints = self.started_at[self.prompts.call[visits]] - then
        return gaps

    def next_gap(self, visits: Ints) -> Ints:
        then = pick(self.started_at, self.later[visits], NEVER)
        gaps: Ints = then - self.started_at[self.prompts.call[visits]]
        return gaps

    def deepest(self, ttl: Ints) -> Ints:
        """Each call's last visit whose prefix was sent within the TTL, or -1."""
        return self._within(ttl, self.earlier, self.deepest_ever)

    @cached_property
    def deepest_ever(self) -> Ints:
        prompts = self.prompts
        return prompts.within(prompts.first + prompts.count(self.earlier >= 0) - 1)

    def deepest_needed(self, ttl: Ints) -> Ints:
        """Each call's last visit whose prefix comes back within the TTL, or -1."""
        return self._within(ttl, self.later, self._deepest_to_return)

    @cached_property
    def _deepest_to_return(self) -> Ints:
        prompts = self.prompts
        return prompts.within(prompts.first + prompts.count(self.later >= 0) - 1)

    def _within(self, ttl: Ints, other: Ints, deepest: Ints) -> Ints:
        """Of the visits up to `deepest`, the last whose other call is no further than the TTL."""
        first, times = self.prompts.first, self.started_at

        def is_near(call: Ints, at: Ints) -> Flags:
            others = other[first[call] + at]
            apart = times[call] - times[others]
            near: Flags = np.abs(apart) <= ttl[call]
            return near

        count = _leading(np.maximum(deepest + 1 - first, 0), is_near)
        return self.prompts.within(first + count - 1)

    def shared_blocks(self, calls: Ints, others: Ints) -> Ints:
        """How many leading blocks each of the calls has in common with its other."""
        prompts = self.prompts

        def agree(row: Ints, depth: Ints) -> Flags:
            # Inside a fold, the two can be compared only where the longer one ends.
            theirs = prompts.same_place(prompts.at_depth(depth, calls[row]), others[row])
            same: Flags = self.node[prompts.same_place(theirs, calls[row])] == self.node[theirs]
            return same

        lengths = prompts.full_lengths
        return _leading(np.minimum(lengths[calls], lengths[others]), agree)


def _count_folded_senders(prompts: Prompts, earlier: Ints, later: Ints) -> None:
    """A call that sent a prefix also sent each shorter one, even if it has that folded away."""
    # Backwards, with each call above those behind it, so that its running maximum starts afresh.
    floor = prompts.spread(np.arange(len(prompts), 0, -1) * (len(prompts) + 1))[::-1]
    earlier[::-1] = np.maximum.accumulate(floor + earlier[::-1]) - floor
    soonness = np.where(later < 0, 0, len(prompts) - later)[::-1]
    soonness = np.maximum.accumulate(floor + soonness) - floor
    later[::-1] = np.where(soonness == 0, -1, len(prompts) - soonness)


def _leading(lengths: Ints, holds: Callable[[Ints, Ints], Flags]) -> Ints:
    """For how many of each row's first places a test holds that, once failed, stays failed."""
    counts, rows = np.zeros(len(lengths), np.int64), np.flatnonzero(lengths)
    low, high = counts[rows], lengths[rows]
    middle = high - 1  # most often it holds throughout
    while rows.size:
        passed = holds(rows, middle)
        low, high = np.where(passed, middle + 1, low), np.where(passed, high, middle)
        counts[rows] = low
        unsettled = np.flatnonzero(low < high)
        rows, low, high = rows[unsettled], low[unsettled], high[unsettled]
        middle = (low + high) >> 1
    return counts
