"""Reuse without a time limit reaches across slices, so each lists its new prefixes."""

from dataclasses import dataclass

import numpy as np

from observer.model.traffic import Flags, Floats, Hashes
from projections.arrays import Array, previous
from projections.replay.layout import Layout

# Over all slices. Past this the deepest are left out, and unlimited reuse is a lower bound.
MOST_PREFIXES = 8_000_000


@dataclass(frozen=True)
class NewPrefixes:
    hash: Hashes
    tokens: Array  # that each prefix adds to what was counted as reused

    @classmethod
    def of(cls, layout: Layout, reused: Floats, own: Flags, slices: int) -> NewPrefixes:
        """Shallowest first. Only whether there are other slices matters here."""
        if slices == 1:
            return cls(np.zeros(0, np.uint64), np.zeros(0, np.float32))
        prompts = layout.prompts
        visits = np.flatnonzero(layout.prefixes.earlier < 0)
        visits = visits[own[prompts.call[visits]]]
        depth = visits - prompts.first[prompts.call[visits]]
        visits = visits[np.argsort(depth, kind="stable")[: MOST_PREFIXES // 2]]
        call, tokens = prompts.call[visits], layout.sizes.tokens
        scale = layout.sizes.scale[call]
        before = np.where(visits > prompts.first[call], tokens[visits - 1], 0) * scale
        added = np.maximum(tokens[visits] * scale - np.maximum(before, reused[call]), 0)
        return cls(layout.prefixes.hash[layout.prefixes.node[visits]], added.astype(np.float32))

    def share_of(self, slices: int) -> NewPrefixes:
        if len(self.hash) <= (limit := MOST_PREFIXES // slices):
            return self
        return NewPrefixes(self.hash[:limit].copy(), self.tokens[:limit].copy())


def reused_across(slices: list[NewPrefixes]) -> float:
    """Tokens that were new to their slice, and that an earlier slice had seen."""
    seen = previous(np.concatenate([new_prefixes.hash for new_prefixes in slices])) >= 0
    return float(
        np.concatenate([new_prefixes.tokens for new_prefixes in slices])[seen].sum(dtype=np.float64)
    )
