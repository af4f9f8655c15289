"""The bill as an invoice has it: tokens by kind, their rates, and the amounts that follow."""

import re

from projections.report.document import (
    Block,
    Cell,
    Column,
    Grid,
    Row,
    Section,
    Text,
    Unit,
    money_with_total,
)
from projections.report.evidence import at_provider
from projections.report.subject import MOST_DAYS, MOST_ROWS, Subject, if_priced
from projections.result import PriceUsed, Projection, Totals
from projections.words import usd

KINDS = {
    "input": "Uncached input",
    "read": "Cache reads",
    "write": "Cache writes",
    "write_long": "1-hour or longer writes",
    "output": "Output",
}
_WHICH_RATE = re.compile(
    r"\w+ tier|region [\w-]+|prompt over [\d,]+ tokens|peak hours|cache use unknown"
)


def invoice_section(subject: Subject) -> Section | None:
    if not (subject.is_invoiced and subject.knows_cache_use):
        return None
    projection = subject.projection
    intro = (
        f"The priced requests in this window come to {usd(projection.bill_usd)}. These are the "
        "provider's own token counts, to set beside its usage page."
    )
    caveat = (
        "An invoice can differ by traffic that was not observed, by the rest of the first and last "
        "day, and by tax, credits and negotiated rates. By model and by day, the tokens of "
        "unpriced and flat-rate requests are counted and add no money. To make the comparison, "
        "give the provider's export to cacheshadow report --invoice."
    )
    blocks: list[Block] = [Text(intro), _lines(projection)]
    blocks += [_usage(subject, by) for by in ("model", "day") if projection.breakdowns.get(by)]
    return Section("invoice", "Check it against the invoice", [*blocks, Text(caveat, quiet=True)])


def _lines(projection: Projection) -> Grid:
    rows: list[Row] = []
    by_token = 0.0
    for price in projection.prices:
        for kind, title in KINDS.items():
            if tokens := price.billed_tokens.get(kind):
                rate = getattr(price, kind)
                by_token += (amount := tokens * rate / 1e6)
                rows.append((_rate_name(price), title, tokens, rate, amount))
    rest = projection.bill_usd - projection.fees_usd - by_token
    others = {
        "Cache storage, and costs taken from logs": rest,
        "Searches, other server tools and media": projection.fees_usd,
    }
    rows += [(name, "", "", "", amount) for name, amount in others.items() if abs(amount) > 1e-8]
    columns = [Column("Model"), Column("Item"), Column("Tokens", Unit.COUNT)]
    columns += [
        Column("Per million", Unit.PRICE),
        Column("Amount", Unit.USD, formula="{2}*{1}/10^6"),
    ]
    total = ("Total", "", "", "", projection.bill_usd)
    return Grid("Line by line", columns, rows, total, 2 * MOST_ROWS, sheet="Invoice")


def _rate_name(price: PriceUsed) -> str:
    """One model can have a line for each of several rates."""
    return ", ".join([at_provider(price.model, price.provider), *_WHICH_RATE.findall(price.source)])


def _usage(subject: Subject, by: str) -> Grid:
    has_fees = bool(subject.billed.fees_usd)

    def cells(each: Totals) -> list[Cell]:
        used, long = each.tokens, each.tokens.cache_write_1h
        tokens = (used.input_uncached, used.cache_read, used.cache_write - long, long, used.output)
        money = (each.input_usd.actual, each.output_usd, *[each.fees_usd] * has_fees)
        return [each.name, *tokens, *if_priced(each, *money, each.bill_usd)]

    counts = ("Uncached tokens", "Cache reads", "Other writes", "1-hour writes", "Output tokens")
    columns = [Column(by.capitalize()), *(Column(name, Unit.COUNT) for name in counts)]
    columns += money_with_total("Input billed", "Output", *["Fees"] * has_fees)
    rows = [cells(row) for row in subject.projection.breakdowns[by]]
    return Grid(
        f"By {by}" + " (UTC)" * (by == "day"),
        columns,
        rows,
        cells(subject.billed) if len(rows) > 1 else None,
        MOST_DAYS if by == "day" else MOST_ROWS,
        sheet=f"Invoice by {by}",
    )
