"""Tokens in every prefix. Reported counts pin some exactly, and weights interpolate between."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from observer.model.observation import Kind, Script
from observer.model.traffic import Blocks, Calls, Flags, Floats, Ints
from projections.arrays import (
    Array,
    best_rows,
    changes,
    factorize,
    owners,
    pick,
    ratio,
    reduced,
    running,
    starts_of,
    sums,
)
from projections.prompts.history import CHARS_PER_TOKEN
from projections.prompts.prefixes import Prefixes
from projections.prompts.visits import Prompts
from projections.prompts.weights import TYPICAL, Weights, summed

# A reported count outside these contradicts the sizes: a mock's, or a sum over several passes.
MOST_CHARS_PER_TOKEN = 12
MOST_TOKENS_PER_CHAR = 2.5
MOST_HIDDEN_TOKENS = 2500
WRITE_TOLERANCE, READ_TOLERANCE = 2.0, 1.2  # how far a cache count may be from the estimate
FEWEST_FITTED = 5
FIT_TOLERANCE = 0.15  # the standard error of a fitted head, over the tokens that follow it
UNEXPLAINED = 0.1  # of the mean total
FAR = 1e12
# Standard errors taken off a prefix whose size is in doubt, and off one that may not be cached.
ERRORS, ERRORS_AT_MINIMUM = 2, 3.5
# Text of an unknown script is taken as plain prose, if anything in its call is denser than this.
DENSE_CHARS_PER_TOKEN, PROSE_CHARS_PER_TOKEN = 3.5, 4.5

type Mixtures = Callable[[Ints, Ints, int], Floats]  # of visits, added up by their owners


@dataclass(frozen=True)
class Evidence:
    """What one arrangement of the prompts is sized from."""

    extent: Floats  # the weight of the prefix that ends at each visit
    mixtures: Mixtures
    weights: Weights
    workload: Ints  # by call, as are the rest
    end: Floats  # tokens
    trusted: Flags  # its reported count agrees with its size
    opens: Flags  # it starts a conversation
    minimum: Ints  # the fewest tokens that its model caches


@dataclass(frozen=True)
class Sizes:
    tokens: Floats  # in the prefix that ends at each visit
    pinned: Flags  # by a reported count
    total: Floats  # each call's billed input, or an estimate if it is unmeasured
    scale: Floats  # under 1 where the bill is smaller than the prompt's size allows
    evidence: Evidence


def estimate_sizes(
    prefixes: Prefixes,
    blocks: Blocks,
    calls: Calls,
    workload: Ints,
    minimum: Ints,
    opens: Flags,
    last_mark: Ints,
    read_mark: Ints,
) -> Sizes:
    """`last_mark` is where a call's reads and writes end, and `read_mark` where its reads do."""
    prompts = prefixes.prompts
    billed = calls.input_tokens.astype(np.float64)
    reported = np.where(calls.prompt_tokens > 0, calls.prompt_tokens, billed)
    size = np.add.reduceat(prompts.size, prompts.first, dtype=np.int64)
    is_sized = prompts.count((prompts.kind == Kind.MEDIA) | _unsized(prompts).astype(bool)) == 0
    fits = (reported * MOST_CHARS_PER_TOKEN >= size) & (
        reported <= size * MOST_TOKENS_PER_CHAR + MOST_HIDDEN_TOKENS
    )
    trusted = calls.measured & (reported > 0) & (fits | ~is_sized)
    weights = Weights.of(prompts, blocks, reported, trusted & fits, workload)
    extent = _extents(prompts, weights.density[prompts.block], reported)
    whole = extent[prompts.last]

    pins = np.zeros(prefixes.nodes)
    for mark, count, tolerance in (
        (read_mark, calls.cache_read, READ_TOLERANCE),
        (last_mark, calls.cache_read + calls.cache_write, WRITE_TOLERANCE),
    ):
        off = ratio(count * whole, pick(extent, mark) * reported)
        agrees = trusted & (count <= reported) & (off < tolerance) & (off > 1 / tolerance)
        pins[prefixes.node[mark[agrees]]] = count[agrees]
    pins[prefixes.node[prompts.last[trusted]]] = reported[trusted]

    end = reported
    if not trusted.all():
        deepest = prompts.last_where((pins > 0)[prefixes.node])
        known = pins[prefixes.node[deepest]] * (deepest >= 0)
        end = np.where(trusted, reported, known + (whole - pick(extent, deepest)) / CHARS_PER_TOKEN)

    def mixtures(visits: Ints, owner: Ints, count: int) -> Floats:
        block = prompts.block[visits]
        kept = ratio(prompts.size[visits], blocks.size[block])
        return summed(weights.of_blocks, block, owner, count, kept)

    evidence = Evidence(extent, mixtures, weights, workload, end, trusted, opens, minimum)
    total = np.where(calls.measured, billed, end)
    scale = np.minimum(ratio(total, end, 1), 1)
    return Sizes(*interpolated(prefixes, pins, evidence), total, scale, evidence)


def _unsized(prompts: Prompts) -> Ints:
    unsized: Ints = ((prompts.kind == Kind.OPAQUE) & (prompts.size == 0)).astype(np.int32)
    unsized[prompts.folded] = prompts.of_folds(prompts.folds.unsized)
    return unsized


def _extents(prompts: Prompts, density: Array, tokens: Floats) -> Floats:
    """Blocks of unknown size share whatever the call's tokens leave over."""
    weights = np.maximum(prompts.size * density, 1e-3, dtype=np.float64)
    unsized = _unsized(prompts)
    if (visits := np.flatnonzero(unsized)).size:
        known, counts = (np.add.reduceat(each, prompts.first) for each in (weights, unsized))
        share = np.maximum(ratio(np.maximum(tokens * CHARS_PER_TOKEN - known, 1), counts), 1)
        weights[visits] = prompts.size[visits] + unsized[visits] * share[prompts.call[visits]]
    return running(weights, prompts.starts, out=weights)


class _Knots:
    """The visits whose tokens are settled, and straight lines between them."""

    def __init__(self, prefixes: Prefixes, pins: Floats, evidence: Evidence) -> None:
        self.prompts = prompts = prefixes.prompts
        self.extent, self.is_knot = evidence.extent, (pins > 0)[prefixes.node]
        self.is_knot[prompts.last] = True
        self.at = np.flatnonzero(self.is_knot)
        call = prompts.call[self.at]
        tokens = np.where(self.at == prompts.last[call], np.inf, pins[prefixes.node[self.at]])
        self.tokens = np.minimum(tokens, evidence.end[call])

    def around(self, visits: Ints) -> tuple[Ints, Ints, Floats, Floats, Floats]:
        """The visits between two knots, the tokens ahead of them and in them, and the share of
        those up to each given visit."""
        right, first = (
            np.searchsorted(self.at, visits),
            self.prompts.first[self.prompts.call[visits]],
        )
        left = self.at[right - 1]
        opened = (right > 0) & (left >= first)
        from_extent, ahead = self.extent[left] * opened, self.tokens[right - 1] * opened
        share = ratio(self.extent[visits] - from_extent, self.extent[self.at[right]] - from_extent)
        within = np.maximum(self.tokens[right] - ahead, 0)
        return np.where(opened, left + 1, first), self.at[right] + 1, ahead, within, share


def interpolated(prefixes: Prefixes, pins: Floats, evidence: Evidence) -> tuple[Floats, Flags]:
    """Each visit's tokens, and whether it was pinned. `pins` is by node, and is used up."""
    prompts, node, end = prefixes.prompts, prefixes.node, evidence.end
    pinned = (pins > 0)[node]
    _pin_forks(prefixes, pins, evidence)
    knots = _Knots(prefixes, pins, evidence)

    # The call that ends soonest after a prefix says most about its size, so all take its estimate.
    # That is the first to send it, or one that opens a conversation.
    tells = np.append(~evidence.trusted, True)[prefixes.earlier] | prompts.spread(evidence.opens)
    between = np.flatnonzero(tells & ~knots.is_knot)
    _, _, ahead, within, share = knots.around(between)
    whole = evidence.extent[prompts.last] + ~evidence.trusted * FAR
    beyond, nodes = whole[prompts.call[between]] - evidence.extent[between], node[between]
    nearest = beyond == reduced(np.minimum, nodes, beyond, prefixes.nodes, np.inf)[nodes]
    pins[nodes[nearest]] = (ahead + share * within)[nearest]
    ends = node[prompts.last]
    pins[ends] = np.where(pins[ends] > 0, pins[ends], end)

    tokens = np.round(pins, 3)[node]
    tokens[prompts.last] = np.round(end, 3)
    # Counts from different calls can disagree, but a longer prefix is never smaller.
    falls = np.flatnonzero(tokens[1:] < tokens[:-1])
    if (calls := prompts.call[falls[prompts.call[falls] == prompts.call[falls + 1]]]).size:
        calls = calls[changes(calls)]
        visits = prompts.between(prompts.first[calls], prompts.last[calls] + 1)
        offset = np.repeat(starts_of(np.ceil(end[calls]))[:-1], prompts.lengths[calls])
        capped = np.minimum(tokens[visits], end[prompts.call[visits]])
        tokens[visits] = np.round(np.maximum.accumulate(capped + offset) - offset, 3)
    return tokens, pinned


def _pin_forks(prefixes: Prefixes, pins: Floats, evidence: Evidence) -> None:
    """Size the prefixes at which calls part ways. Reads end there, so doubt counts against them."""
    prompts, fork, extent = prefixes.prompts, prefixes.deepest_ever, evidence.extent
    calls = np.flatnonzero(evidence.trusted & (fork >= 0) & (fork < prompts.last))
    calls = calls[pins[prefixes.node[fork[calls]]] == 0]
    if not calls.size:
        return
    head, firsts = factorize(prefixes.node[fork[calls]])
    tail = extent[prompts.last[calls]] - extent[fork[calls]]
    # The call that sent it before may end sooner after it, as a turn with a passing reminder does.
    sender = prefixes.earlier[fork[calls]]
    theirs: Ints = prompts.same_place(fork[calls], sender)
    tells: Flags = evidence.trusted[sender] & (prefixes.node[theirs] == prefixes.node[fork[calls]])
    visits: Ints = np.append(fork[calls], theirs[tells])
    tails: Floats = extent[prompts.last[prompts.call[visits]]] - extent[visits]
    shortest = visits[best_rows(np.append(head, head[tells]), -tails, len(firsts))]
    tokens, usual = _cautious(_Knots(prefixes, pins, evidence), shortest, evidence)

    opens = evidence.opens[calls]
    low, high = _fitted(head[opens], tail[opens], evidence.end[calls[opens]], usual)
    pins[prefixes.node[shortest]] = np.maximum(np.clip(tokens, low, high), 1e-3)


def _cautious(knots: _Knots, visits: Ints, evidence: Evidence) -> tuple[Floats, Floats]:
    """Each prefix's tokens at the low end of the doubt, and at the usual rate of each script."""
    begin, end, ahead, within, share = knots.around(visits)
    part, rest = (
        evidence.mixtures(knots.prompts.between(first, last), owners(last - first), len(visits))
        for first, last in ((begin, visits + 1), (visits + 1, end))
    )
    call = knots.prompts.call[visits]
    error = evidence.weights.share_error(part, part + rest, evidence.workload[call])
    tokens = within * np.maximum(share - ERRORS * error, 0)
    short = np.maximum(evidence.minimum[call] - 1 - ahead, 0)
    may_be_short = (short > 0) & (within * (share - ERRORS_AT_MINIMUM * error) < short)
    tokens = np.where(may_be_short, np.minimum(tokens, short), tokens)

    chars, rest_chars = part.sum(axis=1), rest.sum(axis=1)
    is_unknown = (part + rest)[:, Script.UNKNOWN] > 0
    is_unknown &= within * DENSE_CHARS_PER_TOKEN > chars + rest_chars
    least = np.maximum(chars / PROSE_CHARS_PER_TOKEN, within - rest_chars * MOST_TOKENS_PER_CHAR)
    cautious: Floats = ahead + np.where(is_unknown, np.minimum(tokens, least), tokens)
    return cautious, ahead + part @ TYPICAL


def _fitted(head: Ints, tail: Floats, total: Floats, usual: Floats) -> tuple[Floats, Floats]:
    """Bounds on each shared head, where the calls' totals give it away.

    Over many calls, the total is a line in the weight of the tail, and the head is its intercept.
    """
    heads = len(usual)
    count = np.bincount(head, minlength=heads)
    mean_tail, mean_total = (ratio(sums(head, values, heads), count) for values in (tail, total))
    x, y = tail - mean_tail[head], total - mean_total[head]
    xx, xy, yy = (sums(head, values, heads) for values in (x * x, x * y, y * y))
    slope = ratio(xy, xx)
    variance = np.maximum(ratio(yy - slope * xy, count - 2), 1)
    error = np.sqrt(variance * (ratio(count * 0 + 1, count) + ratio(mean_tail**2, xx, FAR)))
    intercept = mean_total - slope * mean_tail
    sure = (count >= FEWEST_FITTED) & (error < FIT_TOLERANCE * slope * mean_tail)
    sure &= (intercept * MOST_CHARS_PER_TOKEN > usual * CHARS_PER_TOKEN) & (
        slope < MOST_TOKENS_PER_CHAR
    )
    # Totals that the sizes don't explain hold text that we can't see, from a file or a search.
    unseen = (count >= FEWEST_FITTED) & (np.sqrt(variance) > UNEXPLAINED * mean_total)
    most = np.where(unseen, usual, np.inf)
    return np.where(sure, intercept - ERRORS * error, 0), np.where(sure, intercept, most)
