"""Columns into tables that have the layout of `observer.store.schema`."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from observer.model.arrays import starts_of
from observer.model.columns import BLOCK_COLUMNS
from observer.model.traffic import Blocks, Ints, Names, Traffic
from observer.store import schema, sql


def insert_calls(db: DuckDBPyConnection, traffic: Traffic, numbers: Ints, **same: object) -> None:
    """`numbers` has the stored number of each block. `same` are extra, constant columns."""
    calls, markers = traffic.calls, traffic.markers
    marker_starts = starts_of(np.bincount(markers.call, minlength=len(calls))).tolist()
    positions, ttls = markers.position.tolist(), _array(markers.ttl).tolist()
    _insert(
        db,
        "calls",
        vars(calls)
        | {name: np.full(len(calls), value) for name, value in same.items() if value is not None}
        | {"block_count": np.diff(traffic.prompt_starts)}
        | {"blocks": _runs(numbers[traffic.prompts].astype(np.int32), traffic.prompt_starts)},
        side_calls=calls.side_calls,
        marker_positions=(positions[begin:end] for begin, end in pairwise(marker_starts)),
        marker_ttls=(ttls[begin:end] for begin, end in pairwise(marker_starts)),
    )


def insert_blocks(db: DuckDBPyConnection, blocks: Blocks, numbers: Ints) -> None:
    pieces = _runs(blocks.pieces.view("<u8"), blocks.piece_starts)
    flat = {name: getattr(blocks, name) for name in BLOCK_COLUMNS}
    counts = np.diff(blocks.piece_starts)
    _insert(db, "blocks", flat | {"number": numbers, "piece_count": counts, "pieces": pieces})


def _insert(db: DuckDBPyConnection, table: str, flat: dict[str, Any], **nested: Any) -> None:
    arrays = {name: _array(values) for name, values in flat.items()}
    arrays |= {name: _objects(map(_json, values)) for name, values in nested.items()}
    if not len(next(iter(arrays.values()))):
        return
    types = schema.STORE[table]
    casts = [
        f'"{name}"{"::JSON" if name in nested else ""}::{types[name]} AS "{name}"'
        for name in arrays
    ]
    db.register("incoming", arrays)
    db.execute(f"INSERT INTO {table} BY NAME SELECT {', '.join(casts)} FROM incoming")


def _array(column: Any) -> Any:
    if isinstance(column, Names):
        return _objects(map(sql.valid, column.values))[column.codes]
    if len(column) and isinstance(column[0], str):
        return _objects(map(sql.valid, column))
    return np.ascontiguousarray(column)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode() if value else "[]"


def _runs(values: NDArray[Any], starts: Ints) -> NDArray[Any]:
    return _objects(values[begin:end] for begin, end in pairwise(starts.tolist()))


def _objects(values: Iterable[Any]) -> NDArray[Any]:
    return np.fromiter(values, object)
