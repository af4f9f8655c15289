"""Where a conversation is flattened into one text, as for compaction, add to its own request."""

from dataclasses import replace

import numpy as np

from observer.model.observation import Role
from projections.arrays import NEVER, Array, latest_offer, mix, pick, ranges, reduced, sums
from projections.causes import Cause
from projections.pricing.rule_columns import cache_scope
from projections.prompts.pieces import TELLING_PIECE, piece_counts, pieces_at, pieces_of
from projections.prompts.stability import Rank
from projections.repairs.draft import WHOLE, Draft, Place
from projections.repairs.repair import Proposal, Repair
from projections.repairs.texts import Texts

LARGE = 4000  # characters
MOST_OF_IT = 0.7  # of the flattened text, and of the conversation


def propose(draft: Draft) -> Proposal | None:
    scene, sent, blocks = draft.scene, draft.scene.sent, draft.scene.blocks
    rows = draft.opening[scene.turns[draft.call[draft.opening]] == 1]
    rows = rows[draft["stretch"][rows] != WHOLE]
    large = rows[(draft.rank(rows) != Rank.STABLE) & (draft.chars(rows) >= LARGE)]
    rows = rows[np.isin(draft["origin"][rows], draft["origin"][large])]
    turns = np.flatnonzero((draft.parent >= 0) & (scene.calls.follows == 0))
    turns = turns[piece_counts(blocks, sent.block[sent.last[scene.rows[turns]]]) > 0]
    if not rows.size or not turns.size:
        return None

    # The conversation is the latest one whose last line the text repeats.
    texts, scope = Texts(draft, rows), cache_scope(scene.calls)
    asker, owner, size = draft.call[texts.row], texts.owner, texts.pieces["size"]
    last_line = pieces_at(
        blocks, blocks.piece_starts[sent.block[sent.last[scene.rows[turns]]] + 1] - 1
    )
    offers, asks = (
        mix(scope[turns], last_line["hash"]),
        mix(scope[asker][owner], texts.pieces["hash"]),
    )
    found = np.where(size >= TELLING_PIECE, latest_offer(offers, turns, asks, asker[owner]), -1)
    donor = reduced(np.maximum, owner, found, len(asker), -1)

    asking = np.flatnonzero(donor >= 0)
    begin, end = (
        sent.messages_at[scene.rows[donor[asking]]],
        sent.last[scene.rows[donor[asking]]] + 1,
    )
    said, counts = pieces_of(blocks, sent.block[sent.between(begin, end)])
    whose = np.repeat(np.repeat(asking, end - begin), counts)
    repeats = np.isin(mix(owner, texts.pieces["hash"]), mix(whose, said["hash"]))
    repeats &= size >= TELLING_PIECE
    most = np.maximum(sums(owner, size, len(asker)), sums(whose, said["size"], len(asker)))
    is_flattened = sums(owner, size * repeats, len(asker)) >= MOST_OF_IT * most
    is_flattened &= np.bincount(asker, is_flattened)[asker] == 1
    if not is_flattened.any():
        return None

    at = np.flatnonzero(repeats)
    first = reduced(np.minimum, owner[at], at, len(asker), NEVER)[owner]
    last = reduced(np.maximum, owner[at], at, len(asker), -1)[owner]
    is_transcript = (np.arange(len(owner)) >= first) & (np.arange(len(owner)) <= last)
    draft, cut_rows, piece = texts.cut(is_transcript != np.roll(is_transcript, 1), is_flattened)
    calls, donors = asker[is_flattened], donor[is_flattened]
    dropped = cut_rows[is_transcript[piece] & np.isin(draft.call[cut_rows], calls)]
    own = ranges(draft.starts[calls], np.diff(draft.starts)[calls])
    asked: Array = np.setdiff1d(own[draft["stretch"][own] != WHOLE], [*dropped, *draft.tools])
    lengths = np.diff(draft.starts)[donors]
    added = np.concatenate(
        (
            draft.copies(ranges(draft.starts[donors], lengths)),
            draft.copies(asked, role=Role.USER, place=Place.END, drifts=False),
        )
    )
    call = np.append(np.repeat(calls, lengths), draft.call[asked])
    parent = draft.parent.copy()
    parent[calls] = donors
    changed = replace(draft.spliced(own, added, call, draft.starts[call]), parent=parent)
    site = pick(draft["origin"], draft.first_in_call(dropped), -1)
    return Proposal(changed, site, (site >= 0).astype(np.uint64))


REPAIR = Repair(
    name="continue_conversation",
    title="Summarise within the conversation",
    cause=Cause.HISTORY_EDITED,
    propose=propose,
    says="instead of flattening the conversation into {path}, send the conversation's own last "
    "request again, with the instruction appended",
    why="A conversation that is already cached is sent again as one text, which is new.",
    action="Ask for the summary inside the conversation, instead of copying it into a new request.",
    changes_content=True,
)
