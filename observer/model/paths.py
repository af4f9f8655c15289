"""Say where a block stood in its request.

An observation's `shape` lists the request's fields in block order, with spaces between. A bare name
is a field that is one block. `name=` starts a list; each element is its slots and then a comma.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from observer.model.observation import Api

WHOLE = "."  # the element itself
STRING = "s"  # content given as a plain string
PART = "c"
NO_BLOCK = "-"  # a part that only takes up an index, such as a cachePoint
TOOL_CALL = "t"
FUNCTION_CALL = "F"
REASONING_CONTENT = "r"
REASONING = "R"
REFUSAL = "n"
DECLARATION = "f"
SNAKE_DECLARATION = "d"

# Where in its element each slot is: in a field of its own, or in a list.
FIELDS = {
    STRING: "content",
    FUNCTION_CALL: "function_call",
    REASONING_CONTENT: "reasoning_content",
    REASONING: "reasoning",
    REFUSAL: "refusal",
}
_LISTS = {
    PART: "content",
    TOOL_CALL: "tool_calls",
    DECLARATION: "functionDeclarations",
    SNAKE_DECLARATION: "function_declarations",
}
_FOLLOWED_PART = re.compile(f"{PART}(?={PART})")


class Place(NamedTuple):
    field: str  # of the request, with dots between its levels
    element: int | None = None  # None where the field is one block
    slot: str = WHOLE
    key: str = ""  # the element's field that holds the block; empty for the whole element
    item: int | None = None  # where that field is a list

    def __str__(self) -> str:
        element, item = ("" if at is None else f"[{at}]" for at in (self.element, self.item))
        return f"{self.field}{element}{'.' * bool(self.key)}{self.key}{item}"


def block_path(api: str, shape: str, position: int) -> str:
    """Such as "tools[3]", "system" or "messages[2].content[1]"; "block 7" with no shape."""
    return str(next(islice(places(api, shape), max(position, 0), None), f"block {position}"))


def followed_parts(shape: str) -> list[int]:
    """The positions of the parts that another of the same message follows."""
    slots = "".join(it.partition("=")[2] if "=" in it else WHOLE for it in shape.split())
    slots = _FOLLOWED_PART.sub("!", slots.replace(NO_BLOCK, "")).replace(",", "")
    return [found.start() for found in re.finditer("!", slots)]


def places(api: str, shape: str) -> Iterator[Place]:
    """The place of each block in turn."""
    lists = {**_LISTS, PART: "parts"} if api == Api.GEMINI_GENERATE else _LISTS
    for field in shape.split():
        name, is_list, elements = field.partition("=")
        if not is_list:
            yield Place(name)
        for index, slots in enumerate(elements.split(",")):
            taken: Counter[str] = Counter()
            for slot in slots:
                if slot in lists:
                    yield Place(name, index, slot, lists[slot], taken[slot])
                elif slot != NO_BLOCK:
                    yield Place(name, index, slot, FIELDS.get(slot, ""))
                taken[PART if slot == NO_BLOCK else slot] += 1
