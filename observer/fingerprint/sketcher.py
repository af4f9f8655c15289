"""A MinHash of wording: the share of equal values estimates two texts' Jaccard similarity.

It uses one permutation of the 8-byte shingles, and takes the first at or after each of 32 fixed
points. Only the chosen shingles are keyed, so similarity doesn't depend on the key.
"""

from collections.abc import Callable

import numpy as np

from observer.fingerprint.cutter import WAITING_CHARACTERS
from observer.model.observation import SKETCH_VALUES, Observation

SHINGLE_BYTES = 8

_POINT_SHIFT = np.uint64(64 - 5)
_POINTS = np.arange(SKETCH_VALUES, dtype=np.uint64) << _POINT_SHIFT
_NO_SHINGLE = np.iinfo(np.uint64).max
_MIX = np.uint64(0x9E3779B97F4A7C15)
_WORTH_AN_ARRAY = 1000  # bytes; fewer are quicker to split into words
_AS_WORDS = bytes.maketrans(b".,!?;:\"'\t\n\v\f\r", b" " * 13)


class Sketcher:
    def __init__(self, encrypt: Callable[[bytes], bytes]) -> None:
        self._encrypt = encrypt
        self._calls: list[Observation] = []
        self._wordings: list[bytes] = []
        self._bytes = 0

    def add(self, seen: Observation, text: str) -> None:
        """The observation has its sketch after the next `finish`."""
        if wording := text.lower().encode(errors="replace").translate(_AS_WORDS).strip():
            self._calls.append(seen)
            self._wordings.append(_single_spaced(wording).ljust(SHINGLE_BYTES))
            self._bytes += len(wording)
            if self._bytes > WAITING_CHARACTERS:
                self.finish()

    def finish(self) -> None:
        if not self._calls:
            return
        keyed = np.empty((len(self._calls), SKETCH_VALUES, 2), "<u8")
        keyed[..., 0], keyed[..., 1] = _chosen(self._wordings), _POINTS
        values = np.frombuffer(self._encrypt(keyed.tobytes()), "<u2")[::8]
        sketches = values.copy().view(f"V{2 * SKETCH_VALUES}").tolist()
        for seen, sketch in zip(self._calls, sketches, strict=True):
            seen.sketch = sketch
        self._calls, self._wordings, self._bytes = [], [], 0


def _chosen(wordings: list[bytes]) -> np.ndarray:
    sizes = np.fromiter(map(len, wordings), np.int64, len(wordings))
    joined = b"".join([*wordings, bytes(SHINGLE_BYTES)])
    shingles = np.ndarray(len(joined) - SHINGLE_BYTES, "<u8", joined, strides=(1,)) * _MIX
    across_two = sizes.cumsum()[:, None] - np.arange(1, SHINGLE_BYTES)
    shingles[across_two] = _NO_SHINGLE
    cells = (shingles >> _POINT_SHIFT).view(np.int64)
    if len(wordings) > 1:
        cells += (np.arange(len(wordings)) * SKETCH_VALUES).repeat(sizes)
    least = np.full((len(wordings), SKETCH_VALUES), _NO_SHINGLE, np.uint64)
    np.minimum.at(least.ravel(), cells, shingles)
    least = np.minimum.accumulate(least[:, ::-1], axis=1)[:, ::-1]
    return np.where(least == _NO_SHINGLE, least[:, :1], least)


def _single_spaced(text: bytes) -> bytes:
    if len(text) < _WORTH_AN_ARRAY:
        return b" ".join(text.split())
    codes = np.frombuffer(text, np.uint8)
    is_kept = codes != ord(" ")
    is_kept[1:] |= is_kept[:-1]
    return codes[is_kept].tobytes()
