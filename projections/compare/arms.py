"""Three ways to split traffic in two, and the sums of each arm."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from observer.model.arrays import take
from observer.model.observation import HOUR
from observer.model.traffic import Flags, Floats, Ints, Source, Traffic, Window
from projections.accounting.edited import EditedSource
from projections.accounting.intervals import BY_CONVERSATION
from projections.accounting.receipts import Receipts
from projections.accounting.totals import GroupTotals
from projections.arrays import factorize
from projections.compare.result import Arm, Latency
from projections.compare.two_sources import TwoSources
from projections.planning.generation import TRIAL_CLIENT
from projections.pricing.repricing import everywhere
from projections.result import Period
from projections.words import iso_time

UNIT_BITS = 32


@dataclass(frozen=True)
class AtTime:
    at: int

    @property
    def names(self) -> tuple[str, str]:
        return "before", "after"

    def first(self, source: Source, window: Window) -> tuple[Source, Window]:
        return source, Window(window.since, min(self.at, window.bounds()[1]))

    def both(self, source: Source) -> Source:
        return source


@dataclass(frozen=True)
class ByLabel:
    names: tuple[str, ...]

    def first(self, source: Source, window: Window) -> tuple[Source, Window]:
        return ByLabel(self.names[:1]).both(source), window

    def both(self, source: Source) -> Source:
        return EditedSource(source, self._unlabelled)

    def _unlabelled(self, traffic: Traffic) -> Traffic:
        """Without its label, an app is one workload in both arms."""
        traffic = take(traffic, np.flatnonzero(traffic.calls.label.among(*self.names)))
        return replace(traffic, calls=replace(traffic.calls, label=everywhere("", traffic.calls)))


@dataclass(frozen=True)
class Against:
    """All of the source is the first arm, and another recording is the second."""

    names: tuple[str, str]
    second: Source

    def first(self, source: Source, window: Window) -> tuple[Source, Window]:
        return source, window

    def both(self, source: Source) -> Source:
        return TwoSources(source, self.second)


type Split = AtTime | ByLabel | Against


class Sum(IntEnum):
    PRICED = 0
    LIST = 1
    INPUT = 2
    BILL = 3
    ACHIEVABLE = 4
    FEES = 5


@dataclass(frozen=True)
class Cells:
    """A row of sums for each workload in each resampling unit."""

    workload: Ints
    unit: Ints
    sums: Floats


class ArmSums:
    def __init__(self, name: str) -> None:
        self.name = name
        self.requests = self.errors = self.flat_rate = self.conversations = 0
        self._times: list[int] = []
        self._tables: dict[str, list[GroupTotals]] = {"hours": [], "conversations": []}
        self._first_byte: list[np.ndarray] = []
        self._duration: list[np.ndarray] = []

    def add(self, receipts: Receipts, mine: Flags, achievable: Floats) -> None:
        mine = mine & ~receipts.calls.client.among(TRIAL_CLIENT)
        if not mine.any():
            return
        calls, usd = receipts.calls, receipts.input_usd
        self.requests += int(mine.sum())
        self.errors += int(calls.failed[mine].sum())
        self.flat_rate += int(calls.subscription[mine].sum())
        self._times += calls.started_at[mine][[0, -1]].tolist()
        answered = mine & ~calls.failed & ~calls.aborted
        for kept, at in ((self._first_byte, calls.first_byte_at), (self._duration, calls.ended_at)):
            waited = (at - calls.started_at)[answered]
            kept.append((waited[waited > 0] / 1000).astype(np.float32))

        # An answer from a gateway's cache is a request that cost nothing.
        free = calls.gateway_cached & ~calls.failed
        known = receipts.billed & ~receipts.rates.cache_unknown
        if not (priced := mine & (known | free) & ~calls.subscription).any():
            return
        self.conversations += len(factorize(receipts.conversation[priced])[1])
        money = usd["list"], usd["actual"], receipts.bill_usd, achievable, receipts.fees_usd
        columns = [each[priced] for each in (priced, *money)]
        for kind, unit in (
            ("hours", receipts.replayed.conversation_start[receipts.own] // HOUR),
            ("conversations", BY_CONVERSATION.of_calls(receipts)[0]),
        ):
            key = receipts.workload.codes.astype(np.int64) << UNIT_BITS | unit
            self._tables[kind].append(GroupTotals.of(key[priced], columns))

    def cells(self, kind: str) -> Cells:
        keys: list[Hashable] = []
        sums = np.zeros((0, len(Sum)))
        if self._tables[kind]:
            table = GroupTotals.joined(self._tables[kind])
            keys, sums = table.keys, table.rows
        workload, unit = np.divmod(np.array(keys, np.int64), 1 << UNIT_BITS)
        return Cells(workload, np.unique(unit, return_inverse=True)[1], sums)

    def arm(self) -> Arm:
        priced, listed, actual, bill, _, fees = (
            self.cells("conversations").sums.sum(axis=0).tolist()
        )
        return Arm(
            name=self.name,
            window=Period(*(iso_time(end(self._times), "seconds") for end in (min, max))),
            requests=self.requests,
            priced=round(priced),
            errors=self.errors,
            error_rate=self.errors / self.requests,
            list_usd=listed,
            input_usd=actual,
            output_usd=bill - actual - fees,
            fees_usd=fees,
            bill_usd=bill,
            rdr=actual / listed if listed else None,
            usd_per_request=bill / priced if priced else None,
            first_byte=_latency(self._first_byte),
            duration=_latency(self._duration),
        )


def _latency(parts: list[np.ndarray]) -> Latency | None:
    if not len(waits := np.concatenate(parts)):
        return None
    p50, p95 = np.percentile(waits, (50, 95)).tolist()
    return Latency(len(waits), round(p50, 1), round(p95, 1))
