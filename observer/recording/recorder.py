"""The sidecar's child: it turns the exchanges on its stdin into observations in the store.

Each frame is acknowledged with one byte on stdout, once it is in the spool or counted as lost. The
main thread only ever appends to the spool; other threads feed the store and ship from it. With
--status, lines of JSON stand between the acknowledgements.
"""

import argparse
import os
import secrets
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from observer.allocator import keep_freed
from observer.errors import UserError, warn
from observer.exchange import Exchange
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.fingerprint.key import key_id, load_key
from observer.model.columns import make_storable
from observer.model.observation import MINUTE, SECOND
from observer.model.traffic import Loss
from observer.recording.repeating import Repeating
from observer.recording.upkeep import Upkeep
from observer.store.loss_page import LossPage
from observer.store.retention import Retention
from observer.store.spool import SpoolWriter
from observer.store.store import Store
from observer.wire.frames import read_frames
from observer.wire.observe import observe

STATUS_EVERY = 1.0  # seconds


class _Uncopied(Exchange, kw_only=True):
    """Its bodies stay in the frame that they came in."""

    request_body: memoryview = memoryview(b"")  # type: ignore[assignment]
    response_body: memoryview = memoryview(b"")  # type: ignore[assignment]


_decode_exchange = msgspec.msgpack.Decoder(_Uncopied).decode
_decode_counts = msgspec.msgpack.Decoder(dict[str, int]).decode


class Recorder:
    def __init__(self, home: Path, keep_text: bool, key_of: Path) -> None:
        self._home, self._key_of = home, key_of
        self._keep_text = keep_text
        self._spool = SpoolWriter(home)
        self._reserve = LossPage(home)
        self._lock = threading.Lock()
        self._keyed: tuple[str, Fingerprinter] | None = None
        self._key_is_fresh = False
        self._unwritten: dict[tuple[str, int], Loss] = {}  # by reason and minute
        self._failing = ""
        self.lost = 0  # of the calls that reached it

    def follow(self, frames: BinaryIO, acknowledgements: int) -> None:
        for payload, is_losses in read_frames(frames):
            with self._lock:
                if is_losses:
                    for reason, count in _decode_counts(payload).items():
                        self._lose(reason, count)
                else:
                    self._record(payload)
                self._write_losses()
            del payload  # or it would stay in memory beside the next
            with suppress(BrokenPipeError):  # the proxy died; what it had sent is still good
                os.write(acknowledgements, b".")

    def seal(self) -> None:
        with self._lock:
            self._write_losses()
            self._spool.seal()
            self._key_is_fresh = False

    def close(self) -> None:
        self.seal()
        with self._lock:
            if lost := sum(loss.count for loss in self._unwritten.values()):
                warn(f"{lost} calls were not recorded, and {self._home} still can't be written.")
            self._unwritten.clear()
            self._reserve.close()

    def _record(self, payload: bytes) -> None:
        at = None
        try:
            exchange = _decode_exchange(payload)
            at = int(exchange.started_at * SECOND)
            made_with, fingerprinter = self._fingerprinter()
            observation = observe(exchange, fingerprinter)
            observation.id, observation.origin = secrets.randbits(64), "live"
            make_storable(observation)
            self._spool.append(observation, made_with)
            self._failing = ""
        except OSError as error:
            self._fail(f"the state folder could not be written: {error.strerror}", at)
        except UserError as error:
            self._fail(str(error), at)
        except Exception as error:  # Its message could quote a prompt, so only its type is kept.
            self._fail(f"the recorder could not read a call ({type(error).__name__})", at)

    def _fingerprinter(self) -> tuple[str, Fingerprinter]:
        """The key is read again after each seal, in case it was replaced."""
        if self._keyed is None or not self._key_is_fresh:
            key = load_key(self._key_of)
            if self._keyed is None or self._keyed[0] != key_id(key):
                self._keyed = key_id(key), Fingerprinter(key, self._keep_text)
            self._key_is_fresh = True
        return self._keyed

    def _fail(self, reason: str, at: int | None) -> None:
        if reason != self._failing:
            warn(f"Calls are forwarded but not recorded in {self._home}: {reason}")
            self._failing = reason
        self.lost += 1
        self._lose(reason, 1, at)

    def _lose(self, reason: str, count: int, at: int | None = None) -> None:
        at = at or time.time_ns() // 1000
        slot = reason, at // MINUTE
        earlier = self._unwritten.get(slot) or Loss(reason, 0, at)
        self._unwritten[slot] = Loss(reason, earlier.count + count, earlier.at)

    def _write_losses(self) -> None:
        with suppress(OSError):  # they wait in memory for the disk to come back
            while self._unwritten:
                slot = next(iter(self._unwritten))
                self._spool.append(self._unwritten[slot])
                del self._unwritten[slot]
        self._reserve.hold(self._unwritten.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True)
    parser.add_argument("--keep-text", action="store_true")
    parser.add_argument("--ship", metavar="DEST", default="")
    parser.add_argument("--key-of", type=Path, metavar="HOME")
    parser.add_argument("--retention-days", type=float, default=0)
    parser.add_argument("--retention-gb", type=float, default=0)
    parser.add_argument("--status", action="store_true")
    options = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # the end of input is the signal to stop
    os.nice(5)
    keep_freed(mebibytes=16)

    recorder = Recorder(options.home, options.keep_text, options.key_of or options.home)
    retention = Retention(options.retention_days, options.retention_gb)
    upkeep = Upkeep(Store(options.home), options.ship, retention, recorder.seal)
    reported = b""

    def report() -> float:
        nonlocal reported
        _, since = upkeep.backlog()
        status = {"lost": recorder.lost, "unshipped_since": since and since / SECOND}
        if (line := msgspec.json.encode(status) + b"\n") != reported:
            with suppress(BrokenPipeError):
                os.write(sys.stdout.fileno(), reported := line)
        return STATUS_EVERY

    reporting = Repeating(report, "No status", STATUS_EVERY) if options.status else None
    recorder.follow(sys.stdin.buffer, sys.stdout.fileno())
    recorder.close()
    upkeep.finish()
    if reporting:
        reporting.finish(within=5)
    os._exit(0)  # without waiting for a thread that is stuck on a disk or a bucket


if __name__ == "__main__":
    main()
