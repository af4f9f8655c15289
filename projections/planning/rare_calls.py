"""A slice learns workloads and repairs from its own calls. A short one borrows earlier calls of
the kinds that it has too few of, or it would take them for new workloads with other faults."""

import numpy as np

from observer.model.arrays import concatenate, take
from observer.model.observation import Role
from observer.model.traffic import Hashes, Source, Traffic, Window
from projections.arrays import factorize, mix, owners, sums
from projections.planning.slices import Slice
from projections.pricing.rule_columns import name_hashes

ENOUGH = 200  # calls of one kind
MOST_BORROWED = 10_000


def load_slice(source: Source, part: Slice) -> Traffic:
    """With its lead-in, and ahead of that what it borrows."""
    loaded = source.load(part.window, part.accounts)
    if part.borrows_since is None:
        return loaded
    kinds = _kinds(loaded)
    own = np.unique(kinds[loaded.calls.started_at >= part.since])
    distinct, counts = np.unique(kinds, return_counts=True)
    rare = own[counts[np.searchsorted(distinct, own)] < ENOUGH]
    if not len(rare):
        return loaded
    earlier = source.load(Window(part.borrows_since, part.lead_in_since), part.accounts)
    their_kinds = _kinds(earlier)
    rows = np.flatnonzero(np.isin(their_kinds, rare))[::-1]  # the latest first
    if not len(rows):
        return loaded
    kind, _ = factorize(their_kinds[rows])
    order = np.argsort(kind, kind="stable")
    filled = counts[np.searchsorted(distinct, their_kinds[rows])]
    filled[order] += np.arange(len(rows)) - np.searchsorted(kind[order], kind[order])
    neediest = np.argsort(filled, kind="stable")[: min((filled < ENOUGH).sum(), MOST_BORROWED)]
    return concatenate([take(earlier, np.sort(rows[neediest])), loaded])


def _kinds(traffic: Traffic) -> Hashes:
    """A quick guess at the workload: the sender, the model, and the rough size of the head."""
    calls, blocks = traffic.calls, traffic.blocks
    in_head = (blocks.size * (blocks.role <= Role.SYSTEM))[traffic.prompts]
    size = sums(owners(np.diff(traffic.prompt_starts)), in_head, len(calls))
    names = calls.label, calls.client, calls.api, calls.requested_model
    return mix(*map(name_hashes, names), np.log2(size + 1).astype(np.int64))
