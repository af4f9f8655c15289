"""A `Source` that reads what any number of stores have shipped. It needs no key."""

import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from observer.errors import SourceChanged, UserError
from observer.fingerprint.key import VARIABLE
from observer.fleet import inspection
from observer.fleet.destinations import SUFFIX, Bucket, Destination, Folder, destination, is_url
from observer.fleet.shipment_format import (
    Manifest,
    ShipmentName,
    ends_before,
    overlap_test,
)
from observer.model.arrays import in_order, starts_of
from observer.model.columns import to_traffic
from observer.model.overlaps import NEAR, Corrections
from observer.model.traffic import Census, Ints, Loss, Source, Traffic, Window
from observer.store import sql
from observer.store.memory import MemorySource
from observer.store.migrations import filled
from observer.store.sql_reader import held, read_census, read_corrections, read_traffic, within

_ALL_TIME = Window()
_FILES = """SELECT *, file_index::BIGINT AS file_index FROM read_parquet(
                getvariable('paths'), hive_partitioning = false, union_by_name = true)"""
_SHIPPED = "shipped"
_CALLS = f"(FROM {_SHIPPED} ANTI JOIN repeats USING (id, file_index))"
# Two stores that imported one log both ship its calls. The fuller copy stays, as in a store.
_REPEATS = f"""
    SELECT id, file_index FROM {_SHIPPED}
    WHERE id IN (SELECT id FROM {_SHIPPED} GROUP BY id HAVING count(*) > 1)
    QUALIFY row_number() OVER (PARTITION BY id ORDER BY output DESC, file_index) > 1"""


def is_shipment(dest: str) -> bool:
    """Whether to give it to `open_source` rather than to an importer."""
    if is_url(dest):
        return True
    root = Path(dest).expanduser()
    if dest.endswith(SUFFIX) and not root.is_dir():
        (found,) = inspection.inspect([dest], [str(root)])
        return found.fault != inspection.FOREIGN
    return root.is_dir() and any(map(ShipmentName.parse, Folder(root).names()))


def open_source(dest: str | Sequence[str], window: Window = _ALL_TIME) -> Source:
    """The shipments that are there now. Only those near `window` are ever opened."""
    since, until = window.bounds()
    near = Window(since - NEAR, until + NEAR)  # a call's other record can lie just outside
    dests = [dest] if isinstance(dest, str) else dest
    files = list(dict.fromkeys(file for each in dests for file in _list(each, near)))
    if not files:
        return MemorySource(())
    shelf = _Shelf()
    manifests, set_aside = _sorted_out(shelf, files)
    if not manifests:
        first = set_aside[0]
        raise UserError(f"No shipment can be read. The first, {first.where}: {first.reason}.")
    files = list(manifests)
    with shelf.opened(files) as db:
        repeats = sql.columns(db, _REPEATS)
        db.register("repeats", repeats)
        corrections = read_corrections(db, _CALLS)
    losses = list(dict.fromkeys(loss for each in manifests.values() for loss in each.losses))
    block_counts = np.array([manifest.blocks for manifest in manifests.values()])
    return Shipments(shelf, files, block_counts, repeats, corrections, losses, set_aside)


@dataclass(frozen=True)
class _File:
    place: Destination
    name: str

    def __str__(self) -> str:
        return f"{self.place}/{self.name}"


class _Shelf:
    """Keeps downloads while the process that opened the source holds it."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="cacheshadow-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def paths(self, files: list[_File]) -> list[str]:
        return [
            str(path)
            for place, group in groupby(files, lambda file: file.place)
            for path in place.fetch([file.name for file in group], self._folder)
        ]

    @contextmanager
    def opened(self, files: list[_File]) -> Iterator[DuckDBPyConnection]:
        """A connection on which `_SHIPPED` reads those files."""
        shelf = self if self._folder.is_dir() else _Shelf()  # a worker on another machine
        paths = shelf.paths(files)
        try:
            with sql.borrowed() as db:
                inspection.choose(db, paths)
                db.execute(f"CREATE TEMP VIEW {_SHIPPED} AS {filled(db, 'calls', _FILES)}")
                yield db
        except duckdb.Error as error:
            said = sql.first_line(error)
            raise SourceChanged(f"A shipment can't be read. Try again. ({said})") from error


@dataclass(frozen=True)
class Shipments:
    shelf: _Shelf
    files: list[_File]
    block_counts: Ints
    repeats: dict[str, NDArray[Any]]  # the id and file of each call that another file also has
    corrections: Corrections
    all_losses: list[Loss]
    set_aside: list[Loss]  # one for each file

    def census(self, window: Window) -> Census:
        if not (chosen := self._overlapping(window)):
            return MemorySource(()).census(window)
        with self._reading(chosen) as db:
            return read_census(db, f"(FROM {_CALLS} WHERE {within(window)})", self.corrections)

    def load(self, window: Window, accounts: frozenset[int] | None = None) -> Traffic:
        if not (chosen := self._overlapping(window)):
            return to_traffic(())
        offsets = starts_of(self.block_counts[chosen])[:-1].astype(np.int32)
        with self._reading(chosen) as db:
            db.register("offsets", {"file_index": np.arange(len(chosen)), "skip": offsets})
            calls = held(
                db,
                "picked",
                f"""SELECT * EXCLUDE new_blocks FROM {_CALLS} JOIN offsets USING (file_index)
                    WHERE {within(window, accounts)}""",
            )
            blocks = f"""SELECT * REPLACE (number + skip AS number) FROM (
                             SELECT file_index, unnest(new_blocks, max_depth := 2) FROM {_SHIPPED}
                             WHERE {within(Window(until=window.until))}
                         ) JOIN offsets USING (file_index)"""
            held(db, "blocks", filled(db, "blocks", blocks))
            traffic = read_traffic(db, calls, block_offset="skip")
        return self.corrections.apply(in_order(traffic))

    def losses(self, window: Window) -> list[Loss]:
        return window.losses_among(self.all_losses + self.set_aside)

    def _overlapping(self, window: Window) -> list[int]:
        overlaps = overlap_test(window)
        return [at for at, file in enumerate(self.files) if overlaps(file.name)]

    @contextmanager
    def _reading(self, chosen: list[int]) -> Iterator[DuckDBPyConnection]:
        with self.shelf.opened([self.files[at] for at in chosen]) as db:
            here = np.isin(self.repeats["file_index"], chosen)
            positions = np.searchsorted(chosen, self.repeats["file_index"][here])
            db.register("repeats", {"id": self.repeats["id"][here], "file_index": positions})
            yield db


def _list(dest: str, window: Window) -> list[_File]:
    place = destination(dest)
    if isinstance(place, Folder) and not place.root.exists():
        raise UserError(f"{dest} doesn't exist. Check the path.")
    if isinstance(place, Folder) and place.root.is_file():
        return [_File(Folder(place.root.parent), place.root.name)]
    if dest.endswith(SUFFIX) and isinstance(place, Bucket):
        prefix, _, name = place.url.rpartition("/")
        return [_File(Bucket(prefix), name)]
    names = filter(overlap_test(window), place.names(ends_before(window.bounds()[0])))
    return [_File(place, name) for name in sorted(names)]


def _sorted_out(shelf: _Shelf, files: list[_File]) -> tuple[dict[_File, Manifest], list[Loss]]:
    """The files to read, and the rest: the broken, and those of any key but the commonest."""
    names = [file.name for file in files]
    found = dict(zip(files, inspection.inspect(names, shelf.paths(files)), strict=True))
    by_key: Counter[str | None] = Counter()
    for each in found.values():
        if each.manifest and each.manifest.key_id:
            by_key[each.manifest.key_id] += each.calls
    ours = max(by_key, key=by_key.__getitem__, default=None)
    manifests, set_aside = {}, []
    for file, each in found.items():
        if each.manifest and each.manifest.key_id in (ours, None):
            manifests[file] = each.manifest
        else:
            why = each.fault or f"a shipment was made with a different fingerprint key ({VARIABLE})"
            set_aside.append(Loss(why, max(each.calls, 1), where=str(file)))
    return manifests, set_aside
