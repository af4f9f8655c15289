"""Look for work that grows faster than its input, in every dialect, format and interface.

    python -m benchmarks.wide [WORD]... [--scale SHARE] [--cache DIR]

Each case runs on an input and on a tenth of its requests. Growth compares the CPU time for each
byte of the input, so 1 is linear; start-up brings it below that. Only the cases whose name has
all of the WORDs are run.
"""

import argparse
import json
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.analysis import synthetic_store
from benchmarks.running import CACHESHADOW, USUAL_CACHE, Bench, Failed
from benchmarks.wide_inputs import FAULTS, FILES, SHAPES, USAGE_EXPORT
from observer.store.answers import drop_answers
from tests.support import logs

type Costs = dict[str, tuple[float, float]]  # CPU seconds and MiB, by step
type Case = Callable[[Bench, int], Costs]  # of so many requests

MIXED = "mixed"  # the six workloads of benchmarks.synthetic
MIXED_REQUESTS = 100_000
NOTICEABLE = 0.3  # CPU seconds; a shorter step's growth is noise
COMMANDS = (
    "summary",
    "summary --json --by session",
    "findings",
    "levers",
    "context",
    "capacity",
    "compare --at MIDDLE",
    "reconcile OUT/usage.csv",
    *(f"report -o OUT/report.{kind}" for kind in ("html", "md", "json", "xlsx")),
    *(f"receipts -o OUT/receipts.{kind}" for kind in ("jsonl", "csv", "xlsx")),
    "doctor",
    "ship OUT/shipped; summary OUT/shipped",
    "prune --before MIDDLE",
)


def _file(bench: Bench, name: str, requests: int) -> Path:
    return bench.kept(f"{name.replace(' ', '-')}-{requests}", FILES[name][0], requests)


def _size(bench: Bench, name: str, requests: int) -> int:
    return requests if name == MIXED else _file(bench, name, requests).stat().st_size


def _store(bench: Bench, name: str, requests: int) -> Path:
    if name == MIXED:
        return synthetic_store(bench, requests)
    path = _file(bench, name, requests)
    return bench.kept(f"store-{path.name}", _import, bench, path)


def _import(home: Path, bench: Bench, path: Path) -> None:
    bench.run([CACHESHADOW, "import", path], {"CACHESHADOW_HOME": home})


def _middle(name: str, requests: int) -> str:
    """A time with traffic on both sides."""
    return "2026-11-15" if name == MIXED else logs.at(requests // 2)


def on_a_file(name: str, command: str, bench: Bench, requests: int) -> Costs:
    with tempfile.TemporaryDirectory() as folder:
        words = command.replace("OUT", folder).split()
        cost = bench.run([CACHESHADOW, *words, _file(bench, name, requests)])
    return {f"{command.replace('OUT/', '')} FILE": (cost.cpu, cost.mebibytes)}


def received(name: str, bench: Bench, requests: int) -> Costs:
    steps = bench.output_of("benchmarks.wide_clients", "receive", _file(bench, name, requests))
    return json.loads(steps)


def on_a_store(name: str, commands: str, bench: Bench, requests: int) -> Costs:
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        home = shutil.copytree(_store(bench, name, requests), Path(folder, "home"))
        Path(folder, "usage.csv").write_text(USAGE_EXPORT)
        middle = _middle(name, requests)
        for command in commands.split("; "):
            words = command.replace("MIDDLE", middle).replace("OUT", folder).split()
            drop_answers(home)
            cost = bench.run([CACHESHADOW, *words], {"CACHESHADOW_HOME": home})
            costs[command.replace("OUT/", "")] = cost.cpu, cost.mebibytes
    return costs


def through(name: str, client: str, bench: Bench, requests: int) -> Costs:
    drop_answers(home := _store(bench, name, requests))
    steps = bench.output_of("benchmarks.wide_clients", client, home)
    return {f"{client}: {step}": cost for step, cost in json.loads(steps).items()}


def _cases() -> dict[tuple[str, str], tuple[Case, int]]:
    cases = {
        (name, f"{command} FILE"): (partial(on_a_file, name, command), requests)
        for name, (_, requests) in FILES.items()
        for command in ("summary", "import")
    }
    for name, (_, requests) in (SHAPES | FAULTS).items():
        rewrite = partial(on_a_file, name, "rewrite --what-ifs -o OUT/calls.jsonl")
        cases[name, "rewrite FILE"] = rewrite, requests
        cases[name, "source FILE"] = partial(on_a_file, name, "findings --source ."), requests
    for name in ("one-line chats", "dialect anthropic", "format otel"):
        cases[name, "receive"] = partial(received, name), FILES[name][1]
    stored = {MIXED: MIXED_REQUESTS} | {name: FILES[name][1] for name in SHAPES}
    for name, requests in stored.items():
        for command in COMMANDS:
            cases[name, command] = partial(on_a_store, name, command), requests
        for client in ("api", "mcp", "tui"):
            cases[name, client] = partial(through, name, client), requests
    del cases["one conversation without prompts", "rewrite FILE"]
    del cases[MIXED, "doctor"]  # it would report that the store's key is missing
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--scale", type=float, metavar="SHARE", default=1, help="of every size")
    parser.add_argument("--cache", type=Path, metavar="DIR", default=USUAL_CACHE)
    options = parser.parse_args()
    bench, failed = Bench(options.cache.resolve()), False
    print("| Input | Requests | Step | CPU s | MiB | A tenth: CPU s | MiB | Growth |")
    print("|---" * 8 + "|")
    for (name, what), (case, usual) in _cases().items():
        if not all(word in f"{name} {what}" for word in options.words):
            continue
        requests = max(round(usual * options.scale), 30)
        try:
            small, large = case(bench, requests // 10), case(bench, requests)
        except Failed as error:
            print(f"| {name} | {requests:,} | {what} | failed: {error}", flush=True)
            failed = True
            continue
        larger = _size(bench, name, requests) / _size(bench, name, requests // 10)
        for step in large:
            costs = " | ".join("{:.2f} | {:,.0f}".format(*each[step]) for each in (large, small))
            cpu, less = large[step][0], max(small[step][0], 0.01)
            growth = f"{cpu / less / larger:.2f}" if cpu >= NOTICEABLE else ""
            print(f"| {name} | {requests:,} | {step} | {costs} | {growth} |", flush=True)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
