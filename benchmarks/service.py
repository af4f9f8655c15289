"""How quickly the HTTP API answers while its store grows.

    python -m benchmarks.service [--requests N] [--seconds S]

Ten calls are added every second. The figures are wall times.
"""

import argparse
import random
import tempfile
import threading
import time
from collections import defaultdict
from pathlib import Path

import psutil

from benchmarks.running import cpu_seconds, report
from benchmarks.synthetic import KEY, START, build_store, observations
from observer.model.observation import SECOND
from observer.store import sql
from observer.store.store import Store
from tests.support.service import RunningApi


def measure(store: Store, seconds: float) -> None:
    with store.database.reading() as db:
        old = sql.column(db, "SELECT response_id FROM calls USING SAMPLE 100").tolist()
        (end,) = sql.row(db, "SELECT max(started_at) FROM calls")
    more = observations(10**9, days=10**9 / 864_000, seed=2, start=max(end, START) + SECOND)
    newest, done, times = [old[0]], threading.Event(), defaultdict(list)

    def grow() -> None:
        while not done.wait(1):
            store.add(calls := [next(more) for _ in range(10)], KEY)
            newest.append(calls[-1].response_id)

    with RunningApi(store.home) as api:

        def timed(name: str, path: str) -> None:
            began = time.perf_counter()
            api.client.get(path, timeout=600).raise_for_status()
            times[name].append(time.perf_counter() - began)

        grower = threading.Thread(target=grow)
        grower.start()
        try:
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                timed("metrics", "/metrics")
                timed("health", "/health")
                timed("receipt, newest", f"/v1/receipts/{newest[-1]}")
                timed("receipt, any", f"/v1/receipts/{random.choice(old)}")
                time.sleep(0.5)
        finally:
            done.set()
            grower.join()
        timed("summary, first", "/v1/summary")
        timed("receipts, first", "/v1/receipts")
        timed("report, first", "/v1/report")
        for name in ("summary", "findings", "receipts", "report") * 3:
            timed(f"{name}, again", f"/v1/{name}")
        process = psutil.Process(api.process.pid)
        memory, cpu = process.memory_info().rss, cpu_seconds(process)
    for name, each in times.items():
        report(name, *each)
    print(f"at the end  {memory / 2**20:,.0f} MiB, after {cpu:.0f} CPU s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure(build_store(Path(folder), options.requests), options.seconds)


if __name__ == "__main__":
    main()
