"""The levers' result. Money is US dollars, unknown is None; docs/levers.md has the method."""

from typing import Literal

from msgspec import Struct

from projections.context.result import Contents
from projections.result import SCHEMA_VERSION, Basis, Interval

type Status = Literal["ok", "included", "no_data", "no_price_card", "no_comparison", "no_cost_feed"]


class Coverage(Struct):
    covered: int  # those that have what the lever needs
    total: int
    unit: str  # "request", "search", "decision", "run" or "day"


class Row(Struct):
    """A part of a ledger's figure or, if not `counted`, something shown beside it."""

    name: str
    count: int
    usd: float | None
    counted: bool = True
    kind: str = ""  # of `subject`: "workload", "model", "label", "tool", "task class" or "mode"
    subject: str = ""  # captured text; no other field of a row, and no note, holds any


class Ledger(Struct, kw_only=True):
    title: str
    status: Status
    saving_usd: float | None = None  # realized plus projected, signed
    realized_usd: float | None = None  # already saved
    projected_usd: float | None = None  # could be saved on today's bill
    ci95: Interval | None = None  # of `saving_usd`
    in_headline: bool
    baseline: str
    formula: str
    basis: Basis
    coverage: Coverage
    tokens_avoided: int | None = None
    reference_model: str | None = None
    cheaper_model: str | None = None  # of the what-if rows
    rows: list[Row] = []
    notes: list[str] = []  # without a figure, the first says what is missing


class Step(Struct):
    name: str
    realized_usd: float
    projected_usd: float


class Figure(Struct, kw_only=True):
    saving_usd: float  # realized plus projected
    realized_usd: float
    projected_usd: float
    projected_ci95: Interval | None
    steps: list[Step]  # they add up to the figure


class Combined(Figure, kw_only=True):
    """The levers on traffic in turn, each on what the last left."""

    bill_usd: float  # input and output, as billed
    bill_after_usd: float  # with every projected step applied


class Levers(Struct, kw_only=True):
    schema_version: int = SCHEMA_VERSION
    levers: dict[str, Ledger]
    combined: Combined
    headline: Figure  # the combined steps, then the feed levers whose status is ok
    context: Contents
    notes: list[str]
