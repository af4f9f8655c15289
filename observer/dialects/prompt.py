"""Gather a request's blocks and markers in the provider's order."""

from collections.abc import Callable
from gc import get_referents
from itertools import starmap
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw
from msgspec.structs import force_setattr
from xxhash import xxh3_64_intdigest

from observer import limits
from observer.dialects.outline import Elements, raw_elements
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.limits import PastLimit
from observer.model.observation import Block, Kind, Marker, Observation, Role, Trait
from observer.model.paths import WHOLE
from observer.model.values import dig, identifier

CACHE_CONTROL = "cache_control"
CACHE_POINT = "cachePoint"
BREAKPOINT = "prompt_cache_breakpoint"
MARKER_STYLES = (CACHE_CONTROL, CACHE_POINT, BREAKPOINT)

# As plain numbers, since an enum's operators are slow.
NO_MARKER, SIGNED, SEALED = Trait.TAKES_NO_MARKER.value, Trait.SIGNED.value, Trait.SEALED.value
TRANSIENT, SYSTEM_MESSAGE = Trait.TRANSIENT.value, Trait.SYSTEM_MESSAGE.value
IMAGE, LOADS_A_TOOL = Trait.IMAGE.value, Trait.LOADS_A_TOOL.value

_MOST_NEW = 8  # elements that a turn adds; a list with more is looked up one by one
_BYTES_A_BLOCK = 40  # in a run
_has_no_marker = frozenset(MARKER_STYLES).isdisjoint
_decode = msgspec.json.Decoder().decode

type Mark = tuple[int, str, str]  # position, TTL and style


class Callee(NamedTuple):
    """What a tool call says about the result that answers it."""

    name: str = ""
    traits: int = 0


_NO_CALLS: dict[str, Callee] = {}


def described(block: Block, traits: int = 0, name: str = "") -> Block:
    """Note more about a block, in place: equal blocks are one object, and one stored row."""
    if traits:
        force_setattr(block, "traits", block.traits | traits)
    if name:
        force_setattr(block, "name", name)
    return block


class Element:
    """One element of a request's list: a message, a tool or a part of the system text."""

    __slots__ = (
        "blocks",
        "calls",
        "cites",
        "earlier",
        "fingerprinter",
        "marks",
        "slots",
        "wording",
    )

    def __init__(self, fingerprinter: Fingerprinter, earlier: dict[str, Callee]) -> None:
        self.fingerprinter = fingerprinter
        self.earlier = earlier  # the tool calls ahead of this element, by their ids
        self.calls: dict[str, Callee] = {}  # its own
        self.blocks: list[Block] = []
        self.slots = ""
        self.marks: list[Mark] = []
        self.cites = False
        self.wording = ""  # the last block, if it is user text

    def add(self, block: Block, slot: str = WHOLE) -> None:
        self.blocks.append(block)
        self.slots += slot
        self.wording = ""
        if len(self.blocks) > limits.MAX_BLOCKS:
            raise PastLimit("blocks")

    def add_text(self, text: str, role: Role, slot: str = WHOLE, speaker: str = "") -> None:
        block = self.fingerprinter.text(text, role, envelope=speaker)
        self.add(block if text and not text.isspace() else described(block, NO_MARKER), slot)
        if role is Role.USER:
            self.wording = text

    def describe(self, traits: int) -> None:
        """Give each of its blocks these traits."""
        for block in self.blocks:
            described(block, traits)

    def take_markers(self, holder: dict[str, Any], ahead: int = 0) -> None:
        """Move an object's markers to the latest block, or to the one that is `ahead` of it."""
        if _has_no_marker(holder):
            return
        for style in MARKER_STYLES:
            if style in holder and (marker := holder.pop(style)) is not None:
                position = len(self.blocks) - 1 + ahead
                self.marks.append((position, identifier(dig(marker, "ttl")), style))


class Span(msgspec.Struct, gc=False):
    """What is remembered of an element."""

    blocks: tuple[Block, ...]
    slots: str
    marks: tuple[Mark, ...]
    calls: dict[str, Callee] | None
    cites: bool
    has_wording: bool


type Reader = Callable[[Element, Any], None]


class Run(msgspec.Struct, gc=False):
    """The elements that a list starts with. The next turn takes it over, and adds its own."""

    opener: Reader | None  # for the next element, while the list is opening
    blocks: list[Block] = []
    slots: str = ""
    marks: list[Mark] = []
    calls: dict[str, Callee] = {}
    cites: bool = False


class Prompt:
    __slots__ = ("_shape", "_wording", "blocks", "cites", "fingerprinter", "marks")

    def __init__(self, fingerprinter: Fingerprinter) -> None:
        self.fingerprinter = fingerprinter
        self.blocks: list[Block] = []
        self.marks: list[Mark] = []
        self.cites = False  # a document has citations turned on
        self._wording = ""  # the last block, if it is user text
        self._shape = ""

    def add(self, field: str, block: Block) -> None:
        """Add a field that is one block."""
        self._shape += f" {field}"
        self.blocks.append(block)

    def add_text(self, field: str, text: str, role: Role) -> None:
        if text:
            self.add(field, self.fingerprinter.text(text, role))
            self._wording = text if role is Role.USER else ""

    def add_text_or_list(
        self,
        field: str,
        value: Elements,
        role: Role,
        read: Reader,
        read_opening: Reader | None = None,
        read_first: Reader | None = None,
    ) -> None:
        if isinstance(value, str):
            self.add_text(field, value, role)
        else:
            self.add_list(field, value, read, read_opening, read_first)

    def add_list(
        self,
        field: str,
        elements: Elements,
        read: Reader,
        read_opening: Reader | None = None,
        read_first: Reader | None = None,
    ) -> None:
        """Add a list, most of whose elements have been read before.

        `read_first` reads the first element, and `read_opening` all those up to and including the
        first that is not system text.
        """
        if not elements:
            return
        elements = raw_elements(elements)
        if len(elements) > limits.MAX_BLOCKS:
            raise PastLimit("blocks")
        self._shape += f" {field}="
        opener, calls = read_first or read_opening, _NO_CALLS
        if len(elements) > 1:
            run = self._run(elements[:-1], read, read_opening, opener)
            opener, calls = run.opener, run.calls
            self._append(run)
        self._wording = ""
        self._append(self._span(elements[-1], opener or read, calls, is_last=True))

    def _run(
        self, elements: list[Raw], read: Reader, read_opening: Reader | None, opener: Reader | None
    ) -> Run:
        memo = self.fingerprinter.memo
        runs: dict[int, Run] = memo.tables[read, read_opening, opener]
        written = b",".join(elements)
        if run := runs.get(digest := xxh3_64_intdigest(written)):
            return run
        known, start = len(elements), memoryview(written)
        while not run and known > max(len(elements) - _MOST_NEW, 1):
            known -= 1
            start = start[: -len(elements[known]) - 1]
            run = runs.pop(xxh3_64_intdigest(start), None)
        if not run:
            run, known = Run(opener), 0
        before, slots = len(run.blocks), [run.slots]
        for raw in elements[known:]:
            span = self._span(raw, run.opener or read, run.calls)
            _join(run, span)
            slots.append(span.slots)
            if span.calls:
                run.calls |= span.calls
            if run.opener:
                has_opened = span.blocks and span.blocks[-1].role > Role.SYSTEM
                run.opener = None if has_opened else read_opening
        run.slots = "".join(slots)
        memo.keep(runs, digest, run, _BYTES_A_BLOCK * (len(run.blocks) - before))
        return run

    def _span(
        self, raw: Raw, read: Reader, earlier: dict[str, Callee], is_last: bool = False
    ) -> Span:
        memo = self.fingerprinter.memo
        known: dict[int, Span] = memo.tables[read]
        span = known.get(digest := xxh3_64_intdigest(raw))
        if span and not (is_last and span.has_wording):
            return span
        value = _decode(raw)
        if len(raw) > 2 * limits.MAX_NESTING:
            _check_nesting(value)
        element = Element(self.fingerprinter, earlier)
        read(element, value)
        self._wording = element.wording
        span = Span(
            tuple(element.blocks),
            f"{element.slots},",
            tuple(element.marks),
            element.calls or None,
            element.cites,
            bool(element.wording),
        )
        memo.keep(known, digest, span, 8 * len(span.blocks))
        return span

    def _append(self, span: Span | Run) -> None:
        _join(self, span)
        self._shape += span.slots

    def mark_end(self, marker: object) -> None:
        """Resolve a top-level `cache_control` to the last block that can carry a marker."""
        if not isinstance(marker, dict):
            return
        for position in reversed(range(len(self.blocks))):
            block = self.blocks[position]
            is_empty = block.kind is Kind.TEXT and not block.size
            if not (is_empty or block.kind is Kind.THINKING or block.traits & TRANSIENT):
                self.marks.append((position, identifier(marker.get("ttl")), CACHE_CONTROL))
                return

    def finish(self, seen: Observation, native_style: str = "") -> None:
        """Put the prompt in its observation. Of several marker styles, the API's own one wins."""
        if len(self.blocks) > limits.MAX_BLOCKS:
            raise PastLimit("blocks")
        seen.blocks, seen.shape = self.blocks, self._shape[1:]
        if self._wording:
            self.fingerprinter.note_wording(seen, self._wording)
        if marks := [mark for mark in self.marks if mark[0] >= 0]:
            styles = [style for _, _, style in marks]
            seen.marker_style = native_style if native_style in styles else styles[0]
            ttls: dict[int, str] = {}
            for position, ttl, style in marks:
                if style == seen.marker_style:
                    ttls[position] = ttls.get(position) or ttl
            seen.markers = tuple(starmap(Marker, sorted(ttls.items())))


def _join(whole: Prompt | Run, part: Span | Run) -> None:
    for at, ttl, style in part.marks:
        whole.marks.append((len(whole.blocks) + at, ttl, style))
    whole.blocks += part.blocks
    whole.cites |= part.cites


def _check_nesting(value: Any) -> None:
    """`get_referents` gives what lists and objects hold, at C's speed."""
    level, depth = get_referents(*get_referents(*get_referents(value))), 3
    while level:
        if depth > limits.MAX_NESTING:
            raise PastLimit("nesting")
        level, depth = get_referents(*level), depth + 1
