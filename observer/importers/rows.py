"""Logs that are tables. Each row becomes a JSON record, for the same readers as any other."""

import codecs
import csv
import glob
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from observer.importers.content import CutShort
from observer.importers.records import MAX_RECORD_BYTES, Records, TooLong
from observer.tables.columns import BadCell, Column, Kind, key_of, tidy
from observer.tables.dates import read_times
from observer.tables.numbers import decimal_marks, read_numbers

SEPARATORS = ",;\t|"
HEADER_WITHIN = 50  # lines
ROWS_AT_ONCE = 200  # their cells settle each other's decimal mark, and order of day and month
SQLITE_MAGIC = b"SQLite format 3\0"
PARQUET_MAGIC = b"PAR1"
OFFLINE: dict[str, Any] = {"autoinstall_known_extensions": False, "temp_directory": ""}
NULLS = ("", "NULL", "null", "None", "\\N")
# A column's kind, by its name without punctuation.
KINDS = {
    Kind.TIME: re.compile(r"(start|end)time$"),
    Kind.COUNT: re.compile(
        r"tokens$|^(in|out)putusage$|tokencount.*(prompt|completion|read|write)$"
    ),
    Kind.NUMBER: re.compile(r"(spend|cost|costtotal)$"),
}


class Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]


def find_header(head: bytes, signs: Iterable[str]) -> Header | None:
    """The first line that has all the names in one of these."""
    wanted = [set(map(key_of, sign.split())) for sign in signs]
    for number, line in enumerate(head[:100_000].splitlines()[:HEADER_WITHIN], 1):
        for separator in SEPARATORS if b"{" not in line and b"\0" not in line else "":
            text = line.decode(errors="replace")
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
            if any(names <= set(map(key_of, cells)) for names in wanted):
                return Header(number, separator, cells)
    return None


def columns_named(names: Iterable[str]) -> list[Column]:
    return [
        Column(name, next((it for it in KINDS if KINDS[it].search(key_of(name))), Kind.TEXT))
        for name in names
    ]


def csv_rows(chunks: Iterable[bytes], header: Header, columns: Iterable[Column]) -> Records:
    """A cell that can't be read as its column's kind is left as text, for the reader to refuse."""
    keys = list(map(key_of, header.cells))
    places = {column: keys.index(column.keys[0]) for column in columns if column.keys[0] in keys}
    for rows in batched(_body(chunks, header), ROWS_AT_ONCE):
        cells = {column: [row[at] for _, row in rows] for column, at in places.items()}
        marks = decimal_marks(
            cell for column in cells if column.kind is Kind.NUMBER for cell in cells[column]
        )
        typed = [_typed(cells[column], column, marks, header.separator) for column in places]
        for (line, row), *values in zip(rows, *typed, strict=True):
            record = {column.name: value for column, value in zip(places, values, strict=True)}
            is_ragged = "".join(row[len(keys) :]).strip()
            yield line, b"," if is_ragged else msgspec.json.encode(record)


def _body(chunks: Iterable[bytes], header: Header) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_RECORD_BYTES)  # a cell can hold a whole request
    rows = csv.reader(_lines(chunks), delimiter=header.separator, skipinitialspace=True)
    line = 1
    try:
        for cells in rows:
            is_data = cells != header.cells and sum(bool(cell.strip()) for cell in cells) > 1
            if is_data and line > header.line:
                cells = ["" if cell.strip() in NULLS else cell for cell in cells]
                yield line, cells + [""] * (len(header.cells) - len(cells))
            line = rows.line_num + 1
    except csv.Error:
        raise CutShort("the table is damaged from here on; check its quotes") from None


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    rest = ""
    for text in codecs.iterdecode(chunks, "utf-8", "replace"):
        *lines, rest = io.StringIO(rest + text + "\0", newline="").readlines()
        yield from lines
        if len(rest := rest[:-1]) > MAX_RECORD_BYTES:
            raise TooLong
    yield rest


def _typed(cells: list[str], column: Column, marks: set[str], separator: str) -> list[Any]:
    if column.kind is Kind.TEXT:
        return [cell.strip() or None for cell in cells]
    with suppress(BadCell):
        if column.kind is Kind.TIME:
            return [at and at / 1e6 for at in read_times(list(map(tidy, cells)))]
        return read_numbers(list(map(tidy, cells)), column, marks, separator)
    if len(cells) == 1:
        return cells
    return [value for cell in cells for value in _typed([cell], column, marks, separator)]


def parquet_rows(path: Path) -> Records:
    import duckdb

    query = "SELECT to_json(each) FROM read_parquet(?, hive_partitioning = false) AS each"
    try:
        with duckdb.connect(config=OFFLINE) as db:
            db.execute("SET enable_progress_bar = false")
            db.execute(query, [glob.escape(str(path.resolve()))])
            for number, (text,) in enumerate(iter(db.fetchone, None), 1):
                yield number, text.encode()
    except duckdb.Error:  # its message may quote a cell
        raise CutShort("Parquet is damaged, zipped or piped; name the file as exported") from None


def sqlite_rows(path: Path, query: str) -> Records:
    """The query gives one column of JSON text."""
    import sqlite3

    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
            for number, (text,) in enumerate(db.execute(query), 1):
                yield number, text.encode()
    except sqlite3.Error as error:
        raise CutShort(f"the database can't be read: {error}") from None
