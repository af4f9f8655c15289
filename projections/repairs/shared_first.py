"""Where one document or transcript is read under several instructions, put it ahead of them."""

import numpy as np

from observer.model.observation import Kind, Role
from projections.arrays import Array, best_rows, changes, factorize, pick, reduced, sums
from projections.causes import Cause
from projections.pricing.rule_columns import cache_scope
from projections.prompts.stability import NEARLY_ALL, WORTH_KEEPING, Rank
from projections.repairs.draft import WHOLE, Draft, Place
from projections.repairs.repair import CLEARLY_MORE, Proposal, Repair

LARGE = 2000  # characters that have to get ahead


def propose(draft: Draft) -> Proposal | None:
    scene, rows = draft.scene, draft.opening
    call, chars = draft.call[rows], draft.chars(rows)
    text, _ = factorize(cache_scope(scene.calls)[call], draft.identity(rows))
    readers: Array = np.bincount(text[factorize(text, scene.conversation[call])[1]])[text]
    may_lead: Array = np.flatnonzero((readers > 1) & (chars >= WORTH_KEEPING) & ~changes(call))
    sent_as: Array = draft["role"][rows]
    score: Array = chars * np.where(sent_as == Role.SYSTEM, 1e-3, 1)
    document = pick(may_lead, best_rows(call[may_lead], score[may_lead], len(draft)), -1)
    has: Array = document[call] >= 0
    document, document_text = pick(rows, document, -1), pick(text, document, -1)
    rows, call, chars, text = rows[has], call[has], chars[has], text[has]
    if not rows.size:
        return None

    together, _ = factorize(document_text[call], text)
    uses: Array = np.bincount(document_text[document_text >= 0])[document_text[call]]
    is_common: Array = np.bincount(together)[together] >= NEARLY_ALL * uses
    # One request can't show what always comes with its document.
    is_own_block: Array = draft["origin"][rows] == draft["origin"][document[call]]
    is_common &= (uses > 1) | is_own_block | (draft.rank(rows) == Rank.STABLE)
    moves: Array = ~is_common & (rows < document[call])
    behind: Array = draft.first_in_call(rows[~is_common & (rows > document[call])])[call]
    leads: Array = is_common & ((behind < 0) | (rows < behind))
    # System text stays so if it can, and an example keeps its answer.
    following = np.minimum(rows + 1, draft.starts[call + 1] - 1)
    is_answer: Array = (draft["role"][following] == Role.USER) & (draft.kind(rows) == Kind.TEXT)
    leads &= (
        draft["role"][rows] - (is_answer & (draft["role"][rows] == Role.ASSISTANT))
        <= (draft["role"][document[call]])
    )
    anchor, first = draft.last_in_call(rows[leads]), draft.first_in_call(rows[moves])
    # Less widely shared text in the same block may be the later steps of a growing transcript.
    origin, reach = draft["origin"], draft["reach"]
    in_block: Array = (rows > anchor[call]) & (origin[rows] == origin[anchor[call]])
    follower = draft.first_in_call(rows[in_block])
    in_block &= ((follower >= 0) & (reach[follower] < reach[anchor]))[call]
    leads |= in_block & (reach[rows] > 1)
    anchor = np.maximum(anchor, draft.last_in_call(rows[in_block]))
    gained: Array = sums(call, chars * (leads & (rows > first[call])), len(draft))

    role: Array = np.minimum(draft["role"][anchor], Role.USER)[call]
    is_text, keeps_role = draft["stretch"][rows] != WHOLE, draft["role"][rows] == role
    can_move: Array = is_text | (keeps_role & (draft.kind(rows) == Kind.MEDIA))
    # Text that only has to follow more widely shared text in its own role is `order_by_rank`'s.
    by_rank: Array = keeps_role & is_text & (draft["stretch"][document[call]] != WHOLE)
    by_rank &= draft["reach"][rows] < draft["reach"][document[call]]
    pays: Array = gained >= np.maximum(sums(call, chars * moves, len(draft)), LARGE)
    pays &= draft.any_in_call(rows[moves & ~by_rank]) & ~draft.any_in_call(rows[moves & ~can_move])
    pays &= reduced(np.maximum, call, draft["role"][rows] * moves, len(draft), 0) < Role.ASSISTANT
    moves &= pays[call]
    if not moves.any():
        return None

    # The rest of the anchor's block can't stay with it, once text comes between them.
    rest: Array = rows[pays[call] & (rows > anchor[call]) & (origin[rows] == origin[anchor[call]])]
    changed = draft.replaced(rest, draft.copies(rest, place=Place.BEHIND, part=1))
    added = draft.copies(rows[moves], role=role[moves], place=Place.BEHIND, reach=1)
    changed = changed.spliced(rows[moves], added, call[moves], anchor[call[moves]] + 1)
    return Proposal.of(draft, changed, rows[moves])


REPAIR = Repair(
    name="shared_first",
    title="The document ahead of the instructions",
    cause=Cause.VOLATILE_TEXT,
    propose=propose,
    why="The same document is sent behind different instructions, so it is never read from the "
    "cache.",
    action="Send the shared document first, and what is asked about it afterwards.",
    margin=CLEARLY_MORE,
)
