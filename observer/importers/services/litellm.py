"""LiteLLM's request logs: the standard logging payload, and rows of the proxy's spend log."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from observer.importers import reader
from observer.importers.logged import CHAT, MESSAGES, RESPONSES, Logged, generates_text, time_if_any
from observer.importers.records import Bytes, decode, unquoted
from observer.model.observation import Observation
from observer.model.times import to_microseconds
from observer.model.values import (
    Json,
    count,
    dig,
    first_of,
    identifier,
    listed,
    mapping,
    present,
    string,
)

PATHS = {
    "": CHAT,
    "completion": CHAT,
    "acompletion": CHAT,
    "anthropic_messages": MESSAGES,
    "responses": RESPONSES,
    "aresponses": RESPONSES,
}
# Where one of these stands, equal text in the log no longer shows that the prompts were equal.
ELISIONS = (
    b'"redacted-by-litellm"',
    b"(litellm_truncated skipped ",
    b"... (truncated ",
    b"...truncated by litellm",
    b"[base64_data truncated: ",
)
REQUEST_ID_HEADERS = (
    "llm_provider-request-id",
    "llm_provider-x-request-id",
    "llm_provider-x-amzn-requestid",
)
ENOUGH_TO_JUDGE_SESSIONS = 20


class Row(msgspec.Struct, gc=False):
    """The spend log holds some objects as JSON text."""

    started: str | float = msgspec.field(name="startTime")
    ended: str | float | None = msgspec.field(name="endTime", default=None)
    first_token: str | float | None = msgspec.field(name="completionStartTime", default=None)
    id: Any = None
    request_id: Any = None
    call_type: Any = None
    status: Any = None
    cache_hit: Any = None
    model: Any = None
    model_id: Any = None
    custom_llm_provider: Any = None
    api_base: Any = None
    api_key: Any = None
    user_agent: Any = None
    end_user: Any = None
    session_id: Any = None
    trace_id: Any = None
    prompt_tokens: Any = None
    completion_tokens: Any = None
    cache_read_input_tokens: Any = None
    cache_creation_input_tokens: Any = None
    spend: Any = None
    response_cost: Any = None
    user: Any = None
    team_id: Any = None
    team_alias: Any = None
    key_alias: Any = None
    request_tags: Any = None
    metadata: Any = None
    hidden_params: Any = None
    error_information: Any = None
    model_parameters: Any = None
    messages: Any = None
    proxy_server_request: Any = None
    response: Any = None

    @property
    def session(self) -> str:
        return identifier(self.session_id or self.trace_id)


ROW = msgspec.json.Decoder(Row)
COLUMNS = Row.__struct_encode_fields__  # of the spend log as CSV


class Reader(reader.Reader):
    def begin(self, preview: list[Bytes]) -> None:
        # LiteLLM makes up a session for each call that names none.
        sessions = []
        for record in preview:
            with suppress(ValueError, RecursionError):
                row = decode(ROW, record)
                sessions += [row.session] if row.status != "failure" else []
        repeated = len(set(sessions)) < len(sessions)
        self._has_sessions = repeated or len(sessions) < ENOUGH_TO_JUDGE_SESSIONS

    def read(self, record: Bytes) -> Iterable[Observation]:
        row = decode(ROW, record)
        started_at = to_microseconds(row.started, "startTime")
        metadata = mapping(unquoted(row.metadata))
        response, call_type = mapping(unquoted(row.response)), string(row.call_type).strip().lower()
        usage, path = _usage(row, metadata, response), PATHS.get(call_type, CHAT)
        request, tags = _request(row, path), _tags(row)
        model = string(response.get("model") or row.model)
        error = unquoted(row.error_information) or metadata.get("error_information")
        headers = mapping(dig(row.hidden_params, "additional_headers"))
        has_first_token = row.first_token and row.first_token != row.ended
        alias = string(row.key_alias or metadata.get("user_api_key_alias"))
        logged = Logged(
            id=self.numbered(self.identify(str(row.id or row.request_id), started_at)),
            started_at=started_at,
            ended_at=time_if_any(row.ended, "endTime"),
            first_byte_at=time_if_any(has_first_token and row.first_token, "completionStartTime"),
            url=path,
            request=request,
            is_whole=True,
            answer=response,
            usage=usage,
            generates=call_type in PATHS or bool(usage and generates_text(call_type)),
            model=model.removeprefix(f"{row.custom_llm_provider}/"),
            requested_model=row.model,
            provider=row.custom_llm_provider,
            host=row.api_base,
            route=row.model_id,
            tier=response.get("service_tier") or dig(metadata, "cost_breakdown", "service_tier"),
            cost=row.spend or row.response_cost,
            response_id=_provider_id(response.get("id") or row.id or row.request_id),
            request_id=first_of(headers, REQUEST_ID_HEADERS),
            failed=string(row.status or metadata.get("status")).strip().lower() == "failure",
            status=dig(error, "error_code"),
            # The provider never saw such a call: its usage is a copy, and it warmed no cache.
            gateway_cached=str(row.cache_hit).lower() == "true",
            session=row.session if self._has_sessions else "",
            client=string(row.user_agent).partition("/")[0],
            label="" if "@" in alias else alias,  # an address is a user's id
            team=row.team_alias
            or metadata.get("user_api_key_team_alias")
            or row.team_id
            or metadata.get("user_api_key_team_id")
            or tags.get("team"),
            project=metadata.get("user_api_key_project_alias")
            or tags.get("project")
            or tags.get(""),
            # The account stays empty: a proxy's keys all share the cache of the deployment.
            key=row.api_key or metadata.get("user_api_key_hash"),
            user=row.end_user or metadata.get("user_api_key_user_id") or row.user,
        )
        if request:
            return [self.turns.link(self.rebuild(logged), None)]
        self.hold(logged)
        return self.turns.overflow()


def _tags(row: Row) -> dict[str, str]:
    """The first of each kind, as in "project:search". A plain tag is of the kind ""."""
    tags: dict[str, str] = {}
    for tag in map(string, listed(unquoted(row.request_tags))):
        kind, _, value = tag.replace("=", ":", 1).rpartition(":")
        if "@" not in value:
            tags.setdefault(kind.strip().lower(), value.strip())
    return tags


def _request(row: Row, path: str) -> Json | None:
    """None if the log lacks the prompt or any part of it."""
    sent = mapping(unquoted(row.proxy_server_request))
    request = mapping(sent.get("body")) or sent
    if not (request.get("messages") or request.get("input")):
        messages = unquoted(row.messages)
        if not isinstance(messages, list) or not any(dig(each, "role") for each in messages):
            return None
        request = mapping(row.model_parameters) | {"model": row.model}
        if path == MESSAGES and dig(messages[0], "role") == "system":
            request["system"] = messages.pop(0).get("content")
        request["input" if path == RESPONSES else "messages"] = messages
    if previous := request.get("previous_response_id"):
        request["previous_response_id"] = _provider_id(previous)
    text = msgspec.json.encode(request)
    return None if any(mark in text for mark in ELISIONS) else request


def _usage(row: Row, metadata: Json, response: Json) -> Json | None:
    totals = {
        "prompt_tokens": row.prompt_tokens,
        "completion_tokens": row.completion_tokens,
        "cache_read_input_tokens": row.cache_read_input_tokens,
        "cache_creation_input_tokens": row.cache_creation_input_tokens,
    }
    for name, tokens in totals.items():
        if isinstance(tokens, str) and not tokens.strip().isdigit():
            raise ValueError(f"{name} is not a whole number")
    detailed = (
        metadata.get("usage_object"),
        dig(row.hidden_params, "usage_object"),
        response.get("usage"),
    )
    usage = next(
        (mapping(each) for each in detailed if count(dig(each, "prompt_tokens"))),
        mapping(metadata.get("additional_usage_values")) | present(totals),
    )
    return usage if count(usage.get("prompt_tokens")) else None


def _provider_id(logged: object) -> str:
    """LiteLLM wraps the id of a Response, to route the calls that follow it."""
    with suppress(ValueError):
        wrapped = base64.b64decode(string(logged).removeprefix("resp_")).decode()
        if wrapped.startswith("litellm:"):
            return wrapped.rpartition("response_id:")[2]
    return string(logged)
