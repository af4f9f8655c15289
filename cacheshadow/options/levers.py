"""The options of every command that shows the levers."""

import functools
from pathlib import Path
from typing import Any

import click

from cacheshadow.options.decorators import Command, Option, with_options

FEEDS = {
    "searches": "Searches made for retrieval",
    "decisions": "A router's decisions",
    "runs": "Agent runs on your own runtime",
    "hosted_rates": "A hosted runtime's rates",
    "cloud_cost": "Your runtime's cost by day",
}
YEAR_S = 365 * 86_400


LIMIT_OPTIONS: list[Option] = [
    click.option(
        "--context-limit",
        type=click.IntRange(1000, 10**9),
        default=100_000,
        metavar="TOKENS",
        help="The size at which old tool results would be cleared; 100000 by default.",
    ),
    click.option(
        "--compact", is_flag=True, help="At that size, replace the history with a summary instead."
    ),
    click.option(
        "--summary-tokens",
        type=click.IntRange(1, 10**6),
        default=4000,
        metavar="TOKENS",
        help="The size of that summary; 4000 by default.",
    ),
]
OPTIONS: list[Option] = [
    click.option(
        "--can-wait",
        multiple=True,
        metavar="NAME",
        help="A label or workload that could run as a batch; * matches any text.",
    ),
    click.option(
        "--overhead", multiple=True, metavar="LABEL", help="A label of an optimizer's own calls."
    ),
    click.option(
        "--reference-model",
        default="",
        metavar="NAME",
        help="The model that your router replaces. Routing is valued against it.",
    ),
    click.option(
        "--cheaper-model",
        default="",
        metavar="NAME",
        help="Show what each workload would save on this model.",
    ),
    click.option(
        "--ttl",
        "ttl_s",
        type=click.IntRange(1, YEAR_S),
        default=300,
        metavar="SECONDS",
        help="How long a response cache keeps an answer; 300 by default.",
    ),
    click.option(
        "--count-sampled", is_flag=True, help="Count repeats at any temperature, not only at 0."
    ),
    click.option(
        "--context-window",
        type=click.IntRange(1, 10**9),
        metavar="TOKENS",
        help="The most that could be sent in place of a search.",
    ),
    *LIMIT_OPTIONS,
    *(
        click.option(
            f"--{name.replace('_', '-')}",
            type=click.Path(path_type=Path, readable=False),
            metavar="FILE",
            help=f"{says} (CSV or JSONL).",
        )
        for name, says in FEEDS.items()
    ),
]
PLAIN = (
    *("can_wait", "overhead", "reference_model", "cheaper_model"),
    *("ttl_s", "count_sampled", "context_window"),
    *("context_limit", "compact", "summary_tokens"),
)


def lever_options(command: Command) -> Command:
    """Goes under `@reading_options`. The command also gets `levers: LeverOptions`."""

    @functools.wraps(command)
    def run(*args: Any, **given: Any) -> Any:
        from observer.tables import feeds
        from projections.levers.options import LeverOptions

        paths = {name: path for name in FEEDS if (path := given.pop(name))}
        read = {name: getattr(feeds, f"read_{name}")(path) for name, path in paths.items()}
        plain = {name: given.pop(name) for name in PLAIN}
        levers = LeverOptions(**plain, feeds=feeds.Feeds(**read), window=given["reading"].window)
        return command(*args, levers=levers, **given)

    return with_options(OPTIONS)(run)
