"""Where a visit stood in the request that the client sent."""

from dataclasses import dataclass

import numpy as np

from observer.model.paths import block_path
from observer.model.traffic import Calls, Ints

HELD = "history held by the server"


@dataclass(frozen=True)
class Locator:
    calls: Calls
    starts: Ints
    held: Ints  # by call: the visits that the server added, from `held_at` on
    held_at: Ints
    instructions_at: Ints  # by call: the position of a block that the server puts last, or -1

    def call_of(self, visits: Ints) -> Ints:
        return np.searchsorted(self.starts, visits, "right") - 1

    def positions(self, visits: Ints) -> Ints:
        """Each visit's index among the blocks of its request, or -1 if the server held it."""
        call = self.call_of(visits)
        position, moved = visits - self.starts[call], self.instructions_at[call]
        shifted = np.where(
            visits + 1 == self.starts[call + 1], moved, position + (position >= moved)
        )
        position = np.where(moved < 0, position, shifted)
        past, held = position - self.held_at[call], self.held[call]
        behind = np.where(past < held, -1, position - held)
        return np.where(past < 0, position, behind)

    def path(self, visit: int) -> str:
        visits = np.array([visit])
        return self.path_of(int(self.call_of(visits)[0]), int(self.positions(visits)[0]))

    def path_of(self, call: int, position: int) -> str:
        if position < 0:
            return HELD
        return block_path(self.calls.api.at(call), self.calls.shape.at(call), position)
