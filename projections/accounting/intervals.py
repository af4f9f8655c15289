"""Bootstrap intervals."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from observer.model.observation import HOUR
from observer.model.traffic import Floats, Ints
from projections.accounting.receipts import Receipts
from projections.arrays import Array, factorize, sums
from projections.result import Interval, Uncertainty
from projections.words import counted

RESAMPLES = 10_000
FEWEST_UNITS = 20
# More units than this are pooled at random, which keeps the variance of their sum.
MOST_UNITS = 400
MOST_HOURS = 50_000  # a wrong clock can put one call centuries away


def pools(count: int) -> Ints:
    if count <= MOST_UNITS:
        return np.arange(count)
    return np.random.default_rng(0).permutation(count) % MOST_UNITS


def resampled(values: Floats, seed: int = 1) -> Floats:
    """The sum of each column in each resample of the rows."""
    pool = pools(len(values))
    units = int(pool.max()) + 1
    pooled = np.stack([sums(pool, column, units) for column in values.T], axis=1)
    return np.concatenate([counts @ pooled for counts in _draws(units, seed)])


@lru_cache(maxsize=2)
def _draws(units: int, seed: int) -> list[Array]:
    """How often each resample draws each unit, in batches that stay in the processor's cache."""
    rng, batches, batch = np.random.default_rng(seed), [], 100
    rows = np.arange(batch)[:, None] * units
    for _ in range(RESAMPLES // batch):
        draws = (rng.integers(units, size=(batch, units), dtype=np.uint16) + rows).ravel()
        batches.append(np.bincount(draws, minlength=draws.size).reshape(batch, -1).astype(np.uint8))
    return batches


def percentiles(draws: Floats, total: Floats) -> list[Interval]:
    """The middle 95% of each column, widened if need be to hold the observed `total`."""
    ordered, tail = np.sort(draws, axis=0), RESAMPLES // 40
    lows, highs = np.minimum(ordered[tail], total), np.maximum(ordered[-tail - 1], total)
    return list(zip(lows.tolist(), highs.tolist(), strict=True))


def intervals(values: Floats) -> list[Interval]:
    """A 95% percentile interval for the sum of each column, resampling the rows."""
    return percentiles(resampled(values), values.sum(axis=0))


def widening(units: Ints | int) -> Floats:
    """A bootstrap of few units is too narrow: by Bessel's factor, and by Student's t over z."""
    freedom = np.maximum(units - 1, 1)
    t_over_z = 1 + 1.21 / freedom + 1.44 / freedom**2 + 1.3 / freedom**3 + 1.53 / freedom**4
    factor: Floats = np.sqrt(1 + 1 / freedom) * t_over_z
    return factor


@dataclass(frozen=True)
class Units:
    """What is resampled: hours in which conversations start, or if those are few, conversations."""

    start: int
    end: int
    by_hour: bool

    @classmethod
    def of(cls, start: int, end: int, active_hours: int) -> Units:
        return cls(start, end, active_hours >= FEWEST_UNITS)

    def __len__(self) -> int:
        hours = min(self.end // HOUR - self.start // HOUR + 1, MOST_HOURS)
        return hours if self.by_hour else MOST_UNITS

    def of_calls(self, receipts: Receipts) -> tuple[Ints, int]:
        """Each call's unit, and how many conversations begin among these calls."""
        keys, begun = unit_keys(receipts, self.by_hour)
        return self.of_keys(keys), begun

    def of_keys[T: (int, Ints)](self, keys: T) -> T:
        return (keys - self.start // HOUR) % len(self) if self.by_hour else keys

    def describe(self, conversations: int, interpolated_share: float | None) -> Uncertainty:
        limits = "It covers sampling in this window, not the next window or the replay's own error."
        if self.by_hour:
            note = (
                f"From resampling {len(self):,} hours; in simulation, about nine such intervals in "
                f"ten held the true value. {limits}"
            )
            return Uncertainty("hours", len(self), note, interpolated_share)
        if conversations < FEWEST_UNITS:
            note = (
                f"No interval: {counted(conversations, 'conversation')} in under {FEWEST_UNITS} "
                f"active hours, and it takes {FEWEST_UNITS} of either."
            )
            return Uncertainty(None, conversations, note, interpolated_share)
        note = (
            f"From resampling {conversations:,} conversations, which understates the uncertainty: "
            f"the traffic has under {FEWEST_UNITS} active hours. On bursty traffic in simulation, "
            f"most such intervals missed the true value. {limits}"
        )
        return Uncertainty("conversations", conversations, note, interpolated_share)


def unit_keys(receipts: Receipts, by_hour: bool) -> tuple[Ints, int]:
    """As `Units.of_calls`, but the same in any window."""
    conversation, firsts = factorize(receipts.conversation)
    began = receipts.replayed.conversation_start[receipts.own]
    answered = np.bincount(conversation, ~receipts.calls.failed) > 0
    begun = int((answered & (began[firsts] >= receipts.calls.started_at[0])).sum())
    if by_hour:
        return began // HOUR, begun
    units = np.zeros(len(firsts), np.int64)
    units[answered] = pools(int(answered.sum()))
    return units[conversation], begun


BY_CONVERSATION = Units(0, 0, by_hour=False)
