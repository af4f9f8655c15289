"""Hash the rows of columns, and number the distinct ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from observer.model.traffic import Hashes, Ints

type Array = NDArray[Any]

_ODD = np.uint64(0x9E3779B97F4A7C15)


def mix(*columns: Array | int) -> Hashes:
    """One well-spread hash for each row of the columns."""
    mixed = np.zeros(np.broadcast(*columns).shape, np.uint64)
    for column in columns:
        mixed += np.asarray(column).astype(np.uint64, copy=False)
        mixed += np.uint64(1)
        mixed *= _ODD
        mixed ^= mixed >> np.uint64(32)
        mixed *= _ODD
    mixed ^= mixed >> np.uint64(29)
    return mixed


def factorize(*columns: Array) -> tuple[Ints, Ints]:
    """Number distinct rows by first appearance. Gives each row's number, and each one's first."""
    keys = columns[0] if len(columns) == 1 and columns[0].dtype == np.uint64 else mix(*columns)
    first = _first_equal(keys)
    firsts = np.flatnonzero(first == np.arange(len(first)))
    numbers = np.empty(len(first), np.int64)
    numbers[firsts] = np.arange(len(firsts))
    return numbers.take(first), firsts


def _first_equal(keys: Hashes) -> Ints:
    """For each row, the first with its key. A hash table takes half the time of a sort."""
    bits = len(keys).bit_length() + 1
    slot = ((keys * _ODD) >> np.uint64(64 - bits)).view(np.int64)
    table = np.empty(1 << bits, np.int32)
    table[slot[::-1]] = np.arange(len(keys), dtype=np.int32)[::-1]
    first = table.take(slot).astype(np.int64)
    if (clashes := np.flatnonzero(keys.take(first) != keys)).size:
        first[clashes] = clashes[_first_equal(mix(keys[clashes]))]
    return first
