"""Take values of the expected kind out of JSON that anyone may have written."""

import re
from typing import Any

type Json = dict[str, Any]

MAX_TOKENS = 1 << 31

_is_identifier = re.compile(r"[\w.:/@+=~|\[\]()-]{1,200}(?: [\w.()-]{1,20}){0,3}").fullmatch


def identifier(value: object) -> str:
    """A name or an id. Anything that could be free text is dropped, so that it is never stored."""
    return value if isinstance(value, str) and _is_identifier(value) else ""


def count(value: object) -> int:
    """A number of tokens; 0 if it is missing or makes no sense."""
    if type(value) is int:
        return value if 0 < value < MAX_TOKENS else 0
    if not value:
        return 0
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) < 12:
        value = int(value)
    return int(value) if isinstance(value, (int, float)) and 0 < value < MAX_TOKENS else 0


class NotACount(ValueError):
    """A call with such an input count is unmeasured, not free."""


def input_count(value: object) -> int:
    if not (tokens := count(value)) and value not in (0, "0"):
        raise NotACount
    return tokens


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def listed(value: object) -> list[Any]:
    """A list as it is, nothing for null, and any other value as a list of one."""
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def dig(value: object, *keys: str) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first_of(headers: dict[str, str], names: tuple[str, ...]) -> str:
    """The value of the first of these headers that has one."""
    return next(filter(None, map(headers.get, names)), "")


def present(fields: Json) -> Json:
    """The fields that are not null."""
    return {name: value for name, value in fields.items() if value is not None}
