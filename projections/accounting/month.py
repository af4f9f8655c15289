"""The monthly figures: a 30-day run rate of the bill and of the saving."""

from typing import Literal

import numpy as np

from observer.model.observation import DAY, HOUR, SECOND
from observer.model.traffic import Floats, Ints
from projections.accounting.intervals import percentiles, resampled, widening
from projections.accounting.totals import ACHIEVABLE, ACTUAL, GroupTotals, totals_of
from projections.arrays import sums
from projections.result import Interval, Monthly
from projections.words import counted, usd

MONTH_DAYS = 30
MOST_WEEKS = 4  # older traffic says little about the next month
SLOTS = MOST_WEEKS * 7 + 1  # a day each, and one for all that is older
MOVING = 1.25  # the spend of one week over that of the week before or after
FEWEST_PAIRS = 3
HOURS = 1 << 34  # more than 64 bits of microseconds hold


def day_keys(workload: Ints, before_end: Ints) -> Ints:
    """A number for each workload's 24 hours, counted back from the window's end."""
    return workload.astype(np.int64) * SLOTS + np.minimum(before_end // DAY, SLOTS - 1)


def hour_keys(workload: Ints, started_at: Ints) -> Ints:
    """A number for each workload's hours on the clock, which a later call doesn't move."""
    keys: Ints = workload.astype(np.int64) * HOURS + (started_at // HOUR + HOURS // 2)
    return keys


def days_of(hours: GroupTotals, end: int) -> GroupTotals:
    """From `hour_keys` to `day_keys`. An hour that two days share is split in proportion."""
    workload, hour = np.divmod(np.array(hours.keys), HOURS)
    before_end = end - (hour - HOURS // 2) * HOUR
    older = np.where(before_end < DAY, 1, np.minimum(before_end % DAY / HOUR, 1))[:, None]
    keys = (day_keys(workload, it) for it in (before_end, np.maximum(before_end - HOUR, 0)))
    rows = np.concatenate((hours.rows * older, hours.rows * (1 - older)))
    return GroupTotals.of(np.concatenate(list(keys)), list(rows.T))


def monthly(
    days_back: GroupTotals,
    duration: int,
    checked: Floats,
    interval: Interval | None,
    known_bill: float | None,
    covered: float,
) -> tuple[float | None, Monthly, list[float]]:
    """The monthly saving, the rest of the month, and each workload's `monthly_factor`.

    `days_back` has the totals by `day_keys`, and `checked` each workload's cross-checked saving.
    `covered` is the share of the traffic that has a price: nothing is claimed on the rest of a
    known monthly bill.
    """
    workload, back = np.divmod(np.array(days_back.keys), SLOTS)
    bills, savings = days_back.bills, days_back.rows[:, ACTUAL] - days_back.rows[:, ACHIEVABLE]
    days, recent, total = duration / DAY, np.ones(len(back), bool), savings.sum(keepdims=True)
    if known_bill and bills.sum():
        note = "Scaled from this sample to the monthly bill that you gave; not a measured month."
        factor, month = known_bill * covered / float(bills.sum()), Monthly("scaled", None, note)
    elif days < 1:
        minutes = duration / SECOND / 60
        seen = f"{minutes / 60:.1f} hours" if minutes >= 120 else counted(round(minutes), "minute")
        note = f"It takes 24 hours of traffic; this has {seen}."
        return None, Monthly("withheld", None, note), []
    elif days < 7:
        note = f"A 30-day run rate from {days:.1f} days. One day can be off by a factor of two."
        factor, month = MONTH_DAYS / days, Monthly("provisional", None, note)
    else:
        month = _measured(sums(back, bills, SLOTS)[: min(int(days), MOST_WEEKS * 7)])
        factor, recent = MONTH_DAYS / (month.weeks * 7), back < month.weeks * 7
        daily = sums(back, savings, SLOTS)[: month.weeks * 7]
        total = daily.sum(keepdims=True)
        errors = (resampled(daily[:, None]) - total) * widening(len(daily))
        (interval,) = percentiles(total + errors, total)

    def part_of(usd: Floats, otherwise: Floats | float) -> Floats:
        whole, late = (sums(workload, it, len(checked)) for it in (usd, usd * recent))
        return np.where(whole > 1e-9, late.clip(0) / whole.clip(1e-9), otherwise)

    # A workload that has stopped, or been mended, says nothing of how well the others' plans hold.
    weight = part_of(savings, part_of(bills, 0))
    claimed = float(weight[workload] @ savings)
    kept = min(max(float(weight @ checked) / claimed, 0), 1) if claimed > 0 else 0.0
    month.totals = totals_of("a month", (days_back.rows[recent].sum(axis=0) * factor).tolist())
    month.bill_usd = known_bill if month.status == "scaled" else month.totals.bill_usd
    month.confirmed = kept if claimed > 0 else None
    month.ci95 = interval and (interval[0] * kept * factor, interval[1] * kept * factor)
    return max(total.item(), 0) * kept * factor, month, (weight * factor).tolist()


def _measured(bills: Floats) -> Monthly:
    trend, change = _trend(bills)
    # The busier weeks before a fall would promise a saving that has already gone.
    weeks = 1 if trend == "falling" else len(bills) // 7
    note = f"A 30-day run rate from the latest {counted(weeks, 'whole week')}.{change}"
    last_week = float(bills[:7].sum()) * MONTH_DAYS / 7
    return Monthly("measured", None, note, trend=trend, weeks=weeks, last_week_usd=last_week)


def _trend(bills: Floats) -> tuple[Literal["", "rising", "falling"], str]:
    """Sets the latest days against the same weekdays in the first week of those that count."""
    pairs = min(len(bills) - 7, 7)
    if pairs < FEWEST_PAIRS:
        return "", ""
    weeks = (len(bills) - pairs) // 7
    now, then = bills[:pairs], bills[weeks * 7 :][:pairs]
    change, low, high = now - then, *sorted((now.sum(), then.sum()))
    # One busy day is no trend.
    if high <= MOVING * low or abs(change.mean()) < 2 * change.std(ddof=1) / np.sqrt(pairs):
        return "", ""
    trend: Literal["rising", "falling"] = "rising" if change.sum() > 0 else "falling"
    return trend, (
        f" Spend is {trend}: {usd(now.sum())} in the last {pairs} days, against "
        f"{usd(then.sum())} in the same days {counted(weeks, 'week')} earlier."
    )
