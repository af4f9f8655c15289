"""Cut text into pieces at boundaries that depend on its content alone."""

import re
from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np

from observer.fingerprint.joined_text import IS_WHITE, NEWLINE, JoinedText
from observer.fingerprint.sentences import LONG_LINE, cuts_within
from observer.model.observation import LONGEST_RANK
from observer.model.traffic import Flags, Ints

# These bound a piece's size and line count, so that they fit their fields.
_LONGEST_BLANK_LINE = 200
_MOST_LINES = 255
_PASSAGE = 1024  # characters

RANK = re.compile(r"(?:[A-Z][a-z]{1,7} )?\[?\d{1,3}[].:)] (?=\S)")  # `[2] `, `2. `, `Source 2: `
_ENDS_RANK = np.isin(np.arange(256), [*b"].:)"])


class Cut(msgspec.Struct, gc=False):
    """The pieces of several texts, end to end."""

    contents: list[bytes]  # each piece without the white space that ends it
    sizes: Ints
    line_breaks: Ints
    ends: Ints  # by text, as is the next; the piece after its last
    paddings: Ints


def passages(text: str) -> list[str]:
    """Runs of lines. Cutting each of them gives the same as cutting the whole.

    They are measured from the end, so that a change near the top leaves the others as they were.
    """
    found, at = list[str](), len(text)
    end = at
    while (at := text.rfind("\n", 0, max(at - _PASSAGE, 0)) + 1) > 0:
        if not text[at].isspace():
            found.append(text[at:end])
            end = at
    return [text[:end], *reversed(found)]


def cut(texts: Sequence[str]) -> Cut:
    """Lines with the blank lines after them; long lines in sentences, long sentences in chunks.

    No text may be empty.
    """
    joined = JoinedText(texts)
    starts, line_ends, line_breaks = _lines(joined)
    ends, lasts = _ends(joined, starts)
    paddings = _at_line_ends(joined, starts, ends, line_breaks) + _between_words(joined)
    bodies = _past_ranks(joined, starts)
    cuts = bodies[bodies > starts]
    if (long := (line_ends - bodies > LONG_LINE).nonzero()[0]).size:
        cuts = np.append(cuts, cuts_within(joined, bodies[long], line_ends[long]))
    if cuts.size:
        starts = np.sort(np.append(starts, cuts))
        of_lines, line_breaks = line_breaks, np.zeros(len(starts), np.int64)
        line_breaks[starts.searchsorted(ends) - 1] = of_lines
        ends, lasts = _ends(joined, starts)
    text, spans = joined.text, zip(starts.tolist(), (ends - line_breaks).tolist(), strict=True)
    contents = [text[start:end].rstrip().encode() for start, end in spans]
    return Cut(contents, ends - starts, line_breaks, lasts + 1, paddings)


def _lines(joined: JoinedText) -> tuple[Ints, Ints, Ints]:
    """Where each starts and ends; and its line breaks, with those of the blank lines behind it."""
    breaks = (joined.codes == NEWLINE).nonzero()[0]
    starts, ends = breaks[:-1] + 1, breaks[1:]
    has_break = np.ones(len(ends), bool)
    has_break[ends.searchsorted(joined.ends)] = False
    is_blank: Flags = starts == ends
    may_be = IS_WHITE.take(joined.codes[starts]) & IS_WHITE.take(joined.codes[ends - 1])
    may_be &= has_break & ~is_blank & (ends - starts <= _LONGEST_BLANK_LINE)
    is_blank[may_be] = [not it.strip(" \t\r") for it in joined.slices(starts[may_be], ends[may_be])]
    begins = ~is_blank
    begins[0] = True
    begins[1:] |= ~has_break[:-1]
    if len(begins) - np.count_nonzero(begins) >= _MOST_LINES:
        numbers = np.arange(len(begins))
        begins |= has_break & (
            (numbers - np.maximum.accumulate(numbers * begins)) % _MOST_LINES == 0
        )
    firsts = begins.nonzero()[0]
    return starts[firsts], ends[firsts], np.add.reduceat(has_break, firsts, dtype=np.int64)


def _past_ranks(joined: JoinedText, starts: Ints) -> Ints:
    """Where each line's own text starts. Its rank changes with its place, so that is cut off."""
    places = ((joined.codes[:-2] - ord("0") < 10) & joined.is_space[2:]).nonzero()[0]
    places = places[_ENDS_RANK.take(joined.codes[places + 1])]
    lines, bodies = starts.searchsorted(places, "right") - 1, starts.copy()
    lines = lines[places - starts[lines] < LONGEST_RANK]
    ranks = (RANK.match(joined.text, start) for start in starts[lines].tolist())
    bodies[lines] = [rank.end() if rank else 0 for rank in ranks]
    return np.maximum(bodies, starts)


def _ends(joined: JoinedText, starts: Ints) -> tuple[Ints, Ints]:
    """Of each piece; and each text's last piece."""
    ends, lasts = np.append(starts[1:], 0), starts.searchsorted(joined.ends) - 1
    ends[lasts] = joined.ends
    return ends, lasts


def _at_line_ends(joined: JoinedText, starts: Ints, ends: Ints, line_breaks: Ints) -> Ints:
    """By text, the padding at the ends of its lines and past one blank line."""
    at = (IS_WHITE.take(joined.codes[ends - line_breaks - 1]) | (line_breaks > 2)).nonzero()[0]
    spare = [_spare(line[len(line.rstrip()) :]) for line in joined.slices(starts[at], ends[at])]
    return np.bincount(joined.ends.searchsorted(starts[at]), spare, len(joined.ends)).astype(
        np.int64
    )


@lru_cache(maxsize=64)
def _spare(tail: str) -> int:
    needed = min(tail.count("\n"), 2) or 1
    return max(len(tail.replace("\r\n", "\n")) - needed, 0)


def _between_words(joined: JoinedText) -> Ints:
    """Indentation is no padding, because it can carry meaning."""
    starts, ends = joined.runs_of_spaces
    is_inner = ~(IS_WHITE.take(joined.codes[starts - 1]) | IS_WHITE.take(joined.codes[ends]))
    spare = (ends - starts - 1) * is_inner
    return np.bincount(joined.ends.searchsorted(starts), spare, len(joined.ends)).astype(np.int64)
