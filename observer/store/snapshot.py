"""A `Source` that reads the store as it was after one batch, whatever is written later."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from duckdb import DuckDBPyConnection
from xxhash import xxh3_64_intdigest

from observer.errors import SourceChanged
from observer.model.arrays import in_order
from observer.model.observation import MINUTE
from observer.model.overlaps import Corrections
from observer.model.traffic import Blocks, Census, Loss, Traffic, Window
from observer.store import sql
from observer.store.answers import AnswerFolder, Answers
from observer.store.database import Database
from observer.store.salvage import mending
from observer.store.schema import CALLS, calls_as_of, keys_apart
from observer.store.sql_reader import read_census, read_traffic, within


@dataclass(frozen=True)
class Snapshot:
    database: Database
    generation: str
    last_batch: int
    corrections: Corrections
    all_losses: list[Loss]
    has_other_keys: bool = False

    def census(self, window: Window) -> Census:
        with self._reading() as db:
            return read_census(db, self._calls(within(window)), self.corrections)

    def load(self, window: Window, accounts: frozenset[int] | None = None) -> Traffic:
        with self._reading() as db:
            traffic = read_traffic(db, self._calls(within(window, accounts)))
            traffic = replace(traffic, blocks=_with_text(db, traffic.blocks))
        return self.corrections.apply(in_order(traffic))

    def losses(self, window: Window) -> list[Loss]:
        return window.losses_among(self.all_losses)

    def answers(self, window: Window, edition: str) -> Answers | None:
        row = ", ".join(f'"{name}"' for name in CALLS)
        with self._reading() as db:
            edition = f"{self.generation} {edition}"
            if not (folder := AnswerFolder.beside(self.database.path, edition)):
                return None
            db.register("hidden", {"id": self.corrections.hidden})
            minutes, marks = sql.columns(
                db,
                f"""SELECT floor(started_at / {MINUTE})::BIGINT * {MINUTE} AS minute,
                           (sum(hash({row})) % {1 << 64})::UBIGINT
                    FROM {self._calls(within(window))} ANTI JOIN hidden USING (id)
                    GROUP BY minute ORDER BY minute""",
            ).values()
            (has_text,) = sql.row(db, "SELECT EXISTS (FROM texts)")
        patched = [it for it in self.corrections.billing.values() if window.holds(it.started_at)]
        at = np.searchsorted(minutes, [it.started_at for it in patched], "right") - 1
        patches = np.array([xxh3_64_intdigest(repr(it).encode()) for it in patched], np.uint64)
        np.add.at(marks, at[at >= 0], patches[at >= 0])
        return Answers(folder, minutes, marks, has_text)

    def _calls(self, condition: str) -> str:
        if not self.has_other_keys:
            return calls_as_of(self.last_batch, condition)
        return f"(FROM {keys_apart(calls_as_of(self.last_batch))} WHERE {condition})"

    @contextmanager
    def _reading(self) -> Iterator[DuckDBPyConnection]:
        with mending(self.database), self.database.reading() as db:
            if sql.row(db, "SELECT generation FROM about") != (self.generation,):
                raise SourceChanged("The store was pruned while it was being read. Try again.")
            yield db


def read_losses(db: DuckDBPyConnection, condition: str = "true") -> list[Loss]:
    query = f"SELECT * EXCLUDE batch FROM losses WHERE {condition} ORDER BY lost_at, place, reason"
    return [Loss(*row) for row in db.execute(query).fetchall()]


def _with_text(db: DuckDBPyConnection, blocks: Blocks) -> Blocks:
    if sql.row(db, "SELECT count(*) FROM texts") == (0,):
        return blocks
    db.register("wanted", {"hash": blocks.hash, "at": np.arange(len(blocks.hash))})
    found = db.execute('SELECT "at", text FROM texts JOIN wanted USING (hash)').fetchall()
    return replace(blocks, text=dict(found))
