"""A draft as the providers' caches would see it."""

from dataclasses import replace

import numpy as np

from observer.model.observation import Kind, Role, Trait
from observer.model.traffic import Flags, Floats, Hashes, Ints
from projections.arrays import (
    best_rows,
    factorize,
    mix,
    owners,
    ranges,
    ratio,
    running,
    shifted,
    starts_of,
)
from projections.pricing.rule_columns import cache_scope
from projections.prompts.prefixes import Prefixes
from projections.prompts.sizes import Evidence, Sizes, interpolated
from projections.prompts.stability import SHORT_LIST
from projections.prompts.visits import (
    LATE_INSTRUCTIONS,
    MOVED_TO_END,
    WITHIN_MESSAGE,
    Folds,
    Prompts,
)
from projections.prompts.weights import summed
from projections.repairs.draft import WHOLE, Draft, Place
from projections.replay.layout import Layout
from projections.replay.template_order import in_template_order


def layout_of(draft: Draft, sent: Layout) -> Layout:
    scene, firsts = draft.scene, np.flatnonzero(draft.begins)
    origin, counts = draft["origin"][firsts], np.diff(firsts, append=len(draft.segments))
    prompts = sent.prompts.taken(origin, np.searchsorted(firsts, draft.starts))
    prompts.role[:] = draft["role"][firsts]
    extent = sent.sizes.evidence.extent
    covers = draft["covers"][firsts]
    ahead = origin - covers
    weight = extent[origin] - extent[ahead] * (
        ahead >= sent.prompts.first[sent.prompts.call[origin]]
    )
    prompts = _with_folds(prompts, draft, origin, covers)

    is_whole: Flags = covers == 1
    cut = np.flatnonzero(draft["stretch"][firsts] != WHOLE)
    if cut.size:
        _join_stretches(draft, prompts, cut, firsts[cut], counts[cut], weight, is_whole)
    rekeyed = np.flatnonzero(draft["sorts_keys"][firsts])
    prompts.hash[rekeyed] = mix(scene.blocks.sorted_hash[prompts.block[rekeyed]])
    is_whole[rekeyed] = False
    _as_new_text(prompts, draft["place"][firsts])
    if (has_own_marker := scene.rules.column("implicit_marker")).any():
        is_new = draft["place"][firsts] != Place.STAYS
        joins = (origin == np.roll(origin, -1)) | is_new | np.roll(is_new, -1)
        joins &= ~np.roll(prompts.run_begins, -1) & prompts.spread(has_own_marker)
        prompts.traits[joins & (prompts.kind != Kind.TOOL_RESULT)] |= WITHIN_MESSAGE

    prefixes = Prefixes.of(prompts, scene.calls, scene.rules, cache_scope(scene.calls))
    kept_last = prompts.kept_last()
    sizes = _sizes(draft, sent, prefixes, weight, (firsts, counts), kept_last)
    layout = Layout(
        prefixes, scene.blocks, scene.rules, sizes, draft.keys, kept_last, origin, is_whole
    )
    return in_template_order(layout, scene.calls)


def _with_folds(prompts: Prompts, draft: Draft, origin: Ints, covers: Ints) -> Prompts:
    folds = np.flatnonzero(covers > 1)
    if not folds.size:
        return prompts
    scene, first_row = draft.scene, len(draft.scene.blocks.hash)
    call = scene.sent.call[origin[folds]]
    prompts.block[folds], prompts.hash[folds] = (
        first_row + np.arange(len(folds)),
        scene.settled.hash[call],
    )
    prompts.traits[folds] = Trait.TAKES_NO_MARKER | scene.settled.has_image[call] * Trait.IMAGE
    return replace(prompts, folds=Folds(first_row, covers[folds].astype(np.int64), folds * 0))


def _join_stretches(
    draft: Draft,
    prompts: Prompts,
    visits: Ints,
    firsts: Ints,
    counts: Ints,
    weight: Floats,
    is_whole: Flags,
) -> None:
    """Give each block that is made of stretches its hash, size and weight."""
    blocks, starts = draft.scene.blocks, starts_of(counts)
    parts = draft.scene.stretches.table[draft["stretch"][ranges(firsts, counts)]]
    pieces, block, role = parts["end"] - parts["first"], prompts.block[visits], prompts.role[visits]
    offset = running(pieces, starts) - pieces
    is_in_place = parts["first"] == np.repeat(blocks.piece_starts[block], counts) + offset
    is_intact = np.logical_and.reduceat(is_in_place, starts[:-1]) & (role == blocks.role[block])
    is_intact &= parts["end"][starts[1:] - 1] == blocks.piece_starts[block + 1]
    text: Hashes = mix(np.add.reduceat(shifted(parts["hash"], offset), starts[:-1]), role)

    # What is left of one block may be all that another request sent.
    same, distinct = factorize(text)
    twin = best_rows(same, is_intact, len(distinct))[same]
    new = visits[~is_intact]
    prompts.hash[new] = np.where(is_intact[twin], prompts.hash[visits[twin]], text)[~is_intact]
    prompts.size[new] = np.add.reduceat(parts["chars"], starts[:-1])[~is_intact]
    weight[new] = np.add.reduceat(parts["weight"], starts[:-1])[~is_intact]
    is_whole[new] = False


def _as_new_text(prompts: Prompts, place: Ints) -> None:
    is_message = (prompts.role == Role.SYSTEM) | (place == Place.BEHIND)
    prompts.traits[prompts.has(LATE_INSTRUCTIONS) & is_message] = 0
    moved = np.flatnonzero(place == Place.END)
    prompts.traits[moved] = prompts.traits[moved] & Trait.IMAGE | MOVED_TO_END
    prompts.kind[moved] = Kind.TEXT


def _sizes(
    draft: Draft,
    sent: Layout,
    prefixes: Prefixes,
    weight: Floats,
    segments: tuple[Ints, Ints],
    kept_last: Ints,
) -> Sizes:
    prompts, rows, before = prefixes.prompts, draft.scene.rows, sent.sizes.evidence
    (firsts, counts), extent = segments, running(weight, prompts.starts, out=weight)
    origin, whole = draft["origin"][firsts], extent[prompts.last]
    end = before.end[rows] * ratio(whole, before.extent[sent.prompts.last[rows]], 1)

    # A reported count holds for a prefix that has lost no more than a few short spans.
    pins = np.zeros(prefixes.nodes)
    known = np.flatnonzero(sent.sizes.pinned[origin])
    known = known[np.abs(extent[known] - before.extent[origin[known]]) <= SHORT_LIST]
    known = known[prompts.role[known] == sent.prompts.role[origin[known]]]
    scale = extent[known] / before.extent[origin[known]]
    pins[prefixes.node[known]] = sent.sizes.tokens[origin[known]] * scale
    ends = np.flatnonzero(before.trusted[rows] & (kept_last >= 0))
    ends = ends[whole[ends] - extent[kept_last[ends]] <= SHORT_LIST]
    pins[prefixes.node[kept_last[ends]]] = (end * extent[kept_last] / whole)[ends]

    def mixtures(visits: Ints, owner: Ints, count: int) -> Floats:
        at, owner = ranges(firsts[visits], counts[visits]), owner[owners(counts[visits])]
        stretch = draft["stretch"][at]
        is_cut = stretch != WHOLE
        of_blocks = before.mixtures(draft["origin"][at[~is_cut]], owner[~is_cut], count)
        return of_blocks + summed(
            draft.scene.stretches.mixtures, stretch[is_cut], owner[is_cut], count
        )

    evidence = Evidence(
        extent,
        mixtures,
        before.weights,
        draft.scene.workload,
        end,
        before.trusted[rows],
        before.opens[rows],
        before.minimum[rows],
    )
    tokens, pinned = interpolated(prefixes, pins, evidence)
    total, scale = sent.sizes.total[rows], sent.sizes.scale[rows]
    return replace(
        sent.sizes, tokens=tokens, pinned=pinned, total=total, scale=scale, evidence=evidence
    )
