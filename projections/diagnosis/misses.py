"""Find what each call could have read and did not, and why. Head and history are judged apart."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from observer.model.observation import SECOND, Api, Kind, Role
from observer.model.traffic import Calls, Flags, Floats, Hashes, Ints
from projections.arrays import Array, hash_sums, mix, pick, previous, ratio
from projections.causes import Cause
from projections.diagnosis.own_servers import fits_eviction, on_any_replica
from projections.pricing.rule_columns import LONG, SHORT, model_scope
from projections.prompts.conversations import Conversations
from projections.prompts.workloads import Workloads
from projections.replay.as_sent import AsSent, is_comparable, requests_long
from projections.replay.layout import Layout
from projections.replay.placement import Placement

# Token estimates differ by this much without anything having been missed.
SLACK_TOKENS, SLACK_SHARE, REPORTED_SLACK_SHARE = 32, 0.01, 0.05
LONGEST_WRITE = 600 * SECOND
WORTH_SPLITTING = 256  # tokens
# Of several faults in one call, the first of these is blamed.
PRECEDENCE = (
    *(Cause.VOLATILE_TEXT, Cause.SHARED_TEXT_IN_BLOCK, Cause.PASSAGES_REORDERED),
    *(Cause.TOOLS_REORDERED, Cause.KEYS_REORDERED, Cause.SETTINGS_CHANGED, Cause.NO_MARKER),
)
# By a word in the reason that a provider gives for a miss.
REPORTED_CAUSES = {
    "changed": Cause.SETTINGS_CHANGED,
    "system": Cause.VOLATILE_TEXT,
    "tools": Cause.TOOLS_CHANGED,
    "messages": Cause.HISTORY_EDITED,
    "input": Cause.HISTORY_EDITED,
    "compacted": Cause.HISTORY_EDITED,
}


class Fault(NamedTuple):
    """What one repair would mend. See `Proposal`."""

    at: Ints
    signature: Hashes
    cause: Ints | Cause


@dataclass(frozen=True)
class Miss:
    """One row a call."""

    cause: Ints
    tokens: Floats
    other: Ints  # the earlier call that it should have matched, or -1
    visit: Ints  # as sent: where the cause lies
    other_visit: Ints  # the same place in the other call

    def otherwise(self, fallback: Miss) -> Miss:
        has_cause = self.cause != Cause.NONE
        pairs = zip(vars(self).values(), vars(fallback).values(), strict=True)
        return Miss(*(np.where(has_cause, mine, theirs) for mine, theirs in pairs))


@dataclass(frozen=True)
class Misses:
    head: Miss
    history: Miss
    cause: Ints  # the dearer of the two, or what else explains the receipt
    head_tokens: Floats
    faults: Ints  # a bit for each structural cause that applies, though only the first is blamed
    matched: Ints  # the earlier call to compare with, or -1
    matched_tokens: Floats


@dataclass(frozen=True)
class _Break:
    """Something that cut a prefix short between `kept` tokens and `expected`."""

    cause: Ints
    kept: Floats
    expected: Floats
    other: Ints
    visit: Ints
    other_visit: Ints


class Examiner:
    def __init__(
        self,
        calls: Calls,
        sent: Layout,
        as_sent: AsSent,
        best: Layout,
        faults: list[Fault],
        placement: Placement,
        talks: Conversations,
        workloads: Workloads,
    ) -> None:
        self.calls, self.sent, self.as_sent = calls, sent, as_sent
        self.best, self.faults, self.placement = best, faults, placement
        self.talks, self.workloads, self.rules = talks, workloads, sent.rules
        self.rows = np.arange(len(calls))
        self.head = placement.head
        self.head_tokens = self.best.tokens_at(self.head)
        self.reported = ratio(calls.cache_read, sent.sizes.scale)
        self.got = np.maximum(as_sent.outcome.read, self.reported)
        self.reusable = self.best.reusable(LONG)
        self.slack = np.maximum(SLACK_TOKENS, SLACK_SHARE * self.reusable) + self.rules.step
        self.live = calls.served

    def misses(self, horizon: int) -> Misses:
        """Calls from the `horizon` on are in a later slice, and may read what these write."""
        structural, faults = self._structural()
        breaks = (structural, self._changed(), self._unsplit())
        reused = self.sent.reused[LONG]
        head_end = np.minimum(reused, self.best.sent_as(self.head))
        nothing = np.zeros(len(self.rows))
        head = self._miss(breaks, head_end, nothing, self.head_tokens).otherwise(self._reported())
        history = self._miss(breaks, reused, self.head_tokens, nothing + np.inf)
        if (is_own := self.live & self.calls.self_hosted).any():
            head = head.otherwise(self._not_kept(is_own))
            history = history.otherwise(self._on_another_replica(is_own))

        dearer = np.where(head.tokens >= history.tokens, head.cause, history.cause)
        other = np.where(head.tokens >= history.tokens, head.other, history.other)
        latest = pick(self.sent.prefixes.earlier, self.sent.prefixes.deepest_ever, -1)
        matched = np.where(dearer != Cause.NONE, other, latest)
        matched_tokens = self.sent.tokens_at(self.sent.prompts.within(self._parting(matched) - 1))
        cause = self._receipt_cause(dearer, head.tokens + history.tokens, horizon)
        return Misses(head, history, cause, self.head_tokens, faults, matched, matched_tokens)

    def _reported(self) -> Miss:
        """A read that we predicted, where the provider's answer says what broke it."""
        reasons, hit = self.calls.miss_reason, self.as_sent.hit
        causes = [
            next(
                (REPORTED_CAUSES[it] for it in reason.split("_") if it in REPORTED_CAUSES),
                Cause.NONE,
            )
            for reason in reasons.values
        ]
        lost = self.as_sent.outcome.read - self.reported
        cause = np.array(causes, np.int64)[reasons.codes] * (lost > self.slack) * self.live
        visit = np.maximum(hit, self.sent.prompts.first)
        other = self.sent.prefixes.earlier[visit]
        return Miss(
            cause, lost * (cause > 0), other, visit, self.sent.prompts.same_place(visit, other)
        )

    def _not_kept(self, among: Flags) -> Miss:
        predicted = self.as_sent.outcome.read
        lost, slack = predicted - self.reported, self._reported_slack
        due = among & self.calls.measured & self.calls.cache_reported & (predicted > slack)
        if (missed := due & (lost > slack)).any():
            evicted = fits_eviction(self.sent, self.calls, missed, due & ~missed)
        else:
            evicted = missed
        other = pick(self.sent.prefixes.earlier, self.sent.reused[SHORT], -1)
        nowhere = np.full(len(lost), -1)
        cause = np.where(evicted, Cause.EVICTED, Cause.SERVER_MISS) * missed
        return Miss(cause, lost * missed, other, nowhere, nowhere)

    def _on_another_replica(self, among: Flags) -> Miss:
        nowhere = np.full(len(among), -1)
        reusable, other = on_any_replica(self.sent, self.calls) or (self.got, nowhere)
        lost = reusable - np.maximum(self.got, self.sent.reusable(SHORT))
        missed = among & (lost > self.slack)
        return Miss(Cause.OTHER_REPLICA * missed, lost * missed, other, nowhere, nowhere)

    @property
    def _reported_slack(self) -> Floats:
        return np.maximum(self.slack, REPORTED_SLACK_SHARE * self.got)

    def _parting(self, other: Ints) -> Ints:
        """The first visit, as sent, at which each call differs from its other."""
        shared = np.zeros(len(other), np.int64)
        calls = np.flatnonzero(other >= 0)
        shared[calls] = self.sent.prefixes.shared_blocks(calls, other[calls])
        return self.sent.prompts.at_depth(shared)

    def _miss(self, breaks: tuple[_Break, ...], end: Ints, low: Floats, high: Floats) -> Miss:
        """The miss among the tokens from `low` to `high`."""
        floor = np.maximum(self.got, low)
        miss = self._unread(end, floor, np.minimum(self.sent.reusable(LONG), high))
        for broken in reversed(breaks):
            top = np.minimum(broken.expected, high)
            applies = (broken.cause != Cause.NONE) & (top > floor + self.slack) & self.live
            applies &= (top > broken.kept) & (top >= self.rules.minimum)
            miss = Miss(
                broken.cause * applies, top - floor, broken.other, broken.visit, broken.other_visit
            ).otherwise(miss)
        return miss

    def _structural(self) -> tuple[_Break, Ints]:
        """What the repairs would mend, told by how a call differs from the one it would read."""
        none = np.zeros(len(self.rows), np.int64)
        if not self.faults:
            return _Break(none, none * 0.0, none * 0.0, none, none, none), none
        sent, best, prompts = self.sent, self.best, self.sent.prompts
        kept_soon, expected_soon = sent.reusable(SHORT), best.reusable(SHORT)
        soon = (expected_soon > kept_soon + self.slack) & (expected_soon >= self.rules.minimum)
        kept = np.where(soon, kept_soon, sent.reusable(LONG))
        expected = np.where(soon, expected_soon, self.reusable)
        other = pick(best.prefixes.earlier, np.where(soon, *best.reused), -1)
        gains = (expected > kept + self.slack) & (other >= 0)

        visit: Array = np.minimum(self._parting(other), prompts.last)
        other_visit: Array = prompts.same_place(visit, other)
        cause, faults = none, none.copy()
        for kind in reversed(PRECEDENCE):
            for at, signature, its_cause in self.faults:
                of_either = np.where(at >= 0, its_cause, np.broadcast_to(its_cause, len(at))[other])
                applies = gains & (signature != signature[other]) & (of_either == kind)
                cause = np.where(applies, kind, cause)
                visit = np.where(applies & (at >= 0), at, visit)
                other_visit = np.where(applies & (at[other] >= 0), at[other], other_visit)
                faults |= applies << kind
        return _Break(cause, kept, expected, other, visit, other_visit), faults

    def _changed(self) -> _Break:
        """What a call lost by differing from the turn before, or from its workload's last call."""
        calls, best, prompts = self.calls, self.best, self.best.prompts
        is_turn = self.talks.parent >= 0
        other = np.where(is_turn, self.talks.parent, previous(self.workloads.of_call))
        marks_last = self.as_sent.markers.last() == self.sent.prompts.last
        end = np.where(marks_last, best.kept_last, self.placement.moving)
        end = np.where(calls.cleared_tokens > 0, best.kept_last[other], end[other])
        end = np.where(is_turn, end, self.head[other])
        rows = np.flatnonzero(other >= 0)
        shared = np.zeros(len(other), np.int64)
        shared[rows] = best.prefixes.shared_blocks(rows, other[rows])
        unshared = prompts.at_depth(shared, other)
        parting = np.minimum(unshared, prompts.last[other])

        intact = is_turn & (best.reused[LONG] >= prompts.answer_begins - 1)
        recent = calls.started_at - calls.started_at[other] <= self.rules.ttl[LONG]
        same_cache = (calls.account == calls.account[other]) & (
            calls.route.codes == calls.route.codes[other]
        )
        broke = (other >= 0) & (unshared <= end) & recent & same_cache
        broke &= ~intact & self.live[other]

        def differs(*columns: Array) -> Flags:
            signature = mix(*columns)
            different: Flags = signature != signature[other]
            return different

        role = prompts.role[parting]
        in_tools = (role == Role.TOOLS) | (shared < prompts.system_at - prompts.first)
        schemas = np.flatnonzero(prompts.kind == Kind.SCHEMA)
        settings = differs(
            *(model_scope(calls), calls.tools_settings, calls.system_settings),
            best.prefixes.messages_settings,
            hash_sums(prompts.call[schemas], prompts.hash[schemas], len(other)),
        )
        tools = np.flatnonzero(prompts.kind == Kind.TOOL)
        other_tools = differs(hash_sums(prompts.call[tools], prompts.hash[tools], len(other)))
        system = np.flatnonzero(prompts.role == Role.SYSTEM)
        same_system = ~differs(hash_sums(prompts.call[system], prompts.hash[system], len(other)))
        cause = np.select(
            [
                in_tools & other_tools & (is_turn | same_system),
                ~is_turn,
                settings,
                (role == Role.SYSTEM) | (shared < prompts.messages_at - prompts.first),
            ],
            [Cause.TOOLS_CHANGED, Cause.NONE, Cause.SETTINGS_CHANGED, Cause.VOLATILE_TEXT],
            Cause.HISTORY_EDITED,
        )
        other_visit = best.sent_as(parting)
        visit = best.sent_as(np.minimum(prompts.at_depth(shared), prompts.last))
        expected = best.tokens_at(end)
        return _Break(cause * broke, self.reusable, expected, other, visit, other_visit)

    def _unsplit(self) -> _Break:
        """A block that starts like an earlier one, with no fixed place to split it."""
        best, prompts = self.best, self.best.prompts
        expected = best.within_blocks(LONG)
        applies = self.rules.breakpoints & (expected > self.reusable + WORTH_SPLITTING)
        visit = best.sent_as(np.clip(best.reused[LONG] + 1, prompts.first, prompts.last))
        other = pick(best.prefixes.earlier, best.reused[LONG], -1)
        cause = Cause.SHARED_TEXT_IN_BLOCK * applies
        other_visit = self.sent.prompts.same_place(visit, other)
        return _Break(cause, self.reusable, expected, other, visit, other_visit)

    def _unread(self, end: Ints, floor: Floats, reusable: Floats) -> Miss:
        """Why a prefix that did come back, up to the visit `end`, was not read."""
        sent, rules, markers = self.sent, self.rules, self.as_sent.markers
        prompts = sent.prompts
        other = pick(sent.prefixes.earlier, end, -1)
        their_end = np.where(other >= 0, prompts.same_place(end, other), -1)
        row = markers.last_upto(other, their_end)
        their_mark = pick(markers.visit, row, -1)
        written = sent.tokens_at(their_mark) > np.maximum(floor + self.slack, rules.minimum - 1)
        entry = prompts.same_place(their_mark)
        mine = np.searchsorted(markers.visit, entry)
        looks = np.append(markers.call, -1)[mine] == self.rows
        in_reach = np.append(self.as_sent.reach, 0)[mine] <= entry
        ttl = np.where(pick(markers.long, row, False), rules.ttl[LONG], rules.ttl[SHORT])
        gap = sent.prefixes.gap(end)
        alive = gap <= ttl
        keys = sent.keys
        marked_beyond = (markers.last()[other] > their_end) & (
            sent.tokens_at(their_mark) <= np.maximum(self.got + self.slack, rules.minimum)
        )
        by_markers = np.select(
            [
                written & (keys != keys[other]),
                written & looks & alive & in_reach & (gap <= LONGEST_WRITE),
                written & looks & alive & in_reach,  # a TTL that reads don't renew has run out
                written & looks & alive,
                written & looks,
                marked_beyond,
            ],
            [
                Cause.SETTINGS_CHANGED,
                Cause.CONCURRENT,
                Cause.NONE,
                Cause.OUT_OF_REACH,
                Cause.EXPIRED,
                Cause.MARKER_MISPLACED,
            ],
            Cause.NO_MARKER,
        )
        in_time = requests_long(self.calls, rules) | (sent.reusable(SHORT) > floor + self.slack)
        by_prefix = np.where(in_time, Cause.CONCURRENT, Cause.EXPIRED)
        by_prefix = np.where(keys != keys[other], Cause.SETTINGS_CHANGED, by_prefix)
        # Whatever the model behind a Bedrock profile, it caches nothing that isn't marked.
        is_unmarked = self.calls.api.among(Api.BEDROCK_CONVERSE) & self.calls.marker_style.among("")
        is_unmarked &= self.calls.requested_model.among(*_profiles(self.calls)) & (self.got == 0)
        missed = (reusable > floor + self.slack) & (reusable >= rules.minimum) & self.live
        cause = np.select(
            [rules.takes_markers, rules.automatic, is_unmarked & ~rules.known],
            [by_markers, by_prefix, np.full(len(end), Cause.NO_MARKER)],
        )
        cause *= missed
        return Miss(cause, (reusable - floor) * (cause > 0), other, end, their_end)

    def _receipt_cause(self, miss: Ints, missed: Floats, horizon: int) -> Ints:
        sent, rules, calls, outcome = self.sent, self.rules, self.calls, self.as_sent.outcome
        known = rules.known
        slack = self._reported_slack
        undelivered = (outcome.read - self.reported) * is_comparable(calls, rules)
        needed_soon, needed = map(sent.tokens_at, sent.needed)
        cold, in_sight = self.got == 0, calls.started_at + rules.ttl[LONG] < horizon
        too_short = np.where(self.reusable > 0, self.reusable, sent.sizes.total) < rules.minimum
        cause: Ints = np.select(
            [
                ~self.live,
                undelivered > np.maximum(slack, missed + 1),
                miss != Cause.NONE,
                -undelivered > slack,
                (outcome.cached_long > self.got + self.slack)
                & (needed_soon >= outcome.cached_long),
                (outcome.cached > np.maximum(needed, self.got) + self.slack) & in_sight,
                cold & known & too_short & (calls.cache_resource == 0) & (outcome.cached == 0),
                cold & (self.reusable < rules.minimum),
            ],
            [
                Cause.NONE,
                Cause.PROVIDER_MISS,
                miss,
                Cause.UNOBSERVED_HIT,
                Cause.TTL_TOO_LONG,
                Cause.WASTED_WRITE,
                Cause.BELOW_MINIMUM,
                Cause.FIRST_USE,
            ],
        )
        return cause


def _profiles(calls: Calls) -> list[str]:
    return [name for name in calls.requested_model.values if "inference-profile" in name]
