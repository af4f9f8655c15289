"""Calls that were seen twice: live and in a log, in two kinds of log, or again by a poll.

Every record is kept, and readers settle the overlaps, so the order of arrival can't matter.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import product, starmap
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from observer.model.arrays import names, take
from observer.model.columns import USAGE_COLUMNS
from observer.model.observation import SECOND
from observer.model.traffic import Hashes, Names, Traffic

# The `shape` of a call that only fetches the result of a background response.
POLL = "poll"
# The origins of the calls that a headless run printed, and of a sum of those that it didn't.
RUN, REST = "claude_code:run", "claude_code:rest"
# A log may stamp a call when it ends, on another machine's clock.
NEAR = 15 * 60 * SECOND
# Columns whose values, if equal, suggest one call, and how far apart its records may be. The first
# must not be empty. LiteLLM makes up its own response ids, Codex logs no id at all, and a span may
# name no session either.
_COUNTS = ("input_uncached", "cache_read", "output")
CLUES = {
    ("response_id",): NEAR,
    ("request_id",): NEAR,
    ("session", *_COUNTS): NEAR,
    ("requested_model", *_COUNTS): 5 * SECOND,
}

_BILLING = (
    *("measured", *USAGE_COLUMNS, "service_tier", "cache_reported", "estimated"),
    *("output_reported", "metered"),
)
# What the record that is shown takes from a hidden one, where it says nothing itself.
_GAPS = ("team", "project", "logged_cost")


class Sighting(NamedTuple):
    """A record that may overlap another. All but `block_count` are columns of `Calls`."""

    started_at: int
    id: int
    response_id: str
    request_id: str
    session: str
    origin: str
    shape: str
    model: str
    requested_model: str
    body_hash: int
    block_count: int
    measured: bool
    input_uncached: int
    cache_read: int
    cache_write: int
    cache_write_1h: int
    cache_write_12h: int
    output: int
    service_tier: str
    cache_reported: bool
    estimated: bool
    output_reported: bool
    metered: str
    team: str
    project: str
    logged_cost: int

    @property
    def ids(self) -> tuple[str, str]:
        return self.response_id, self.request_id

    @property
    def input(self) -> int:
        return self.input_uncached + self.cache_read + self.cache_write

    @property
    def models(self) -> set[str]:
        return {_plain(name) for name in (self.model, self.requested_model) if name}


def _plain(model: str) -> str:
    """Without a gateway's prefix, or the context size that Claude Code appends, as in "[1m]"."""
    return model.rpartition("/")[2].partition("[")[0]


type Records = list[Sighting]  # of one call, at most one from each origin


@dataclass(frozen=True)
class Corrections:
    hidden: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    billing: dict[int, Sighting] = field(default_factory=dict)  # by call id: what it should say

    def apply(self, traffic: Traffic) -> Traffic:
        if len(self.hidden):
            traffic = take(traffic, np.flatnonzero(~np.isin(traffic.calls.id, self.hidden)))
        calls = traffic.calls
        rows = np.flatnonzero(np.isin(calls.id, np.fromiter(self.billing, np.uint64)))
        if not len(rows):
            return traffic
        donors = [self.billing[call_id] for call_id in calls.id[rows].tolist()]
        patched = {
            name: _patch(getattr(calls, name), rows, [getattr(donor, name) for donor in donors])
            for name in (*_BILLING, *_GAPS)
        }
        return replace(traffic, calls=replace(calls, **patched))


def settle(sightings: Iterable[Sighting]) -> Corrections:
    """Give it the polls, each record that shares a clue with a poll or another origin, and the
    records of each session that has a REST."""
    billing: dict[int, Sighting] = {}
    results: dict[str, Sighting] = {}
    calls: list[Records] = []
    rests: list[Sighting] = []
    origins: dict[str, set[str]] = defaultdict(set)  # by session
    for sighting in sorted(sightings):
        origins[sighting.session].add(sighting.origin)
        if sighting.origin == REST:
            rests.append(sighting)
        elif sighting.shape != POLL:
            calls.append([sighting])
        elif sighting.measured:
            billing[sighting.id] = _unbilled(sighting)
            results.setdefault(sighting.response_id, sighting)
    results.pop("", None)
    for clue, near in CLUES.items():
        for group in _sharing(calls, clue):
            _merge([records for records in group if records], near)
    # Another source may hold those calls one by one.
    hidden = [rest.id for rest in rests if rest.session and origins[rest.session] - {RUN, REST}]
    for records in filter(None, calls):
        best, *others = sorted(records, key=_richness, reverse=True)
        hidden.extend(other.id for other in others)
        # One response is billed once, on the first call that had its id.
        polled = results.pop(best.response_id, None)
        taken: dict[str, Any] = {}
        if not best.measured and (donor := next((o for o in others if o.measured), polled)):
            taken = {name: getattr(donor, name) for name in _BILLING}
        for name in _GAPS:
            if not getattr(best, name) and (told := [o for o in others if getattr(o, name)]):
                taken[name] = getattr(told[0], name)
        if taken:
            billing[best.id] = best._replace(**taken)
    return Corrections(np.array(hidden, np.uint64), billing)


def _sharing(calls: list[Records], clue: tuple[str, ...]) -> list[list[Records]]:
    groups: dict[object, list[Records]] = defaultdict(list)
    value_of = attrgetter(*clue)
    for records in calls:
        for value in dict.fromkeys(value_of(each) for each in records if getattr(each, clue[0])):
            groups[value].append(records)
    return [group for group in groups.values() if len(group) > 1]


def _merge(group: list[Records], near: int) -> None:
    """Join calls one to one. The records of one move to the other, and leave an empty list."""
    by_origin: dict[str, list[Records]] = defaultdict(list)
    for records in group:
        by_origin[records[0].origin].append(records)
    calls: list[Records] = []
    for origin in sorted(by_origin):
        unmatched = calls.copy()
        for records in by_origin[origin]:
            if (at := _match(unmatched, records, near)) is None:
                calls.append(records)
            else:
                unmatched.pop(at).extend(records)
                records.clear()
        calls.sort()


def _match(calls: list[Records], records: Records, near: int) -> int | None:
    started_at = records[0].started_at
    first = bisect_left(calls, started_at - near, key=lambda call: call[0].started_at)
    for at in range(first, len(calls)):
        if calls[at][0].started_at > started_at + near:
            break
        pairs = list(product(calls[at], records))
        if all(a.origin != b.origin for a, b in pairs) and any(starmap(_agree, pairs)):
            return at
    return None


def _agree(one: Sighting, other: Sighting) -> bool:
    alike = [mine == its for mine, its in zip(one.ids, other.ids, strict=True) if mine and its]
    same_session = one.session and one.session == other.session  # stands in for a missing model
    same_model = one.models & other.models if one.models and other.models else same_session
    if (alike and not any(alike)) or not same_model:
        return False
    if not (one.measured and other.measured):
        return True
    shorter, longer = sorted((one, other), key=lambda sighting: sighting.output)
    # A client's own log can hold the output count from the start of a stream.
    cut_short = not shorter.body_hash and bool(longer.body_hash)
    return one.input == other.input and (one.output == other.output or cut_short)


def _richness(sighting: Sighting) -> tuple[int, ...]:
    saw_body = bool(sighting.body_hash)
    reported = sighting.cache_reported, sighting.output_reported
    return (
        saw_body,
        sighting.origin == "live",
        sighting.block_count,
        bool(sighting.model),
        *reported,
    )


def _unbilled(poll: Sighting) -> Sighting:
    nothing: dict[str, Any] = dict.fromkeys(USAGE_COLUMNS, 0)
    return poll._replace(measured=False, **nothing)


def _patch(column: Any, rows: Any, values: list[Any]) -> Any:
    if isinstance(column, Names):
        return names(_patch(np.array(column.values, object)[column.codes], rows, values).tolist())
    patched = column.copy()
    patched[rows] = values
    return patched
