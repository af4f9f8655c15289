"""Deletes calls. Deleted rows linger in a database's free pages, so the store is written anew."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from duckdb import DuckDBPyConnection

from observer.errors import UserError
from observer.model.bounds import shortened
from observer.model.traffic import Loss
from observer.store import salvage, shipped, spool, sql
from observer.store.answers import drop_answers
from observer.store.database import Damaged, StoreError
from observer.store.store import Store

_SEAL_WAIT = 5.0  # seconds; a running recorder seals its spool file twice a second


@dataclass(frozen=True)
class Selection:
    """The calls that meet every condition given."""

    before: int | None = None  # Unix microseconds
    labels: tuple[str, ...] = ()

    def holds(self, record: spool.Record) -> bool:
        if isinstance(record, Loss):
            return not self.labels and self._early(record.at or 0)
        named = not self.labels or record.label in self._labels()
        return named and self._early(record.started_at)

    def _labels(self) -> list[str]:
        return [*self.labels, *map(shortened, self.labels)]

    def calls_sql(self) -> str:
        listed = ", ".join(map(sql.literal, self._labels()))
        labels = f"label IN ({listed})" if self.labels else "true"
        return f"({labels} AND {self._early_sql('started_at')})"

    def losses_sql(self) -> str:
        """A loss has no label, and one with no time is as old as its import."""
        return "false" if self.labels else self._early_sql("coalesce(lost_at, added_at)")

    def _early(self, at: int) -> bool:
        return self.before is None or at < self.before

    def _early_sql(self, column: str) -> str:
        return "true" if self.before is None else f"{column} < {self.before}"


@dataclass(frozen=True)
class Pruned:
    calls: int
    remaining: int
    unshipped: int = 0  # selected, but among those that remain


def prune(store: Store, selection: Selection, dry_run: bool = False, force: bool = False) -> Pruned:
    """In a store that ships, what is not yet shipped stays unless `force` is given."""
    if dry_run:
        return _prune(store, selection, dry_run, force)
    drop_answers(store.home)  # which makes room for the new file
    pruned = _prune(store, selection, dry_run, force)
    if left := drop_answers(store.home):  # again, as a reader may have kept some meanwhile
        raise UserError(
            f"The calls are pruned, but sums of them are still in {left[0]}. Delete it."
        )
    return pruned


def _prune(store: Store, selection: Selection, dry_run: bool, force: bool) -> Pruned:
    _wait_for_recorders(store)
    spare = not force and shipped.lock_file(store.home).exists()
    if selection == Selection() and not dry_run and (pruned := _remove_all(store, spare)):
        return pruned
    with suppress(StoreError):  # the files are then pruned where they lie
        store.drain_spool()
    database = store.database
    if not database.path.exists():
        return Pruned(0, 0)
    with salvage.mending(database), database.exclusive():
        with database.transaction() as db:  # which also brings an older schema up to date
            unshipped = shipped.unshipped_sql(db, store.home) if spare else "false"
            calls = f"({selection.calls_sql()} AND NOT {unshipped})"
            losses = f"({selection.losses_sql()} AND NOT {unshipped})"
            selected, deleted, total = sql.row(
                db,
                f"""SELECT count(*) FILTER ({selection.calls_sql()}), count(*) FILTER ({calls}),
                           count(*) FROM calls WHERE replaced_in = 0""",
            )
            (lost,) = sql.row(
                db, f"SELECT count(*) FROM losses JOIN batches USING (batch) WHERE {losses}"
            )
        if not dry_run:
            if deleted or lost:
                with database.replacement() as db:
                    _copy_the_rest(db, calls, losses)
            spool.remove_drafts(store.home)
        unmoved = [] if spare else list(spool.sealed(spool.files(store.home)))
        spooled = sum(_prune_spool_file(path, selection, dry_run) for path in unmoved)
    return Pruned(deleted + spooled, total - deleted, selected - deleted)


def _wait_for_recorders(store: Store) -> None:
    paths = spool.files(store.home)
    sealed = set(spool.sealed(paths, wait=_SEAL_WAIT))
    if stuck := [path for path in paths if path not in sealed and path.exists()]:
        raise UserError(f"A stalled recorder holds {stuck[0]}. Restart the sidecar, then prune.")


def _remove_all(store: Store, spare: bool) -> Pruned | None:
    """Writes nothing, so it works on a full disk. None if some calls have to stay."""
    database = store.database
    if not store.home.exists():
        return Pruned(0, 0)
    with database.exclusive():
        spooled = list(spool.sealed(spool.files(store.home)))
        calls = sum(not isinstance(each, Loss) for path in spooled for each in spool.read(path))
        if spare and spooled:
            return None
        if database.path.exists():
            try:
                with database.as_it_is() as db:
                    if spare and shipped.backlog(db, store.home)[1]:
                        return None
                    calls += sql.row(db, "SELECT count(*) FROM calls WHERE replaced_in = 0")[0]
            except Damaged:
                if spare:
                    return None
                calls += database.last_count() or 0
        database.remove()
        spool.remove_drafts(store.home)
        for path in spooled:
            path.unlink(missing_ok=True)
    return Pruned(calls, 0)


def _prune_spool_file(path: Path, selection: Selection, dry_run: bool) -> int:
    records = list(spool.read(path))
    selected = [record for record in records if selection.holds(record)]
    if selected and not dry_run:
        spool.rewrite(path, [record for record in records if not selection.holds(record)])
    return sum(not isinstance(record, Loss) for record in selected)


def _copy_the_rest(db: DuckDBPyConnection, calls: str, losses: str) -> None:
    db.execute(
        f"""
        INSERT INTO about BY NAME FROM old.about;
        INSERT INTO batches BY NAME FROM old.batches;
        INSERT INTO calls BY NAME FROM old.calls WHERE NOT {calls};
        INSERT INTO losses BY NAME SELECT losses.* FROM old.losses JOIN batches USING (batch)
            WHERE NOT {losses};
        INSERT INTO blocks BY NAME FROM old.blocks
            WHERE number IN (SELECT DISTINCT unnest(blocks) FROM calls) ORDER BY number;
        -- A text stays only for a call that was itself recorded with its text.
        INSERT INTO texts BY NAME FROM old.texts WHERE hash IN (
            SELECT hash FROM blocks WHERE number IN (
                SELECT DISTINCT unnest(blocks) FROM calls
                WHERE batch IN (SELECT batch FROM batches WHERE kept_text)));
        UPDATE about SET key_id = NULL WHERE NOT EXISTS (FROM calls);
        """
    )
