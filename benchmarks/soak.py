"""Many streams at once through a real sidecar, while it is broken and reloaded in turn.

    python -m benchmarks.soak [--requests N] [--streams N] [--no-faults]

It fails if a connection is refused, if an answer is altered, if one is missing that was not in a
proxy when that was killed, if a call that reached the upstream is neither stored nor counted as
lost, if anything is lost without a fault, or if the proxy's memory keeps growing.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from addons.handoff import MAX_QUEUE_BYTES
from benchmarks import loopback
from observer.model.traffic import Window
from observer.store.store import Store

KILOBYTES = 20
WORDS = 5
GAP_SECONDS = 0.01
CALLS_A_CONNECTION = 100
PARTS = 20  # of the run; with faults, every other part has one
GROWTH_ALLOWED_MB = 20

type Fault = Callable[[psutil.Process, Path], contextlib.AbstractContextManager[None]]


def _signal_recorder(sidecar: psutil.Process, action: str) -> None:
    for recorder in loopback.recorders(sidecar):
        with contextlib.suppress(psutil.NoSuchProcess):
            getattr(recorder, action)()


@contextlib.contextmanager
def recorder_frozen(sidecar: psutil.Process, home: Path) -> Iterator[None]:
    _signal_recorder(sidecar, "suspend")
    yield
    _signal_recorder(sidecar, "resume")


@contextlib.contextmanager
def recorder_killed(sidecar: psutil.Process, home: Path) -> Iterator[None]:
    _signal_recorder(sidecar, "kill")
    yield


@contextlib.contextmanager
def recorder_crash_looping(sidecar: psutil.Process, home: Path) -> Iterator[None]:
    async def keep_killing() -> None:
        while True:
            _signal_recorder(sidecar, "kill")
            await asyncio.sleep(0.2)

    killing = asyncio.create_task(keep_killing())
    yield
    killing.cancel()


@contextlib.contextmanager
def store_locked(sidecar: psutil.Process, home: Path) -> Iterator[None]:
    with Store(home).database.exclusive():
        yield


@contextlib.contextmanager
def proxy_killed(sidecar: psutil.Process, home: Path) -> Iterator[None]:
    for child in sidecar.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if "cacheshadow.sidecar.proxy" in child.cmdline():
                child.kill()
    yield


@contextlib.contextmanager
def reloaded(sidecar: psutil.Process, home: Path) -> Iterator[None]:
    sidecar.send_signal(signal.SIGHUP)
    yield


FAULTS: list[Fault] = [
    *(recorder_frozen, proxy_killed, recorder_killed, reloaded),
    *(store_locked, proxy_killed, recorder_crash_looping, reloaded),
]
DYING_SECONDS = 1  # a client may still take a killed proxy's connection for a live one


@dataclass
class Progress:
    done: int = 0
    open_streams: int = 0
    most_open_streams: int = 0
    killed_at: float = 0
    problems: Counter[str] = field(default_factory=Counter)


async def _client(url: str, numbers: Iterator[int], progress: Progress) -> None:
    template = loopback.request_body(KILOBYTES, stream=True)
    while first := next(numbers, 0):
        async with aiohttp.ClientSession(headers=loopback.HEADERS) as session:
            for number in itertools.chain([first], itertools.islice(numbers, CALLS_A_CONNECTION)):
                body = template.replace(b"question 0", b"question %d" % number)
                began = time.monotonic()
                progress.open_streams += 1
                progress.most_open_streams = max(progress.most_open_streams, progress.open_streams)
                try:
                    async with session.post(
                        url, data=body, headers={"x-call": str(number)}
                    ) as reply:
                        if await reply.read() != b"".join(
                            loopback.answer(str(number), WORDS, True)
                        ):
                            progress.problems["altered" if reply.status == 200 else "failed"] += 1
                except aiohttp.ClientConnectorError:
                    progress.problems["refused"] += 1
                except aiohttp.ClientError, TimeoutError:
                    was_in_it = began < progress.killed_at + DYING_SECONDS and (
                        time.monotonic() < progress.killed_at + 5 * DYING_SECONDS
                    )
                    progress.problems["cut" if was_in_it else "failed"] += 1
                progress.open_streams -= 1
                progress.done += 1


def _largest_child(sidecar: psutil.Process) -> int:
    sizes = [0]
    for child in sidecar.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes.append(child.memory_info().rss)
    return max(sizes)


async def _run(
    url: str, sidecar: psutil.Process, home: Path, requests: int, streams: int, faults: bool
) -> tuple[Progress, list[int]]:
    """Also gives the proxy's peak megabytes in each part of the run."""
    progress, numbers = Progress(), iter(range(1, requests + 1))
    clients = asyncio.gather(*(_client(url, numbers, progress) for _ in range(streams)))
    peaks, coming = [], itertools.cycle(FAULTS)
    for part in range(1, PARTS + 1):
        faulty = faults and part % 2 == 0 and part < PARTS - 2
        fault = next(coming) if faulty else None
        if fault is proxy_killed:
            progress.killed_at = time.monotonic()
        with fault(sidecar, home) if fault else contextlib.nullcontext():
            peak = _largest_child(sidecar)
            while progress.done < requests * part // PARTS and not clients.done():
                await asyncio.sleep(0.2)
                peak = max(peak, _largest_child(sidecar))
        peaks.append(peak >> 20)
    await clients
    return progress, peaks


def soak(requests: int = 100_000, streams: int = 200, faults: bool = True) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        scratch, home = Path(folder), Path(folder) / "home"
        with (
            loopback.stand_in(scratch, WORDS, GAP_SECONDS) as upstream,
            loopback.sidecar(scratch, home, upstream) as (url, sidecar),
        ):
            began = time.monotonic()
            progress, peaks = asyncio.run(
                _run(f"{url}/v1/messages", sidecar, home, requests, streams, faults)
            )
            seconds = time.monotonic() - began
            reached_upstream = loopback.ask(f"{upstream}/calls")
            health = loopback.ask(url.replace("/anthropic", "/_health"))
        stored, lost = Store(home).status().calls, Counter[str]()
        for loss in Store(home).snapshot().losses(Window()):
            lost[loss.reason] += loss.count

    # A frozen recorder fills the queue, which is the one thing that may take more memory.
    allowed = GROWTH_ALLOWED_MB + faults * (MAX_QUEUE_BYTES >> 20)
    problems = progress.problems
    checks = {
        "an answer was missing or altered": problems["failed"] + problems["altered"],
        "a connection was refused": problems["refused"],
        "a call was neither stored nor counted": stored + lost.total() < reached_upstream,
        "a call was stored twice": stored > requests,
        "a call was lost without a fault": not faults and lost.total(),
        "memory grew": max(peaks) > peaks[0] + allowed,
    }
    return {
        "schema_version": 1,
        "requests": progress.done,
        "streams_at_once": progress.most_open_streams,
        "seconds": round(seconds, 1),
        "proxies_killed": health["restarts"],
        "reloads": health["reloads"],
        "refused": problems["refused"],
        "cut_by_a_kill": problems["cut"],
        "reached_upstream": reached_upstream,
        "failed": problems["failed"],
        "altered": problems["altered"],
        "stored": stored,
        "lost": dict(lost),
        "proxy_peak_mb_by_part": peaks,
        "problems": [problem for problem, found in checks.items() if found],
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--requests", type=int, default=100_000)
    parser.add_argument("--streams", type=int, default=200)
    parser.add_argument("--no-faults", action="store_true")
    options = parser.parse_args()
    figures = soak(options.requests, options.streams, not options.no_faults)
    print(json.dumps(figures))
    sys.exit(1 if figures["problems"] else 0)


if __name__ == "__main__":
    main()
