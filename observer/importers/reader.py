"""What each format implements, and what all of them share."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import xxhash

from observer.dialects.outline import Outline
from observer.exchange import Exchange
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.importers.logged import Logged, observation_of
from observer.importers.nesting import Nesting
from observer.importers.providers import endpoint_of
from observer.importers.recent import Halves
from observer.importers.records import ANY, Bytes, decode
from observer.importers.sent import SentRequest, request_of
from observer.importers.turns import Histories, Turns
from observer.limits import MAX_BODY_BYTES
from observer.model.observation import SECOND, Api, Observation
from observer.model.values import Json, identifier
from observer.wire.observe import observe, observe_all

NAMED_KINDS = 500  # of records passed over; further kinds are counted together


@dataclass(frozen=True)
class ImportOptions:
    """What a block-hash trace can't say."""

    model: str = ""
    block_size: int | None = None


@dataclass
class Shared:
    """What the readers of one import, or of one receiver, have in common."""

    fingerprinter: Fingerprinter
    options: ImportOptions = ImportOptions()
    requests: dict[int, SentRequest] | None = None  # by call id; None if nobody wants them
    histories: Histories = field(default_factory=Histories)
    nesting: Nesting = field(default_factory=Nesting)
    halves: Halves = field(default_factory=Halves)
    passed_over: Counter[str] = field(default_factory=Counter)
    waiting: list[Reader] = field(default_factory=list)  # for the other files; see `conclude`


class Reader:
    """Turns one file's records into observations, whose `id` depends on content alone."""

    def __init__(
        self, shared: Shared, origin: str, path: Path | None, on_bad: Callable[[str], None]
    ) -> None:
        self.shared, self.origin, self.path = shared, origin, path
        self.fingerprinter, self.options = shared.fingerprinter, shared.options
        self.on_bad = on_bad  # for a bad part of a record whose other parts are good
        self.turns = Turns(shared.fingerprinter, shared.histories)
        self.copies: set[int] = set()  # ids of calls that another file may say more about
        self._occurrences: dict[int, int] = {}

    def begin(self, preview: list[Bytes]) -> None:
        """Sees the first records, some of which may be bad. ValueError refuses the file."""

    def read(self, record: Bytes) -> Iterable[Observation]:
        """The calls that this record completes. A bad record raises ValueError, quoting no text."""
        fields = decode(ANY, record)
        if not isinstance(fields, dict):
            raise ValueError("not a JSON object")
        self.note(fields)
        return self._unwrapped(self.turns.overflow) if self.turns.is_full else ()

    def note(self, record: Json) -> None:
        """For a reader that has no `read` of its own: gives `hold` each call in the record."""
        raise NotImplementedError

    def finish(self) -> Iterable[Observation]:
        """The calls that only the end of the file completes."""
        return self._unwrapped(self.turns.rest)

    def conclude(self) -> Iterable[Observation]:
        """For a reader that is `waiting`: the calls that only the last file completes."""
        return ()

    def note_each(self, parts: Iterable[Any], note: Callable[[Any], None], noun: str) -> None:
        """One bad part of a record spoils no other."""
        for part in parts:
            try:
                note(part)
            except ValueError as error:
                self.on_bad(f"{noun}'s {error}")

    def pass_over(self, kind: object) -> None:
        """Count a record that is sound, but no call."""
        counts, name = self.shared.passed_over, identifier(kind) or "unnamed"
        counts[name if name in counts or len(counts) < NAMED_KINDS else "other"] += 1

    @cached_property
    def written_at(self) -> int:
        """The only date that calls have where their format gives none."""
        return round((self.path.stat().st_mtime if self.path else time.time()) * SECOND)

    def beside(self, relative: str) -> bytes:
        """A small file that the format keeps near this one; empty if it isn't there."""
        try:
            path = self.path and self.path.parent / relative
            fits = path and path.is_file() and path.stat().st_size <= MAX_BODY_BYTES
            return path.read_bytes() if path and fits else b""
        except OSError, ValueError:
            return b""

    def identify(self, *content: object) -> int:
        return self.fingerprinter.fingerprint(msgspec.msgpack.encode(content))

    def numbered(self, identity: int) -> int:
        """For formats in which two identical records are two calls."""
        occurrence = self._occurrences[identity] = self._occurrences.get(identity, 0) + 1
        return identity if occurrence == 1 else self.identify(identity, occurrence)

    def observe(
        self, exchanges: Sequence[Exchange], outlines: Sequence[Outline | None] = ()
    ) -> list[Observation]:
        calls = observe_all(exchanges, self.fingerprinter, outlines)
        return list(map(self._identified, calls, exchanges, strict=True))

    def _identified(self, call: Observation, exchange: Exchange) -> Observation:
        is_cut = call.api == Api.NOT_ANALYSED and bool(exchange.response_body)
        if is_cut:
            call = self._answer_alone(exchange) or call
        identity = self.identify(
            exchange.started_at,
            exchange.url,
            exchange.label,
            exchange.session,
            exchange.tenant,
            call.body_hash or xxhash.xxh3_128_digest(exchange.request_body),
            xxhash.xxh3_128_digest(exchange.response_body),
        )
        call.id = self.numbered(identity)
        self.keep_request(call, exchange)
        return self.turns.link(call, None) if is_cut else call

    def _answer_alone(self, exchange: Exchange) -> Observation | None:
        """Tools that save traffic cut long requests short. The answer still has the usage."""
        bare = msgspec.structs.replace(exchange, request_body=b"", oversized=False)
        call = observe(bare, self.fingerprinter)
        return call if call.usage else None

    def keep_request(self, call: Observation, exchange: Exchange) -> None:
        if self.shared.requests is not None and call.body_hash:
            with suppress(ValueError, RecursionError):  # in a field that no dialect reads
                self.shared.requests[call.id] = request_of(exchange)

    def llm_calls(self, captured: Iterable[Exchange]) -> list[Observation]:
        """A capture holds all of a browser's traffic. Other sites' calls are not ours to keep."""
        calls = []
        for exchange in captured:
            (call,) = self.observe([exchange])
            if call.api != Api.OTHER or _is_for_a_model(exchange):
                calls.append(call)
            else:
                self.pass_over("request to another site")
        return calls

    def rebuild(self, logged: Logged) -> Observation:
        call = observation_of(logged, self.fingerprinter)
        if self.shared.requests is not None and logged.request and call.body_hash:
            self.shared.requests[call.id] = SentRequest(
                logged.url, logged.request, "POST", {}, rebuilt=not logged.is_whole
            )
        return call

    def hold(self, logged: Logged) -> Observation:
        """A later record of the same id replaces it."""
        call = self.rebuild(logged)
        self.turns.hold(call, (self.origin, call.session, logged.thread) if call.session else None)
        return call

    def _unwrapped(self, release: Callable[[], Iterator[Observation]]) -> Iterator[Observation]:
        held = self.turns.held
        for call, conversation in list(held.values()):
            if not (inner := self.shared.nesting.repeated_by(call)):
                continue
            del held[call.id]
            self.pass_over("span around another call")
            twin = held[inner[0]][0] if len(inner) == 1 and inner[0] in held else None
            if twin and _says_more(call, twin):
                if self.shared.requests and call.id in self.shared.requests:
                    self.shared.requests[twin.id] = self.shared.requests.pop(call.id)
                call.id, call.response_id = twin.id, twin.response_id or call.response_id
                held[twin.id] = call, conversation
        return release()


def _says_more(outer: Observation, inner: Observation) -> bool:
    if not (outer.usage and inner.usage and outer.usage.output == inner.usage.output):
        return False
    return (outer.cache_reported, bool(outer.blocks)) > (inner.cache_reported, bool(inner.blocks))


def _is_for_a_model(exchange: Exchange) -> bool:
    return bool(endpoint_of(exchange.url).provider) or b'"model"' in exchange.request_body
