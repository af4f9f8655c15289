"""Text that has to move as one: what stands between two tags, a list, a heading's section.

A piece's *standing* is higher the more stable it is. Text of one standing moves together.
"""

import numpy as np

from observer.model.observation import Outline
from observer.model.traffic import Flags, Ints
from projections.arrays import (
    NEVER,
    Array,
    changes,
    factorize,
    owners,
    ranges,
    reduced,
    running,
    starts_of,
    varies,
)
from projections.prompts.pieces import is_bracket, is_rank, is_stamp, outline_of

# The characters of more stable text that changing text takes along, to keep these whole.
LIST_SLACK, ELEMENT_SLACK, HEADING_SLACK = 600, 400, 200
WRAPPED_LINES, NARROWEST_WRAP = 3, 45


def kept_whole(standing: Ints, unsmoothed: Ints, owner: Ints, pieces: Array) -> Ints:
    """The standings, such that no list, element or section is torn for the sake of a few lines."""
    outline, standing = outline_of(pieces), standing.copy()
    ranks = np.flatnonzero(is_rank(pieces, owner))
    of_pair = np.minimum(standing[ranks], standing[ranks + 1])
    standing[ranks] = standing[ranks + 1] = of_pair
    ahead, opens = starts_of(pieces["size"]), (outline == Outline.OPENS) & is_bracket(pieces)

    def lower(begin: Ints, end: Ints, slack: Array | int) -> Ints:
        cap = _bulk_standing(standing, ahead, begin, end, slack)
        run = np.cumsum(changes(standing))
        mixed = run[begin] != run[end - 1]
        lengths = (end - begin)[mixed]
        np.minimum.at(standing, ranges(begin[mixed], lengths), np.repeat(cap[mixed], lengths))
        return cap

    begin, end = _runs(changes(owner, outline))
    is_list = (outline[begin] == Outline.LIST_ITEM) & (ahead[end] - ahead[begin] <= LIST_SLACK)
    lower(begin[is_list], end[is_list], LIST_SLACK)

    lower(*_wrapped_paragraphs(owner, pieces, outline, ahead), ELEMENT_SLACK)
    if not outline.any():
        return standing

    first, last = _pairs(owner, opens, outline == Outline.CLOSES)
    # The two ends stay together, and with the most stable part of any size that is between them.
    ends = np.minimum(unsmoothed[first], unsmoothed[last])
    standing[first] = standing[last] = ends
    standing[first] = standing[last] = np.minimum(ends, lower(first, last + 1, ELEMENT_SLACK))

    is_edge = np.zeros(len(owner), bool)
    is_edge[first] = is_edge[last] = True
    is_heading = (outline == Outline.OPENS) & ~is_edge
    # A heading that its text always has is no label of the changing text above it.
    at = np.flatnonzero(is_heading & ~np.roll(changes(owner), -1))
    at = at[~varies(factorize(pieces["hash"][at + 1])[0], pieces["hash"][at])]
    own, below = standing[at], standing[at + 1]
    with_text = np.minimum(unsmoothed[at], below)
    raised = np.maximum(own, with_text)
    standing[at] = raised
    begin, end = _runs(changes(owner) | is_heading | is_edge)
    begin, end = begin[is_heading[begin]], end[is_heading[begin]]
    lower(begin, end, np.minimum(HEADING_SLACK, (ahead[end] - ahead[begin]) // 3))
    for _ in range(2):  # a heading can stand above another
        _take_headings(standing, owner, outline, is_heading, pieces["newlines"] > 1)
    return standing


def _runs(begins: Flags) -> tuple[Ints, Ints]:
    first = np.flatnonzero(begins)
    return first, np.append(first[1:], len(begins))


def _wrapped_paragraphs(
    owner: Ints, pieces: Array, outline: Ints, ahead: Ints
) -> tuple[Ints, Ints]:
    """Short ones whose lines are of one width, and so break in the middle of sentences."""
    begin, end = _runs(changes(owner, outline) | np.roll(pieces["newlines"] > 1, 1))
    fits = (end - begin >= WRAPPED_LINES) & (ahead[end] - ahead[begin] <= ELEMENT_SLACK)
    begin, end = (each[fits & (outline[begin] == Outline.PLAIN)] for each in (begin, end))
    lines, starts = pieces[ranges(begin, end - begin - 1)], starts_of(end - begin - 1)[:-1]
    width = lines["size"] * (lines["newlines"] > 0) * ~is_stamp(lines)
    least, most = (how.reduceat(width, starts) for how in (np.minimum, np.maximum))
    is_wrapped = (least >= np.maximum(NARROWEST_WRAP, 0.75 * most)) & ~is_stamp(pieces[end - 1])
    return begin[is_wrapped], end[is_wrapped]


def _pairs(owner: Ints, opens: Flags, closes: Flags) -> tuple[Ints, Ints]:
    """The pieces that open an element, and those that close them."""
    at = np.flatnonzero(opens | closes)
    depth = np.cumsum(np.where(opens[at], 1, -1)) + closes[at]
    at = at[np.lexsort((depth, owner[at]))]
    first, last = at[:-1], at[1:]
    is_pair = opens[first] & closes[last] & (owner[first] == owner[last]) & (first < last)
    return first[is_pair], last[is_pair]


def _bulk_standing(standing: Ints, ahead: Ints, begin: Ints, end: Ints, slack: Array | int) -> Ints:
    """For each range, the standing above which it has no more than `slack` characters."""
    first, behind = _runs(changes(standing))
    from_run = np.searchsorted(first, begin, "right") - 1
    counts = np.searchsorted(first, end) - from_run
    run, section = ranges(from_run, counts), owners(counts)
    run = run[np.lexsort((-standing[first[run]], section))]
    run_first, run_behind = first[run], behind[run]
    start, stop = np.maximum(run_first, begin[section]), np.minimum(run_behind, end[section])
    chars = ahead[stop] - ahead[start]
    fits = running(chars, starts_of(counts)) - chars <= np.broadcast_to(slack, len(begin))[section]
    of_run = standing[run_first]
    return reduced(np.minimum, section[fits], of_run[fits], len(begin), NEVER)


def _take_headings(
    standing: Array, owner: Ints, outline: Ints, is_heading: Flags, ends_paragraph: Flags
) -> None:
    """A heading goes with the text below it, unless more of its section stays behind."""
    first, behind = _runs(changes(owner, standing))
    above, goes_on = first - 1, np.append(owner, -1)[behind] == owner[first]
    follower = outline.take(behind, mode="clip")
    ends: Flags = ~goes_on | np.isin(follower, (Outline.OPENS, Outline.CLOSES))
    # In text that is laid out under headings, a section goes on past a blank line.
    is_laid_out = (np.bincount(owner, is_heading)[owner[above]] > 1) & ~changes(owner)[above]
    heads: Flags = ends | (ends_paragraph[behind - 1] & ~is_laid_out)
    heads &= (first > 0) & (owner[above] == owner[first])
    heads &= is_heading[above] & (standing[above] > standing[first])
    standing[above[heads]] = standing[first[heads]]
