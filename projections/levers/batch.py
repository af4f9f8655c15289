"""Calls that can wait, at the batch price."""

from dataclasses import replace

import numpy as np

from observer.model.traffic import Calls, Flags
from projections.levers.lever import Breakdown, Context, Lever
from projections.levers.part import Part, is_named, named
from projections.levers.result import Ledger, Row
from projections.pricing.repricing import everywhere, token_usd

BATCH = "batch"


def loses_caching(calls: Calls) -> Flags:
    """Bedrock's batch jobs don't use the prompt cache."""
    return calls.provider.among("bedrock")


class Batch(Lever):
    name = "batch"
    title = "Batch"
    baseline = "Synchronous prices"
    formula = "synchronous price - batch price, with cache discounts kept on both sides"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.marked, self.candidates, self.paid = Breakdown("workload"), Breakdown("workload"), 0
        self.unmatched = set(self.options.can_wait)

    def add(self, part: Part) -> None:
        calls, workload, can_wait = part.calls, part.receipts.workload, self.options.can_wait
        standard, batch = (
            part.book.rates(replace(calls, service_tier=everywhere(tier, calls)))
            for tier in ("", BATCH)
        )
        offered = part.paid & (batch.input < standard.input)
        self.cover(offered, part.live)
        self.paid += int(part.paid.sum())

        today, already = token_usd(calls, part.rates), calls.service_tier.among(BATCH)
        self.realized.add(part, offered & already, token_usd(calls, standard) - today)
        uncached = calls.input_tokens * batch.input + calls.output * batch.output
        saving = today - np.where(loses_caching(calls), uncached, token_usd(calls, batch))
        waits = named(calls.label, can_wait) | named(workload, can_wait)
        movable = offered & ~already
        self.projected.add(part, movable & waits, saving)
        self.marked.add(workload, movable & waits, saving)
        self.candidates.add(workload, movable & ~waits, saving)
        self.unmatched = {
            pattern
            for pattern in self.unmatched
            if not any(is_named(name, [pattern]) for name in calls.label.values + workload.values)
        }

    def ledger(self) -> Ledger:
        if self.paid and not self.coverage.covered:
            return self.without_figure("no_price_card", "No model called has a batch price.")
        rows = self.realized.rows("Already batched") + self.marked.rows("Can wait")
        rows += [row for row in self.candidates.rows("Candidate", False) if (row.usd or 0) > 0]
        rows += [
            Row("No label or workload is named", 0, None, False, "label", name)
            for name in sorted(self.unmatched)
        ]
        notes = []
        if self.projected.count:
            notes.append("A batch runs in any order, so it may read the cache less than today.")
        if self.candidates.counts:
            notes.append("A candidate counts once you say that it can wait: --can-wait NAME.")
        return self.from_traffic("both usage and a price", rows, notes)
