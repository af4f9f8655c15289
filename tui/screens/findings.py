"""Findings: the ranked table, and each one's evidence and edit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from rich.console import Console, ConsoleOptions, Group, RenderableType
from rich.highlighter import JSONHighlighter
from rich.padding import Padding
from rich.syntax import Syntax
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Static

from projections.browse.query import Term
from projections.capacity.words import short
from projections.explain import life_words, phrases
from projections.result import Finding
from projections.words import counted, usd
from tui.backend.feed import Result
from tui.screens.base import Detail, Pane, Preview, Reader, shell
from tui.widgets.table import Column, LazyTable, ListTable
from tui.widgets.text import facts, lines, plain

UNCOUNTED = {
    "not_enough_evidence": "unproven",
    "diagnosis": "no fix",
    "what_if": "what-if",
    "fixed": "fixed",
}
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
COPY = Binding("c", "copy", "Copy edit", id="finding.copy")


def _saving(finding: Finding) -> Text:
    if finding.status == "counted" and not finding.saving_usd:
        return plain(f"{short(finding.saving_tokens)} tok", "bold green")
    if finding.status == "counted":
        return plain(usd(finding.saving_usd), "bold red" if finding.regressed_at else "bold green")
    return plain(UNCOUNTED[finding.status], "dim")


def _worth(finding: Finding) -> tuple[float, float]:
    return finding.saving_usd, finding.potential_usd or 0


COLUMNS: list[Column[Finding]] = [
    Column("Saving", 10, _saving, _worth, right=True),
    Column("Cause", 20, lambda it: it.what_if or it.cause, lambda it: it.what_if or it.cause),
    Column(
        "Where", 26, lambda it: life_words.source_place(it) or phrases.finding_place(it), grows=1
    ),
    Column("Workload", 12, lambda it: it.workload, lambda it: it.workload, grows=4),
    Column("Requests", 9, lambda it: f"{it.requests:,}", lambda it: it.requests, True, needs=100),
    Column("Fix", 20, lambda it: it.fix, grows=6, needs=130),
]


def steps(finding: Finding) -> list[str]:
    return life_words.numbered_steps(finding) or [finding.fix]


def edit_text(finding: Finding) -> str:
    """Enough to paste into a ticket, or to hand to a coding agent."""
    parts = [f"{finding.workload}: {phrases.finding_title(finding)}", finding.why]
    parts += [f"Where: {phrases.finding_where(finding)}"] * bool(finding.where)
    parts += [f"Source: {life_words.source_words(finding)}"] * bool(finding.source)
    parts += ["Fix:", *steps(finding)]
    if recipe := finding.recipe:
        parts += [f"With {recipe.title}:", *recipe.code.splitlines(), *recipe.notes]
    for name, fragment in (("Before:", finding.before), ("After:", finding.after)):
        parts += [name, *phrases.json_lines(fragment, 88)] * bool(fragment)
    return lines(parts).plain + "\n"


@dataclass
class Fragment:
    value: object

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[Text]:
        yield JSONHighlighter()(lines(phrases.json_lines(self.value, options.max_width)))


def _block(name: str, body: RenderableType) -> RenderableType:
    return Group("", plain(name, "bold"), Padding(body, (0, 0, 0, 2)))


def finding_view(finding: Finding) -> RenderableType:
    """What broke and how to mend it come first, since a small screen shows little else."""
    verdict: list[tuple[str, str | Text]] = [
        ("Where", plain(phrases.finding_where(finding), "bold red")),
        ("Source", life_words.source_words(finding)),
        *(fact for fact in life_words.life_facts(finding) if fact[0] != "Seen"),
        ("Why", finding.why),
        ("Fix", lines(steps(finding), "green")),
    ]
    needed = finding.requests_needed
    evidence = [
        f"{counted(finding.requests, 'request')} of {phrases.finding_workloads(finding)}",
        *filter(None, [life_words.seen_words(finding)]),
        *map(phrases.gate_words, finding.gates),
        *([f"needs about {counted(needed, 'more request')}"] if needed else []),
    ]
    parts: list[RenderableType] = [
        plain(phrases.finding_title(finding), "bold"),
        "",
        facts(verdict),
    ]
    if quoted := life_words.quoted_source(finding):
        parts.append(_block(life_words.source_place(finding), lines(quoted)))
    if recipe := finding.recipe:
        code = Syntax(
            recipe.code, recipe.language, theme="ansi_dark", word_wrap=True, background_color=""
        )
        body = Group(code, "", lines(recipe.notes)) if recipe.code else lines(recipe.notes)
        parts.append(_block(f"With {recipe.title}", body))
    if finding.diff:
        changes = (plain(it, DIFF_COLOURS.get(it[:1], "")) for it in finding.diff.split("\n"))
        parts.append(_block("Two real requests", lines(changes)))
    parts.append(_block("Evidence", lines(evidence)))
    for name, fragment in (("Before", finding.before), ("After", finding.after)):
        parts += [_block(name, Fragment(fragment))] * bool(fragment)
    return Group(*parts)


class FindingTable(ListTable[Finding]):
    BINDINGS: ClassVar[list[BindingType]] = [COPY]

    def __init__(self) -> None:
        empty = "No findings: nothing in this traffic is known to cost more than it must."
        super().__init__(COLUMNS, lambda it: (it.workload, it.cause, it.what_if), empty)

    def on_lazy_table_opened(self, opened: LazyTable.Opened) -> None:
        self.app.push_screen(FindingScreen(opened.item))

    def action_copy(self) -> None:
        if self.current:
            shell(self).copy(edit_text(self.current))


class Findings(Pane):
    def compose(self) -> ComposeResult:
        yield Horizontal(FindingTable(), Preview())

    def show(self, result: Result) -> None:
        self.query_one(FindingTable).show(result.projection.findings)

    def on_lazy_table_highlighted(self) -> None:
        finding = self.query_one(FindingTable).current
        self.query_one(Preview).text.update(finding_view(finding) if finding else "")


class FindingScreen(Detail):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "example", "Example", id="finding.example", key_display="enter"),
        COPY,
        Binding("l", "requests", "Requests", id="finding.requests"),
        Binding("p", "plan", "Plan", id="finding.plan"),
    ]

    def __init__(self, finding: Finding) -> None:
        super().__init__(f"Finding in {finding.workload}")
        self.finding = finding

    def body(self) -> ComposeResult:
        yield Reader(Static(finding_view(self.finding)))

    def action_copy(self) -> None:
        shell(self).copy(edit_text(self.finding))

    def action_example(self) -> None:
        if self.finding.examples:
            shell(self).open_request(self.finding.examples[0])

    def action_requests(self) -> None:
        finding = self.finding
        shell(self).list_requests(Term("workload", finding.workload), Term("cause", finding.cause))

    def action_plan(self) -> None:
        shell(self).open_workload(self.finding.workload)
