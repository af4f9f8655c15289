"""The text that a rewrite moves, as `move_text` steps."""

from collections import Counter, defaultdict
from itertools import groupby
from typing import Literal, NamedTuple

from msgspec.structs import replace

from observer.model.observation import Kind, Looks, Role
from projections.advice import MoveText, Span
from projections.prompts.places import Locator
from projections.repairs.draft import Place
from projections.repairs.rewrite import ROLE_NAMES, Segment
from projections.words import counted

MOST_MOVES = 64
WORDED_SPANS = 3
ONLY_A_STAMP = 60  # characters; a longer line holds more than its time or id

type LooksName = Literal["text", "time", "id", "number"]
LOOKS: dict[int, LooksName] = {
    Looks.TIME: "time",
    Looks.ID: "id",
    Looks.NUMBER: "number",
    Looks.TEXT: "text",
}
SPAN_WORDS = {
    "time": "the time",
    "id": "the id",
    "number": "the changing number",
    "text": "the changing text",
}


class _Reading(NamedTuple):
    """What one request moves out of one block."""

    block: Segment  # any of its segments
    spans: list[Span]
    words: list[str]  # for each span
    lines: int
    chars: int
    after: Segment | None
    is_whole: bool


def moves_in(requests: dict[int, list[Segment]], locator: Locator) -> list[MoveText]:
    """`requests` are examples of one workload, by their calls."""
    readings: dict[tuple[str, int], list[_Reading]] = defaultdict(list)
    ((usual, _),) = Counter(map(system_blocks, requests.values())).most_common(1)
    for call, request in requests.items():
        by_block: dict[int, list[Segment]] = defaultdict(list)
        for segment in request:
            if segment.call == call and segment.position >= 0 and segment.kind != Kind.SCHEMA:
                by_block[segment.position].append(segment)
        for position, segments in sorted(by_block.items()):
            if reading := _read(segments, request):
                name = segments[0].name
                # One path means different things in requests with different system blocks.
                layout = usual if name else system_blocks(request)
                readings[name or locator.path_of(call, position), layout].append(reading)
    steps: list[MoveText] = []
    for key in sorted(readings, key=lambda it: it[1] != usual)[:MOST_MOVES]:
        step = _step(readings[key], locator)
        only = f" (in requests with {counted(key[1], 'system block')})" * (key[1] != usual)
        steps.append(replace(step, says=step.says + only))
    return steps


def system_blocks(request: list[Segment]) -> int:
    """As it was sent."""
    return len({(it.call, it.position) for it in request if it.sent_role == Role.SYSTEM})


def moved_blocks(segments: list[Segment]) -> list[tuple[int, int]]:
    """The new blocks that one block's text goes into, in order."""
    return list(dict.fromkeys((each.place, each.part) for each in segments if each.place))


def span_words(segments: list[Segment]) -> tuple[LooksName, str]:
    looks = LOOKS[next(it for it in LOOKS if any(each.looks == it for each in segments))]
    is_more = (
        any(each.has_words for each in segments) or sum(it.chars for it in segments) > ONLY_A_STAMP
    )
    if looks in ("time", "id") and is_more:
        return looks, f"the changing text with {SPAN_WORDS[looks]}"
    return looks, SPAN_WORDS["text" if is_more else looks]


def _read(segments: list[Segment], request: list[Segment]) -> _Reading | None:
    blocks, block = moved_blocks(segments), segments[0]
    own = [it for it in segments if (it.text_call, it.text_position) == (it.call, it.position)]
    # Where a repair drops text, brings in more or edits a later message, its own step says how.
    own = [it for it in own if it.in_opening]
    if not blocks or sum(each.chars for each in own) != block.sent_chars:
        return None
    spans, words = [], []
    in_order = sorted(own, key=lambda it: it.char_at)
    for (place, part), grouped in groupby(in_order, lambda it: (it.place, it.part)):
        run = list(grouped)
        if place == Place.STAYS:
            continue
        first, last, (looks, said) = run[0], run[-1], span_words(run)
        behind = block.sent_chars - last.char_at - last.chars
        spans.append(
            Span(
                first_line=1 + first.line_at,
                last_line=1 + last.line_at + last.breaks - (last.ends_line and behind > 0),
                whole_lines=first.starts_line and (last.ends_line or not behind),
                chars_before=first.char_at,
                chars_after=behind,
                looks=looks,
                to="end" if place == Place.END else "after_head",
                block=[it for it in blocks if it[0] == place].index((place, part)),
            )
        )
        words.append(said)
    at = next((n for n, it in enumerate(request) if it in segments and it.place == Place.BEHIND), 0)
    after = next((it for it in reversed(request[:at]) if it.place == Place.STAYS), None)
    is_whole = len(spans) == 1 and not spans[0].chars_before + spans[0].chars_after
    reading = _Reading(block, spans, words, block.sent_lines, block.sent_chars, after, is_whole)
    return _in_description(reading) if block.kind == Kind.TOOL else reading


def _in_description(tool: _Reading) -> _Reading:
    """A tool's block is a line for its name, then its description, then a line for the rest.

    A span in that last line is left on line 0.
    """
    ahead, behind = len(tool.block.name) + 1, tool.block.last_line_chars + 1
    spans = [
        replace(span, first_line=0, last_line=0, chars_before=0, chars_after=0)
        if span.first_line == tool.lines
        else replace(
            span,
            first_line=span.first_line - 1,
            last_line=min(span.last_line - 1, tool.lines - 2),
            chars_before=span.chars_before - ahead,
            chars_after=max(span.chars_after - behind, 0),
        )
        for span in tool.spans
    ]
    return tool._replace(spans=spans, lines=tool.lines - 2, chars=tool.chars - ahead - behind)


def _agreed(readings: list[_Reading]) -> _Reading:
    """The usual spans, with each line counted from whichever end keeps it the same."""
    # In a first turn, the end of the request is also the place behind the rest.
    readings = [it for it in readings if any(span.to == "end" for span in it.spans)] or readings
    ((count, _),) = Counter(len(reading.spans) for reading in readings).most_common(1)
    alike = [reading for reading in readings if len(reading.spans) == count]
    agreed = []
    for index, span in enumerate(alike[0].spans):
        twins, lines = [reading.spans[index] for reading in alike], []
        for edge in ("first_line", "last_line"):
            forward = [getattr(twin, edge) for twin in twins]
            backward = [line - it.lines - 1 for line, it in zip(forward, alike, strict=True)]
            is_open = edge == "last_line" and not span.chars_after
            is_open &= any(twin.first_line < twin.last_line for twin in twins)
            from_end = is_open or len(set(backward)) < len(set(forward))
            lines.append(backward[0] if from_end else forward[0])
        whole_lines = all(twin.whole_lines for twin in twins)
        agreed.append(
            replace(span, first_line=lines[0], last_line=lines[1], whole_lines=whole_lines)
        )
    return alike[0]._replace(spans=agreed)


def _step(readings: list[_Reading], locator: Locator) -> MoveText:
    block, spans, words, _, chars, anchor, is_whole = _agreed(readings)
    path, calls = locator.path_of(block.call, block.position), locator.calls
    after = locator.path_of(anchor.call, anchor.position) if anchor else ""
    tool = block.name if block.kind == Kind.TOOL else ""
    place = f"the description of tool {tool}" if tool else path

    def position(span: Span) -> str:
        if not span.first_line:
            return f"in the schema of tool {tool}"
        return f"{'on' if span.whole_lines else 'within'} {_lines(span)} of {place}"

    def destination(span: Span) -> str:
        if span.to == "end":
            return "to the end of the request"
        return f"to a block of its own behind {'the rest' if after == path else after}"

    step = MoveText(
        says="",
        path=path,
        role=ROLE_NAMES[block.sent_role],
        after=after,
        after_role=ROLE_NAMES[min(anchor.role, Role.ASSISTANT)] if anchor else "",
        example=calls.response_id[block.call] or calls.request_id[block.call],
        chars=chars,
    )
    first = spans[0]
    if is_whole and not tool:
        says = f"move {place} " + (
            "to the end of the request" if first.to == "end" else f"behind {after}"
        )
        return replace(step, to=first.to, looks=first.looks, says=says)
    parts = [
        f"{said} {position(it)} {destination(it)}"
        for it, said in zip(spans[:WORDED_SPANS], words, strict=False)
    ]
    says = f"move {', and '.join(parts)}"
    says += f", and {len(spans) - WORDED_SPANS} more spans likewise" * (len(spans) > WORDED_SPANS)
    if len(spans) == 1 and after == path and first.to == "after_head" and not first.chars_after:
        where = "before" if first.whole_lines else "within"
        says = f"split {place} {where} {_line(first.first_line)}, where the changing text starts"
    return replace(step, tool=tool, spans=spans, says=says)


def _line(number: int) -> str:
    if number > 0:
        return f"line {number}"
    return "the last line" if number == -1 else f"line {-number} from the end"


def _lines(span: Span) -> str:
    if span.first_line == span.last_line:
        return _line(span.first_line)
    if min(span.first_line, span.last_line) > 0:
        return f"lines {span.first_line} to {span.last_line}"
    if span.last_line < -1 < span.first_line:
        kept = counted(-span.last_line - 1, "line")
        return f"the lines from line {span.first_line} down to the last {kept}"
    return f"{_line(span.first_line)} through {_line(span.last_line)}"
