"""Edit a logged request: take it apart into its blocks, and build it again from placed ones."""

import json
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from observer import dialects
from observer.dialects.call import Call
from observer.dialects.endpoint import locate
from observer.dialects.layout import Layout
from observer.dialects.placing import Element, Part, Placed
from observer.dialects.writing import Writer
from observer.fingerprint.fingerprinter import Fingerprinter, can_be_cut
from observer.model.observation import Block, Kind, Observation, Role
from observer.model.paths import STRING, Place, places
from observer.model.values import Json, dig, listed

__all__ = ["LoggedRequest", "Part", "Placed", "can_split", "takes_setting"]

_threads = threading.local()


def takes_setting(api: str, path: str) -> bool:
    """Whether the API has this cache setting, such as "prompt_cache_options.mode"."""
    return path.partition(".")[0] in dialects.layout_of(api).settings


def can_split(api: str, role: Role, shape: str = "") -> bool:
    """False where text in this role can only be one string, with no marker inside."""
    return (
        role is not Role.TOOLS
        and role not in dialects.layout_of(api).of_shape(shape).single_strings
    )


class LoggedRequest:
    """`parts` has one part for each block of the call's observation, in the same order."""

    def __init__(self, api: str, provider: str, url: str, body: Json) -> None:
        endpoint = locate(url)
        dialect = dialects.editor_of(api, body)
        layout = dialect.LAYOUT.of(body, endpoint.model)
        body = _copy(body)
        layout.unmark(body)
        # While a call is read, its provider is known only if its URL names a host.
        seen = Observation(api=api, provider=provider if endpoint.host else "", started_at=0)
        dialect.read_request(
            Call(seen, _reader(), endpoint, "POST", {}, {}, _encoded(body), None, [])
        )
        self._take_apart(layout, body, places(dialect.API, seen.shape), seen.blocks)

    @classmethod
    def made_of(
        cls, layout: Layout, body: Json, where: Iterable[Place], blocks: Sequence[Block]
    ) -> LoggedRequest:
        """A request whose blocks are known already."""
        request = cls.__new__(cls)
        request._take_apart(layout, body, where, blocks)
        return request

    def _take_apart(
        self, layout: Layout, body: Json, where: Iterable[Place], blocks: Sequence[Block]
    ) -> None:
        self._layout, self._body = layout, body
        # In Chat Completions, a tool's result is a whole message.
        located = [
            (
                block,
                place._replace(key="")
                if (block.kind, place.slot) == (Kind.TOOL_RESULT, STRING)
                else place,
            )
            for block, place in zip(blocks, where, strict=True)
        ]
        held: dict[tuple[str, int | None], set[str]] = defaultdict(set)
        for _, place in located:
            held[place.field, place.element] |= {place.key} - {""}
        self._elements = {
            (name, index): Element(body, index, rank, self._list(name)[index], frozenset(keys))
            for rank, ((name, index), keys) in enumerate(held.items())
            if index is not None
        }
        self.parts = [self._part(block, place) for block, place in located]

    def _field(self, name: str) -> Any:
        return dig(self._layout.root(self._body), *name.split("."))

    def _list(self, name: str) -> list[Any]:
        return listed(self._field(name) or None)

    def _part(self, block: Block, place: Place) -> Part:
        element = None if place.element is None else self._elements[place.field, place.element]
        value = element.value if element else self._field(place.field)
        if place.key:
            value = value[place.key] if place.item is None else listed(value[place.key])[place.item]
        elif element and element.held:
            value = {key: inner for key, inner in value.items() if key not in element.held}
        text = block.text if block.text and can_be_cut(block.text) else ""
        return Part(text, block.role, block.kind, place, value, element)

    def rebuilt(
        self,
        placed: Sequence[Placed],
        marker_style: str = "",
        system_as_message: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> Json:
        """The request with these blocks and their markers, and with all that is not a block.

        `settings` maps dotted paths to values, where None deletes.
        """
        layout = self._layout
        writer = Writer(layout, marker_style or layout.marker_style, self._field(layout.messages))
        fields = writer.fields(writer.entries(placed), self.parts, system_as_message)
        body: Json = _copy(self._body)
        root = layout.root(body)
        for part in self.parts:
            if part.kind is not Kind.OPAQUE or part.element:
                fields.setdefault(part.place.field, [])
        for name, value in sorted(fields.items(), key=lambda each: bool(each[1])):
            if isinstance(value, list):
                value = self._with_the_rest(name, value)
            is_schema = any(
                part.kind is Kind.SCHEMA and part.place.field == name for part in self.parts
            )
            set_path(root, name if value or is_schema else name.partition(".")[0], value or None)
        for path, value in (settings or {}).items():
            set_path(root, path, value)
        copy: Json = _copy(body)
        return copy

    def _with_the_rest(self, name: str, written: list[tuple[Element | None, Any]]) -> list[Any]:
        """A list's new elements, and in their old places those that are no block."""
        own = self._field(name)
        names = [_tool_name(value) for _, value in written if name == self._layout.tools]
        for index, value in enumerate(own if isinstance(own, list) else []):
            if (name, index) in self._elements or _is_empty(value, self._layout.content):
                continue
            if _tool_name(value) in filter(None, names):  # it was deferred, and is now placed
                continue
            at = index
            if name == self._layout.messages:  # it stays ahead of the message that followed it
                later = (
                    n
                    for n, (it, _) in enumerate(written)
                    if it and it.request is self._body and it.index > index
                )
                at = next(later, len(written))
            written.insert(at, (None, value))
        return [value for _, value in written]


def _tool_name(tool: object) -> object:
    return dig(tool, "name") or dig(tool, "function", "name")


def _is_empty(element: object, content: str) -> bool:
    return (
        isinstance(element, dict)
        and not any(element[key] for key in element.keys() - {"role", "type"})
        and content in element
    )


def set_path(holder: Json, path: str, value: object) -> None:
    """Set a dotted path. None deletes it, and whatever that leaves empty."""
    name, _, rest = path.partition(".")
    if rest and not isinstance(holder.get(name), dict):
        if value is None:
            return
        holder[name] = {}
    if rest:
        set_path(holder[name], rest, value)
        value = holder[name] or None
    if value is None:
        holder.pop(name, None)
    else:
        holder[name] = value


def _copy(value: Json) -> Json:
    copy: Json = msgspec.to_builtins(value)
    return copy


def _encoded(body: Json) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:  # half of a surrogate pair
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")


def _reader() -> Fingerprinter:
    """It remembers the elements that it has read, as each turn repeats the ones before."""
    if not hasattr(_threads, "reader"):
        _threads.reader = Fingerprinter(b"", keep_text=True, whole_blocks=True)
    reader: Fingerprinter = _threads.reader
    return reader
