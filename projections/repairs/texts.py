"""Text blocks of a draft, piece by piece, for the repairs that cut within them."""

import numpy as np

from observer.model.traffic import Flags, Ints
from projections.arrays import changes, factorize, starts_of
from projections.repairs.draft import Draft


class Texts:
    """The pieces of some text blocks of a draft, with each distinct block once."""

    def __init__(self, draft: Draft, rows: Ints) -> None:
        self.draft, self.rows = draft, rows
        self._stretch, firsts = factorize(draft["stretch"][rows])
        self.stretches = draft["stretch"][rows[firsts]]
        self._wholes = draft.scene.stretches.table[self.stretches]
        self.pieces, self._counts = draft.scene.stretches.pieces(self._wholes)
        begins = changes(np.cumsum(draft.begins[rows])[firsts])
        self.row = rows[firsts[begins]]  # by block: where it is first sent
        self.owner = np.repeat(np.cumsum(begins) - 1, self._counts)  # by piece: its block
        self.starts = starts_of(np.bincount(self.owner))

    def cut(self, begins: Flags, among: Flags) -> tuple[Draft, Ints, Ints]:
        """Cut the chosen blocks ahead of these pieces.

        Gives the draft, the rows of those blocks in it, and the first piece of each row.
        """
        stretch_starts = starts_of(self._counts)[:-1]
        is_chosen, in_chosen = among[self.owner[stretch_starts]], among[self.owner]
        begins = begins.copy()
        begins[stretch_starts] = True
        parts = self.draft.scene.stretches.cut(self._wholes[is_chosen], begins[in_chosen])
        used = is_chosen[self._stretch]
        whole = (np.cumsum(is_chosen) - 1)[self._stretch[used]]
        draft, rows = self.draft.subdivided(self.rows[used], parts[whole], np.diff(parts)[whole])
        return draft, rows, np.flatnonzero(begins & in_chosen)[draft["stretch"][rows] - parts[0]]
