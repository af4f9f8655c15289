"""Numbers, times and captured names as people read them, the same in every output."""

from datetime import UTC, datetime, timedelta

UNNAMED = "(none)"  # the row for calls without a team, a project, ...
NO_MODEL = "no model named"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def usd(amount: float | None) -> str:
    """Cents, or two significant digits for less than ten of them."""
    if amount is None:
        return "unknown"
    size = abs(amount)
    if size < 5e-7:
        return "$0.00"
    places = 0 if size >= 10_000 else 2 if size >= 0.1 else 3 if size >= 0.01 else 4
    return f"{'-' if amount < 0 else ''}${size:,.{places if size >= 1e-4 else 6}f}"


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def percent(share: float | None) -> str:
    """Whole percents, with a decimal near 0 and 100, where rounding would mislead."""
    if share is None:
        return "unknown"
    near_an_end = 0.0005 <= abs(share) < 0.095 or 0.0005 <= abs(share - 1) < 0.005
    return f"{share:.1%}" if near_an_end else f"{abs(share) if abs(share) < 0.005 else share:.0%}"


def against_list(rate: float) -> str:
    """The other way to say a rate: 0.31 is "a 69% discount"."""
    if abs(rate - 1) < 0.0005:
        return "no discount"
    size = percent(abs(1 - rate))
    article = "an" if size.startswith(("8", "11%", "18%")) else "a"
    return f"{article} {size} {'discount' if rate < 1 else 'premium'}"


def iso_time(microseconds: int, timespec: str = "milliseconds") -> str:
    moment = EPOCH + timedelta(microseconds=microseconds)
    return moment.isoformat(timespec=timespec).replace("+00:00", "Z")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def printable(text: str) -> str:
    """Captured text with nothing in it that a terminal would obey."""
    return "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in text)
