"""Observations to columns. The fields of `Calls` are the one description of what a call has."""

from array import array
from collections.abc import Iterable, Sequence
from dataclasses import fields
from itertools import batched, chain
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from observer.limits import MAX_NAME_CHARACTERS
from observer.model.arrays import (
    are_equal,
    concatenate,
    constant,
    distinct_blocks,
    in_order,
    names,
    starts_of,
)
from observer.model.bounds import BOUNDED_NAMES, shortened, with_few_pieces
from observer.model.numbering import factorize
from observer.model.observation import PIECE, Block, Marker, Observation, Usage
from observer.model.traffic import Blocks, Calls, Flags, Hashes, Ints, Markers, Names, Traffic

CALL_COLUMNS: dict[str, Any] = {field.name: field.type for field in fields(Calls)}
BLOCK_COLUMNS: dict[str, Any] = {
    field.name: field.type for field in fields(Blocks) if field.name in Block.__struct_fields__
}
del BLOCK_COLUMNS["pieces"], BLOCK_COLUMNS["text"]
USAGE_COLUMNS = Usage.__struct_fields__
DTYPES: dict[Any, Any] = {Hashes: np.uint64, Ints: np.int64, Flags: np.bool_}

_OWN_COLUMNS = [name for name in CALL_COLUMNS if name not in (*USAGE_COLUMNS, "measured", "id")]
_counts = attrgetter(*(name for name in _OWN_COLUMNS if CALL_COLUMNS[name] is Ints))
_HELD_AS_OBJECTS = 1024
_NO_USAGE = Usage()


def to_traffic(observations: Iterable[Observation]) -> Traffic:
    parts = [unordered_traffic(batch) for batch in batched(observations, _HELD_AS_OBJECTS)]
    traffic = concatenate(parts or [unordered_traffic(())])
    parts.clear()
    return in_order(traffic)


def make_storable(observation: Observation) -> None:
    """Raises OverflowError for a count that no column holds, which would spoil a whole batch."""
    observation.blocks = with_few_pieces(observation.blocks)
    for name in BOUNDED_NAMES:
        setattr(observation, name, shortened(getattr(observation, name)))
    usages = [observation.usage or _NO_USAGE, *(side.usage for side in observation.side_calls)]
    array("q", chain(_counts(observation), *map(astuple, usages)))
    array("q", [block.size for block in observation.blocks])


def unordered_traffic(observations: Sequence[Observation]) -> Traffic:
    field = _by_field(observations, Observation)
    prompts: Sequence[list[Block]] = field["blocks"]
    starts = starts_of(list(map(len, prompts)))
    sent = np.fromiter(chain.from_iterable(prompts), object, starts[-1])
    # Equal blocks are nearly always one object, and its address is the quickest thing to read.
    rows, firsts = factorize(np.frombuffer(sent.tobytes(), np.uint64))
    blocks, merged = distinct_blocks(_blocks(sent[firsts].tolist()))
    return Traffic(_calls(field), blocks, _markers(field["markers"]), merged[rows], starts)


def _calls(field: dict[str, Sequence[Any]]) -> Calls:
    for name in BOUNDED_NAMES:
        if max(map(len, field[name]), default=0) > MAX_NAME_CHARACTERS:
            field[name] = list(map(shortened, field[name]))
    usage = _by_field([each or _NO_USAGE for each in field["usage"]], Usage)
    return Calls(
        id=_column(field["id"], Hashes),  # a missing one is filled in later
        **{name: _call_column(field[name], CALL_COLUMNS[name]) for name in _OWN_COLUMNS},
        **{name: _call_column(usage[name], Ints) for name in USAGE_COLUMNS},
        measured=_column([each is not None for each in field["usage"]], Flags),
    )


def _blocks(blocks: Sequence[Block]) -> Blocks:
    field = _by_field(blocks, Block)
    return Blocks(
        **{name: _column(field[name], kind) for name, kind in BLOCK_COLUMNS.items()},
        pieces=np.frombuffer(b"".join(field["pieces"]), PIECE),
        piece_starts=starts_of(list(map(len, field["pieces"]))) // PIECE.itemsize,
        text={row: text for row, text in enumerate(field["text"]) if text is not None},
    )


def _markers(by_call: Sequence[tuple[Marker, ...]]) -> Markers:
    field = _by_field(list(chain.from_iterable(by_call)), Marker)
    call = np.repeat(np.arange(len(by_call)), _column(list(map(len, by_call)), Ints))
    position, ttl = _column(field["position"], Ints), _column(field["ttl"], Names)
    order = np.lexsort((position, call))
    return Markers(call, position[order], Names(ttl.codes[order], ttl.values))


def _by_field[T: Struct](records: Sequence[T], kind: type[T]) -> dict[str, Sequence[Any]]:
    fields = kind.__struct_fields__
    values = list(chain.from_iterable(map(astuple, records)))
    return {name: values[at :: len(fields)] for at, name in enumerate(fields)}


def _column(values: Sequence[Any], kind: Any) -> Any:
    if kind is Names:
        column = names(values)
        return Names(column.codes, [str(value) for value in column.values])  # enums become text
    return np.fromiter(values, DTYPES.get(kind, object), len(values))


def _call_column(values: Sequence[Any], kind: Any) -> Any:
    if kind is not Names and are_equal(values):
        return constant(_column(values[:1], kind), len(values))
    return _column(values, kind)
