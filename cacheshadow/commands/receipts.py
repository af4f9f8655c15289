import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from cacheshadow.options.output_file import check_output
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import window_options
from cacheshadow.output.plain_text import wrapped
from observer.errors import UserError

if TYPE_CHECKING:
    from projections.analysis import Analysis
    from projections.report.receipt_columns import Cleaner

FORMATS = ("jsonl", "csv", "xlsx")
ENDINGS = {f".{kind}": kind for kind in FORMATS} | {".ndjson": "jsonl"}
SLOW_WORKBOOK_ROWS = 20_000


@click.command()
@window_options
@click.option(
    "--format",
    "kind",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="By default, what the output's name ends in, or jsonl.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, allow_dash=True, readable=False),
    metavar="FILE",
    help="Write here instead of stdout.",
)
@click.option("--id", "receipt_id", metavar="ID", help="Print one request's arithmetic.")
@click.option("--anonymize", is_flag=True, help="Remove every name and id, to send them outside.")
@click.option("--columns", is_flag=True, help="Explain each column, and stop.")
def command(
    reading: Reading,
    kind: str | None,
    output: Path | None,
    receipt_id: str | None,
    anonymize: bool,
    columns: bool,
) -> None:
    """One row a request: its tokens, rates, six prices and savings.

    Reads the store, or only the FILEs if any are given. The rows add up to the summary.
    """
    output = None if output == Path("-") else output
    if output:
        check_output(output, reading)
    if columns or receipt_id is not None:
        if kind:
            raise click.UsageError("--id and --columns print text. Leave out --format.")
        lines = (
            _column_lines()
            if receipt_id is None
            else _arithmetic(reading, receipt_id.strip(), anonymize)
        )
        with _opened(output) as stream:
            stream.write("\n".join([*lines, ""]).encode())
        return
    kind = _format_of(kind, output)
    _export(reading.analyse(breakdowns=()), kind, output, anonymize)


def _format_of(kind: str | None, output: Path | None) -> str:
    if not output:
        if kind == "xlsx":
            raise UserError("A workbook can't go to stdout. Add -o receipts.xlsx.")
        return kind or "jsonl"
    named = ENDINGS.get(output.suffix.lower())
    if kind and named and kind != named:
        raise UserError(f"--format {kind} doesn't match {output.name}. Change one of them.")
    if output.suffix and not (kind or named):
        raise UserError(
            f"Can't tell a format from {output.name}. End it in .jsonl, .csv or .xlsx, "
            "or give --format."
        )
    return kind or named or "jsonl"


def _cleaner(analysis: Analysis, anonymize: bool) -> Cleaner:
    from projections.report.anonymize import Aliases, anonymized
    from projections.report.receipt_columns import unchanged

    if not anonymize:
        return unchanged
    names = Aliases()
    anonymized(analysis.projection, names)  # numbers the workloads as the report does
    return names.receipt


def _export(analysis: Analysis, kind: str, output: Path | None, anonymize: bool) -> None:
    from projections.report.receipt_files import EXCEL_ROWS, WRITERS
    from projections.words import counted

    count = analysis.projection.requests.total
    if kind == "xlsx" and SLOW_WORKBOOK_ROWS < count < EXCEL_ROWS:
        click.echo(f"Writing {count:,} rows. A workbook is slow; CSV is much quicker.", err=True)
    with _opened(output) as stream:
        WRITERS[kind](analysis, stream, _cleaner(analysis, anonymize))
    if output:
        click.echo(
            f"Wrote {counted(count, 'receipt')} to {click.format_filename(output)}", err=True
        )


def _arithmetic(reading: Reading, receipt_id: str, anonymize: bool) -> list[str]:
    from projections.report.arithmetic import arithmetic_lines
    from projections.report.receipt_columns import flat_rows

    analysis = reading.analyse(breakdowns=())
    rows = (
        list(flat_rows(analysis, receipt_id, _cleaner(analysis, anonymize))) if receipt_id else []
    )
    if not rows:
        raise UserError(
            f"No request has the id {receipt_id!r}. Take one from the id column of "
            "`cacheshadow receipts`, with the same files and window."
        )
    if len(rows) > 1:
        click.echo(f"{len(rows):,} requests have this id.", err=True)
    return [line for row in rows for line in ("", *arithmetic_lines(row))][1:]


def _column_lines() -> list[str]:
    from projections.report.receipt_columns import FIELDS

    return [wrapped(f"{field.name:24}{field.meaning}", " " * 24) for field in FIELDS]


@contextmanager
def _opened(output: Path | None) -> Iterator[BinaryIO]:
    """A reader that stops early, as `head` does, is no error."""
    from projections.report.files import replacing

    try:
        if output:
            with replacing(output) as stream:
                yield stream
        else:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
    except BrokenPipeError:
        # Python flushes stdout again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise click.exceptions.Exit from None
