"""The findings as text."""

from cacheshadow.output.plain_text import width, wrapped_lines
from cacheshadow.output.summary_text import headline
from cacheshadow.output.terminal import bold
from projections.advice import Recipe
from projections.explain import life_words
from projections.explain.phrases import (
    finding_title,
    finding_where,
    finding_workloads,
    gate_words,
    json_lines,
)
from projections.result import Finding, Projection
from projections.words import counted, printable


def recipe_lines(recipe: Recipe) -> list[str]:
    """Code is never wrapped, so that it can be pasted."""
    code = [f"     {line}".rstrip() for line in recipe.code.splitlines()]
    notes = [
        line for note in recipe.notes for line in wrapped_lines(note, " " * 7, first="     - ")
    ]
    return [f"   With {recipe.title}", *code, *notes]


def finding_lines(rank: int, finding: Finding, shown_before: int | None) -> list[str]:
    """`shown_before` is the rank of an earlier finding with the same edits."""
    facts = [
        ("Workload", finding_workloads(finding)),
        ("Source", life_words.source_words(finding)),
        *life_words.life_facts(finding),
        ("Why", finding.why),
        ("Where", finding_where(finding)),
        ("Requests", f"{finding.requests:,}, such as {', '.join(finding.examples)}"),
        *(("Evidence", gate_words(gate)) for gate in finding.gates if not shown_before),
        (
            "Needs",
            f"about {counted(finding.requests_needed, 'more request')}"
            if finding.requests_needed
            else "",
        ),
    ]
    if shown_before:
        facts.append(("Fix", f"the same steps as finding {shown_before}"))
    elif finding.edits:
        facts += [
            ("Fix" * (n == 0), step) for n, step in enumerate(life_words.numbered_steps(finding))
        ]
    else:
        facts.append(("Fix", finding.fix))
    lines = bold(wrapped_lines(f"{rank}. {finding_title(finding)}"))
    for name, text in facts:
        lines += wrapped_lines(text, " " * 13, first=f"   {name:10}")
        if name == "Source":
            lines += [" " * 11 + printable(it) for it in life_words.quoted_source(finding)]
    if not shown_before and finding.status != "fixed":
        lines += recipe_lines(finding.recipe) if finding.recipe else []
        for name, fragment in (("Before", finding.before), ("After", finding.after)):
            if fragment:
                lines += [
                    f"   {name}",
                    *("     " + printable(line) for line in json_lines(fragment, width() - 5)),
                ]
    if finding.diff:
        lines += ["   Diff", *("     " + printable(line) for line in finding.diff.split("\n"))]
    return lines


def findings_lines(projection: Projection, findings: list[Finding]) -> list[str]:
    lines = headline(projection)
    if not projection.findings:
        notes = [line for note in projection.notes for line in wrapped_lines(note)]
        return [*lines, "", "No findings.", *notes]
    first_with: dict[tuple[str, str], int] = {}
    for rank, finding in enumerate(findings, 1):
        first = first_with.setdefault((finding.workload, finding.fix), rank)
        lines += [
            "",
            *finding_lines(rank, finding, first if first < rank and finding.edits else None),
        ]
    if hidden := len(projection.findings) - len(findings):
        lines += ["", f"{hidden:,} more: use --limit."]
    return lines
