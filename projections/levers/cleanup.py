"""White space that carries nothing, and blocks that one request holds twice."""

import numpy as np

from observer.model.observation import Kind
from projections.arrays import owners, previous, ratio, running, sums
from projections.context.sent import billed_rate
from projections.levers.lever import Amount, Context, Lever
from projections.levers.part import Part
from projections.levers.result import Ledger
from projections.prompts.history import CHARS_PER_TOKEN

SHORTEST_REPEAT = 200  # characters; a second "yes" is not redundant


class Cleanup(Lever):
    name = "cleanup"
    title = "Prompt cleanup"
    baseline = "Prompts as they were sent"
    formula = "redundant tokens x the rate that each was billed at: read, write or input"
    in_headline = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.padding, self.repeated, self.tokens = Amount(context), Amount(context), 0.0

    def add(self, part: Part) -> None:
        covered = part.paid & part.calls.has_prompt
        self.cover(covered, part.live)
        if not covered.any():
            return
        traffic, calls = part.traffic, part.calls
        blocks, starts = traffic.blocks, traffic.prompt_starts[part.receipts.first :]
        block, starts = traffic.prompts[starts[0] :], starts - starts[0]
        call, size = owners(np.diff(starts)), blocks.size[block].astype(np.int64)
        can_repeat = (blocks.size >= SHORTEST_REPEAT) & (blocks.kind != Kind.OPAQUE)
        long = np.flatnonzero(can_repeat[block] & covered[call])
        again = np.zeros(len(block), bool)
        again[long] = previous(call[long], block[long]) >= 0
        padded = (blocks.padding > 0)[block] & covered[call] & ~again

        ends = running(size, starts)
        per_char = ratio(calls.input_tokens, ends[starts[1:] - 1])
        total = np.zeros(len(calls))
        for amount, flags, chars in (
            (self.padding, padded, blocks.padding),
            (self.repeated, again, blocks.size),
        ):
            at = np.flatnonzero(flags)
            of = call[at]
            # Billed input also holds tokens that are in no block, which must not swell this.
            tokens = chars[block[at]] * np.minimum(per_char[of], 1 / CHARS_PER_TOKEN)
            stretch = (ends[at] - size[at]) * per_char[of], ends[at] * per_char[of]
            rate = billed_rate(calls, part.rates, of, *stretch)
            usd = sums(of, tokens * rate, len(calls))
            amount.add(part, usd > 0, usd)
            total += usd
            self.tokens += float(tokens.sum())
        self.projected.add(part, total > 0, total)

    def ledger(self) -> Ledger:
        rows = self.padding.rows("Redundant white space") + self.repeated.rows("Repeated blocks")
        note = (
            "Tokens are estimated from characters. A tokenizer packs a run of white space into "
            "fewer, so that part is an upper bound."
        )
        ledger = self.from_traffic("usage, a price and its prompt", rows, [note] * bool(rows))
        ledger.tokens_avoided = round(self.tokens) if self.coverage.covered else None
        return ledger
