"""Anthropic's, OpenAI's and OpenRouter's usage and cost exports: API responses and CSV files."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from observer.errors import UserError
from observer.model.observation import DAY, HOUR
from observer.model.values import listed, mapping
from observer.tables import Column, Kind, read_one_of
from observer.tables.columns import key_of

TOKEN_KINDS = ("input", "cache_read", "cache_write", "cache_write_long", "output")
CACHE_KINDS = TOKEN_KINDS[1:4]


type Row = dict[str, Any]


@dataclass(frozen=True)
class Charge:
    """One row of an export. What it wasn't grouped by is "" or None."""

    start: int
    end: int
    model: str = ""
    account: str = ""  # the workspace or project
    account_id: str = ""  # of that, where the export has it
    key: str = ""  # an API key's name or id
    requests: int | None = None
    service_tier: str | None = None
    region: str | None = None
    longer_than: int | None = None  # where its band of prompt lengths begins
    tokens: dict[str, float] = field(default_factory=dict)  # by TOKEN_KINDS
    within_input: tuple[str, ...] = ()  # kinds that the export doesn't tell from "input"
    searches: int = 0
    kind: str = ""  # the one of TOKEN_KINDS that `usd` pays for
    usd: float = 0
    list_usd: float | None = None
    elsewhere_usd: float = 0  # the part of `usd` that a gateway's customer pays the provider
    other: bool = False  # not for text generation: searches, embeddings, storage


@dataclass(frozen=True)
class Export:
    path: Path
    title: str
    provider: str
    has_costs: bool
    charges: list[Charge]
    start: int
    end: int
    has_more: bool  # the API had a further page


def read_export(path: Path) -> Export:
    layouts = {title: layout.columns for title, layout in LAYOUTS.items()}
    buckets: list[Row] = []
    try:
        title, table = read_one_of(path, layouts, lambda page: _results(page, buckets))
    except UserError:
        if buckets and all(bucket.get("results") == [] for bucket in buckets):
            raise UserError(f"{path} has no results; check the period that it covers.") from None
        raise
    layout = LAYOUTS[title]
    charges: list[Charge] = []
    step = _step(table[layout.period[0].name])
    for line, row in zip(table.lines, table.rows(), strict=True):
        try:
            charges += layout.read(row, _common(row, step))
        except ValueError as error:
            raise UserError(f"{path}, line {line}: {error}.") from None
    return Export(
        path,
        title,
        layout.provider,
        layout.has_costs,
        [
            charge
            for charge in charges
            if charge.usd or charge.searches or any(charge.tokens.values())
        ],
        start=min(charge.start for charge in charges),
        end=max(charge.end for charge in charges),
        has_more=table["has_more"][-1] == "True",
    )


def _results(page: Row, buckets: list[Row]) -> Iterator[Row]:
    """A row for each result, with its bucket's times. An empty bucket still shows its period."""
    for bucket in map(mapping, listed(page.get("data", page))):
        buckets.append(bucket)
        shared = {**bucket, "results": None, "has_more": page.get("has_more")}
        for result in listed(bucket.get("results", bucket.get("result"))) or [{}]:
            yield shared | mapping(result)


def _step(starts: list[int]) -> int:
    """How long a row lasts if it doesn't say. Rows by the minute or the call join their hour."""
    return HOUR if any(start % DAY for start in starts) else DAY


def _common(row: Row, step: int) -> Charge:
    start, end, *_ = row.values()
    start -= 0 if end else start % step
    if key_of(row["currency"] or "usd") != "usd":
        raise ValueError(f"the currency is {row['currency'][:10]!r}; export it in US dollars")
    tier = row["speed"] if key_of(row["speed"] or "") == "fast" else row["service_tier"]
    if key_of(row["batch"] or "") in ("true", "1") or "batch" in (row["usage_type"] or "").lower():
        tier = "batch"
    region = row["inference_geo"]
    return Charge(
        start=start,
        end=end or start + step,
        model=_model_id(row["model"] or ""),
        account=row["account"] or row["account_id"] or "",
        account_id=row["account_id"] or "",
        key=row["key"] or "",
        requests=row["requests"],
        service_tier=tier and key_of(tier),
        region=region and ("us" if key_of(region) == "us" else ""),
        longer_than=_band_start(row["context_window"]),
    )


def _model_id(name: str) -> str:
    """Of a display name too: "Claude Opus 4.6" gives "claude-opus-4.6"."""
    printable = re.sub(r"\x1b\[[\d;]*m|<[^<>]*>|[\x00-\x08\x0e-\x1f\x7f-\x9f*()`]", "", name)
    return "-".join(printable.lower().split()).rstrip(".")[:200]


def _band_start(band: str | None) -> int | None:
    """200,000 for "200k-1M" and "> 200k"; 0 for "0-200k" and "≤ 200k"."""
    if band is None:
        return None
    found = re.match(r"(\d{1,4})k\s*[-\u2013+]|[>\u2265]=?\s*(\d{1,4})k", band.lower())
    return int(found[1] or found[2]) * 1000 if found else 0


def _token_kind(name: str) -> str:
    """Both vendors' names for a kind of token, in their APIs and their consoles."""
    for pattern, kind in (
        ("audio|image", ""),
        ("(write|creation).*(1h|12h)|(1h|12h).*write", "cache_write_long"),
        ("write|creation", "cache_write"),
        ("uncached|nocache", "input"),
        ("read|cached", "cache_read"),
        ("output", "output"),
        ("input", "input"),
    ):
        if re.search(pattern, key_of(name)):
            return kind
    return ""


def _anthropic_usage(row: Row, charge: Charge) -> Iterator[Charge]:
    counts = [row[column.name] for column in _ANTHROPIC_TOKENS]
    _require_all(row, _ANTHROPIC_TOKENS[0].name, _ANTHROPIC_TOKENS[-1].name)
    tokens = {kind: count or 0 for kind, count in zip(TOKEN_KINDS, counts, strict=True)}
    yield replace(charge, tokens=tokens, searches=row["web_search_count"] or 0)


def _anthropic_cost(row: Row, charge: Charge) -> Iterator[Charge]:
    if "amount" in row and row["currency"]:
        _require_all(row, "amount", "currency")
    kind = _token_kind(row["token_type"] or "")
    yield replace(
        charge,
        kind=kind,
        usd=(row["amount"] or 0) / 100 if "amount" in row else row["cost_usd"],  # the API: cents
        list_usd=row.get("list_price_usd"),
        other=not kind and "token" not in (row["cost_type"] or "token").lower(),
    )


def _openai_usage(row: Row, charge: Charge) -> Iterator[Charge]:
    _require_all(row, "input_tokens", "output_tokens")
    total, read, written, short, long, output = (row[c.name] or 0 for c in _OPENAI_TOKENS)
    written = max(written, short + long)
    if read + written > total:
        raise ValueError("input_tokens is less than its cached part; export the file again")
    counts = (total - read - written, read, written - long, long, output)
    unknown = CACHE_KINDS if total and row["input_cached_tokens"] is None else ()
    yield replace(charge, tokens=dict(zip(TOKEN_KINDS, counts, strict=True)), within_input=unknown)


def _openai_cost(row: Row, charge: Charge) -> Iterator[Charge]:
    """A line item is "[TIER | ]MODEL, KIND", or the name of some other product."""
    item = (row["line_item"] or "").lower()
    if item:
        _require_all(row, "amount.value", "line_item")
    tier, _, rest = item.rpartition("|")
    model, _, what = rest.partition(",")
    kind = _token_kind(what)
    unit = re.fullmatch(r"(\d*)tokens", key_of(row["quantity_unit"] or ""))
    counted = kind and unit and row["quantity"] is not None
    yield replace(
        charge,
        model=_model_id(model),
        service_tier=next(iter(re.findall("batch|flex|priority|fast", tier + what)), None),
        kind=kind,
        tokens={kind: row["quantity"] * int(unit[1] or 1)} if counted and unit else {},
        usd=row["amount.value"] or 0,
        other=bool(item and (_NOT_TEXT.search(item) or not (kind or re.match(r"gpt-|o\d", model)))),
    )


def _openrouter_activity(row: Row, charge: Charge) -> Iterator[Charge]:
    """A day's row or one call's. Neither counts cache writes, and a day's may not count reads."""
    if row["generation_id"] is None:  # a call that was cancelled may have neither
        _require_all(row, "usage", "prompt_tokens")
    total, read = row["prompt_tokens"] or 0, row["cached_tokens"]
    if (read or 0) > total:
        raise ValueError("prompt_tokens is less than its cached part; export the file again")
    fees = (row["cost_web_search"] or 0) + (row["cost_file_processing"] or 0)
    elsewhere, output = row["byok_usage_inference"] or 0, row["completion_tokens"] or 0
    yield replace(
        charge,
        requests=1 if row["generation_id"] else charge.requests,
        tokens={"input": total - (read or 0), "cache_read": read or 0, "output": output},
        within_input=CACHE_KINDS if read is None else CACHE_KINDS[1:],
        usd=(row["usage"] or 0) + elsewhere - fees,
        elsewhere_usd=elsewhere,
    )
    yield replace(charge, requests=None, usd=fees, other=True)


def _require_all(row: Row, *names: str) -> None:
    """A period without traffic leaves these all empty; any other empty one was lost."""
    empty = [name for name in names if row[name] is None]
    if empty and len(empty) < len(names):
        raise ValueError(f"{empty[0]} is empty; fill it in, or export the file again")


def _count(name: str, *aliases: str, optional: bool = False) -> Column:
    return Column(name, Kind.COUNT, optional, may_be_empty=True, aliases=aliases)


def _money(name: str, *aliases: str, optional: bool = False, may_be_empty: bool = False) -> Column:
    return Column(name, Kind.NUMBER, optional, may_be_empty, aliases, minimum=-1e12, maximum=1e12)


def _texts(*names: str) -> list[Column]:
    return [Column(name, optional=True) for name in names]


_NOT_TEXT = re.compile(
    "embedding|audio|search tool|whisper|tts|transcribe|image|realtime|moderation|dall"
)
_DIMENSIONS = [
    Column("model", optional=True, aliases=("model_version", "model_permaslug")),
    Column("account", optional=True, aliases=("workspace", "project_name")),
    Column("account_id", optional=True, aliases=("workspace_id", "project_id")),
    Column("key", optional=True, aliases=("api_key", "api_key_name", "api_key_id")),
    _count("requests", "num_model_requests", optional=True),
    Column("currency", optional=True, aliases=("amount.currency",)),
    *_texts("service_tier", "speed", "batch", "usage_type", "inference_geo", "context_window"),
    *_texts("token_type", "cost_type", "has_more"),
]
# Each layout begins with its period's start and end.
_ANTHROPIC_PERIOD = [
    Column("usage_date_utc", Kind.TIME, aliases=("starting_at",)),
    Column("ending_at", Kind.TIME, optional=True),
]
_OPENAI_PERIOD = [
    Column("start_time_iso", Kind.TIME, aliases=("start_time",)),
    Column("end_time_iso", Kind.TIME, optional=True, aliases=("end_time",)),
]
_OPENROUTER_PERIOD = [
    Column("date", Kind.TIME, aliases=("created_at",)),
    Column("ending_at", Kind.TIME, optional=True),
]
_PERIODS = {
    "anthropic": _ANTHROPIC_PERIOD,
    "openai": _OPENAI_PERIOD,
    "openrouter": _OPENROUTER_PERIOD,
}
_OPENROUTER_ACTIVITY = [
    _money("usage", "cost_total", may_be_empty=True),
    _count("prompt_tokens", "tokens_prompt"),
    _count("completion_tokens", "tokens_completion", optional=True),
    _count("cached_tokens", "tokens_cached", optional=True),
    _money("byok_usage_inference", optional=True),
    _money("cost_web_search", optional=True),
    _money("cost_file_processing", optional=True),
    *_texts("generation_id"),
]
_SEARCHES = _count("web_search_count", "server_tool_use.web_search_requests", optional=True)
_ANTHROPIC_TOKENS = [
    _count("usage_input_tokens_no_cache", "uncached_input_tokens"),
    _count("usage_input_tokens_cache_read", "cache_read_input_tokens"),
    _count(
        "usage_input_tokens_cache_write_5m",
        "cache_creation.ephemeral_5m_input_tokens",
        "usage_input_tokens_cache_write",
        optional=True,
    ),
    _count(
        "usage_input_tokens_cache_write_1h",
        "cache_creation.ephemeral_1h_input_tokens",
        optional=True,
    ),
    _count("usage_output_tokens", "output_tokens"),
]
_OPENAI_TOKENS = [
    _count("input_tokens"),
    _count("input_cached_tokens", optional=True),
    _count("input_cache_write_tokens", optional=True),
    _count("input_cache_write_30m_tokens", optional=True),
    _count("input_cache_write_12h_tokens", optional=True),
    _count("output_tokens"),
]


class _Layout(NamedTuple):
    provider: str
    has_costs: bool
    read: Callable[[Row, Charge], Iterator[Charge]]
    own_columns: list[Column]

    @property
    def period(self) -> list[Column]:
        return _PERIODS[self.provider]

    @property
    def columns(self) -> list[Column]:
        return [*self.period, *self.own_columns, *_DIMENSIONS]


ANTHROPIC_COST_REPORT = "Anthropic's cost report"
LAYOUTS = {
    "Anthropic's cost CSV": _Layout(
        "anthropic",
        True,
        _anthropic_cost,
        [_money("cost_usd"), _money("list_price_usd", optional=True)],
    ),
    ANTHROPIC_COST_REPORT: _Layout(
        "anthropic", True, _anthropic_cost, [_money("amount", may_be_empty=True)]
    ),
    "Anthropic's usage export": _Layout(
        "anthropic", False, _anthropic_usage, [*_ANTHROPIC_TOKENS, _SEARCHES]
    ),
    "OpenAI's cost export": _Layout(
        "openai",
        True,
        _openai_cost,
        [
            _money("amount.value", may_be_empty=True),
            _money("quantity", optional=True),
            *_texts("line_item", "quantity_unit"),
        ],
    ),
    "OpenAI's usage export": _Layout("openai", False, _openai_usage, _OPENAI_TOKENS),
    "OpenRouter's activity": _Layout(
        "openrouter", True, _openrouter_activity, _OPENROUTER_ACTIVITY
    ),
}
