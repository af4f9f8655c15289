"""Which reads a self-hosted server is seen to have room for.

Its cache has no TTL, but other calls push entries out, and on a llama.cpp slot the very next one
can. So a read that has to outlast other calls is sure only where today's reads outlast as much.
"""

from dataclasses import dataclass

import numpy as np

from observer.model.traffic import Flags, Floats, Ints
from projections.arrays import factorize, reduced, running, starts_of, sums
from projections.pricing.rule_columns import cache_scope
from projections.replay.billing import Billing
from projections.replay.layout import Layout
from projections.replay.lru import Reuses, reuses_of

FEWEST_HITS = 20
SURVIVORS = 0.9  # the share of a cache's hits that stands for all of them


def reuses_in(layout: Layout, cache: Ints) -> Reuses:
    layout = layout.templated or layout
    return reuses_of(layout.prefixes, layout.blocks, layout.sizes.tokens, cache, layout.whole)


@dataclass(frozen=True)
class Room:
    """One row a call. Amounts are of the tokens sent to its cache."""

    is_own: Flags
    cache: Ints
    before: Floats  # ahead of the call
    after: Floats  # and with it
    outlasted: Floats  # between two uses of a prefix that is still read

    @classmethod
    def of(cls, sent: Layout, billing: Billing) -> Room | None:
        """None if no call is self-hosted."""
        calls = billing.calls
        if not (is_own := calls.self_hosted).any():
            return None
        cache, _ = factorize(cache_scope(calls))
        order, size = np.argsort(cache, kind="stable"), np.ceil(sent.sizes.total) * calls.served
        after = running(size[order], starts_of(np.bincount(cache)))[np.argsort(order)]
        room = cls(is_own, cache, after - size, after, np.zeros(len(calls)))

        reuses = reuses_in(sent, cache)
        between = room.before[reuses.call] - after[reuses.earlier]
        exposed = sums(reuses.call, reuses.read(np.inf) * (between > 0), len(calls))
        longest = reduced(np.maximum, reuses.call, between, len(calls), 0)
        tried = is_own & calls.cache_reported & (exposed > 0) & (billing.predicted > 0)
        is_hit = billing.predicted - calls.cache_read < exposed * billing.scale / 2
        for each in np.unique(cache[tried]).tolist():
            trials = tried & (cache == each)
            if (trials & is_hit).sum() >= FEWEST_HITS:
                most = np.quantile(longest[trials & is_hit], SURVIVORS, method="higher")
                if is_hit[trials & (longest <= most)].mean() >= SURVIVORS:
                    room.outlasted[cache == each] = most
        return room

    def sure_reads(self, layout: Layout, rows: Ints) -> Floats:
        """The most that each of these calls is sure to find, if they are sent in this layout."""
        reuses = reuses_in(layout, self.cache[rows])
        call, earlier = rows[reuses.call], rows[reuses.earlier]
        is_sure = self.before[call] - self.after[earlier] <= self.outlasted[call]
        is_cut = self.is_own[rows] & (sums(reuses.call, ~is_sure, len(rows)) > 0)
        return np.where(is_cut, sums(reuses.call, reuses.read(np.inf) * is_sure, len(rows)), np.inf)
