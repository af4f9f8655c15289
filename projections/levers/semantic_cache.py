"""Requests that differ from an earlier one only in the wording of the last message."""

import numpy as np

from observer.model.observation import SECOND, SKETCH_VALUES
from observer.model.traffic import Floats, Hashes, Ints, Traffic
from projections.arrays import Array, factorize, mix, placed, previous, ranges, roots
from projections.levers.lever import Amount, Context, Lever
from projections.levers.part import Part
from projections.levers.response_cache import answered_by, can_be_stored, ends_of
from projections.levers.result import Ledger, Row
from projections.pricing.rule_columns import cache_scope

THRESHOLDS = (0.95, 0.9, 0.8)
COUNTED_THRESHOLD = 0.9


class SemanticCache(Lever):
    name = "semantic_cache"
    title = "Semantic cache"
    baseline = "Every request goes to the provider"
    formula = (
        "the actual cost of each request whose last message is worded at least "
        f"{COUNTED_THRESHOLD:.0%} like an earlier one's, under an identical prefix, within the TTL"
    )
    in_headline = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.at = {threshold: Amount(context) for threshold in THRESHOLDS}
        self.projected = self.at[COUNTED_THRESHOLD]

    def add(self, part: Part) -> None:
        calls, own = part.receipts.replayed.calls, part.receipts.own
        sketched = np.fromiter(map(len, calls.sketch), np.int64, len(calls)) == 2 * SKETCH_VALUES
        self.cover(sketched[own] & part.paid, part.live)
        rows = np.flatnonzero(sketched & can_be_stored(calls))
        if not len(rows):
            return
        prefix, last = _split(part.traffic)
        shared = factorize(prefix[rows])[0]
        rows = rows[np.bincount(shared)[shared] > 1]
        sketches = np.frombuffer(b"".join(calls.sketch[rows]), "<u2").reshape(-1, SKETCH_VALUES)
        started = calls.started_at[rows]
        expires = ends_of(calls)[rows] + round(self.options.ttl_s * SECOND)
        nearest, likeness = _nearest(prefix[rows], sketches, started, expires)
        exact = part.repeats.later | part.repeats.in_flight
        for threshold, amount in self.at.items():
            cluster = roots(np.where(likeness >= threshold, nearest, -1))
            stored = answered_by(mix(cluster), started, expires)
            # Wording drifts along a chain of neighbours, so check against the answer that is kept.
            served = (stored >= 0) & (_similarity(sketches, sketches[stored]) >= threshold)
            hits = np.zeros(len(calls), bool)
            hits[rows] = served & (last[rows] != last[rows[stored]])
            amount.add(part, hits[own] & part.paid & ~exact, part.usd)

    def ledger(self) -> Ledger:
        rows = [
            Row(f"At least {threshold:.0%} alike", it.count, it.usd, it is self.projected)
            for threshold, it in self.at.items()
        ]
        note = (
            "This measures wording, not meaning, and makes no claim on the quality of answers. "
            "Identical requests are left to the exact cache."
        )
        return self.from_traffic("a price and a sketch of a last message in text", rows, [note])


def _split(traffic: Traffic) -> tuple[Hashes, Hashes]:
    """Each call's scope, settings and blocks but the last, as one hash; and its last block's."""
    calls, starts = traffic.calls, traffic.prompt_starts
    hashes = traffic.blocks.hash[traffic.prompts]
    terms = placed(hashes, ranges(np.zeros(len(calls), np.int64), np.diff(starts)))
    terms[starts[1:] - 1] = 0
    settings = (calls.tools_settings, calls.system_settings, calls.messages_settings)
    prefix = mix(np.add.reduceat(terms, starts[:-1]), cache_scope(calls), *settings)
    return prefix, hashes[starts[1:] - 1]


def _similarity(sketches: Array, others: Array) -> Floats:
    similarity: Floats = np.count_nonzero(sketches == others, axis=1) / SKETCH_VALUES
    return similarity


def _nearest(prefix: Hashes, sketches: Array, started: Ints, expires: Ints) -> tuple[Ints, Floats]:
    """The likest recent call among the last to share each band of four values, and how alike.

    Sketches that are 80% alike differ in at most six values, so they share one of the eight bands.
    """
    nearest, likeness = np.full(len(prefix), -1), np.zeros(len(prefix))
    for band in sketches.view("<u8").T:
        earlier = previous(prefix, band)
        rows = np.flatnonzero((earlier >= 0) & (started <= expires[earlier]))
        alike = _similarity(sketches[rows], sketches[earlier[rows]])
        better = alike > likeness[rows]
        nearest[rows[better]], likeness[rows[better]] = earlier[rows[better]], alike[better]
    return nearest, likeness
