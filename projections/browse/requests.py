"""Filter, sort and page through the requests of an analysis, and look one up."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from observer.model.traffic import Flags, Ints, Names
from projections.analysis import KEPT_CALLS, Analysis
from projections.browse.index import RequestIndex
from projections.browse.query import FIELDS, Comparison, Page, Query, Row, Term
from projections.causes import Cause
from projections.planning.slices import SLICE_CALLS
from projections.result import Receipt
from projections.words import iso_time

KEPT_QUERIES = 4


class Browser:
    """Takes one pass over the analysis to build. A new query then costs one sort at most."""

    def __init__(self, analysis: Analysis) -> None:
        settlements = analysis.settlements
        self._batch = lru_cache(KEPT_CALLS // SLICE_CALLS + 1)(lambda n: settlements[n].receipts())
        self._index = RequestIndex.of(settlements, self._batch)
        self._selection = lru_cache(KEPT_QUERIES)(self._select)

    def count(self, query: Query) -> int:
        return len(self._selection(query)[0])

    def page(self, query: Query, offset: int, limit: int) -> Page:
        """Rows for a table. Unlike receipts, they never need a slice to be replayed again."""
        rows, hits = self._selection(query)
        return Page(len(rows), offset, self._rows(rows[offset : offset + limit]), hits)

    def receipts(self, query: Query, offset: int, limit: int) -> list[Receipt]:
        return self._receipts(self._selection(query)[0][offset : offset + limit])

    def position(self, query: Query, call: int) -> int | None:
        """Where the request with this `Row.call` stands among the query's results."""
        rows, _ = self._selection(query)
        return _first(self._index.numbers["call"][rows] == call)

    def find(self, receipt_id: str) -> Comparison | None:
        """The earliest request with this id."""
        return self._comparison(_first(self._index.ids == receipt_id))

    def compare(self, call: int) -> Comparison | None:
        """The same by `Row.call`, which is unique even where a provider repeats its ids."""
        return self._comparison(self._row_of(call))

    def _row_of(self, call: int) -> int | None:
        return _first(self._index.numbers["call"] == call)

    def _comparison(self, row: int | None) -> Comparison | None:
        if row is None:
            return None
        earlier = self._row_of(int(self._index.numbers["matched"][row]))
        both = np.array([row] if earlier is None else [row, earlier])
        (own, *others), (receipt, *receipts) = self._rows(both), self._receipts(both)
        meaning = Cause[receipt.cause.upper()].meaning if receipt.cause else ""
        return Comparison(
            own, receipt, next(iter(others), None), next(iter(receipts), None), meaning
        )

    def _select(self, query: Query) -> tuple[Ints, dict[str, int]]:
        wanted = np.ones(len(self._index.ids), bool)
        for term in query.terms:
            wanted &= self._matches(term) != term.negated
        rows = np.flatnonzero(wanted)
        if query.descending:
            rows = rows[::-1]
        if query.sort != "time":
            values = self._index.sort_values(query.sort)[rows]
            # NaN sorts last, so unknown amounts do in both directions.
            rows = rows[np.argsort(-values if query.descending else values, kind="stable")]
        hit = self._index.names["hit"]
        counts = np.bincount(hit.codes[rows], minlength=len(hit.values)).tolist()
        return rows, {name: n for name, n in zip(hit.values, counts, strict=True) if n}

    def _matches(self, term: Term) -> Flags:
        index = self._index
        found: Flags = np.zeros(len(index.ids), bool)
        if term.field == "conversation":
            found |= index.numbers["conversation"] == term.number()
            return found
        for field in [term.field] if term.field else FIELDS:
            if field == "id":
                found |= np.array(term.matches(index.ids.tolist()), bool)
            elif column := index.names.get(field):
                found |= np.array(term.matches(column.values), bool)[column.codes]
        return found

    def _rows(self, rows: Ints) -> list[Row]:
        names, numbers = self._index.names, self._index.numbers
        columns = {name: Names(each.codes[rows], each.values) for name, each in names.items()}
        shown: dict[str, list[Any]] = {
            name: column[rows].tolist()
            for name, column in {**numbers, "id": self._index.ids}.items()
            if name in Row.__struct_fields__
        } | {name: each.tolist() for name, each in columns.items() if name in Row.__struct_fields__}
        shown["started_at"] = list(map(iso_time, numbers["time"][rows].tolist()))
        for name in ("actual_usd", "unrealized_usd"):
            shown[name] = [None if np.isnan(usd) else usd for usd in shown[name]]
        return [
            Row(**dict(zip(shown, row, strict=True))) for row in zip(*shown.values(), strict=True)
        ]

    def _receipts(self, rows: Ints) -> list[Receipt]:
        found = dict(self._by_batch(rows))
        return [found[row] for row in rows.tolist()]

    def _by_batch(self, rows: Ints) -> Iterator[tuple[int, Receipt]]:
        batch, place = self._index.numbers["batch"], self._index.numbers["place"]
        for number in np.unique(batch[rows]).tolist():
            some = rows[batch[rows] == number]
            yield from zip(some.tolist(), self._batch(number).receipts(place[some]), strict=True)


def _first(flags: Flags) -> int | None:
    return int(flags.argmax()) if flags.any() else None
