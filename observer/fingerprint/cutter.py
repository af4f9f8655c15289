"""Give blocks their pieces. Texts wait, because cutting many at once is far quicker."""

from collections.abc import Callable

import msgspec
import numpy as np
from msgspec.structs import force_setattr
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from observer.fingerprint import pieces
from observer.fingerprint.memo import Memo
from observer.fingerprint.piece_kinds import kinds_of
from observer.model.observation import PIECE, Block, Role

WAITING_CHARACTERS = 1 << 18


class Passage(msgspec.Struct, gc=False):
    text: str  # until it is cut
    pieces: bytes = b""
    padding: int = 0


class Cutter:
    def __init__(self, encrypt: Callable[[bytes], bytes], memo: Memo) -> None:
        self._encrypt, self._memo = encrypt, memo
        self._known: dict[bytes, Passage] = memo.tables[Passage]
        self._uncut: list[Passage] = []
        self._waiting: list[tuple[Block, list[Passage]]] = []
        self._characters = 0

    def add(self, block: Block, text: str) -> None:
        """The block is whole after the next `finish`."""
        if block.role is Role.SYSTEM:
            self._waiting.append((block, list(map(self._recalled, pieces.passages(text)))))
        else:
            self._waiting.append((block, [self._new(text)]))
        if self._characters > WAITING_CHARACTERS:
            self.finish()

    def _new(self, text: str) -> Passage:
        self._uncut.append(passage := Passage(text))
        self._characters += len(text)
        return passage

    def _recalled(self, text: str) -> Passage:
        """A new system prompt is usually an old one with a line changed, such as its clock."""
        if not (passage := self._known.get(digest := xxh3_128_digest(text.encode()))):
            self._memo.keep(self._known, digest, passage := self._new(text))
        return passage

    def finish(self) -> None:
        if self._uncut:
            self._cut(self._uncut)
        spent = 0
        for block, (first, *rest) in self._waiting:
            packed, padding = first.pieces, first.padding
            if rest:
                packed += b"".join([each.pieces for each in rest])
                padding += sum(each.padding for each in rest)
            force_setattr(block, "pieces", packed)
            force_setattr(block, "padding", padding)
            spent += len(packed)
        self._uncut, self._waiting, self._characters = [], [], 0
        self._memo.spend(spent)

    def _cut(self, passages: list[Passage]) -> None:
        cut = pieces.cut([passage.text for passage in passages])
        table = np.empty(len(cut.contents), PIECE)
        table["hash"] = self.hashes(cut.contents)
        table["size"], table["newlines"] = cut.sizes, cut.line_breaks
        table["kinds"] = kinds_of(cut.contents)
        data, start, ends = table.tobytes(), 0, (cut.ends * PIECE.itemsize).tolist()
        for passage, end, padding in zip(passages, ends, cut.paddings.tolist(), strict=True):
            passage.text, passage.pieces, passage.padding = "", data[start:end], padding
            start = end

    def hashes(self, contents: list[bytes]) -> NDArray[np.uint32]:
        return np.frombuffer(self._encrypt(b"".join(map(xxh3_128_digest, contents))), "<u4")[::4]
