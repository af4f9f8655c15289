"""Each call of a slice under the chosen plans: as columns, or one Receipt at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from math import isnan
from typing import Any

import numpy as np

from observer.model.arrays import take_calls
from observer.model.traffic import Calls, Flags, Floats, Hashes, Ints, Names, Texts
from projections.arrays import Array
from projections.causes import CAUSE_NAMES, CAUSES, Is, causes_that
from projections.planning.choice import Decisions, repairs_of
from projections.planning.replayed import Replayed
from projections.pricing.rates import RATES, Rates
from projections.pricing.repricing import is_same_model, reference_usd
from projections.replay.as_sent import Outcome
from projections.replay.plans import PLANS
from projections.result import Basis, Buckets, Disposition, Hit, InputUsd, Receipt, Tokens
from projections.words import iso_time

PRICES: tuple[str, ...] = InputUsd.__struct_fields__
TOKENS: tuple[str, ...] = Tokens.__struct_fields__


def buckets_of(usd: InputUsd) -> Buckets:
    return Buckets(
        usd.list - usd.automatic, usd.automatic - usd.actual, usd.actual - usd.achievable
    )


@dataclass(frozen=True)
class Directory:
    """Names that hold across slices. Fingerprints are shown as ordinals, whatever the key."""

    workloads: list[str]
    keys: dict[int, int]
    users: dict[int, int]

    def key(self, fingerprint: int) -> str | None:
        return f"key {self.keys[fingerprint]}" if fingerprint else None

    def user(self, fingerprint: int) -> str | None:
        return f"user {self.users[fingerprint]}" if fingerprint else None


@dataclass(frozen=True)
class Planned:
    """Every call of a replay, lead-in included, under its workload's plan."""

    usd: Floats
    outcome: Outcome
    pinned: Flags

    @classmethod
    def of(cls, replayed: Replayed, choices: Ints, delivery: Floats) -> Planned:
        of_call, usd = replayed.workloads.of_call, replayed.billing.actual_usd.copy()
        columns = [column.astype(np.float64) for column in vars(replayed.today.outcome).values()]
        pinned = np.ones(len(of_call), bool)
        for variant, used in replayed.planning.variants.under(repairs_of(choices), of_call):
            plans = choices[of_call[variant.rows[used]]] % len(PLANS)
            for index in np.unique(plans).tolist():
                plan, rows = PLANS[index], used[plans == index]
                calls, outcome = variant.rows[rows], variant.replays.outcome(plan)
                for column, values in zip(columns, vars(outcome).values(), strict=True):
                    column[calls] = values[rows]
                usd[calls] = variant.billing.cost(outcome).at(delivery[variant.rows])[rows]
                if plan.moving is not None:
                    pinned[calls] = variant.replays.moving[plan.moving].pinned[rows]
                elif plan.head is not None:
                    pinned[calls] = variant.replays.heads(plan).pinned[rows]
        return cls(usd, Outcome(*columns), pinned)


class Receipts:
    """The public columns have one row for each of the slice's own calls, in time order."""

    def __init__(
        self, replayed: Replayed, rows: Ints, decisions: Decisions, directory: Directory
    ) -> None:
        """`rows` numbers the replay's workloads as `decisions` and `directory` do."""
        self.replayed, self.workload_rows, self.directory = replayed, rows, directory
        self.decisions = chosen = decisions.of(rows)
        self.first = int(np.argmax(replayed.own))
        self.own = own = slice(self.first, None)
        billing, of_call = replayed.billing, replayed.workloads.of_call
        self.delivery = delivery = chosen.delivery[of_call]
        self.achievable = Planned.of(replayed, chosen.achievable, delivery)
        prices = (
            billing.list_usd,
            replayed.today.automatic.at(delivery),
            billing.actual_usd,
            Planned.of(replayed, chosen.markers_only, delivery).usd,
            self.achievable.usd,
            np.where(
                chosen.has_room[of_call], replayed.today.ceiling.delivered, self.achievable.usd
            ),
        )
        priced = replayed.rates.priced[own]  # nominal dollars end here
        self.input_usd: dict[str, Floats] = {
            name: usd[own] * priced for name, usd in zip(PRICES, prices, strict=True)
        }
        self.output_usd: Floats = billing.output_usd[own]
        self.fees_usd: Floats = (replayed.rates.fees_usd * billing.billed)[own] * priced
        self.billed: Flags = billing.billed[own] & priced  # the money is 0 elsewhere
        self.workload = Names(rows[of_call[own]], directory.workloads)
        self.cause = Names(replayed.diagnosis.misses.cause[own], CAUSE_NAMES)
        self.conversation: Hashes = replayed.conversation[own]  # the session, if there is one

    def __len__(self) -> int:
        return len(self.billed)

    @property
    def bill_usd(self) -> Floats:
        return self.input_usd["actual"] + self.output_usd + self.fees_usd

    @cached_property
    def calls(self) -> Calls:
        calls = self.replayed.calls
        return take_calls(calls, np.arange(self.first, len(calls))) if self.first else calls

    @cached_property
    def rates(self) -> Rates:
        return self.replayed.rates.of(self.own)

    @cached_property
    def reference_usd(self) -> Floats:
        """What a gateway's cached or rerouted answer would have cost as asked; else NaN."""
        replayed = self.replayed
        billed = replayed.billing.billed & replayed.rates.priced
        return reference_usd(replayed.calls, replayed.rates, billed, replayed.book)[self.own]

    @cached_property
    def ids(self) -> Texts:
        ids = self.calls.response_id.copy()
        for row in np.flatnonzero(ids == "").tolist():
            ids[row] = self.replayed.id_of(row + self.first)
        return ids

    def receipts(self, rows: Ints | None = None) -> Iterator[Receipt]:
        for some in batched(range(len(self)) if rows is None else rows.tolist(), 4096):
            yield from self._receipts(np.array(some))

    def _receipts(self, rows: Ints) -> Iterator[Receipt]:
        replayed, directory, at = self.replayed, self.directory, rows + self.first
        calls, misses, rates = (
            take_calls(replayed.calls, at),
            replayed.diagnosis.misses,
            replayed.rates,
        )
        call = {
            name: column.tolist() for name, column in vars(calls).items() if name in _SHOWN_COLUMNS
        }

        def table(*columns: Array) -> list[list[Any]]:
            rows: list[list[Any]] = np.stack(columns, axis=1).tolist()
            return rows

        tokens = table(*(getattr(calls, name) for name in TOKENS))
        usd = table(*(self.input_usd[name][rows] for name in PRICES))
        per_million = table(*(np.round(getattr(rates, name)[at] * 1e6, 9) for name in RATES))
        blamed = np.where(
            misses.cause[at] == misses.head.cause[at],
            misses.head.visit[at],
            misses.history.visit[at],
        )
        broke = np.isin(misses.cause[at], causes_that(Is.BREAK))
        counts = table(
            replayed.billing.predicted[at].astype(np.int64),
            misses.cause[at],
            misses.matched[at],
            misses.matched_tokens[at].astype(np.int64),
            np.where(broke, blamed, -1),
            self.workload.codes[rows],
            rates.source.codes[at],
            rates.priced[at],
            at,
        )
        money = table(
            self.output_usd[rows],
            rates.storage_usd[at],
            self.reference_usd[rows],
            self.fees_usd[rows],
        )
        for row, (
            predicted,
            cause,
            matched,
            agreed,
            visit,
            workload,
            source,
            priced,
            index,
        ) in enumerate(counts):
            of = {name: column[row] for name, column in call.items()}
            started, measured = of["started_at"], of["measured"] and not of["failed"]
            known = (measured and priced) or of["failed"] or of["gateway_cached"]
            input_usd, used = InputUsd(*usd[row]), Tokens(*tokens[row])
            yield Receipt(
                id=of["response_id"] or self.replayed.id_of(index),
                response_id=of["response_id"] or None,
                request_id=of["request_id"] or None,
                started_at=iso_time(started),
                api=of["api"],
                provider=of["provider"],
                model=of["model"] or of["requested_model"],
                requested_model=of["requested_model"],
                session=of["session"] or None,
                label=of["label"] or None,
                team=of["team"] or None,
                project=of["project"] or None,
                key=directory.key(of["key"] or of["account"]),
                user=directory.user(of["user"]),
                workload=directory.workloads[workload],
                status=of["status"],
                basis=_basis(
                    measured, of["gateway_cached"], of["estimated"] or rates.cache_unknown[index]
                ),
                disposition=_disposition(of["gateway_cached"], of["requested_model"], of["model"]),
                subscription=of["subscription"],
                hit=_hit(used, cause),
                tokens=used if measured else None,
                predicted_cache_read=predicted,
                usd_per_million=dict(zip(RATES, per_million[row], strict=True)) if priced else None,
                storage_usd=money[row][1],
                input_usd=input_usd if known else None,
                output_usd=money[row][0] if known else None,
                fees_usd=money[row][3],
                buckets_usd=buckets_of(input_usd) if known else None,
                floored_saving_usd=max(input_usd.list - input_usd.actual, 0) if known else None,
                reference_usd=None if isnan(money[row][2]) else money[row][2],
                cause=CAUSE_NAMES[cause] or None,
                price_source=rates.source.values[source] if priced else None,
                first_byte_ms=_milliseconds(started, of["first_byte_at"]),
                duration_ms=_milliseconds(started, of["ended_at"]),
                matched_id=self.replayed.id_of(matched) if matched >= 0 else None,
                matched_tokens=agreed,
                break_at=replayed.locator.path(visit) if visit >= 0 else None,
            )


_SHOWN_COLUMNS = {
    *("response_id", "request_id", "started_at", "first_byte_at", "ended_at", "api", "provider"),
    *("model", "requested_model", "session", "label", "key", "account", "user", "status"),
    *("measured", "failed", "gateway_cached", "estimated", "subscription", "team", "project"),
}


def _milliseconds(start: int, end: int) -> float | None:
    return (end - start) / 1000 if end > start else None


def _basis(measured: bool, gateway_cached: bool, estimated: bool) -> Basis:
    if gateway_cached:
        return "reference_valued"
    if not measured:
        return "unmeasured"
    return "estimated" if estimated else "measured"


def _disposition(gateway_cached: bool, requested: str, answered: str) -> Disposition:
    if gateway_cached:
        return "gateway_cache"
    return "forwarded" if is_same_model(requested, answered) else "rerouted"


def _hit(tokens: Tokens, cause: int) -> Hit:
    missed = Is.MISS in CAUSES[cause].traits
    if tokens.cache_read:
        return "partial" if missed else "hit"
    if missed:
        return "miss"
    return "write" if tokens.cache_write else "none"
