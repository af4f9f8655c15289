"""What a cache that evicts the least recently used would read, at every size at once.

A block is still there if it fits beside all the distinct text sent since its last use. Of one
prompt, the end is evicted first. A prompt falls into a few *runs* of blocks that the same call
used last, so the work is done on runs.
"""

from dataclasses import dataclass

import numpy as np

from observer.model.traffic import Blocks, Flags, Floats, Ints
from projections.arrays import Array, changes, starts_of
from projections.prompts.prefixes import Prefixes
from projections.replay.partial_blocks import PartialBlocks


@dataclass(frozen=True)
class Reuses:
    call: Ints  # by run, as are the next four
    earlier: Ints  # the call that used it last
    begin: Ints
    end: Ints
    since: Floats  # the distinct tokens that are more recently used than the run's first
    ahead: Floats  # the tokens ahead of each reused block, with all of them end to end

    @classmethod
    def of(cls, call: Ints, earlier: Ints, tokens: Floats, sent: Floats, cache: Ints) -> Reuses:
        """The first three are by reused block, in the order of calls; the last two, by call."""
        bounds = np.append(np.flatnonzero(changes(call, earlier)), len(call))
        begin, end, ahead = bounds[:-1], bounds[1:], np.append(0, np.cumsum(tokens))
        # With each cache's calls together, no other cache's come between two uses.
        in_turn = np.argsort(cache, kind="stable")
        turn = np.argsort(in_turn)
        now, then = turn[call[begin]], turn[earlier[begin]]
        order = np.argsort(now, kind="stable")
        repeated = _sums_above(
            then[order], (ahead[end] - ahead[begin])[order], np.searchsorted(now[order], now), then
        )
        so_far = np.append(0, np.cumsum(sent[in_turn]))
        since = np.maximum(so_far[now] - so_far[then + 1] - repeated, 0)
        return cls(call[begin], earlier[begin], begin, end, since, ahead)

    @property
    def needed(self) -> Floats:
        """The smallest cache that holds all of each run."""
        return self.since + self.ahead[self.end] - self.ahead[self.begin]

    def read(self, capacity: float) -> Floats:
        """The tokens of each run that a cache of this size would read."""
        first = self.ahead[self.begin]
        fitting = np.searchsorted(self.ahead, first + capacity - self.since, "right") - 1
        read: Floats = self.ahead[np.clip(fitting, self.begin, self.end)] - first
        return read


def reuses_of(
    prefixes: Prefixes, blocks: Blocks, tokens: Floats, cache: Ints, whole: Flags | None = None
) -> Reuses:
    """`tokens` is the size of the prefix that ends at each visit, and `cache` is by call."""
    prompts, deepest = prefixes.prompts, prefixes.deepest_ever
    size, reused = prompts.increments(tokens), prefixes.earlier >= 0
    columns: list[Array] = [prompts.call[reused], prefixes.earlier[reused], size[reused]]
    if len(blocks.pieces):
        whole = np.ones(len(tokens), bool) if whole is None else whole
        pieces = PartialBlocks(prefixes, blocks, tokens, whole, [deepest]).sent_before(deepest)
        at = np.searchsorted(columns[0], pieces[0], "right")
        columns = [np.insert(it, at, more) for it, more in zip(columns, pieces, strict=True)]
    call, earlier, size = columns
    return Reuses.of(call, earlier, size, tokens[prompts.last], cache)


def _sums_above(values: Ints, weights: Floats, count: Ints, least: Ints) -> Floats:
    """For each question: the weight of those of the first `count` values that exceed `least`.

    This walks a wavelet matrix, which parts the values by one bit at a time.
    """
    total = np.zeros(len(count))
    low: Array = np.zeros_like(count)
    high: Array = count
    for bit in reversed(range(int(values.max(initial=0)).bit_length())):
        is_set: Array = values >> bit & 1
        ones: Array = starts_of(is_set)
        weight: Array = np.append(0, np.cumsum(weights * is_set))
        asks: Array = least >> bit & 1
        total += (weight[high] - weight[low]) * (asks == 0)
        zeros = len(values) - ones[-1]
        low, high = (np.where(asks, zeros + ones[at], at - ones[at]) for at in (low, high))
        order = np.argsort(is_set.astype(bool), kind="stable")
        values, weights = values[order], weights[order]
    return total
