"""How an API lays out a request. Each dialect has a subclass that says what differs."""

from typing import Any

from observer.dialects.prompt import BREAKPOINT, CACHE_CONTROL, CACHE_POINT, MARKER_STYLES
from observer.model.observation import Role
from observer.model.values import Json, listed

_MARKERS: dict[str, Json] = {
    CACHE_CONTROL: {"type": "ephemeral"},
    CACHE_POINT: {"type": "default"},
    BREAKPOINT: {"mode": "explicit"},
}
# The fields inside which a marker can stand. Any other may hold the user's own data.
_HOLDERS = (
    *("system", "messages", "input", "toolConfig", "tools", "functions"),
    *("function", "custom", "toolSpec"),
    *("content", "tool_calls", "function_call", "output", "toolResult", "document", "source"),
)


def marker(style: str, ttl: str) -> Json:
    return {style: _MARKERS[style] | ({"ttl": ttl} if ttl else {})}


class Layout:
    tools = "tools"
    system = "system"  # empty where system text is a message
    instructions = ""  # a string that can stand in for the first system message
    messages = "messages"
    content = "content"  # of a message
    tool_schema = "parameters"
    roles: tuple[str, str, str] = ("system", "user", "assistant")

    takes_strings = True  # a message's content can be a plain string
    alternates = True  # messages in a row from one speaker are one turn
    single_strings: tuple[Role, ...] = ()  # roles whose text can only be one string
    marker_style = ""  # the API's own; empty where it has no markers
    settings: tuple[str, ...] = ()  # the top-level fields that steer its cache

    def of(self, body: Json, model: str) -> Layout:
        """The layout of one request, where an API carries several."""
        return self

    def of_shape(self, shape: str, marker_style: str = "") -> Layout:
        """The same, for a request of which only the shape was kept."""
        return self

    def root(self, body: Json) -> Json:
        """The object that holds the prompt's fields."""
        return body

    def system_list(self, field: str) -> str:
        """Where the parts go when a field's string becomes a list."""
        return field

    def text_part(self, text: str, role: Role) -> Json:
        return {"type": "text", "text": text}

    def message(self, role: Role, others: object) -> Json | None:
        """A new message's envelope, in the manner of the others. None if parts stand bare."""
        return {"role": self.roles[role - Role.SYSTEM]}

    def takes_more_text(self, role: Role) -> bool:
        """Whether text can be added to a message in this role."""
        return True

    def marked(self, part: Json, mark: Json) -> list[Any]:
        """The list items that stand for a part and its marker."""
        return [part | mark]

    def unmark(self, holder: Json, is_request: bool = True) -> None:
        """Remove the markers, in place."""
        for style in MARKER_STYLES:
            holder.pop(style, None)
        for field in _HOLDERS if is_request else _HOLDERS[3:]:
            if not isinstance(inner := holder.get(field), list | dict):
                continue
            if isinstance(inner, list):
                inner[:] = [item for item in inner if not _is_bare_marker(item)]
            for item in listed(inner):
                if isinstance(item, dict):
                    self.unmark(item, is_request=False)

    # Parts with placeholders for their text, from which sketches are made.

    def tool(self, definition: Json) -> Json:
        return definition

    def tool_call(self, name: str, arguments: str) -> Json:
        return {"type": "tool_use", "name": name, "input": arguments}

    def tool_result(self, text: str) -> Json:
        return {"type": "tool_result", "content": text}

    def other_part(self, kind: str, text: str) -> Json:
        return {"type": kind, kind: text}


def _is_bare_marker(item: object) -> bool:
    return isinstance(item, dict) and item.keys() == {CACHE_POINT}
