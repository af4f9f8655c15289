"""The calls in some files, with their requests kept at hand for editing or sending."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec

from cacheshadow.options.reading import Reading
from observer.dialects.editing import LoggedRequest
from observer.errors import UserError
from observer.importers.sent import SentRequest
from observer.model.observation import Observation
from observer.model.values import Json
from projections.analysis import Analysis
from projections.rewriting import rewritten


class LoggedCall(NamedTuple):
    """Some fields of an observation, and then its request."""

    api: str
    provider: str
    started_at: int
    first_byte_at: int
    session: str
    label: str
    team: str
    project: str
    account: int
    request: SentRequest


@dataclass
class LoggedRequests:
    """Bodies wait in a file with no name, so that a log of any size fits and nothing is left."""

    spool: IO[bytes]
    places: dict[int, tuple[int, int]] = field(default_factory=dict)  # by id: start and offset
    edited: dict[int, int] = field(default_factory=dict)
    without_body: int = 0

    def add(self, call: Observation, request: SentRequest) -> None:
        about = (getattr(call, name) for name in LoggedCall._fields[:-1])
        self.places[call.id] = call.started_at, self._keep(LoggedCall._make((*about, request)))

    def apply(self, analysis: Analysis, what_ifs: bool) -> None:
        self.edited = {
            call: self._keep(body)
            for call, body in rewritten(analysis, self._logged, what_ifs)
            # As text, since dictionaries are equal whatever the order of their keys.
            if msgspec.json.encode(body) != msgspec.json.encode(self._call(call).request.body)
        }

    def with_plan(self, call: int) -> tuple[LoggedCall, Json]:
        """The call with this id, and its body with the plan applied."""
        logged = self._call(call)
        return logged, self._load(self.edited[call]) if call in self.edited else logged.request.body

    def in_time_order(self) -> Iterator[tuple[LoggedCall, Json]]:
        return map(self.with_plan, sorted(self.places, key=self.places.__getitem__))

    def keep_only(self, calls: set[int]) -> None:
        self.places = {call: place for call, place in self.places.items() if call in calls}
        self.without_body = len(calls) - len(self.places)

    def _logged(self, call: int) -> LoggedRequest | None:
        if call not in self.places:
            return None
        api, provider, *_, request = self._call(call)
        return LoggedRequest(api, provider, request.url, request.body)

    def _call(self, call: int) -> LoggedCall:
        logged: LoggedCall = self._load(self.places[call][1])
        return logged

    def _keep(self, value: object) -> int:
        offset = self.spool.seek(0, 2)
        pickle.dump(value, self.spool)
        return offset

    def _load(self, offset: int) -> Any:
        self.spool.seek(offset)
        return pickle.load(self.spool)


@contextmanager
def logged_requests(reading: Reading, folder: Path) -> Iterator[LoggedRequests]:
    """Read the files, after which `reading` analyses those same calls."""
    if not reading.paths:
        raise UserError("Name the files that hold the requests. The store keeps no prompt text.")
    with tempfile.TemporaryFile(dir=folder) as spool:
        found = LoggedRequests(spool)

        def note(call: Observation, request: SentRequest) -> None:
            if reading.window.holds(call.started_at):
                found.add(call, request)

        source = reading.read_files(note)
        # Two records of one call, such as a span and its event, have become one by now.
        found.keep_only(set(source.load(reading.window).calls.id.tolist()))
        if not (found.places or found.without_body):
            raise UserError("These files have no calls in that period.")
        if not found.places:
            raise UserError(f"{reading.paths[0]} holds no request bodies, only their usage.")
        yield found
