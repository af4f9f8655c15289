"""The prices that apply to each call."""

from dataclasses import dataclass
from typing import Any

from observer.model.traffic import Calls, Flags, Floats, Ints, Names

RATES = ("input", "read", "write", "write_long", "output")


def tokens_by_rate(calls: Calls) -> tuple[Ints, ...]:
    """The tokens that are billed at each of RATES."""
    long = calls.long_writes
    return calls.input_uncached, calls.cache_read, calls.cache_write - long, long, calls.output


@dataclass(frozen=True)
class Rates:
    """US dollars a token, one row a call, and 0 where the model has no price.

    A cache rate that the price list lacks equals `input`, so that it saves nothing.
    """

    priced: Flags
    input: Floats
    read: Floats
    write: Floats  # at the shortest TTL
    write_long: Floats  # at the longest TTL: 1 hour, or 12
    output: Floats
    storage_usd: Floats  # this call's share of an explicit cache's creation and storage
    fees_usd: Floats  # server tools, and what audio and image tokens cost beyond text
    unpriced_fees: Names  # the part of the call's `metered` that has no price
    cache_unknown: Flags  # its cache counts would change its cost, and none were logged
    from_log: Flags  # so its input rate is worked out from the cost that the log gives
    source: Names  # the price's source and date, and any override, fallback or discount

    @property
    def assumed(self) -> Flags:
        """With neither cache counts nor a logged cost, the call's input is taken at list."""
        return self.cache_unknown & ~self.from_log

    def of(self, rows: Ints | slice) -> Rates:
        def some(column: Any) -> Any:
            is_text = isinstance(column, Names)
            return Names(column.codes[rows], column.values) if is_text else column[rows]

        return Rates(**{name: some(column) for name, column in vars(self).items()})
