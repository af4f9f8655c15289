"""Move a note that is kept a few messages from the end, and so shifts on each turn, to the end."""

import numpy as np

from observer.model.observation import Kind, Role
from observer.model.traffic import Flags, Ints
from projections.arrays import mix
from projections.causes import Cause
from projections.repairs.draft import Draft, Place
from projections.repairs.repair import CLEARLY_MORE, Proposal, Repair

DEEPEST = 12  # blocks from the end
OFTEN = 0.3


def propose(draft: Draft) -> Proposal | None:
    scene, sent = draft.scene, draft.scene.sent
    turns = np.flatnonzero((draft.parent >= 0) & (scene.calls.follows == 0))
    own, before = scene.rows[turns, None], scene.rows[draft.parent[turns], None]
    visit, earlier = ((sent.last[it] - np.arange(DEEPEST)).clip(0) for it in (own, before))
    turn, depth = (sent.block[visit] == sent.block[earlier]).nonzero()
    own, before, visit, earlier = (
        own[turn, 0],
        before[turn, 0],
        *(it[turn, depth] for it in (visit, earlier)),
    )
    stood: Ints = sent.messages_at[own] + earlier - sent.messages_at[before]
    shifts: Flags = (sent.messages_at[own] <= stood) & (stood < visit)
    shifts &= (visit < sent.answer_begins[own]) & (sent.role[visit] == Role.USER)
    shifts &= (sent.kind[visit] == Kind.TEXT) & (
        sent.block[stood.clip(0, visit)] != sent.block[visit]
    )
    call, block = turns[turn[shifts]], sent.block[visit[shifts]]
    is_usual = scene.in_workload(np.bincount(call, minlength=len(draft)) > 0, OFTEN, fewest=3)[call]
    if not is_usual.any():
        return None
    rows = np.flatnonzero((draft["role"] == Role.USER) & (draft["place"] == Place.STAYS))
    notes = mix(scene.workload[call], block)[is_usual]
    rows = rows[np.isin(mix(scene.workload[draft.call[rows]], draft.block(rows)), notes)]
    rows = rows[draft["covers"][rows] == 1]
    draft = draft.replaced(rows, draft.copies(rows, in_opening=False))
    return Proposal.of(draft, draft.moved_to_end(rows), rows) if rows.size else None


REPAIR = Repair(
    name="note_to_end",
    title="The note at the very end",
    cause=Cause.HISTORY_EDITED,
    propose=propose,
    says="send the note that is put a few messages before the last, such as {path}, at the end of "
    "the request",
    why="A note moves through the history on every turn, so the turns behind it are never read.",
    action="Send the standing note after the conversation, not in the middle of it.",
    margin=CLEARLY_MORE,
)
