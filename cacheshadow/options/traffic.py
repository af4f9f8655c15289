"""The options that choose the traffic, its window and its prices. A command gets a `Reading`."""

import functools
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from cacheshadow.options import amounts
from cacheshadow.options.decorators import Command, Option, with_options
from cacheshadow.options.reading import Reading

DEMO = "cacheshadow.demo"  # in click's `meta` while `demo` runs another command

FILE_OPTIONS = [
    click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(readable=False)),
    click.option("--claude-code", is_flag=True, help="Read Claude Code's logs on this machine."),
    click.option("--codex", is_flag=True, help="Read Codex's logs on this machine."),
    click.option("--agents", is_flag=True, help="Read every coding agent's logs on this machine."),
    click.option("--model", metavar="NAME", help="The model of a trace or log that names none."),
    click.option(
        "--block-size",
        type=click.IntRange(1, 1 << 20),
        metavar="TOKENS",
        help="Tokens in each block of a block-hash trace.",
    ),
    click.option(
        "--keep-text", is_flag=True, default=None, help="Keep prompt text, for diffs in findings."
    ),
]
PRICE_OPTIONS = [
    click.option(
        "--prices", type=click.Path(path_type=Path), metavar="FILE", help="Your own rates (TOML)."
    ),
    click.option(
        "--discount",
        type=amounts.DISCOUNT,
        metavar="PERCENT",
        help="Your discount on list prices.",
    ),
    click.option(
        "--alias",
        "aliases",
        multiple=True,
        metavar="NAME=MODEL",
        help="The model behind a name, such as a Bedrock inference profile.",
    ),
    click.option(
        "--flat-rate",
        is_flag=True,
        default=None,
        help="This traffic is on a subscription, and is not billed by the token.",
    ),
    click.option(
        "--teams",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Which labels, projects and keys are whose (TOML).",
    ),
]
SCHEDULER = click.option("--scheduler", metavar="ADDRESS", help="Analyse on this Dask cluster.")
ANALYSIS_OPTIONS = [
    click.option(
        "--since",
        metavar="WHEN",
        help="From this date, time or span back, such as 2026-12-01 or 24h. UTC by default.",
    ),
    click.option("--until", metavar="WHEN", help="Up to this date or time, which is left out."),
    *PRICE_OPTIONS,
    SCHEDULER,
]
MONTHLY_SPEND = click.option(
    "--monthly-spend",
    type=amounts.SPEND,
    metavar="USD",
    help="Scale the sample to this known monthly bill.",
)


def _known_framework(_: click.Context, __: click.Parameter, given: str | None) -> str | None:
    if given is None:
        return None
    from projections.frameworks.catalog import framework_named

    try:
        return framework_named(given).name
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


FRAMEWORK = click.option(
    "--framework",
    metavar="NAME",
    callback=_known_framework,
    help="Give each edit in this framework's API, where the traffic doesn't show which is used.",
)


SOURCE = click.option(
    "--source",
    "source_folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="DIR",
    help="Find the line of your code that each finding is about, in this folder.",
)

GPU_HOUR = click.option(
    "--gpu-hour",
    type=amounts.DOLLARS,
    metavar="USD",
    help="What an hour of one self-hosted replica costs, to price the time saved.",
)


def reading_options(command: Command) -> Command:
    """Add the shared arguments to a click command, which gets them as `reading: Reading`."""
    return _with_reading(
        command, [*FILE_OPTIONS, *ANALYSIS_OPTIONS, MONTHLY_SPEND, GPU_HOUR, FRAMEWORK, SOURCE]
    )


def window_options(command: Command) -> Command:
    """The same for a command that gives no monthly figure."""
    return _with_reading(command, FILE_OPTIONS + ANALYSIS_OPTIONS)


def file_options(command: Command) -> Command:
    """The same for a command that reads files and analyses nothing."""
    return _with_reading(command, FILE_OPTIONS)


def price_options(command: Command) -> Command:
    """The same for a command that chooses the traffic itself."""
    return _with_reading(command, PRICE_OPTIONS)


def _with_reading(command: Command, options: Sequence[Option]) -> Command:
    @functools.wraps(command)
    def run(*args: Any, **given: Any) -> Any:
        ours = {each.name: given.pop(each.name) for each in fields(Reading) if each.name in given}
        reading = Reading(**ours)
        reading.made_up = DEMO in click.get_current_context().meta and not reading.paths
        return command(*args, reading=reading, **given)

    return with_options(options)(run)
