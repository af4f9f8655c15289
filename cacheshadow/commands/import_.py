"""`cacheshadow import`: add files to the store."""

import signal
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from cacheshadow.exit_status import ExitStatus
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import file_options
from cacheshadow.output.file_feedback import report_losses
from observer.errors import UserError
from projections.words import counted

if TYPE_CHECKING:
    from observer.model.observation import Observation
    from observer.model.traffic import Loss


LABELLED = ("label", "team", "project")


def _labels(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    from observer.importers.logged import LONGEST_NAME, name

    labels = {}
    for each in given:
        field, _, value = each.partition("=") if "=" in each else ("label", "", each)
        if field.strip().lower() not in LABELLED or not name(value):
            advice = f"give NAME, team=NAME or project=NAME, of up to {LONGEST_NAME} characters."
            raise click.BadParameter(advice, param=option)
        labels[field.strip().lower()] = name(value)
    return labels


@click.command("import")
@file_options
@click.option(
    "--label",
    "labels",
    multiple=True,
    callback=_labels,
    metavar="[team=|project=]NAME",
    help="Give these calls a label, a team or a project. May be repeated.",
)
def command(reading: Reading, labels: dict[str, str]) -> None:
    """Add captures, logs and traces to the store.

    Takes HAR, mitmproxy flows, Exchange JSONL, coding agents' logs, OpenTelemetry, Langfuse,
    LangSmith, LiteLLM, Bedrock's invocation logs, batch results and block-hash traces: plain, .gz,
    .zst or in folders. Importing a file again adds only what is new.
    """
    from observer.fingerprint.key import load_key
    from observer.fleet.shipments import is_shipment
    from observer.store.store import Store

    if not reading.paths:
        raise click.UsageError("Name a file or a folder, or give --agents.")
    if shipped := next(filter(is_shipment, reading.paths), None):
        raise UserError(f"Shipments are read where they are. Try `cacheshadow summary {shipped}`.")
    home = reading.settings.home
    key = load_key(home)
    losses: list[Loss] = []
    calls = Stoppable(_labelled(reading.observations(key, losses), labels))
    added = Store(home).add(calls, key, (loss for loss in losses if loss.count))

    if calls.count or not (calls.error or calls.interrupted):
        report_losses(losses, calls.count)
        known = f"; {calls.count - added:,} already in the store" if calls.count > added else ""
        known += ", with the labels that they had" * bool(known and labels)
        bad = sum(loss.count for loss in losses)
        left_out = f"; {counted(bad, 'bad record')} left out" if bad else ""
        click.echo(f"Imported {counted(added, 'call')}{known}{left_out}.")
    if calls.error:
        raise calls.error
    if calls.interrupted:
        click.echo("Stopped. Run the same command again to add the rest.", err=True)
        raise SystemExit(ExitStatus.INTERRUPTED)


def _labelled(calls: Iterable[Observation], labels: dict[str, str]) -> Iterator[Observation]:
    for call in calls:
        for field, value in labels.items():
            setattr(call, field, value)
        yield call


class Stoppable:
    """Ends quietly at Ctrl-C or at a file that is refused, so that the store keeps what it has."""

    def __init__(self, calls: Iterable[Observation]) -> None:
        self._calls = calls
        self.count = 0
        self.interrupted = False
        self.error: UserError | OSError | None = None

    def __iter__(self) -> Iterator[Observation]:
        signal.signal(signal.SIGINT, self._interrupt)
        try:
            for call in self._calls:
                self.count += 1
                yield call
                if self.interrupted:
                    return
        except (UserError, OSError) as error:
            self.error = error

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a second one stops at once
