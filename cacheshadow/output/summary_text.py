"""The summary as text."""

from collections.abc import Callable

import click

from cacheshadow.output.plain_text import width, wrapped_lines
from cacheshadow.output.terminal import bold
from projections.explain import life_words, phrases
from projections.explain.token_phrases import cached_shares
from projections.result import Projection, Totals, Workload
from projections.words import counted, percent, printable, usd

SCREEN_LINES = 23
MOST_NOTE_LINES = 6
WORKLOAD_COLUMNS = {"Requests": 10, "Pays": 6, "Could": 7, "Saving": 11}  # and their widths
COMPUTED_COLUMNS = {"Requests": 10, "Cached": 8, "Could": 7, "Saves tokens": 15}
BREAKDOWN_COLUMNS = {"Requests": 10, "Spend": 11} | WORKLOAD_COLUMNS


def headline(projection: Projection) -> list[str]:
    lines = [line for sentence in phrases.headline(projection) for line in wrapped_lines(sentence)]
    return bold(lines) + wrapped_lines(phrases.certainty(projection))


def fact_lines(facts: phrases.Facts) -> list[str]:
    return [
        line for name, text in facts for line in wrapped_lines(text, " " * 10, first=f"{name:10}")
    ]


def _row(name: str, cells: dict[str, str], columns: dict[str, int]) -> str:
    room = width() - sum(columns.values())
    name = printable(name)
    name = name if len(name) <= room else name[: room - 3] + "..."
    return name.ljust(room) + "".join(cells[title].rjust(size) for title, size in columns.items())


def _heading(name: str, columns: dict[str, int] = WORKLOAD_COLUMNS) -> str:
    return click.style(_row(name, {title: title for title in columns}, columns), underline=True)


def _totals_row(totals: Totals, columns: dict[str, int] = WORKLOAD_COLUMNS) -> str:
    cells = {
        "Spend": "~" * phrases.is_assumed(totals) + usd(totals.bill_usd),
        "Pays": percent(totals.rdr.actual),
        "Could": percent(totals.rdr.achievable),
        "Saving": usd(totals.buckets_usd.unrealized),
    }
    if totals.rdr.actual is None:
        cells = dict.fromkeys(cells, "-") | {"Spend": cells["Spend"] if totals.bill_usd else "-"}
    return _row(totals.name, cells | {"Requests": f"{totals.requests:,}"}, columns)


def _computed_row(workload: Workload) -> str:
    cells = dict.fromkeys(COMPUTED_COLUMNS, "-") | {"Requests": f"{workload.totals.requests:,}"}
    if computed := workload.computed:
        cells["Cached"], cells["Could"] = map(percent, cached_shares(computed))
        cells["Saves tokens"] = f"{computed.saving_tokens:,}"
    return _row(workload.name, cells, COMPUTED_COLUMNS)


def _workload_lines(projection: Projection, room: int, summary: str, in_tokens: bool) -> list[str]:
    workloads = projection.workloads
    placed = (it for it in reversed(projection.findings) if it.source_lines)
    places = {it.workload: f"{life_words.source_place(it)}: " for it in placed}
    row = _computed_row if in_tokens else lambda each: _totals_row(each.totals)
    for plan_lines in (3, 2, 1):
        blocks = [
            [
                row(each),
                *wrapped_lines(
                    places.get(each.name, "") + phrases.plan_words(each), "  ", plan_lines
                ),
            ]
            for each in workloads[:room]
        ]
        if sum(map(len, blocks[:5])) <= room:
            break
    lines: list[str] = []
    for shown, block in enumerate(blocks):
        if shown and len(lines) + len(block) + (shown + 1 < len(workloads)) > room:
            return [
                *lines,
                printable(f"and {len(workloads) - shown:,} more: {summary} --by workload"),
            ]
        lines += block
    return lines


def summary_lines(
    projection: Projection,
    command_line: Callable[[str], str],
    by: tuple[str, ...] = (),
    height: int = SCREEN_LINES,
) -> list[str]:
    """One screen, unless a breakdown is asked for. `command_line` spells the commands it offers."""
    summary, findings = command_line("summary"), command_line("findings")
    notes = [line for note in projection.notes for line in wrapped_lines(note)]
    if not projection.requests.total:
        return headline(projection) + notes
    facts = [
        *life_words.news(projection),
        ("Traffic", phrases.traffic_words(projection)),
        *phrases.money_facts(projection),
        *phrases.replay_facts(projection),
    ]
    lines = [*headline(projection), "", *fact_lines(facts)]
    found = sum(it.status != "fixed" for it in projection.findings)
    onward = [printable(f"{counted(found, 'finding')}, with edits: {findings}")] * bool(found)
    if not found and any(workload.tools for workload in projection.workloads):
        onward = [printable(f"What its tools and their results cost: {command_line('context')}")]
    if by:
        for name in by:
            lines += [
                "",
                _heading(name.capitalize(), BREAKDOWN_COLUMNS),
                *(_totals_row(row, BREAKDOWN_COLUMNS) for row in projection.breakdowns[name]),
            ]
        return lines + [""] * bool(notes + onward) + notes + onward
    if len(notes) > MOST_NOTE_LINES:
        notes = [*notes[: MOST_NOTE_LINES - 1], printable(f"... and more, in {summary} --by model")]
    notes += onward
    room = max(height - len(lines) - len(notes) - 2 - bool(notes), 3)
    in_tokens = bool(projection.computed) and not (
        projection.input_usd.list or projection.subscription
    )
    lines += [
        "",
        _heading("Workload and plan", COMPUTED_COLUMNS if in_tokens else WORKLOAD_COLUMNS),
        *_workload_lines(projection, room, summary, in_tokens),
    ]
    return lines + [""] * bool(notes) + notes
