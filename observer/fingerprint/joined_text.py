"""Many texts as one array, since a search of all of them costs little more than one of each."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from observer.model.traffic import Ints

NEWLINE, SPACE = b"\n "
WIDE_STOP = 0x80  # the code of any mark that ends a sentence in ideographs
_WIDE_STOPS = [0x3002, 0xFF01, 0xFF1F]
_WIDE_SPACE, _OTHER = b"\x1f_"


def _codes() -> NDArray[np.uint8]:
    """One byte for each character: itself in ASCII, and otherwise one that is cut the same way."""
    points = np.arange(max(_WIDE_STOPS) + 2, dtype=np.uint32)
    codes = np.where(np.strings.isspace(points.view("U1")), _WIDE_SPACE, _OTHER).astype(np.uint8)
    codes[:128], codes[_WIDE_STOPS] = points[:128], WIDE_STOP
    return codes


_CODES = _codes()
IS_WHITE = np.array([code < 128 and chr(code).isspace() for code in range(256)])


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


class JoinedText:
    """A line break stands before the first text, and after each. Places count characters."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.text = text = "\n".join(["", *texts, ""])
        self.ends: Ints = (np.fromiter(map(len, texts), np.int64, len(texts)) + 1).cumsum()
        self.codes: NDArray[np.uint8] = (
            np.frombuffer(text.encode(), np.uint8)
            if text.isascii()
            else _CODES.take(code_points(text), mode="clip")
        )
        self.is_space = self.codes == SPACE

    def slices(self, starts: Ints, ends: Ints) -> list[str]:
        text = self.text
        return [text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]

    @cached_property
    def runs_of_spaces(self) -> tuple[Ints, Ints]:
        """The start and end of each run of two or more."""
        pairs = self.is_space[1:] & self.is_space[:-1]
        edges = (pairs[1:] != pairs[:-1]).nonzero()[0]
        return edges[::2] + 1, edges[1::2] + 2
