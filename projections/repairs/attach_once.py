"""Where the same files or instructions ride on each latest message, send them first instead."""

import numpy as np

from observer.model.observation import Kind, Role
from observer.model.traffic import Flags, Ints
from projections.arrays import changes, factorize
from projections.causes import Cause
from projections.prompts.stability import NEARLY_ALL
from projections.repairs.draft import Draft, Place
from projections.repairs.last_message import LastMessages
from projections.repairs.repair import CLEARLY_MORE, Proposal, Repair

LARGE = 1000  # characters; a shorter reminder is at the end on purpose
MOSTLY = 0.8


def propose(draft: Draft) -> Proposal | None:
    if not (said := LastMessages.of(draft)):
        return None
    scene, workload = draft.scene, draft.scene.workload[said.call]
    text, _ = factorize(workload, said.pieces["hash"])
    returns, seen = (np.bincount(text, it) for it in (said.returns & ~said.lasts, said.is_followed))
    rides: Flags = (returns >= np.maximum(NEARLY_ALL * seen, 1))[text]
    run = np.cumsum(changes(said.call, rides)) - 1
    rides &= np.bincount(run, said.pieces["size"])[run] >= LARGE
    # Passages that are found for each turn come again too, but only now and then.
    having, followed = (
        np.bincount(workload, changes(said.call) & said.is_followed & it)
        for it in (np.isin(said.call, said.call[rides]), True)
    )
    rides &= (having >= MOSTLY * followed)[workload]
    if not rides.any():
        return None

    draft, rows = said.cut_out(rides)
    call, sent = draft.call[rows], scene.sent
    # Examples that all conversations start with stay ahead.
    examples = (sent.answer_ends + 1 - sent.messages_at).clip(0)[scene.conversation]
    begin: Ints = (sent.messages_at[scene.rows] + examples)[draft.call]
    own = np.flatnonzero((draft["role"] > Role.SYSTEM) & (draft["origin"] >= begin))
    first = draft.first_in_call(own)[call]
    fits = (first >= 0) & (draft["role"][first] == Role.USER)
    fits &= draft.kind(first) != Kind.TOOL_RESULT
    rows, call, first = rows[fits], call[fits], first[fits]
    added = draft.copies(rows, place=Place.BEHIND)
    changed = draft.spliced(rows, added, call, first)
    return Proposal.of(draft, changed, rows) if rows.size else None


REPAIR = Repair(
    name="attach_once",
    title="Standing text ahead of the history",
    cause=Cause.HISTORY_EDITED,
    propose=propose,
    says="move the text that is added to the latest message on every turn to a block of its own at "
    "the start of the conversation's first message",
    why="The same long text is sent behind the history on every turn, where it is never read from "
    "the cache.",
    action="Send the files or instructions once, at the start of the conversation.",
    margin=CLEARLY_MORE,
)
