"""Give the findings and workloads of an analysis their places in the source."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

import numpy as np

from observer.model.observation import Role
from observer.model.traffic import Source, Window
from observer.repository.index import Repository
from projections.accounting.spells import Spells
from projections.advice import Finding, MoveText, QuotedLine, SourceLine
from projections.analysis import Analysis
from projections.causes import Cause
from projections.explain.lives import Life
from projections.result import Projection
from projections.sources.matching import Matcher, Opening

MOST_LOCATED = 200  # findings, and as many workloads; each takes a look-up in the store
QUOTED_AROUND, QUOTED_WIDTH = 2, 160
OF_TOOLS = (Cause.TOOLS_REORDERED.label, Cause.TOOLS_CHANGED.label, Cause.KEYS_REORDERED.label)


def locate(analysis: Analysis, traffic: Source, repository: Repository) -> bool:
    """In place. Whether anything matched."""
    projection, spells = analysis.projection, analysis.spells
    if spells is None:
        return False
    names = analysis.settlements[0].directory.workloads
    row_of = {name: row for row, name in enumerate(names)}
    repository.refresh()

    @cache
    def matcher(started_at: int, call_id: int) -> Matcher:
        loaded = traffic.load(Window(started_at, started_at + 1))
        call = int(np.argmax(loaded.calls.id == np.uint64(call_id)))
        return Matcher(repository, Opening.of(loaded, call))

    def examples(own: Spells, during: slice) -> Iterator[Matcher]:
        """The latest call is nearest to today's code. The first has what a server later holds."""
        times, ids = own.times[during].ravel().tolist(), own.ids[during].ravel().tolist()
        return (matcher(times[at], ids[at]) for at in (-1, 0) if times)

    @cache
    def written(name: str) -> list[SourceLine]:
        found = (
            each.written(each.opening.role == role)
            for role in (Role.SYSTEM, Role.USER, Role.TOOLS)
            for each in examples(spells.of_workload(row_of[name]), slice(None))
        )
        return next(filter(None, found), [])

    for finding in projection.findings[:MOST_LOCATED]:
        own = spells.of_workload(row_of[finding.workload])
        during = Life.of(own, Cause[finding.cause.upper()]).during
        found = (_fault(finding, each) for each in examples(own, during))
        finding.source = next((it for it in found if it), []) or written(finding.workload)
        if finding.source and finding.status != "fixed":
            finding.source_lines = _quoted(repository, finding.source[0])
    for workload in projection.workloads[:MOST_LOCATED]:
        workload.source = written(workload.name)
    _name_after_sources(analysis)
    return has_source(projection)


def has_source(projection: Projection) -> bool:
    found = any(it.source for it in projection.findings)
    return found or any(it.source for it in projection.workloads)


def _fault(finding: Finding, matcher: Matcher) -> list[SourceLine]:
    if finding.status == "fixed":  # the line is gone
        return []
    if finding.cause in OF_TOOLS and finding.where.startswith("tool"):
        return matcher.written(matcher.opening.role == Role.TOOLS)
    if finding.line is None and finding.cause != Cause.VOLATILE_TEXT.label:
        return []
    moves = (it for it in finding.edits if isinstance(it, MoveText) and it.path == finding.where)
    spans = ((move, span) for move in moves for span in move.spans or ())
    move, span = next((it for it in spans if it[1].first_line == finding.line), (None, None))
    line = finding.line or 1
    line += (1 if line > 0 else -1) * bool(move and move.tool)  # a line each for name and schema
    at = matcher.opening.piece_at(finding.where, line, span.chars_before if span else 0)
    return [] if at is None else matcher.broken(at, finding.looks == "time")


def _quoted(repository: Repository, place: SourceLine) -> list[QuotedLine]:
    lines = repository.text(place.path).removesuffix("\n").split("\n")
    numbers = range(max(place.line - QUOTED_AROUND, 1), place.line + QUOTED_AROUND + 1)
    return [QuotedLine(n, lines[n - 1][:QUOTED_WIDTH].rstrip()) for n in numbers if n <= len(lines)]


def _name_after_sources(analysis: Analysis) -> None:
    """A label is the user's own name for a workload, and stays."""
    projection = analysis.projection
    placed = [it for it in projection.workloads if it.source and not it.label]
    sharing = Counter((it.source[0].path, it.model) for it in placed)
    taken, renamed = {it.name for it in projection.workloads}, {}
    for each in placed:
        place = each.source[0]
        line = f":{place.line}" * (sharing[place.path, each.model] > 1)
        name = plain = f"{place.path}{line} on {each.model or 'unknown model'}"
        number = 1
        while name in taken:
            name = f"{plain} #{(number := number + 1)}"
        taken.add(name)
        renamed[each.name] = name
    for each in placed:
        each.name = each.totals.name = renamed[each.name]
    for row in projection.breakdowns.get("workload", ()):
        row.name = renamed.get(row.name, row.name)
    for finding in projection.findings:
        finding.workload = renamed.get(finding.workload, finding.workload)
        finding.also_in = [renamed.get(name, name) for name in finding.also_in]
    names = analysis.settlements[0].directory.workloads  # which every receipt reads
    names[:] = [renamed.get(name, name) for name in names]
