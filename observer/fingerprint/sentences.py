"""Cut long lines into sentences, and long sentences into chunks."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np

from observer.fingerprint.joined_text import WIDE_STOP, JoinedText, code_points
from observer.model.traffic import Flags, Ints

LONG_LINE = 200
SHORTEST_CHUNK = 16
LONGEST_CHUNK = 1024

_WINDOW = np.array([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F], dtype=np.uint32)
_FIRST_IDEOGRAPH = 0x2E80  # scripts from here on are written without spaces
_SEPARATES = np.zeros(_FIRST_IDEOGRAPH + 1, dtype=bool)
_SEPARATES[[*b" \t,;}>|", _FIRST_IDEOGRAPH]] = True
_CUT_BELOW = (1 << 32) // 8


def sentences(lines: Sequence[str]) -> list[list[str]]:
    """Each line's pieces, were it a long one."""
    if not lines:
        return []
    joined = JoinedText(lines)
    firsts = np.append(0, joined.ends[:-1]) + 1
    starts = np.sort(np.append(firsts, cuts_within(joined, firsts, joined.ends)))
    pieces = joined.slices(starts, _ends_of(starts, joined.ends))
    return [pieces[a:b] for a, b in pairwise([0, *starts.searchsorted(joined.ends).tolist()])]


def cuts_within(joined: JoinedText, firsts: Ints, ends: Ints) -> Ints:
    """Where a further piece starts in these lines, in no order."""
    cuts = np.append(_sentence_ends(joined), _object_edges(joined))
    line = ends.searchsorted(cuts, "right").clip(max=len(ends) - 1)
    first, end = firsts[line], ends[line]
    is_inside: Flags = (first < cuts) & (cuts < end)
    cuts = cuts[is_inside]
    starts = np.sort(np.append(firsts, cuts))
    ends = _ends_of(starts, ends)
    long = (ends - starts > LONG_LINE).nonzero()[0]
    return np.append(cuts, _chunk_starts(joined, starts[long], ends[long])) if long.size else cuts


def _ends_of(starts: Ints, line_ends: Ints) -> Ints:
    ends: Ints = line_ends[line_ends.searchsorted(starts, "right")]
    sooner = np.minimum(ends[:-1], starts[1:])
    ends[:-1] = sooner
    return ends


def _sentence_ends(joined: JoinedText) -> Ints:
    """Behind a stop and its spaces, or a line break that is written as an escape."""
    codes, following = joined.codes[:-1], joined.codes[1:]
    is_stop: Flags = (codes == ord(".")) | (codes == ord("!")) | (codes == ord("?"))
    ends = (is_stop & joined.is_space[1:] | (codes == WIDE_STOP)).nonzero()[0] + 1
    run_starts, run_ends = joined.runs_of_spaces
    at_run = joined.is_space[ends] & joined.is_space.take(ends + 1, mode="clip")
    runs = run_starts.searchsorted(ends[at_run])
    ends += joined.is_space[ends]
    ends[at_run] = run_ends[runs]
    return np.append(ends, ((codes == ord("\\")) & (following == ord("n"))).nonzero()[0] + 2)


def _object_edges(joined: JoinedText) -> Ints:
    """On both sides of each object in a list, so that it has the same pieces wherever it stands."""
    at = (joined.codes >= ord("{")).nonzero()[0]
    own, before, after, second, third = (
        joined.codes.take(at + step, mode="clip") for step in (0, -1, 1, 2, 3)
    )
    is_end, gap = own == ord("}"), second == ord(" ")
    has_next: Flags = is_end & (after == ord(",")) & (np.where(gap, third, second) == ord("{"))
    is_edge = has_next | is_end & (after == ord("]"))
    is_first = (own == ord("{")) & (before == ord("["))
    return np.concatenate((at[is_first], at[is_edge] + 1, (at + 2 + gap)[has_next]))


def _chunk_starts(joined: JoinedText, starts: Ints, ends: Ints) -> Ints:
    """Cut after one separator in eight, chosen by the characters before it.

    No cut is made next to a digit, so a clock stays whole and doesn't move the cuts as it ticks.
    """
    points = code_points("".join(joined.slices(starts, ends)))
    offsets = np.append(0, (ends - starts).cumsum())
    places = _SEPARATES.take(points, mode="clip").nonzero()[0]
    windows = [points.take(places - back, mode="clip") for back in range(len(_WINDOW))]
    is_chosen: Flags = reduce(np.add, map(np.multiply, windows, _WINDOW, strict=True)) < _CUT_BELOW
    for window in windows:
        is_chosen &= window - ord("0") > 9
    places = places[is_chosen]
    sentence = offsets.searchsorted(places, "right") - 1
    places -= offsets[sentence]
    is_far_in = places >= SHORTEST_CHUNK
    offered = (starts[sentence] + places + 1)[is_far_in]
    edges = [0, *offered.searchsorted(ends, "right").tolist()]
    offers, cuts = offered.tolist(), list[int]()
    for start, last, (a, b) in zip(starts.tolist(), ends.tolist(), pairwise(edges), strict=True):
        for end in [*offers[a:b], last]:
            if end - start > LONGEST_CHUNK:
                cuts += range(start + LONGEST_CHUNK, end, LONGEST_CHUNK)
            if end - start >= SHORTEST_CHUNK and end < last:
                cuts.append(start := end)
            elif end == last:
                break
    return np.array(cuts, np.int64)
