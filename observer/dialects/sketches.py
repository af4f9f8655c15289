"""A request before and after an edit, with placeholders for the text that was never kept."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any, NamedTuple

from observer import dialects
from observer.dialects.editing import LoggedRequest, set_path
from observer.dialects.layout import Layout
from observer.dialects.prompt import MARKER_STYLES
from observer.model.observation import Block, Kind, Role, Trait
from observer.model.paths import PART, STRING, WHOLE, Place, places
from observer.model.values import Json, dig

SKIPPED = "..."  # any number of a list's items
MOST_CHANGES = 4  # that are shown in one list

_ABSENT: Any = object()
_STEPS = [{"type": "user_input"}]  # where an API has several kinds of message, these are shown


class Stub(NamedTuple):
    role: Role
    kind: Kind
    name: str
    text: str  # a placeholder; for a tool, its description's, and on a second line its schema's
    traits: int = 0


def stand_in(api: str, shape: str, stubs: list[Stub], marker_style: str = "") -> LoggedRequest:
    """A request of this shape whose parts are the stubs. Where they don't fit it, a plain one."""
    layout = dialects.layout_of(api).of_shape(shape, marker_style)
    where = list(places(api, shape))
    if len(where) != len(stubs):
        where = list(_plain_places(layout, stubs))
    fields: Json = {}
    for at, (stub, place) in enumerate(zip(stubs, where, strict=True)):
        value = _value(layout, stub, place)
        if place.element is None:
            fields[place.field] = value
            continue
        elements = fields.setdefault(place.field, [])
        elements += [SKIPPED] * (place.element - len(elements))  # those that hold no block
        if len(elements) == place.element:
            elements.append(_envelope(layout, stub) if place.key else {})
        element = elements[place.element]
        if not place.key or (stub.kind, place.slot) == (Kind.TOOL_RESULT, STRING):
            element |= value
        elif place.item is None:
            element[place.key] = value
        else:
            where[at] = place._replace(item=len(element.setdefault(place.key, [])))
            element[place.key].append(value)
    body: Json = {}
    for field, value in fields.items():
        set_path(body, field, value)
    blocks = [Block(0, 0, it.role, it.kind, 0, text=it.text) for it in stubs]
    return LoggedRequest.made_of(layout, body, where, blocks)


def _plain_places(layout: Layout, stubs: list[Stub]) -> Iterator[Place]:
    taken: dict[str, int] = {}
    for stub in stubs:
        own = {Role.TOOLS: layout.tools, Role.SYSTEM: layout.system_list(layout.system)}.get(
            stub.role
        )
        field = own or layout.messages
        taken[field] = taken.get(field, -1) + 1
        yield (
            Place(field, taken[field])
            if own
            else Place(field, taken[field], PART, layout.content, 0)
        )


def _envelope(layout: Layout, stub: Stub) -> Json:
    if stub.role is Role.TOOLS:
        return {}
    role = Role.SYSTEM if stub.traits & Trait.SYSTEM_MESSAGE else stub.role
    transient = {"clear_at": "next_user_message"} if stub.traits & Trait.TRANSIENT else {}
    return (layout.message(role, _STEPS) or {}) | transient


def _value(layout: Layout, stub: Stub, place: Place) -> Any:
    if stub.kind is Kind.TOOL:
        description, _, schema = stub.text.partition("\n")
        return layout.tool(
            {"name": stub.name, "description": description, layout.tool_schema: schema}
        )
    if stub.kind is Kind.TOOL_USE:
        return layout.tool_call(stub.name, stub.text)
    if stub.kind is Kind.TOOL_RESULT:
        return layout.tool_result(stub.text)
    if place.element is None or (place.slot != WHOLE and place.item is None):
        return stub.text
    if stub.kind is Kind.THINKING:
        return layout.other_part("thinking", stub.text)
    if stub.kind is Kind.MEDIA:
        return layout.other_part("image" if stub.traits & Trait.IMAGE else "file", stub.text)
    return layout.text_part(stub.text, stub.role)


def abridged(before: Json, after: Json) -> tuple[Json, Json]:
    """Only what differs between two requests, and enough beside it to say where that is."""
    fields = {field for field in before | after if before.get(field) != after.get(field)}
    if fields.isdisjoint(before):  # a new setting is shown beside the conversation
        fields.update(list(before)[-1:])
    old, new = ({name: it[name] for name in it if name in fields} for it in (before, after))
    return _abridged(old, new)


def _abridged(old: Any, new: Any) -> tuple[Any, Any]:
    if isinstance(old, list) and isinstance(new, list):
        return _abridged_lists(old, new)
    if isinstance(old, dict) and isinstance(new, dict):
        pairs = {key: _abridged(old.get(key), new.get(key)) for key in old | new}
        return (
            {key: pairs[key][0] for key in old if old[key] != ""},
            {key: pairs[key][1] for key in new if new[key] != ""},
        )
    return _alone(old), _alone(new)


def _alone(value: Any) -> Any:
    """A value that has no counterpart."""
    if isinstance(value, dict):
        return {key: _alone(inner) for key, inner in value.items() if inner != ""}
    if not isinstance(value, list):
        return value
    if len(value) > MOST_CHANGES + 1:
        value = [*value[: MOST_CHANGES - 1], SKIPPED, *value[-2:]]
    return list(map(_alone, value))


def _abridged_lists(old: list[Any], new: list[Any]) -> tuple[list[Any], list[Any]]:
    pairs = _paired(old, new)
    changed = [at for at, (was, now) in enumerate(pairs) if was != now]
    if len(changed) > MOST_CHANGES:
        changed = [*changed[: MOST_CHANGES - 2], *changed[-2:]]
    shown = set(changed) or {len(pairs) - 1}
    for at in changed:
        if any(side is _ABSENT for side in pairs[at]):  # it is placed by its neighbour
            shown.add(at - 1 if at else 1)
    sides: tuple[list[Any], list[Any]] = [], []
    for at, pair in enumerate(pairs):
        values = _abridged(*pair) if at in shown else (SKIPPED, SKIPPED)
        for side, original, value in zip(sides, pair, values, strict=True):
            if original is not _ABSENT and not (value == SKIPPED and side[-1:] == [SKIPPED]):
                side.append(value)
    return sides


def _paired(old: list[Any], new: list[Any]) -> list[tuple[Any, Any]]:
    """Each item with its counterpart, which says the same or stands in its place."""
    was, now = ([json.dumps(list(_words(item))) for item in side] for side in (old, new))
    pairs: list[tuple[Any, Any]] = []
    if sorted(was) != sorted(now):
        for _, a, b, c, d in SequenceMatcher(None, was, now, autojunk=False).get_opcodes():
            pairs += zip_longest(old[a:b], new[c:d], fillvalue=_ABSENT)
    # Placeholders repeat, so pairing by position is often the one with fewer changes.
    in_place = list(zip_longest(old, new, fillvalue=_ABSENT))
    return min(filter(None, (in_place, pairs)), key=_changes, default=[])


def _changes(pairs: list[tuple[Any, Any]]) -> int:
    return sum((was != now) + (dig(was, "role") != dig(now, "role")) for was, now in pairs)


def _words(value: Any) -> Iterator[Any]:
    """What an item says, whatever its markers and whether or not its text is a plain string."""
    if isinstance(value, dict):
        value = [inner for key, inner in value.items() if key not in ("type", *MARKER_STYLES)]
    if isinstance(value, list):
        for inner in value:
            yield from _words(inner)
    else:
        yield value
