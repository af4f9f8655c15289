"""Recognise a self-hosted server, by the name of its route or by its answer."""

import re
from functools import lru_cache
from urllib.parse import urlsplit

from observer.dialects import hosts
from observer.dialects.call import Call
from observer.model.observation import Usage
from observer.model.values import Json, identifier, listed, mapping, string

VLLM, SGLANG, LLAMA_CPP = "vllm", "sglang", "llama.cpp"
_NAMES = {VLLM: "vllm", SGLANG: "sglang", LLAMA_CPP: r"llama[._-]?(?:cpp|server)"}
# A route of any other provider's name leads to that provider, whatever software it runs.
_COPIED_APIS = ("", "openai", "anthropic")
_VLLM_FIELDS = ("prompt_logprobs", "prompt_token_ids", "kv_transfer_params")
_TELLING_FIELDS = frozenset(("choices", "timings", "system_fingerprint", *_VLLM_FIELDS))


def note_server(call: Call, url: str, upstream: str) -> None:
    seen, host = call.seen, call.endpoint.host
    if call.endpoint.provider or hosts.provider_named(upstream) not in _COPIED_APIS:
        return
    events = call.events[:1] + call.events[1:][-2:]
    seen.server = (
        _named(upstream)
        or _named(call.response_headers.get("server", ""))
        or next(filter(None, map(_answering, events)), "")
    )
    if not seen.server:
        return
    seen.provider = host or seen.server
    if host and not seen.route:  # each port has a cache of its own
        address = urlsplit(url if "//" in url else f"//{url}")
        seen.route = identifier(address.netloc.rpartition("@")[2])
    if events and not (seen.usage and seen.cache_reported):
        _count_from_timings(call, mapping(events[-1].get("timings")))


@lru_cache(maxsize=256)
def _named(name: str) -> str:
    return next((it for it, form in _NAMES.items() if re.match(form, name, re.IGNORECASE)), "")


def _answering(event: Json) -> str:
    """By the fields that each adds to OpenAI's."""
    if _TELLING_FIELDS.isdisjoint(event):
        return ""
    choice = mapping(next(iter(listed(event.get("choices"))), None))
    if "cache_n" in mapping(event.get("timings")):
        return LLAMA_CPP
    if "matched_stop" in choice:
        return SGLANG
    is_vllm = string(event.get("system_fingerprint")).startswith("vllm-")
    return VLLM * (is_vllm or any(field in event for field in _VLLM_FIELDS))


def _count_from_timings(call: Call, timings: Json) -> None:
    """llama.cpp ends even a stream that asked for no usage with these."""
    match timings:
        case {"prompt_n": int(computed), "cache_n": int(read), "predicted_n": int(output)}:
            if all(0 <= count < 2**31 for count in (computed, read, output)):
                call.seen.usage = Usage(input_uncached=computed, cache_read=read, output=output)
                call.seen.cache_reported = call.seen.output_reported = True
