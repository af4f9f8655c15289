"""From traffic to its curve."""

from bisect import bisect_left
from dataclasses import dataclass, replace

import numpy as np

from observer.model.arrays import take
from observer.model.traffic import Ints, Source, Traffic, Window
from projections.arrays import factorize, pick, ratio, roots, running, sums
from projections.compute import Capacity, CapacityPoint
from projections.planning.generation import NOT_GENERATION, with_server_facts
from projections.planning.replayed import lay_out_as_sent
from projections.pricing import PriceBook
from projections.pricing.rule_columns import CallRules, cache_scope, model_scope
from projections.prompts.as_served import as_served
from projections.prompts.history import CHARS_PER_TOKEN
from projections.prompts.prefixes import Prefixes
from projections.replay.lru import Reuses, reuses_of
from projections.replay.template_order import system_text_first

MOST_BLOCKS = 20_000_000  # in all prompts together, which take about 2 GB
POINTS = 20
LEVEL = 0.01  # of input tokens
GB = 1e9


@dataclass(frozen=True)
class Question:
    tokens: int | None = None
    bytes_per_token: int | None = None
    replicas: int | None = None  # by default, as many as one model has in the traffic
    self_hosted_only: bool = False


def capacity_of(
    source: Source, book: PriceBook, window: Window, question: Question
) -> Capacity | None:
    """None if no call has a prompt."""
    window, left_out = _latest(source, window)
    traffic = source.load(window)
    calls = with_server_facts(book.declared(traffic.calls))
    kept = calls.served & ~calls.api.among(*NOT_GENERATION)
    kept &= calls.has_prompt | calls.origin.among("block_trace")
    if question.self_hosted_only:
        kept &= calls.self_hosted | calls.origin.among("block_trace")
    if not kept.any():
        return None
    sent = _Sent(take(replace(traffic, calls=calls), np.flatnonzero(kept)), book)
    pooled, total = sent.reuses(), max(sent.total, 1)
    unlimited = pooled.read(np.inf).sum()
    most = int(np.ceil(pooled.needed.max(initial=0)))
    levels_off = bisect_left(
        range(most), unlimited - LEVEL * total, key=lambda size: pooled.read(size).sum()
    )

    replicas, routed, busiest = question.replicas or sent.replicas, [], None
    if replicas > 1:
        by_prefix = sent.routed_by_prefix(replicas)
        routed = [sent.reuses(sent.turns() % replicas), sent.reuses(by_prefix)]
        busiest = float(np.bincount(by_prefix).max() / len(by_prefix))

    def gb(tokens: int) -> float | None:
        return question.bytes_per_token and tokens * question.bytes_per_token / GB

    def point(tokens: int) -> CapacityPoint:
        split: list[float | None] = [
            float(it.read(tokens / replicas).sum() / total) for it in routed
        ]
        split = split or [None, None]
        return CapacityPoint(tokens, gb(tokens), float(pooled.read(tokens).sum() / total), *split)

    top = max([levels_off * 2, *(replicas * it.needed.max(initial=0) for it in routed)])
    sizes = {*_round_sizes(min(top, max(most, levels_off * 2) * replicas)), question.tokens}
    return Capacity(
        requests=len(sent.calls),
        left_out_requests=left_out,
        models=sent.models,
        input_tokens=round(sent.total),
        tokens=question.tokens,
        hit_rate=None if question.tokens is None else point(question.tokens).hit_rate,
        unlimited_hit_rate=float(unlimited / total),
        levels_off_tokens=levels_off,
        levels_off_gb=gb(levels_off),
        replicas=replicas,
        busiest_replica_share=busiest,
        curve=[point(size) for size in sorted(it for it in sizes if it is not None)],
    )


def _round_sizes(top: float) -> list[int]:
    """Five to a decade, up to the first that reaches `top`."""
    sizes = [first * 10**power for power in range(1, 14) for first in (10, 15, 25, 40, 60)]
    return sizes[: bisect_left(sizes, top) + 1][-POINTS:]


def _latest(source: Source, window: Window) -> tuple[Window, int]:
    """The latest part of the window that fits in memory, and the calls ahead of it."""
    census = source.census(window)
    order = np.argsort(-census.first_at, kind="stable")
    fitting = max(int(np.searchsorted(np.cumsum(census.blocks[order]), MOST_BLOCKS, "right")), 1)
    if fitting >= len(order):
        return window, 0
    since = int(census.first_at[order[fitting - 1]])
    return replace(window, since=since), int(source.census(Window(window.since, since)).calls.sum())


class _Sent:
    def __init__(self, traffic: Traffic, book: PriceBook) -> None:
        self.calls = calls = traffic.calls
        self.rules = CallRules.of(calls, book.rules, calls.served)
        served = as_served(traffic, self.rules)
        self.blocks, self.prompts = served.traffic.blocks, served.prompts
        if (self.rules.column("template") != "tools_first").any():
            system_first = lay_out_as_sent(served, self.rules)[0].rules.system_first
            order = system_text_first(self.prompts, system_first)
            self.prompts = self.prompts.taken(order, self.prompts.starts)
        self.model, firsts = factorize(model_scope(calls))
        self.models = len(firsts)
        own_caches = factorize(cache_scope(calls))[1]
        own_caches = own_caches[calls.self_hosted[own_caches]]
        self.replicas = int(np.bincount(self.model[own_caches]).max(initial=1))

        # One density for each model, so that a block is the same size whichever call sends it.
        chars = np.add.reduceat(self.prompts.size, self.prompts.first, dtype=np.int64)
        reported = np.where(calls.prompt_tokens > 0, calls.prompt_tokens, calls.input_tokens)
        above, below = (
            sums(self.model, it * (reported > 0), self.models) for it in (reported, chars)
        )
        density = ratio(above, below, missing=1 / CHARS_PER_TOKEN)[self.model]
        self.total = float((chars * density).sum())
        self.tokens = running(self.prompts.size * self.prompts.spread(density), self.prompts.starts)
        self.pooled = self._prefixes(self.model)

    def _prefixes(self, cache: Ints) -> Prefixes:
        return Prefixes.of(self.prompts, self.calls, self.rules, cache.astype(np.uint64))

    def reuses(self, replica: Ints | None = None) -> Reuses:
        cache = self.model if replica is None else factorize(self.model, replica)[0]
        prefixes = self.pooled if replica is None else self._prefixes(cache)
        return reuses_of(prefixes, self.blocks, self.tokens, cache)

    def turns(self, among: np.ndarray | None = None) -> Ints:
        """How many calls of its model came before each."""
        order = np.argsort(self.model, kind="stable")
        counts = np.ones(len(order), np.int64) if among is None else among[order].astype(np.int64)
        starts = np.searchsorted(self.model[order], np.arange(self.models + 1))
        turns: Ints = (running(counts, starts) - 1)[np.argsort(order)]
        return turns

    def routed_by_prefix(self, replicas: int) -> Ints:
        """A call follows the last one with its longest prefix; the rest take turns.

        A prefix that is too popular for one replica decides nothing.
        """
        prefixes, reuses = self.pooled, self.reuses()
        parent = np.full(len(self.calls), -1)
        parent[reuses.call] = reuses.earlier  # the deepest run comes last
        uses = np.bincount(prefixes.node)[prefixes.node]
        shared = pick(self.tokens, prefixes.deepest_ever)
        within_block = sums(reuses.call, reuses.read(np.inf), len(parent)) > 2 * shared
        popular = pick(uses, prefixes.deepest_ever) * replicas > np.bincount(self.model)[self.model]
        parent[popular & ~within_block] = -1
        # Calls that share only part of a block can be too many for one replica too.
        root = roots(parent)
        crowded = np.bincount(root)[root] * replicas > np.bincount(self.model)[self.model]
        parent[crowded & within_block] = -1
        return (self.turns(parent < 0) % replicas)[roots(parent)]
