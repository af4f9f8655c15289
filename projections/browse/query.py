"""What can be asked of `projections.browse.requests`, and its answers. It loads no numpy."""

import re

from msgspec import Struct

from observer.errors import UserError
from projections.result import BREAKDOWNS, Hit, Receipt
from projections.words import UNNAMED

NAMED = ("hit", "cause", *BREAKDOWNS)
FIELDS = (*NAMED, "id", "conversation")
SORTS = ("time", "cost", "unrealized", "tokens", "read", *NAMED)

_TERM = re.compile(r'(-)?(?:([A-Za-z]+)([:=]))?(?:"((?:[^"]|"")*)"?|(\S*))')


class Term(Struct, frozen=True):
    """One condition. With no field, the text may be in any."""

    field: str
    text: str
    exact: bool = True  # else a part of the value, in any letter case
    negated: bool = False

    def __post_init__(self) -> None:
        if self.field and self.field not in FIELDS:
            raise UserError(f"No field is called {self.field}. Use one of {', '.join(FIELDS)}.")

    def __str__(self) -> str:
        text = self.text
        if not re.fullmatch(r"\w[\w.-]*", text):
            text = '"' + text.replace('"', '""') + '"'
        return "-" * self.negated + f"{self.field}{':='[self.exact]}" * bool(self.field) + text

    def matches(self, values: list[str]) -> list[bool]:
        if self.exact:
            return [self.text in (value, value or UNNAMED) for value in values]
        text = self.text.lower()
        return [text in value.lower() for value in values]

    def number(self) -> int:
        return int(self.text) if re.fullmatch(r"[0-9]{1,20}", self.text) else -1


class Query(Struct, frozen=True):
    """Requests that meet every term. Ties are in time order."""

    terms: tuple[Term, ...] = ()
    sort: str = "time"
    descending: bool = True

    def __post_init__(self) -> None:
        if self.sort not in SORTS:
            raise UserError(f"Can't sort by {self.sort}. Use one of {', '.join(SORTS)}.")


def parse_terms(text: str) -> tuple[Term, ...]:
    """Read `haiku cause:marker -hit=hit label="two words"`.

    A word that only looks like a condition, such as `ft:gpt-4o`, is searched for as it is.
    """
    terms = []
    for match in _TERM.finditer(text):
        minus, name, sign, quoted, bare = match.groups("")
        field, value = name.lower(), quoted.replace('""', '"') + bare
        if field not in FIELDS:
            field, sign, value = "", "", name + sign + value
        if value:
            terms.append(Term(field, value, sign == "=", bool(minus)))
    return tuple(terms)


class Row(Struct, kw_only=True):
    """A request in brief. Money is None, and tokens are 0, where they are unknown."""

    call: int  # the same in every analysis of one source
    conversation: int  # its session, else the conversation that it was linked into
    id: str
    started_at: str
    workload: str
    model: str
    session: str
    hit: Hit
    cause: str
    failed: bool
    measured: bool
    cache_read: int
    cache_write: int
    input_uncached: int
    actual_usd: float | None
    unrealized_usd: float | None

    def timeline(self) -> Query:
        """Its session's requests, oldest first."""
        return Query((Term("conversation", str(self.conversation)),), descending=False)


class Page(Struct):
    total: int
    offset: int
    rows: list[Row]
    hits: dict[str, int]  # of all the results


class Comparison(Struct):
    """A request, and the earlier one that it matched or should have, if that is in the window."""

    row: Row
    receipt: Receipt
    earlier_row: Row | None
    earlier: Receipt | None
    meaning: str  # of the receipt's cause
