"""Prompt tokens that are computed and not read, today and under the plan. They need no price."""

import numpy as np

from observer.model.traffic import Floats
from projections.accounting.first_token import attention, wait_sums
from projections.accounting.receipts import Receipts
from projections.accounting.totals import GroupTotals
from projections.planning.choice import LEAVE, repairs_of


def computed_tables(receipts: Receipts) -> dict[str, GroupTotals]:
    replayed, calls, own = receipts.replayed, receipts.calls, receipts.own
    billing, workload = replayed.billing, receipts.workload.codes
    is_replayed = ~calls.cache_reported & replayed.rules.known[own]
    predicted = billing.predicted[own]
    read = np.where(is_replayed, predicted, calls.cache_read)
    choices, of_call = receipts.decisions.achievable, replayed.workloads.of_call
    is_edited = (choices != LEAVE)[of_call[own]] & billing.replayable[own]
    delivery = receipts.delivery[own]

    def gain(planned: Floats) -> Floats:
        planned = planned[own]
        kept, more = np.minimum(planned, predicted), np.maximum(planned - predicted, 0)
        after = np.minimum(kept, read) + delivery * more
        gained: Floats = (after - read) * is_edited
        return gained

    planned = billing.tokens(receipts.achievable.outcome.read)
    with_room = gain(planned)
    for variant, used in replayed.planning.variants.under(repairs_of(choices), of_call):
        planned[variant.rows[used]] = variant.billing.within_room(planned[variant.rows])[used]
    gained = gain(planned)

    is_local = calls.self_hosted
    is_known = calls.served & calls.measured & (calls.cache_reported | is_replayed & is_local)
    is_known &= is_local | calls.estimated | ~calls.model.among("")  # else a price is only unknown
    total = billing.total[own]
    now = total - read
    counts = (1, total, now, now - gained, now - with_room, is_replayed)
    columns = [is_known * it for it in (*counts, attention(read, read + gained))]
    return {
        "gained_reads": GroupTotals.of(workload, [gained]),
        "computed": GroupTotals.of(workload, columns),
        "waits": wait_sums(calls, workload, read, is_known),
    }
