"""The traffic that a report leads with, and the phrases that its sections share."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from projections.explain import phrases
from projections.report.document import Cell, Column, Grid, Unit, money_with_total
from projections.result import Projection, Totals
from projections.words import counted, percent, share, usd

MOST_ROWS = 25
MOST_DAYS = 62
DAY_S = 86_400


@dataclass(frozen=True)
class Subject:
    projection: Projection

    @cached_property
    def billed(self) -> Totals:
        """The money of traffic that is billed by the token, with the counts of all traffic."""
        whole = self.projection
        return Totals(
            name="Total",
            requests=whole.requests.total,
            tokens=whole.tokens,
            input_usd=whole.input_usd,
            output_usd=whole.output_usd,
            fees_usd=whole.fees_usd,
            cache_unknown_usd=whole.cache_unknown_usd,
            assumed_usd=whole.assumed_usd,
            rdr=whole.rdr,
            buckets_usd=whole.buckets_usd,
        )

    @property
    def totals(self) -> Totals:
        """What the headline is about: the bill, or without one, the flat-rate traffic."""
        flat = self.projection.subscription
        return flat if flat and flat.input_usd.list and not self.has_bill else self.billed

    @property
    def has_bill(self) -> bool:
        return self.projection.input_usd.list > 0

    @property
    def is_reconstructed(self) -> bool:
        """Most of the usage comes from a trace, and not from a provider."""
        requests = self.projection.requests
        return 2 * requests.estimated > requests.total

    @property
    def is_invoiced(self) -> bool:
        return self.has_bill and not self.is_reconstructed

    @property
    def knows_cache_use(self) -> bool:
        return phrases.knows_cache_use(self.projection)

    @property
    def is_priced(self) -> bool:
        return self.totals.input_usd.list > 0

    @property
    def saving(self) -> float:
        return self.totals.buckets_usd.unrealized

    @cached_property
    def seconds(self) -> float:
        window = self.projection.window
        if not (window.start and window.end):
            return 0
        start, end = datetime.fromisoformat(window.start), datetime.fromisoformat(window.end)
        return (end - start).total_seconds()

    def scope(self) -> str:
        """What must stand beside any percentage of list."""
        totals = self.totals
        paid, whole = totals.input_usd.actual, totals.bill_usd
        name = "bill" if self.is_invoiced else "cost by the token"
        split = (
            f"Percentages of list are of input cost alone. Input is {usd(paid)} of the "
            f"{usd(whole)} {name} ({percent(share(paid, whole))}), and output, which caching "
            f"doesn't change, is {usd(totals.output_usd)}."
        )
        split += f" Fees are {usd(totals.fees_usd)}." * bool(totals.fees_usd)
        if phrases.is_partly_unknown(totals):
            unknown = usd(totals.cache_unknown_usd)
            split += f" Of the input, {unknown} has no cache counts, and is in no rate."
        if self.saving <= 0:
            return split
        return f"{split} The plan takes {percent(share(self.saving, whole))} off the whole {name}."


def read_ratio(totals: Totals) -> float | None:
    return share(totals.tokens.cache_read, totals.tokens.input)


def if_priced(totals: Totals, *cells: Cell) -> list[Cell]:
    """Unknown is not zero."""
    return list(cells) if totals.input_usd.list or totals.bill_usd else [None] * len(cells)


def duration(seconds: float) -> str:
    for noun, size in (("day", DAY_S), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            count = round(seconds / size, 1 if size > 60 else None)
            return counted(int(count), noun) if count == int(count) else f"{count} {noun}s"
    return counted(round(seconds), "second") if seconds >= 1 else "under a second"


def sentence(words: str) -> str:
    return words[:1].upper() + words[1:] + "." * (not words.endswith("."))


def totals_table(
    sheet: str, named: str, rows: list[Totals], total: Totals, plans: list[str] | None = None
) -> Grid:
    """Rates always come with the input, the output and the share of the whole."""
    columns, has_fees = [Column(named), Column("Requests", Unit.COUNT)], bool(total.fees_usd)
    if total.input_usd.list:
        columns += [
            Column("Input at list", Unit.USD),
            *money_with_total("Input as sent", "Output", *["Fees"] * has_fees),
            Column("Pays, of list", Unit.SHARE),
            Column("Could pay", Unit.SHARE),
            Column("Could save", Unit.USD),
            Column("Saving, of total", Unit.SHARE),
        ]
    else:
        columns += [Column("Input tokens", Unit.COUNT), Column("Read from cache", Unit.SHARE)]

    def cells(each: Totals) -> list[Cell]:
        if not total.input_usd.list:
            return [each.name, each.requests, each.tokens.input or None, read_ratio(each) or None]
        prices, saving = each.input_usd, each.buckets_usd.unrealized
        money = (prices.list, prices.actual, each.output_usd, *[each.fees_usd] * has_fees)
        rates = [each.rdr.actual, each.rdr.achievable, saving, share(saving, each.bill_usd)]
        rates = [None] * len(rates) if each.rdr.actual is None else rates
        return [each.name, each.requests, *if_priced(each, *money, each.bill_usd, *rates)]

    body, last = [cells(each) for each in rows], ["Total", *cells(total)[1:]]
    if plans:
        columns.append(Column("Plan", aside=True))
        for row, plan in zip([*body, last], [*plans, ""], strict=True):
            row.append(plan)
    return Grid(sheet, columns, body, last if len(rows) > 1 else None, MOST_ROWS, sheet=sheet)
