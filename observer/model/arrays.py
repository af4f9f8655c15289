"""Selecting, joining and ordering the rows of `Traffic`."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from observer.model.numbering import Array, factorize
from observer.model.traffic import Blocks, Calls, Ints, Markers, Names, Traffic

_NOT_ONE_A_BLOCK = ("pieces", "piece_starts", "text")
_ONE_A_BLOCK = tuple(each.name for each in fields(Blocks) if each.name not in _NOT_ONE_A_BLOCK)
_ONE_A_CALL = tuple(field.name for field in fields(Calls))


def are_equal(values: Sequence[Any]) -> bool:
    return len(values) > 1 and values[0] == values[-1] and values.count(values[0]) == len(values)


def names(texts: Sequence[str]) -> Names:
    values = [texts[0]] if are_equal(texts) else sorted(set(texts))
    if len(values) == 1:
        return Names(constant(np.zeros(1, np.int32), len(texts)), values)
    codes = {value: code for code, value in enumerate(values)}
    return Names(np.fromiter(map(codes.__getitem__, texts), np.int32, len(texts)), values)


def constant(column: Array, count: int) -> Array:
    """A read-only column of its first value, which takes no memory. Most columns never vary."""
    return np.broadcast_to(column[:1].copy(), count)


def _is_constant(column: Array) -> bool:
    return column.strides == (0,) and len(column) > 0


def starts_of(lengths: NDArray[Any] | Sequence[int]) -> Ints:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def take_runs[T: np.generic](
    values: NDArray[T], starts: Ints, rows: Ints
) -> tuple[NDArray[T], Ints]:
    """The runs `values[starts[row] : starts[row + 1]]` end to end, and where each now starts."""
    lengths = starts[rows + 1] - starts[rows]
    new_starts = starts_of(lengths)
    taken = np.empty(new_starts[-1], values.dtype)
    # In steps, because an index for every value at once would be larger than the values.
    for first in range(0, len(rows), step := 2048):
        last = min(first + step, len(rows))
        begin, end = new_starts[first], new_starts[last]
        index = np.repeat(starts[rows[first:last]] - new_starts[first:last], lengths[first:last])
        index += np.arange(begin, end)
        values.take(index, out=taken[begin:end], mode="clip")
    return taken, new_starts


def renumber(numbers: Ints) -> tuple[Ints, Ints]:
    """`np.unique(numbers, return_inverse=True)` for small natural numbers, without a sort."""
    size = int(numbers.max(initial=-1)) + 1
    seen = np.zeros(size, np.bool_)
    seen[numbers] = True
    used = np.flatnonzero(seen)
    if len(used) == size:
        return used, numbers
    rank = np.zeros(size, np.int32)
    rank[used] = np.arange(len(used))
    return used, rank[numbers]


def fullest_rows(calls: Calls) -> Ints:
    """One row for each id, in order: the first of those with the most output."""
    if np.diff(np.sort(calls.id)).all():
        return np.arange(len(calls))
    order = np.argsort(-calls.output, kind="stable")
    return np.sort(order[np.unique(calls.id[order], return_index=True)[1]])


def take_calls(calls: Calls, rows: Ints) -> Calls:
    return Calls(**{name: _take(getattr(calls, name), rows) for name in _ONE_A_CALL})


def take_blocks(blocks: Blocks, rows: Ints) -> Blocks:
    pieces, piece_starts = take_runs(blocks.pieces, blocks.piece_starts, rows)
    old_rows = enumerate(rows.tolist() if blocks.text else ())
    return Blocks(
        **{name: _take(getattr(blocks, name), rows) for name in _ONE_A_BLOCK},
        pieces=pieces,
        piece_starts=piece_starts,
        text={new: blocks.text[old] for new, old in old_rows if old in blocks.text},
    )


def take(traffic: Traffic, rows: Ints) -> Traffic:
    """Those calls in that order, with only the blocks that they use."""
    if np.array_equal(rows, np.arange(len(traffic.calls))):
        return traffic
    prompts, prompt_starts = take_runs(traffic.prompts, traffic.prompt_starts, rows)
    blocks = traffic.blocks
    if len(rows) < len(traffic.calls):
        used, prompts = renumber(prompts)
        blocks = take_blocks(blocks, used)
    old = traffic.markers
    old_starts = starts_of(np.bincount(old.call, minlength=len(traffic.calls)))
    kept, starts = take_runs(np.arange(len(old.call)), old_starts, rows)
    call = np.repeat(np.arange(len(rows)), np.diff(starts))
    markers = Markers(call, old.position[kept], _take(old.ttl, kept))
    return Traffic(take_calls(traffic.calls, rows), blocks, markers, prompts, prompt_starts)


def in_order(traffic: Traffic) -> Traffic:
    """In the order that `Traffic` promises. Remaining ties go by usage, then stay as they are."""
    calls = traffic.calls
    order = np.argsort(calls.started_at, kind="stable")
    same = np.diff(calls.started_at[order]) == 0
    if same.any():
        places = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        tied = order[places]
        keys = (
            calls.started_at[tied],
            np.diff(traffic.prompt_starts)[tied],
            names(calls.response_id[tied].tolist()).codes,
            calls.cache_read[tied],
        )
        order[places] = tied[np.lexsort(keys[::-1])]
    return take(traffic, order)


def concatenate(parts: Sequence[Traffic]) -> Traffic:
    """The calls of one part after another, with each block once."""
    if len(parts) == 1:
        return parts[0]
    call_offsets = starts_of([len(part.calls) for part in parts]).tolist()
    block_offsets = starts_of([len(part.blocks.hash) for part in parts]).tolist()
    blocks, rows = distinct_blocks(concatenate_blocks([part.blocks for part in parts]))
    return Traffic(
        Calls(**_join_columns([part.calls for part in parts], _ONE_A_CALL)),
        blocks,
        Markers(
            _join([part.markers.call + call_offsets[at] for at, part in enumerate(parts)]),
            **_join_columns([part.markers for part in parts], ("position", "ttl")),
        ),
        _join([rows[part.prompts + block_offsets[at]] for at, part in enumerate(parts)]),
        starts_of(_join([np.diff(part.prompt_starts) for part in parts])),
    )


def concatenate_blocks(parts: Sequence[Blocks]) -> Blocks:
    if len(parts) == 1:
        return parts[0]
    offsets = starts_of([len(part.hash) for part in parts]).tolist()
    return Blocks(
        **_join_columns(parts, (*_ONE_A_BLOCK, "pieces")),
        piece_starts=starts_of(_join([np.diff(part.piece_starts) for part in parts])),
        text={
            offsets[at] + row: text
            for at, part in enumerate(parts)
            for row, text in part.text.items()
        },
    )


def distinct_blocks(blocks: Blocks) -> tuple[Blocks, Ints]:
    """Each block once, in order of first appearance, and the new row of every old one."""
    numbers, kept = factorize(blocks.hash)
    rows: Ints = numbers.astype(np.int32)
    if len(kept) == len(rows):
        return blocks, rows
    distinct = take_blocks(blocks, kept)
    np.bitwise_or.at(distinct.traits, rows, blocks.traits)
    distinct.text.update((int(rows[old]), text) for old, text in blocks.text.items())
    return distinct, rows


def _take(column: Any, rows: Ints) -> Any:
    if not isinstance(column, Names):
        return constant(column, len(rows)) if _is_constant(column) else column[rows]
    if len(column.values) == 1 and len(rows):
        return Names(constant(column.codes, len(rows)), column.values)
    used, codes = renumber(column.codes[rows])
    return Names(codes, [column.values[code] for code in used.tolist()])


def _join_columns(tables: Sequence[object], columns: Sequence[str]) -> dict[str, Any]:
    return {name: _join([getattr(table, name) for table in tables]) for name in columns}


def _join(parts: Sequence[Any]) -> Any:
    if not isinstance(parts[0], Names):
        if all(_is_constant(part) and part[0] == parts[0][0] for part in parts):
            return constant(parts[0], sum(map(len, parts)))
        return np.concatenate(parts)
    joined = names([value for part in parts for value in part.values])
    if len(joined.values) == 1:
        return Names(constant(joined.codes, sum(len(part.codes) for part in parts)), joined.values)
    offsets = starts_of([len(part.values) for part in parts])
    codes = [joined.codes[offsets[at] + part.codes] for at, part in enumerate(parts)]
    return Names(np.concatenate(codes), joined.values)
