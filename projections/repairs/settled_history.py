"""Fold the old turns of a conversation that only ever grows into one segment.

No repair touches them and no marker stands in them, and they are most of an agent's blocks.
"""

from dataclasses import dataclass

import numpy as np

from observer.model.observation import Trait
from observer.model.traffic import Blocks, Calls, Flags, Hashes, Ints
from projections.arrays import Array, placed, reduced, unplaced
from projections.prompts.conversations import Conversations
from projections.prompts.pieces import twins_among
from projections.prompts.visits import Prompts

KEPT_OF_PARENT = 3  # its last blocks, among which its marker stood
SHORTEST = 4


@dataclass(frozen=True)
class SettledHistory:
    """By call: the visits from `first` on, `count` of them, or none."""

    first: Ints
    count: Ints
    hash: Hashes  # placed where the last of them stands, it has the effect of them all
    has_image: Flags

    @classmethod
    def of(
        cls,
        prompts: Prompts,
        blocks: Blocks,
        calls: Calls,
        talks: Conversations,
        opening_end: Ints,
        binds_thinking: Flags,
    ) -> SettledHistory:
        parent, nothing = talks.parent, np.zeros(len(prompts), np.int64)
        messages = prompts.last + 1 - prompts.messages_at
        end = prompts.messages_at + messages[parent] - KEPT_OF_PARENT
        is_long = (parent >= 0) & (end - opening_end >= SHORTEST) & (messages > messages[parent])
        unfolded = cls(nothing, nothing, nothing.astype(np.uint64), nothing > 0)
        if not is_long.any() or prompts.folded.size:
            return unfolded

        terms = placed(prompts.hash, prompts.depths)
        total: Array = np.cumulative_sum(terms, include_initial=True)
        del terms
        repeated, had = (
            unplaced(
                total.take(prompts.messages_at + count, mode="clip") - total[prompts.messages_at],
                prompts.messages_at - prompts.first,
            )
            for count in (messages[parent], messages)
        )
        is_edited = (parent >= 0) & (repeated != had[parent]) | (calls.follows != 0)
        is_edited |= binds_thinking & (prompts.count(prompts.has(Trait.SIGNED)) > 0)
        has_twin = twins_among(blocks)
        if has_twin.any():
            is_edited |= prompts.last_where(has_twin[prompts.block]) >= opening_end
        is_long &= ~reduced(np.logical_or, talks.root, is_edited, len(parent), False)[talks.root]
        if not is_long.any():
            return unfolded

        first, last = opening_end * is_long, (end - 1) * is_long
        hashes = unplaced(total[last + 1] - total[first], (last - prompts.first) * is_long)
        has_image = prompts.count(prompts.has(Trait.IMAGE)) > 0
        return cls(first, (end - opening_end) * is_long, hashes, has_image)
