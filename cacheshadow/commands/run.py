import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import click

from cacheshadow.exit_status import ExitStatus
from cacheshadow.options.guard import Guard, guard_options
from cacheshadow.options.reading import NoTraffic, Reading
from cacheshadow.options.sidecar import sidecar_options
from cacheshadow.options.traffic import SOURCE, price_options
from cacheshadow.options.window import shown
from observer.errors import UserError

_IF_NO_CALLS = {  # by whether base URLs were set
    False: (
        " If the command ignores HTTPS_PROXY, add --base-urls."
        " If it calls a gateway, name that in --upstream NAME=URL."
    ),
    True: " If the command has its base URL built in, leave out --base-urls.",
}


@click.command(context_settings={"allow_interspersed_args": False})
@sidecar_options
@price_options
@SOURCE
@guard_options
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    upstreams: dict[str, str],
    label: str,
    forward: bool,
    base_urls: bool,
    upstream_ca: tuple[str, ...],
    lenient_headers: bool,
    reading: Reading,
    guard: Guard,
    argv: tuple[str, ...],
) -> None:
    """Run one command behind a sidecar, then print its summary to stderr.

    The command keeps its terminal, signals and exit status. Its calls are observed through an
    HTTPS proxy, so it sends what it would without one, to the same host. They also go to the store.
    """
    from cacheshadow.clients.launch import run_observed
    from cacheshadow.sidecar.config import Recording

    settings = reading.settings = reading.load_settings(for_traffic=True)
    if reading.prices or reading.teams:
        reading.price_book()  # a mistake in the file is better found before a long run
    guard.check_files(reading)
    reading.guess_source()
    the_store = replace(reading, since=shown(time.time_ns() // 1000))

    with tempfile.TemporaryDirectory(prefix="cacheshadow-", ignore_cleanup_errors=True) as scratch:
        status = run_observed(
            argv,
            settings,
            upstreams,
            base_urls,
            scratch=scratch,
            label=label,
            recording=Recording.of(settings),
            forward_port=0 if forward or not base_urls else None,
            upstream_ca=upstream_ca,
            lenient_headers=lenient_headers,
        )
        reading.home = Path(scratch)
        hint = "" if status else _IF_NO_CALLS[base_urls]
        verdict = _summarise(reading, the_store, guard, hint)
    sys.exit(status or verdict)


def _summarise(reading: Reading, the_store: Reading, guard: Guard, hint: str) -> int:
    """The guard's verdict. A guard that has nothing to judge fails."""
    from cacheshadow.output.summary_text import summary_lines
    from cacheshadow.output.terminal import print_lines

    try:
        projection = reading.analyse(breakdowns=()).projection
    except NoTraffic:
        click.echo(f"cacheshadow: No calls went through the sidecar.{hint}", err=True)
        return ExitStatus.GUARD if guard else ExitStatus.OK
    except (UserError, OSError) as error:
        click.echo(f"cacheshadow: No summary. {error}", err=True)
        return ExitStatus.FAILED if guard else ExitStatus.OK
    print_lines(summary_lines(projection, the_store.command_line), stderr=True)
    try:
        return guard.enforce(projection, reading)
    except (UserError, OSError) as error:  # the command's own status still comes first
        click.echo(f"cacheshadow: {error}", err=True)
        return ExitStatus.FAILED
