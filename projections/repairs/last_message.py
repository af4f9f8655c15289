"""Text that an app adds to the latest message only, and leaves out once that is history."""

from dataclasses import dataclass

import numpy as np

from observer.model.observation import Role
from observer.model.traffic import Flags, Hashes, Ints
from projections.arrays import Array, changes, mix
from projections.repairs.draft import Draft, Place

MOST_BLOCKS = 4  # at the end of a message
OFTEN = 0.1  # of a workload's calls


@dataclass(frozen=True)
class LastMessages:
    """The text of each call's latest message, with one row a piece."""

    draft: Draft
    row: Ints
    call: Ints
    pieces: Array
    is_followed: Flags  # by another turn
    lasts: Flags  # that turn has it in its history
    returns: Flags  # that turn has it in its own latest message
    kept: Ints  # by call: how many pieces the next turn's history has in their place

    @classmethod
    def of(cls, draft: Draft) -> LastMessages | None:
        """Of the workloads whose turns don't repeat it as it was sent."""
        scene, sent = draft.scene, draft.scene.sent
        is_turn = (draft.parent >= 0) & (scene.calls.follows == 0)
        if not is_turn.any():
            return None
        back = np.arange(1, MOST_BLOCKS + 1)
        last, asked = ((it[scene.rows, None] - back) for it in (sent.last + 1, sent.answer_begins))
        in_last, in_asked = (
            np.logical_and.accumulate(
                (it >= sent.messages_at[scene.rows, None]) & (sent.role[it.clip(0)] == Role.USER), 1
            )
            for it in (last, asked)
        )
        is_turn &= in_asked[:, 0] & in_last[draft.parent, 0]
        differs = sent.block[last.clip(0)][draft.parent] != sent.block[asked.clip(0)]
        is_edited = is_turn & (differs & in_last[draft.parent]).any(axis=1)
        among = scene.in_workload(is_edited, OFTEN, fewest=3)
        if not among.any():
            return None

        last, asked = last[in_last & among[:, None]], asked[in_asked & (among & is_turn)[:, None]]
        draft = draft.with_stretches(sent.block[np.append(last, asked)])

        def pieces_in(visits: Ints) -> tuple[Ints, Array]:
            rows = np.flatnonzero(np.isin(draft["origin"], visits) & (draft["stretch"] >= 0))
            rows = rows[(draft["place"][rows] == Place.STAYS) & ~draft.is_late(rows)]
            rows = rows[sent.call[draft["origin"][rows]] == scene.rows[draft.call[rows]]]
            pieces, counts = scene.stretches.pieces(scene.stretches.table[draft["stretch"][rows]])
            return np.repeat(rows, counts), pieces

        (row, pieces), (old_row, old) = pieces_in(last), pieces_in(asked)
        call, before = draft.call[row], draft.parent[draft.call[old_row]]
        if not row.size:
            return None
        keys: Hashes = mix(call, pieces["hash"])
        turns = np.bincount(draft.parent[is_turn], minlength=len(draft))
        return cls(
            *(draft, row, call, pieces, turns[call] > 0),
            lasts=np.isin(keys, mix(before, old["hash"])),
            returns=np.isin(keys, mix(draft.parent[call], pieces["hash"])),
            kept=np.bincount(before, minlength=len(draft)) // turns.clip(1),
        )

    @property
    def origin(self) -> Ints:
        origin: Ints = self.draft["origin"][self.row]
        return origin

    def cut_out(self, chosen: Flags) -> tuple[Draft, Ints]:
        """With the chosen pieces in rows of their own, which are no part of an opening."""
        draft, stretches = self.draft, self.draft.scene.stretches
        at = np.flatnonzero(np.isin(self.row, self.row[chosen]))
        row, begins = self.row[at], changes(self.row[at], chosen[at])
        whole = row[changes(row)]
        parts = stretches.cut(stretches.table[draft["stretch"][whole]], begins)
        draft, rows = draft.subdivided(whole, parts[:-1], np.diff(parts))
        rows = rows[chosen[at[begins]]]
        return draft.replaced(rows, draft.copies(rows, in_opening=False, drifts=False)), rows
