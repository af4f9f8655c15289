"""What every lever has in common."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from observer.model.traffic import Flags, Floats, Ints, Names
from observer.tables.feeds import Feeds
from projections.accounting.intervals import FEWEST_UNITS, intervals
from projections.arrays import factorize, sums
from projections.levers.options import LeverOptions
from projections.levers.part import Part
from projections.levers.result import Coverage, Ledger, Row, Status
from projections.pricing import PriceBook
from projections.result import Basis, Interval, Projection
from projections.words import UNNAMED

MOST_ROWS = 10


@dataclass(frozen=True)
class Context:
    projection: Projection
    book: PriceBook
    options: LeverOptions
    feeds: Feeds
    units: int  # in the traffic, which is resampled as the projection's was

    def interval(self, by_unit: Floats) -> Interval | None:
        uncertainty = self.projection.uncertainty
        if not uncertainty.unit:
            return None
        return intervals(by_unit[: uncertainty.units, None])[0]


class Amount:
    """Money that adds up across slices, kept by resampling unit."""

    def __init__(self, context: Context) -> None:
        self.by_unit = np.zeros(context.units)
        self.count = 0
        # Of the latest slice, by call.
        self.latest_calls: Flags = np.zeros(0, bool)
        self.latest_usd: Floats = np.zeros(0)

    def add(self, part: Part, chosen: Flags, usd: Floats) -> None:
        self.by_unit += sums(part.unit[chosen], usd[chosen], len(self.by_unit))
        self.count += int(chosen.sum())
        self.latest_calls, self.latest_usd = chosen, np.where(chosen, usd, 0)

    @property
    def usd(self) -> float:
        return float(self.by_unit.sum())

    def rows(self, name: str, counted: bool = True) -> list[Row]:
        return [Row(name, self.count, self.usd, counted)] * bool(self.count)


class Breakdown:
    """Money by name, such as a workload's."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.counts: Counter[str] = Counter()
        self.usd: dict[str, float] = {}

    def add(self, names: Names, chosen: Flags, usd: Floats) -> Breakdown:
        codes = names.codes[chosen]
        counts, totals = np.bincount(codes), np.bincount(codes, usd[chosen])
        for code in np.flatnonzero(counts).tolist():
            name = names.values[code]
            self.counts[name] += int(counts[code])
            self.usd[name] = self.usd.get(name, 0) + float(totals[code])
        return self

    def rows(self, lead: str, counted: bool = True) -> list[Row]:
        """The largest, and the rest as one."""
        ranked = sorted(self.usd, key=lambda name: (-round(abs(self.usd[name]), 9), name))
        groups = {name or UNNAMED: [name] for name in ranked[:MOST_ROWS]}
        if rest := ranked[MOST_ROWS:]:
            groups[f"({len(rest):,} more)"] = rest
        return [
            Row(
                lead,
                sum(self.counts[name] for name in group),
                sum(self.usd[name] for name in group),
                counted,
                self.kind,
                subject,
            )
            for subject, group in groups.items()
        ]


class Lever(ABC):
    """Sees each slice of traffic in time order, then gives its ledger."""

    name: ClassVar[str]
    title: ClassVar[str]
    baseline: ClassVar[str]
    formula: ClassVar[str]
    basis: ClassVar[Basis] = "estimated"
    in_headline: ClassVar[bool] = True

    def __init__(self, context: Context) -> None:
        self.context, self.options = context, context.options
        self.coverage = Coverage(0, 0, "request")
        self.realized, self.projected = Amount(context), Amount(context)

    def add(self, part: Part) -> None:  # noqa: B027 - a lever that reads only a feed has no need
        pass

    @abstractmethod
    def ledger(self) -> Ledger: ...

    def is_fed(self) -> bool:
        """False if it needs a feed, a label or a gateway that isn't there."""
        return True

    def cover(self, covered: Flags, of: Flags) -> None:
        self.coverage.covered += int((covered & of).sum())
        self.coverage.total += int(of.sum())

    def without_figure(self, status: Status, why: str, **more: Any) -> Ledger:
        return self._ledger(status=status, in_headline=False, notes=[why], **more)

    def with_figure(self, realized: float, projected: float, **more: Any) -> Ledger:
        figure = {
            "status": "ok",
            "saving_usd": realized + projected,
            "realized_usd": realized,
            "projected_usd": projected,
            "in_headline": self.in_headline,
        }
        return self._ledger(**figure | more)

    def from_traffic(self, needs: str, rows: list[Row], notes: list[str]) -> Ledger:
        """The ledger of `realized` and `projected`, unless no request had what it `needs`."""
        if not self.coverage.covered:
            return self.without_figure("no_data", f"No request billed by the token has {needs}.")
        ci95 = self.context.interval(self.realized.by_unit + self.projected.by_unit)
        return self.with_figure(
            self.realized.usd, self.projected.usd, ci95=ci95, rows=rows, notes=notes
        )

    def _ledger(self, **given: Any) -> Ledger:
        fixed = ("title", "baseline", "formula", "basis", "coverage")
        return Ledger(**{name: getattr(self, name) for name in fixed} | given)


def feed_interval(time: Ints, usd: Floats, period: int) -> Interval | None:
    """Resamples periods, empty ones included, if enough have a row."""
    index = time // period - time.min() // period
    if len(factorize(index)[1]) < FEWEST_UNITS:
        return None
    return intervals(sums(index, usd, 0)[:, None])[0]
