"""Tells which files are sound shipments, so that a broken one spoils no answer."""

import glob
from dataclasses import dataclass
from pathlib import Path

import duckdb
import msgspec
import numpy as np
from duckdb import DuckDBPyConnection

from observer.fleet.shipment_format import METADATA_KEY, VERSION, Manifest, ShipmentName, checksum
from observer.store import sql

_PATHS = "getvariable('paths')"
_READ_EVERYTHING = f"""SELECT bit_xor(hash(COLUMNS(*))), max(started_at), max(len(new_blocks))
                       FROM read_parquet(
                           {_PATHS}, hive_partitioning = false, union_by_name = true)"""
FOREIGN = "a file wasn't written by `cacheshadow ship`"
_BROKEN = "a shipment is damaged or can't be read"


@dataclass(frozen=True)
class Inspected:
    calls: int = 0  # 0 if that can't be told
    manifest: Manifest | None = None
    fault: str = ""  # why it has no manifest


def choose(db: DuckDBPyConnection, paths: list[str]) -> None:
    """Sets the variable `paths`. DuckDB takes every path for a pattern."""
    db.register("paths", {"path": np.array(list(map(glob.escape, paths)), object)})
    db.execute("SET VARIABLE paths = (SELECT list(path) FROM paths)")


def inspect(names: list[str], paths: list[str]) -> list[Inspected]:
    """All at once, which is quick, and by halves where that fails."""
    counts: dict[str, int] = {}
    try:
        with sql.borrowed() as db:
            choose(db, paths)
            query = f"SELECT file_name, num_rows FROM parquet_file_metadata({_PATHS})"
            counts = dict(db.execute(query).fetchall())
            query = f"SELECT file_name, value FROM parquet_kv_metadata({_PATHS}) WHERE key = ?"
            manifests = dict(db.execute(query, [METADATA_KEY.encode()]).fetchall())
            found, unproven = [], []
            for name, path in zip(map(ShipmentName.parse, names), paths, strict=True):
                found.append(_judged(counts.get(path, 0), manifests.get(path, b"")))
                if name and name.checksum:
                    if name.checksum != checksum(Path(path)):
                        found[-1] = Inspected(found[-1].calls, fault=_BROKEN)
                elif found[-1].manifest:
                    unproven.append(path)
            if unproven:
                choose(db, unproven)
                db.execute(_READ_EVERYTHING).fetchall()
            return found
    except duckdb.OutOfMemoryException:
        raise
    except duckdb.Error, UnicodeDecodeError, OSError:
        if len(paths) == 1:
            return [Inspected(sum(counts.values()), fault=_BROKEN)]
    half = len(paths) // 2
    return inspect(names[:half], paths[:half]) + inspect(names[half:], paths[half:])


def _judged(calls: int, written: bytes) -> Inspected:
    try:
        manifest = msgspec.json.decode(written, type=Manifest)
    except msgspec.DecodeError, UnicodeDecodeError:
        return Inspected(fault=FOREIGN)
    if manifest.schema_version > VERSION:
        return Inspected(calls, fault="a shipment was written by a newer cacheshadow; upgrade")
    return Inspected(calls, manifest)
