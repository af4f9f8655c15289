"""How often the 95% intervals of `summary` and `compare` hold the true value.

    python -m benchmarks.coverage [--trials N] [--seed S] [--hours H...]

Each trial draws a window of traffic from a known process, and a small model of Anthropic's cache
bills it. docs/intervals.md has the method and the figures.
"""

import argparse
import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from statistics import fmean

from observer.fingerprint.fingerprinter import Fingerprinter
from observer.model.observation import (
    HOUR,
    MINUTE,
    SECOND,
    Api,
    Block,
    Kind,
    Marker,
    Observation,
    Role,
    Usage,
)
from observer.model.traffic import Window
from observer.store.memory import MemorySource
from projections.analysis import Options, analyse
from projections.compare.arms import AtTime
from projections.compare.measure import compare
from projections.pricing import PriceBook
from projections.result import Interval

START = int(datetime(2026, 12, 1, tzinfo=UTC).timestamp()) * SECOND
MODEL, TTL, READ, WRITE = "claude-sonnet-4-5", 5 * MINUTE, 0.1, 1.25
CONVERSATIONS = 250  # in a window, on average
APPS = {"chat": (3000, 4), "lookup": (1500, 1)}  # tokens in the head, and mean turns
BURST_MINUTES, LULL_MINUTES, BURST_RATE = 30, 150, 20

type Pattern = Callable[[random.Random, int], list[float]]


def steady(rng: random.Random, minutes: int) -> list[float]:
    """Each minute's rate of new conversations, as a multiple of the mean."""
    return [1.0] * minutes


def daily(rng: random.Random, minutes: int) -> list[float]:
    return [1 + 0.9 * math.sin(2 * math.pi * minute / 1440) for minute in range(minutes)]


def bursty(rng: random.Random, minutes: int) -> list[float]:
    share = BURST_MINUTES / (BURST_MINUTES + LULL_MINUTES)
    mean, bursting, rates = 1 + share * (BURST_RATE - 1), rng.random() < share, []
    for _ in range(minutes):
        rates.append((BURST_RATE if bursting else 1) / mean)
        bursting ^= rng.random() < 1 / (BURST_MINUTES if bursting else LULL_MINUTES)
    return rates


def _head(app: str) -> Block:
    lines = (f"The {app} app follows this rule of the handbook." for _ in range(APPS[app][0] // 12))
    return Fingerprinter(b"coverage").text("\n".join(lines), Role.SYSTEM)


HEADS = {app: _head(app) for app in APPS}


def _turns(rng: random.Random, at: int) -> Iterator[tuple[int, str, str, list[Block]]]:
    app, session = rng.choice(list(APPS)), f"s{rng.getrandbits(48)}"
    blocks = [HEADS[app]]
    while True:
        for role in (Role.ASSISTANT, Role.USER)[len(blocks) == 1 :]:
            unique, size = rng.getrandbits(64), 4 * math.ceil(rng.lognormvariate(5, 0.8))
            blocks = [*blocks, Block(unique, unique, role, Kind.TEXT, size)]
        yield at, app, session, blocks
        if rng.random() < 1 / APPS[app][1]:
            return
        at += 5 * SECOND + int(rng.expovariate(1 / MINUTE))


def traffic(
    rng: random.Random, rates: list[float], start: int, marks: str = ""
) -> list[Observation]:
    """`marks` is "" for no marker, "head", or "all" to mark a chat's last message too."""
    turns = []
    for minute, rate in enumerate(rates):
        passed = 0.0
        while (passed := passed + rng.expovariate(rate * CONVERSATIONS / len(rates))) < 1:
            turns += _turns(rng, start + int((minute + passed) * MINUTE))
    calls, last_used = [], defaultdict(int)
    for at, app, session, blocks in sorted(turns, key=lambda turn: turn[0]):
        if at >= start + len(rates) * MINUTE:
            break
        ends = [0] * bool(marks) + [len(blocks) - 1] * (marks == "all" and app == "chat")
        sizes = [block.size // 4 for block in blocks]
        marked = range(ends[-1] + 1) if ends else range(0)
        warm = [end for end in marked if at - last_used[blocks[end].hash] <= TTL]
        read = sum(sizes[: warm[-1] + 1]) if warm else 0
        written = sum(sizes[: len(marked)]) - read
        last_used.update((blocks[end].hash, at) for end in ends)
        calls.append(
            Observation(
                id=rng.getrandbits(64),
                started_at=at,
                first_byte_at=at + 1,
                api=Api.ANTHROPIC_MESSAGES,
                provider="anthropic",
                model=MODEL,
                requested_model=MODEL,
                label=app,
                session=session,
                usage=Usage(sum(sizes) - read - written, read, written, output=100),
                blocks=blocks,
                shape=f"system=., messages={'c,' * (len(blocks) - 1)}",
                markers=tuple(map(Marker, ends)),
                marker_style="cache_control" * bool(ends),
            )
        )
    return calls


@dataclass(frozen=True)
class Trial:
    truth: float
    interval: Interval | None


def summary_trials(pattern: Pattern, hours: int, trials: int, seed: int) -> dict[str, list[Trial]]:
    """The true value is the mean of the figure over all the windows."""
    rng, book = random.Random(seed), PriceBook()
    figures: dict[str, list[tuple[float, Interval | None]]] = defaultdict(list)
    for _ in range(trials):
        calls = traffic(rng, pattern(rng, hours * 60), START)
        result = analyse(MemorySource(calls), book, Options(breakdowns=())).projection
        figures["summary"].append((result.buckets_usd.unrealized, result.unrealized_ci95))
        if result.monthly.status == "measured":
            figures["monthly"].append((result.monthly_usd or 0, result.monthly.ci95))
    means = {name: fmean(usd for usd, _ in found) for name, found in figures.items()}
    return {name: [Trial(means[name], ci) for _, ci in found] for name, found in figures.items()}


def compare_trials(pattern: Pattern, hours: int, trials: int, seed: int) -> list[Trial]:
    """The true value is a window's later traffic times the fall in each app's long-run rate."""
    rng, book, change = random.Random(seed), PriceBook(), START + hours * HOUR
    listed: dict[tuple[str, str], float] = defaultdict(float)
    paid: dict[tuple[str, str], float] = defaultdict(float)
    found = []
    for _ in range(trials):
        rates = pattern(rng, 2 * hours * 60)
        before = traffic(rng, rates[: hours * 60], START, "head")
        after = traffic(rng, rates[hours * 60 :], change, "all")
        volume = dict.fromkeys(APPS, 0.0)
        for arm, calls in (("before", before), ("after", after)):
            for call in calls:
                usage = call.usage or Usage()
                listed[arm, call.label] += usage.input
                paid[arm, call.label] += (
                    usage.input_uncached + READ * usage.cache_read + WRITE * usage.cache_write
                )
                volume[call.label] += usage.input * (arm == "after")
        result = compare(MemorySource(before + after), book, AtTime(change), Window())
        usd_a_token = result.after.list_usd / sum(volume.values())
        found.append(({app: n * usd_a_token for app, n in volume.items()}, result.input_rate.ci95))
    rate = {key: paid[key] / listed[key] for key in listed}
    fall = {app: rate["before", app] - rate["after", app] for app in APPS}
    return [Trial(sum(usd[app] * fall[app] for app in APPS), ci) for usd, ci in found]


def coverage(trials: list[Trial]) -> tuple[int, int]:
    """How many intervals hold the true value, and how many trials gave one."""
    held = [it.interval[0] <= it.truth <= it.interval[1] for it in trials if it.interval]
    return sum(held), len(held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--hours", type=int, nargs="+", default=[4, 48, 8 * 24])
    options = parser.parse_args()
    print("| Interval | Hours | Steady | Daily | Bursty |\n|---|--:|--:|--:|--:|")
    for hours in options.hours:
        rows: dict[str, list[str]] = defaultdict(list)
        for pattern in (steady, daily, bursty):
            trials = summary_trials(pattern, hours, options.trials, options.seed)
            if hours < 7 * 24:
                trials["compare"] = compare_trials(pattern, hours, options.trials, options.seed)
            for name, each in trials.items():
                held, given = coverage(each)
                rows[name].append(f"{held / given:.0%} of {given}" if given else "none given")
        for name, cells in rows.items():
            print(f"| {name} | {hours} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
