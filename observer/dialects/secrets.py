"""The credentials that a request's body carries, such as a remote tool server's token."""

import re
from functools import lru_cache
from typing import Any

_SECRET = re.compile(
    r"(?:authorization|authentication|headers|credentials|secrets?|api_?key(?:_?string)?"
    r"|(?:authorization|access|session|ad|auth)_?token|access_key(?:_id)?)$",
    re.IGNORECASE,
)
_is_secret = lru_cache(1024)(_SECRET.search)
# What is said, and schemas: their keys are the user's own words.
_DATA = frozenset(
    ("content", "parts", "arguments", "output", "result", "variables", "properties", "$defs")
)


def without_secrets(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(without_secrets, value))
    if not isinstance(value, dict):
        return value
    return {
        key: inner if key in _DATA else without_secrets(inner)
        for key, inner in value.items()
        if not (inner and _is_secret(key))
    }
