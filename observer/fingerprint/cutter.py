"""Give blocks their pieces. Texts wait, because cutting many at once is far quicker."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from msgspec.structs import force_setattr
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from observer.fingerprint import pieces
from observer.fingerprint.memo import Memo
from observer.fingerprint.piece_kinds import kinds_of
from observer.model.observation import PIECE, Block

WAITING_CHARACTERS = 1 << 18


class Cutter:
    def __init__(self, encrypt: Callable[[bytes], bytes], memo: Memo) -> None:
        self._encrypt, self._memo = encrypt, memo
        self._blocks: list[Block] = []
        self._texts: list[str] = []
        self._characters = 0

    def add(self, block: Block, text: str) -> None:
        """The block is whole after the next `finish`."""
        self._blocks.append(block)
        self._texts.append(text)
        self._characters += len(text)
        if self._characters > WAITING_CHARACTERS:
            self.finish()

    def finish(self) -> None:
        if not self._blocks:
            return
        cut = pieces.cut(self._texts)
        table = np.empty(len(cut.contents), PIECE)
        table["hash"] = self.hashes(cut.contents)
        table["size"], table["newlines"] = cut.sizes, cut.line_breaks
        table["kinds"] = kinds_of(cut.contents)
        data, edges = table.tobytes(), pairwise([0, *(cut.ends * PIECE.itemsize).tolist()])
        for block, (start, end), padding in zip(
            self._blocks, edges, cut.paddings.tolist(), strict=True
        ):
            force_setattr(block, "pieces", data[start:end])
            force_setattr(block, "padding", padding)
        self._memo.spend(len(data))
        self._blocks, self._texts, self._characters = [], [], 0

    def hashes(self, contents: list[bytes]) -> NDArray[np.uint32]:
        return np.frombuffer(self._encrypt(b"".join(map(xxh3_128_digest, contents))), "<u4")[::4]
