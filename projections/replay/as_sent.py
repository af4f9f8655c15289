"""Replay the traffic as it was sent, through the provider's documented rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from observer.model.observation import Role
from observer.model.traffic import Calls, Flags, Floats, Hashes, Ints, Traffic
from projections.arrays import pick, reduced
from projections.pricing.rule_columns import LONG, SHORT, CallRules
from projections.prompts.visits import LATE_INSTRUCTIONS, Prompts
from projections.replay.caches import MarkerCache, Marks
from projections.replay.layout import Layout, reach_of


def implicit_places(prompts: Prompts) -> Ints:
    """Where a provider's own marker goes: on the last message that isn't the assistant's."""
    is_asked = (prompts.role == Role.USER) | (prompts.role == Role.SYSTEM)
    return prompts.last_where(is_asked & ~prompts.has(LATE_INSTRUCTIONS))


@dataclass(frozen=True)
class SentMarkers:
    """The markers that the provider acts on, its own included, in the order of their visits."""

    visit: Ints
    call: Ints
    long: Flags
    implicit: Flags
    writes: Flags
    calls: int

    @classmethod
    def of(
        cls, traffic: Traffic, prompts: Prompts, rules: CallRules, from_client: bool = True
    ) -> SentMarkers:
        """Without `from_client`, those of a request that leaves caching to the provider."""
        calls, markers = traffic.calls, traffic.markers
        asked_long = requests_long(calls, rules) & from_client
        live = calls.served
        kept = (rules.markers_honoured & live & from_client)[markers.call]
        long = rules.asks_long(markers.call, markers.ttl, asked_long[markers.call])[kept]
        call = markers.call[kept].astype(np.int64)
        asked = prompts.first[call] + markers.position[kept]
        visit = np.minimum(asked, prompts.last[call])

        opted_out = calls.cache_mode.among("explicit", "off") & from_client
        ends = implicit_places(prompts)
        own = np.flatnonzero(rules.column("implicit_marker") & live & ~opted_out & (ends >= 0))
        visit = np.concatenate((visit, ends[own]))
        order = np.argsort(visit, kind="stable")
        call = prompts.call[visit[order]]
        later = np.searchsorted(call, call, "right") - 1 - np.arange(len(call))
        return cls(
            visit=visit[order],
            call=call,
            long=np.concatenate((long, asked_long[own]))[order],
            implicit=order >= len(long),
            writes=later < rules.column("max_markers")[call],
            calls=len(calls),
        )

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.call, minlength=self.calls)

    def last(self, among: Flags | bool = True) -> Ints:
        """Each call's last marked visit, or -1."""
        chosen = self.writes & among
        return reduced(np.maximum, self.call[chosen], self.visit[chosen], self.calls, -1)

    def last_upto(self, call: Ints, visit: Ints) -> Ints:
        """The row of each call's last marker at or before the visit, or -1."""
        row = np.searchsorted(self.visit, visit, "right") - 1
        return np.where((visit >= 0) & (pick(self.call, row, -1) == call), row, -1)


@dataclass(frozen=True)
class Outcome:
    """What a cache does with each call, in the prompt's tokens."""

    read: Floats
    cached: Floats  # where the last marker stands
    cached_long: Floats  # where the last long-lived one does


@dataclass(frozen=True)
class AsSent:
    markers: SentMarkers
    reach: Ints  # of each marker
    hit: Ints  # the visit that each call's markers found, or -1
    outcome: Outcome


def is_comparable(calls: Calls, rules: CallRules) -> Flags:
    """The reads that the call reported can be set against those that the replay predicts."""
    reported = calls.served & calls.measured & calls.cache_reported
    comparable: Flags = reported & rules.known & (calls.cache_resource == 0)
    return comparable


def requests_long(calls: Calls, rules: CallRules) -> Flags:
    return rules.asks_long(np.arange(len(calls)), calls.cache_ttl)


def keys_of(calls: Calls, rules: CallRules) -> Hashes:
    return calls.cache_key * (rules.column("keyed") | rules.key_routes)


def marker_reach(layout: Layout, visit: Ints, is_implicit: Flags | bool = False) -> Ints:
    """The earliest visit that each marker looks at.

    Where the provider has a marker of its own, only that one looks back, over the ends of messages.
    """
    prompts, rules, call = layout.prompts, layout.rules, layout.prompts.call[visit]
    look_back, has_implicit = (rules.column(it)[call] for it in ("look_back", "implicit_marker"))
    reach = np.where(has_implicit, visit, reach_of(prompts, visit, layout.steps, look_back))
    if np.any(is_implicit):
        ends = (prompts.run_begins & (prompts.role == Role.USER)).astype(np.int32)
        ends[prompts.folded] = prompts.of_folds(prompts.folds.blocks)
        reach = np.where(is_implicit, reach_of(prompts, visit, ends.cumsum(), look_back), reach)
    return reach


def replay_markers(layout: Layout, markers: SentMarkers) -> AsSent:
    prompts, rules, visit, call = layout.prompts, layout.rules, markers.visit, markers.call
    reach = marker_reach(layout, visit, markers.implicit)

    effective = markers.writes & (layout.sizes.tokens[visit] >= layout.rules.minimum[call])
    # An implicit marker also looks at the end of the opening instructions, however far back.
    opening = prompts.within(prompts.messages_at - 1)[call[markers.implicit]]
    opening = opening[opening >= 0]
    order = np.argsort(np.concatenate((visit, opening)), kind="stable")
    padding = np.zeros(len(opening), bool)
    marks = Marks(
        np.concatenate((visit, opening))[order],
        np.concatenate((reach, opening))[order],
        np.concatenate((effective, padding))[order],
    )
    long = np.concatenate((markers.long, padding))[order]
    cache = MarkerCache(layout.prefixes, marks, rules, layout.keys)
    hit = np.maximum(cache.deepest_hit(SHORT, ~long), cache.deepest_hit(LONG, long))
    outcome = Outcome(
        layout.tokens_at(hit),
        layout.tokens_at(markers.last(effective)),
        layout.tokens_at(markers.last(effective & markers.long)),
    )
    return AsSent(markers, reach, hit, outcome)


def replay_as_sent(layout: Layout, markers: SentMarkers, calls: Calls) -> AsSent:
    sent = replay_markers(layout, markers)
    long, writes = requests_long(calls, layout.rules), ~calls.cache_mode.among("off")
    sent.outcome.read[:] += layout.automatic_reads((writes & ~long, writes & long))
    return sent
