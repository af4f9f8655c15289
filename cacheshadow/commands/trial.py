import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheshadow.exit_status import ExitStatus
from cacheshadow.options import amounts, sidecar
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import window_options
from observer.errors import UserError

if TYPE_CHECKING:
    from cacheshadow.trial.result import Trial
    from cacheshadow.trial.sample import Sample

ARGV = "cacheshadow.trial.argv"  # in click's `meta`


class FilesOrCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        ctx.meta[ARGV] = args[at + 1 :]
        return super().parse_args(ctx, args[:at])

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["--budget USD [OPTIONS] (FILE... | -- COMMAND...)"]


@click.command(cls=FilesOrCommand)
@click.option(
    "--budget", required=True, type=amounts.SPEND, metavar="USD", help="The most that it may cost."
)
@click.option("--yes", is_flag=True, help="Don't ask before sending.")
@click.option("--answers", is_flag=True, help="Get whole answers, and see how often they agree.")
@click.option(
    "--sample",
    "size",
    type=click.IntRange(2, 1000),
    default=16,
    show_default=True,
    metavar="CALLS",
    help="How many to send of each workload.",
)
@click.option("--workload", default="", metavar="TEXT", help="Only those whose name holds this.")
@click.option(
    "--pause",
    type=click.IntRange(0, 3600),
    default=1,
    show_default=True,
    metavar="SECONDS",
    help="Between one call and the next, so that its cache entry is ready.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option(
    "--upstream",
    "upstreams",
    metavar="NAME=URL",
    multiple=True,
    callback=sidecar.parse_upstreams,
    help="Send provider NAME's calls to URL, or allow a logged host. Its key is NAME_API_KEY.",
)
@sidecar.UPSTREAM_CA
@click.option("--base-urls", is_flag=True, help="For a COMMAND that ignores HTTPS_PROXY.")
@window_options
def command(
    reading: Reading,
    budget: float,
    yes: bool,
    answers: bool,
    size: int,
    workload: str,
    pause: int,
    as_json: bool,
    upstreams: dict[str, str],
    upstream_ca: tuple[str, ...],
    base_urls: bool,
) -> None:
    """Send a sample to the provider, as sent and as edited, and compare the bills.

    This spends your money, with your key. It says how much, and asks first. The calls come from
    FILEs that hold request bodies, or from a COMMAND, whose calls are held in memory only.
    """
    from cacheshadow.options.logged_requests import logged_requests
    from cacheshadow.output import terminal
    from cacheshadow.trial.destinations import Destinations
    from cacheshadow.trial.running import INTERRUPTED
    from cacheshadow.trial.sample import Locate, Sampler
    from cacheshadow.trial.words import offer_lines, trial_lines
    from observer.store.memory import MemorySource
    from projections.analysis import analyse

    argv = click.get_current_context().meta[ARGV]
    if bool(argv) == bool(reading.paths):
        raise click.UsageError("Name files that hold request bodies, or put a command after --.")
    book = reading.price_book()
    locate: Locate
    with ExitStack() as stack:
        if argv:
            from cacheshadow.trial.capture import captured_from

            captured = captured_from(argv, reading.settings, upstreams, upstream_ca, base_urls)
            analysis = analyse(MemorySource(captured.calls), book)
            requests, locate = captured.requests, captured.locate
        else:
            requests = stack.enter_context(logged_requests(reading, Path(tempfile.gettempdir())))
            analysis = reading.analyse(breakdowns=())
            locate = Destinations({**reading.settings.upstreams, **upstreams}, os.environ).locate
        sample = Sampler(analysis, requests, locate, book, answers).sample(size, budget, workload)

    terminal.print_lines(offer_lines(sample, budget), stderr=True)
    if not (yes or _is_allowed()):
        raise UserError("Nothing was sent. In a script, add --yes.")
    trial = _run(sample, reading, budget, pause, upstream_ca)
    if as_json:
        terminal.print_json(trial)
    else:
        terminal.print_lines(["", *trial_lines(trial)])
    if trial.stopped == INTERRUPTED:
        sys.exit(ExitStatus.INTERRUPTED)
    if trial.stopped or not trial.edited.requests:
        sys.exit(ExitStatus.FAILED)


def _is_allowed() -> bool:
    click.echo("Send them? [y/N] ", nl=False, err=True)
    return bool(sys.stdin) and sys.stdin.readline().strip().lower() in ("y", "yes")


def _run(
    sample: Sample, reading: Reading, budget: float, pause: int, upstream_ca: tuple[str, ...]
) -> Trial:
    """Each call goes to the store as soon as it is paid for."""
    from cacheshadow.output.file_feedback import warn
    from cacheshadow.trial.running import Runner
    from cacheshadow.trial.sending import Sender
    from observer.fingerprint.fingerprinter import Fingerprinter
    from observer.fingerprint.key import key_id, load_key
    from observer.model.columns import make_storable
    from observer.model.observation import Observation
    from observer.store.spool import SpoolWriter

    key = load_key(reading.settings.home)
    spool = SpoolWriter(reading.settings.home)

    def record(call: Observation) -> None:
        # With its prompt, the arm that has the fault would become a finding of its own.
        call.blocks, call.markers, call.clock_at = [], (), 0
        call.shape = call.marker_style = call.cache_mode = call.cache_ttl = ""
        try:
            make_storable(call)
            spool.append(call, key_id(key))
        except (OSError, OverflowError) as error:
            warn(f"A call of the trial is not in the store: {error}")

    runner = Runner(reading.price_book(), budget, Sender(upstream_ca), Fingerprinter(key), record)
    try:
        return runner.run(sample, pause)
    finally:
        spool.seal()
