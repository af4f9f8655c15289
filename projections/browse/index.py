"""The few columns of every request that are needed to search and list them, in time order."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from observer.model.traffic import Floats, Names, Texts
from projections.accounting.receipts import Receipts
from projections.accounting.totals import grouping
from projections.analysis import Settlement, in_parallel
from projections.arrays import Array, factorize
from projections.browse.query import NAMED
from projections.words import iso_time

COUNTS = ("cache_read", "cache_write", "input_uncached")
AMOUNTS = {"cost": "actual_usd", "unrealized": "unrealized_usd", "read": "cache_read"}
NUMBERS = (
    *("call", "matched", "conversation", "batch", "place", "time", "failed", "measured"),
    *("actual_usd", "unrealized_usd", *COUNTS),
)


@dataclass(frozen=True)
class RequestIndex:
    ids: Texts
    names: dict[str, Names]  # the values of each are sorted
    numbers: dict[str, Array]

    @classmethod
    def of(cls, settlements: list[Settlement], batch: Callable[[int], Receipts]) -> RequestIndex:
        def part(index: int) -> RequestIndex:
            found = settlements[index].memo.recall(cls, lambda: _of_batch(batch(index)))
            return _placed(found, settlements[index], index)

        parts = in_parallel(None, part, list(range(len(settlements))))
        if not parts:
            nothing = np.zeros(0, np.int64)
            names = dict.fromkeys(NAMED, Names(nothing, []))
            return cls(np.zeros(0, object), names, dict.fromkeys(NUMBERS, nothing))
        # Slices that were split by account overlap in time.
        order = np.argsort(np.concatenate([part.numbers["time"] for part in parts]), kind="stable")
        return cls(
            np.concatenate([part.ids for part in parts])[order],
            {name: _joined([part.names[name] for part in parts], order) for name in NAMED},
            {n: np.concatenate([part.numbers[n] for part in parts])[order] for n in NUMBERS},
        )

    def sort_values(self, sort: str) -> Floats:
        if sort in self.names:
            return self.names[sort].codes.astype(np.float64)
        columns = COUNTS if sort == "tokens" else [AMOUNTS[sort]]
        values: Floats = np.sum([self.numbers[name] for name in columns], axis=0, dtype=np.float64)
        return values


def _of_batch(batch: Receipts) -> RequestIndex:
    """Without the names and numbers that depend on other slices."""
    calls, usd = batch.calls, batch.input_usd
    measured = calls.measured & ~calls.failed
    # One receipt of each kind says how all of that kind read, so that the two can't disagree.
    kind, firsts = factorize(
        batch.cause.codes * 2 + (calls.cache_read > 0),
        (calls.cache_write > 0) + 2 * calls.measured + 4 * calls.failed,
        batch.rates.priced + 2 * calls.gateway_cached,
    )
    examples = list(batch.receipts(firsts))
    known = np.array([example.input_usd is not None for example in examples])[kind]
    matched = batch.replayed.diagnosis.misses.matched[batch.own]
    model = calls.model
    names = {
        "hit": Names(kind, [example.hit for example in examples]),
        "cause": batch.cause,
        "model": Names(
            np.where(model.among(""), calls.requested_model.codes + len(model.values), model.codes),
            model.values + calls.requested_model.values,
        ),
        "provider": calls.provider,
        "label": calls.label,
        "team": calls.team,
        "project": calls.project,
        "session": calls.session,
        "day": _named(grouping(batch, "day"), lambda day: iso_time(day)[:10]),
        "month": _named(grouping(batch, "month"), lambda month: iso_time(month)[:7]),
    }
    numbers: dict[str, Array] = {
        "call": calls.id,
        "matched": batch.replayed.calls.id[matched] * (matched >= 0),
        "conversation": batch.conversation,
        "workload": batch.replayed.workloads.of_call[batch.own],
        "key": calls.key_or_account,
        "user": calls.user,
        "time": calls.started_at,
        "failed": calls.failed,
        "measured": measured,
        "actual_usd": np.where(known, usd["actual"], np.nan),
        "unrealized_usd": np.where(known, usd["actual"] - usd["achievable"], np.nan),
        **{name: getattr(calls, name) * measured for name in COUNTS},
    }
    return RequestIndex(batch.ids, names, numbers)


def _placed(part: RequestIndex, settlement: Settlement, index: int) -> RequestIndex:
    numbers, directory, count = dict(part.numbers), settlement.directory, len(part.ids)
    names = {
        "workload": Names(settlement.rows[numbers.pop("workload")], directory.workloads),
        "key": _named(numbers.pop("key"), directory.key),
        "user": _named(numbers.pop("user"), directory.user),
    }
    numbers |= {"batch": np.full(count, index, np.int32), "place": np.arange(count, dtype=np.int32)}
    return RequestIndex(part.ids, part.names | names, numbers)


def _named(column: Names | Array, name_of: Callable[[int], str | None]) -> Names:
    assert not isinstance(column, Names)
    codes, firsts = factorize(column)
    return Names(codes, [name_of(value) or "" for value in column[firsts].tolist()])


def _joined(parts: list[Names], order: Array) -> Names:
    values = sorted({value for part in parts for value in part.values})
    code_of = {value: code for code, value in enumerate(values)}
    codes = [np.array([code_of[v] for v in part.values], np.int32)[part.codes] for part in parts]
    return Names(np.concatenate(codes)[order], values)
