"""`cacheshadow reconcile`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheshadow.options.exports import exported_days, reconciled
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import SCHEDULER, price_options
from cacheshadow.output.plain_text import aligned, wrapped
from observer.errors import UserError
from projections.words import printable

if TYPE_CHECKING:
    from projections.reconcile.result import Reconciliation

PATH = click.Path(path_type=Path, readable=False)


@click.command()
@click.argument("exports", nargs=-1, required=True, metavar="EXPORT...", type=PATH)
@click.option(
    "--traffic", multiple=True, metavar="FILE", help="Use these logs or shipments, not the store."
)
@click.option("--since", metavar="DAY", help="From this UTC day.")
@click.option("--until", metavar="DAY", help="Up to this UTC day, which is left out.")
@price_options
@SCHEDULER
@click.option(
    "--write-prices", type=PATH, metavar="FILE", help="Save the price file that matches the bill."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(
    exports: tuple[Path, ...],
    traffic: tuple[str, ...],
    reading: Reading,
    write_prices: Path | None,
    as_json: bool,
) -> None:
    """Compare the store with Anthropic's, OpenAI's or OpenRouter's exports, by day and model.

    An EXPORT is a console's CSV or Excel file, a saved response of the usage or cost API, or a
    folder of them. Give both usage and cost, to tell missed traffic from a different price.
    """
    from cacheshadow.output.terminal import print_json

    notes: list[str] = []
    days = exported_days(exports, reading, notes)
    result = reconciled(days, replace(reading, files=traffic), notes)
    if result.price_file and reading.settings.prices:
        # The offer replaces the price file in use, so it keeps all that was in that.
        kept = reading.settings.prices.read_text(encoding="utf-8-sig")
        result.price_file = f"{kept.rstrip()}\n\n{result.price_file}"
    if write_prices:
        _save(result.price_file, write_prices)
    if as_json:
        print_json(result)
    else:
        click.echo(_text(result, is_saved=bool(write_prices)))


def _save(price_file: str | None, path: Path) -> None:
    if not price_file:
        click.echo(f"No price differs steadily, so {path} was not written.", err=True)
        return
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(price_file)
    except FileExistsError:
        raise UserError(f"{path} exists. Give --write-prices a new name.") from None
    click.echo(f"Saved {path}. Use it with --prices, or as `prices` in the settings.", err=True)


def _text(result: Reconciliation, is_saved: bool) -> str:
    from cacheshadow.output.statement_text import table_lines
    from projections.reconcile import words
    from projections.report.exports import lines_table, parts_table

    sections = [
        [f"{words.days(result)} (UTC)"],
        aligned(parts_table(result).as_text()),
        table_lines(lines_table(result), left=2),
        [wrapped(words.difference(each)) for each in result.steady_differences],
    ]
    if result.price_file:
        lines = [f"  {printable(line)}".rstrip() for line in result.price_file.splitlines()]
        offer = "; --write-prices FILE saves it" * (not is_saved)
        sections.append([f"This price file matches the bill{offer}:", *lines])
    sections.append([wrapped(f"Note: {note}", "  ") for note in result.notes])
    return "\n\n".join("\n".join(lines) for lines in sections if lines)
