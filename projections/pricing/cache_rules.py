"""How one provider caches one model's prompts."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from observer.toml_files import KNOWN_KEYS_ONLY


@dataclass(frozen=True)
class Ttl:
    __pydantic_config__ = KNOWN_KEYS_ONLY

    name: str  # as a request spells it: "5m", "12h", "in_memory"
    seconds: int  # how long an entry can be relied on
    renews: bool = True  # a read restarts the clock


class CacheRules(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: Literal["breakpoints", "intervals", "best_effort", "unknown"]
    minimum: int = 1024  # tokens; a shorter prefix is never cached
    ttls: tuple[Ttl, ...] = ()  # on offer, shortest first: one or two, or none if unknown
    default_ttl: str = ""  # the first, unless named
    step: int = 1  # intervals and best effort: reads are a multiple of this many tokens
    default_effort: str = ""  # a request that names this effort shares a cache with one naming none
    binds_thinking: bool = False  # replayed thinking is refused if anything before it has changed
    drops_old_reasoning: bool = False  # reasoning items of earlier turns don't reach the model
    instructions_cached: bool = True  # else the Responses API puts `instructions` after `input`
    key_routes: bool = False  # a cache key picks the machine, so a new key misses

    # Self-hosted servers only.
    # The chat template's order; "learnt" takes it from the reported reads.
    template: Literal["tools_first", "system_first", "learnt"] = "tools_first"
    readable_after_s: float | None = None  # from a call's start, if sooner than its answer begins
    reports_with: str = ""  # the flag that makes the server report cached tokens

    # Breakpoints only.
    marker: Literal["", "cache_control", "cachePoint", "prompt_cache_breakpoint"] = ""
    max_markers: int = 4  # in one request
    look_back: int = 20  # positions that a marker checks, itself included
    joins_tool_runs: bool = False  # a run of tool calls, or of results, is one position
    marks_tools: bool = True  # a tool definition can carry a marker
    marks_after_tool_result: bool = True  # a marker can follow a tool's result directly
    marks_on_converse: bool = True  # Bedrock's Converse API takes markers for this model
    # The provider marks the last message unless told not to. Only that marker looks back, and
    # over the ends of messages.
    implicit_marker: bool = False
    keyed: bool = False  # different cache keys share nothing
    drops_thinking: bool = False  # a new user turn removes earlier thinking from the prompt

    source: str = ""
    checked: str = ""  # ISO date
