"""Some requests of a draft, in a form that outlives the slice: for findings, and for `rewrite`."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from observer.model.traffic import Hashes, Ints
from projections.arrays import Array, pick, ranges, reduced, starts_of
from projections.prompts.pieces import pieces_of
from projections.prompts.places import Locator
from projections.repairs.draft import WHOLE, Draft

ROLE_NAMES = ("", "system", "user", "assistant")  # by Role


class Segment(NamedTuple):
    """A block, or a stretch of one, in a rewritten request."""

    block: int  # its block's index in that request
    hash: int  # of that block
    role: int
    place: int
    part: int
    step: int
    sorts_keys: bool
    in_opening: bool
    is_late: bool  # sent as `instructions`, which the server puts last
    # The block that it was sent in: the call's row in the slice, and -1 for held history.
    call: int
    position: int
    sent_role: int
    kind: int
    traits: int
    name: str  # a tool's
    sent_chars: int
    sent_lines: int
    last_line_chars: int
    # The block that has its text. That is another one only for text taken from a pool.
    text_call: int
    text_position: int
    is_cut: bool
    char_at: int
    chars: int
    line_at: int
    breaks: int
    starts_line: bool
    ends_line: bool
    looks: int
    has_words: bool


@dataclass(frozen=True)
class Rewrite:
    calls: Ints  # rows in the slice, rising
    starts: Ints
    columns: list[Array]  # of Segment
    rekeyed: Array  # by call: it takes the shared cache key

    @classmethod
    def of(
        cls, draft: Draft, calls: Ints, block_hashes: Hashes, locator: Locator, rekeyed: Array
    ) -> Rewrite:
        """`block_hashes` has one for each block of the whole draft."""
        scene, lengths = draft.scene, np.diff(draft.starts)[calls]
        rows, sent, blocks = ranges(draft.starts[calls], lengths), scene.sent, scene.blocks
        origin, block = draft["origin"][rows], draft.block(rows)
        number = np.cumsum(draft.begins) - 1
        is_cut = draft["stretch"][rows] != WHOLE
        table = np.append(scene.stretches.table, np.zeros(1, scene.stretches.table.dtype))
        stretch = table[draft["stretch"][rows]]
        source = np.where(
            is_cut & (sent.block[stretch["visit"]] != block), stretch["visit"], origin
        )
        newlines = blocks.pieces["newlines"]
        chars, lines, last_line = _text_sizes(draft, block, is_cut)
        names = np.array(blocks.name.values, dtype=object)
        columns: list[Array] = [
            *(
                number[rows] - np.repeat(number[draft.starts[calls]], lengths),
                block_hashes[number[rows]],
            ),
            *(draft[name][rows] for name in ("role", "place", "part", "step")),
            *(draft[name][rows] for name in ("sorts_keys", "in_opening")),
            *(
                draft.is_late(rows),
                sent.call[origin],
                locator.positions(origin),
                blocks.role[block],
            ),
            *(
                sent.kind[origin],
                sent.traits[origin],
                names[blocks.name.codes[block]],
                chars,
                lines,
                last_line,
            ),
            *(sent.call[source], locator.positions(source), is_cut),
            *(stretch["char_at"], draft.chars(rows), stretch["line_at"], stretch["breaks"]),
            (stretch["char_at"] == 0) | (pick(newlines, stretch["first"] - 1) > 0),
            *(pick(newlines, stretch["end"] - 1) > 0, stretch["looks"], stretch["has_words"]),
        ]
        return cls(scene.rows[calls], starts_of(lengths), columns, rekeyed[calls])

    def request(self, index: int) -> list[Segment]:
        within = slice(self.starts[index], self.starts[index + 1])
        columns = (column[within].tolist() for column in self.columns)
        return list(map(Segment._make, zip(*columns, strict=True)))


def _text_sizes(draft: Draft, block: Ints, is_cut: Array) -> tuple[Array, Array, Array]:
    """The characters and lines of each block, and the characters in its last line."""
    blocks = draft.scene.blocks
    distinct, row = np.unique(block[is_cut], return_inverse=True)
    pieces, counts = pieces_of(blocks, distinct)
    owner, at = np.repeat(np.arange(len(counts)), counts), np.full(len(block), -1)
    at[is_cut] = row
    ends = np.cumsum(pieces["size"], dtype=np.int64)
    total, lines = (np.bincount(owner, pieces[name], len(counts)) for name in ("size", "newlines"))
    breaks = pieces["newlines"] > 0
    last_break = reduced(np.maximum, owner[breaks], ends[breaks], len(counts), 0)
    last_line = np.minimum(np.cumsum(total) - last_break, total)
    chars, lines, last_line = (
        pick(it.astype(np.int64), at) for it in (total, lines + 1, last_line)
    )
    return np.where(is_cut, chars, blocks.size[block]), lines, last_line
