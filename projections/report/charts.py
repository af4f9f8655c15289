"""Charts as inline SVG. Widths are percentages and heights are pixels, so text never shrinks."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from math import ceil

from markupsafe import Markup

from projections.report.document import BillChart, Chart, Curve, Histogram, TimeChart, Waterfall
from projections.words import percent

PLOT_TOP, PLOT_HEIGHT = 30, 160
PLOT_BOTTOM = PLOT_TOP + PLOT_HEIGHT
VOLUME_HEIGHT = 26
TIME_AXIS = PLOT_BOTTOM + VOLUME_HEIGHT + 10


def _tag(name: str, kind: str, content: str = "", **attributes: object) -> Markup:
    pairs = (
        Markup(' {}="{}"').format(key, f"{value:.1f}" if isinstance(value, float) else value)
        for key, value in {"class": kind, **attributes}.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, Markup().join(pairs), content)


def _x(share: float) -> str:
    return f"{share * 100:.2f}%"


def _bar(kind: str, start: float, end: float, y: float, height: float) -> Markup:
    return _tag("rect", kind, x=_x(min(start, end)), width=_x(abs(end - start)), y=y, height=height)


def _rule(kind: str, x: float, top: float, bottom: float) -> Markup:
    return _tag("line", kind, x1=_x(x), x2=_x(x), y1=top, y2=bottom)


def _bill(chart: BillChart) -> Iterator[Markup]:
    inputs, outputs, totals = (chart.numbers(column) for column in (1, 2, 3))
    for row, (name, *_) in enumerate(chart.table.rows):
        top, split, end = row * 44, inputs[row] / max(totals), totals[row] / max(totals)
        rest = f"{chart.money(outputs[row])} {chart.table.columns[2].title.lower()}"
        parts = f"{chart.money(inputs[row])} input, {rest}"
        amounts = _tag("tspan", "soft wide", parts + "\N{EM SPACE}")
        amounts += _tag("tspan", "strong", chart.money(totals[row]))
        yield _tag("text", "", str(name), x=0, y=top + 13)
        yield _tag("text", "end", amounts, x="100%", y=top + 13)
        yield _bar(chart.tones[row], 0, split, top + 18, 14)
        yield _bar("output", split, end, top + 18, 14)


def _waterfall(chart: Waterfall) -> Iterator[Markup]:
    spans = chart.spans()
    widest = max(end for _, end in spans)
    for row, (name, amount, part) in enumerate(chart.table.as_text()):
        top, (start, end) = row * 46, (edge / widest for edge in spans[row])
        weight = "strong" if chart.is_level[row] else ""
        amount = "+" * (chart.tones[row] == "loss") + amount
        yield _tag("text", weight, name, x=0, y=top + 13)
        yield _tag("text", f"end {weight}", amount, x="100%", dx=-52, y=top + 13)
        yield _tag("text", "end soft", part, x="100%", y=top + 13)
        yield _bar("track", 0, 1, top + 20, 16)
        yield _bar(chart.tones[row] + " step" * (not weight), start, end, top + 20, 16)
        yield _rule("edge", end, top + 18, top + 38)


def _runs(slots: Sequence[int]) -> Iterator[list[int]]:
    """The rows of each unbroken stretch of time."""
    for _, rows in groupby(range(len(slots)), lambda row: slots[row] - row):
        yield list(rows)


def _time(chart: TimeChart) -> Iterator[Markup]:
    series = [chart.numbers(column + 1) for column in range(len(chart.tones))]
    highest, slots = max(1, *map(max, series)), chart.slots[-1] + 1
    step = 0.25 if highest <= 1.5 else 0.5 if highest <= 3 else highest // 3
    highest = ceil(round(highest / step, 1)) * step

    def y(share: float) -> float:
        return PLOT_BOTTOM - share / highest * PLOT_HEIGHT

    def outline(values: list[float], rows: list[int]) -> list[str]:
        return [f"{chart.slots[r] + side},{y(values[r]):.1f}" for r in rows for side in (0, 1)]

    for line in range(int(highest / step) + 1):
        at = y(line * step)
        yield _tag(
            "line", "axis" if line * step in (0, 1) else "grid", x1=0, x2="100%", y1=at, y2=at
        )
        yield _tag("text", "end soft small", percent(line * step), x=-6, y=at + 4)
    shapes = []
    cheaper = list(map(min, series[0], series[-1], strict=False))  # a loss is not shaded
    for rows in _runs(chart.slots):
        lines = [outline(values, rows) for values in series]
        saved = lines[0] + outline(cheaper, rows)[::-1]
        shapes.append(_tag("polygon", "between", points=" ".join(saved)))
        for tone, points in reversed(list(zip(chart.tones, lines, strict=True))):
            shapes.append(_tag("polyline", tone, points=" ".join(points)))
    stretched = {"viewBox": f"0 0 {slots} {PLOT_BOTTOM}", "preserveAspectRatio": "none"}
    yield _tag("svg", "", Markup().join(shapes), width="100%", height=PLOT_BOTTOM, **stretched)
    yield from _volume(chart, slots)


def _volume(chart: TimeChart, slots: int) -> Iterator[Markup]:
    """Under the lines, so that a spike of three requests isn't taken for a trend."""
    requests = chart.numbers(-1)
    for slot, count in zip(chart.slots, requests, strict=True):
        height = max(count / max(requests) * VOLUME_HEIGHT, 1)
        yield _bar("list", (slot + 0.1) / slots, (slot + 0.9) / slots, TIME_AXIS - height, height)
    yield _tag("line", "axis", x1=0, x2="100%", y1=TIME_AXIS, y2=TIME_AXIS)
    for slot, label in chart.ticks:
        yield _rule("axis", slot / slots, TIME_AXIS, TIME_AXIS + 5)
        align = "end" if slot / slots > 0.92 else "middle"
        yield _tag("text", f"{align} soft small", label, x=_x(slot / slots), y=TIME_AXIS + 19)


def _curve(chart: Curve) -> Iterator[Markup]:
    rows = chart.table.rows
    for quarter in range(5):
        at = PLOT_BOTTOM - quarter / 4 * PLOT_HEIGHT
        yield _tag("line", "grid" if quarter else "axis", x1=0, x2="100%", y1=at, y2=at)
        yield _tag("text", "end soft small", percent(quarter / 4), x=-6, y=at + 4)
    lines = []
    for column, tone in enumerate(chart.tones, 1):
        heights = (PLOT_BOTTOM - share * PLOT_HEIGHT for share in chart.numbers(column))
        points = " ".join(f"{row + 0.5},{y:.1f}" for row, y in enumerate(heights))
        lines.append(_tag("polyline", tone, points=points))
    stretched = {"viewBox": f"0 0 {len(rows)} {PLOT_BOTTOM}", "preserveAspectRatio": "none"}
    yield _tag("svg", "", Markup().join(lines), width="100%", height=PLOT_BOTTOM, **stretched)
    for row in range(0, len(rows), ceil(len(rows) / 10)):
        x = _x((row + 0.5) / len(rows))
        yield _tag("text", "middle soft small", str(rows[row][0]), x=x, y=PLOT_BOTTOM + 17)


def _histogram(chart: Histogram) -> Iterator[Markup]:
    shares = chart.numbers(2)
    bars = len(shares)
    for bar, part in enumerate(shares):
        if part:
            height = max(part / max(shares) * (PLOT_HEIGHT - 16), 1)
            top = PLOT_BOTTOM - height
            label = f"{part:.0%}" if part >= 0.005 else "<1%"
            yield _bar("billed", (bar + 0.06) / bars, (bar + 0.94) / bars, top, height)
            yield _tag("text", "middle small", label, x=_x((bar + 0.5) / bars), y=top - 5)
    yield _tag("line", "axis", x1=0, x2="100%", y1=PLOT_BOTTOM, y2=PLOT_BOTTOM)
    for bar, edge in enumerate(chart.edges, 1):
        yield _tag("text", "middle soft small", edge, x=_x(bar / bars), y=PLOT_BOTTOM + 17)
    for place, label in chart.marks:
        top = 14
        yield _rule("ttl", place / bars, top + 4, PLOT_BOTTOM)
        yield _tag("text", "middle small ttl", label, x=_x(place / bars), y=top)


def legend(chart: Chart) -> list[tuple[str, str]]:
    """Each colour's class and meaning."""
    if isinstance(chart, TimeChart):
        titles = [column.title for column in chart.table.columns[1:]]
        return [*zip(chart.tones, titles, strict=False), ("list", titles[-1])]
    if isinstance(chart, Curve):
        return list(zip(chart.tones, (it.title for it in chart.table.columns[1:]), strict=True))
    if isinstance(chart, Histogram):
        return [("billed", "Requests"), *[("dashed", "TTL on offer")] * bool(chart.marks)]
    return [("input", "Input"), ("output", chart.table.columns[2].title)] * isinstance(
        chart, BillChart
    )


def svg(chart: Chart) -> Markup:
    match chart:
        case BillChart():
            shapes, height = _bill(chart), len(chart.table.rows) * 44 - 10
        case Waterfall():
            shapes, height = _waterfall(chart), len(chart.table.rows) * 46 - 6
        case TimeChart():
            shapes, height = _time(chart), TIME_AXIS + 24
        case Curve():
            shapes, height = _curve(chart), PLOT_BOTTOM + 24
        case Histogram():
            shapes, height = _histogram(chart), PLOT_BOTTOM + 24
        case _:
            raise TypeError(chart)
    described = {"role": "img", "aria-label": chart.says}
    kind = "timechart" if isinstance(chart, Curve) else type(chart).__name__.lower()
    return _tag("svg", kind, Markup().join(shapes), height=height, **described)
