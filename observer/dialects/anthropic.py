"""Anthropic Messages, on Anthropic's own API, Vertex, Bedrock, Azure and compatible hosts."""

from typing import Any

import msgspec

from observer.dialects import parts
from observer.dialects.call import Call, Request
from observer.dialects.layout import Layout
from observer.dialects.outline import Elements, in_full
from observer.dialects.prompt import CACHE_CONTROL, SEALED, Element, Prompt
from observer.model.observation import Api, Role, SideCall, Usage
from observer.model.values import (
    Json,
    count,
    dig,
    identifier,
    input_count,
    listed,
    mapping,
    present,
    string,
)

API = Api.ANTHROPIC_MESSAGES

BILLING_BLOCK = "x-anthropic-billing-header:"  # Claude Code's, which the model never sees
_CACHE_COUNTS = ("cache_read_input_tokens", "cache_creation_input_tokens")
_ABOUT_BREAKS = frozenset(("context_management", "diagnostics", "delta"))
_CITATIONS = 2  # stored settings were hashed with this value
_UNPRICED_GEOGRAPHIES = ("global", "not_available")
_OWN_PARTS = ("tool_use", "tool_result", "thinking", "image", "document")


class Messages(Request, gc=False):
    system: Elements = None
    messages: Elements = None
    cache_control: Any = None
    tool_choice: Any = None
    thinking: Any = None
    output_config: Any = None
    output_format: Any = None
    speed: Any = None
    thread: Any = None
    mcp_servers: Any = None


def serves(method: str, path: str) -> bool:
    if method != "POST":
        return False
    if path.endswith((":rawPredict", ":streamRawPredict")):
        return "/anthropic/" in path and "count-tokens" not in path
    return path.endswith("/messages") and "/threads/" not in path


def answered(event: Json) -> bool:
    usage = mapping(event.get("usage"))
    return event.get("type") in ("message", "message_start") or (
        "input_tokens" in usage and any(field in usage for field in _CACHE_COUNTS)
    )


def asked(request: Json) -> bool:
    messages = list(map(mapping, listed(request.get("messages"))))
    if not messages or any(said.get("role") in ("tool", *parts.SYSTEM_ROLES) for said in messages):
        return "system" in request
    return (
        "system" in request
        or "anthropic_version" in request
        or string(request.get("model")).startswith("claude")
        or any("input_schema" in mapping(tool) for tool in listed(request.get("tools")))
        or any(
            dig(part, "type") in _OWN_PARTS
            for message in messages
            for part in listed(message.get("content"))
        )
    )


def read_request(call: Call) -> Request:
    request, seen = call.request(Messages), call.seen
    prompt = Prompt(call.fingerprinter)
    prompt.add_list("tools", request.tools, parts.read_tool)
    is_first_party = seen.provider == "anthropic" or not (seen.provider or call.endpoint.path)
    first = _read_first_system if is_first_party else None
    prompt.add_text_or_list("system", request.system, Role.SYSTEM, _read_system, read_first=first)
    prompt.add_list("messages", request.messages, _read_message)
    prompt.mark_end(request.cache_control)
    prompt.finish(seen, CACHE_CONTROL)

    output = mapping(request.output_config)
    output_format = output.get("format") or request.output_format
    note_settings(
        call, prompt, request.tool_choice, request.thinking, output.get("effort"), output_format
    )
    if request.speed not in (None, "standard"):
        seen.system_settings ^= call.fingerprint(request.speed)
    if request.mcp_servers:  # the provider fetches their tools, and puts them with the rest
        servers = listed(in_full(request.mcp_servers))
        seen.tools_settings = call.fingerprint([dig(server, "name") for server in servers])
    if request.thread:
        seen.follows = call.fingerprint(dig(request.thread, "previous_message_id"))
        seen.thread = call.fingerprint(seen.response_id)
    return request


def note_settings(
    call: Call,
    prompt: Prompt,
    tool_choice: object,
    thinking: object,
    effort: object,
    output_format: object,
) -> None:
    """Note what invalidates Claude's cache. A default that is spelt out changes nothing.

    The effort stays out of the hash, since its default depends on the model.
    """
    if effort:
        call.seen.effort = identifier(str(effort))
    if not (tool_choice or thinking or output_format or prompt.cites):
        return
    choice = {
        name: value for name, value in mapping(tool_choice).items() if value not in (None, False)
    }
    mode = dig(thinking, "type")
    call.seen.system_settings = call.settings(citations=prompt.cites and _CITATIONS)
    call.seen.messages_settings = call.settings(
        tool_choice=choice != {"type": "auto"} and choice,
        thinking=mode != "disabled" and mode,
        budget=dig(thinking, "budget_tokens"),
        format=output_format,
    )


def _read_system(element: Element, part: Any) -> None:
    parts.add_part(element, part, Role.SYSTEM)


def _read_first_system(element: Element, part: Any) -> None:
    if not string(dig(part, "text")).startswith(BILLING_BLOCK):
        _read_system(element, part)


def _read_message(element: Element, message: Any) -> None:
    message = mapping(message)
    parts.add_message(element, message, message.get("content"))
    element.take_markers(message)
    if element.calls and _leaves_a_server_waiting(list(map(mapping, listed(message["content"])))):
        element.calls = {
            key: callee._replace(traits=SEALED) for key, callee in element.calls.items()
        }


def _leaves_a_server_waiting(content: list[Json]) -> bool:
    """Whether one of Anthropic's own tools resumes when the next message brings the results."""
    answered = [part.get("tool_use_id") for part in content]
    for part in content:
        if (kind := part.get("type")) == "tool_use":
            if dig(part, "caller", "type") not in (None, "direct"):
                return True
        elif kind in ("server_tool_use", "mcp_tool_use") and part.get("id") not in answered:
            return True
    return False


def read_response(call: Call) -> None:
    seen = call.seen
    usage: Json = {}
    at_start, is_open = 0, False
    for event in call.events:
        message = mapping(event.get("message")) or event
        if "usage" in message or "model" in message:
            call.note_answer(message.get("id"), message.get("model"))
            usage |= present(mapping(message.get("usage")))  # later counts are running totals
            if is_open := event.get("type") == "message_start":
                at_start = _usage(usage).input
            if not _ABOUT_BREAKS.isdisjoint(message):
                _note_cache_breaks(call, message)
    seen.aborted |= is_open
    if "input_tokens" not in usage:
        return
    if tier := tier_of(usage):
        call.note_answer(None, None, tier)
    note_geography(call, usage)
    seen.usage = _usage(usage)
    seen.output_reported = "output_tokens" in usage and not is_open  # it starts as a placeholder
    # Bedrock leaves out counts that are zero.
    seen.cache_reported = seen.api == Api.BEDROCK_INVOKE or any(
        map(usage.__contains__, _CACHE_COUNTS)
    )
    if used := mapping(usage.get("server_tool_use")):
        call.note_metered(
            web_search=used.get("web_search_requests"), web_fetch=used.get("web_fetch_requests")
        )
    if passes := usage.get("iterations"):
        _add_passes(call, seen.usage, list(map(mapping, listed(passes))))
    elif at_start < seen.usage.input and any(used.values()):
        seen.prompt_tokens = at_start  # the model read the prompt again after each search


def tier_of(usage: Json) -> object:
    return "fast" if usage.get("speed") == "fast" else usage.get("service_tier")


def note_geography(call: Call, usage: Json) -> None:
    if (geography := usage.get("inference_geo")) and geography not in _UNPRICED_GEOGRAPHIES:
        call.seen.region = identifier(geography)


def _note_cache_breaks(call: Call, message: Json) -> None:
    if edits := dig(message, "context_management", "applied_edits"):
        cleared = (count(dig(edit, "cleared_input_tokens")) for edit in listed(edits))
        call.seen.cleared_tokens = count(sum(cleared))
    diagnostics = message.get("diagnostics") or dig(message, "delta", "diagnostics")
    if reason := dig(diagnostics, "cache_miss_reason"):
        call.seen.miss_reason = identifier(dig(reason, "type") or reason)


def _usage(usage: Json) -> Usage:
    write = count(usage.get("cache_creation_input_tokens"))
    return Usage(
        input_uncached=input_count(usage.get("input_tokens", 0)),
        cache_read=count(usage.get("cache_read_input_tokens")),
        cache_write=write,
        cache_write_1h=min(count(dig(usage, "cache_creation", "ephemeral_1h_input_tokens")), write),
        output=count(usage.get("output_tokens")),
    )


def _add_passes(call: Call, top_level: Usage, passes: list[Json]) -> None:
    """Add the passes that are billed but that the top-level counts leave out."""
    seen = call.seen
    fallback = next((one for one in passes if one.get("type") == "fallback_message"), {})
    call.note_answer(None, fallback.get("model"))
    billed, side_calls = [top_level], []
    for one in passes:
        kind, usage = one.get("type"), _usage(one)
        is_declined = fallback and kind == "message" and one.get("model") not in (None, seen.model)
        if kind == "compaction":
            billed.append(usage)
        elif kind == "advisor_message" or (is_declined and usage.output):
            billed.append(usage)
            side_calls.append(SideCall(identifier(one.get("model")), usage))
    seen.usage = Usage(*map(sum, zip(*map(msgspec.structs.astuple, billed), strict=True)))
    seen.side_calls = tuple(side_calls)
    if (first := _usage(passes[0]).input) < seen.usage.input:
        seen.prompt_tokens = first


class MessagesLayout(Layout):
    tool_schema = "input_schema"
    marker_style = CACHE_CONTROL
    settings = (CACHE_CONTROL,)


LAYOUT = MessagesLayout()
