"""The size of the store and of shipments, and the CPU time to load them.

    python -m benchmarks.store TRAFFIC.jsonl [--copies N] [--keep DIR]

The large store holds N copies of the traffic, one after another. Each copy has its own ids,
sessions and messages, and all share their tools. `--keep` leaves it in DIR, as a state folder.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import batched, pairwise
from pathlib import Path

import numpy as np

from benchmarks.synthetic import KEY
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.fleet.shipments import open_source
from observer.fleet.shipping import Shipper
from observer.importers import ImportOptions, read
from observer.model.arrays import take
from observer.model.columns import to_traffic
from observer.model.observation import Role
from observer.model.traffic import Names, Source, Traffic, Window
from observer.store import batches
from observer.store.store import Store

SMALL_BATCH = 25
SLICE = 250_000


def copy_of(traffic: Traffic, number: int) -> Traffic:
    calls, blocks, shift = traffic.calls, traffic.blocks, np.uint64(number)
    calls = replace(
        calls,
        id=calls.id + shift,
        body_hash=calls.body_hash + shift,
        response_id=calls.response_id + f"_{number}",
        session=Names(calls.session.codes, [f"{name}_{number}" for name in calls.session.values]),
        **{
            name: np.where(times, times + number * (np.ptp(calls.started_at) + 1), 0)
            for name in ("started_at", "first_byte_at", "ended_at")
            for times in [getattr(calls, name)]
        },
    )
    moved = (blocks.role >= Role.USER) * shift
    blocks = replace(blocks, hash=blocks.hash + moved, sorted_hash=blocks.sorted_hash + moved)
    # Live calls are stored as they end, which is not quite the order in which they began.
    jitter = np.random.default_rng(number).normal(0, 3, len(calls))
    order = np.argsort(np.arange(len(calls)) + jitter)
    return take(replace(traffic, calls=calls, blocks=blocks), order)


def add_copies(store: Store, traffic: Traffic, copies: int) -> None:
    """The store already holds the first."""
    for number in range(1, copies):
        with store.database.exclusive(), store.database.transaction() as db:
            batches.append(db, copy_of(traffic, number), [], live=False)


def time_loading(title: str, open_it: Callable[[], Source]) -> None:
    began = time.process_time()
    census = (source := open_it()).census(Window())
    opened, wall = time.process_time(), time.monotonic()
    total = int(census.calls.sum())
    cuts = census.first_at[np.searchsorted(np.cumsum(census.calls), range(SLICE, total, SLICE))]
    for since, until in pairwise([None, *cuts.tolist(), None]):
        source.load(Window(since, until))
    print(
        f"{title}: {total:,} calls; open and count {opened - began:.1f} CPU s, "
        f"load {time.process_time() - opened:.1f} CPU s ({time.monotonic() - wall:.1f} s)"
    )


def ship(store: Store, dest: Path) -> None:
    list(Shipper(store, str(dest)).ship())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traffic", type=Path)
    parser.add_argument("--copies", type=int, default=100)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    calls = list(read([options.traffic], Fingerprinter(KEY), ImportOptions(), print))

    def show_size(title: str, folder: Path) -> None:
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        ratio = options.traffic.stat().st_size / size
        print(f"{title}: {size / len(calls):,.0f} bytes a call, {ratio:.0f}x smaller than the file")

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (whole := Store(scratch / "whole")).add(calls, KEY)
        ship(whole, scratch / "one")
        show_size("store, one write", whole.home)
        show_size("one shipment", scratch / "one")

        live = Store(scratch / "live")
        for batch in batched(calls, SMALL_BATCH):
            live.add(batch, KEY)
            ship(live, scratch / "many")
        show_size(f"store, writes of {SMALL_BATCH}", live.home)
        show_size(f"shipments of {SMALL_BATCH}", scratch / "many")
        time_loading(f"shipments of {SMALL_BATCH}", lambda: open_source(str(scratch / "many")))

        large, traffic = Store(options.keep or scratch / "large"), to_traffic(calls)
        large.add(calls, KEY)
        add_copies(large, traffic, options.copies)
        time_loading("large store", large.snapshot)
        ship(large, scratch / "all")
        time_loading("large shipments", lambda: open_source(str(scratch / "all")))


if __name__ == "__main__":
    main()
