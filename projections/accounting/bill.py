"""The rates behind the bill, whose it is, and what it lacks, in sums that add up across slices."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from observer.model.traffic import Flags, Floats, Names
from projections.accounting.receipts import Receipts
from projections.accounting.totals import GroupTotals
from projections.arrays import Array, factorize
from projections.pricing import fees
from projections.pricing.rates import RATES, tokens_by_rate
from projections.pricing.unknown_cache import LOGGED_USD
from projections.result import LoggedCost, PriceUsed

OWNERS = ("team", "project")


@dataclass
class BillSums:
    prices: list[GroupTotals]  # requests, then for each of RATES its sum, its tokens and their cost
    unpriced_models: Counter[str]
    unpriced_fees: Counter[str]
    logged: Floats  # the fields of LoggedCost, then the logged cost of calls that are priced by it
    owners: Counter[tuple[str, int, str]]  # calls, by one of OWNERS, workload and name
    unmatched: list[str]

    @classmethod
    def of(cls, receipts: Receipts) -> BillSums:
        calls, rates = receipts.calls, receipts.rates
        paid = receipts.billed & ~calls.subscription
        unpriced_fees: Counter[str] = Counter()
        for metered, count in _counted(rates.unpriced_fees, paid).items():
            unpriced_fees.update({name: n * count for name, n in fees.counts_in(metered).items()})
        logged, usd = paid & (calls.logged_cost > 0), calls.logged_cost * LOGGED_USD
        owners: Counter[tuple[str, int, str]] = Counter()
        for by in OWNERS:
            column, workload = getattr(calls, by), receipts.workload.codes
            pair, firsts = factorize(workload, column.codes)
            for row, count in zip(firsts.tolist(), np.bincount(pair).tolist(), strict=True):
                owners[by, int(workload[row]), column.at(row)] += count
        _, firsts = factorize(calls.provider.codes, calls.model.codes, calls.requested_model.codes)
        called = {
            (calls.provider.at(row), model.at(row))
            for row in firsts.tolist()
            for model in (calls.model, calls.requested_model)
        }
        return cls(
            prices=[_prices(receipts)],
            unpriced_models=_counted(calls.model, calls.measured & ~calls.failed & ~rates.priced),
            unpriced_fees=unpriced_fees,
            logged=np.array(
                [
                    (logged * each).sum()
                    for each in (1, usd, receipts.bill_usd, usd * rates.from_log)
                ]
            ),
            owners=owners,
            unmatched=receipts.replayed.book.unmatched(called),
        )

    def add(self, other: BillSums) -> None:
        self.prices += other.prices
        self.unpriced_models += other.unpriced_models
        self.unpriced_fees += other.unpriced_fees
        self.logged = self.logged + other.logged
        self.owners += other.owners
        self.unmatched = [entry for entry in self.unmatched if entry in other.unmatched]

    def prices_used(self) -> list[PriceUsed]:
        """The most used first. A rate that varies within a row is averaged over its tokens."""
        table, used = GroupTotals.joined(self.prices), []
        for (provider, model, source), row in zip(table.keys, table.rows, strict=True):
            added, tokens, usd = row[1:].reshape(-1, 3).T
            rates = np.where(tokens > 0, usd / np.maximum(tokens, 1), added / row[0])
            used.append(
                PriceUsed(
                    provider,
                    model,
                    round(row[0]),
                    source=source,
                    billed_tokens=dict(zip(RATES, map(round, tokens.tolist()), strict=True)),
                    **dict(zip(RATES, (rates * 1e6).round(9).tolist(), strict=True)),
                )
            )
        return sorted(used, key=lambda price: -price.requests)

    def logged_cost(self) -> LoggedCost | None:
        requests, logged, priced, taken = self.logged.tolist()
        return LoggedCost(round(requests), logged, priced, taken) if requests else None

    def commonest_owners(self) -> dict[tuple[str, int], str]:
        ranked = sorted(self.owners.items(), key=lambda item: (item[1], item[0]))
        return {(by, workload): name for (by, workload, name), _ in ranked}


def _counted(column: Names, chosen: Flags) -> Counter[str]:
    counts = np.bincount(column.codes[chosen], minlength=len(column.values)).tolist()
    return +Counter(dict(zip(column.values, counts, strict=True)))


def _prices(receipts: Receipts) -> GroupTotals:
    calls, rates, rows = receipts.calls, receipts.rates, np.flatnonzero(receipts.billed)
    named = (calls.provider, calls.model, rates.source)
    price, firsts = factorize(*(column.codes[rows] for column in named))
    columns: list[Array] = [np.ones(len(rows))]
    for name, count in zip(RATES, tokens_by_rate(calls), strict=True):
        rate, tokens = getattr(rates, name)[rows], (count * ~calls.subscription)[rows]
        columns += [rate, tokens, rate * tokens]
    return GroupTotals(
        [tuple(column.at(row) for column in named) for row in rows[firsts].tolist()],
        np.stack([np.bincount(price, column, len(firsts)) for column in columns], axis=1),
    )
