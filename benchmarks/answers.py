"""The CPU time of an answer from a large store: the first, and one after 1% more calls."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import psutil

from benchmarks.analysis import synthetic_store
from benchmarks.running import CACHESHADOW, Bench, Failed, Row, cpu_seconds
from benchmarks.synthetic import KEY, observations
from observer.model.observation import DAY
from observer.model.traffic import Window
from observer.store.answers import PREFIX, drop_answers
from observer.store.store import Store

MORE = 0.01


def answers(bench: Bench) -> Iterator[Row]:
    for requests, names in ((1_000_000, ("summary", "api", "tui")), (300_000, ("summary",))):
        with tempfile.TemporaryDirectory() as folder:
            home = shutil.copytree(synthetic_store(bench, requests), Path(folder, "home"))
            for name in names:
                drop_answers(home)
                if name == "summary":
                    first, again = _summary(bench, home)
                else:
                    said = bench.output_of("benchmarks.answers", name, home)
                    first, again = map(float, said.split())
                size = sum(it.stat().st_size for it in home.glob(f"{PREFIX}*/*")) / 1e6
                yield Row(
                    f"`{name}` on {requests:,} requests, after {MORE:.0%} more",
                    f"{again:.1f} CPU s, with {size:.0f} MB kept",
                    f"the first time: {first:.1f} CPU s",
                    f"{again / first:.2f}x",
                )


def grow(home: Path) -> int:
    """Adds calls at the same pace. Returns how many there are then."""
    census = Store(home).snapshot().census(Window())
    calls, start, end = int(census.calls.sum()), census.first_at.min(), int(census.last_at.max())
    more = observations(round(calls * MORE), (end - start) / DAY * MORE, start=end, run=calls)
    return calls + Store(home).add(more, KEY)


def _summary(bench: Bench, home: Path) -> tuple[float, float]:
    def run() -> tuple[float, bytes]:
        output = home.with_name("summary.json")
        cost = bench.run([CACHESHADOW, "summary", "--json"], {"CACHESHADOW_HOME": home}, output)
        return cost.cpu, output.read_bytes()

    first, _ = run()
    bench.run([sys.executable, "-m", "benchmarks.answers", "grow", home])
    again, answer = run()
    drop_answers(home)
    if run()[1] != answer:
        raise Failed("`summary` gave another answer when nothing was kept.")
    return first, again


def _api(home: Path) -> Iterator[float]:
    from tests.support.service import RunningApi

    with RunningApi(home) as api:
        process = psutil.Process(api.process.pid)
        for is_again in (False, True):
            before = cpu_seconds(process) if is_again and grow(home) else 0
            api.client.get("/v1/summary", timeout=600).raise_for_status()
            yield cpu_seconds(process) - before


def _tui(home: Path) -> Iterator[float]:
    """From its start until it shows the figures for every call."""
    from benchmarks.tui import Terminal

    for count in (lambda: Store(home).status().calls, lambda: grow(home)):
        everything = f"{count():,} requests"
        with Terminal(home, Path(sys.pycache_prefix or home.with_name("bytecode"))) as terminal:
            terminal.wait_for(everything, terminal.started)
            yield cpu_seconds(terminal.process, *terminal.process.children())
            terminal.quit()


if __name__ == "__main__":
    STEPS: dict[str, Callable[[Path], Iterator[float] | list[int]]] = {
        "grow": lambda home: [grow(home)],
        "api": _api,
        "tui": _tui,
    }
    print(*STEPS[sys.argv[1]](Path(sys.argv[2])))
