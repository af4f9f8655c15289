"""The summary of billing exports alone, as text."""

from cacheshadow.output.plain_text import aligned, width, wrapped_lines
from cacheshadow.output.summary_text import fact_lines
from cacheshadow.output.terminal import bold
from projections.reconcile import words
from projections.reconcile.statement import Statement
from projections.report.document import UNKNOWN, Grid
from projections.report.exports import named_breakdowns, spend_table
from projections.words import usd


def table_lines(table: Grid, left: int = 1) -> list[str]:
    rows = [[column.title for column in table.columns], *table.as_text()]
    room = max(width() - 11 * (len(table.columns) - 1), 24)
    for row in rows:
        row[0] = row[0] if len(row[0]) <= room else row[0][: room - 3] + "..."
    return aligned([["-" if cell == UNKNOWN else cell for cell in row] for row in rows], left)


def statement_lines(statement: Statement, by: tuple[str, ...]) -> list[str]:
    lines = bold(
        [line for sentence in words.headline(statement) for line in wrapped_lines(sentence)]
    )
    lines += [
        "",
        *fact_lines([("Export", words.period(statement)), ("Spend", words.bill(statement))]),
    ]
    for name in by or named_breakdowns(statement):
        table = spend_table(statement, name)
        lines += ["", *table_lines(table if by else table.abridged())]
    lines += ["", *bold(["Where a sidecar would most likely pay"])]
    for rank, it in enumerate(statement.candidates, 1):
        text = f"{words.whose(it)}: {usd(it.input_usd)} of input. {it.why}"
        lines += wrapped_lines(text, "   ", first=f"{rank}. ")
    if not statement.candidates:
        lines += wrapped_lines(words.no_candidates(statement))
    notes = [words.NO_FORECAST, *statement.notes]
    return [*lines, "", *(line for note in notes for line in wrapped_lines(note))]
