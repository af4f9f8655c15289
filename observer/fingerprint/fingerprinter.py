"""Keyed fingerprints of blocks, pieces and wording.

Content is first reduced to 128 bits with xxh3, which is fast, and those bits are then encrypted
with AES under the secret key and truncated. Without the key, a guess can't be confirmed.
"""

import hashlib
import struct
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from observer.fingerprint.clocks import note_times
from observer.fingerprint.cutter import Cutter
from observer.fingerprint.memo import Memo
from observer.fingerprint.sketcher import Sketcher
from observer.limits import MAX_CUT_CHARACTERS, MAX_CUT_LINES, MAX_SORTED_VALUES
from observer.model.observation import Block, Kind, Observation, Role

_first_word = struct.Struct("<Q").unpack_from
_sorted_json = msgspec.json.Encoder(order="sorted").encode


class Fingerprinter:
    """Turns content into fingerprints and blocks. Use one in each thread."""

    def __init__(self, key: bytes, keep_text: bool = False, whole_blocks: bool = False) -> None:
        self.keep_text = keep_text
        self._looks_inside = not whole_blocks  # for pieces, times and wording
        self.memo = Memo()
        self._blocks: dict[bytes, Block] = self.memo.tables[Block]
        cipher = Cipher(algorithms.AES(hashlib.sha256(key).digest()), modes.ECB())
        self._encrypt = cipher.encryptor().update
        self._cutter = Cutter(self._encrypt, self.memo)
        self._sketcher = Sketcher(self._encrypt)
        self._is_batching = False

    @contextmanager
    def batch(self) -> Iterator[None]:
        """What is made inside this gets its pieces, padding and sketches together, at its end."""
        was_batching, self._is_batching = self._is_batching, True
        try:
            yield
        finally:
            self._is_batching = was_batching
            self._finish_unless_batching()

    def fingerprint(self, data: str | Buffer) -> int:
        """An unsigned 64-bit keyed hash, never 0."""
        if isinstance(data, str):
            data = data.encode(errors="surrogatepass")
        return self._keyed(xxh3_128_digest(data))

    def piece_hashes(self, contents: list[bytes]) -> NDArray[np.uint32]:
        return self._cutter.hashes(contents)

    def opaque(self, identity: str | bytes, size: int = 0, role: Role = Role.USER) -> Block:
        """A block whose content was never seen. Equal identities stand for equal content."""
        if isinstance(identity, str):
            identity = identity.encode(errors="surrogatepass")
        keyed = self._keyed(_digest(role, Kind.OPAQUE, str(size), identity))
        return Block(keyed, keyed, role, Kind.OPAQUE, size)

    def text(
        self, text: str, role: Role, kind: Kind = Kind.TEXT, envelope: str = "", media_size: int = 0
    ) -> Block:
        """A block of text. `envelope` is whatever else tells it apart, such as its speaker."""
        try:
            encoded = text.encode()
        except UnicodeEncodeError:  # half of a surrogate pair
            encoded = text.encode(errors="replace")
            text = encoded.decode()
        digest = _digest(role, kind, envelope, encoded)
        if known := self._blocks.get(digest):
            return known
        in_order = _sorted_text(text)
        sorted_digest = _digest(role, kind, envelope, in_order) if in_order else digest
        return self._block(digest, sorted_digest, role, kind, text, len(text) + media_size)

    def structured(
        self, value: Any, shown: str, role: Role, kind: Kind, name: str = "", media_size: int = 0
    ) -> Block:
        """A block that is identified by a JSON value, and that the model reads as `shown`."""
        digest = _digest(role, kind, "json", msgspec.json.encode(value))
        if known := self._blocks.get(digest):
            return known
        sorted_digest = _digest(role, kind, "json", _sorted_json(value))
        return self._block(digest, sorted_digest, role, kind, shown, len(shown) + media_size, name)

    def whole(self, value: Any, size: int, role: Role, kind: Kind) -> Block:
        """A block with no pieces, such as an image or a thought."""
        keyed = self._keyed(_digest(role, kind, "whole", _sorted_json(value)))
        return Block(keyed, keyed, role, kind, size)

    def note_wording(self, seen: Observation, text: str) -> None:
        """Give an observation the sketch of this text."""
        if self._looks_inside and can_be_cut(text):
            self._sketcher.add(seen, text)
            self._finish_unless_batching()

    def _finish_unless_batching(self) -> None:
        if not self._is_batching:
            self._cutter.finish()
            self._sketcher.finish()
            self.memo.trim()

    def _keyed(self, digest: bytes) -> int:
        keyed: int = _first_word(self._encrypt(digest))[0]
        return keyed or 1

    def _block(
        self,
        digest: bytes,
        sorted_digest: bytes,
        role: Role,
        kind: Kind,
        text: str,
        size: int,
        name: str = "",
    ) -> Block:
        keyed = self._keyed(digest)
        sorted_hash = keyed if sorted_digest == digest else self._keyed(sorted_digest)
        kept = text if self.keep_text else None
        block = Block(keyed, sorted_hash, role, kind, size, b"", name, 0, kept)
        if self._looks_inside and can_be_cut(text):
            note_times(self.memo, block, text)
            self._cutter.add(block, text)
        self.memo.keep(self._blocks, digest, block, len(kept or ""))
        self._finish_unless_batching()
        return block


def can_be_cut(text: str) -> bool:
    if len(text) <= MAX_CUT_LINES:
        return bool(text)
    return len(text) <= MAX_CUT_CHARACTERS and text.count("\n") <= MAX_CUT_LINES


def _digest(role: Role, kind: Kind, envelope: str, content: bytes) -> bytes:
    return xxh3_128_digest(b"%c%c%b%b" % (role, kind, xxh3_128_digest(content), envelope.encode()))


def _sorted_text(text: str) -> bytes:
    """If the text is JSON, a form that only the order of its keys leaves unchanged."""
    if not text.startswith(("{", "[")):
        return b""
    if len(text) > MAX_SORTED_VALUES and sum(map(text.count, ",[{")) > MAX_SORTED_VALUES:
        return b""
    try:
        return b"\xff%d %b" % (len(text), _sorted_json(msgspec.json.decode(text)))
    except msgspec.DecodeError, RecursionError:
        return b""
