"""A self-hosted model's chat template may put the system text ahead of the tools.

Repairs and edits keep the API's order. Only the cache is shown the template's.
"""

from dataclasses import replace

import numpy as np

from observer.model.observation import Kind
from observer.model.traffic import Calls, Flags, Floats, Ints
from projections.arrays import factorize, running, sums
from projections.pricing.rule_columns import cache_scope, model_scope
from projections.prompts.prefixes import Prefixes
from projections.prompts.sizes import interpolated
from projections.prompts.visits import Prompts
from projections.replay.layout import Layout

CLEARLY_CLOSER = 0.5  # of the error that the usual order leaves


def with_learnt_order(sent: Layout, calls: Calls) -> Layout:
    """System text first, as in most templates, unless the reported reads say otherwise."""
    prompts, template = sent.prompts, sent.rules.column("template")
    is_open = template != "tools_first"
    if not is_open.any():
        return sent
    is_open &= (prompts.count(prompts.kind == Kind.TOOL) > 0) & (
        prompts.messages_at > prompts.system_at
    )
    if not is_open.any():
        return sent

    def ordered(system_first: Flags) -> Layout:
        rules = replace(sent.rules, system_first=system_first)
        return in_template_order(replace(sent, rules=rules), calls)

    usual, (model, models) = ordered(is_open), factorize(model_scope(calls))
    tells = is_open & (template == "learnt") & calls.measured & calls.cache_reported
    writers = (calls.served, np.zeros(len(calls), bool))
    as_listed, as_usual = (
        sums(model, np.abs(it.automatic_reads(writers) - calls.cache_read) * tells, len(models))
        for it in (sent, usual)
    )
    # Where nothing is ever read, the order that predicts less wins for no good reason.
    reads = sums(model, calls.cache_read * tells, len(models))
    tools_first = ((as_listed < CLEARLY_CLOSER * as_usual) & (reads > as_listed))[model]
    return ordered(is_open & ~tools_first) if tools_first.any() else usual


def system_text_first(prompts: Prompts, among: Flags) -> Ints:
    """The visits in the order that the model sees."""
    first, system_at, end = (
        each[among] for each in (prompts.first, prompts.system_at, prompts.messages_at)
    )
    order = np.arange(len(prompts.block))
    order[prompts.between(first, first + end - system_at)] = prompts.between(system_at, end)
    order[prompts.between(first + end - system_at, end)] = prompts.between(first, system_at)
    return order


def in_template_order(layout: Layout, calls: Calls) -> Layout:
    rules, listed, evidence = layout.rules, layout.prompts, layout.sizes.evidence
    if not rules.system_first.any():
        return layout
    order = system_text_first(listed, rules.system_first)
    prompts = listed.taken(order, listed.starts)
    prefixes = Prefixes.of(prompts, calls, rules, cache_scope(calls))
    weight = listed.increments(evidence.extent)

    def mixtures(visits: Ints, owner: Ints, count: int) -> Floats:
        return evidence.mixtures(order[visits], owner, count)

    pins = np.zeros(prefixes.nodes)
    known = np.flatnonzero(layout.sizes.pinned)
    known = known[known >= listed.messages_at[listed.call[known]]]
    pins[prefixes.node[known]] = layout.sizes.tokens[known]
    moved = replace(evidence, extent=running(weight[order], listed.starts), mixtures=mixtures)
    tokens, pinned = interpolated(prefixes, pins, moved)
    sizes = replace(layout.sizes, tokens=tokens, pinned=pinned, evidence=moved)
    whole = None if layout.whole is None else layout.whole[order]
    return replace(layout, templated=replace(layout, prefixes=prefixes, sizes=sizes, whole=whole))
