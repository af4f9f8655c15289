"""Where a workload's markers go: fixed ones on its heads, and one that moves with each turn."""

from dataclasses import dataclass

import numpy as np

from observer.model.observation import Role
from observer.model.traffic import Flags, Floats, Ints
from projections import wilson
from projections.arrays import (
    best_rows,
    factorize,
    pick,
    ranges,
    ratio,
    reduced,
    running,
    starts_of,
    sums,
)
from projections.pricing.rule_columns import LONG, SHORT
from projections.prompts.visits import MOVED_TO_END, WITHIN_MESSAGE
from projections.repairs.draft import Draft
from projections.replay.as_sent import implicit_places, marker_reach
from projections.replay.layout import Layout
from projections.replay.refusals import changes_system, is_chained

# A slot names a place in any request of a workload: the last common tool, the last tool, a system
# block, or one of the first blocks of the messages.
SYSTEM_SLOTS, MESSAGE_SLOTS = 24, 160
LAST_TOOL, END_OF_SYSTEM = 1, 1 + SYSTEM_SLOTS
SLOTS = END_OF_SYSTEM + 1 + MESSAGE_SLOTS
MOST_HEADS = 4
MOST_SKIPPED = 64
COMMON_SKIPS = 3
GROWS_OFTEN = 0.1
WORTH_A_MARKER = 0.003  # of a workload's tokens
# Only to place markers; each plan is then priced at the real rates.
TYPICAL_READ, TYPICAL_WRITE = 0.1, (1.25, 2.0)


@dataclass(frozen=True)
class Heads:
    """For each call, a row of visits that never falls, but for -1 where there is none."""

    visit: Ints
    is_long: Flags


@dataclass(frozen=True)
class Placement:
    """One row a call."""

    heads: tuple[Heads, ...]  # with only the short TTL, and with the long one on the first of them
    moving: Ints
    bridge: Ints  # where the moving marker stood in the turn before
    skip_last: Ints
    is_bridged: Flags
    is_implicit: Flags  # the provider's own marker stands where the moving one would

    @property
    def head(self) -> Ints:
        """The deepest."""
        short, long = (heads.visit[:, -1] for heads in self.heads)
        deepest: Ints = np.maximum(short, long)
        return deepest


def place_markers(layout: Layout, draft: Draft) -> Placement:
    scene, prompts, rules = draft.scene, layout.prompts, layout.rules
    turns = np.flatnonzero(draft.parent >= 0)
    parents = draft.parent[turns]
    kept = prompts.full_lengths - (prompts.last - np.maximum(layout.kept_last, prompts.first - 1))
    lost = np.maximum(kept[parents] - layout.prefixes.shared_blocks(turns, parents), 0)
    chained = is_chained(scene.calls)
    skip_last = _best_skip(layout, draft, turns, lost) * ~scene.in_workload(chained)
    has_moved_text = scene.in_workload(prompts.count(prompts.has(MOVED_TO_END)) > 0)
    is_implicit = rules.column("implicit_marker") & (skip_last == 0) & ~has_moved_text
    moving = layout.markable(prompts.within(layout.kept_last - skip_last))
    if is_implicit.any():
        # It looks back only at the ends of messages, so it is no use where a message grows.
        ends, grows = implicit_places(prompts), np.zeros(len(prompts), bool)
        grows[turns] = (
            pick(prompts.traits, prompts.same_place(ends[parents], turns)) & WITHIN_MESSAGE
        )
        grows[turns] |= prompts.role[prompts.last[parents]] == Role.ASSISTANT
        is_implicit &= ~scene.in_workload(grows, GROWS_OFTEN)
        moving = np.where(is_implicit, ends, moving)

    bridge, most = np.full(len(prompts), -1), rules.column("max_markers")
    stood = prompts.same_place(moving[parents], turns)
    is_kept = (moving[parents] >= 0) & (stood < moving[turns])
    bridge[turns] = np.where(is_kept & layout.takes_marker[stood], stood, -1)
    is_bridged = scene.in_workload(
        (bridge >= 0) & (bridge < marker_reach(layout, moving, is_implicit))
    )
    is_bridged &= ~is_implicit & (most > 1)

    opens = np.ones(len(prompts), bool)
    opens[turns[lost <= skip_last[turns]]] = False
    movers = scene.in_workload(~opens) * (1 + is_bridged)
    # To be marked, instructions have to become a message, which a chain then holds for good.
    unmarked = chained.copy()
    if chained.any():
        unmarked |= scene.in_workload(chained & changes_system(layout, scene.follows))
    slots = _Slots(layout, scene.workload, scene.workloads, opens & ~unmarked, draft.parent < 0)
    heads = slots.best(np.clip(most - movers, 1, MOST_HEADS) * ~unmarked)
    return Placement(
        heads, moving, np.where(is_bridged, bridge, -1), skip_last, is_bridged, is_implicit
    )


def _best_skip(layout: Layout, draft: Draft, turns: Ints, lost: Ints) -> Ints:
    """How many last blocks the moving marker passes over, given how many each turn changes."""
    workload, count, prompts = draft.scene.workload, draft.scene.workloads, layout.prompts
    best = np.zeros(count, np.int64)
    some = np.flatnonzero((lost > 0) & (lost <= MOST_SKIPPED))
    if not some.size:
        return best[workload]
    # What new conversations share as well is the head markers' to read.
    shares, shared = (
        layout.prefixes.deepest_ever >= 0,
        layout.tokens_at(layout.prefixes.deepest_ever),
    )
    is_root = shares & (draft.parent < 0)
    by_all = reduced(np.minimum, workload[shares], shared[shares], count, np.inf)
    by_roots = ratio(sums(workload, shared * is_root, count), sums(workload, is_root, count))
    head = np.maximum(by_roots, by_all)[workload]
    read, write = TYPICAL_WRITE[SHORT] - TYPICAL_READ, TYPICAL_WRITE[SHORT] - 1

    def gain(skip: Ints) -> Floats:
        marked = layout.tokens_at(prompts.within(layout.kept_last - skip[workload]))
        beyond = np.maximum(marked - head, 0)
        reads = beyond[draft.parent[turns]] * (lost <= skip[workload[turns]])
        return read * sums(workload[turns], reads, count) - write * sums(workload, beyond, count)

    margin = WORTH_A_MARKER * sums(workload, layout.tokens_at(prompts.last), count)
    to_beat = np.maximum(gain(best), 0) + margin
    pair, firsts = factorize(workload[turns[some]], lost[some])
    uses = np.bincount(pair).astype(np.float64)
    for _ in range(COMMON_SKIPS):
        commonest = best_rows(workload[turns[some[firsts]]], uses, count)
        uses[commonest[commonest >= 0]] = -1
        skip = pick(lost[some[firsts]], commonest)
        better = (gained := gain(skip)) > to_beat
        best, to_beat = np.where(better, skip, best), np.where(better, gained, to_beat)
    return best[workload]


def _last_common_tool(layout: Layout, workload: Ints, workloads: int) -> Ints:
    """For each call, the place at which its workload's tools most often part ways, or -1."""
    prompts, fork = layout.prompts, layout.reused[SHORT]
    calls = np.flatnonzero((fork >= 0) & (fork < prompts.system_at - 1))
    depth = (fork - prompts.first)[calls]
    pair, firsts = factorize(workload[calls], depth)
    usual = pick(
        depth[firsts], best_rows(workload[calls[firsts]], np.bincount(pair), workloads), -1
    )
    visit = prompts.within(prompts.first + usual[workload])
    return np.where(visit < prompts.system_at - 1, visit, -1)


class _Slots:
    """Finds the slots at which fixed markers save each workload the most.

    It looks only at calls that the moving marker doesn't serve, and at the messages only of a
    conversation's first: later turns would make any place look shared.
    """

    def __init__(
        self, layout: Layout, workload: Ints, workloads: int, opens: Flags, is_first: Flags
    ) -> None:
        self.layout, self.workload, self.workloads = layout, workload, workloads
        prompts, rules = layout.prompts, layout.rules
        recurring = np.maximum(layout.reused[LONG], layout.needed[LONG]) + 1 - prompts.messages_at
        recurring = np.minimum(recurring, layout.kept_last + 1 - prompts.messages_at)
        # Beyond what calls that open a conversation read, a slot can only lose.
        reads = (layout.reused[LONG] + 1 - prompts.messages_at) * is_first
        deepest = reduced(np.maximum, workload, np.minimum(recurring, reads), workloads, 0)
        deepest = np.maximum(deepest[workload], np.minimum(recurring, SYSTEM_SLOTS)) * is_first
        self.common_tool = _last_common_tool(layout, workload, workloads)
        tools = np.minimum(prompts.system_at - prompts.first, 1)
        system = np.minimum(prompts.messages_at - prompts.system_at, SYSTEM_SLOTS)
        kept = layout.kept_last + 1 - prompts.messages_at
        messages = np.minimum(kept, deepest.clip(max=MESSAGE_SLOTS))
        slots = np.stack([self.common_tool >= 0, tools, system, messages], axis=1)
        counts = opens[:, None] * slots.clip(0)
        firsts = np.stack(
            [self.common_tool, prompts.system_at - 1, prompts.system_at, prompts.messages_at], 1
        )
        visit = ranges(firsts.ravel(), counts.ravel())
        first_slots = [0, LAST_TOOL, LAST_TOOL + 1, END_OF_SYSTEM + 1]
        self.slot = ranges(np.tile(first_slots, len(prompts)), counts.ravel())
        self.call, self.starts = prompts.call[visit], starts_of(counts.sum(axis=1))
        self.owner, self.tokens = workload[self.call], layout.sizes.tokens[visit]
        # Where turns follow, the moving marker writes whatever the heads leave.
        has_turns = np.bincount(workload, ~opens, workloads) * 4 >= np.bincount(
            workload, minlength=workloads
        )
        self.unmarked = np.where(has_turns, TYPICAL_WRITE[SHORT], 1.0)[self.owner]
        self.is_usable = (self.tokens >= rules.minimum[self.call]) & layout.takes_marker[visit]
        self.cell, cells = factorize(self.owner, self.slot)
        self.cell_owner, self.cell_slot = self.owner[cells], self.slot[cells]
        self.margin = WORTH_A_MARKER * sums(workload, layout.tokens_at(prompts.last), workloads)

        # Each prefix has one hit rate, so that a workload that only writes it gets its share.
        node, gap = factorize(layout.prefixes.node[visit])[0], layout.prefixes.gap(visit)
        self.unit, self.is_proven = [], []
        for ttl, write in zip(rules.ttl, TYPICAL_WRITE, strict=True):
            rate = (np.bincount(node, gap <= ttl[self.call]) / np.bincount(node))[node]
            self.unit.append(write + rate * (TYPICAL_READ - write))
            lower, _ = wilson.bounds(self._by_cell(rate), self._by_cell(np.ones(len(rate))))
            self.is_proven.append(lower > (write - 1) / (write - TYPICAL_READ))

    def _by_cell(self, values: Floats) -> Floats:
        return sums(self.cell, values * self.is_usable, len(self.cell_slot))

    def _most(self, gains: Floats, above: Floats | float) -> Ints:
        """Each workload's slot with the greatest gain, or -1."""
        cell = best_rows(self.cell_owner, gains, self.workloads)
        return np.where(pick(gains, cell) > above, pick(self.cell_slot, cell, -1), -1)

    def _surest(self, gains: Floats, is_proven: Flags) -> Ints:
        proven = self._most(gains * is_proven, 0)
        return np.where(proven >= 0, proven, self._most(gains, 0))

    def best(self, most: Ints) -> tuple[Heads, ...]:
        """`most` is how many markers each call has room for."""
        room = reduced(np.maximum, self.workload, most, self.workloads, 0)
        none = np.full(self.workloads, -1)
        short, cost = self._one_by_one(none, room)
        added = self.tokens - np.roll(self.tokens, 1) * (
            np.arange(len(cost)) > self.starts[self.call]
        )
        gains = running(added * (cost - self.unit[LONG]), self.starts)
        last_long = self._surest(self._by_cell(gains), self.is_proven[LONG])
        last_long = np.where(last_long < 0, short.max(axis=1), last_long)
        last_long = np.where(last_long < 0, END_OF_SYSTEM, last_long)
        long, _ = self._one_by_one(last_long, room)
        return self._heads(short, none, most > 0), self._heads(long, last_long, most > 0)

    def _one_by_one(self, last_long: Ints, room: Ints) -> tuple[Ints, Floats]:
        """Add the marker that gains most, while any does. Gives them, and each slot's unit cost.

        The tokens from one marker up to the next cost what that next one makes of them.
        """
        unit = np.where(self.slot <= last_long[self.owner], self.unit[LONG], self.unit[SHORT])
        is_long = self.cell_slot <= last_long[self.cell_owner]
        is_proven = np.where(is_long, self.is_proven[LONG], self.is_proven[SHORT])
        ahead, cost, cover = np.zeros(len(unit)), self.unmarked, np.full(len(unit), SLOTS)
        chosen = np.full((self.workloads, MOST_HEADS), -1)
        for step in range(MOST_HEADS):
            gains = self._by_cell(np.maximum(self.tokens - ahead, 0) * (cost - unit))
            if step:
                slot = self._most(gains * is_proven, self.margin)
            else:
                slot = np.where(last_long >= 0, last_long, self._surest(gains, is_proven))
            chosen[:, step] = slot = np.where(step < room, slot, -1)
            if (slot < 0).all():
                break
            marked = np.flatnonzero((self.slot == slot[self.owner]) & self.is_usable)
            row = np.full(len(self.workload), -1)
            row[self.call[marked]] = marked
            row, slot = row[self.call], slot[self.owner]
            is_behind, covered = (row >= 0) & (self.slot > slot), self.tokens[row]
            ahead = np.where(is_behind, np.maximum(ahead, covered), ahead)
            covers = (row >= 0) & (self.slot <= slot) & (cover > slot)
            cost, cover = np.where(covers, unit[row], cost), np.where(covers, slot, cover)
        return chosen, cost

    def _heads(self, slots: Ints, last_long: Ints, may_mark: Flags) -> Heads:
        """A workload with no head that pays still has one to price: the end of its system text."""
        layout, prompts = self.layout, self.layout.prompts
        slots[slots.max(axis=1) < 0, 0] = END_OF_SYSTEM
        slots = np.sort(slots, axis=1)[:, -max(int((slots >= 0).sum(axis=1).max()), 1) :]
        columns = []
        for slot in slots[self.workload].T:
            in_system = np.minimum(
                prompts.system_at - 1 + slot - LAST_TOOL, prompts.messages_at - 1
            )
            in_messages = prompts.messages_at + slot - 1 - END_OF_SYSTEM
            visit = np.where(slot <= END_OF_SYSTEM, in_system, in_messages)
            visit = np.where(slot < LAST_TOOL, self.common_tool, visit)
            visit = np.where((slot >= 0) & may_mark, np.minimum(visit, layout.kept_last), -1)
            columns.append(layout.markable(prompts.within(visit)))
        return Heads(np.stack(columns, axis=1), (slots <= last_long[:, None])[self.workload])
