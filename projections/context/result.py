"""The input bill by what the prompts held. docs/levers.md explains the method."""

from typing import Literal

from msgspec import Struct

type PartKind = Literal[
    "system",
    "tool_definitions",
    "tool_calls",
    "tool_results",
    "user",
    "assistant",
    "thinking",
    "media",
    "other",
    "unseen",
]


class Share(Struct):
    name: str
    usd: float  # as billed
    list_usd: float  # with no caching
    tokens: int  # over all requests
    cache_unknown_usd: float  # with no cache counts: in both prices, and in no rate


class ToolCost(Struct, kw_only=True):
    """Of one tool, or of all those of an MCP server."""

    name: str
    server: str  # empty for a tool that names none, and for a server
    usd: float
    definition_usd: float
    calls_usd: float
    results_usd: float
    definition_tokens: int  # in a request that offers it
    tools: int
    unused: int  # of those tools


class Contents(Struct, kw_only=True):
    requests: int
    input_usd: float
    assumed_usd: float  # of that, input with no cache counts, taken at list
    parts: list[Share]  # named by a PartKind; they add up to `input_usd`
    system_texts: list[Share]  # by workload
    tools: list[ToolCost]
    servers: list[ToolCost]
    subscription: Contents | None = None  # flat-rate traffic, as it would be billed by the token
