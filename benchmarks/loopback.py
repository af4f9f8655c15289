"""What the proxy benchmarks share: a stand-in provider, its requests, and child processes.

Run as a module, it is the stand-in. Its answer depends only on the request's headers, so that a
client can check every byte.
"""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
from aiohttp import web

from benchmarks.running import ROOT
from cacheshadow.sidecar.upstreams import BUILT_IN

MODEL = "claude-sonnet-4-5"
HEADERS = {
    "content-type": "application/json",
    "anthropic-version": "2023-06-01",
    "x-api-key": "sk-none",
}
_START_SECONDS = 180


def request_body(kilobytes: int, stream: bool, variant: int = 0) -> bytes:
    """An agent's conversation in turns of 1 KB, the last of which is new in each variant."""
    turns = [
        {"role": ("user", "assistant")[turn % 2], "content": f'step {turn}: check("ok")\n' * 38}
        for turn in range(kilobytes // 2 * 2)
    ]
    turns.append({"role": "user", "content": f"question {variant}"})
    return json.dumps(
        {"model": MODEL, "max_tokens": 500, "stream": stream, "messages": turns}
    ).encode()


def answer(call: str, words: int, stream: bool) -> list[bytes]:
    """The chunks of the answer to one call."""
    usage = {"input_tokens": 25_000, "output_tokens": words}
    message = {"id": f"msg_{call}", "type": "message", "role": "assistant", "model": MODEL}
    if not stream:
        content = [{"type": "text", "text": "word " * words}]
        return [
            json.dumps(
                message | {"content": content, "stop_reason": "end_turn", "usage": usage}
            ).encode()
        ]

    def event(kind: str, **fields: object) -> bytes:
        return f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode()

    return [
        event("message_start", message=message | {"content": [], "usage": usage}),
        event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        *[event("content_block_delta", index=0, delta={"type": "text_delta", "text": "word "})]
        * words,
        event("content_block_stop", index=0),
        event("message_delta", delta={"stop_reason": "end_turn"}, usage=usage),
        event("message_stop"),
    ]


def _serve(port: int, words: int, gap_seconds: float) -> None:
    calls = 0
    held: list[asyncio.Event] = []

    async def set_gap(request: web.Request) -> web.Response:
        nonlocal gap_seconds
        gap_seconds = float(request.match_info["seconds"])
        return web.Response()

    async def release(request: web.Request) -> web.Response:
        """Start the streams that asked to be held, spread over one gap."""
        for number, stream in enumerate(held):
            asyncio.get_running_loop().call_later(gap_seconds * number / len(held), stream.set)
        held.clear()
        return web.Response()

    async def count(request: web.Request) -> web.Response:
        return web.json_response(calls)

    async def messages(request: web.Request) -> web.StreamResponse:
        nonlocal calls
        body = await request.read()
        calls += 1
        stream = b'"stream": true' in body or b'"stream":true' in body
        chunks = answer(request.headers.get("x-call", "0"), words, stream)
        if not stream:
            return web.Response(body=chunks[0], content_type="application/json")
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        if "x-hold" in request.headers:
            await response.write(chunks.pop(0))
            held.append(released := asyncio.Event())
            await released.wait()
        began = time.monotonic()
        for number, chunk in enumerate(chunks):
            # On a schedule: 200 sleeps in a row would drift by more than any proxy adds.
            if gap_seconds and number:
                await asyncio.sleep(began + number * gap_seconds - time.monotonic())
            await response.write(chunk)
        return response

    app = web.Application(client_max_size=1 << 27)
    app.router.add_post("/v1/messages", messages)
    app.router.add_put("/gap/{seconds}", set_gap)
    app.router.add_put("/release", release)
    app.router.add_get("/calls", count)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None, backlog=4096)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return int(spare.getsockname()[1])


@contextlib.contextmanager
def listening(
    command: Sequence[object], port: int, scratch: Path, variables: Mapping[str, str] = {}
) -> Iterator[psutil.Process]:
    """Run a server, with none of this shell's proxies or keys, until the block ends."""
    environment = {"PATH": os.environ["PATH"], "HOME": str(scratch), **variables}
    with (
        (scratch / f"{port}.log").open("w+") as log,
        subprocess.Popen(
            list(map(str, command)), env=environment, cwd=ROOT, stdout=log, stderr=log
        ) as server,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _accepts(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read()[-2000:]}")
                time.sleep(0.1)
            yield psutil.Process(server.pid)
        finally:
            server.terminate()


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def stand_in(scratch: Path, words: int, gap_seconds: float = 0) -> Iterator[str]:
    port = free_port()
    command = [sys.executable, "-m", "benchmarks.loopback", port, words, gap_seconds]
    with listening(command, port, scratch):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def sidecar(scratch: Path, home: Path, upstream: str) -> Iterator[tuple[str, psutil.Process]]:
    port = free_port()
    command = [sys.executable, "-P", "-m", "cacheshadow", "serve", "--port", port]
    command += [f"--upstream={name}={upstream}" for name in BUILT_IN]
    with listening(command, port, scratch, {"CACHESHADOW_HOME": str(home)}) as process:
        ask(f"http://127.0.0.1:{port}/_health")  # the port is open before the proxy runs
        yield f"http://127.0.0.1:{port}/anthropic", process


def ask(url: str) -> Any:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
        return json.load(answer)


def recorders(sidecar: psutil.Process) -> list[psutil.Process]:
    found = []
    for proxy in sidecar.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            found += proxy.children()
    return found


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
