"""Holds each conversation to a size, by clearing its old tool results or by compacting it."""

from typing import NamedTuple

from projections.context.history_limit import KEPT_RESULTS, cleared, compacted
from projections.context.trimming import replay_trimmed
from projections.levers.lever import Amount, Context, Lever
from projections.levers.part import Part
from projections.levers.result import Ledger


class Policy(NamedTuple):
    compacts: bool
    size: int

    def __str__(self) -> str:
        return f"{'Compacting' if self.compacts else 'Clearing'} at {self.size:,} tokens"


class Sums:
    def __init__(self, context: Context) -> None:
        self.net, self.gross, self.misses, self.summaries = (Amount(context) for _ in range(4))
        self.tokens = 0.0


class OldResults(Lever):
    name = "old_results"
    title = "Old tool results"
    baseline = "Conversations as they were sent"
    formula = "tokens no longer sent - the cache misses that each cut causes - any summaries"
    in_headline = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        compacts, size = self.chosen = Policy(self.options.compact, self.options.context_limit)
        others = Policy(not compacts, size), Policy(compacts, size // 2), Policy(compacts, size * 2)
        self.sums = {policy: Sums(context) for policy in (self.chosen, *others)}
        self.projected = self.sums[self.chosen].net

    def add(self, part: Part) -> None:
        if not (sent := part.sent):
            self.cover(part.live & False, part.live)
            return
        own, replayed = part.receipts.own, sent.replayed
        # A client can't edit history that the server holds.
        editable = replayed.calls.has_prompt & replayed.rules.known & (replayed.calls.follows == 0)
        covered = part.paid & (editable & sent.is_costed & replayed.billing.replayable)[own]
        self.cover(covered, part.live)
        for policy, sums in self.sums.items():
            if not (replayed.today.prompt_total[editable] > policy.size).any():
                continue
            if policy.compacts:
                limited = compacted(sent, editable, policy.size, self.options.summary_tokens)
            else:
                limited = cleared(sent, editable, policy.size)
            if not limited.trim.visits.size:
                continue
            saving = replay_trimmed(sent, limited.trim, part.receipts.delivery)
            net, gross, summaries = (
                saving.net_usd[own],
                saving.gross_usd[own],
                limited.summary_usd[own],
            )
            missed = covered & (abs(net - gross) > 1e-12)
            sums.net.add(part, missed | (covered & (gross != 0)), net - summaries)
            sums.gross.add(part, covered & (gross != 0), gross)
            sums.misses.add(part, missed, net - gross)
            sums.summaries.add(part, covered & (summaries > 0), -summaries)
            sums.tokens += float(saving.tokens[own][covered].sum())

    def ledger(self) -> Ledger:
        chosen = self.sums[self.chosen]
        rows = chosen.gross.rows("Tokens no longer sent") + chosen.misses.rows("Cache misses")
        rows += chosen.summaries.rows("Writing summaries")
        notes = [f"{self.chosen}{f', {self._keeping()}' if rows else ' would change no request'}."]
        for policy, sums in self.sums.items():
            rows += sums.net.rows(f"{policy} instead", counted=False) * (policy != self.chosen)
        notes += [
            "The model would see less, and may have to call a tool again. Neither that nor the "
            "quality of answers is in the figure."
        ] * bool(rows)
        ledger = self.from_traffic("its whole prompt, a price and known cache rules", rows, notes)
        ledger.tokens_avoided = round(chosen.tokens) if self.coverage.covered else None
        return ledger

    def _keeping(self) -> str:
        if self.chosen.compacts:
            return f"into a summary of {self.options.summary_tokens:,} tokens"
        return f"all but the latest {KEPT_RESULTS} results"
