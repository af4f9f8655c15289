"""Tell what a piece of text holds, what part it plays, and what it is written in."""

import re
from itertools import groupby
from string import ascii_letters

import numpy as np
from numpy.typing import NDArray

from observer.model.observation import OUTLINE_SHIFT, SCRIPT_SHIFT, Looks, Outline, Script
from observer.model.traffic import Flags, Ints

_MONTHS = "January February March April May June July August September October November December"
_NAMES = sorted({name[:size] for name in _MONTHS.split() for size in (3, None)} | {"Sept"}, key=len)
_AFTER_MONTH = "|".join(rf"(?<=\b(?:{'|'.join(same)}) .)" for _, same in groupby(_NAMES, len))

# Each pattern goes on from the first digit of a run, because scanning for a digit is quick.
_TIME = rf"""
      \d?:[0-5]\d(?!\d)                                 # 14:05
    | \d{{3}}(?:[-/.]|\xe5\xb9\xb4)[01]?\d(?:[-/.]|\xe6\x9c\x88)[0-3]?\d(?!\d)  # 2027-01-02
    | \d?[-/.][0-3]?\d[-/.](?:19|20)\d\d(?!\d)          # 2.1.2027
    | (?<=[12])(?<![\w-].)\d{{9}}(?:\d{{3}})?(?![\w-])  # Unix seconds or milliseconds
    | \d{{7}}T\d{{4}}                                   # 20270102T1405
    | \d?(?:st|nd|rd|th)?[ -](?:of[ ])?(?:{"|".join(_NAMES)})\b  # 2nd of January
    | (?<=[a-z][ ].)(?:{_AFTER_MONTH.replace(" ", "[ ]")})       # January 2
"""
_ID = r"""
      \d*+[A-Za-z]{1,24}+(?=\d)(?:(?=[^\W_]{3})|(?<=[^\W_]{6}))  # letters and digits, mixed
    | [0-9a-fA-F]{0,7}+-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}            # a UUID
    | (?<=[A-Za-z_\#-].)\d{4}                                    # order_20417
    | (?<=[a-f].)(?=[0-9a-f]{6})                                 # a short hash
"""
_RUN = r"\d(?<!\d\d)"
_find_time = re.compile(f"{_RUN}(?:{_TIME})".encode(), re.VERBOSE).search
_find_id = re.compile(f"{_RUN}(?:{_ID})".encode(), re.VERBOSE).search
_LONGEST_HEADING = 80


def _set_of(members: bytes) -> Flags:
    return np.isin(np.arange(256), list(members))


_IS_DIGIT = _set_of(b"0123456789")
_WITHIN_TIME = _set_of(b":-/.T")
_IS_LETTER = _set_of(ascii_letters.encode())
_WITHIN_ID = _IS_DIGIT | _IS_LETTER | _set_of(b"-")
_MONTH_STARTS = np.sort([int.from_bytes(it[:3].encode(), "little") for it in _MONTHS.split()])
_YEAR_SIGN = "年".encode()[0]
_UNIX_DIGITS = 10

# A line's symbols, digits, capitals, other letters and ideographs each have 12 bits of one sum.
_SHIFTS = np.arange(5)[:, None] * 12
_COUNTED = np.zeros(256, np.int64)
_COUNTED[:0x80], _COUNTED[0x30:0x3A], _COUNTED[0x41:0x5B], _COUNTED[0xC3:], _COUNTED[0xE3:] = (
    1 << _SHIFTS
)
_COUNTED[[0xC2, 0xE2]], _COUNTED[[*b"\t\n"]] = 1, 0

_OPENS_BRACKET = len(Outline)


def _outline_by_ends() -> NDArray[np.uint8]:
    """By a line's first and last byte. Later rules win, and `_bracket` has the last word."""
    table = np.full((256, 256), Outline.PLAIN, np.uint8)
    table[ord("#")] = table[:, ord(":")] = table[[*b"[*="], [*b"]*="]] = Outline.OPENS
    table[ord("|"), ord("|")] = Outline.LIST_ITEM
    table[ord("`")] = table[:, [*b"{["]] = table[ord("<"), ord(">")] = _OPENS_BRACKET
    table[np.ix_([*b"}]"], [*b"}],;"])] = Outline.CLOSES
    return table


_OUTLINE_BY_ENDS = _outline_by_ends()


def kinds_of(lines: list[bytes]) -> NDArray[np.uint8]:
    """The `kinds` of each piece. They are given without their line breaks."""
    joined = b"\n".join([*lines, b"\n\n\n"])  # with room to look past the end
    sizes = np.fromiter(map(len, lines), np.int64, len(lines))
    text, ends = np.frombuffer(joined, np.uint8), (sizes + 1).cumsum() - 1
    starts = ends - sizes
    # Small letters and spaces are most of any text, so only the other bytes are looked at.
    places = ((text[:-3] - ord("a") > 25) & (text[:-3] != ord(" "))).nonzero()[0]
    others, firsts = text.take(places), places.searchsorted(starts)
    counts = np.add.reduceat(_COUNTED.take(others), firsts) >> _SHIFTS & 0xFFF
    if not joined.isascii():
        sizes -= np.add.reduceat(others >> 6 == 2, firsts, dtype=np.int64)  # UTF-8's further bytes
    first = text[starts]
    scripts = _scripts(counts, sizes, (first == ord(" ")) & (text[starts + 1] == ord(" ")))
    if (indented := (first <= ord(" ")).nonzero()[0]).size:
        starts[indented] = ends[indented] - [len(lines[at].lstrip()) for at in indented.tolist()]
    outlines = _outlines(lines, text, starts, ends)
    opens = outlines == _OPENS_BRACKET
    scripts[opens], outlines[opens] = Script.BRACKET, Outline.OPENS
    kinds = scripts << SCRIPT_SHIFT | outlines << OUTLINE_SHIFT
    if (has_digit := counts[1] > 0).any():
        digits, capitals = places[others - ord("0") < 10], places[others - ord("A") < 26]
        looks = has_digit * np.uint8(Looks.NUMBER)
        for look, signs, find in (
            (Looks.TIME, _signs_of_times(text, digits, capitals), _find_time),
            (Looks.ID, _signs_of_ids(text, digits), _find_id),
        ):
            is_signed = np.zeros(len(lines), bool)
            is_signed[ends.searchsorted(signs)] = True
            suspects = (is_signed & (looks == int(Looks.NUMBER))).nonzero()[0].tolist()
            looks[[at for at in suspects if find(lines[at])]] = int(look)
        kinds |= looks
    return kinds


def _signs_of_times(text: NDArray[np.uint8], digits: Ints, capitals: Ints) -> Ints:
    """No time is without one of these places, and they are far quicker to look for."""
    following = text.take(digits + 1)
    is_sign = _WITHIN_TIME.take(following) & _IS_DIGIT.take(text.take(digits + 2))
    is_sign |= following == _YEAR_SIGN
    more = _UNIX_DIGITS - 1
    is_sign[more:] |= digits[more:] - digits[:-more] == more
    words = np.ndarray(len(text) - 3, "<u4", text, strides=(1,))[capitals] & 0xFFFFFF
    is_month = _MONTH_STARTS.take(_MONTH_STARTS.searchsorted(words), mode="clip") == words
    return np.append(digits[is_sign], capitals[is_month])


def _signs_of_ids(text: NDArray[np.uint8], digits: Ints) -> Ints:
    """A digit with four more characters of an id behind it, or three ahead and two behind."""

    def going_on(places: Ints, *steps: int) -> Ints:
        for step in steps:
            places = places[_WITHIN_ID.take(text.take(places + step))]
        return places

    digits = going_on(digits, 1, 2)
    near_the_end = going_on(digits[_IS_LETTER.take(text.take(digits + 1))], -1, -2, -3)
    return np.append(going_on(digits, 3, 4), near_the_end)


def _scripts(counts: Ints, sizes: Ints, is_indented: Flags) -> NDArray[np.uint8]:
    symbols, digits, capitals, letters, ideographs = counts / np.maximum(sizes, 1)
    return _first_true(
        {
            Script.IDEOGRAPHS: ideographs > 0.6,
            Script.SOME_IDEOGRAPHS: ideographs > 0.12,
            Script.OTHER_ALPHABET: letters > 0.3,
            Script.ENCODED: (capitals > 0.25) & (digits > 0.05) & (symbols < 0.12),
            Script.FIGURES: digits > 0.3,
            Script.INDENTED: is_indented,
            Script.CODE: symbols + digits > 0.22,
            Script.ACCENTED: letters > 0.02,
            Script.MIXED: symbols + digits + capitals / 2 > 0.1,
        },
        Script.PROSE,
    )


def _outlines(
    lines: list[bytes], text: NDArray[np.uint8], starts: Ints, ends: Ints
) -> NDArray[np.uint8]:
    first, second = text[starts], text[starts + 1]
    outlines: NDArray[np.uint8] = _OUTLINE_BY_ENDS[first, text[ends - 1]]
    for at in (outlines == _OPENS_BRACKET).nonzero()[0].tolist():
        outlines[at] = _bracket(lines[at].lstrip())
    outlines[(outlines == Outline.OPENS) & (ends - starts > _LONGEST_HEADING)] = Outline.PLAIN
    is_item = ((first == ord("-")) | (first == ord("*"))) & (second == ord(" "))
    outlines[is_item & (outlines == Outline.PLAIN)] = Outline.LIST_ITEM
    return outlines


def _bracket(line: bytes) -> int:
    if line.startswith(b"</") or line == b"```":
        return Outline.CLOSES
    if line.startswith(b"<"):
        return Outline.LIST_ITEM if b"</" in line or line.endswith(b"/>") else _OPENS_BRACKET
    # `}, {` leaves the depth as it was, and one backtick starts a word of code.
    opens = line.startswith(b"```") or (line.endswith((b"{", b"[")) and line[0] not in b"}]")
    return _OPENS_BRACKET if opens else Outline.PLAIN


def _first_true(tests: dict[int, Flags], otherwise: int) -> NDArray[np.uint8]:
    """As `np.select`, whose start-up costs more than all else for a short text."""
    chosen = np.full(len(next(iter(tests.values()))), int(otherwise), np.uint8)
    for value, holds in reversed(tests.items()):
        chosen[holds] = int(value)
    return chosen
