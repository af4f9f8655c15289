"""Cut text into pieces at boundaries that depend on its content alone."""

import re
from collections.abc import Iterator
from functools import lru_cache

import msgspec
import numpy as np

PASSAGE_LINES = 32
LONG_LINE = 200
SHORTEST_CHUNK = 16
LONGEST_CHUNK = 1024

# The repeats are bounded so that a piece's size and line count fit their fields.
_LINE = re.compile(r"[^\n]*+\n(?:[ \t\r]{0,200}+\n){0,254}+|[^\n]++")
_PASSAGE = re.compile(f"(?:{_LINE.pattern}){{1,{PASSAGE_LINES}}}+")
_SENTENCE_END = re.compile(r"[.!?\u3002\uff01\uff1f](?:(?<=[^.!?]) *+| ++)|\\n")
_INNER_SPACES = re.compile(r"  (?<=\S  ) *+(?=\S)")

_WINDOW = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F], dtype=np.uint32)
_FIRST_IDEOGRAPH = 0x2E80  # scripts from here on are written without spaces
_SEPARATES = np.zeros(_FIRST_IDEOGRAPH + 1, dtype=bool)
_SEPARATES[[*b" \t,;}>|", _FIRST_IDEOGRAPH]] = True
_CUT_BELOW = (1 << 32) // 8


class Cut(msgspec.Struct, gc=False):
    contents: list[bytes]  # each piece without the white space that ends it
    sizes: list[int]
    line_breaks: bytes
    padding: int


def passages(text: str) -> list[str]:
    """Runs of lines. Cutting each of them gives the same as cutting the whole."""
    return _PASSAGE.findall(text)


def cut(text: str) -> Cut:
    """Lines with the blank lines after them; long lines in sentences, long sentences in chunks."""
    lines: list[str] = _LINE.findall(text) if "\n" in text else [text]
    sizes = list(map(len, lines))
    contents, tails = _trim(lines)
    padding = _padding(text, tails)
    if max(sizes) > LONG_LINE:
        pieces = _shorten(lines)
        sizes = list(map(len, pieces))
        contents, tails = _trim(pieces)
    breaks = {tail: tail.count("\n") for tail in set(tails)}  # text has few different tails
    line_breaks = bytes(map(breaks.__getitem__, tails))
    return Cut(list(map(str.encode, contents)), sizes, line_breaks, padding)


def _trim(pieces: list[str]) -> tuple[list[str], list[str]]:
    """Each piece's content, and its tail of white space."""
    contents = list(map(str.rstrip, pieces))
    return contents, list(map(str.removeprefix, pieces, contents))


def _shorten(lines: list[str]) -> list[str]:
    pieces = []
    for line in lines:
        if len(line) <= LONG_LINE:
            pieces.append(line)
            continue
        content = line.partition("\n")[0]
        pieces += _sentences(content) if len(content) > LONG_LINE else [content]
        pieces[-1] += line[len(content) :]
    return pieces


def _sentences(line: str) -> Iterator[str]:
    start = 0
    for end in [*(found.end() for found in _SENTENCE_END.finditer(line)), len(line)]:
        if end - start > LONG_LINE:
            yield from _chunks(line[start:end])
        elif end > start:
            yield line[start:end]
        start = end


def _chunks(text: str) -> Iterator[str]:
    """Cut after one separator in eight, chosen by the characters before it.

    No cut is made next to a digit, so a clock stays whole and doesn't move the cuts as it ticks.
    """
    codes = np.frombuffer(text.encode("utf-32-le"), dtype="<u4")
    ends = np.flatnonzero(_SEPARATES[np.minimum(codes, _FIRST_IDEOGRAPH)])
    ends = ends[ends >= SHORTEST_CHUNK]
    windows = codes[ends[:, None] - np.arange(len(_WINDOW))]
    chosen = (windows @ _WINDOW < _CUT_BELOW) & (windows - ord("0") > 9).all(axis=1)
    start = 0
    for end in [*(ends[chosen] + 1).tolist(), len(text)]:
        if end - start >= SHORTEST_CHUNK or end == len(text):
            for at in range(start, end, LONGEST_CHUNK):
                yield text[at : min(at + LONGEST_CHUNK, end)]
            start = end


def _padding(text: str, tails: list[str]) -> int:
    """White space that carries nothing: at line ends, past one blank line, and between words.

    Indentation is not counted, because it can carry meaning.
    """
    runs = _INNER_SPACES.findall(text)
    at_line_ends = sum(map(_spare, tails)) if any(map(_spare, set(tails))) else 0
    return len("".join(runs)) - len(runs) + at_line_ends


@lru_cache(maxsize=256)
def _spare(tail: str) -> int:
    needed = min(tail.count("\n"), 2) or 1
    return max(len(tail.replace("\r\n", "\n")) - needed, 0)
