"""Run a command behind a sidecar, and hold its calls in memory."""

import io
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from cacheshadow.clients.launch import run_observed
from cacheshadow.options.logged_requests import LoggedCall, LoggedRequests
from cacheshadow.output.file_feedback import warn
from cacheshadow.settings import Settings, file_key
from cacheshadow.sidecar.config import Recording
from cacheshadow.trial.destinations import Destination, as_the_command_did
from observer.errors import UserError
from observer.exchange import Exchange
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.importers.sent import request_of
from observer.model.observation import Observation
from observer.wire.frames import read_frames
from observer.wire.observe import observe
from projections.words import counted

MOST_BYTES = 512 << 20


class Captured:
    def __init__(self) -> None:
        self.calls: list[Observation] = []
        self.requests = LoggedRequests(io.BytesIO())
        self.left_out = 0
        self._envelopes: dict[int, Exchange] = {}

    def locate(self, call: int, logged: LoggedCall) -> Destination:
        return as_the_command_did(logged.api, self._envelopes[call])

    def read(self, frames: BinaryIO, fingerprinter: Fingerprinter) -> None:
        for payload, _ in read_frames(frames):
            if self.requests.spool.tell() > MOST_BYTES:
                self.left_out += 1
                continue
            exchange = msgspec.msgpack.decode(payload, type=Exchange)
            self.calls.append(call := observe(exchange, fingerprinter))
            call.id = len(self.calls)
            if call.body_hash:
                with suppress(ValueError):  # it is then counted as a call with no request
                    self.requests.add(call, request_of(exchange))
            exchange.request_body = exchange.response_body = b""
            self._envelopes[call.id] = exchange


def captured_from(
    argv: Sequence[str],
    settings: Settings,
    upstreams: Mapping[str, str],
    upstream_ca: tuple[str, ...],
    base_urls: bool,
) -> Captured:
    captured = Captured()
    with (
        tempfile.TemporaryDirectory(prefix="cacheshadow-", ignore_cleanup_errors=True) as scratch,
        _relay(Path(scratch) / "calls", captured) as relay,
        _output_to_stderr(),
    ):
        status = run_observed(
            argv,
            settings,
            upstreams,
            base_urls,
            scratch=scratch,
            second_recorder=relay,
            recording=msgspec.structs.replace(Recording.of(settings), keep_text=False),
            forward_port=None if base_urls else 0,
            upstream_ca=upstream_ca,
        )
    if status:
        raise UserError(f"The command ended with status {status}, so nothing was sent again.")
    if not captured.calls:
        raise UserError("The command made no call. If it ignores HTTPS_PROXY, add --base-urls.")
    if captured.left_out:
        warn(f"Left out {counted(captured.left_out, 'call')} past {MOST_BYTES >> 20} MB.")
    return captured


@contextmanager
def _relay(pipe: Path, captured: Captured) -> Iterator[tuple[str, ...]]:
    """The recorder's command. A named pipe holds nothing on disk."""
    os.mkfifo(pipe, 0o600)
    fingerprinter = Fingerprinter(file_key())
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as frames:
        # While this end is open too, the reader waits for a recorder instead of finishing.
        with ThreadPoolExecutor(1) as thread, pipe.open("wb"):
            os.set_blocking(frames.fileno(), True)
            reading = thread.submit(captured.read, frames, fingerprinter)
            yield sys.executable, "-P", "-m", "cacheshadow.trial.relay", str(pipe)
        reading.result()


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """The command's output would spoil the trial's own."""
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
