"""Replay each group of workloads under every set of the repairs that apply to it.

A *variant* is one such set. Its cost under each marker plan is what prices the repairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from observer.model.traffic import Flags, Ints
from projections.arrays import best_rows, components, ranges, reduced, spread_evenly
from projections.diagnosis.misses import Fault
from projections.pricing.rule_columns import LONG
from projections.prompts.places import Locator
from projections.prompts.visits import HELD_BY_SERVER
from projections.repairs.catalog import BITS, REPAIRS, repairs_in
from projections.repairs.draft import Draft
from projections.repairs.repair import Proposal, Repair
from projections.repairs.rewrite import Rewrite
from projections.replay.as_sent import SentMarkers
from projections.replay.billing import Billing
from projections.replay.layout import Layout
from projections.replay.placement import Placement, place_markers
from projections.replay.plans import Plan, PlanReplays, marked, replay_plans
from projections.replay.refusals import refused
from projections.replay.rewritten import layout_of
from projections.replay.room import Room

MOST_REPAIRS = 7  # for one group; each one more doubles its replays
EXAMPLES = 5  # requests of a workload that its edits are read from

type Proposals = dict[str, Proposal]


@dataclass(frozen=True)
class Marking:
    """Where markers go in the requests of a rewrite, as indexes of their blocks, or -1."""

    heads: tuple[Ints, ...]  # by TTL class, a row for each request
    is_long: Flags  # of the second
    moving: Ints
    bridge: Ints
    skip_last: Ints
    is_bridged: Flags
    is_implicit: Flags

    @classmethod
    def of(cls, layout: Layout, placement: Placement, calls: Ints) -> Marking:
        prompts = layout.prompts
        # History that the server holds stays folded in a rewrite.
        is_held = prompts.count(prompts.has(HELD_BY_SERVER))[calls, None] > 0

        def indexes(places: Ints) -> Ints:
            places = marked(layout, places)[calls]
            depths = prompts.depth(places.ravel()).reshape(places.shape)
            with_held = places - prompts.first[calls, None]
            index = np.where(is_held, with_held, depths)
            return np.where(places < 0, -1, index)

        bridge, moving = indexes(np.stack((placement.bridge, placement.moving), axis=1)).T
        return cls(
            tuple(indexes(each.visit) for each in placement.heads),
            placement.heads[LONG].is_long[calls],
            moving,
            bridge,
            placement.skip_last[calls],
            placement.is_bridged[calls],
            placement.is_implicit[calls],
        )

    def head_markers(self, index: int, plan: Plan) -> dict[int, bool]:
        """Each marked block of one request, and whether it has the long TTL."""
        if plan.head is None:
            return {}
        blocks = self.heads[plan.head][index].tolist()
        ttls = self.is_long[index].tolist() if plan.head == LONG else [False] * len(blocks)
        pairs = zip(blocks, ttls, strict=True)
        return {
            block: long for block, long in pairs if block >= 0 and (long or plan.moving != LONG)
        }

    def markers(self, index: int, plan: Plan) -> dict[int, bool]:
        found = self.head_markers(index, plan)
        deepest = max(found, default=-1)
        if plan.moving is not None and not self.is_implicit[index] and self.moving[index] > deepest:
            places = (int(self.bridge[index]), int(self.moving[index]))
            found |= {block: plan.moving == LONG for block in places if block > deepest}
        return found


@dataclass(frozen=True)
class Variant:
    """One row a call, for the calls in `rows`."""

    rows: Ints
    billing: Billing
    replays: PlanReplays
    is_refused: Flags
    touched: Ints  # the repairs that changed it
    rewrite: Rewrite  # of a few calls of each workload, or of all
    marking: Marking
    sites: dict[str, tuple[Ints, Ints | None]]  # `at` and `cause` of each proposal, for the rewrite


class Member(NamedTuple):
    variant: Variant
    calls: Ints  # of the slice, for which it stands


@dataclass(frozen=True)
class Variants:
    fired: Ints  # by workload: the repairs that apply to its group
    by_repairs: dict[int, list[Member]]  # for each set, those of the groups that have it

    def under(self, repairs: Ints, workload: Ints) -> Iterator[tuple[Variant, Ints]]:
        """Given a set for each workload, or -1: each variant, and the rows of it that apply."""
        wanted = np.where(repairs < 0, -1, repairs & self.fired)
        for bits in np.unique(wanted[wanted >= 0]).tolist():
            for variant, calls in self.by_repairs[bits]:
                if (calls := calls[wanted[workload[calls]] == bits]).size:
                    yield variant, np.searchsorted(variant.rows, calls)


@dataclass
class Branch:
    """A draft with some repairs made. It remembers what each further one leads to."""

    draft: Draft
    made: Proposals = field(default_factory=dict)
    variant: Variant | None = None
    _further: dict[str, Branch | None] = field(default_factory=dict)

    def then(self, repair: Repair) -> Branch | None:
        """None if the repair has nothing to change."""
        if repair.name not in self._further:
            found = repair.propose(self.draft)
            self._further[repair.name] = (
                Branch(found.draft, self.made | {repair.name: found}) if found else None
            )
        return self._further[repair.name]

    def forget(self, repair: Repair | None = None) -> None:
        """Free what follows from one repair, or from all."""
        for name in [repair.name] if repair else list(self._further):
            del self._further[name]


def apply_all(root: Branch, skipped: frozenset[str]) -> tuple[Branch, list[Fault], Ints, Ints]:
    """The branch with every counted repair, and the faults that those found.

    Also the repairs that apply to each workload, and pairs of workloads that a repair links.
    """
    base, branch, faults = root.draft, root, []
    scene = base.scene
    fired = np.zeros(scene.workloads, np.int64)
    links: list[Ints] = [np.zeros((0, 2), np.int64)]
    is_cacheable = scene.calls.served & (
        np.add.reduceat(scene.sent.size, scene.sent.first, dtype=np.int64) * 3
        >= scene.rules.minimum
    )
    for repair in (each for each in REPAIRS if each.name not in skipped):
        alone = root.then(repair)
        further = None if repair.changes_content else branch.then(repair)
        branch, found = further or branch, [it.made[repair.name] for it in (alone, further) if it]
        if alone and alone is not branch:  # proposing it again costs less than holding it
            root.forget(repair)
        if found and not repair.changes_content:
            last = found[-1]
            faults.append(
                Fault(last.at, last.signature, repair.cause if last.cause is None else last.cause)
            )
        for proposal in found:
            fired[scene.workload[proposal.touched & is_cacheable]] |= BITS[repair.name]
            turns = np.flatnonzero(proposal.draft.parent != base.parent)
            links.append(scene.workload[np.stack((turns, proposal.draft.parent[turns]), axis=1)])
    return branch, faults, fired, np.concatenate(links)


@dataclass(frozen=True)
class Replayer:
    sent: Layout
    markers: SentMarkers
    billing: Billing
    locator: Locator
    keeps_all: bool  # every request of each rewrite, and not only examples

    @cached_property
    def _room(self) -> Room | None:
        return Room.of(self.sent, self.billing)

    def variants(self, root: Branch, fired: Ints, sharing: Ints) -> Variants:
        workload, unchanged = root.draft.scene.workload, root.variant
        assert unchanged
        group = components(sharing, len(fired))
        fired = reduced(np.bitwise_or, group, fired, len(fired), 0)[group]
        if np.ptp(fired):  # each set is proposed anew, for its own calls
            root.forget()
        found = {0: [Member(unchanged, unchanged.rows)]}
        for bits in np.unique(fired[fired != 0]).tolist():
            rows = np.flatnonzero(fired[workload] == bits)
            branch = root if len(rows) == len(workload) else Branch(root.draft.of_calls(rows))
            repairs = sorted(repairs_in(bits), key=lambda it: it.changes_content)[:MOST_REPAIRS]
            kept = sum(BITS[repair.name] for repair in repairs)
            fired[fired == bits] = -kept
            for subset, variant in self._subsets(branch, repairs_in(kept)).items():
                if subset:
                    found.setdefault(subset, []).append(Member(variant or unchanged, rows))
        return Variants(-fired, found)

    def _subsets(self, branch: Branch, repairs: list[Repair]) -> dict[int, Variant | None]:
        """None for a set that changes nothing."""
        if not repairs:
            if branch.made and not branch.variant:
                layout = layout_of(branch.draft, self.sent)
                return {0: self.variant(branch, layout, place_markers(layout, branch.draft))}
            return {0: branch.variant if branch.made else None}
        repair, *rest = repairs
        further = branch.then(repair)
        branch.forget(repair)
        with_it = self._subsets(further, rest) if further else None
        del further
        without = self._subsets(branch, rest)
        return without | {bits | BITS[repair.name]: it for bits, it in (with_it or without).items()}

    def variant(self, branch: Branch, layout: Layout, placement: Placement) -> Variant:
        draft, made, scene, billing = branch.draft, branch.made, branch.draft.scene, self.billing
        is_refused = np.zeros(len(draft), bool)
        if made:
            is_refused = refused(draft, layout, self.sent)
            billing = billing.of(scene.rows, scene.calls, layout.sizes.evidence.end)
            if self._room:
                billing = replace(billing, sure=self._room.sure_reads(layout, scene.rows))
        touched = np.zeros(len(draft), np.int64)
        for name, proposal in made.items():
            touched |= proposal.touched * BITS[name]
        calls = (
            np.arange(len(draft)) if self.keeps_all else _examples(draft, made, layout, placement)
        )
        shown = draft.of_calls(calls)
        covers = shown["covers"][shown.begins]
        hashes = layout.prompts.hash[
            ranges(layout.prompts.first[calls], layout.prompts.lengths[calls])
        ]
        hashes = hashes if layout is self.sent else np.repeat(hashes, covers)
        rewrite = Rewrite.of(
            shown.unfolded(), np.arange(len(calls)), hashes, self.locator, shown.keys == 1
        )
        return Variant(
            rows=scene.rows,
            billing=billing,
            replays=replay_plans(layout, placement, self.markers),
            is_refused=is_refused,
            touched=touched,
            rewrite=rewrite,
            marking=Marking.of(layout, placement, calls),
            sites={
                name: (it.at[calls], None if it.cause is None else it.cause[calls])
                for name, it in made.items()
            },
        )


def _examples(draft: Draft, made: Proposals, layout: Layout, placement: Placement) -> Ints:
    """For each workload: its call with the most markers, its latest, and some of each repair."""
    workload, count, prompts = draft.scene.workload, draft.scene.workloads, layout.prompts
    fullness = (
        sum((marked(layout, each.visit) >= 0).sum(axis=1) for each in placement.heads) * 1000.0
    )
    fullness += (prompts.messages_at - prompts.first) + ~draft.scene.calls.failed * 1e6
    fullness += sum(proposal.touched * 100 for proposal in made.values())
    chosen = [best_rows(workload, it, count) for it in (fullness, np.arange(len(draft)))]
    for proposal in made.values():
        chosen.append(spread_evenly(np.flatnonzero(proposal.touched), workload, EXAMPLES))
    calls: Ints = np.unique(np.concatenate(chosen))
    examples: Ints = calls[calls >= 0]
    return examples
