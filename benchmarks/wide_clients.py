"""Walk through the HTTP API, MCP or the terminal UI on a store, and print each step's cost.

    python -m benchmarks.wide_clients api|mcp|tui HOME
    python -m benchmarks.wide_clients receive FILE

A step's cost is the CPU seconds of the product's processes, and their memory afterwards in MiB.
"""

import asyncio
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import batched
from pathlib import Path

import psutil

from benchmarks.running import cpu_seconds
from benchmarks.tui import BACK, ENTER, Terminal
from tests.support.receiver import Receiving
from tests.support.service import RunningApi, mcp_client

PATIENCE = 900
QUIET_SECONDS, IDLE_CPU = 0.5, 0.035


class Meter:
    """Of all this process's descendants."""

    def __init__(self) -> None:
        self.steps: dict[str, tuple[float, float]] = {}
        self._cpu: dict[int, float] = {}
        self._spent = 0.0

    def read(self) -> tuple[float, float]:
        memory = 0
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                self._cpu[process.pid] = cpu_seconds(process)
                memory += process.memory_info().rss
        return sum(self._cpu.values()), memory / 2**20

    def note(self, step: str) -> None:
        spent, memory = self.read()
        self.steps[step], self._spent = (spent - self._spent, memory), spent


def api(home: Path, meter: Meter) -> None:
    with RunningApi(home) as server:

        def get(step: str, path: str, **query: object) -> bytes:
            reply = server.client.get(path, params=query, timeout=PATIENCE).raise_for_status()
            meter.note(step)
            return reply.content

        get("start and health", "/health")
        get("first summary", "/v1/summary")
        get("summary again", "/v1/summary")
        get("findings", "/v1/findings")
        page = json.loads(get("receipts", "/v1/receipts", sort="cost", filter="-hit=hit"))
        get("one receipt", f"/v1/receipts/{page['receipts'][0]['id']}")
        get("levers", "/v1/levers")
        get("report", "/v1/report")
        get("metrics", "/metrics")


async def mcp(home: Path, meter: Meter) -> None:
    async with mcp_client(home) as client:

        async def call(step: str, tool: str, **arguments: object) -> dict:
            result = await client.call_tool(tool, arguments, PATIENCE)
            if result.is_error:
                raise RuntimeError(result.content)
            meter.note(step)
            return result.structured_content

        await client.list_tools()
        meter.note("start")
        await call("first summary", "summary")
        await call("findings", "findings")
        page = await call("receipts", "receipts", sort="cost")
        await call("one receipt", "receipt", id=page["receipts"][0]["id"])
        await call("levers", "levers")


def receive(log: Path, meter: Meter) -> None:
    """A line of OTLP is one batch. Other lines go a hundred at a time."""
    with (
        tempfile.TemporaryDirectory() as home,
        Receiving(Path(home)) as server,
        log.open("rb") as file,
    ):
        is_otlp = b"resourceSpans" in file.peek()[:100]
        for lines in batched(file, 1 if is_otlp else 100):
            path = "/v1/traces" if is_otlp else "/v1/exchanges"
            reply = server.post(path, b"".join(lines), {"content-type": "application/json"})
            if reply.status != 200:
                raise RuntimeError(reply.body)
        meter.note("receive")


def _screens() -> Iterator[tuple[str, str]]:
    yield "findings", "2"
    yield "a finding", ENTER
    yield "workloads", BACK + "3"
    yield "a workload", ENTER
    yield "requests", BACK + "4"
    yield "a receipt", "G" + ENTER
    yield "a timeline", "t"
    yield "sorting requests", BACK + BACK + "4s"
    yield "filtering requests", "fmiss" + ENTER
    yield "groups", "5"
    yield "levers", "6"
    yield "a ledger", ENTER
    yield "coverage", BACK + "i"


def tui(home: Path, meter: Meter) -> None:
    def settle(step: str) -> None:
        """The screens differ with the traffic, so a step ends when the work does."""
        before, deadline = -1.0, time.monotonic() + PATIENCE
        while (spent := meter.read()[0]) > before + IDLE_CPU:
            before, until = spent, time.monotonic() + QUIET_SECONDS
            while time.monotonic() < until:
                terminal.read(0.05)
            if until > deadline or terminal.process.poll() is not None:
                raise RuntimeError(f"{step}: {terminal.drawn[-2000:]!r}")
        meter.note(step)

    with (
        tempfile.TemporaryDirectory() as scratch,
        Terminal(home, Path(sys.pycache_prefix or scratch)) as terminal,
    ):
        terminal.wait_for("You pay", terminal.started)
        settle("start and overview")
        for step, keys in _screens():
            for key in keys:
                terminal.press(key, "")
            settle(step)
        terminal.quit()


def main() -> None:
    client, home, meter = sys.argv[1], Path(sys.argv[2]), Meter()
    if client == "mcp":
        asyncio.run(mcp(home, meter))
    else:
        {"api": api, "tui": tui, "receive": receive}[client](home, meter)
    print(json.dumps(meter.steps))


if __name__ == "__main__":
    main()
