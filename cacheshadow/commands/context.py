"""`cacheshadow context`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from cacheshadow.options.decorators import with_options
from cacheshadow.options.levers import LIMIT_OPTIONS
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import reading_options
from cacheshadow.output.plain_text import aligned, wrapped

if TYPE_CHECKING:
    from projections.context.result import Contents
    from projections.levers.result import Ledger

LONGEST_NAME = 44


@click.command()
@reading_options
@with_options(LIMIT_OPTIONS)
@click.option(
    "--top", type=click.IntRange(1), default=15, help="Rows of each table; 15 by default."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document, with every row.")
def command(reading: Reading, top: int, as_json: bool, **limit: Any) -> None:
    """What fills the context, and what each part costs after caching.

    Reads the store, or only the FILEs if any are given. It also prices dropping the tools that
    nothing called, and clearing or compacting long conversations.
    """
    from msgspec.structs import asdict

    from cacheshadow.output import terminal
    from projections.context import words
    from projections.levers.options import LeverOptions
    from projections.levers.weigh import weigh_context
    from projections.result import SCHEMA_VERSION

    contents, ledgers = weigh_context(reading.analyse(breakdowns=()), LeverOptions(**limit))
    if as_json:
        version = {"schema_version": SCHEMA_VERSION}
        terminal.print_json(version | asdict(contents) | {"levers": ledgers})
        return
    lines = []
    for title, each in words.shown(contents) or [("", contents)]:
        lines += [click.style(title, underline=True)] * bool(title) + _tables(each, top)
    for ledger in ledgers.values():
        lines += _lever(ledger)
    terminal.print_lines([*lines, *map(wrapped, words.notes(contents))])


def _tables(contents: Contents, top: int) -> list[str]:
    from projections.context import words

    def table(header: Sequence[str], rows: list[tuple[str, ...]], most: int = top) -> list[str]:
        cut = [(_fitted(name), *cells) for name, *cells in rows[:most]]
        more = [f"and {len(rows) - most:,} more; see --top"] * (len(rows) > most)
        return [*aligned([header, *cut]), *more, ""] * bool(rows)

    parts = [(words.TITLES[it.name], *words.share_cells(it, contents)) for it in contents.parts]
    texts = [(it.name, *words.share_cells(it, contents)) for it in contents.system_texts]
    servers, tools = (
        [(it.name, *words.tool_cells(it)) for it in each]
        for each in (contents.servers, contents.tools)
    )
    return [
        click.style(wrapped(words.headline(contents)), bold=True),
        "",
        *table(("Part", *words.SHARE_HEADER), parts, len(parts)),
        *table(("System text of", *words.SHARE_HEADER), texts),
        *table(("MCP server", *words.TOOL_HEADER), servers),
        *table(("Tool", *words.TOOL_HEADER), tools),
    ]


def _fitted(name: str) -> str:
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def _lever(ledger: Ledger) -> list[str]:
    from projections.levers import words

    rows = [words.row_text(row) + " (not counted)" * (not row.counted) for row in ledger.rows]
    said = [wrapped(f"  {text}", "  ") for text in (*rows, *ledger.notes)]
    return [click.style(words.verdict(ledger), bold=True), *said, ""]
