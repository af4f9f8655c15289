"""A logged request, made safe to send again: no side effect, a bounded cost and a cold cache."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from observer.dialects.anthropic import BILLING_BLOCK
from observer.model.observation import Api
from observer.model.values import Json, dig, listed, mapping

LONGEST_ANSWER = 8192  # tokens, with --answers

# The fields that are known to start nothing on the server, and to add no fee. Any other may.
_EVERY_API = "model tools tool_choice temperature top_p top_k stream metadata service_tier"
_OPENAI = (
    f"{_EVERY_API} stream_options store user safety_identifier parallel_tool_calls top_logprobs "
    "prompt_cache_key prompt_cache_options prompt_cache_retention"
)
_FIELDS = {
    Api.ANTHROPIC_MESSAGES: f"{_EVERY_API} max_tokens system messages stop_sequences thinking "
    "output_config output_format cache_control speed inference_geo diagnostics context_management",
    Api.OPENAI_CHAT: f"{_OPENAI} messages max_tokens max_completion_tokens n stop seed logprobs "
    "logit_bias frequency_penalty presence_penalty response_format reasoning_effort verbosity "
    "cache_control cache_prompt usage",
    Api.OPENAI_RESPONSES: f"{_OPENAI} input instructions max_output_tokens reasoning text include "
    "truncation client_metadata",
    Api.GEMINI_GENERATE: "contents systemInstruction tools toolConfig generationConfig "
    "safetySettings",
}
_CLIENT_TOOLS = re.compile(r"function|custom|(bash|text_editor|memory)_\d+")
_SIGNED = ("thinking", "redacted_thinking", "reasoning", "compaction")
_NOT_TEXT = re.compile(r"(input_)?(image|image_url|document|file|audio|video|video_url)")
_SEARCHING_MODEL = re.compile(r"search|sonar|:online|compound|^openrouter/")


class Unsendable(Exception):
    """Its message says why, and follows a number of calls."""


@dataclass(frozen=True)
class Probe:
    body: Json
    encoded: bytes
    most_output: int  # tokens
    has_media: bool


def probe(api: str, provider: str, logged: Json, salt: str, whole_answer: bool) -> Probe:
    """Requests with different salts share no prefix. With one salt, they share what they did."""
    if api not in _FIELDS:
        raise Unsendable("in an API that a trial can't send")
    try:
        body = json.loads(json.dumps(logged))
        body = {name: value for name, value in body.items() if value is not None}
        _check(api, body)
        for name in ("stream", "stream_options", "store"):
            body.pop(name, None)
        most_output = _limit_output(api, provider, body, whole_answer)
        if api == Api.OPENAI_RESPONSES:
            body["store"] = False
        if provider == "openai" and body.get("service_tier", "auto") == "auto":
            body["service_tier"] = "default"  # and not the project's, which may cost more
        _salt(api, body, f"[{salt}]\n")
        encoded = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
    except AttributeError, KeyError, IndexError, TypeError, ValueError:
        raise Unsendable("that the API would not accept") from None
    has_media = any(
        _NOT_TEXT.fullmatch(str(part.get("type"))) or part.keys() & {"inlineData", "fileData"}
        for part in _parts(body)
    )
    return Probe(body, encoded, most_output, has_media)


def _check(api: str, body: Json) -> None:
    if body.keys() & {"previous_response_id", "conversation", "cachedContent"}:
        raise Unsendable("whose history the server holds")
    if unknown := body.keys() - _FIELDS[Api(api)].split():
        raise Unsendable(f"with `{min(unknown)[:40]}`, which may have a side effect or a fee")
    edits = listed(dig(body, "context_management", "edits"))
    if not all(edit["type"].startswith("clear_") for edit in edits):
        raise Unsendable("that the server may compact, at a cost of its own")
    if _SEARCHING_MODEL.search(body.get("model", "")) or not all(
        tool.keys() == {"functionDeclarations"}
        if api == Api.GEMINI_GENERATE
        else _CLIENT_TOOLS.fullmatch(tool.get("type") or "function")
        for tool in body.get("tools", [])
    ):
        raise Unsendable("with a tool that the provider would run")
    if dig(body, "generationConfig", "responseModalities") not in (None, ["TEXT"]):
        raise Unsendable("that ask for more than text")
    for part in _parts(body):
        if part.get("type") in _SIGNED or part.keys() & {"thoughtSignature", "reasoning_details"}:
            raise Unsendable("with signed thinking, which is bound to the prompt as it was")
        if part.get("type") == "item_reference":
            raise Unsendable("whose history the server holds")
        if part.get("type") in ("additional_tools", "tool_addition", "tool_search_output"):
            raise Unsendable("that add tools in mid-conversation")


def _parts(body: Json) -> Iterator[Json]:
    """Every message, and every block at any depth. Arguments and schemas are the user's data."""
    unread = [body.get(name) for name in ("system", "messages", "input", "contents")]
    while unread:
        for part in listed(unread.pop()):
            if isinstance(part, dict):
                yield part
                unread += (part.get(name) for name in ("content", "parts", "output"))
                unread.append(dig(part, "functionResponse", "parts"))


def _limit_output(api: str, provider: str, body: Json, whole_answer: bool) -> int:
    holder, name, fewest = body, "max_tokens", 1
    if api == Api.GEMINI_GENERATE:
        holder, name = body.setdefault("generationConfig", {}), "maxOutputTokens"
        holder.pop("candidateCount", None)
    elif api == Api.OPENAI_RESPONSES:
        name, fewest = "max_output_tokens", 16
    elif api == Api.OPENAI_CHAT:
        body.pop("n", None)
        own = body.pop("max_completion_tokens", None) or body.pop("max_tokens", None)
        body.pop("max_tokens", None)
        if provider in ("openai", "azure"):
            name, fewest = "max_completion_tokens", 16  # a reasoning model may refuse fewer
        body[name] = own
    own = int(holder.get(name) or LONGEST_ANSWER)
    most = max(min(own, LONGEST_ANSWER), fewest) if whole_answer else fewest
    if thinking := mapping(body.get("thinking")).get("budget_tokens"):  # it must be under the limit
        if whole_answer:
            most = max(most, min(own, int(thinking) + LONGEST_ANSWER))
        else:
            del body["thinking"]
            body.pop("context_management", None)  # clearing thinking is refused without it
    holder[name] = most
    return most


def _salt(api: str, body: Json, salt: str) -> None:
    """Into whatever a server may put first: the tools, the system text or the input."""
    tools = [tool for tool in body.get("tools", []) if not tool.get("defer_loading")]
    for tool in tools:
        tool = next(iter(tool.get("functionDeclarations", [])), tool.get("function", tool))
        if tool.get("type") in (None, "function", "custom"):
            tool = tool.get("custom", tool)
            tool["description"] = salt + (tool.get("description") or "")
            break
    if api == Api.ANTHROPIC_MESSAGES:
        body["system"] = _salted(body.get("system"), salt, "text")
    elif api == Api.GEMINI_GENERATE:
        system = body.setdefault("systemInstruction", {})
        system["parts"] = _salted(system.get("parts") or [{"text": ""}], salt, "")
    elif api == Api.OPENAI_CHAT:
        first = body["messages"][0]
        first["content"] = _salted(first.get("content"), salt, "text")
    else:
        if body.get("instructions"):
            body["instructions"] = salt + body["instructions"]
        if isinstance(body["input"], str):
            body["input"] = salt + body["input"]
        elif (first := body["input"][0]).get("role") in ("user", "developer", "system"):
            first["content"] = _salted(first["content"], salt, "input_text")
        else:
            body["input"].insert(0, {"role": "developer", "content": salt})


def _salted(content: str | list[Json] | None, salt: str, kind: str) -> str | list[Json]:
    if not isinstance(content, list):
        return salt + (content or "")
    at = sum(block.get("text", "").startswith(BILLING_BLOCK) for block in content[:1])
    if content[at:] and "text" in content[at]:
        content[at]["text"] = salt + content[at]["text"]
    else:
        content.insert(at, {"type": kind, "text": salt} if kind else {"text": salt})
    return content
