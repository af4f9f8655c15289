import click

from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import reading_options
from cacheshadow.output.file_feedback import warn


@click.command()
@reading_options
@click.option(
    "--limit",
    type=click.IntRange(1),
    help="Show only the first N.  [default: 20 as text, all as JSON]",
    metavar="N",
)
@click.option("--json", "as_json", is_flag=True, help="Print them as JSON, for a program to apply.")
@click.option("--request-ids", is_flag=True, help="As JSON, with each workload's request ids.")
def command(reading: Reading, limit: int | None, as_json: bool, request_ids: bool) -> None:
    """Why requests miss the cache, what each cause costs, and the edit that mends it.

    Reads the store, or only the FILEs if any are given.
    """
    from cacheshadow.output import terminal
    from cacheshadow.output.findings_text import findings_lines
    from projections.result import FindingsDocument
    from projections.sources.locating import has_source
    from projections.words import counted

    analysis = reading.analyse(breakdowns=())
    projection = analysis.projection
    if reading.source_folder and (unplaced := sum(not it.source for it in projection.findings)):
        some = f"No line in {reading.source_folder} matches {counted(unplaced, 'finding')}."
        warn(some if has_source(projection) else projection.notes[reading.made_up])
    if as_json or request_ids:
        document = FindingsDocument.of(projection, limit)
        if request_ids:
            document.request_ids = {workload.name: [] for workload in document.workloads}
            for batch in analysis.batches():
                for name, each in zip(batch.workload.tolist(), batch.ids.tolist(), strict=True):
                    document.request_ids.get(name, []).append(each)
        terminal.print_json(document)
    else:
        terminal.print_lines(findings_lines(projection, projection.findings[: limit or 20]))
