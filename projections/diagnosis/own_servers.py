"""Two reasons why a self-hosted server computes a prefix that it was sent before."""

from dataclasses import replace

import numpy as np

from observer.model.traffic import Calls, Flags, Floats, Ints
from projections.arrays import factorize, pick, reduced
from projections.pricing.rule_columns import SHORT, cache_scope, model_scope
from projections.prompts.prefixes import Prefixes
from projections.replay.layout import Layout
from projections.replay.room import SURVIVORS, reuses_in


def fits_eviction(sent: Layout, calls: Calls, missed: Flags, hit: Flags) -> Flags:
    """Other text came between the two uses, and more of it than the cache is seen to outlast."""
    cache, _ = factorize(cache_scope(calls))
    reuses = reuses_in(sent, cache)
    needed, since = (
        reduced(np.maximum, reuses.call, it, len(calls), 0) for it in (reuses.needed, reuses.since)
    )
    # A cache that mostly misses even what it was just sent is not short of room.
    works = np.bincount(cache, missed & (since == 0)) <= np.bincount(cache, hit)
    evicted: Flags = missed & (since > 0) & works[cache]
    for each in np.unique(cache[evicted]).tolist():
        if (survived := needed[hit & (cache == each)]).size:
            evicted &= (cache != each) | (needed > np.quantile(survived, SURVIVORS))
    return evicted


def on_any_replica(sent: Layout, calls: Calls) -> tuple[Floats, Ints] | None:
    """The tokens of each call that any replica of its model was sent, and the call that did."""
    rows = np.flatnonzero(calls.self_hosted)
    models, caches = model_scope(calls), cache_scope(calls)
    if len(np.unique(models[rows])) == len(np.unique(caches[rows])):
        return None
    layout = sent.templated or sent
    pooled = replace(layout, prefixes=Prefixes.of(layout.prompts, calls, sent.rules, models))
    return pooled.reusable(SHORT), pick(pooled.prefixes.earlier, pooled.reused[SHORT], -1)
