"""Tables that have the layout of `observer.store.schema`, back into columns.

`calls` is always the SQL of a relation, in parentheses or by name. Several queries read it, so it
must have no join: only then does DuckDB return its rows in the same order each time.
"""

from typing import Any

import msgspec
import numpy as np
from duckdb import DuckDBPyConnection

from observer.model.arrays import (
    concatenate_blocks,
    distinct_blocks,
    names,
    renumber,
    starts_of,
    take_blocks,
)
from observer.model.columns import BLOCK_COLUMNS, CALL_COLUMNS, unordered_traffic
from observer.model.observation import PIECE, SECOND, SideCall
from observer.model.overlaps import CLUES, POLL, REST, Corrections, Sighting, settle
from observer.model.traffic import (
    HELD_BLOCKS,
    Blocks,
    Calls,
    Census,
    Hashes,
    Ints,
    Markers,
    Names,
    Traffic,
    Window,
)
from observer.store import sql

# Blocks are stored in order of number, so DuckDB can skip a gap as long as this unread.
_GAP_WORTH_SKIPPING = 100_000


def within(window: Window, accounts: frozenset[int] | None = None) -> str:
    """A condition on calls."""
    since, until = window.bounds()
    condition = f"started_at >= {int(since)} AND started_at < {int(until)}"
    if accounts is None:
        return condition
    listed = ", ".join(str(int(account)) for account in accounts)
    return f"{condition} AND list_contains([{listed}]::UBIGINT[], account)"


def held(db: DuckDBPyConnection, name: str, query: str) -> str:
    """A query's rows in a fixed order, which a join doesn't give."""
    db.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")
    return name


def read_traffic(db: DuckDBPyConnection, calls: str, block_offset: str = "") -> Traffic:
    """In stored order and without text. The column `block_offset` is added to block numbers."""
    flat = {name: kind for name, kind in CALL_COLUMNS.items() if name != "side_calls"}
    counts = ("block_count", "len(marker_positions)", "len(side_calls)")
    columns, (block_counts, marker_counts, side_counts) = _read(db, calls, flat, *counts)
    columns["sketch"] = np.fromiter(map(bytes, columns["sketch"]), object, len(block_counts))
    columns["side_calls"] = _side_calls(db, calls, side_counts)

    numbers = sql.column(db, f"SELECT unnest(blocks) FROM {calls}")
    if block_offset:
        numbers += np.repeat(sql.column(db, f"SELECT {block_offset} FROM {calls}"), block_counts)
    used, prompts = renumber(numbers)
    stored = _blocks(db, used)
    blocks, rows = distinct_blocks(stored)
    if blocks is not stored:
        prompts = rows[prompts]

    pairs = (
        f'(SELECT unnest(marker_positions) AS "position", unnest(marker_ttls) AS ttl FROM {calls})'
    )
    marked, _ = _read(db, pairs, {"position": Ints, "ttl": Names})
    markers = Markers(np.repeat(np.arange(len(marker_counts)), marker_counts), **marked)
    return Traffic(Calls(**columns), blocks, markers, prompts, starts_of(block_counts))


def read_census(db: DuckDBPyConnection, calls: str, corrections: Corrections) -> Census:
    db.register("hidden", {"id": corrections.hidden})
    found: dict[str, Any] = sql.columns(
        db,
        f"""SELECT min(started_at) AS first_at, max(started_at) AS last_at, provider, model,
                   account, count(*) AS calls,
                   sum(block_count + {HELD_BLOCKS} * (follows <> 0)::INT)::BIGINT AS blocks
            FROM {calls} ANTI JOIN hidden USING (id)
            GROUP BY floor(started_at / {60 * SECOND}), provider, model, account
            ORDER BY first_at, provider, model""",
    )
    coded: dict[str, Any] = {name: names(found[name].tolist()) for name in ("provider", "model")}
    return Census(**(found | coded))


def read_corrections(db: DuckDBPyConnection, calls: str) -> Corrections:
    poll = f"shape = {sql.literal(POLL)}"
    (possible,) = sql.row(db, f"SELECT min(origin) < max(origin) OR bool_or({poll}) FROM {calls}")
    if not possible:
        return Corrections()
    wanted = ", ".join(Sighting._fields)
    shared = [
        f"""hash({", ".join(clue)}) IN (
                SELECT hash({", ".join(clue)}) FROM {calls} WHERE {clue[0]} <> '' GROUP BY ALL
                HAVING min(hash(origin)) < max(hash(origin)) OR bool_or({poll}))"""
        for clue in CLUES
    ]
    shared.append(
        f"""session IN (
                SELECT session FROM {calls} WHERE session <> '' GROUP BY ALL
                HAVING min(origin) < max(origin) AND bool_or(origin = {sql.literal(REST)}))"""
    )
    db.execute(f"SELECT {wanted} FROM {calls} WHERE {poll} OR {' OR '.join(shared)}")
    return settle(map(Sighting._make, db.fetchall()))


def _read(
    db: DuckDBPyConnection, relation: str, kinds: dict[str, Any], *more: str
) -> tuple[dict[str, Any], list[Ints]]:
    """Text columns cross as hashes and become codes, so that no string is made for each row."""
    coded = [name for name, kind in kinds.items() if kind is Names]
    only = """CASE WHEN min(hash("{0}")) = max(hash("{0}")) THEN first("{0}") END"""
    found = sql.row(db, f"SELECT {', '.join(map(only.format, coded))} FROM {relation}")
    constant = {name: text for name, text in zip(coded, found, strict=True) if text is not None}
    selected = [f'"{name}"' for name in kinds if name not in coded]
    selected += [f'hash("{name}") AS "{name}"' for name in coded if name not in constant]
    selected += [f'{expression} AS "{expression}"' for expression in more]
    columns: dict[str, Any] = sql.columns(db, f"SELECT {', '.join(selected)} FROM {relation}")
    count = len(next(iter(columns.values())))
    for name in coded:
        if name in constant:
            columns[name] = Names(np.zeros(count, np.int32), [constant[name]])
        else:
            columns[name] = _named(db, f'SELECT DISTINCT "{name}" FROM {relation}', columns[name])
    return columns, [columns.pop(expression) for expression in more]


def _named(db: DuckDBPyConnection, distinct: str, hashes: Hashes) -> Names:
    known = sql.columns(db, f"SELECT text, hash(text) AS hash FROM ({distinct}) _(text) ORDER BY 2")
    by_hash = names(known["text"].tolist())
    return Names(by_hash.codes[np.searchsorted(known["hash"], hashes)], by_hash.values)


def _side_calls(db: DuckDBPyConnection, calls: str, counts: Ints) -> Any:
    column = np.empty(len(counts), object)
    column.fill(())
    if counts.any():
        found = sql.column(db, f"SELECT to_json(side_calls) FROM {calls} WHERE len(side_calls) > 0")
        decode = msgspec.json.Decoder(tuple[SideCall, ...]).decode
        column[counts > 0] = np.fromiter(map(decode, found), object)
    return column


def _blocks(db: DuckDBPyConnection, numbers: Ints) -> Blocks:
    if not len(numbers):
        return unordered_traffic(()).blocks
    gaps = np.flatnonzero(np.diff(numbers) > _GAP_WORTH_SKIPPING) + 1
    return concatenate_blocks([_nearby_blocks(db, run) for run in np.split(numbers, gaps)])


def _nearby_blocks(db: DuckDBPyConnection, numbers: Ints) -> Blocks:
    relation = f"(FROM blocks WHERE number BETWEEN {numbers[0]} AND {numbers[-1]})"
    if numbers[-1] - numbers[0] >= 2 * len(numbers):
        db.register("wanted", {"number": numbers})
        relation = held(db, "sparse", f"FROM {relation} SEMI JOIN wanted USING (number)")
    columns, (found, counts) = _read(db, relation, BLOCK_COLUMNS, "number", "piece_count")
    pieces = sql.column(db, f"SELECT unnest(pieces) FROM {relation}").view(PIECE)
    blocks = Blocks(**columns, pieces=pieces, piece_starts=starts_of(counts))
    if np.array_equal(found, numbers):
        return blocks
    order = np.argsort(found, kind="stable")
    return take_blocks(blocks, order[np.searchsorted(found[order], numbers)])
