"""What exports alone say: today's rate and saving, and where a closer look would most likely pay.

They hold no prompts, so nothing here says what could be saved. The keys are those of a projection,
with None for what takes a replay.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable

from msgspec import Struct

from projections.pricing import PriceBook
from projections.reconcile.periods import Day, billed_basis, billed_elsewhere
from projections.reconcile.result import BilledBasis
from projections.reconcile.valuation import Valued, valued_rows
from projections.result import SCHEMA_VERSION, Period, Tokens
from projections.words import NO_MODEL, UNNAMED, iso_time, percent, usd

USUAL_BREAKDOWNS = ("model", "key", "workspace")
MOST_CANDIDATES = 5
# Of the way from every token read to none: nearer than this to the first, caching is doing well.
DOING_WELL = 0.25

_NAMES: dict[str, Callable[[Valued], str]] = {
    "model": lambda row: row.model,
    "team": lambda row: row.team,
    "key": lambda row: row.charge.key,
    "workspace": lambda row: row.charge.account,
    "project": lambda row: row.charge.account,
    "provider": lambda row: row.day.provider,
    "day": lambda row: row.day.name,
    "month": lambda row: row.day.name[:7],
}
BREAKDOWNS = tuple(_NAMES)


class Known(Struct):
    """Of the six prices, or their rates, the two that need no replay."""

    list: float | None
    actual: float | None
    automatic: None = None
    markers_only: None = None
    achievable: None = None
    ceiling: None = None


class Spend(Struct, kw_only=True):
    name: str
    bill_usd: float | None  # input, output, fees and the unsplit; None if nothing has a price
    input_usd: Known
    output_usd: float
    fees_usd: float  # searches, and other products on the same bill
    unsplit_usd: float  # billed for tokens, with no way to tell what caching did
    saving_usd: float | None  # list less actual
    rdr: Known
    tokens: Tokens
    read_ratio: float | None


class Candidate(Struct):
    model: str
    key: str
    workspace: str
    input_usd: float
    rdr: float
    why: str


class Statement(Spend, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    source: str = "exports"
    window: Period
    billed_basis: BilledBasis
    breakdowns: dict[str, list[Spend]]
    candidates: list[Candidate]  # the likeliest first
    unpriced_models: list[str]
    notes: list[str]
    findings: tuple[()] = ()
    monthly_usd: None = None


def statement_of(
    days: list[Day], book: PriceBook, by: Iterable[str], notes: list[str]
) -> Statement:
    rows = [row for day in days for row in valued_rows(day, book)]
    total, spans = _spend("Total", rows), [span for day in days for span in day.spans]
    first, last = min(start for start, _ in spans), max(end for _, end in spans)
    unpriced = sorted({row.model or NO_MODEL for row in rows if row.is_unpriced})
    return Statement(
        **{name: getattr(total, name) for name in Spend.__struct_fields__},
        window=Period(iso_time(first, "seconds"), iso_time(last, "seconds")),
        billed_basis=billed_basis(days),
        breakdowns={name: _breakdown(name, rows) for name in (*USUAL_BREAKDOWNS, *by)},
        candidates=_candidates(rows, book),
        unpriced_models=unpriced,
        notes=notes + billed_elsewhere(days) + _notes(total, rows),
    )


def _grouped[K](rows: list[Valued], key: Callable[[Valued], K]) -> dict[K, list[Valued]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


def _breakdown(by: str, rows: list[Valued]) -> list[Spend]:
    found = [_spend(name or UNNAMED, group) for name, group in _grouped(rows, _NAMES[by]).items()]
    return found if by in ("day", "month") else sorted(found, key=lambda it: -(it.bill_usd or 0))


def _spend(name: str, rows: list[Valued]) -> Spend:
    def tokens(*kinds: str) -> int:
        return round(sum(row.charge.tokens.get(kind, 0) for row in rows for kind in kinds))

    listed, actual = sum(row.list_usd for row in rows), sum(row.input_usd for row in rows)
    written, read = tokens("cache_write", "cache_write_long"), tokens("cache_read")
    counts = Tokens(tokens("input"), read, written, tokens("cache_write_long"), tokens("output"))
    knows_reads = all(
        row.charge.tokens and "cache_read" not in row.charge.within_input
        for row in rows
        if not row.charge.other
    )
    return Spend(
        name=name,
        bill_usd=None
        if all(row.is_unpriced for row in rows)
        else sum(row.bill_usd for row in rows),
        input_usd=Known(listed, actual) if listed else Known(None, None),
        output_usd=sum(row.output_usd for row in rows),
        fees_usd=sum(row.fees_usd for row in rows),
        unsplit_usd=sum(row.unsplit_usd for row in rows),
        saving_usd=listed - actual if listed else None,
        rdr=Known(1.0, actual / listed) if listed else Known(None, None),
        tokens=counts,
        read_ratio=read / counts.input if counts.input and knows_reads else None,
    )


def _candidates(rows: list[Valued], book: PriceBook) -> list[Candidate]:
    """Ranked by the input dollars above the price of a read. That is a bound, so it isn't shown."""
    rated = [row for row in rows if row.list_usd > row.all_read_usd]
    groups = _grouped(rated, lambda row: (row.model, row.charge.key, row.charge.account))
    ranked = []
    for (model, key, workspace), group in groups.items():
        spend, least = _spend("", group), sum(row.all_read_usd for row in group)
        listed, actual = spend.input_usd.list or 0, spend.input_usd.actual or 0
        if actual - least > DOING_WELL * (listed - least):
            why = _why(spend, actual / listed)
            is_short = _are_short(group, book)
            why += " Its average prompt is too short to be cached." * is_short
            found = Candidate(model, key, workspace, actual, actual / listed, why)
            ranked.append(((is_short, least - actual), found))
    return [found for _, found in sorted(ranked, key=lambda it: it[0])[:MOST_CANDIDATES]]


def _why(spend: Spend, rate: float) -> str:
    if rate > 1.005:
        return "It pays more to write to the cache than its reads give back."
    if spend.read_ratio is None:
        return f"Caching takes {percent(1 - rate) if rate < 0.995 else 'nothing'} off its input."
    if not spend.read_ratio:
        return "Nothing is read from the cache."
    return f"Only {percent(spend.read_ratio)} of its input is read from the cache."


def _are_short(rows: list[Valued], book: PriceBook) -> bool:
    if not all(row.charge.requests for row in rows):
        return False
    sent = sum(n for row in rows for kind, n in row.charge.tokens.items() if kind != "output")
    minimum = book.rules(rows[0].day.provider, rows[0].charge.model).minimum
    return sent < minimum * sum(row.charge.requests or 0 for row in rows)


def _notes(total: Spend, rows: list[Valued]) -> list[str]:
    searches = sum(row.unpriced_searches for row in rows)
    uncharged = sum(row.uncharged_usd for row in rows)
    cases = [
        (
            uncharged >= 0.005,
            f"Tokens worth {usd(uncharged)} at our prices have no charge to match, and are not in"
            " the total. Check that the costs cover every project and call.",
        ),
        (
            any(not row.day.cost_parts for row in rows),
            "A usage export has no costs, so its tokens are valued at list prices, or at the rates"
            " that you gave. Add the cost export for the bill itself.",
        ),
        (
            any(row.is_inferred for row in rows),
            "OpenRouter's export doesn't count all cache use, so input is its charge less the"
            " output at list price. Any other discount or fee would pass for caching.",
        ),
        (
            total.unsplit_usd,
            f"For {usd(total.unsplit_usd)} of the total, cache use is unknown: the export has no"
            " cache counts or kinds of token, or the model has no single price. It is in no rate.",
        ),
        (searches, f"The total leaves out web searches that have no price: {searches:,}."),
    ]
    return [note for applies, note in cases if applies]
