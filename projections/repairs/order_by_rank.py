"""Within the system text, or a message, put the more widely shared text first, in blocks of its
own. Nothing changes its role."""

import numpy as np

from observer.model.observation import Looks, Role
from observer.model.traffic import Flags, Ints
from projections.arrays import NEVER, Array, best_rows, changes, factorize, last_set, reduced, sums
from projections.causes import Cause
from projections.prompts.stability import SHORT_SPAN, SHORT_WORDS, WORTH_KEEPING, Rank
from projections.repairs.draft import WHOLE, Draft, Place
from projections.repairs.repair import Proposal, Repair

MOST_SHARED_RANKS = 2  # such as tenant and user. More are passages, which stay as they are drawn
OFTEN = 0.1
_OWN, _DRIFTING = NEVER - 1, NEVER


def propose(draft: Draft) -> Proposal | None:
    rows = draft.opening
    section: Array = np.cumsum(changes(draft.call[rows], draft["role"][rows])) - 1
    rows, section = (each[draft["stretch"][rows] != WHOLE] for each in (rows, section))
    if not rows.size:
        return None
    sections, call = int(section[-1]) + 1, draft.call[rows]
    level = _levels(draft, rows, section)
    block: Array = np.cumsum(draft.begins[rows]) - 1

    same, _ = factorize(section, level)
    is_worthwhile = sums(same, draft.chars(rows), len(same))[same] >= WORTH_KEEPING
    is_worthwhile &= (draft.rank(rows) < Rank.OWN) | (
        (level == _OWN) & (draft.scene.turns[call] > 1)
    )
    last_block = reduced(np.maximum, section[is_worthwhile], block[is_worthwhile], sections, -1)
    # What is behind all the text worth caching has no need of an order.
    least = reduced(np.maximum, section[is_worthwhile], level[is_worthwhile], sections, -NEVER)
    level = np.minimum(level, least[section] + 1)
    rows, section, level, block = (
        each[block <= last_block[section]] for each in (rows, section, level, block)
    )
    order = np.lexsort((level, section))
    is_passed = _passed_over(order)
    is_split = level > reduced(np.minimum, block, level, len(draft.segments), NEVER)[block]
    is_split &= draft.scene.rules.breakpoints[draft.call[rows]]
    moves = is_passed | is_split
    if not moves.any():
        return None

    part = np.cumsum(changes(section[order], level[order]))
    part -= part[np.searchsorted(section[order], section[order])]
    place = np.where(moves, Place.BEHIND, draft["place"][rows])[order]
    part = np.where(moves[order], part, draft["part"][rows[order]])
    changed = draft.replaced(rows, draft.copies(rows[order], place=place, part=part))
    is_whole = np.bincount(block, ~moves)[block] == 0
    is_volatile = draft.any_in_call(rows[is_passed & (_is_short(draft, rows) | is_whole)])
    cause = np.where(is_volatile, Cause.VOLATILE_TEXT, Cause.SHARED_TEXT_IN_BLOCK)
    return Proposal.of(draft, changed, rows[moves], cause)


def _levels(draft: Draft, rows: Ints, section: Ints) -> Ints:
    """Lower for text that belongs further ahead."""
    rank, call = draft.rank(rows), draft.call[rows]
    shared = np.flatnonzero(rank == Rank.SHARED)
    distinct = shared[factorize(section[shared], draft["reach"][rows[shared]])[1]]
    many = np.bincount(section[distinct], minlength=section[-1] + 1)[section] > MOST_SHARED_RANKS
    for role in (Role.SYSTEM, Role.USER):
        of_role = draft["role"][rows] == role
        is_drawn = draft.scene.in_workload(draft.any_in_call(rows[many & of_role]), OFTEN)[call]
        rank[of_role & (rank == Rank.SHARED) & (is_drawn | many)] = Rank.OWN
    own = np.where(draft["drifts"][rows], _DRIFTING, _OWN)
    if many.any():
        own[_ahead_of_growth(draft, rows, section, shared)] = _DRIFTING
    return np.where(rank == Rank.OWN, own, -draft["reach"][rows].astype(np.int64))


def _ahead_of_growth(draft: Draft, rows: Ints, section: Ints, shared: Ints) -> Ints:
    """A step count, a plan or lesser notes in front of text that grows, in which each step is in
    fewer requests than the one before."""
    call, reach, count = draft.call[rows], draft["reach"][rows[shared]], section[-1] + 1
    opens = changes(section[shared])
    rises: Flags = (reach > np.roll(reach, 1)) & ~opens
    restarts: Flags = rises & (reach >= reach[last_set(opens)])  # as another list of steps does
    is_drawn = draft.scene.in_workload(draft.any_in_call(rows[shared[rises & ~restarts]]), OFTEN)
    is_drawn, workload = is_drawn[call], draft.scene.workload[call[shared]]
    nth = np.cumsum(restarts)
    behind = reduced(np.maximum, section[shared], nth, count, 0)[section[shared]] - nth
    lists, firsts = factorize(workload, behind)
    chars = np.bincount(lists, draft.chars(rows[shared]) * (behind[last_set(opens)] > 0))
    longest = behind[firsts[best_rows(workload[firsts], chars, draft.scene.workloads)[workload]]]
    steps = shared[behind <= longest]
    first_step = reduced(np.minimum, section[steps], steps, count, NEVER)[section]
    at = np.flatnonzero(~is_drawn & (np.arange(len(rows)) < first_step) & (first_step != NEVER))
    return at[draft.rank(rows[at]) != Rank.STABLE]


def _passed_over(order: Ints) -> Flags:
    """The rows that a later one overtakes."""
    position = np.argsort(order)
    passed: Flags = position > np.minimum.accumulate(position[::-1])[::-1]
    return passed


def _is_short(draft: Draft, rows: Ints) -> Flags:
    is_typed = draft.scene.stretches.table["looks"][draft["stretch"][rows]] != Looks.TEXT
    short: Flags = draft.chars(rows) <= np.where(is_typed, SHORT_SPAN, SHORT_WORDS)
    return short


REPAIR = Repair(
    name="order_by_rank",
    title="Shared text first",
    cause=Cause.SHARED_TEXT_IN_BLOCK,
    propose=propose,
    action="Put the text that all requests share first, and the text that changes behind it.",
)
