"""Exchange JSONL: a user's own log, one call a line."""

import re
from collections.abc import Iterable
from typing import Any, cast

import msgspec

from observer.dialects.outline import Outline, Scalar
from observer.exchange import Exchange
from observer.importers import reader
from observer.importers.logged import http_status
from observer.importers.records import QUOTE, Bytes, decode
from observer.model.observation import Observation
from observer.model.times import to_seconds
from observer.wire.credentials import hide_credentials


class Line(msgspec.Struct, gc=False):
    sent_at: str | float
    request: Outline | list[msgspec.Raw] | Scalar
    response: msgspec.Raw
    url: str | None = None
    status: int | None = None
    first_token_at: str | float | None = None
    ended_at: str | float | None = None
    request_id: str | int | None = None
    session: str | int | None = None
    tenant: str | int | None = None
    label: str | int | None = None
    team: str | int | None = None
    project: str | int | None = None


LINE = msgspec.json.Decoder(Line, strict=False)
_encode_into = msgspec.json.Encoder().encode_into
NULL = msgspec.Raw(b"null")
TOGETHER_LINES, TOGETHER_BYTES = 128, 2 << 20
OBJECT_START = re.compile(r"\s*+\{")


class Reader(reader.Reader):
    def begin(self, preview: list[Bytes]) -> None:
        self._lines: list[Line] = []
        self._exchanges: list[Exchange] = []
        self._bytes = 0

    def read(self, record: Bytes) -> Iterable[Observation]:
        line = decode(LINE, record)
        if isinstance(line.request, dict):
            request: Any = bytearray(len(record))  # letting it grow would cost more than the copy
            _encode_into(line.request, request)
        elif isinstance(line.request, str) and OBJECT_START.match(line.request):
            request = line.request.encode()
        else:
            raise ValueError("request is not a JSON object")
        exchange = Exchange(
            started_at=to_seconds(line.sent_at, "sent_at"),
            url=_text(line.url),
            request_body=request,
            status=200 if line.status is None else http_status(line.status),
            response_body=_body(line.response),
            first_byte_at=_time(line.first_token_at, "first_token_at"),
            ended_at=_time(line.ended_at, "ended_at"),
            session=_text(line.session),
            tenant=_text(line.tenant),
            label=_text(line.label),
        )
        self._lines.append(line)
        self._exchanges.append(exchange)
        self._bytes += len(record)
        is_full = len(self._lines) == TOGETHER_LINES or self._bytes > TOGETHER_BYTES
        return self.finish() if is_full else ()

    def finish(self) -> Iterable[Observation]:
        lines, exchanges = self._lines, self._exchanges
        self.begin([])
        outlines = [line.request if isinstance(line.request, dict) else None for line in lines]
        calls = self.observe(exchanges, outlines)
        for call, line, exchange in zip(calls, lines, exchanges, strict=True):
            if (line.request_id, line.team, line.project) != (None, None, None):
                call.request_id = _text(line.request_id)
                call.team, call.project = _text(line.team), _text(line.project)
                hide_credentials(call, exchange, self.fingerprinter)
        return calls


def _body(value: msgspec.Raw) -> bytes:
    """A string holds the body as it crossed the wire, which is how a stream is logged."""
    body = memoryview(value)
    if body[0] == QUOTE:
        return msgspec.json.decode(body, type=str).encode()
    # Everything that reads a body takes any buffer, which saves copying it.
    return b"" if value == NULL else cast(bytes, body)


def _text(value: str | int | None) -> str:
    return "" if value is None else str(value).strip()


def _time(value: str | float | None, name: str) -> float | None:
    return to_seconds(value, name) if value else None
