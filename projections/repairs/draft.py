"""Prompts as lists of segments, and the few ways in which a repair can change them."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from observer.model.arrays import take_calls
from observer.model.observation import Kind, Role, Trait
from observer.model.traffic import Blocks, Calls, Flags, Hashes, Ints
from projections.arrays import (
    Array,
    changes,
    factorize,
    hash_sums,
    mix,
    owners,
    pick,
    ranges,
    reduced,
    starts_of,
    varies,
)
from projections.pricing.rule_columns import CallRules
from projections.prompts.conversations import Conversations
from projections.prompts.pieces import piece_counts
from projections.prompts.prefixes import Prefixes
from projections.prompts.stability import SHORT_WORDS, Rank, find_stability, ranks_of
from projections.prompts.visits import LATE_INSTRUCTIONS, Prompts
from projections.prompts.weights import Weights
from projections.prompts.workloads import Workloads
from projections.repairs.settled_history import SettledHistory
from projections.repairs.stretches import Stretches

WHOLE = -1  # in place of a stretch
SHARED_KEY = "shared-prefix"  # the cache key of a call whose key a repair changed

# Neighbouring segments with the same origin, place, part and step make one block.
SEGMENT = np.dtype(
    [
        ("origin", "i4"),  # the visit that it was sent in, which may be another call's
        ("stretch", "i4"),
        ("covers", "i4"),  # visits, up to its origin: more than one for settled history
        ("reach", "i4"),  # see `Stability`, as for `drifts`
        ("step", "i2"),  # of text that grows
        ("part", "i1"),
        ("role", "i1"),
        ("place", "i1"),
        ("drifts", "?"),
        ("in_opening", "?"),
        ("sorts_keys", "?"),
    ],
    align=True,
)


class Place(IntEnum):
    STAYS = 0
    BEHIND = 1  # in a new block, which later turns keep
    END = 2  # in a new block at the end of the request, which later turns drop


@dataclass(frozen=True)
class Scene:
    """Some calls of a slice, and what a repair may know of them. Visits are the whole slice's."""

    prefixes: Prefixes  # as sent
    blocks: Blocks
    stretches: Stretches
    settled: SettledHistory
    workloads: int
    rows: Ints  # the calls' rows in the slice. The rest have one row for each of these calls
    calls: Calls
    rules: CallRules
    workload: Ints
    app: Ints  # the same for workloads that differ only in their model or account
    conversation: Ints
    turns: Ints  # in its conversation
    follows: Ints  # the call whose history the server held for it, or -1
    found: dict[Hashable, Any] = field(default_factory=dict)  # by the text that it was found in

    @property
    def sent(self) -> Prompts:
        return self.prefixes.prompts

    def __len__(self) -> int:
        return len(self.rows)

    def in_workload(self, flags: Flags, share: float = 0.0, fewest: int = 1) -> Flags:
        """The calls of each workload in which enough calls have the flag."""
        count, calls = (np.bincount(self.workload, it, self.workloads) for it in (flags, None))
        enough: Flags = (count >= np.maximum(fewest, share * calls))[self.workload]
        return enough


@dataclass(frozen=True)
class Draft:
    scene: Scene
    starts: Ints
    segments: Array
    parent: Ints  # by call: the turn before, or -1
    keys: Hashes  # by call: its cache key, where that divides the cache

    @classmethod
    def as_sent(
        cls,
        prefixes: Prefixes,
        blocks: Blocks,
        calls: Calls,
        rules: CallRules,
        talks: Conversations,
        workloads: Workloads,
        weights: Weights,
        follows: Ints,
        keys: Hashes,
    ) -> Draft:
        """With the text of each opening cut where its stability changes."""
        prompts, of_call = prefixes.prompts, workloads.of_call
        found = find_stability(prompts, blocks, calls.started_at, talks, workloads)
        stretches = Stretches(blocks, weights, lambda visits: of_call[prompts.call[visits]])
        wholes = stretches.uncut(found.first_visit, prompts.block[found.first_visit])
        parts = stretches.cut(wholes, found.begins, found.is_words)
        settled = SettledHistory.of(
            prompts, blocks, calls, talks, workloads.opening_end, rules.binds_thinking
        )
        scene = Scene(
            *(
                prefixes,
                blocks,
                stretches,
                settled,
                len(workloads),
                np.arange(len(calls)),
                calls,
                rules,
            ),
            *(of_call, workloads.app, talks.root, talks.size, follows),
        )
        hidden = np.maximum(settled.count - 1, 0)
        origin = np.delete(
            np.arange(len(prompts.block), dtype=np.int32), ranges(settled.first, hidden)
        )
        segments = np.zeros(len(origin), SEGMENT)
        segments["origin"], segments["role"] = origin, prompts.role[origin]
        segments["stretch"], segments["reach"], segments["covers"] = WHOLE, 1, 1
        ahead, folded = starts_of(hidden), np.flatnonzero(hidden)
        segments["covers"][settled.first[folded] - ahead[folded]] = settled.count[folded]
        segments["in_opening"][origin.searchsorted(workloads.opening(prompts).astype(np.int32))] = (
            True
        )
        draft = cls(scene, prompts.starts - ahead, segments, talks.parent, keys)
        # A tool is cut only to move something out of it.
        counts = np.diff(parts)[found.form]
        is_cut = (counts > 1) | (prompts.role[found.visits] != Role.TOOLS)
        rows: Ints = origin.searchsorted(found.visits[is_cut].astype(np.int32))
        draft, rows = draft.subdivided(rows, parts[found.form[is_cut]], counts[is_cut])
        stretch = draft.segments["stretch"][rows]
        draft.segments["reach"][rows] = found.reach[found.begins][stretch]
        draft.segments["drifts"][rows] = found.drifts[found.begins][stretch]
        return draft

    def of_calls(self, rows: Ints) -> Draft:
        scene, renumbered = self.scene, np.full(len(self), -1)
        renumbered[rows] = np.arange(len(rows))
        columns = ("rows", "workload", "app", "conversation", "turns")
        scene = replace(
            scene,
            **{name: getattr(scene, name)[rows] for name in columns},
            calls=take_calls(scene.calls, rows),
            rules=scene.rules.of_rows(rows),
            follows=pick(renumbered, scene.follows[rows], -1),
        )
        lengths = np.diff(self.starts)[rows]
        segments = self.segments.take(ranges(self.starts[rows], lengths))
        parent = pick(renumbered, self.parent[rows], -1)
        return Draft(scene, starts_of(lengths), segments, parent, self.keys[rows])

    def unfolded(self) -> Draft:
        """With a segment for each block of settled history."""
        covers = self["covers"]
        segments = self.segments.take(owners(covers))
        segments["origin"], segments["covers"] = ranges(self["origin"] + 1 - covers, covers), 1
        folded = np.repeat(covers > 1, covers)
        origin: Array = segments["origin"][folded]
        role = self.scene.sent.role[origin]
        segments["role"][folded] = role
        return replace(self, segments=segments, starts=starts_of(covers)[self.starts])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, column: str) -> Array:
        values: Array = self.segments[column]
        return values

    @cached_property
    def call(self) -> Ints:
        return owners(np.diff(self.starts))

    @cached_property
    def begins(self) -> Flags:
        """The segments that begin a block."""
        begins = changes(self["origin"], self["place"], self["part"], self["step"])
        begins[self.starts[:-1]] = True
        return begins

    @cached_property
    def opening(self) -> Ints:
        """The rows of what was there before each conversation began, and is still in its place."""
        rows = np.flatnonzero(self["in_opening"] & (self["role"] != Role.TOOLS))
        return rows[(self["place"][rows] != Place.END) & ~self.is_late(rows)]

    @cached_property
    def varied_text(self) -> Ints:
        """The opening's text, where an app's requests differ in more than a clock or a name."""
        rows = self.opening[self["stretch"][self.opening] != WHOLE]
        begins = self.begins[rows]
        block, firsts = np.cumsum(begins) - 1, rows[begins]
        terms = mix(self.identity(rows), rows - firsts[block])
        terms *= ~self.is_variable(rows, SHORT_WORDS)
        kin, _ = factorize(self.scene.app[self.call[firsts]], self["role"][firsts])
        varied: Ints = rows[varies(kin, hash_sums(block, terms, len(firsts)))[block]]
        return varied

    @cached_property
    def tools(self) -> Ints:
        rows = np.flatnonzero(self["role"] == Role.TOOLS)
        return rows[self.kind(rows) == Kind.TOOL]

    def kind(self, rows: Ints) -> Ints:
        return self.scene.sent.kind[self["origin"][rows]]

    def block(self, rows: Ints) -> Ints:
        return self.scene.sent.block[self["origin"][rows]]

    def has(self, rows: Ints, traits: int) -> Flags:
        found: Flags = self.scene.sent.traits[self["origin"][rows]] & int(traits) != 0
        return found

    def is_late(self, rows: Ints) -> Flags:
        """Instructions that the server puts behind the messages."""
        late: Flags = self.has(rows, LATE_INSTRUCTIONS) & (self["role"][rows] == Role.USER)
        late &= self["place"][rows] != Place.BEHIND  # those have become part of a message
        return late

    def rank(self, rows: Ints) -> Ints:
        return ranks_of(self["reach"][rows])

    def is_variable(self, rows: Ints, longest: int) -> Flags:
        """A short span of one conversation or turn, such as a clock or a name."""
        short: Flags = (self.rank(rows) == Rank.OWN) & (self.chars(rows) <= longest)
        return short

    def chars(self, rows: Ints) -> Ints:
        return self._of_text(rows, "chars", self.scene.sent.size)

    def identity(self, rows: Ints) -> Hashes:
        """Equal for equal content."""
        return self._of_text(rows, "hash", self.scene.sent.hash)

    def _of_text(self, rows: Ints, name: str, of_visit: Array) -> Array:
        stretch = self["stretch"][rows]
        table = self.scene.stretches.table[name]  # `take` would first copy all of the column
        cut = table[stretch] if len(table) else 0
        return np.where(stretch == WHOLE, of_visit[self["origin"][rows]], cut)

    def any_in_call(self, rows: Ints) -> Flags:
        found = np.zeros(len(self), bool)
        found[self.call[rows]] = True
        return found

    def first_in_call(self, rows: Ints) -> Ints:
        """Of rows in rising order, each call's first, or -1."""
        first = np.full(len(self), -1)
        first[self.call[rows[::-1]]] = rows[::-1]
        return first

    def last_in_call(self, rows: Ints) -> Ints:
        return reduced(np.maximum, self.call[rows], rows, len(self), -1)

    def copies(self, rows: Ints, **columns: Array | int) -> Array:
        segments: Array = self.segments.take(rows)
        for name, values in columns.items():
            segments[name] = values
        return segments

    def replaced(self, rows: Ints, segments: Array) -> Draft:
        """With other segments in these rows."""
        changed = self.segments.copy()
        changed[rows] = segments
        return replace(self, segments=changed)

    def spliced(self, removed: Ints, added: Array, call: Ints, ahead_of: Ints) -> Draft:
        """Without some rows, and with segments added to calls, each ahead of a present row."""
        count, order = len(self.segments), np.argsort(call, kind="stable")
        is_kept = np.ones(count + len(added), bool)
        is_kept[removed] = False
        source = np.insert(np.arange(count), ahead_of[order], count + order)
        segments = np.concatenate((self.segments, added)).take(source[is_kept[source]])
        gained, lost = (np.bincount(it, minlength=len(self)) for it in (call, self.call[removed]))
        return replace(self, segments=segments, starts=self.starts + starts_of(gained - lost))

    def subdivided(self, rows: Ints, first: Ints, counts: Ints) -> tuple[Draft, Ints]:
        """With each of these rows as that many stretches from its first on; and their rows."""
        if not rows.size:
            return self, rows
        repeats = np.ones(len(self.segments), np.int64)
        repeats[rows] = counts
        at = starts_of(repeats)
        segments, new_rows = self.segments.take(owners(repeats)), ranges(at[rows], counts)
        segments["stretch"][new_rows] = ranges(first, counts)
        return replace(self, segments=segments, starts=at[self.starts]), new_rows

    def with_stretches(self, blocks: Ints) -> Draft:
        """With these text blocks ready to be cut, wherever they are sent."""
        scene, is_wanted = self.scene, np.zeros(len(self.scene.blocks.hash) + 1, bool)
        is_wanted[blocks[blocks < len(scene.blocks.hash)]] = True
        rows = np.flatnonzero(is_wanted.take(scene.sent.block[self["origin"]], mode="clip"))
        rows = rows[(self["stretch"][rows] == WHOLE) & (self["covers"][rows] == 1)]
        rows = rows[(self.kind(rows) == Kind.TEXT) & ~self["sorts_keys"][rows]]
        rows = rows[piece_counts(scene.blocks, self.block(rows)) > 0]
        form, firsts = factorize(self.block(rows))
        wholes = scene.stretches.uncut(self["origin"][rows[firsts]], self.block(rows[firsts]))
        parts = scene.stretches.cut(wholes, changes(owners(wholes["end"] - wholes["first"])))
        return self.replaced(rows, self.copies(rows, stretch=parts[form]))

    def moved_to_end(self, rows: Ints) -> Draft:
        """To the last place where the API takes the user's text.

        That is ahead of a prefill or a closing system message. Replayed thinking is bound to all
        that came before it, so the text stays where it stood when the first thought was signed.
        """
        involved = np.flatnonzero(self.any_in_call(rows)[self.call])
        role, call = self["role"][involved], self.call[rows]
        is_said = (role != Role.ASSISTANT) & ~self.has(involved, Trait.SYSTEM_MESSAGE)
        is_said &= ~self.is_late(involved)
        is_bound = (
            self.has(involved, Trait.SIGNED) & self.scene.rules.binds_thinking[self.call[involved]]
        )
        bound = self.first_in_call(involved[is_bound])[self.call[involved]]
        is_said &= (bound < 0) | (involved < bound)
        added = self.copies(rows, role=Role.USER, place=Place.END)
        return self.spliced(rows, added, call, self.last_in_call(involved[is_said])[call] + 1)
