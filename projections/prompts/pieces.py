"""The pieces of blocks, and what the fingerprinter noted of each."""

import numpy as np

from observer.model.observation import LONGEST_RANK, OUTLINE_SHIFT, SCRIPT_SHIFT, Looks, Script
from observer.model.traffic import Blocks, Flags, Ints
from projections.arrays import Array, factorize, ranges, varies

TELLING_PIECE = 12  # characters; shorter pieces recur by accident


def twins_among(blocks: Blocks) -> Flags:
    """The blocks that differ from another only in the order of their JSON keys."""
    return varies(factorize(blocks.sorted_hash)[0], blocks.hash)


def piece_counts(blocks: Blocks, block: Ints) -> Ints:
    counts: Ints = blocks.piece_starts[block + 1] - blocks.piece_starts[block]
    return counts


def pieces_of(blocks: Blocks, block: Ints) -> tuple[Array, Ints]:
    """The pieces of the given blocks, end to end, and how many each has."""
    counts = piece_counts(blocks, block)
    return pieces_at(blocks, ranges(blocks.piece_starts[block], counts)), counts


def pieces_at(blocks: Blocks, rows: Ints) -> Array:
    # Taken as plain numbers, which is several times quicker than as records.
    taken: Array = blocks.pieces.view(np.uint64).take(rows).view(blocks.pieces.dtype)
    return taken


def looks_of(pieces: Array) -> Ints:
    looks: Ints = pieces["kinds"] & 3
    return looks


def outline_of(pieces: Array) -> Ints:
    outline: Ints = pieces["kinds"] >> OUTLINE_SHIFT & 3
    return outline


def script_of(pieces: Array) -> Ints:
    script: Ints = pieces["kinds"] >> SCRIPT_SHIFT
    script[script >= len(Script)] = Script.UNKNOWN  # one that a later release added
    return script


def is_stamp(pieces: Array) -> Flags:
    """It holds a time or an id."""
    looks = looks_of(pieces)
    stamp: Flags = (looks == Looks.TIME) | (looks == Looks.ID)
    return stamp


def is_rank(pieces: Array, owner: Ints) -> Flags:
    """It numbers the rest of its line, as `[2] ` and `2. ` do."""
    rank: Flags = (pieces["newlines"] == 0) & (pieces["size"] <= LONGEST_RANK)
    at = np.flatnonzero(rank[:-1])
    rank[:] = False
    starts_line = (at == 0) | (owner[at - 1] != owner[at]) | (pieces["newlines"][at - 1] > 0)
    rank[at] = starts_line & (looks_of(pieces[at]) == Looks.NUMBER) & (owner[at + 1] == owner[at])
    return rank


def is_bracket(pieces: Array) -> Flags:
    """It opens something that a later piece closes."""
    bracket: Flags = pieces["kinds"] >> SCRIPT_SHIFT == Script.BRACKET
    return bracket
