import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheshadow.options.levers import lever_options
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import reading_options
from cacheshadow.options.window import window_of
from observer.errors import UserError

if TYPE_CHECKING:
    from projections.levers.options import LeverOptions
    from tui.backend.feed import Feed


@click.command()
@reading_options
@lever_options
def command(reading: Reading, levers: LeverOptions) -> None:
    """Browse it all in the terminal. Press ? there for the keys.

    Follows the store as it grows, or shows only the FILEs if any are given.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("This needs a terminal. For text or JSON, use `cacheshadow summary`.")
    from tui.app import CacheShadow

    app = CacheShadow(feed_of(reading, levers))
    app.run()
    sys.exit(app.return_code)


def feed_of(reading: Reading, levers: LeverOptions) -> Feed:
    """Files are read here, while progress and errors still have the terminal."""
    from tui.backend.feed import Feed

    narrowed = bool(reading.since or reading.until)
    if not reading.paths:
        return Feed(reading, levers, window_of, reading.store_home, "", narrowed, reading.made_up)
    reading.source()
    first, *others = reading.paths
    name = Path(first).name + f" +{len(others)}" * bool(others)
    return Feed(reading, levers, window_of, None, name, narrowed)
