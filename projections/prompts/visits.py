"""Every prompt of a slice, end to end. One block in one prompt is a visit."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from observer.model.observation import Kind, Role, Trait
from observer.model.traffic import Flags, Floats, Hashes, Ints, Traffic
from projections.arrays import NEVER, Array, changes, owners, ranges, starts_of

EVERY = slice(None)
# Traits of a visit, beside its block's own.
WITHIN_MESSAGE = 1 << 11  # more of its message follows, so a provider's own marker passes it over
MOVED_TO_END, HELD_BY_SERVER, LATE_INSTRUCTIONS = 1 << 12, 1 << 13, 1 << 14


@dataclass(frozen=True)
class Folds:
    """From `first_row` on, each block stands for a stretch of old history."""

    first_row: int
    blocks: Ints
    unsized: Ints  # how many of those are of unknown size
    made_of: Sequence[tuple[int, int]] = ()  # the rows of an earlier fold (or -1), and of one block


@dataclass(frozen=True)
class Prompts:
    """Call c has the visits from starts[c] up to starts[c + 1], and at least one.

    A visit's depth counts the blocks ahead of it as the model saw them. A fold's is its last one's.
    """

    starts: Ints
    folds: Folds
    block: Ints
    hash: Hashes
    role: Ints
    kind: Ints
    size: Ints
    traits: Ints

    @classmethod
    def of(cls, traffic: Traffic, folds: Folds) -> Prompts:
        blocks, block = traffic.blocks, traffic.prompts
        # Format 1 stored no traits, but these two show without them.
        bare = (blocks.kind == Kind.THINKING) | ((blocks.kind == Kind.TEXT) & (blocks.size == 0))
        return cls(
            starts=traffic.prompt_starts.astype(np.int64, copy=False),
            folds=folds,
            block=block,
            hash=blocks.hash[block],
            role=blocks.role.astype(np.int8)[block],
            kind=blocks.kind.astype(np.int8)[block],
            size=blocks.size.astype(np.int32)[block],
            traits=(blocks.traits | bare * Trait.TAKES_NO_MARKER).astype(np.int16)[block],
        )

    def taken(self, visits: Ints, starts: Ints) -> Prompts:
        """Other prompts, made of copies of these visits."""
        columns: list[Array] = [self.block, self.hash, self.role, self.kind, self.size, self.traits]
        return Prompts(starts, self.folds, *(column.take(visits) for column in columns))

    def kept_last(self) -> Ints:
        """Each call's last visit ahead of text that the next turn drops, or -1."""
        passes = self.has(MOVED_TO_END | LATE_INSTRUCTIONS)
        if not passes.any():
            return self.last
        passes &= np.arange(len(passes)) > self.spread(self.answer_ends)
        first = self.first_where(passes)
        return self.within(np.where(first < 0, self.last, first - 1))

    def has(self, traits: int) -> Flags:
        """Visits with any of these traits."""
        found: Flags = self.traits & int(traits) != 0
        return found

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def call(self) -> Ints:
        return owners(self.lengths)

    @property
    def first(self) -> Ints:
        return self.starts[:-1]

    @cached_property
    def last(self) -> Ints:
        return self.starts[1:] - 1

    @cached_property
    def system_at(self) -> Ints:
        """The first visit past the tools."""
        return self.first + self.count(self.role == Role.TOOLS)

    @cached_property
    def messages_at(self) -> Ints:
        return self.first + self.count(self.role <= Role.SYSTEM)

    @cached_property
    def run_begins(self) -> Flags:
        """Visits at which the role changes."""
        begins = changes(self.role)
        begins[self.first] = True
        return begins

    @cached_property
    def is_answer(self) -> Flags:
        """An assistant's blocks, but for a prefill at the end."""
        answer: Flags = self.role == Role.ASSISTANT
        prefilled = np.flatnonzero(answer[self.last])
        if prefilled.size:
            begins = self.last_where(self.run_begins)
            answer[self.between(begins[prefilled], self.last[prefilled] + 1)] = False
        return answer

    @cached_property
    def answer_begins(self) -> Ints:
        """The first visit of each call's last answer, or -1."""
        return self.last_where(self.run_begins & self.is_answer)

    @cached_property
    def answer_ends(self) -> Ints:
        return self.last_where(self.is_answer)

    @cached_property
    def answers(self) -> Ints:
        return self.count(self.run_begins & self.is_answer)

    @cached_property
    def has_thinking(self) -> Flags:
        return self.count(self.kind == Kind.THINKING) > 0

    @property
    def running_hash(self) -> Hashes:
        """Its difference from one visit to another tells what they hold, in whatever order."""
        total: Array = np.cumulative_sum(self.hash, include_initial=True)
        return total

    @cached_property
    def folded(self) -> Ints:
        """The visits of folds."""
        return np.flatnonzero(self.block >= self.folds.first_row)

    def of_folds(self, column: Ints) -> Ints:
        return column[self.block[self.folded] - self.folds.first_row]

    @cached_property
    def _hidden(self) -> Ints:
        """The blocks that have no visit of their own, ahead of each fold."""
        return starts_of(self.of_folds(self.folds.blocks) - 1)

    @cached_property
    def _places(self) -> Ints:
        """Where each visit would stand with no folds, and then where they would end."""
        steps = np.ones(len(self.block) + 1, np.int64)
        steps[self.folded] = self.of_folds(self.folds.blocks)
        steps[0] -= 1
        return np.cumsum(steps, out=steps)

    def _unfolded(self, visits: Ints) -> Ints:
        return self._places[visits] if self.folded.size else visits

    @cached_property
    def _unfolded_starts(self) -> Ints:
        return self._unfolded(self.starts)

    @cached_property
    def full_lengths(self) -> Ints:
        return np.diff(self._unfolded_starts)

    def depth(self, visits: Ints) -> Ints:
        return self._unfolded(visits) - self._unfolded_starts[self.call[visits]]

    @property
    def depths(self) -> Ints:
        """Of every visit."""
        places = self._places[:-1] if self.folded.size else np.arange(len(self.block))
        return places - self.spread(self._unfolded_starts[:-1])

    def at_depth(self, depth: Ints, calls: Ints | slice = EVERY) -> Ints:
        """The visit that holds each call's block of this depth. It may lie past the call's end."""
        places = self._unfolded_starts[:-1][calls] + depth
        if not self.folded.size:
            return places
        fold = np.searchsorted(self._places[self.folded], places)
        hidden, next_folded = self._hidden[fold], np.append(self.folded, NEVER)[fold]
        visits: Ints = np.minimum(places - hidden, next_folded)
        return visits

    def same_place(self, visits: Ints, calls: Ints | slice = EVERY) -> Ints:
        """The visit of each call that is as deep as the given one, or its last; -1 for -1."""
        as_deep, last = self.at_depth(self.depth(visits), calls), self.last[calls]
        same: Ints = np.minimum(as_deep, last)
        return np.where(visits < 0, -1, same)

    def spread(self, per_call: Array) -> Array:
        return np.repeat(per_call, self.lengths)

    def increments(self, running: Floats) -> Floats:
        """What each visit adds to a sum that runs through its call."""
        added = np.diff(running, prepend=0)
        added[self.first] = running[self.first]
        return added

    def count(self, flags: Flags) -> Ints:
        if np.count_nonzero(flags) * 8 < len(flags):
            return np.diff(flags.nonzero()[0].searchsorted(self.starts))
        counts: Ints = np.add.reduceat(flags, self.first, dtype=np.int32)
        return counts

    def last_where(self, flags: Flags) -> Ints:
        """Each call's last visit with the flag set, or -1."""
        visits = np.append(-1, np.flatnonzero(flags))
        return self.within(visits[np.searchsorted(visits, self.last, "right") - 1])

    def first_where(self, flags: Flags) -> Ints:
        visits = np.append(np.flatnonzero(flags), -1)
        return self.within(visits[np.searchsorted(visits[:-1], self.first)])

    def within(self, visit: Ints) -> Ints:
        """One visit a call, or -1 where it has slipped out of that call."""
        return np.where((visit >= self.first) & (visit <= self.last), visit, -1)

    def between(self, begin: Ints, end: Ints) -> Ints:
        return ranges(begin, np.maximum(end - begin, 0))
