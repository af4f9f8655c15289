"""Split text that grows inside one block, such as a scratchpad, at each place where it grew."""

from dataclasses import replace

import numpy as np

from observer.model.observation import Kind
from observer.model.traffic import Flags, Ints
from projections.arrays import factorize, mix, pick, placed, previous, ranges, running, sums
from projections.causes import Cause
from projections.prompts.pieces import piece_counts
from projections.prompts.stability import WORTH_KEEPING
from projections.repairs.draft import WHOLE, Draft, Place
from projections.repairs.repair import Proposal, Repair
from projections.repairs.texts import Texts

FEWEST_PIECES = 2
SMALLEST_STEP = 40  # characters
OFTEN = 0.3  # of the blocks that start like another
STEADY, MOSTLY = 0.6, 0.75
LAST_BLOCKS, FEWEST_STEPS = 3, 3
MOST_PARTS = np.iinfo(np.int16).max


def propose(draft: Draft) -> Proposal | None:
    scene, rows = draft.scene, draft.varied_text
    if (late := _late_blocks_that_start_alike(draft)).size:
        draft = draft.with_stretches(late)
        copies = np.flatnonzero(np.isin(scene.sent.block[draft["origin"]], late))
        rows = np.unique(np.append(rows, copies[draft["place"][copies] == Place.STAYS]))
    rows = rows[(draft["stretch"][rows] != WHOLE) & scene.rules.breakpoints[draft.call[rows]]]
    counts = piece_counts(scene.blocks, draft.block(rows))
    rows = rows[(counts >= FEWEST_PIECES) & (counts < MOST_PARTS)]
    if not rows.size:
        return None
    texts = Texts(draft, rows)
    first, lengths, call = texts.starts[:-1], np.diff(texts.starts), draft.call[texts.row]
    kin, _ = factorize(scene.app[call], draft["role"][texts.row])
    terms = placed(mix(texts.pieces["hash"]), ranges(lengths * 0, lengths))
    prefix = running(terms, texts.starts) + mix(kin)[texts.owner]
    extent = running(texts.pieces["size"].astype(np.int64), texts.starts)

    earlier = previous(prefix)
    shared = sums(texts.owner, earlier >= 0, len(first)).astype(np.int64)
    fork = np.where(shared > 0, first + shared - 1, -1)
    source = pick(texts.owner, pick(earlier, fork, -1), -1)
    kept, size = pick(extent, fork), extent[texts.starts[1:] - 1]
    # It repeats what was new in the block before, and adds to it.
    goes_further: Flags = kept >= np.maximum(kept[source] + SMALLEST_STEP, WORTH_KEEPING)
    goes_on: Flags = goes_further & goes_further[source]
    # Text behind the steps, such as a page, may shrink by more than they grow.
    is_steady = np.bincount(kin, goes_on) >= STEADY * np.bincount(kin, kept >= WORTH_KEEPING)
    grew: Flags = goes_further & ((size > size[source]) | is_steady[kin])
    again, often, further, related = (
        np.bincount(kin, flags)
        for flags in (grew & grew[source], grew, goes_further, kept >= WORTH_KEEPING)
    )
    # Passages that are drawn from a pool also start alike, but are shorter as often as longer.
    is_growing = ((again >= 2) & (often >= np.maximum(OFTEN * related, MOSTLY * further)))[kin]
    if not is_growing.any():
        return None

    ends = np.isin(prefix, prefix[fork[is_growing & (kept >= WORTH_KEEPING)]])
    ends[_last_cuts(grew & is_growing, source, shared, texts.starts)] = True
    begins = np.roll(ends, 1)
    begins[first] = False
    # Nothing behind the first block that grows can be read, so a second is left whole.
    grows = np.union1d(np.flatnonzero(grew), source[grew])
    leader = draft.first_in_call(texts.row[grows[is_growing[grows]]])[call]
    is_cut = is_growing & (np.bincount(texts.owner, begins) > 0)
    is_cut &= (leader < 0) | (texts.row <= leader)
    changed, cut_rows, piece = texts.cut(begins, is_cut)
    changed["step"][cut_rows] = running(begins.astype(np.int16), texts.starts)[piece]

    parent, turns = draft.parent.copy(), np.flatnonzero(grew & is_growing)
    turns = turns[(parent[call[turns]] < call[source[turns]]) & (call[source[turns]] < call[turns])]
    parent[call[turns]] = call[source[turns]]
    at = pick(changed["origin"], changed.first_in_call(cut_rows), -1)
    return Proposal(replace(changed, parent=parent), at, np.arange(len(draft), dtype=np.uint64))


def _late_blocks_that_start_alike(draft: Draft) -> Ints:
    """Of each request's last few, such as the assistant's own scratchpad."""
    counts, blocks = np.minimum(np.diff(draft.starts), LAST_BLOCKS), draft.scene.blocks
    rows = ranges(draft.starts[1:] - counts, counts)
    rows = rows[(draft["stretch"][rows] == WHOLE) & (draft.kind(rows) == Kind.TEXT)]
    block = np.unique(draft.block(rows))
    block = block[(piece_counts(blocks, block) > 0) & (blocks.size[block] >= WORTH_KEEPING)]
    start, _ = factorize(blocks.pieces["hash"][blocks.piece_starts[block]], blocks.role[block])
    alike: Ints = block[np.bincount(start)[start] >= FEWEST_STEPS]
    return alike


def _last_cuts(grew: Flags, source: Ints, shared: Ints, starts: Ints) -> Ints:
    """A block that never grows again loses the same ending as the one before, since the program
    that sends it can't know that it is the last."""
    is_last = grew.copy()
    is_last[source[grew]] = False
    last, lengths = np.flatnonzero(is_last), np.diff(starts)
    kept = lengths[last] - (lengths[source[last]] - shared[last])
    ends: Ints = (starts[last] + kept - 1)[kept > shared[last]]
    return ends


REPAIR = Repair(
    name="split_growth",
    title="Split growing text",
    cause=Cause.SHARED_TEXT_IN_BLOCK,
    propose=propose,
    says="split {path} into one block for each step by which it grew, and one for any text that "
    "follows the steps",
    why="Text grows inside one block, so each request is a new block, and none of it is read.",
    action="Send each new step of the growing text as a block of its own.",
)
