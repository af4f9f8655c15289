"""Read any response body as a list of JSON events. A damaged or missing end loses only itself."""

import base64
import json
import re
import struct
import zlib
from collections.abc import Buffer, Iterator

import msgspec

from observer.model.values import Json, listed

_PRELUDE = struct.Struct(">III")  # frame length, length of the headers, checksum of those two
_CHECKSUM_BYTES = 4
_FRAME_TYPE = re.compile(rb":(event-type|exception-type|error-code)\x07")
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+[{\[]")
_BETWEEN_VALUES = re.compile(r"[\s,\[]*+")
_object = msgspec.json.Decoder(dict).decode
_lenient = json.JSONDecoder(strict=False)


def read_events(body: Buffer) -> list[Json]:
    """Plain JSON is one event. An array, JSON lines, SSE and an AWS event stream are many."""
    if _JSON_START.match(body):
        return _json_values(body)
    data = bytes(body)
    if _frame_at(data, 0):
        return list(_aws_events(data))
    return _server_sent_events(data)


def _json_values(body: Buffer) -> list[Json]:
    try:
        values = listed(msgspec.json.decode(body))
    except ValueError, RecursionError:
        values = list(_leading_values(str(body, "utf-8-sig", "replace")))
    return [value for value in values if isinstance(value, dict)]


def _leading_values(text: str) -> Iterator[object]:
    at = 0
    while gap := _BETWEEN_VALUES.match(text, at):
        try:
            value, at = _lenient.raw_decode(text, gap.end())
        except ValueError, RecursionError:
            return
        yield value


def _server_sent_events(body: bytes) -> list[Json]:
    events, data = list[Json](), list[bytes]()
    for line in [*body.removeprefix(b"\xef\xbb\xbf").splitlines(), b""]:
        if line[:5] == b"data:":
            data.append(line[5:])
        elif data and not line:
            try:
                events.append(_object(text := b"\n".join(data)))
            except ValueError, RecursionError:
                events += _json_values(text)
            data.clear()
    return events


def _frame_at(body: bytes, at: int) -> tuple[int, int] | None:
    """Where the payload of a whole frame starts, and where the frame ends."""
    if at + _PRELUDE.size > len(body):
        return None
    length, headers_length, checksum = _PRELUDE.unpack_from(body, at)
    payload, end = at + _PRELUDE.size + headers_length, at + length
    is_whole = payload + _CHECKSUM_BYTES <= end <= len(body)
    return (payload, end) if is_whole and checksum == zlib.crc32(body[at : at + 8]) else None


def _aws_events(body: bytes) -> Iterator[Json]:
    at = 0
    while frame := _frame_at(body, at):
        payload, end = frame
        kind = _FRAME_TYPE.search(body, at + _PRELUDE.size, payload)
        if kind and kind[1] != b"event-type":
            yield {"error": True}
        else:
            for event in _json_values(body[payload : end - _CHECKSUM_BYTES]):
                yield from _unwrapped(event)
        at = end


def _unwrapped(event: Json) -> list[Json]:
    """InvokeModel sends each of the model's own events as base64."""
    if "bytes" not in event:
        return [event]
    try:
        return _json_values(base64.b64decode(event["bytes"]))
    except TypeError, ValueError:
        return []
