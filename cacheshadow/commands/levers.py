"""`cacheshadow levers`."""

from typing import TYPE_CHECKING

import click

from cacheshadow.options.levers import lever_options
from cacheshadow.options.reading import NoTraffic, Reading
from cacheshadow.options.traffic import reading_options
from cacheshadow.output.plain_text import aligned, wrapped

if TYPE_CHECKING:
    from projections.levers.options import LeverOptions
    from projections.levers.result import Levers


@click.command()
@reading_options
@lever_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(reading: Reading, levers: LeverOptions, as_json: bool) -> None:
    """What response caching, batching and routing would save, and what they save already.

    Reads the store, or only the FILEs if any are given. Each lever has its own ledger, and the
    headline counts nothing twice.
    """
    from cacheshadow.output import terminal
    from observer.store.memory import MemorySource
    from projections.analysis import analyse
    from projections.levers.weigh import weigh_levers

    try:
        analysis = reading.analyse(breakdowns=())
    except NoTraffic:
        if reading.paths or not levers.feeds:
            raise
        analysis = analyse(MemorySource([]), reading.price_book())
    result = weigh_levers(analysis, levers, every=True)
    if as_json:
        terminal.print_json(result)
    else:
        terminal.print_lines(_lines(result))


def _lines(levers: Levers) -> list[str]:
    from projections.levers import words

    lines = []
    for ledger in levers.levers.values():
        lines.append(click.style(ledger.title, bold=True))
        lines += [wrapped(f"  {name:10}{text}", " " * 12) for name, text in words.facts(ledger)]
    return [
        *lines,
        "",
        *aligned(words.table(levers), left=2),
        "",
        wrapped(words.OVERLAP),
        *aligned(words.steps_table(levers.headline)),
        "",
        click.style(wrapped(words.headline_sentence(levers)), bold=True),
        *map(wrapped, levers.notes),
    ]
