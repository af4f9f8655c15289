"""What a sceptic checks: breakdowns, the invoice's own figures, coverage, fidelity and prices."""

from projections.report.document import (
    Block,
    Callout,
    Column,
    Facts,
    Grid,
    Section,
    Text,
    Unit,
)
from projections.report.subject import (
    MOST_ROWS,
    Subject,
    sentence,
    totals_table,
)
from projections.words import UNNAMED, percent, usd


def breakdowns_section(subject: Subject) -> Section | None:
    blocks: list[Block] = []
    unrecorded = []
    for by in ("team", "project", "month", "model", "provider", "key", "user", "label"):
        rows = subject.projection.breakdowns.get(by, [])
        if [row.name for row in rows] == [UNNAMED]:
            unrecorded.append(by)
        elif rows:
            blocks.append(totals_table(f"By {by}", by.capitalize(), rows, subject.billed))
    if not blocks:
        return None
    numbered = not {"key", "user"} <= set(unrecorded)
    notes = "Keys and users are numbered in the order of their first request." * numbered
    notes += f" No request had a {' or '.join(unrecorded)}." * bool(unrecorded)
    if subject.projection.subscription:
        notes += " Flat-rate requests are counted, and add no money."
    return Section("breakdowns", "Whose spend it is", [*blocks, Text(notes.strip(), quiet=True)])


def coverage_section(subject: Subject) -> Section:
    projection, requests = subject.projection, subject.projection.requests
    apart = {
        "No usage reported": requests.unmeasured,
        "No price for the model": requests.unpriced,
        "Failed, and billed nothing": requests.errors,
        "Answered from a gateway's cache": requests.gateway_cached,
    }
    usage = "Measured or reconstructed," if requests.estimated else "Measured"
    kinds = {f"{usage} and priced": requests.total - sum(apart.values())}
    kinds |= {name: count for name, count in apart.items() if count}
    blocks: list[Block] = []
    if requests.total:
        blocks.append(
            Grid(
                "",
                [Column("Coverage"), Column("Requests", Unit.COUNT), Column("Share", Unit.SHARE)],
                [(name, count, count / requests.total) for name, count in kinds.items()],
                ("Total", requests.total, 1) if len(kinds) > 1 else None,
            )
        )
    if projection.notes:
        blocks.append(Callout("Notes on coverage", projection.notes))
    if projection.gaps:
        columns = [Column("Reason"), Column("Calls", Unit.COUNT), Column("Where", aside=True)]
        gaps = [(gap.reason, gap.count, gap.where or gap.at or "") for gap in projection.gaps]
        blocks.append(Grid("Missing traffic", columns, gaps, most_rows=10))
    return Section("coverage", "Coverage and fidelity", [*blocks, *_fidelity(subject)])


def _fidelity(subject: Subject) -> list[Block]:
    projection = subject.projection
    fidelity, uncertainty = projection.fidelity, projection.uncertainty
    facts = [
        (
            "Fidelity",
            "The traffic was replayed as sent, under each provider's documented rules, and "
            f"compared with what the provider reported. {sentence(fidelity.note)}",
        )
    ]
    if subject.has_bill:
        facts.append(("Interval", uncertainty.note))
    if uncertainty.interpolated_share is not None:
        rests = "of the saving rests on token counts that were interpolated, not reported."
        facts.append(("Interpolation", f"{percent(uncertainty.interpolated_share)} {rests}"))
    if projection.read_ratio is not None:
        read = f"{percent(projection.read_ratio)} of input tokens were read from the cache."
        facts.append(("Read ratio", read))
    if projection.write_amortisation is not None:
        earned = f"Each $1 of write premium earned {usd(projection.write_amortisation)} on reads."
        facts.append(("Amortisation", earned))
    tested = [it for it in fidelity.by_model if it.predicted_cache_read or it.reported_cache_read]
    if not tested:
        return [Facts(facts)]
    counts = ("Predicted", "Reported", "Hits predicted")
    table = Grid(
        "Tokens read from the cache",
        [
            Column("Model"),
            *(Column(name, Unit.COUNT) for name in counts),
            Column("Delivery", Unit.SHARE),
        ],
        [
            (
                at_provider(it.model, it.provider),
                it.predicted_cache_read,
                it.reported_cache_read,
                it.predicted_hits,
                "not measured" if it.delivery is None else it.delivery,
            )
            for it in sorted(tested, key=lambda it: -it.predicted_cache_read)
        ],
        most_rows=MOST_ROWS,
    )
    note = (
        "Delivery is the share of predicted reads that the provider gave, and a plan's new reads "
        "are cut to it. Where it is not measured, the plan assumes 100%."
    )
    return [Facts(facts), table, Text(note, quiet=True)]


def at_provider(model: str, provider: str) -> str:
    return (model or "(not named)") + f" ({provider})" * bool(provider)


def prices_section(subject: Subject) -> Section | None:
    projection, blocks = subject.projection, list[Block]()
    if projection.prices:
        rates = ("Input", "Cache read", "Cache write", "1-hour or longer write", "Output")
        columns = [Column("Model"), Column("Requests", Unit.COUNT)]
        columns += [*(Column(name, Unit.PRICE) for name in rates), Column("Source", aside=True)]
        rows = [
            (
                at_provider(it.model, it.provider),
                *(it.requests, it.input, it.read, it.write, it.write_long, it.output, it.source),
            )
            for it in projection.prices
        ]
        intro = (
            "US dollars a million tokens, as in force when each request was sent, for the model "
            "that answered. Each row names its source and the date on which that was checked."
        )
        blocks += [Text(intro), Grid("", columns, rows, most_rows=2 * MOST_ROWS, sheet="Prices")]
    if unpriced := [(model,) for model in projection.unpriced_models]:
        blocks.append(Grid("", [Column("Models with no price")], unpriced, most_rows=10))
    return Section("prices", "Prices used", blocks) if blocks else None
