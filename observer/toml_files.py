"""TOML files that people write by hand, with a one-line message for each mistake."""

import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from observer.errors import UserError, warn

if TYPE_CHECKING:
    from pydantic import ConfigDict, TypeAdapter
    from pydantic_core import ErrorDetails

# For the `__pydantic_config__` of a dataclass.
KNOWN_KEYS_ONLY: ConfigDict = {"extra": "forbid"}

_PLAINER = {
    "path_type": "expected a path in quotes",
    "tuple_type": "expected a list in square brackets",
    "dataclass_type": "expected keys and values",
    "missing": "it is missing",
}


def read_toml(
    path: Path, is_dispensable: Callable[[str], bool] = lambda _: False
) -> dict[str, Any]:
    """A line that is no TOML is left out, with a warning, if its key or table is dispensable."""
    import tomllib

    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
        while True:
            try:
                return tomllib.loads("\n".join(lines))
            except tomllib.TOMLDecodeError as error:
                key = _top_key(lines[: error.lineno])
                if not (key and is_dispensable(key)):
                    raise
                warn(f"Line {error.lineno} of {path} is not valid TOML, and is ignored.")
                lines[error.lineno - 1] = ""
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it again as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None


def _top_key(lines: list[str]) -> str:
    """The top-level key that the last line sets a value under; "" if it is no `key = value`."""
    if not (key := re.match(r"\s*([\w-]+)[^=]*=", lines[-1])):
        return ""
    tables = [found[1] for line in lines if (found := re.match(r"\s*\[+\s*([^].]*)", line))]
    return tables[-1].strip() if tables else key[1]


def validated[T](values: object, kind: type[T], where: str) -> T:
    """`kind` is a dataclass. pydantic is slow to import, so only what people wrote comes here."""
    from pydantic import ValidationError

    adapter = _adapter(cast("Any", kind))
    try:
        result: T = adapter.validate_python(values)
    except ValidationError as error:
        raise UserError(_in_words(error.errors(), adapter, where)) from None
    return result


def json_schema(kind: Any) -> dict[str, Any]:
    draft = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return draft | _adapter(kind).json_schema()


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    from pydantic import TypeAdapter

    return TypeAdapter(kind)


def _in_words(faults: list[ErrorDetails], adapter: TypeAdapter[Any], where: str) -> str:
    # A misspelt key explains the faults that follow from it.
    fault = min(faults, key=lambda each: each["type"] != "unexpected_keyword_argument")
    place, schema = list(fault["loc"]), adapter.json_schema()
    if len(place) > 1 and isinstance(place[1], int) and "properties" in _within(schema, place[:2]):
        where, place = f"{where}, [[{place[0]}]] {place[1] + 1}", place[2:]
    if fault["type"] == "unexpected_keyword_argument":
        names = _within(schema, fault["loc"][:-1])["properties"]
        meant = nearest(str(place[-1]), names)
        advice = f"did you mean `{meant}`?" if meant else f"the keys are {', '.join(names)}."
        return f"{where}: unknown key `{place[-1]}`; {advice}"
    says = _PLAINER.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
    key = ".".join(part for part in place if isinstance(part, str) and part not in ("str", "bool"))
    return f"{where}: {f'bad value for `{key}`: ' * bool(key)}{says[0].lower()}{says[1:]}."


def _within(whole: dict[str, Any], place: Iterable[int | str]) -> dict[str, Any]:
    """The part of a JSON Schema that describes the value at this place."""
    schema = whole
    for step in place:
        schema = schema["items"] if isinstance(step, int) else schema["properties"][step]
        schema = schema.get("anyOf", [schema])[0]
        if "$ref" in schema:
            schema = whole["$defs"][schema["$ref"].rpartition("/")[2]]
    return schema


def nearest(word: str, known: Iterable[str]) -> str:
    """The known word that this one is probably a misspelling of, or ""."""
    import difflib

    return "".join(difflib.get_close_matches(word, list(known), n=1, cutoff=0.75))
