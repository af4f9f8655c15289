"""Tell a request that states its own time of day, which one request is enough to show.

A fingerprint shows a clock only once it has ticked. The times read here stay in memory.
"""

import re
import time
from functools import lru_cache
from itertools import islice, takewhile
from operator import attrgetter
from typing import NamedTuple

from observer.fingerprint.memo import Memo
from observer.model.observation import CLOCK_LINES, SECOND, Block, Kind, Observation, Role

MOST_TIMES = 16  # in one block
EARLY_S, LATE_S = 30, 180  # how far a clock may be ahead of its request, and behind it
DAY_S, ZONE_STEP_S = 86_400, 900
WORTH_CACHING = 2000  # characters behind a clock, where the provider needs no marker
NEAR = 48  # characters

_ZONES = {
    round(hours * 3600) for hours in (*range(-11, 15), -3.5, -2.5, 3.5, 4.5, 5.5, 5.75, 9.5, 10.5)
}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|{_MONTH} +{_DAY}(?:,? \d{{4}})?|{_DAY} (?:of )?{_MONTH}(?:,? \d{{4}})?"
)
# It starts at the colon, because scanning for one character is quick.
_MINUTES = re.compile(
    r":(?<=\d:)([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)?(?!\d)(?:\s?([APap])\.?[Mm]\b\.?)?"
)
_UNIX = re.compile(r"1(?<![\d.]1)\d{9}(?=(?:\d{3})*(?!\d))")  # in seconds, or thousandths of them
_HOUR = re.compile(r"(?<![\d+])([01]?\d|2[0-3])$")
_DATE_AHEAD = re.compile(rf"({_DATE})(?:T|[ ,|@(-]+(?:(?:at|time:?) )?)$", re.IGNORECASE)
_DATE_BEHIND = re.compile(
    rf"[ ,(]+(?:[A-Z]{{2,4}},? )??(?:on )?(?:\w+day,? )?({_DATE})", re.IGNORECASE
)
_MEANS_NOW = re.compile(
    r"(?:\bnow|\bcurrent(?:ly|[ _](?:\w+[ _]){0,2}(?:date)?time)|\b(?:the|local) time is|\bit is"
    r"|^\W*time)\W*(?:is\W*)?(?:\w+day\W*)?$",
    re.IGNORECASE,
)
_role = attrgetter("role")


class Stated(NamedTuple):
    line: int
    behind: int  # characters of its block
    second: int  # of the day
    date: str  # as written beside it
    is_unix: bool = False  # then `second` counts from 1970


def times_in(text: str) -> tuple[Stated, ...]:
    """The times that could be the present one. An opening hour has no date or "now" beside it."""
    if ":" not in text and not _UNIX.search(text):
        return ()
    found = []
    for minutes in islice(_MINUTES.finditer(text), MOST_TIMES):
        at = minutes.start()
        ahead = text[max(at - NEAR, 0) : at].rpartition("\n")[2]
        if not (hour := _HOUR.search(ahead)):
            continue
        ahead, (minute, second, half) = ahead[: hour.start()], minutes.groups()
        date = _DATE_AHEAD.search(ahead) or _DATE_BEHIND.match(text, minutes.end())
        if date or _MEANS_NOW.search(ahead):
            hours = int(hour[1]) % 12 + 12 * (half in "Pp") if half else int(hour[1])
            of_day = hours * 3600 + int(minute) * 60 + int(second or 0)
            line = text.count("\n", 0, at) + 1
            found.append(Stated(line, len(text) - at, of_day, date[1] if date else ""))
    for unix in islice(_UNIX.finditer(text), MOST_TIMES):
        at = unix.start()
        found.append(Stated(text.count("\n", 0, at) + 1, len(text) - at, int(unix[0]), "", True))
    return tuple(found)


def note_times(memo: Memo, block: Block, text: str) -> None:
    if block.kind <= Kind.TOOL and block.role != Role.ASSISTANT and (times := times_in(text)):
        memo.keep(memo.tables[Stated], block.hash, times)


def own_clock(seen: Observation, memo: Memo) -> int:
    """For `Observation.clock_at`."""
    times: dict[int, tuple[Stated, ...]] = memo.tables[Stated]
    if not times:
        return 0
    blocks, assistant = seen.blocks, Role.ASSISTANT
    marked = seen.markers[-1].position if seen.markers else -1
    for position, block in enumerate(blocks[: marked + 1] if seen.markers else blocks):
        if block.role is assistant:
            break
        if block.hash not in times:
            continue
        rest = blocks[position + 1 :]
        # A time in a message stays true in the history. One in a block for all to share doesn't.
        if block.role == Role.USER and (
            not 0 <= marked < len(blocks) - 1 or assistant in map(_role, rest)
        ):
            break
        head = sum(it.size for it in takewhile(lambda it: it.role <= Role.SYSTEM, rest))
        for stated in times[block.hash]:
            matters = marked >= 0 or stated.behind + head >= WORTH_CACHING
            if matters and _is_now(stated, seen.started_at // SECOND):
                return position * CLOCK_LINES + min(stated.line, CLOCK_LINES - 1)
    return 0


def _is_now(stated: Stated, now: int) -> bool:
    """In some time zone, since the app's is unknown."""
    if stated.is_unix:
        return -EARLY_S <= now - stated.second <= LATE_S
    if (now - stated.second + EARLY_S) % ZONE_STEP_S > EARLY_S + LATE_S:
        return False
    midnight = now // DAY_S * DAY_S
    for day in (midnight - DAY_S, midnight, midnight + DAY_S):
        zone = (day + stated.second - now + LATE_S) // ZONE_STEP_S * ZONE_STEP_S
        if zone in _ZONES and _is_day(stated.date, day):
            return True
    return False


@lru_cache(maxsize=64)
def _is_day(written: str, midnight: int) -> bool:
    """Whichever way round its day and month are."""
    day = time.gmtime(midnight)
    numbers = [int(it) for it in re.findall(r"\d+", written)]
    numbers += [n for n, name in enumerate(_MONTHS, 1) if name in written.lower()]
    return not written or sorted(numbers) in (sorted(day[:3]), sorted(day[1:3]))
