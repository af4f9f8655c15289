import click

from cacheshadow.options.amounts import COUNT
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import window_options
from cacheshadow.output.plain_text import aligned, width, wrapped
from cacheshadow.tuning import tune_for_analysis
from observer.errors import UserError

LONGEST_BAR = 40


@click.command()
@window_options
@click.option("--tokens", type=COUNT, metavar="N", help="Give the hit rate at this size.")
@click.option(
    "--bytes-per-token",
    type=click.IntRange(1, 10**9),
    metavar="N",
    help="The KV cache's bytes for one token, to give sizes in GB.",
)
@click.option(
    "--replicas",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Compare round-robin with routing by prefix.  [default: as in the traffic]",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(
    reading: Reading,
    tokens: float | None,
    bytes_per_token: int | None,
    replicas: int | None,
    as_json: bool,
) -> None:
    """The hit rate against the size of the cache, for sizing a self-hosted server.

    Reads the store, or only the FILEs if any are given.
    """
    from cacheshadow.output import terminal
    from projections.capacity import words
    from projections.capacity.curve import Question, capacity_of

    tune_for_analysis()
    size = None if tokens is None else round(tokens)
    source, question = reading.source(), Question(size, bytes_per_token, replicas)
    reading.require_traffic(source, reading.window)
    capacity = capacity_of(source, reading.price_book(), reading.window, question)
    if not capacity:
        raise UserError("None of these calls has a prompt, so there is nothing to cache.")
    if as_json:
        terminal.print_json(capacity)
        return
    heading, *rows = aligned(words.table(capacity), left=0)
    room = min(width() - len(heading) - 2, LONGEST_BAR)
    bars = ("■" * round(point.hit_rate * room) for point in capacity.curve)
    terminal.print_lines(
        [
            *terminal.bold([wrapped(sentence) for sentence in words.headline(capacity)]),
            "",
            heading,
            *(f"{row}  {bar}".rstrip() for row, bar in zip(rows, bars, strict=True)),
            "",
            *map(wrapped, words.notes(capacity)),
        ]
    )
