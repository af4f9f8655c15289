"""Billing exports in a report: set against the traffic, or as the whole of it."""

from projections.reconcile import words
from projections.reconcile.result import Amounts, Reconciliation
from projections.reconcile.statement import Spend, Statement
from projections.report.document import (
    Block,
    Callout,
    Cell,
    Column,
    Document,
    Figure,
    Figures,
    Grid,
    Section,
    Text,
    Unit,
    money_with_total,
)
from projections.report.options import ReportOptions
from projections.report.subject import MOST_DAYS, MOST_ROWS
from projections.words import UNNAMED, against_list, percent, usd

DUST = 0.00005


def _decimals(result: Reconciliation) -> int:
    return 2 if max(result.billed_usd or 0, result.observed_usd or 0) >= 10 else 4


def parts_table(result: Reconciliation) -> Grid:
    parts = [
        ("Observed here", result.observed_usd),
        ("Traffic that never passed through", result.unobserved_usd),
        ("Difference in price", result.price_difference_usd),
    ]
    unusual = [
        ("Observed, but not in the export", result.unbilled_usd),
        ("Other charges, such as searches and embeddings", result.other_usd),
        ("Unexplained", result.unexplained_usd),
    ]
    parts += [(name, amount) for name, amount in unusual if abs(amount) >= DUST]
    total = (words.TOTALS[result.billed_basis], result.billed_usd)
    columns = [Column("Part"), Column("Amount", Unit.USD)]
    return Grid("", columns, parts, total, least_decimals=_decimals(result))


def lines_table(result: Reconciliation) -> Grid:
    titles = ["Billed", "Observed", "Traffic gap", "Price gap"]
    titles += ["Unexplained"] * any(abs(line.unexplained_usd) >= DUST for line in result.lines)

    def cells(it: Amounts, other: float = 0) -> list[Cell]:
        billed = None if it.billed_usd is None else it.billed_usd - other
        gaps = (it.unobserved_usd + it.unbilled_usd, it.price_difference_usd, it.unexplained_usd)
        return [billed, it.observed_usd, *gaps[: len(titles) - 2]]

    return Grid(
        "Tokens, by day and model",
        [Column("Day"), Column("Model"), *(Column(title, Unit.USD) for title in titles)],
        [(line.day, line.model, *cells(line)) for line in result.lines],
        ("Total", "", *cells(result, result.other_usd)) if len(result.lines) > 1 else None,
        MOST_DAYS,
        sheet="Reconciliation",
        least_decimals=_decimals(result),
    )


def invoice_sentence(result: Reconciliation) -> str:
    billed, observed = result.billed_usd or 0, result.observed_usd or 0
    shows = "shows" if result.billed_basis == "invoiced" else "comes, at our prices, to"
    text = f"The provider's export for {words.days(result)} {shows} {usd(billed)}. "
    text += f"The calls seen here on those days come to {usd(observed)}"
    text += f", {percent(observed / billed)} of it." if billed else "."
    if abs(price := result.price_difference_usd) >= 0.005:
        text += f" It charged {usd(abs(price))} {'more' if price > 0 else 'less'} than our prices."
    return text


def reconciliation_section(result: Reconciliation) -> Section:
    blocks: list[Block] = [Text(invoice_sentence(result)), parts_table(result), lines_table(result)]
    blocks += [Text(words.difference(each)) for each in result.steady_differences]
    blocks += [Text(note, quiet=True) for note in result.notes]
    return Section("reconciliation", "Against the provider's export", blocks)


def spend_table(statement: Statement, by: str) -> Grid:
    has_rest = bool(statement.fees_usd or statement.unsplit_usd)
    columns = [Column(by.capitalize()), *money_with_total("Input", "Output", *["Other"] * has_rest)]
    columns += [Column("Pays", Unit.SHARE), Column("Caching saves", Unit.USD)]

    def cells(it: Spend) -> list[Cell]:
        rest = [it.fees_usd + it.unsplit_usd] * has_rest
        money: list[Cell] = [it.input_usd.actual, it.output_usd, *rest, it.bill_usd]
        known = [None] * len(money) if it.bill_usd is None else money
        return [it.name, *known, it.rdr.actual, it.saving_usd]

    rows = list(map(cells, statement.breakdowns[by]))
    most_rows = MOST_DAYS if by == "day" else MOST_ROWS
    total = cells(statement) if len(rows) > 1 else None
    return Grid(f"By {by}", columns, rows, total, most_rows, sheet=f"By {by}")


def named_breakdowns(statement: Statement) -> list[str]:
    rows = statement.breakdowns
    return [by for by in rows if any(spend.name != UNNAMED for spend in rows[by])]


def statement_document(statement: Statement, options: ReportOptions) -> Document:
    blocks: list[Block] = [spend_table(statement, by) for by in named_breakdowns(statement)]
    key = (
        "Pays is the input's cost as a share of its list price, which is its cost with no caching."
    )
    sections = [Section("breakdowns", "Whose spend it is", [*blocks, Text(key, quiet=True)])]
    return Document(
        "Prompt caching report, from the provider's export",
        words.period(statement) + ", names removed" * options.anonymize,
        _first_page(statement),
        sections,
    )


def _first_page(statement: Statement) -> Section:
    rate, saving, whole = statement.rdr.actual, statement.saving_usd, statement.bill_usd
    basis = "as billed" if statement.billed_basis == "invoiced" else "worked out from token counts"
    of_list = "" if rate is None else f", {against_list(rate)}"
    figures = [
        Figure("Spend in this period", whole, Unit.USD, usd(whole), basis),
        Figure("You pay for input", rate, Unit.SHARE, percent(rate), f"of list price{of_list}"),
        Figure("Caching saves already", saving, Unit.USD, usd(saving), "in this period"),
    ]
    blocks: list[Block] = [Figures(figures), Text(words.bill(statement))]
    title = "Where a closer look would most likely pay"
    if statement.candidates:
        columns = [Column("Traffic"), Column("Input", Unit.USD), Column("Pays", Unit.SHARE)]
        rows = [(words.whose(it), it.input_usd, it.rdr, it.why) for it in statement.candidates]
        blocks.append(Grid(title, [*columns, Column("Why", aside=True)], rows))
    else:
        blocks.append(Callout(title, [words.no_candidates(statement)]))
    limits = [words.NO_FORECAST.replace("`", ""), *statement.notes]
    blocks.append(Callout("How sure this is", limits, caution=True))
    return Section("summary", " ".join(words.headline(statement)), blocks)
