"""The two kinds of cache: entries at markers, and entries at every prefix.

An entry lives while the gaps between its uses stay within the TTL. So within one such run of uses,
all that follow the first write are hits, and no request has to wait for the one before it.
"""

from dataclasses import dataclass

import numpy as np

from observer.model.traffic import Flags, Hashes, Ints
from projections.arrays import gather, last_set, mix, ranges, reduced
from projections.pricing.rule_columns import CallRules
from projections.prompts.prefixes import Prefixes
from projections.prompts.visits import WITHIN_MESSAGE


class Uses:
    """Lookups of cache entries, given in time order."""

    def __init__(self, keys: Hashes, call: Ints, started_at: Ints, rules: CallRules) -> None:
        self.order, self.begins = gather(keys)
        self.call = call[self.order]
        self.time = started_at[self.call]
        self.gap = np.diff(self.time, prepend=self.time[:1])
        self.rules = rules

    def hits(self, ttl_class: int, writes: Flags) -> Flags:
        """Which uses find their entry, if those flagged in `writes` create it when it is absent."""
        found = np.zeros(len(writes), bool)
        if not writes.any():
            return found
        ttl, renews = self.rules.ttl[ttl_class][self.call], self.rules.renews[ttl_class]
        cold = self.begins | (self.gap > ttl)
        if not renews.all():
            # Each lifetime starts with the first use after the last one ended.
            clock = np.cumsum(np.where(cold, ttl.max() + 1, self.gap))
            starts = np.flatnonzero(cold & ~renews[self.call])
            while starts.size:
                starts = np.searchsorted(clock, clock[starts] + ttl[starts], "right")
                starts = starts[starts < len(cold)]
                starts = starts[~cold[starts]]
                cold[starts] = True
        writes = writes[self.order]
        earlier_writes = np.cumsum(writes) - writes
        first_write = earlier_writes[last_set(cold)]
        readable_at = np.append(self.rules.readable_at[self.call[writes]], 0)[first_write]
        found[self.order] = (earlier_writes > first_write) & (readable_at <= self.time)
        return found


@dataclass(frozen=True)
class Marks:
    """Markers, in the order of their visits."""

    visit: Ints
    reach: Ints  # the earliest visit that each looks at
    writes: Flags


class MarkerCache:
    def __init__(self, prefixes: Prefixes, marks: Marks, rules: CallRules, keys: Hashes) -> None:
        self.prefixes, self.marks = prefixes, marks
        written = np.zeros(prefixes.nodes, bool)
        written[prefixes.node[marks.visit[marks.writes]]] = True
        reach = np.minimum.accumulate(marks.reach[::-1])[::-1]
        reach = np.maximum(reach, np.append(0, marks.visit[:-1] + 1)[: len(reach)])
        visits = ranges(reach, np.maximum(marks.visit + 1 - reach, 0))
        visits = visits[written.take(prefixes.node.take(visits))]
        is_seen = prefixes.prompts.traits[visits] & WITHIN_MESSAGE == 0
        is_seen[np.searchsorted(visits, marks.visit[written[prefixes.node[marks.visit]]])] = True
        self.visits = visits[is_seen]
        self.call = prefixes.prompts.call[self.visits]
        entries = mix(prefixes.node[self.visits], keys[self.call])
        self.uses = Uses(entries, self.call, prefixes.started_at, rules)

    def deepest_hit(self, ttl_class: int, with_ttl: Flags | bool = True) -> Ints:
        """Each call's longest hit, or -1, on entries of the markers that have this TTL."""
        writes = np.zeros(len(self.visits), bool)
        writes[np.searchsorted(self.visits, self.marks.visit[self.marks.writes & with_ttl])] = True
        hits = self.uses.hits(ttl_class, writes)
        calls = len(self.prefixes.prompts)
        return reduced(np.maximum, self.call[hits], self.visits[hits], calls, -1)


class PrefixCache:
    def __init__(self, prefixes: Prefixes, rules: CallRules, keys: Hashes) -> None:
        self.prompts = prefixes.prompts
        # A hit can end only where a prefix recurs and the calls that share it part ways.
        node, ends = prefixes.node, prefixes.node[self.prompts.last]
        goes_on_to, parts = np.empty(prefixes.nodes, node.dtype), np.zeros(prefixes.nodes, bool)
        goes_on_to[node[:-1]] = node[1:]
        parts[node[:-1][goes_on_to[node[:-1]] != node[1:]]] = parts[ends] = True
        recurs = (prefixes.earlier >= 0) | (prefixes.later >= 0)
        self.visits = np.flatnonzero(parts[node] & recurs & self.prompts.spread(rules.automatic))
        self.call = self.prompts.call[self.visits]
        entries = prefixes.hash[prefixes.node[self.visits]] + keys[self.call]
        self.uses = Uses(entries, self.call, prefixes.started_at, rules)

    def deepest_hit(self, ttl_class: int, writers: Flags) -> Ints:
        """Each call's longest hit, or -1, on entries of the calls that have this TTL."""
        hits = self.uses.hits(ttl_class, writers[self.call])
        return reduced(np.maximum, self.call[hits], self.visits[hits], len(self.prompts), -1)
