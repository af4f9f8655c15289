import sys
from pathlib import Path

import click

from cacheshadow.options import exports
from cacheshadow.options.guard import Guard, guard_options
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import reading_options
from observer.errors import UserError

GROUPINGS = (
    *("team", "project", "model", "provider", "key", "user", "label", "session", "workload"),
    *("day", "month", "workspace"),
)


@click.command()
@reading_options
@click.option(
    "--by",
    multiple=True,
    type=click.Choice(GROUPINGS, case_sensitive=False),
    help="Break the totals down.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the whole projection as JSON.")
@guard_options
def command(reading: Reading, by: tuple[str, ...], as_json: bool, guard: Guard) -> None:
    """What prompt caching saves now, and what it could save.

    Reads the store, or only the FILEs if any are given. A provider's usage or cost export alone
    gives today's rate and saving.
    """
    from cacheshadow.output import terminal
    from cacheshadow.output.summary_text import summary_lines

    exported, traffic = exports.set_apart(reading)
    if exported:
        if traffic.paths:
            raise UserError(
                f"{exported[0]} is a billing export, which would count the logs' calls twice. "
                "Read it alone, or compare the two with `cacheshadow reconcile`."
            )
        if guard.is_wanted:
            raise click.UsageError("The guard checks traffic, and can't check a billing export.")
        _of_exports(exported, reading, by, as_json)
        return
    if "workspace" in by:
        raise click.UsageError("Only a billing export names workspaces. Try --by key or project.")
    guard.check_files(reading)
    if guard.baseline or guard.sarif or guard.markdown:
        reading.guess_source()
    projection = reading.analyse(breakdowns=by, breakdown_rows=None).projection
    if as_json:
        terminal.print_json(projection)
    else:
        terminal.print_lines(summary_lines(projection, reading.command_line, by))
    sys.exit(guard.enforce(projection, reading))


def _of_exports(paths: list[Path], reading: Reading, by: tuple[str, ...], as_json: bool) -> None:
    from cacheshadow.output import terminal
    from cacheshadow.output.statement_text import statement_lines

    notes: list[str] = []
    statement = exports.stated(exports.exported_days(paths, reading, notes), reading, by, notes)
    if as_json:
        terminal.print_json(statement)
    else:
        terminal.print_lines(statement_lines(statement, by))
