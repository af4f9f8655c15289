"""Carries exchanges to the recorder process, and keeps that process alive.

The request path only appends to a bounded queue. One thread does the rest, so a recorder that is
slow, frozen or dead costs observations, which are counted, and never a request.
"""

import contextlib
import fcntl
import itertools
import os
import re
import select
import subprocess
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence

import msgspec

from addons.capture import Capture
from addons.counters import RecorderCounts
from addons.notices import warn

MAX_QUEUE_BYTES = 128 << 20
STALL_SECONDS = 60.0
CLOSE_STALL_SECONDS = 10.0

FELL_BEHIND = "the recorder fell behind"
NOT_CAPTURED = "the proxy could not copy them"

_LOSS_FRAME = 1 << 31
_EXCHANGE_OVERHEAD_BYTES = 4096  # headers and objects, so that empty bodies are bounded too
_PIPE_BYTES = 1 << 20
# The thread looks for work on a timer: waking it would cost every request a context switch.
_BUSY_POLL_MS = 50
_IDLE_POLL_MS = 250
_IDLE_AFTER_SECONDS = 0.5
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5.0
_IF_UNACKNOWLEDGED = {"the recorder stopped before it had saved them": 1}

# Between its acknowledgements, the recorder tells how it fares, in lines of JSON.
_STATUS_LINE = re.compile(rb"\{.*\n")

type _Losses = Mapping[str, int]
type _Frame = Iterator[bytes | bytearray]


class _Status(msgspec.Struct):
    lost: int  # by this recorder itself, since it started
    unshipped_since: float | None


def count_acknowledgements(output: bytes) -> int:
    return _STATUS_LINE.sub(b"", output).count(b".")


def _size(call: Capture) -> int:
    bodies = filter(None, (call.request, call.response))
    return sum(body.bytes_in_memory for body in bodies) + _EXCHANGE_OVERHEAD_BYTES


def _loss_frame(losses: _Losses) -> _Frame:
    payload = msgspec.msgpack.encode(losses)
    return iter([(len(payload) | _LOSS_FRAME).to_bytes(4, "little") + payload])


def _call_frame(call: Capture) -> _Frame:
    """The Exchange as a msgpack array, in parts, so that no body is ever copied whole."""
    exchange, bodies = call.exchange, {"request_body": call.request, "response_body": call.response}
    head = bytearray(4) + b"\xdc" + len(exchange.__struct_fields__).to_bytes(2)
    parts: list[_Frame] = [iter([head])]
    between, size = head, -4
    for field in exchange.__struct_fields__:
        if body := bodies.get(field):
            between += b"\xc6" + body.size.to_bytes(4)
            size += len(between) + body.size
            parts += [body.chunks(), iter([between := bytearray()])]
        else:
            between += msgspec.msgpack.encode(getattr(exchange, field))
    head[:4] = (size + len(between)).to_bytes(4, "little")
    return itertools.chain(*parts)


class Handoff:
    """`on_start` is given the descriptor of each new recorder's output."""

    def __init__(
        self,
        command: Sequence[str],
        counts: RecorderCounts | None = None,
        on_start: Callable[[int], None] = lambda descriptor: None,
    ) -> None:
        self._command = command
        self._counts = counts or RecorderCounts()
        self._on_start = on_start
        self._lock = threading.Lock()
        self._queue: deque[tuple[Capture, int]] = deque()  # each with its size
        self._losses: Counter[str] = Counter()  # not yet sent to a recorder
        self._lost_by_recorder = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._supervise, name="handoff", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def submit(self, call: Capture) -> None:
        counts = self._counts
        if counts.queued_bytes > MAX_QUEUE_BYTES // 2:  # so that a long rush loses nothing
            with contextlib.suppress(MemoryError, OSError):
                for body in filter(None, (call.request, call.response)):
                    body.overflow()
        size = _size(call)
        with self._lock:
            counts.unsaved += 1
            if self._queue and counts.queued_bytes + size > MAX_QUEUE_BYTES:
                self._losses[FELL_BEHIND] += 1
                counts.lost += 1
            else:
                self._queue.append((call, size))
                counts.queued += 1
                counts.queued_bytes += size

    def lose(self, reason: str, count: int = 1) -> None:
        with self._lock:
            self._losses[reason] += count
            self._counts.unsaved += count
            self._counts.lost += count

    def close(self) -> None:
        """Wait until everything is recorded, for as long as the recorder makes progress."""
        self._closing.set()
        self._thread.join()
        if lost := len(self._queue) + self._losses.total():
            warn(f"Calls forwarded but not recorded, and missing from the store's count: {lost}.")

    def _supervise(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            last_try = self._closing.is_set()
            began = time.monotonic()
            try:
                self._run_recorder()
            except OSError as error:
                warn(f"The recorder could not run ({error.strerror}). Calls are still forwarded.")
            if last_try or (self._closing.is_set() and not self._queue and not self._losses):
                return
            warn("The recorder stopped, and is being restarted. Calls are still forwarded.")
            if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            self._closing.wait(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _run_recorder(self) -> None:
        # For each frame that has been sent, what is lost unless the recorder acknowledges it.
        unacknowledged: deque[_Losses] = deque()
        # A session of its own keeps Ctrl-C from the recorder: it stops when its input ends.
        with subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        ) as child:
            assert child.stdout
            try:
                self._counts.pid, self._lost_by_recorder = child.pid, 0
                self._on_start(child.stdout.fileno())
                self._feed(child, unacknowledged)
            finally:
                child.kill()
                self._counts.pid = 0
                self._hear(child.stdout.read(), unacknowledged)
                with self._lock:
                    for losses in unacknowledged:
                        self._losses.update(losses)
                        self._counts.lost += losses is _IF_UNACKNOWLEDGED

    def _feed(self, child: subprocess.Popen[bytes], unacknowledged: deque[_Losses]) -> None:
        """Write frames and read acknowledgements, until the recorder exits or stalls."""
        assert child.stdin and child.stdout
        os.set_blocking(child.stdin.fileno(), False)
        with contextlib.suppress(AttributeError, OSError):  # only Linux can widen a pipe
            fcntl.fcntl(child.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        parts = self._parts(unacknowledged)
        unsent = memoryview(b"")
        progress_at = acknowledged_at = time.monotonic()
        while time.monotonic() - progress_at < self._patience(unacknowledged):
            closing = self._closing.is_set()
            if not unacknowledged and not child.stdin.closed:
                progress_at = time.monotonic()
            try:
                while not child.stdin.closed and (unsent := unsent or next(parts)):
                    unsent = unsent[os.write(child.stdin.fileno(), unsent) :]
            except BlockingIOError:
                pass
            except BrokenPipeError:
                return
            if closing and not unsent:
                child.stdin.close()

            poller = select.poll()
            poller.register(child.stdout, select.POLLIN)
            if unsent:
                poller.register(child.stdin, select.POLLOUT)
            idle = time.monotonic() - acknowledged_at > _IDLE_AFTER_SECONDS
            if child.stdout.fileno() in dict(poller.poll(_IDLE_POLL_MS if idle else _BUSY_POLL_MS)):
                if not (output := child.stdout.read(_PIPE_BYTES)):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.wait(STALL_SECONDS)
                    return
                if self._hear(output, unacknowledged):
                    progress_at = acknowledged_at = time.monotonic()

    def _hear(self, output: bytes, unacknowledged: deque[_Losses]) -> int:
        """Take in what the recorder wrote. Returns how many frames it acknowledged."""
        frames = min(count_acknowledgements(output), len(unacknowledged))
        with self._lock:
            for _ in range(frames):
                self._counts.unsaved -= sum(unacknowledged.popleft().values())
            for line in _STATUS_LINE.findall(output):
                with contextlib.suppress(msgspec.DecodeError):
                    self._note(msgspec.json.decode(line, type=_Status))
        return frames

    def _note(self, status: _Status) -> None:
        self._counts.lost += status.lost - self._lost_by_recorder
        self._lost_by_recorder = status.lost
        self._counts.unshipped_since = status.unshipped_since or 0

    def _patience(self, unacknowledged: deque[_Losses]) -> float:
        """With every frame safe, a closing recorder is filling the store or shipping."""
        if self._closing.is_set() and unacknowledged:
            return CLOSE_STALL_SECONDS
        return STALL_SECONDS

    def _parts(self, unacknowledged: deque[_Losses]) -> Iterator[memoryview]:
        """What there is to write, for ever; an empty part whenever there is nothing."""
        while True:
            if frame := self._take(unacknowledged):
                yield from (memoryview(part) for part in frame if part)
            else:
                yield memoryview(b"")

    def _take(self, unacknowledged: deque[_Losses]) -> _Frame | None:
        with self._lock:
            losses, self._losses = dict(self._losses), Counter()
            call, size = self._queue.popleft() if self._queue and not losses else (None, 0)
            if call:
                self._counts.queued -= 1
                self._counts.queued_bytes -= size
        if losses:
            if FELL_BEHIND in losses:
                warn("The recorder fell behind, so some calls were forwarded but not recorded.")
            unacknowledged.append(losses)
            return _loss_frame(losses)
        if not call:
            return None
        try:
            frame = _call_frame(call)
        except ValueError, MemoryError:
            with self._lock:
                self._losses[NOT_CAPTURED] += 1
                self._counts.lost += 1
            return self._take(unacknowledged)
        unacknowledged.append(_IF_UNACKNOWLEDGED)
        return frame
