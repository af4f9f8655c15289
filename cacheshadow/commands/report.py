from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheshadow.options import amounts, exports
from cacheshadow.options.levers import lever_options
from cacheshadow.options.output_file import check_output
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import reading_options
from cacheshadow.output.file_feedback import warn
from observer.errors import UserError

if TYPE_CHECKING:
    from projections.levers.options import LeverOptions

BREAKDOWNS = ("team", "project", "month", "model", "provider", "key", "user", "label", "day")


@click.command()
@reading_options
@click.option(
    "-o",
    "--output",
    "outputs",
    required=True,
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Where to write it: .html, .md, .json or .xlsx. Repeat it for several formats.",
)
@click.option(
    "--invoice",
    "invoices",
    multiple=True,
    type=click.Path(path_type=Path, readable=False),
    metavar="EXPORT...",
    help="Check the traffic against these usage and cost exports, or folders of them.",
)
@click.option(
    "--subscription", type=amounts.DOLLARS, metavar="USD", help="A vendor's price a month."
)
@click.option(
    "--fee-share", type=amounts.PERCENT, metavar="PERCENT", help="A vendor's share of the saving."
)
@click.option("--anonymize", is_flag=True, help="Remove every name, to send the report outside.")
@lever_options
def command(
    reading: Reading,
    levers: LeverOptions,
    outputs: tuple[Path, ...],
    invoices: tuple[Path, ...],
    subscription: float | None,
    fee_share: float | None,
    anonymize: bool,
) -> None:
    """Write the onboarding report, for the person who decides.

    Reads the store, or only the FILEs if any are given. A provider's usage or cost export alone
    gives a shorter report; beside traffic, it is taken as an --invoice.
    """
    from projections.levers.weigh import weigh_levers
    from projections.report import ReportOptions, report_kind, write_report

    options = ReportOptions(subscription, fee_share, anonymize, reading.made_up)
    for path in outputs:
        check_output(path, replace(reading, files=[*reading.files, *invoices]))
        report_kind(path.name)
    exported, reading = exports.set_apart(reading)
    notes: list[str] = []
    days = exports.exported_days([*invoices, *exported], reading, notes)
    if anonymize and notes:
        for note in notes:
            warn(note)
        notes = ["A note on the export files was removed with their names. Ask the sender."]
    if days and not (invoices or reading.paths):
        if subscription is not None or fee_share is not None:
            raise UserError(
                "A vendor's price is set against a saving, which takes traffic to find."
            )
        statement = exports.stated(days, reading, ("team", "day", "month"), notes)
        _write(outputs, lambda path: write_report(statement, path, options))
        return
    analysis = reading.analyse(breakdowns=BREAKDOWNS, breakdown_rows=None)
    weighed = weigh_levers(analysis, levers)
    checked = exports.reconciled(days, reading, notes) if days else None
    _write(outputs, lambda path: write_report(analysis.projection, path, options, weighed, checked))
    has_diffs = any(it.diff or it.source_lines for it in analysis.projection.findings)
    if has_diffs and not (anonymize or reading.made_up):
        click.echo("It quotes prompt text or source code. --anonymize leaves that out.", err=True)


def _write(outputs: tuple[Path, ...], write: Callable[[Path], None]) -> None:
    for path in outputs:
        write(path)
        click.echo(f"Wrote {click.format_filename(path)}", err=True)
