"""The latency that the sidecar adds, beside bare mitmdump and LiteLLM's proxy.

    python -m benchmarks.proxy [--litellm PATH] [--requests N] [--json]

Each path gets the same 100 KB calls from one keep-alive client, in short turns, so that a change
in the machine's load falls on all of them. LiteLLM needs an environment of its own:

    uv venv /tmp/litellm && uv pip install --python /tmp/litellm 'litellm[proxy]'
"""

import argparse
import asyncio
import contextlib
import json
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from benchmarks import loopback
from benchmarks.running import cpu_seconds
from observer.store.store import Store

KILOBYTES = 100
WORDS = 195  # with the five events that frame them, 200 a stream
TURN = 25  # calls in a row on one path
WARM_UP = 10
PACE_SECONDS = 0.001

# Without this, mitmdump would hold each stream until it ends.
MITMDUMP_STREAMS = "stream_large_bodies=1"


@dataclass
class Timed:
    url: str
    process: psutil.Process | None = None
    first_byte: list[float] = field(default_factory=list)
    total: list[float] = field(default_factory=list)


def mitmdump(stack: contextlib.ExitStack, scratch: Path, upstream: str, *options: str) -> Timed:
    port = loopback.free_port()
    command = [Path(sys.executable).with_name("mitmdump"), "-q", *options]
    command += ["--mode", f"reverse:{upstream}@127.0.0.1:{port}"]
    return Timed(
        f"http://127.0.0.1:{port}", stack.enter_context(loopback.listening(command, port, scratch))
    )


def _litellm(stack: contextlib.ExitStack, scratch: Path, upstream: str, program: Path) -> Timed:
    target = {"model": f"anthropic/{loopback.MODEL}", "api_base": upstream, "api_key": "sk-none"}
    settings = {
        "model_list": [{"model_name": loopback.MODEL, "litellm_params": target}],
        "general_settings": {"master_key": loopback.HEADERS["x-api-key"]},
    }
    (scratch / "litellm.yaml").write_text(json.dumps(settings))
    port = loopback.free_port()
    command = [program, "--config", scratch / "litellm.yaml", "--host", "127.0.0.1", "--port", port]
    offline = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }
    process = stack.enter_context(loopback.listening(command, port, scratch, offline))
    return Timed(f"http://127.0.0.1:{port}", process)


async def _call(session: aiohttp.ClientSession, path: Timed, body: bytes) -> None:
    start = time.perf_counter()
    async with session.post(f"{path.url}/v1/messages", data=body) as response:
        received = await response.content.readany()
        path.first_byte.append((time.perf_counter() - start) * 1000)
        received += await response.content.read()
        path.total.append((time.perf_counter() - start) * 1000)
    if received.count(b"word ") != WORDS:
        raise RuntimeError(f"{path.url} answered {response.status}: {received[:300]!r}")


async def _take_turns(paths: list[Timed], stream: bool, requests: int) -> None:
    async with aiohttp.ClientSession(headers=loopback.HEADERS) as session:
        for number, first in enumerate(range(0, requests, TURN)):
            variants = range(first, min(first + TURN, requests))
            bodies = [loopback.request_body(KILOBYTES, stream, variant) for variant in variants]
            leader = number % len(paths)
            for path in paths[leader:] + paths[:leader]:
                for body in bodies:
                    await _call(session, path, body)
                await asyncio.sleep(0.1)  # so that no path pays for another's background work


async def _set_gap(upstream: str, seconds: float) -> None:
    async with aiohttp.request("PUT", f"{upstream}/gap/{seconds}", raise_for_status=True):
        pass


def _cpu(path: Timed) -> tuple[float, float]:
    if not path.process:
        return 0, 0
    relaying = cpu_seconds(path.process, *path.process.children())
    return relaying, cpu_seconds(*loopback.recorders(path.process))


def _compare(paths: dict[str, Timed], stream: bool, requests: int) -> dict[str, dict[str, float]]:
    asyncio.run(_take_turns(list(paths.values()), stream, WARM_UP))
    time.sleep(1)
    for path in paths.values():
        path.first_byte, path.total = [], []
    before = {name: _cpu(path) for name, path in paths.items()}
    asyncio.run(_take_turns(list(paths.values()), stream, requests))
    median, direct = statistics.median, paths["direct"]
    return {
        name: {
            "added_ms": median(path.total) - median(direct.total),
            "added_mean_ms": statistics.fmean(path.total) - statistics.fmean(direct.total),
            "added_first_byte_ms": median(path.first_byte) - median(direct.first_byte),
            "p99_ms": statistics.quantiles(path.total, n=100)[-1],
            "cpu_ms": (_cpu(path)[0] - before[name][0]) * 1000 / requests,
            "recorder_cpu_ms": (_cpu(path)[1] - before[name][1]) * 1000 / requests,
        }
        for name, path in paths.items()
    }


def measure(requests: int, litellm: Path | None = None) -> dict[str, Any]:
    """For "plain", "burst" and "paced", each path's milliseconds a call.

    A burst is a stream with no gaps between its events. Added figures are medians unless named.
    """
    paced_requests = max(requests // 3, 2)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        with contextlib.ExitStack() as stack:
            upstream = stack.enter_context(loopback.stand_in(scratch, WORDS))
            paths = {
                "direct": Timed(upstream),
                "cacheshadow": Timed(
                    *stack.enter_context(loopback.sidecar(scratch, scratch / "home", upstream))
                ),
                "mitmdump": mitmdump(stack, scratch, upstream),
            }
            if litellm:
                paths["litellm"] = _litellm(stack, scratch, upstream, litellm)
            plain = _compare(paths, False, requests)
            paths["mitmdump"] = mitmdump(stack, scratch, upstream, "--set", MITMDUMP_STREAMS)
            burst = _compare(paths, True, requests)
            asyncio.run(_set_gap(upstream, PACE_SECONDS))
            paced = _compare(paths, True, paced_requests)
        recorded = Store(scratch / "home").status().calls
    if recorded != (sent := 2 * requests + paced_requests + 3 * WARM_UP):
        raise RuntimeError(f"The sidecar recorded {recorded} of {sent} calls.")
    kinds = {"plain": plain, "burst": burst, "paced": paced}
    return {"schema_version": 1, "requests": requests, **kinds}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--litellm", type=Path, metavar="PATH", help="LiteLLM's own `litellm` program"
    )
    parser.add_argument("--requests", type=int, default=1000, help="for each path and kind of call")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    figures = measure(options.requests, options.litellm)
    if options.json:
        print(json.dumps(figures, indent=2))
        return
    for kind in ("plain", "burst", "paced"):
        print(f"\n{kind:12}", *(f"{column:>19}" for column in figures[kind]["direct"]))
        for name, row in figures[kind].items():
            print(f"{name:12}", *(f"{value:19.2f}" for value in row.values()))


if __name__ == "__main__":
    main()
