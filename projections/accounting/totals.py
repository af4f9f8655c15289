"""Add receipts up by any grouping, one slice at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from observer.model.observation import DAY
from observer.model.traffic import Floats, Ints, Names
from projections.accounting.receipts import PRICES, TOKENS, Receipts, buckets_of
from projections.arrays import Array, factorize, sums
from projections.result import InputUsd, Rdr, Tokens, Totals
from projections.words import UNNAMED, iso_time

# The columns: requests, TOKENS, PRICES, then output, fees, `assumed_usd` and `cache_unknown_usd`.
OUTPUT = 1 + len(TOKENS) + len(PRICES)
FEES, CACHE_UNKNOWN = OUTPUT + 1, OUTPUT + 3
ACTUAL, ACHIEVABLE = (1 + len(TOKENS) + PRICES.index(name) for name in ("actual", "achievable"))


def columns_of(receipts: Receipts, subscription: bool = False) -> list[Array]:
    """A column for each sum in Totals. The money is that of one kind of billing."""
    calls = receipts.calls
    chosen = calls.subscription == subscription
    counts = chosen if subscription else np.ones(len(chosen), bool)
    served = counts & ~calls.failed
    unknown = receipts.input_usd["list"] * receipts.rates.cache_unknown
    money = (*receipts.input_usd.values(), receipts.output_usd, receipts.fees_usd)
    money += (unknown * receipts.rates.assumed, unknown)
    return [
        counts,
        *(getattr(calls, name) * served for name in TOKENS),
        *(m * chosen for m in money),
    ]


def totals_of(name: str, row: Sequence[float]) -> Totals:
    requests, *rest, output, fees, assumed, cache_unknown = row
    usd = InputUsd(*rest[len(TOKENS) :])
    rated = usd.less(cache_unknown)
    has_rate = rated.list > 1e-12 * usd.list
    return Totals(
        name=name,
        requests=round(requests),
        tokens=Tokens(*map(round, rest[: len(TOKENS)])),
        input_usd=usd,
        output_usd=output,
        fees_usd=fees,
        cache_unknown_usd=cache_unknown,
        assumed_usd=assumed,
        rdr=Rdr(*(getattr(rated, it) / rated.list if has_rate else None for it in PRICES[1:])),
        buckets_usd=buckets_of(usd),
    )


@dataclass(frozen=True)
class GroupTotals:
    """A row of sums for each key."""

    keys: list[Any]
    rows: Floats

    def __post_init__(self) -> None:
        if self.keys and isinstance(self.keys[0], list):  # tuples, as read back from a file
            self.keys[:] = map(tuple, self.keys)

    @classmethod
    def of(cls, by: Names | Array, columns: list[Array]) -> GroupTotals:
        group, firsts = factorize(by.codes if isinstance(by, Names) else by)
        keys = Names(by.codes[firsts], by.values) if isinstance(by, Names) else by[firsts]
        rows = np.stack([sums(group, column, len(firsts)) for column in columns], axis=1)
        return cls(list(keys.tolist()), rows)

    @classmethod
    def joined(cls, tables: list[GroupTotals]) -> GroupTotals:
        if len(tables) == 1:
            return tables[0]
        index: dict[Any, int] = {}
        groups = [[index.setdefault(key, len(index)) for key in table.keys] for table in tables]
        rows = np.zeros((len(index), tables[0].rows.shape[1]))
        for group, table in zip(groups, tables, strict=True):
            rows[np.array(group, np.int64)] += table.rows
        return cls(list(index), rows)

    def renumbered(self, numbers: Ints, stride: int) -> GroupTotals:
        """For keys that are a row of `numbers`, times `stride`, and a remainder."""
        row, rest = np.divmod(np.array(self.keys, np.int64), stride)
        return GroupTotals((numbers[row] * stride + rest).tolist(), self.rows)

    @property
    def bills(self) -> Floats:
        bills: Floats = self.rows[:, [ACTUAL, OUTPUT, FEES]].sum(axis=1)
        return bills

    def dearest(self, names: Sequence[str], limit: int | None) -> list[Totals]:
        order = np.argsort(-self.bills.round(9), kind="stable")
        shown, rest = order[:limit], order[len(order[:limit]) :]
        found = [
            totals_of(names[row] or UNNAMED, self.rows[row].tolist()) for row in shown.tolist()
        ]
        if len(rest):
            found.append(totals_of(f"({len(rest):,} more)", self.rows[rest].sum(axis=0).tolist()))
        return found

    def in_time(self, characters: int | None = None) -> list[Totals]:
        """For keys that are times."""
        times: Ints = np.array(self.keys)
        return [
            totals_of(iso_time(int(times[row]), "seconds")[:characters], self.rows[row].tolist())
            for row in np.argsort(times).tolist()
        ]


def grouping(receipts: Receipts, by: str) -> Names | Array:
    calls = receipts.calls
    if by == "day":
        return calls.started_at // DAY * DAY
    if by == "month":
        months = calls.started_at.astype("datetime64[us]").astype("datetime64[M]")
        return months.astype("datetime64[us]").astype(np.int64)
    if by == "key":
        return calls.key_or_account
    column: Names | Array = receipts.workload if by == "workload" else getattr(calls, by)
    return column
