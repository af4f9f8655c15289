"""Spans and log events, out of each layout that OpenTelemetry's stores and exporters write."""

import ast
import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from observer.importers.records import unquoted
from observer.importers.telemetry import span_events
from observer.model.values import Json, count, dig, listed, mapping, string

ERROR_CODES = (2, "2", "STATUS_CODE_ERROR", "ERROR")
BASE64_ID_LENGTHS = (12, 24)
LONGEST_LITERAL = 8 << 20  # characters
KEPT_WHOLE = (".json_schema", ".invocation_parameters", "input.value", "output.value")


class Signal(NamedTuple):
    """A span, or a log event. Its times are as written."""

    is_event: bool
    name: str
    attributes: Json
    resource: Json
    started: object
    ended: object
    trace: str = ""
    span: str = ""
    parent: str = ""
    failed: bool = False
    scope: str = ""  # the library that made it


def signals(record: Json) -> Iterator[Signal]:
    if "processes" in record or "data" in record:
        for trace in map(mapping, listed(record.get("data") or record)):
            yield from (_jaeger(mapping(span), trace) for span in listed(trace.get("spans")))
        return
    if "span_kind" in record and "resource" not in record:
        yield _phoenix(record)
        return
    if "instrumentationScope" in record:
        yield _dumped(record)
        return
    if "resource" in record or "start_time_unix_nano" in record:  # one signal a record
        resource = flatten(dig(record, "resource", "attributes"))
        item = mapping(record.get("span") or record.get("record")) or record
        is_event = "record" in record or "body" in item
        yield _event(item, resource) if is_event else _span(item, resource)
        return
    batch = mapping(record.get("trace") or record.get("result")) or record
    if not any(key.startswith(("resource", "batches")) for key in batch):
        raise ValueError("not a batch of OTLP JSON")
    for kind, items, read in (("Spans", "spans", _span), ("Logs", "logRecords", _event)):
        for group in listed(_field(batch, f"resource{kind}") or batch.get("batches")):
            resource = flatten(dig(group, "resource", "attributes"))
            scopes = _field(group, f"scope{kind}") or _field(group, f"instrumentationLibrary{kind}")
            for scope in listed(scopes):
                library = string(dig(scope, "scope", "name"))
                for item in listed(_field(scope, items)):
                    yield read(mapping(item), resource)._replace(scope=library)


def _span(span: Json, resource: Json) -> Signal:
    events = listed(span.get("events"))
    content = _content([(string(dig(it, "name")), flatten(dig(it, "attributes"))) for it in events])
    ids = mapping(span.get("context")) or span
    status = mapping(span.get("status")) or span
    return Signal(
        is_event=False,
        name=string(span.get("name")),
        attributes=content | flatten(span.get("attributes")),
        resource=resource,
        started=span.get("start_time") or _field(span, "startTimeUnixNano"),
        ended=span.get("end_time") or _field(span, "endTimeUnixNano"),
        trace=_id(_field(ids, "traceId")),
        span=_id(_field(ids, "spanId")),
        parent=_id(_field(span, "parentSpanId") or span.get("parent_id")),
        failed=(status.get("code") or status.get("status_code")) in ERROR_CODES,
    )


def _content(events: list[tuple[str, Json]]) -> Json:
    """Some conventions put it in a span's own events."""
    told = span_events.Told()
    attributes: Json = {}
    told.add([(name, "", fields) for name, fields in events if name in span_events.NAMES])
    for _, fields in events:
        attributes |= fields
    return attributes | told.attributes()


def _event(event: Json, resource: Json) -> Signal:
    attributes, body = flatten(event.get("attributes")), event.get("body")
    is_typed = any(key.lower().endswith("value") for key in mapping(body))
    body = _plain(body) if is_typed else body
    said, named = string(body), attributes.get("event.name") or attributes.get("otel.event.name")
    name = string(named or _field(event, "eventName"))
    if name in span_events.NAMES:
        attributes = mapping(unquoted(body)) | attributes
    times = (
        attributes.get("event.timestamp"),
        *(_field(event, key) for key in ("timeUnixNano", "timestamp", "observedTimeUnixNano")),
    )
    at = next((each for each in times if each and each != "0"), None)
    # Claude Code gives an event's full name only as its body.
    full_name = said if name and said.endswith(f".{name}") else name
    name = full_name or said * said.startswith("claude_code.")
    trace, span = (_id(_field(event, key)) for key in ("traceId", "spanId"))
    return Signal(True, name, attributes, resource, at, at, trace, span * bool(span.strip("0")))


def _jaeger(span: Json, trace: Json) -> Signal:
    def tags(holder: object, key: str = "tags") -> Json:
        return {string(dig(tag, "key")): dig(tag, "value") for tag in listed(dig(holder, key))}

    process = span.get("process") or dig(trace, "processes", string(span.get("processID")))
    events = (tags(log, "fields") for log in listed(span.get("logs")))
    attributes = _content([(string(each.get("event")), each) for each in events]) | tags(span)
    started = span.get("startTime")
    references = listed(span.get("references"))
    parent = next((dig(r, "spanID") for r in references if dig(r, "refType") == "CHILD_OF"), "")
    return Signal(
        is_event=False,
        name=string(span.get("operationName")),
        attributes=attributes,
        resource=tags(process) | {"service.name": dig(process, "serviceName")},
        started=started,
        ended=started + count(span.get("duration")) if isinstance(started, int) else None,
        trace=_id(span.get("traceID")),
        span=_id(span.get("spanID")),
        parent=_id(parent or span.get("parentSpanID")),
        failed=attributes.get("error") is True or attributes.get("otel.status_code") == "ERROR",
        scope=string(attributes.get("otel.scope.name") or attributes.get("otel.library.name")),
    )


def _dumped(item: Json) -> Signal:
    """The JavaScript SDK's own object, as Gemini CLI writes it to its `outfile`."""

    def at(*keys: str) -> object:
        match next(filter(None, map(item.get, keys)), None):
            case [int(seconds), int(nanoseconds)]:
                return seconds * 10**9 + nanoseconds
        return None

    pairs = map(listed, listed(dig(item, "resource", "_rawAttributes")))
    resource = {string(pair[0]): pair[-1] for pair in pairs if pair}
    fields = item | mapping(item.get("_spanContext"))
    if "startTime" in item:
        fields |= {"start_time": at("startTime"), "end_time": at("endTime")}
        signal = _span(fields | {"parent_id": dig(item, "parentSpanContext", "spanId")}, resource)
    else:
        signal = _event(fields | {"timestamp": at("_hrTime", "hrTime")}, resource)
    return signal._replace(scope=string(dig(item, "instrumentationScope", "name")))


def _phoenix(span: Json) -> Signal:
    """From its REST API, or a row of its table of spans, whose columns have dotted names."""
    fields = dict(pair for key, value in span.items() for pair in _dotted(key, _cell(key, value)))
    attributes = {"openinference.span.kind": span["span_kind"]} | {
        name.removeprefix("attributes."): value
        for name, value in fields.items()
        if name.startswith("attributes.")
    }
    ids = {key: fields.get(f"context.{key}") or span.get(key) for key in ("trace_id", "span_id")}
    return _span(span | {"attributes": attributes, "context": ids}, {})


def _cell(name: str, value: object) -> object:
    """pandas writes a list or an object into CSV as Python would print it."""
    if name.endswith(KEPT_WHOLE) or not name.startswith("attributes"):
        return value
    if isinstance(value, str) and value.startswith(("{'", "[{'")) and len(value) < LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            return ast.literal_eval(value)
    return unquoted(value)


def _dotted(name: str, value: object) -> Iterator[tuple[str, Any]]:
    """Phoenix nests the attributes that it was sent. This gives them their names back."""
    if isinstance(value, dict) and not name.endswith(KEPT_WHOLE):
        for key, inner in value.items():
            yield from _dotted(f"{name}.{key}", inner)
    elif isinstance(value, list) and name.startswith("attributes.llm."):
        for place, inner in enumerate(value):
            yield from _dotted(f"{name}.{place}", inner)
    elif value is not None:
        yield name, value


def flatten(pairs: object) -> Json:
    """OTLP's list of keys and typed values, as a plain object."""
    if isinstance(pairs, dict):
        return pairs
    return {string(dig(pair, "key")): _plain(dig(pair, "value")) for pair in listed(pairs)}


def _plain(typed: object) -> Any:
    for kind, value in mapping(typed).items():
        if value is None:  # Phoenix lists every kind
            continue
        if kind.startswith("array"):
            return [_plain(each) for each in listed(dig(value, "values"))]
        return flatten(dig(value, "values")) if kind.startswith("kvlist") else value
    return None


def _field(value: object, camel: str) -> Any:
    fields = mapping(value)
    if camel in fields:
        return fields[camel]
    return fields.get("".join(f"_{c.lower()}" if c.isupper() else c for c in camel))


def _id(written: object) -> str:
    """In hexadecimal, as OTLP has it. Protobuf's own JSON has base64."""
    text = string(written)
    if len(text) in BASE64_ID_LENGTHS and text.endswith("="):
        with suppress(ValueError):
            return base64.b64decode(text).hex()
    return text.lower().removeprefix("0x")
