"""The report's content, as blocks that each format lays out in its own way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal

from projections.words import percent

UNKNOWN = "\N{EN DASH}"

type Cell = str | float | None
type Row = Sequence[Cell]
type Tone = Literal["list", "billed", "saved", "plan", "loss"]


class Unit(Enum):
    TEXT = auto()
    COUNT = auto()
    USD = auto()
    SHARE = auto()
    PRICE = auto()  # dollars a million tokens, never rounded to cents


@dataclass(frozen=True)
class Column:
    title: str
    unit: Unit = Unit.TEXT
    aside: bool = False  # long text, which a page sets under the row
    sheet_only: bool = False  # too long for a page
    formula: str = ""  # for a workbook, where {2} is the cell two to the left


def money_with_total(*titles: str) -> list[Column]:
    """Columns of dollars, and one more that adds them up."""
    total = Column("Total", Unit.USD, formula=f"SUM({{{len(titles)}}}:{{1}})")
    return [*(Column(title, Unit.USD) for title in titles), total]


@dataclass(frozen=True)
class Grid:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]
    total: Row | None = None
    most_rows: int | None = None  # on a page; a workbook has them all
    folded: bool = False  # detail that a page shows on request
    sheet: str = ""  # a list that a workbook gives a sheet of its own, with filters
    least_decimals: int = 2

    def abridged(self) -> Grid:
        """The rows past `most_rows` become one, so that the columns still add up."""
        if self.most_rows is None or len(self.rows) <= self.most_rows + 1:
            return self
        rest = self.rows[self.most_rows :]
        last: list[Cell] = [f"All others ({len(rest):,} rows)"]
        for at, column in enumerate(self.columns[1:], 1):
            numbers = [cell for row in rest if isinstance(cell := row[at], int | float)]
            adds_up = numbers and column.unit in (Unit.COUNT, Unit.USD)
            last.append(sum(numbers) if adds_up else "")
        return replace(self, rows=[*self.rows[: self.most_rows], last])

    def decimals(self) -> int:
        """One precision for all the table's money, so that its columns line up."""
        money = [at for at, column in enumerate(self.columns) if column.unit is Unit.USD]
        cells = (row[at] for row in (*self.rows, self.total) if row for at in money)
        largest = max((abs(cell) for cell in cells if isinstance(cell, int | float)), default=0)
        needed = 2 if largest >= 1 or not largest else 4 if largest >= 0.01 else 6
        return max(needed, self.least_decimals)

    def as_text(self) -> list[list[str]]:
        """Every row in words, with the total last."""
        decimals = self.decimals()
        return [
            [shown(cell, each.unit, decimals) for cell, each in zip(row, self.columns, strict=True)]
            for row in (*self.rows, self.total)
            if row
        ]


def shown(cell: Cell, unit: Unit, decimals: int = 2) -> str:
    if cell is None or isinstance(cell, str):
        return UNKNOWN if cell is None else cell
    if unit is Unit.SHARE:
        return percent(cell)
    if unit is Unit.PRICE:
        whole, _, fraction = f"{cell:,.6f}".partition(".")
        return f"${whole}.{fraction.rstrip('0'):0<2}"
    if unit is Unit.USD:
        return f"{'-' * (round(cell, decimals) < 0)}${abs(cell):,.{decimals}f}"
    return f"{cell:,.0f}"


@dataclass(frozen=True)
class Text:
    text: str
    quiet: bool = False


@dataclass(frozen=True)
class Figure:
    label: str
    value: float | None
    unit: Unit
    text: str
    note: str


@dataclass(frozen=True)
class Figures:
    figures: Sequence[Figure]


@dataclass(frozen=True)
class Action:
    title: str
    needs: str
    owner: str
    usd: float | None
    note: str
    counted: bool
    anchor: str  # of its finding's card


@dataclass(frozen=True)
class Actions:
    title: str
    actions: Sequence[Action]
    money: Callable[[float], str]  # writes an amount


@dataclass(frozen=True)
class Callout:
    title: str
    lines: Sequence[str]
    caution: bool = False


@dataclass(frozen=True)
class Facts:
    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Steps:
    title: str
    steps: Sequence[str]


@dataclass(frozen=True)
class Code:
    title: str
    text: str
    language: str
    folded: bool = False


@dataclass(frozen=True)
class Card:
    anchor: str
    title: str
    badge: str
    counted: bool
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Chart:
    """A picture of `table`, whose first column names the rows."""

    table: Grid
    says: str  # for a reader who can't see it

    def numbers(self, column: int) -> list[float]:
        cells = (row[column] for row in self.table.rows)
        return [cell if isinstance(cell, int | float) else 0 for cell in cells]


@dataclass(frozen=True)
class BillChart(Chart):
    """Each row is input, output and their sum."""

    tones: Sequence[Tone]
    money: Callable[[float], str]


@dataclass(frozen=True)
class Waterfall(Chart):
    """Each row is an amount and its share of list. Levels and reductions have their own tones."""

    tones: Sequence[Tone]
    is_level: Sequence[bool]

    def spans(self) -> list[tuple[float, float]]:
        """Where each bar starts and ends."""
        spans, level = [], 0.0
        for change, is_level in zip(self.numbers(1), self.is_level, strict=True):
            start = 0 if is_level else level
            level = start + change
            spans.append((start, level))
        return spans


@dataclass(frozen=True)
class TimeChart(Chart):
    """One line for each tone, from the columns after the first. The last column is the volume."""

    tones: Sequence[Tone]
    slots: Sequence[int]  # each row's period, counted from the first
    ticks: Sequence[tuple[int, str]]


@dataclass(frozen=True)
class Curve(Chart):
    """One line of shares for each tone, with a point for each row."""

    tones: Sequence[Tone]


@dataclass(frozen=True)
class Histogram(Chart):
    """Each row is a count and its share."""

    edges: Sequence[str]  # between the bars
    marks: Sequence[tuple[float, str]]  # at so many bars from the left


type Block = Text | Figures | Actions | Callout | Facts | Steps | Code | Card | Grid | Chart


@dataclass(frozen=True)
class Section:
    name: str  # one word: an anchor, and a sheet's name
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    period: str
    first_page: Section
    sections: Sequence[Section]
