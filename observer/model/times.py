"""Times as logs and people write them. Without a zone, a time is in UTC."""

import re
from datetime import UTC, datetime

from observer.model.observation import SECOND

LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
EPOCH_NUMBER = re.compile(r"\d{9,19}(\.\d+)?")
ZONE_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[+-]\d)|\(.*\)$")
YEAR_FIRST = re.compile(r"\d{4}\D")


def to_seconds(written: str | float, name: str) -> float:
    """Unix seconds. The ValueError for a bad time calls it `name` and never quotes it."""
    if isinstance(written, str) and (
        ":" in (written := written.strip()) or not EPOCH_NUMBER.fullmatch(written)
    ):
        moment = _parse(written, name)
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    else:
        seconds = float(written)
        for _ in ("milliseconds", "microseconds", "nanoseconds"):
            if seconds > 10 * LATEST:
                seconds /= 1000
    if not 0 <= seconds < LATEST:
        raise ValueError(f"{name} is not between the years 1970 and 2200")
    return seconds


def to_microseconds(written: str | float, name: str) -> int:
    return round(to_seconds(written, name) * SECOND)


def _parse(written: str, name: str) -> datetime:
    try:
        return datetime.fromisoformat(written)
    except ValueError:
        return _parse_spelled(written, name)


def _parse_spelled(written: str, name: str) -> datetime:
    from dateutil import parser

    # dateutil reads "GMT+1" as POSIX does, an hour behind; JavaScript and people mean ahead.
    written = ZONE_BEFORE_OFFSET.sub(" ", written[:80])
    advice = "write it like 2026-12-01T08:00:00Z"
    try:
        # Two readings differ if the day and month can be swapped, or if a part is missing.
        one, other = (
            parser.parse(
                written,
                default=default,
                dayfirst=day_first and not YEAR_FIRST.match(written),
                tzinfos=_offset,
            )
            for default, day_first in ((datetime(2000, 1, 1), False), (datetime(2004, 3, 3), True))
        )
    except ValueError, ArithmeticError:
        raise ValueError(f"{name} is not a time; {advice}") from None
    if one != other:
        raise ValueError(f"{name} leaves its day, month or year in doubt; {advice}")
    return one


def _offset(zone: str | None, seconds: int | None) -> int:
    if zone and seconds is None:
        raise ValueError("a zone's abbreviation has several meanings")
    return seconds or 0
