"""Put what is added to the latest message for one turn, such as passages, behind what stays."""

import numpy as np

from projections.arrays import NEVER, changes, reduced
from projections.causes import Cause
from projections.repairs.draft import Draft
from projections.repairs.last_message import LastMessages
from projections.repairs.repair import Proposal, Repair


def propose(draft: Draft) -> Proposal | None:
    if not (said := LastMessages.of(draft)):
        return None
    call, at, count = said.call, np.arange(len(said.call)), len(draft)
    block = np.cumsum(changes(said.origin)) - 1
    first = reduced(np.minimum, block[said.lasts], at[said.lasts], len(at), NEVER)[block]
    last = reduced(np.maximum, block[said.lasts], at[said.lasts], len(at), -1)[block]
    stays = (first <= at) & (at <= last)
    passes = ~stays & (np.bincount(call, stays, count) == said.kept)[call] & (said.kept[call] > 0)
    # A block of its own at the end is passed over by the marker alone.
    in_the_way = passes & (block <= reduced(np.maximum, call, block * stays, count, 0)[call])
    is_faulty = np.bincount(call, in_the_way, count) > 0
    passes &= draft.scene.in_workload(is_faulty, fewest=3)[call]
    if not passes.any():
        return None

    # A last turn shows nothing, but the program lays it out like the turn before.
    ordinal = block - block[np.searchsorted(call, call)]
    layout = np.bincount(call, changes(block), count).astype(np.int64)[call] << 8 | ordinal
    dropped = (call << 16 | layout)[passes & (last < 0)]
    passes |= ~said.is_followed & np.isin(draft.parent[call] << 16 | layout, dropped)
    draft, rows = said.cut_out(passes)
    return Proposal.of(draft, draft.moved_to_end(rows), rows)


REPAIR = Repair(
    name="question_first",
    title="The question ahead of its context",
    cause=Cause.HISTORY_EDITED,
    propose=propose,
    says="in the latest message, send what the history will keep as it will be kept, and move the "
    "text that is added for this turn only to a block of its own at the end of the request",
    why="The latest message holds text that the next turn leaves out, so each message is paid for "
    "twice.",
    action="Send the user's words first, and this turn's added context after them.",
)
