"""Adds up each block's share of the input bill, slice by slice."""

import re
from collections import defaultdict
from typing import get_args

import numpy as np

from observer.model.observation import Kind, Role
from observer.model.traffic import Flags, Floats, Ints, Names
from projections.accounting.receipts import Receipts
from projections.arrays import ratio, sums
from projections.context.result import Contents, PartKind, Share, ToolCost
from projections.context.sent import Sent
from projections.prompts.visits import LATE_INSTRUCTIONS, Prompts

PARTS: list[str] = list(get_args(PartKind.__value__))
OF_TOOLS = ("tool_definitions", "tool_calls", "tool_results")
BY_KIND = {
    Kind.TOOL: "tool_definitions",
    Kind.TOOL_USE: "tool_calls",
    Kind.TOOL_RESULT: "tool_results",
    Kind.THINKING: "thinking",
    Kind.MEDIA: "media",
    Kind.OPAQUE: "unseen",
}
BY_ROLE = {Role.SYSTEM: "system", Role.USER: "user", Role.ASSISTANT: "assistant"}
MCP_TOOL = re.compile(r"mcp__(.+?)__.")
NOT_NAMED = "(not named)"
USD, LIST_USD, TOKENS, UNKNOWN_USD, COUNT = range(5)

type Sums = defaultdict[str, Floats]  # those five, by name


def _sums() -> Sums:
    return defaultdict(lambda: np.zeros(5))


class ContentSums:
    def __init__(self) -> None:
        self.requests, self._assumed_usd = 0, 0.0
        self._parts, self._system = _sums(), _sums()
        self._tools = {part: _sums() for part in OF_TOOLS}
        self._unused: set[str] = set()

    def add(self, receipts: Receipts, chosen: Flags, sent: Sent | None) -> None:
        """Takes the chosen ones of a slice's own calls. Without `sent`, none has a prompt."""
        chosen = chosen & receipts.billed
        self.requests += int(chosen.sum())
        assumed = chosen & receipts.rates.assumed
        self._assumed_usd += float(receipts.input_usd["actual"][assumed].sum())
        billed = (
            *map(receipts.input_usd.__getitem__, ("actual", "list")),
            receipts.calls.input_tokens,
            receipts.input_usd["list"] * receipts.rates.cache_unknown,
        )
        rest = np.array([*(column[chosen].sum() for column in billed), 0.0])
        if sent and chosen.any():
            rest -= self._add_blocks(sent, receipts, np.pad(chosen, (receipts.first, 0)))
        self._parts["unseen"] += rest

    def _add_blocks(self, sent: Sent, receipts: Receipts, chosen: Flags) -> Floats:
        prompts, replayed = sent.prompts, sent.replayed
        at: Ints = np.flatnonzero(prompts.spread(chosen & replayed.calls.has_prompt))
        tokens = sent.tokens[at] * sent.scale[at]
        list_usd = tokens * replayed.rates.input[prompts.call[at]]
        unknown_usd = list_usd * replayed.rates.cache_unknown[prompts.call[at]]
        columns = np.stack((sent.usd[at], list_usd, tokens, unknown_usd, np.ones(len(at))))
        if prompts.folded.size:
            at, columns = _unfolded(sent, at, columns)
        call, part = prompts.call[at], _parts_of(prompts)[at]

        def add(into: Sums, names: Names, among: Flags | slice) -> None:
            codes = names.codes[among]
            table = np.stack([sums(codes, each[among], len(names.values)) for each in columns], 1)
            for code in np.flatnonzero(table[:, COUNT]).tolist():
                into[names.values[code]] += table[code]

        add(self._parts, Names(part, PARTS), slice(None))
        workload = receipts.workload_rows[replayed.workloads.of_call[call]]
        add(self._system, Names(workload, receipts.workload.values), part == PARTS.index("system"))
        tools = Names(sent.names.codes[at], sent.names.values)
        for name, into in self._tools.items():
            add(into, tools, part == PARTS.index(name))
        self._unused.update(tools.values[code] for code in np.unique(tools.codes[sent.unused[at]]))
        return np.array([column.sum() for column in columns])

    def result(self, subscription: Contents | None = None) -> Contents:
        names = {name for by_name in self._tools.values() for name in by_name}
        tools = sorted(map(self._tool, names), key=_dearest_first)
        served = defaultdict(list)
        for tool in tools:
            if tool.server:
                served[tool.server].append(tool)
        return Contents(
            requests=self.requests,
            input_usd=float(sum(each[USD] for each in self._parts.values())),
            assumed_usd=self._assumed_usd,
            parts=_shares(self._parts),
            system_texts=_shares(self._system),
            tools=tools,
            servers=sorted((_server(*each) for each in served.items()), key=_dearest_first),
            subscription=subscription,
        )

    def _tool(self, name: str) -> ToolCost:
        defined, called, answered = (self._tools[part][name].tolist() for part in OF_TOOLS)
        server = MCP_TOOL.match(name)
        return ToolCost(
            name=name or NOT_NAMED,
            server=server[1] if server else "",
            usd=defined[USD] + called[USD] + answered[USD],
            definition_usd=defined[USD],
            calls_usd=called[USD],
            results_usd=answered[USD],
            definition_tokens=round(defined[TOKENS] / max(defined[COUNT], 1)),
            tools=1,
            unused=int(name in self._unused),
        )


def _unfolded(sent: Sent, at: Ints, columns: Floats) -> tuple[Ints, Floats]:
    """Shares out the amounts of each fold among visits that its blocks had while they were new."""
    block, folds = sent.prompts.block, sent.prompts.folds
    rows = folds.first_row + len(folds.made_of)
    visit = np.zeros(rows, np.int64)
    visit[block] = np.arange(len(block))
    # The floor keeps the money of a fold whose blocks weigh nothing.
    weight = np.maximum(ratio(sums(block, sent.tokens, rows), np.bincount(block, None, rows)), 1e-6)
    links = list(enumerate(folds.made_of, folds.first_row))
    for fold, (earlier, row) in links:
        weight[fold] = weight[row] + (weight[earlier] if earlier >= 0 else 0)

    is_fold = block[at] >= folds.first_row
    per_token = np.stack([sums(block[at[is_fold]], each[is_fold], rows) for each in columns], 1)
    per_token /= weight[:, None]
    for fold, (earlier, row) in reversed(links):
        per_token[row] += per_token[fold]
        if earlier >= 0:
            per_token[earlier] += per_token[fold]
    held = np.flatnonzero(per_token[: folds.first_row, COUNT])
    shares = per_token[held].T * weight[held]
    return np.append(at[~is_fold], visit[held]), np.hstack((columns[:, ~is_fold], shares))


def _parts_of(prompts: Prompts) -> Ints:
    table = np.full((len(Kind), len(Role)), PARTS.index("other"), np.int8)
    for role, part in BY_ROLE.items():
        table[Kind.TEXT, role] = PARTS.index(part)
    for kind, part in BY_KIND.items():
        table[kind] = PARTS.index(part)
    roles = np.where(prompts.has(LATE_INSTRUCTIONS), Role.SYSTEM, prompts.role)
    parts: Ints = table[prompts.kind, roles]
    return parts


def _shares(by_name: Sums) -> list[Share]:
    shares = (
        Share(name, each[USD], each[LIST_USD], round(each[TOKENS]), each[UNKNOWN_USD])
        for name, each in ((name, row.tolist()) for name, row in by_name.items())
    )
    return sorted(
        (each for each in shares if each.tokens or round(each.usd, 9)), key=_dearest_first
    )


def _server(name: str, tools: list[ToolCost]) -> ToolCost:
    numbers = (field for field in ToolCost.__struct_fields__ if field not in ("name", "server"))
    totals = {field: sum(getattr(tool, field) for tool in tools) for field in numbers}
    return ToolCost(name=name, server="", **totals)


def _dearest_first(item: Share | ToolCost) -> tuple[float, str]:
    return -round(item.usd, 9), item.name
