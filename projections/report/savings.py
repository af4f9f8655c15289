"""Where the money goes: from list price to the plan, over time, and against the TTLs."""

from bisect import bisect_left
from datetime import datetime
from math import ceil, log

from projections.explain.phrases import agents_saving, room_sentence, what_ifs_saving
from projections.report.document import (
    Block,
    Column,
    Grid,
    Histogram,
    Row,
    Section,
    Text,
    TimeChart,
    Tone,
    Unit,
    Waterfall,
)
from projections.report.subject import (
    DAY_S,
    Subject,
    duration,
    if_priced,
    read_ratio,
)
from projections.words import counted, percent, usd

MOST_TICKS = 4
SIX_PRICES = {
    "list": ("List", "Every input token at the input rate."),
    "automatic": ("Automatic", "With only the caching that the provider does unasked. Estimated."),
    "actual": ("Actual", "As sent, write premiums included. From the reported usage."),
    "markers_only": ("Markers only", "With the plan's markers, TTLs and cache keys. Estimated."),
    "achievable": ("Achievable", "With the whole plan, restructuring included. Estimated."),
    "ceiling": ("Ceiling", "Were all text that was sent before read. A bound, never a promise."),
}
WHAT_IFS = "With the plan, and with changes to what the model sees. Estimated, and not counted."


def waterfall_section(subject: Subject) -> Section | None:
    if not (subject.is_priced and subject.knows_cache_use):
        return None
    prices, buckets = subject.totals.rated_usd, subject.totals.buckets_usd
    built_in = agents_saving(subject.projection, flat_rate=not subject.has_bill)
    optimizers = {"Coding agents' built-in caching": built_in} if built_in else {}
    if abs(own := buckets.optimization - built_in) > 1e-9 or not built_in:
        optimizers["Your own optimization"] = own
    steps: list[tuple[str, float, Tone, bool]] = [
        ("Input at list price", prices.list, "list", True),
        ("Provider's automatic caching", -buckets.provider_automatic, "saved", False),
        *[(name, -amount, "saved", False) for name, amount in optimizers.items()],
        (
            "Input as billed" if subject.is_invoiced else "Input as sent",
            prices.actual,
            "billed",
            True,
        ),
        ("Unrealized saving", -buckets.unrealized, "plan", False),
        ("Input with the plan", prices.achievable, "plan", True),
    ]
    money = [Column("Input cost", Unit.USD), Column("Of list", Unit.SHARE)]
    chart = Waterfall(
        Grid("", [Column("Step"), *money], [(n, usd, usd / prices.list) for n, usd, *_ in steps]),
        "; ".join(f"{name}: {usd(amount)}" for name, amount, *_ in steps),
        [tone if is_level or amount <= 0 else "loss" for _, amount, tone, is_level in steps],
        [is_level for *_, is_level in steps],
    )
    ways = [
        (title, getattr(prices, name), meaning) for name, (title, meaning) in SIX_PRICES.items()
    ]
    if what_ifs_saving(subject.projection):
        cost = prices.achievable - what_ifs_saving(subject.projection)
        ways.insert(-1, ("With what-ifs", cost, WHAT_IFS))
    six = Grid(
        "The same input, priced in other ways",
        [Column("Price"), *money, Column("Meaning", aside=True)],
        [(title, amount, amount / prices.list, meaning) for title, amount, meaning in ways],
    )
    intro = (
        "From here on, dollars are those of the observed window. "
        "The saving comes in three parts, which are kept apart: what the provider gives unasked, "
        "what the markers of your code, a coding agent or an optimizer add, and what is still to "
        "be had. Each is net of the premium for writing to the cache, so one can add to the cost."
    )
    blocks: list[Block] = [Text(intro), chart, Text(subject.scope(), quiet=True), six]
    blocks += [Text(room) for room in [room_sentence(subject.projection)] if room]
    return Section("savings", "From list price to the plan", blocks)


def timeline_section(subject: Subject) -> Section | None:
    step = subject.projection.timeline_step_s
    points = [
        point
        for point in subject.projection.timeline
        if (point.rdr.actual is not None if subject.has_bill else point.tokens.input)
    ]
    if len(points) < 2 or subject.projection.read_ratio is None:
        return None
    times = [datetime.fromisoformat(point.name) for point in points]
    slots = [round((time - times[0]).total_seconds() / step) for time in times]
    names = [f"{time:%Y-%m-%d %H:%M:%S}"[: 19 if step < 60 else 16] for time in times]
    rows: list[Row]
    tones: list[Tone]
    if subject.has_bill:
        title, what, tones = (
            "The rates over time",
            "Input cost as a share of list",
            ["billed", "plan"],
        )
        columns = [Column("Realized", Unit.SHARE), Column("Achievable", Unit.SHARE)]
        columns += [Column("Input billed", Unit.USD), Column("Output", Unit.USD)]
        rows = [
            if_priced(it, it.rdr.actual, it.rdr.achievable, it.input_usd.actual, it.output_usd)
            for it in points
        ]
        note = (
            "Lower is better. A period is above 100% when it pays for cache writes that it doesn't "
            f"read, though a later one may. {subject.scope()}"
        )
    else:
        title, what, tones = "Cache reads over time", "The share of input tokens read", ["billed"]
        columns, rows = [Column("Read from cache", Unit.SHARE)], [[read_ratio(it)] for it in points]
        note = "Higher is better."
    table = Grid(
        "",
        [Column("From (UTC)"), *columns, Column("Requests", Unit.COUNT)],
        [(name, *row, it.requests) for name, row, it in zip(names, rows, points, strict=True)],
        folded=True,
    )
    says = f"{what}, in periods of {duration(step)}. Times are UTC."
    chart = TimeChart(table, says, tones, slots, _ticks(times[0], slots[-1] + 1, step))
    return Section("timeline", title, [Text(says), chart, Text(note, quiet=True)])


def _ticks(start: datetime, slots: int, step: int) -> list[tuple[int, str]]:
    """Round times, as far apart as a phone needs."""
    spans = (1, 5, 15, 30, 60, 300, 600, 900, 1800, *(hours * 3600 for hours in (1, 2, 3, 6, 12)))
    least = max(slots * step / MOST_TICKS, step)
    span = next(
        (span for span in spans if span >= least and span % step == 0),
        ceil(least / max(step, DAY_S)) * max(step, DAY_S),
    )
    first = -int(start.timestamp()) % min(span, DAY_S) // step
    ticks = []
    for slot in range(first, slots, span // step):
        time = datetime.fromtimestamp(start.timestamp() + slot * step, start.tzinfo)
        clock = f"{time:%H:%M:%S}" if span < 60 else f"{time:%H:%M}"
        ticks.append((slot, f"{time.day} {time:%b}" if time.timestamp() % DAY_S == 0 else clock))
    return ticks


def _short(seconds: int) -> str:
    size, unit = next(pair for pair in ((3600, "h"), (60, "m"), (1, "s")) if seconds % pair[0] == 0)
    return f"{seconds // size}{unit}"


def _place(seconds: int, edges: list[int]) -> float:
    """How many bars from the left, on a scale that is logarithmic within a bar."""
    bar = bisect_left(edges, seconds)
    if bar in (0, len(edges)):
        return bar + (seconds / edges[0] if bar == 0 else 0.5)
    return bar + log(seconds / edges[bar - 1]) / log(edges[bar] / edges[bar - 1])


def gaps_section(subject: Subject) -> Section | None:
    projection = subject.projection
    edges, counts = projection.reuse_gaps.upper_edges_s, projection.reuse_gaps.counts
    title, total, reuse = "Gaps between reuses", sum(counts), projection.reuse
    if reuse.unlimited is None:
        return None
    intro = Text(
        "A cache entry lasts for its time to live (TTL), so a prefix must come back within it. "
        f"Of all input tokens, {percent(reuse.five_minutes)} had been sent within 5 minutes, "
        f"{percent(reuse.one_hour)} within an hour, and {percent(reuse.unlimited)} at any earlier "
        "time. That is for the prompts as sent; restructuring them can raise it."
    )
    if not total:
        nothing = "No prefix that the provider is known to cache came back, so there are no gaps."
        return Section("reuse", title, [intro, Text(nothing, quiet=True)])
    ttls = sorted({seconds for each in projection.workloads for seconds in each.ttls_s.values()})
    names = [*(f"Up to {duration(edge)}" for edge in edges), f"Over {duration(edges[-1])}"]
    bounds = [0, *edges]
    table = Grid(
        "",
        [Column("Gap"), Column("Requests", Unit.COUNT), Column("Share", Unit.SHARE), Column("TTL")],
        [
            (name, count, count / total, ", ".join(_short(t) for t in ttls if low < t <= high))
            for name, count, low, high in zip(names, counts, bounds, [*edges, 1 << 62], strict=True)
        ],
        folded=True,
    )
    says = f"Time since the prefix was last sent, for {counted(total, 'request')} that reused one."
    chart = Histogram(
        table, says, list(map(_short, edges)), [(_place(ttl, edges), _short(ttl)) for ttl in ttls]
    )
    return Section("reuse", title, [intro, chart, Text(says, quiet=True)])
