"""Reading a table's wanted columns. A cell in doubt is refused by line, value and fix."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from observer.errors import UserError
from observer.tables.columns import BadCell, Column, Kind, key_of, tidy
from observer.tables.dates import read_times
from observer.tables.numbers import decimal_marks, read_numbers
from observer.tables.sheets import Expand, Sheet, is_total, read_sheet


@dataclass(frozen=True)
class Table:
    path: Path
    lines: list[int]  # where each row begins
    columns: dict[str, list[Any]]  # None for an empty cell, or a missing optional column

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, name: str) -> list[Any]:
        return self.columns[name]

    def rows(self) -> Iterator[dict[str, Any]]:
        for values in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, values, strict=True))


def read_table(path: Path, columns: Sequence[Column]) -> Table:
    return read_one_of(path, {"": columns})[1]


def read_one_of(
    path: Path, layouts: Mapping[str, Sequence[Column]], expand: Expand = lambda record: [record]
) -> tuple[str, Table]:
    """The first layout that the file fits, and its table. `expand` makes rows of a JSON object."""
    wanted = {key for columns in layouts.values() for column in columns for key in column.keys}
    sheet = read_sheet(path, wanted, expand)
    keys = [key_of(name) for name in sheet.header]

    def missing(layout: str) -> list[str]:
        required = (column for column in layouts[layout] if not column.optional)
        return [column.name for column in required if set(column.keys).isdisjoint(keys)]

    def present(layout: str) -> int:
        return sum(not set(column.keys).isdisjoint(keys) for column in layouts[layout])

    for layout, columns in layouts.items():
        if not missing(layout):
            return layout, _typed(path, sheet, keys, columns)
    nearest = max(layouts, key=present)
    if len(layouts) > 1 and present(nearest) < 3:
        raise UserError(
            f"{path} is of no known format. Give one of these, with the column names that it was "
            f"exported with: {', '.join(layouts)}."
        )
    kind = f", which {nearest} needs" if nearest else ""
    raise UserError(
        f"{path} has no column {', '.join(missing(nearest))}{kind}; add it under that name."
    )


def _typed(path: Path, sheet: Sheet, keys: list[str], columns: Sequence[Column]) -> Table:
    places = {}
    for column in columns:
        if key := next((key for key in column.keys if key in keys), None):
            if keys.count(key) > 1:
                raise UserError(f"{path} has two columns named {column.name}; remove one.")
            places[column] = keys.index(key)
    lines, cells = _data_rows(sheet, places)
    if not lines:
        raise UserError(f"{path} has a header but no rows; check the period that it covers.")
    numeric = [column for column in cells if column.kind in (Kind.NUMBER, Kind.COUNT)]
    marks = decimal_marks(cell for column in numeric for cell in cells[column])
    values: dict[str, list[Any]] = {column.name: [None] * len(lines) for column in columns}
    for column, texts in cells.items():
        try:
            values[column.name] = _values(texts, column, marks, sheet.separator)
        except BadCell as bad:
            shown = f" {texts[bad.row][:40]!r}" if texts[bad.row] else ""
            raise UserError(f"{path}, line {lines[bad.row]}: {column.name}{shown} {bad}.") from None
    return Table(path, lines, values)


def _data_rows(
    sheet: Sheet, places: dict[Column, int]
) -> tuple[list[int], dict[Column, list[str]]]:
    """Leave out a row of units under the header, and rows of totals."""
    typed = [at for column, at in places.items() if column.kind is not Kind.TEXT]
    times = [at for column, at in places.items() if column.kind is Kind.TIME] or typed[:1]
    has_digit = re.compile(r"\d").search
    lines: list[int] = []
    columns: list[list[str]] = [[] for _ in places]
    for line, row in sheet.rows:
        if sheet.separator and times and not has_digit(row[times[0]]):
            is_units = not lines and not any(has_digit(row[at]) for at in typed)
            if is_units or is_total(row):
                continue
        lines.append(line)
        for cells, at in zip(columns, places.values(), strict=True):
            cells.append(tidy(row[at]))
    return lines, dict(zip(places, columns, strict=True))


def _values(cells: list[str], column: Column, marks: set[str], separator: str) -> list[Any]:
    if "" in cells and not (column.optional or column.may_be_empty):
        raise BadCell(cells.index(""), "is empty; fill it in, or remove the row")
    if column.kind is Kind.TIME:
        return read_times(cells)
    if column.kind is not Kind.TEXT:
        return read_numbers(cells, column, marks, separator)
    if not column.choices:
        return [cell or None for cell in cells]
    allowed = {key_of(choice): choice for choice in column.choices}
    chosen = {cell: allowed.get(key_of(cell)) for cell in dict.fromkeys(cells)}
    for cell, choice in chosen.items():
        if cell and not choice:
            raise BadCell(cells.index(cell), f"is not known; write {' or '.join(column.choices)}")
    return [chosen[cell] for cell in cells]
