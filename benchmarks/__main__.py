"""Measure speed side by side with other tools, and print the table in docs/speed.md.

    python -m benchmarks [ROW]... [--cache DIR] [--repeats N]

It needs Linux, `uv`, `unshare` and `ip`. Peers and inputs are made on first use and kept in the
cache; delete one there to have it made again.
"""

import argparse
import json
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks import analysis
from benchmarks.answers import answers
from benchmarks.running import CACHESHADOW, USUAL_CACHE, Bench, Failed, Row
from benchmarks.startup import SMALL_STORE, startup

LITELLM = "litellm[proxy]==1.116.0"
PROXIED_CALLS = 100  # of each kind, for each repeat


def proxy(bench: Bench) -> Iterator[Row]:
    litellm, calls = bench.peer("litellm", LITELLM), PROXIED_CALLS * bench.repeats
    options = ("--json", "--requests", calls, "--litellm", litellm)
    figures = json.loads(bench.output_of("benchmarks.proxy", *options))
    for what, kind, column, peer in (
        ("Added latency, recording a 100 KB call", "plain", "added_ms", "mitmdump"),
        ("The same, streamed at once", "burst", "added_ms", "mitmdump"),
        ("The same, with events 1 ms apart", "paced", "added_ms", "mitmdump"),
        ("Added latency, recording a 100 KB call", "plain", "added_ms", "litellm"),
        ("The same, streamed at once", "burst", "added_ms", "litellm"),
        ("The same, with events 1 ms apart", "paced", "added_ms", "litellm"),
        ("Added time to a stream's first byte", "paced", "added_first_byte_ms", "litellm"),
    ):
        ours, theirs = (figures[kind][path][column] for path in ("cacheshadow", peer))
        name = "bare mitmdump" if peer == "mitmdump" else f"LiteLLM {LITELLM.partition('==')[2]}"
        result = f"{theirs / ours:.1f}x less" if 0 < ours <= theirs else f"{ours - theirs:+.1f} ms"
        yield Row(what, f"{ours:.1f} ms", f"{name}: {theirs:.1f} ms", result)
    ours, theirs = (figures["paced"][path] for path in ("cacheshadow", "mitmdump"))
    cpu = f"{ours['cpu_ms']:.0f} ms, and {ours['recorder_cpu_ms']:.0f} ms in the recorder"
    yield Row("CPU for that stream", cpu, f"bare mitmdump: {theirs['cpu_ms']:.0f} ms", "")


def tui(bench: Bench) -> Iterator[Row]:
    said = bench.output_of("benchmarks.tui", "--home", analysis.synthetic_store(bench, 1_000_000))
    return _steps(
        "`tui` on a million requests",
        said,
        "first paint",
        "first figures",
        "all figures",
        "next row",
        "next row, while replaying",
        "to the findings tab",
        "filter by a word",
    )


def api(bench: Bench) -> Iterator[Row]:
    return _steps(
        "`api` on a growing million",
        bench.output_of("benchmarks.service"),
        "health",
        "metrics",
        "receipt, newest",
        "summary, first",
        "summary, again",
        "at the end",
    )


def _steps(what: str, said: str, *steps: str) -> Iterator[Row]:
    """Some of the lines that a benchmark printed: a step, two or more spaces, and its figures."""
    lines = dict(re.findall(r"^(.+?)  +(\d.*?) *$", said, re.MULTILINE))
    for step in steps:
        yield Row(f"{what}: {step}", lines[step].replace("  ", " "), "", "")


USUAL: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "file": analysis.file_summary,
    "proxy": proxy,
    "million": analysis.store_summary,
    "size": analysis.store_size,
    "startup": startup,
}
ROWS = USUAL | {"again": answers, "tui": tui, "api": api, "ten-million": analysis.ten_million}


def machine() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux, "
        f"Python {platform.python_version()}; load {os.getloadavg()[0]:.1f} at the start"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    others = ", ".join(name for name in ROWS if name not in USUAL)
    parser.add_argument("rows", nargs="*", help=f"by default {', '.join(USUAL)}; also {others}")
    parser.add_argument("--cache", type=Path, metavar="DIR", default=USUAL_CACHE)
    parser.add_argument("--repeats", type=int, metavar="N", default=3)
    options = parser.parse_args()
    if not set(options.rows) <= set(ROWS) or options.repeats < 1:
        parser.error(f"choose rows from {', '.join(ROWS)}, and at least one repeat")
    bench = Bench(options.cache.resolve(), options.repeats)

    lines = [f"On {machine()}.\n", "| What | cacheshadow | Against | Result |"]
    lines.append("|---" * len(Row._fields) + "|")
    small = {"CACHESHADOW_HOME": analysis.synthetic_store(bench, SMALL_STORE)}
    bench.run([CACHESHADOW, "summary"], small)  # the first run compiles
    failures = 0
    for name in options.rows or USUAL:
        began = time.monotonic()
        try:
            for row in ROWS[name](bench):
                lines.append(f"| {' | '.join(row)} |")
        except Failed as error:
            failures += 1
            print(f"{name} failed: {error}", file=sys.stderr)
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(*lines, sep="\n")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
