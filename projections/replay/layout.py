"""One arrangement of the traffic, as sent or rewritten, ready to replay."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from observer.model.observation import Kind, Role, Trait
from observer.model.traffic import Blocks, Flags, Floats, Hashes, Ints
from projections.arrays import last_set, pick
from projections.pricing.rule_columns import TTL_CLASSES, CallRules
from projections.prompts.prefixes import Prefixes
from projections.prompts.sizes import Sizes
from projections.prompts.visits import Prompts
from projections.replay.caches import PrefixCache
from projections.replay.partial_blocks import REUSE_TTLS, PartialBlocks


def reach_of(prompts: Prompts, visits: Ints, steps: Ints, look_back: Ints) -> Ints:
    """The earliest visit within each marker's look-back. `steps` counts positions so far."""
    earliest = np.searchsorted(steps, (steps[visits] - look_back + 1).astype(steps.dtype))
    reach: Ints = np.maximum(earliest, prompts.first[prompts.call[visits]])
    return reach


def look_back_steps(prompts: Prompts, rules: CallRules) -> Ints:
    is_tool = (prompts.kind == Kind.TOOL_USE) | (prompts.kind == Kind.TOOL_RESULT)
    in_run = is_tool & (prompts.kind == np.roll(prompts.kind, 1))
    steps = (~(in_run & prompts.spread(rules.column("joins_tool_runs")))).astype(np.int32)
    steps[prompts.folded] = prompts.of_folds(prompts.folds.blocks)
    return np.cumsum(steps, out=steps)


@dataclass(frozen=True)
class Layout:
    prefixes: Prefixes
    blocks: Blocks
    rules: CallRules
    sizes: Sizes
    keys: Hashes  # by call: its cache key, where that divides the cache
    kept_last: Ints  # each call's last visit ahead of text that the next turn drops
    origin: Ints | None = None  # rewritten: the visit that each was sent as
    whole: Flags | None = None  # rewritten: the visit has its block's text, and no other
    templated: Layout | None = None  # in the order of the chat template, if that is another

    @property
    def prompts(self) -> Prompts:
        return self.prefixes.prompts

    @cached_property
    def reused(self) -> tuple[Ints, ...]:
        """The deepest visit sent within each TTL class, or -1."""
        return tuple(self._deepest(self.rules.ttl[c]) for c in TTL_CLASSES)

    @cached_property
    def steps(self) -> Ints:
        return look_back_steps(self.prompts, self.rules)

    @cached_property
    def _standard_reuse(self) -> list[Ints]:
        calls = len(self.prompts)
        limited = [self.prefixes.deepest(np.full(calls, ttl)) for ttl in REUSE_TTLS[:-1]]
        return [*limited, self.prefixes.deepest_ever]

    def _deepest(self, ttl: Ints) -> Ints:
        for standard, deepest in zip(REUSE_TTLS, self._standard_reuse, strict=True):
            if (ttl == standard).all():
                return deepest
        return self.prefixes.deepest(ttl)

    @cached_property
    def needed(self) -> tuple[Ints, ...]:
        """The deepest visit that comes back within each TTL class, or -1."""
        return tuple(self.prefixes.deepest_needed(ttl) for ttl in self.rules.ttl)

    @cached_property
    def _partial_blocks(self) -> PartialBlocks:
        tokens = self.sizes.tokens
        whole = np.ones(len(tokens), bool) if self.whole is None else self.whole
        return PartialBlocks(self.prefixes, self.blocks, tokens, whole, self._standard_reuse)

    @cached_property
    def _prefix_cache(self) -> PrefixCache:
        return PrefixCache(self.prefixes, self.rules, self.keys)

    def release(self) -> None:
        """Free the largest of what a replay has worked out. It is made again if it is needed."""
        for name in ("steps", "takes_marker", "_partial_blocks", "_prefix_cache"):
            vars(self).pop(name, None)

    def tokens_at(self, visit: Ints) -> Floats:
        return pick(self.sizes.tokens, visit)

    def sent_as(self, visit: Ints) -> Ints:
        return visit if self.origin is None else pick(self.origin, visit, -1)

    @cached_property
    def takes_marker(self) -> Flags:
        prompts, rules = self.prompts, self.rules
        takes: Flags = ~prompts.has(Trait.TAKES_NO_MARKER)
        if not (marks_tools := rules.column("marks_tools")).all():
            takes &= (prompts.role != Role.TOOLS) | prompts.spread(marks_tools)
        if not rules.marks_after_tool_result.all():
            takes &= (prompts.kind != Kind.TOOL_RESULT) | prompts.spread(
                rules.marks_after_tool_result
            )
        return takes

    def markable(self, visit: Ints) -> Ints:
        """For each call, the nearest visit at or before this one that can carry a marker."""
        if self.takes_marker[visit[visit >= 0]].all():
            return visit
        return self.prompts.within(pick(last_set(self.takes_marker), visit, -1))

    def cacheable(self, visit: Ints) -> Ints:
        return np.where(self.tokens_at(visit) >= self.rules.minimum, visit, -1)

    def reuse(self) -> list[Floats]:
        """Tokens that each call reuses within 5 minutes, an hour and any time."""
        return [self._as_templated(partial(Layout._reuse, n=n)) for n in range(len(REUSE_TTLS))]

    def _reuse(self, n: int) -> Floats:
        deepest = self._standard_reuse[n]
        in_block = self._partial_blocks.reused(deepest, REUSE_TTLS[n])
        return (self.tokens_at(deepest) + in_block) * self.sizes.scale

    def _as_templated(self, tokens: Callable[[Layout], Floats]) -> Floats:
        if not self.templated:
            return tokens(self)
        return np.where(self.rules.system_first, tokens(self.templated), tokens(self))

    def within_blocks(self, ttl_class: int) -> Floats:
        """Tokens sent within the TTL, up to the last piece that agrees."""
        return self._as_templated(lambda layout: layout._within_blocks(ttl_class))

    def _within_blocks(self, ttl_class: int) -> Floats:
        deepest = self.reused[ttl_class]
        beyond = self._partial_blocks.reused(deepest, self.rules.ttl[ttl_class])
        return self.tokens_at(deepest) + beyond

    def reusable(self, ttl_class: int) -> Floats:
        """Tokens sent within the TTL, as far as the provider's kind of cache can tell."""
        return self._reusable[ttl_class]

    @cached_property
    def _reusable(self) -> list[Floats]:
        return [
            np.where(self.rules.automatic, self.within_blocks(c), self.tokens_at(self.reused[c]))
            for c in TTL_CLASSES
        ]

    def automatic_reads(self, writers: tuple[Flags, Flags]) -> Floats:
        """Tokens that an automatic cache reads, given the calls that write with each TTL."""
        tokens = np.zeros(len(self.prompts))
        for ttl_class in TTL_CLASSES:
            if (writing := writers[ttl_class] & self.rules.automatic).any():
                reads = partial(Layout._automatic_reads, ttl_class=ttl_class, writing=writing)
                tokens = np.maximum(tokens, self._as_templated(reads))
        step = self.rules.step
        return np.where(
            self.rules.automatic & (tokens >= self.rules.minimum), tokens // step * step, 0
        )

    def _automatic_reads(self, ttl_class: int, writing: Flags) -> Floats:
        key = (ttl_class, writing.tobytes())
        if key not in self._replayed:
            hit = self._prefix_cache.deepest_hit(ttl_class, writing)
            in_block = self._partial_blocks.read(hit, self.rules, self.keys, ttl_class, writing)
            self._replayed[key] = self.tokens_at(hit) + in_block
        return self._replayed[key]

    @cached_property
    def _replayed(self) -> dict[tuple[int, bytes], Floats]:
        return {}
