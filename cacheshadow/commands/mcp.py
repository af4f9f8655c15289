"""`cacheshadow mcp`."""

import sys
from typing import TYPE_CHECKING

import click

from cacheshadow.options.levers import lever_options
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import reading_options
from observer.errors import UserError

if TYPE_CHECKING:
    from projections.levers.options import LeverOptions


@click.command()
@reading_options
@lever_options
def command(reading: Reading, levers: LeverOptions) -> None:
    """Serve the results to a coding agent, over MCP on stdin and stdout.

    Follows the store, or only the FILEs if any are given. It searches the repository that it is
    started in, or --source. The agent starts it:

    \b
      claude mcp add cacheshadow -- cacheshadow mcp
      codex mcp add cacheshadow -- cacheshadow mcp
    """
    import asyncio

    from cacheshadow.service.answers import Answers
    from cacheshadow.service.lifetime import check_reading, run_to_the_end
    from cacheshadow.service.mcp import serve

    if {"-", "/dev/stdin"} & set(reading.paths):
        raise UserError("Standard input carries the protocol. Name a file instead.")
    check_reading(reading)
    reading.guess_source()
    if sys.stdin.isatty():
        click.echo("Waiting for an MCP client on stdin; --help says how to add one.", err=True)
    run_to_the_end(lambda: asyncio.run(serve(Answers(reading, levers))))
