"""Tokens and dollars, as every part of the result states them."""

from msgspec import Struct
from msgspec.structs import astuple

type Interval = tuple[float, float]


class Tokens(Struct):
    input_uncached: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    output: int = 0

    @property
    def input(self) -> int:
        return self.input_uncached + self.cache_read + self.cache_write


class InputUsd(Struct):
    list: float = 0.0
    automatic: float = 0.0
    actual: float = 0.0
    markers_only: float = 0.0
    achievable: float = 0.0
    ceiling: float = 0.0

    def less(self, usd: float) -> InputUsd:
        return InputUsd(*(price - usd for price in astuple(self)))


class Rdr(Struct):
    """Each price over list, of the calls with a price and cache counts; None without any."""

    automatic: float | None
    actual: float | None
    markers_only: float | None
    achievable: float | None
    ceiling: float | None


class Buckets(Struct):
    provider_automatic: float
    optimization: float
    unrealized: float


class Totals(Struct, kw_only=True):
    """The sums over some requests: a row of a breakdown, or a point in time."""

    name: str
    requests: int
    tokens: Tokens
    input_usd: InputUsd
    output_usd: float
    rdr: Rdr
    buckets_usd: Buckets
    fees_usd: float = 0.0  # searches and other server tools
    cache_unknown_usd: float = 0.0  # input with no cache counts: in each price, and in no rate
    assumed_usd: float = 0.0  # the part of that which has no logged cost, and is taken at list

    @property
    def rated_usd(self) -> InputUsd:
        """The prices that the rates come from."""
        return self.input_usd.less(self.cache_unknown_usd)

    @property
    def bill_usd(self) -> float:
        return self.input_usd.actual + self.output_usd + self.fees_usd
