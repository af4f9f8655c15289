"""Reuse that ends inside a block, which automatic caches deliver and markers cannot."""

import numpy as np

from observer.model.observation import SECOND
from observer.model.traffic import Blocks, Flags, Floats, Hashes, Ints
from projections.arrays import (
    NEVER,
    factorize,
    mix,
    owners,
    pick,
    placed,
    previous,
    ranges,
    ratio,
    running,
    starts_of,
    sums,
)
from projections.pricing.rule_columns import CallRules
from projections.prompts.pieces import piece_counts, pieces_of
from projections.prompts.prefixes import Prefixes
from projections.replay.caches import Uses

REUSE_TTLS = (300 * SECOND, 3600 * SECOND, NEVER // 2)


class PartialBlocks:
    """Compares, piece by piece, the first block at which each call leaves known ground."""

    def __init__(
        self, prefixes: Prefixes, blocks: Blocks, tokens: Floats, whole: Flags, reused: list[Ints]
    ) -> None:
        self.prompts = prompts = prefixes.prompts
        self.started_at = prefixes.started_at
        is_frontier = np.zeros(len(tokens), bool)
        for deepest in reused:
            frontier = self._after(deepest)
            is_frontier[frontier[frontier >= 0]] = True
            # The call that it follows may have been new from further up.
            calls = np.flatnonzero((deepest >= 0) & (frontier >= 0))
            other = prefixes.earlier[deepest[calls]]
            theirs = prompts.at_depth(prompts.depth(frontier[calls]), other)
            is_frontier[theirs[theirs <= prompts.last[other]]] = True
        visits = np.flatnonzero(is_frontier & whole)
        visits = visits[piece_counts(blocks, prompts.block[visits]) > 1]
        block, call = prompts.block[visits], prompts.call[visits]
        own = placed(prompts.hash[visits], prompts.depth(visits))
        opening = blocks.pieces["hash"][blocks.piece_starts[block]]
        seed = mix(prefixes.hash[prefixes.node[visits]] - own, prompts.role[visits], opening)
        kin, _ = factorize(seed)
        recurs = np.bincount(kin)[kin] > 1
        self.visits, seed, call = visits[recurs], seed[recurs], call[recurs]

        pieces, counts = pieces_of(blocks, block[recurs])
        self.owner = owners(counts)
        self.call = call[self.owner]
        terms = placed(mix(pieces["hash"]), ranges(np.zeros_like(counts), counts))
        self.keys = running(terms, starts_of(counts)) + seed[self.owner]
        before = pick(tokens, np.where(self.visits > prompts.first[call], self.visits - 1, -1))
        chars = sums(self.owner, pieces["size"], len(counts))
        self.tokens = pieces["size"] * ratio(tokens[self.visits] - before, chars)[self.owner]
        times = self.started_at[self.call]
        self.previous = previous(self.keys)
        self.gap = times - pick(times, self.previous, -NEVER)

    def _after(self, deepest: Ints) -> Ints:
        return self.prompts.within(np.maximum(deepest + 1, self.prompts.first))

    def _tokens(self, deepest: Ints, found: Flags) -> Floats:
        found = found & (self.visits[self.owner] == self._after(deepest)[self.call])
        return sums(self.call[found], self.tokens[found], len(self.prompts))

    def reused(self, deepest: Ints, ttl: Ints | int) -> Floats:
        """Tokens past each call's deepest reused block that were also sent within the TTL."""
        return self._tokens(deepest, self.gap <= (ttl if isinstance(ttl, int) else ttl[self.call]))

    def sent_before(self, deepest: Ints) -> tuple[Ints, Ints, Floats]:
        """Each such piece at any age: its call, the call that sent it last, and its tokens."""
        found = (self.previous >= 0) & (self.visits[self.owner] == self._after(deepest)[self.call])
        return self.call[found], self.call[self.previous[found]], self.tokens[found]

    def read(
        self, deepest: Ints, rules: CallRules, keys: Hashes, ttl_class: int, writers: Flags
    ) -> Floats:
        uses = Uses(self.keys + keys[self.call], self.call, self.started_at, rules)
        return self._tokens(deepest, uses.hits(ttl_class, writers[self.call]))
