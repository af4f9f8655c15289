"""The most that any order of the same words could read: each piece that was sent before, in time.

Time is cut into spans of the longest TTL. Of the calls that sent something within one span, only
the first and the last matter, so little is left to compare.
"""

import numpy as np

from observer.model.traffic import Flags, Floats, Hashes, Ints
from projections.arrays import Array, changes, gather, last_set, mix, owners, ranges, ratio, sums
from projections.pricing.rule_columns import LONG
from projections.prompts.pieces import piece_counts, pieces_of
from projections.replay.layout import Layout

WIDEST_SEAM = 4  # pieces
PARTS = 8  # of the pieces, compared one after another to bound the memory


def readable_in_any_order(layout: Layout, scope: Hashes) -> Floats:
    """Tokens, for each call."""
    prompts, prefixes, blocks = layout.prompts, layout.prefixes, layout.blocks
    time, ttl = prefixes.started_at, layout.rules.ttl[LONG]
    into_span = time % ttl
    inner = np.minimum(prefixes.deepest(into_span), prefixes.deepest_needed(ttl - into_span - 1))
    visits = prompts.between(np.maximum(inner + 1, prompts.first), prompts.last + 1)
    call, block = prompts.call[visits], prompts.block[visits]

    order, begins = gather(mix(scope[call], (time // ttl)[call], block))
    firsts = np.sort(order[begins])
    until: Ints = np.zeros(len(visits), np.int64)
    until[order[begins]] = call[order[np.roll(begins, -1)]]
    visits, call, block, until = (each[firsts] for each in (visits, call, block, until))

    is_cut = piece_counts(blocks, block) > 0
    is_new = np.ones(len(visits))
    uncut = np.flatnonzero(~is_cut)
    keys = mix(scope[call[uncut]], blocks.sorted_hash[block[uncut]])
    is_new[uncut] = ~_sent_in_time(keys, call[uncut], until[uncut], time, ttl)
    cut = np.flatnonzero(is_cut)
    pieces, counts = pieces_of(blocks, block[cut])
    owner = cut[owners(counts)]
    is_old, part_of = np.empty(len(pieces), bool), (pieces["hash"] % PARTS).astype(np.uint8)
    for part in range(PARTS):
        at = np.flatnonzero(part_of == part)
        calls = call[owner[at]]
        keys = mix(scope[calls] + pieces["hash"][at])
        is_old[at] = _sent_in_time(keys, calls, until[owner[at]], time, ttl)
    is_old[_seams(is_old, owner, pieces)] = True
    old, size = (sums(owner, pieces["size"] * it, len(visits)) for it in (is_old, 1))
    is_new[cut] = 1 - ratio(old, size)[cut]
    # JSON whose keys are in another order has other pieces, and the same words.
    twins = mix(scope[call[cut]], blocks.sorted_hash[block[cut]])
    is_new[cut] *= ~_sent_in_time(twins, call[cut], until[cut], time, ttl)

    folds = np.flatnonzero(block >= prompts.folds.first_row)  # as old as the turn behind them
    behind = np.minimum(folds + 1, len(visits) - 1)
    is_new[folds] = is_new[behind] * (visits[behind] == visits[folds] + 1)

    extent = layout.sizes.evidence.extent
    weight = extent[visits] - extent[visits - 1] * (visits > prompts.first[call])
    share = 1 - ratio(sums(call, weight * is_new, len(prompts)), extent[prompts.last])
    tokens = np.maximum(layout.tokens_at(prompts.last) * share, layout.reusable(LONG))
    return np.where(layout.rules.known & (tokens >= layout.rules.minimum), tokens, 0)


def _seams(is_old: Flags, owner: Ints, pieces: Array) -> Ints:
    """Pieces that may be new only because they span two old items of a list within one line."""
    edges = np.flatnonzero(changes(is_old))
    first, end = (each[~is_old[edges[1:-1]]] for each in (edges[1:-1], edges[2:]))
    is_seam = (end - first <= WIDEST_SEAM) & (owner[first - 1] == owner[end])
    is_seam &= (pieces["newlines"][first - 1] | pieces["newlines"][first]) == 0
    return ranges(first[is_seam], (end - first)[is_seam])


def _sent_in_time(keys: Hashes, call: Ints, until: Ints, time: Ints, ttl: Ints) -> Flags:
    """For uses in time order, each lasting `until` that call: did an earlier call's reach it?"""
    order, begins = gather(keys)
    repeated = np.flatnonzero(~begins | ~np.roll(begins, -1))
    order, begins = order[repeated], begins[repeated]
    call, found = call[order], np.zeros(len(keys), bool)
    # As rows of calls, so that a running maximum can start afresh for each key.
    floor = np.cumsum(begins) * (len(time) + 1)
    latest = np.maximum.accumulate(floor + until[order]) - floor
    before = last_set(begins | (call != np.roll(call, 1))) - 1
    in_time = time[call] - time[latest[before]] <= ttl[call]
    found[order] = (before >= last_set(begins)) & in_time
    return found
