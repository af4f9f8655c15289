"""Turn an exchange into what is kept of it."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import msgspec
from xxhash import xxh3_128_digest

from observer import dialects
from observer.dialects import hosts
from observer.dialects.call import Call, Dialect, Request
from observer.dialects.endpoint import locate
from observer.dialects.outline import Outline
from observer.dialects.streams import read_events
from observer.exchange import Exchange, Headers
from observer.fingerprint.clocks import own_clock
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.model.observation import SECOND, Api, Observation
from observer.model.values import NotACount, first_of, identifier
from observer.wire.answers import tools_called
from observer.wire.bodies import check_request, decompress, strict_json
from observer.wire.callers import note_caller
from observer.wire.credentials import hide_credentials
from observer.wire.servers import note_server

UPSTREAM_HEADER = "x-cacheshadow-upstream"

_REQUEST_ID_HEADERS = ("request-id", "x-request-id", "x-amzn-requestid", "apim-request-id")
_ROUTE_HEADERS = ("x-inference-provider", "helicone-provider", "x-litellm-model-id")
_CACHE_STATUS_HEADERS = (
    "helicone-cache",
    "cf-aig-cache-status",
    "x-portkey-cache-status",
    "x-openrouter-cache-status",
)
_LAST_SECOND = 253_402_300_800  # the end of the year 9999


class _Reading(msgspec.Struct, gc=False):
    exchange: Exchange
    call: Call
    dialect: Dialect | None = None
    request: Request = msgspec.field(default_factory=Request)
    has_bodies: bool = False
    has_failed: bool = False


def observe(exchange: Exchange, fingerprinter: Fingerprinter) -> Observation:
    """Never raises on bad traffic: what can't be read is `Api.NOT_ANALYSED`."""
    return observe_all([exchange], fingerprinter)[0]


def observe_all(
    exchanges: Sequence[Exchange],
    fingerprinter: Fingerprinter,
    outlines: Sequence[Outline | None] = (),
) -> list[Observation]:
    """A caller that has the requests' `outlines` already saves a second pass over their bodies.

    Each step is taken for all of the calls before the next. The processor predicts a short loop
    far better than a long one, which saves up to two fifths of the time.
    """
    nowhere, readings = locate(""), []
    for exchange, outline in zip_longest(exchanges, outlines):
        seen, method = _unread(exchange), exchange.method.upper()
        sent, received = _by_name(exchange.request_headers), _by_name(exchange.response_headers)
        call = Call(seen, fingerprinter, nowhere, method, sent, received, b"", outline, [])
        readings.append(_Reading(exchange, call))
    with fingerprinter.batch():
        for step in (_open, _read_response, _read_request, _note_prompt, _note_parties):
            for reading in readings:
                try:
                    if not reading.has_failed:
                        step(reading)
                except Exception:  # the bytes are anyone's, and one call must never stop the rest
                    _give_up(reading)
    for reading in readings:
        hide_credentials(reading.call.seen, reading.exchange, fingerprinter)
    return [reading.call.seen for reading in readings]


def _give_up(reading: _Reading) -> None:
    seen, unread = reading.call.seen, _unread(reading.exchange)
    unread.provider, unread.model = seen.provider, seen.model
    unread.response_id, unread.request_id = seen.response_id, seen.request_id
    reading.call.seen, reading.has_failed = unread, True


def _open(reading: _Reading) -> None:
    exchange, call = reading.exchange, reading.call
    call.endpoint = locate(exchange.url)
    _note_upstream(call)
    reading.dialect = dialects.serving(call.method, call.endpoint.path)
    if not (reading.dialect or dialects.may_generate(call.method, call.endpoint.path)):
        call.seen.api = Api.OTHER
    elif not exchange.oversized:
        if not call.seen.failed:  # an error's body can quote the prompt, and has nothing to keep
            encoding = call.response_headers.get("content-encoding", "")
            call.events = read_events(decompress(exchange.response_body, encoding))
        encoding = call.request_headers.get("content-encoding", "")
        call.body = decompress(exchange.request_body, encoding) or b"{}"
        check_request(call.body)
        reading.has_bodies = True


def _leniently[T](read: Callable[[Call], T], call: Call) -> T:
    try:
        return read(call)
    except msgspec.DecodeError, UnicodeDecodeError:
        call.body, call.outline = strict_json(call.body), None
        return read(call)


def _read_response(reading: _Reading) -> None:
    if not reading.has_bodies:
        return
    call = reading.call
    reading.dialect = dialect = reading.dialect or _leniently(dialects.recognise, call)
    call.seen.api = dialect.API if dialect else Api.OTHER
    if dialect:
        try:  # noqa: SIM105 - `suppress` is slow
            dialects.read_response(call, dialect)
        except NotACount:
            pass


def _read_request(reading: _Reading) -> None:
    if reading.has_bodies and reading.dialect:
        reading.request = _leniently(reading.dialect.read_request, reading.call)


def _note_prompt(reading: _Reading) -> None:
    if not (reading.has_bodies and reading.dialect):
        return
    call, request, seen = reading.call, reading.request, reading.call.seen
    seen.requested_model = call.endpoint.model or identifier(request.model)
    seen.model = seen.model or seen.requested_model
    seen.provider = seen.provider or hosts.usual_provider(seen.api, seen.model)
    for event in call.events:
        if event.get("error") or event.get("type") == "error":
            seen.failed = True
    seen.sampled = request.temperature != 0
    if seen.blocks:
        seen.tools_called = tools_called(call.events, seen.blocks)
        seen.clock_at = own_clock(seen, call.fingerprinter.memo)
        digest = xxh3_128_digest(call.body)
        seen.body_hash = call.fingerprinter.fingerprint(digest + seen.requested_model.encode())


def _note_parties(reading: _Reading) -> None:
    call, exchange = reading.call, reading.exchange
    note_server(call, exchange.url, call.request_headers.get(UPSTREAM_HEADER, ""))
    note_caller(call, reading.request, exchange.tenant)


def _unread(exchange: Exchange) -> Observation:
    return Observation(
        api=Api.NOT_ANALYSED,
        started_at=_microseconds(exchange.started_at),
        first_byte_at=_microseconds(exchange.first_byte_at),
        ended_at=_microseconds(exchange.ended_at),
        label=exchange.label,
        session=exchange.session,
        status=exchange.status,
        failed=exchange.status >= 300 or (exchange.status == 0 and not exchange.aborted),
        aborted=exchange.aborted,
    )


def _microseconds(seconds: float | None) -> int:
    return round(seconds * SECOND) if seconds and 0 < seconds < _LAST_SECOND else 0


def _by_name(headers: Headers) -> dict[str, str]:
    return {name.lower(): value for name, value in headers} if headers else {}


def _note_upstream(call: Call) -> None:
    seen, endpoint, headers = call.seen, call.endpoint, call.response_headers
    seen.provider = endpoint.provider
    if endpoint.host and not seen.provider:
        named = call.request_headers.get(UPSTREAM_HEADER, "")
        seen.provider = hosts.provider_named(named) or endpoint.host
    seen.region, seen.route = endpoint.region, endpoint.route
    seen.subscription = endpoint.subscription
    if headers:
        seen.request_id = identifier(first_of(headers, _REQUEST_ID_HEADERS))
        seen.route = seen.route or identifier(first_of(headers, _ROUTE_HEADERS))
        seen.gateway_cached = bool(headers.get("x-litellm-cache-key")) or any(
            headers.get(name, "").upper().endswith("HIT") for name in _CACHE_STATUS_HEADERS
        )
