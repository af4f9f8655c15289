"""Grouping and ragged lists on numpy arrays.

No result depends on the order of hash values, since those change with the fingerprint key.
"""

import numpy as np

from observer.model.arrays import starts_of as starts_of
from observer.model.numbering import Array as Array
from observer.model.numbering import factorize as factorize
from observer.model.numbering import mix as mix
from observer.model.traffic import Flags, Floats, Hashes, Ints

NEVER = np.iinfo(np.int64).max // 4
_STEP = 0xD1342543DE82EF93  # from one position's weight to the next
_STEP_BACK = pow(_STEP, -1, 1 << 64)


def placed(hashes: Hashes, positions: Ints) -> Hashes:
    """Terms whose sum depends on their order, so that a running sum hashes each prefix."""
    weights: Array = np.full(positions.max(initial=0) + 1, _STEP, np.uint64).cumprod()
    terms: Hashes = weights.take(positions)
    terms *= hashes
    return terms


def unplaced(terms: Hashes, positions: Ints) -> Hashes:
    """The hashes that `placed` would turn into these terms."""
    weights: Array = np.full(positions.max(initial=0) + 1, _STEP_BACK, np.uint64).cumprod()
    hashes: Hashes = weights.take(positions) * terms
    return hashes


def shifted(hashes: Hashes, places: Ints) -> Hashes:
    """The hashes of runs, as terms of a longer run in which each starts at that place."""
    return placed(hashes, places) * np.uint64(_STEP_BACK)


def appended(run: int, last: int) -> int:
    """One hash for a run and one more. Placed where the last would be, it is the sum of theirs."""
    return (run * _STEP_BACK + last) % (1 << 64)


def owners(lengths: Array) -> Ints:
    return np.repeat(np.arange(len(lengths)), lengths)


def ranges(firsts: Array, lengths: Array) -> Ints:
    """The ranges first, first + 1, ... of each length, joined."""
    starts = starts_of(lengths)
    joined: Ints = np.repeat(firsts - starts[:-1], lengths)
    joined += np.arange(starts[-1])
    return joined


def running(values: Array, starts: Ints, out: Array | None = None) -> Array:
    """Running sums that begin again at each start."""
    total = np.cumsum(values, out=out)
    before = pick(total, starts[:-1] - 1)
    total -= np.repeat(before, np.diff(starts))
    return total


def sums(groups: Ints, values: Array, count: int) -> Floats:
    if len(groups) > 1000 and count * 32 < len(groups):
        # Adding to one cell again and again is slow, so each run is added up first.
        is_new = groups[1:] != groups[:-1]
        if np.count_nonzero(is_new) * 16 < len(groups):
            firsts = np.append(0, is_new.nonzero()[0] + 1)
            groups, values = groups[firsts], np.add.reduceat(values, firsts, dtype=np.float64)
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def reduced(how: np.ufunc, groups: Ints, values: Array, count: int, initial: float) -> Array:
    result = np.full(count, initial, values.dtype)
    how.at(result, groups, values)
    return result


def hash_sums(groups: Ints, hashes: Hashes, count: int) -> Hashes:
    return reduced(np.add, groups, hashes, count, 0)


def best_rows(groups: Ints, scores: Array, count: int) -> Ints:
    """Each group's first row with its highest score, or -1 where it has no rows."""
    top = reduced(np.maximum, groups, scores.astype(np.float64), count, -np.inf)
    rows = np.flatnonzero(scores == top[groups])[::-1]
    best = np.full(count, -1)
    best[groups[rows]] = rows
    return best


def pick(values: Array, rows: Ints, missing: float = 0) -> Array:
    """`values[rows]`, with `missing` where a row is -1."""
    if not len(values):
        return np.full(len(rows), missing, values.dtype)
    picked: Array = values.take(rows)
    np.putmask(picked, rows < 0, values.dtype.type(missing))
    return picked


def ratio(above: Array, below: Array, missing: float = 0.0) -> Floats:
    out = np.full(np.broadcast(above, below).shape, missing, np.float64)
    np.divide(above, below, out=out, where=below != 0)
    return out


def changes(*columns: Array) -> Flags:
    """The first row, and each row that differs from the one before."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def last_set(flags: Flags) -> Ints:
    """For each row, the nearest row at or before it whose flag is set, or -1."""
    return np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1))


def gather(keys: Hashes) -> tuple[Ints, Flags]:
    """Rows in an order that brings equal keys together, earliest first; and where each begins."""
    # Sorting the row numbers inside the keys is several times quicker than a stable argsort.
    low = np.uint64((1 << len(keys).bit_length()) - 1)
    packed = keys & ~low
    packed |= np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    order = (packed & low).view(np.int64)
    begins = changes(keys[order])
    packed |= low
    if (clashes := packed[begins & ~changes(packed)]).size:
        tangled = np.flatnonzero(np.isin(packed, clashes))
        rows = order[tangled]
        order[tangled] = rows[np.argsort(keys[rows], kind="stable")]
        begins = changes(keys[order])
    return order, begins


def varies(group: Ints, values: Array) -> Flags:
    """For each row, whether its group holds more than one value."""
    sample = np.zeros(int(group.max(initial=-1)) + 1, values.dtype)
    sample[group] = values
    differs = np.zeros(len(sample), bool)
    differs[group[values != sample[group]]] = True
    return differs[group]


def previous(*columns: Array) -> Ints:
    """For each row, the latest earlier row that equals it, or -1."""
    order, begins = gather(mix(*columns))
    earlier = np.empty(len(order), np.int64)
    earlier[order] = np.where(begins, -1, np.roll(order, 1))
    return earlier


def latest_offer(offers: Hashes, offered_by: Ints, asks: Hashes, asked_by: Ints) -> Ints:
    """For each ask, the latest call before its own that offered the same key, or -1."""
    calls = np.concatenate((asked_by, offered_by))
    by_time = np.argsort(calls, kind="stable")
    order, begins = gather(mix(np.concatenate((asks, offers)))[by_time])
    rows = by_time[order]
    offer = last_set(rows >= len(asks))
    found = np.empty(len(rows), np.int64)
    is_same_key, by_call = offer >= last_set(begins), calls[rows]
    latest = np.where(is_same_key, by_call[offer], -1)
    found[rows] = latest
    return found[: len(asks)]


def spread_evenly(rows: Ints, group: Ints, most: int) -> Ints:
    """Of these rising rows, up to `most` from each group at even steps, group by group."""
    rows = rows[np.argsort(group[rows], kind="stable")]
    counts = np.bincount(group[rows])
    taken = np.minimum(counts, most)
    nth, own = ranges(np.zeros_like(taken), taken), owners(taken)
    at = starts_of(counts)[own] + nth * counts[own] // taken[own]
    sample: Ints = rows[at]
    return sample


def roots(parents: Ints) -> Ints:
    """Each row's first ancestor, where -1 means no parent."""
    root = np.where(parents < 0, np.arange(len(parents)), parents)
    while not np.array_equal(higher := root[root], root):
        root = higher
    return root


def components(pairs: Ints, count: int) -> Ints:
    """Number the connected sets of rows, by first appearance."""
    root: Ints = np.arange(count)
    while ((ends := root[pairs])[:, 0] != ends[:, 1]).any():
        np.minimum.at(root, ends.max(axis=1), ends.min(axis=1))
        root = roots(root)
    return factorize(root)[0]
