"""`summary` of a file beside the fastest peer, and of stores of growing size."""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec

from benchmarks.running import CACHESHADOW, Bench, Cost, Row
from observer.store.answers import drop_answers

PEER = "cacheeconomics==0.2.1"
PEER_OPTIONS = "--from bodies --target-id anthropic/direct --allow-unreconciled --format json"
PEER_VARIABLES = {"CACHEECONOMICS_HMAC_KEY": "for-the-benchmark-and-no-secret-0123456789"}
PARSE_ONLY = "import orjson, sys\nfor line in open(sys.argv[1], 'rb', 1 << 20): orjson.loads(line)"
AGENT_REQUESTS = 10_000
ORIGINALS = 100_000  # the largest store is made of copies of this many requests
MEMORY_CAP = 4 << 30


class Line(msgspec.Struct):
    request: msgspec.Raw


def file_summary(bench: Bench) -> Iterator[Row]:
    traffic, program = _agent_traffic(bench), bench.peer("cacheeconomics", PEER)
    ours, peer, floor = bench.in_turns(
        partial(bench.run, [CACHESHADOW, "summary", traffic]),
        partial(bench.run, [program, "analyze", traffic, *PEER_OPTIONS.split()], PEER_VARIABLES),
        partial(bench.run, [sys.executable, "-c", PARSE_ONLY, traffic]),
    )
    what = f"`summary` of {AGENT_REQUESTS:,} agent requests ({traffic.stat().st_size / 1e6:.0f} MB)"
    cpu, name = f"{ours.cpu:.1f} CPU s", PEER.replace("==", " ")
    yield _less(what, cpu, f"{name}: {peer.cpu:.1f} CPU s", peer.cpu / ours.cpu)
    memory, theirs = f"{ours.mebibytes:,.0f} MiB", f"{name}: {peer.mebibytes:,.0f} MiB"
    yield _less("Its peak memory", memory, theirs, peer.mebibytes / ours.mebibytes)
    parsing = f"orjson parsing each line: {floor.cpu:.1f} CPU s"
    yield Row("The same, beside the floor", cpu, parsing, f"{ours.cpu / floor.cpu:.1f}x")


def store_size(bench: Bench) -> Iterator[Row]:
    traffic = _agent_traffic(bench)
    with traffic.open("rb", 1 << 20) as lines:
        bodies = sum(len(msgspec.json.decode(line, type=Line).request) for line in lines)
    with tempfile.TemporaryDirectory() as home:
        bench.run([CACHESHADOW, "import", traffic], {"CACHESHADOW_HOME": home})
        size = sum(path.stat().st_size for path in Path(home).rglob("*") if path.is_file())
    against = f"the request bodies: {bodies / 1e6:.0f} MB"
    yield _less("Store size on agent traffic", f"{size / 1e6:.1f} MB", against, bodies / size)


def store_summary(bench: Bench) -> Iterator[Row]:
    homes = [synthetic_store(bench, requests) for requests in (100_000, 1_000_000)]
    small, large = bench.in_turns(*(partial(_summary, bench, home) for home in homes))
    what, against = "`summary` on a store of a million requests", f"100,000 requests: {small}"
    yield Row(what, str(large), against, f"{large.wall / small.wall:.1f}x")


def ten_million(bench: Bench) -> Iterator[Row]:
    home = bench.kept("store-10000000", _build_by_copying, 10_000_000)
    cost = _summary(bench, home, "prlimit", f"--data={MEMORY_CAP}")
    cap = f"a cap of {MEMORY_CAP >> 30} GiB"
    yield Row("`summary` on ten million requests", str(cost), cap, "finished")


def synthetic_store(bench: Bench, requests: int) -> Path:
    return bench.kept(f"store-{requests}", _build, requests)


def _summary(bench: Bench, home: Path, *wrapper: str) -> Cost:
    drop_answers(home)
    return bench.run([*wrapper, CACHESHADOW, "summary"], {"CACHESHADOW_HOME": home})


def _less(what: str, figure: str, against: str, ratio: float) -> Row:
    return Row(what, figure, against, f"{ratio:.1f}x less")


def _agent_traffic(bench: Bench) -> Path:
    return bench.kept("agent-traffic.jsonl", _write_agent_traffic, AGENT_REQUESTS)


def _write_agent_traffic(path: Path, requests: int) -> None:
    from benchmarks.agent_traffic import write

    write(path, requests)


def _build(home: Path, requests: int) -> None:
    from benchmarks.synthetic import build_store

    build_store(home, requests)


def _build_by_copying(home: Path, requests: int) -> None:
    from benchmarks.store import add_copies
    from benchmarks.synthetic import build_store
    from observer.model.traffic import Window

    copies = requests // ORIGINALS
    store = build_store(home, ORIGINALS, days=30 / copies)
    add_copies(store, store.snapshot().load(Window()), copies)
