"""A receipt as one flat row, with the meaning of each column."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from projections.analysis import Analysis
from projections.pricing.rates import RATES
from projections.report.savings import SIX_PRICES
from projections.result import Receipt

type Value = str | float | bool | None
type Cleaner = Callable[[Receipt], Receipt]

DECIMALS = 12  # of a dollar: far below any token's price, and above the noise of floats


class Field(NamedTuple):
    name: str
    meaning: str
    group: str


_GROUPS = {
    "call": {
        "id": "The response id, else the request id, else one made from the start time.",
        "started_at": "When the request was sent, in UTC.",
        "provider": "Who bills the call.",
        "model": "The model that answered, which sets the price.",
        "requested_model": "The model that was asked for.",
        "workload": "The group of requests that one piece of code builds.",
        "basis": "How the actual cost is known: measured (this call's usage), reference_valued "
        "(an earlier identical call), estimated (reconstructed) or unmeasured.",
        "hit": "What the cache did: hit, partial (it read less than it could), miss, write (a "
        "first use) or none.",
        "cause": "Why reuse was missed. Empty if none was.",
    },
    "tokens": {
        "input_uncached": "Input tokens billed at the input rate. Counts are the provider's, and "
        "are empty if it gave none.",
        "cache_read": "Input tokens read from the cache.",
        "cache_write": "Input tokens written to the cache, at any TTL.",
        "cache_write_1h": "The part of cache_write with a 1-hour TTL.",
        "cache_write_long": "The part of cache_write billed at the long-TTL rate: 1 hour or 12.",
        "output": "Output tokens, reasoning included.",
    },
    "rates": {
        "input_rate": "US dollars a million input tokens. Rates are empty if there is no price.",
        "read_rate": "The same for cache reads.",
        "write_rate": "The same for cache writes at the shortest TTL.",
        "write_long_rate": "The same for cache writes at the long TTL.",
        "output_rate": "The same for output.",
    },
    "money": {
        **{f"{name}_usd": meaning for name, (_, meaning) in SIX_PRICES.items()},
        "output_usd": "The cost of output, which is the same under all six prices.",
        "provider_automatic_usd": "list_usd less automatic_usd: saved by the provider unasked.",
        "optimization_usd": "automatic_usd less actual_usd: saved by your markers or an optimizer.",
        "unrealized_usd": "actual_usd less achievable_usd. Negative where the plan pays for a "
        "write that later requests read.",
        "saving_usd": "list_usd less actual_usd, signed.",
        "floored_saving_usd": "saving_usd, or zero if that is negative. Only for comparison with "
        "gateways that count this way.",
        "fees_usd": "Charges for searches and other server tools, and what audio and images cost "
        "above the rate for text.",
        "storage_usd": "The part of actual_usd for creating and storing an explicit cache.",
        "reference_usd": "What a gateway's cached or rerouted answer would have cost as asked.",
    },
    "detail": {
        "price_source": "Where the rates come from, their date, and any override or discount.",
        "subscription": "True on a flat-rate plan: the money is what it would cost by the token, "
        "and is not in the summary's totals.",
        "disposition": "forwarded, gateway_cache (a gateway answered from its own cache) or "
        "rerouted (another model answered).",
        "status": "The HTTP status. A failed call bills nothing.",
        "api": "The wire format.",
        "label": "The label that you gave the traffic.",
        "team": "The team whose spend it is.",
        "project": "The project that it belongs to.",
        "session": "The client's session id.",
        "key": "The API key, numbered by first appearance.",
        "user": "The end user, numbered by first appearance.",
        "response_id": "The provider's id for the answer.",
        "request_id": "The provider's id for the request.",
        "predicted_cache_read": "The read that the provider's documented rules predict.",
        "matched_id": "The earlier request whose prefix this one should have matched.",
        "matched_tokens": "How far the two agree, in estimated tokens.",
        "break_at": "The JSON path at which they part, when that is the cause.",
        "first_byte_ms": "Milliseconds to the first byte of the answer.",
        "duration_ms": "Milliseconds to its end.",
    },
}
FIELDS = [Field(*field, group) for group, fields in _GROUPS.items() for field in fields.items()]
NAMES = [field.name for field in FIELDS]
_EMPTY = dict.fromkeys(NAMES)


def unchanged(receipt: Receipt) -> Receipt:
    return receipt


def flat(receipt: Receipt, writes_12h: int) -> dict[str, Value]:
    """Has a key for each column, and may have others."""
    row: dict[str, Value] = _EMPTY | msgspec.structs.asdict(receipt)
    if tokens := receipt.tokens:
        row |= msgspec.structs.asdict(tokens)
        row["cache_write_long"] = tokens.cache_write_1h + writes_12h
    if rates := receipt.usd_per_million:
        row.update(zip(_GROUPS["rates"], map(rates.get, RATES), strict=True))
    if (prices := receipt.input_usd) and (buckets := receipt.buckets_usd):
        amounts = (
            *msgspec.structs.astuple(prices),
            receipt.output_usd or 0,
            *msgspec.structs.astuple(buckets),
            prices.list - prices.actual,
            receipt.floored_saving_usd or 0,
        )
        rounded = [round(amount, DECIMALS) + 0.0 for amount in amounts]
        row.update(zip(_GROUPS["money"], rounded, strict=False))
    return row


def flat_rows(
    analysis: Analysis, receipt_id: str | None = None, cleaned: Cleaner = unchanged
) -> Iterator[dict[str, Value]]:
    """Every receipt in time order, or only those with an id."""
    for batch in analysis.batches():
        rows, writes_12h = None, batch.calls.cache_write_12h
        if receipt_id is not None:
            (rows,) = ((batch.ids == receipt_id) | (batch.calls.request_id == receipt_id)).nonzero()
            writes_12h = writes_12h[rows]
        yield from map(flat, map(cleaned, batch.receipts(rows)), writes_12h.tolist(), strict=False)
