import os
import shlex
import shutil
import sys
import time
from pathlib import Path

import click

from cacheshadow.options.reading import MADE_UP, Reading
from cacheshadow.options.traffic import DEMO

FOLDER = "demo-store"
READERS = (
    *("summary", "findings", "tui", "report", "receipts", "context", "levers", "capacity"),
    *("compare", "api", "mcp"),
)
WAYS_ON = ("findings", "tui", "report -o demo.html")
DAY = 86400


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("reader", required=False, metavar="[COMMAND]", type=click.Choice(READERS))
@click.argument("arguments", nargs=-1, metavar="[ARGS]...", type=click.UNPROCESSED)
@click.pass_context
def command(context: click.Context, reader: str | None, arguments: tuple[str, ...]) -> None:
    """See the whole product on made-up traffic, with no key or network.

    Five made-up apps call a built-in stand-in provider through a real sidecar. The calls are dated
    over the last two days and kept, with their text, in a store of their own.

    With a COMMAND such as findings, tui or report, runs that on the demo's store.
    """
    home = _use_own_store()
    if not (reader and home.exists()):
        _record(home)
    if reader:
        from cacheshadow.cli import cli

        context.meta[DEMO] = True
        if reader != "summary":  # whose notes say so
            click.echo(MADE_UP, err=True)
        chosen = cli.get_command(context, reader)
        assert chosen
        with chosen.make_context(reader, list(arguments), parent=context.parent) as inner:
            chosen.invoke(inner)
    else:
        _print_summary()


def _use_own_store() -> Path:
    """From here on, this process and its children don't see the user's store, settings or key."""
    from cacheshadow.settings import PREFIX, load_settings

    for name in list(os.environ):
        if name.startswith(PREFIX) and name != f"{PREFIX}HOME":
            del os.environ[name]
    os.environ[f"{PREFIX}CONFIG"] = os.devnull
    os.environ[f"{PREFIX}KEY"] = "made-up traffic needs no secret key"
    home = load_settings().home / FOLDER
    os.environ[f"{PREFIX}HOME"] = str(home)
    return home


def _record(home: Path) -> None:
    from cacheshadow.demo.recording import record
    from cacheshadow.demo.traffic import DAYS, script

    calls = script((time.time() // DAY - DAYS) * DAY)
    label = f"Sending {len(calls):,} made-up calls through a sidecar"
    with click.progressbar(calls, label=label, file=sys.stderr, width=20) as progress:
        record(progress, home)


def _print_summary() -> None:
    import msgspec

    from cacheshadow.output import terminal
    from cacheshadow.output.summary_text import SCREEN_LINES, summary_lines

    reading = Reading(made_up=True)
    # The ways on take the place of the summary's own note and its pointer to the findings.
    projection = reading.analyse(breakdowns=()).projection
    projection = msgspec.structs.replace(projection, findings=[], notes=[])
    program = _program()
    ways_on = [
        "",
        "This traffic is made up. Look further:",
        *(f"  {program} demo {way}" for way in WAYS_ON),
    ]
    height = SCREEN_LINES
    if sys.stdout.isatty():
        rows = shutil.get_terminal_size().lines - 1  # the last is for the prompt
        if rows < height + len(ways_on):
            ways_on = [f"Made-up traffic. Next: {program} demo findings (or demo tui)"]
        height = rows - len(ways_on)
    terminal.print_lines(summary_lines(projection, reading.command_line, height=height) + ways_on)


def _program() -> str:
    """What starts this program in the user's shell, whose PATH may not be ours."""
    script = Path(sys.executable).with_name("cacheshadow")
    found = shutil.which("cacheshadow")
    if "UV" not in os.environ and found and Path(found).resolve().parent == script.parent.resolve():
        return "cacheshadow"
    if "UV_RUN_RECURSION_DEPTH" in os.environ and script.parents[2] == Path.cwd():
        return "uv run cacheshadow"
    return shlex.join([str(script)] if script.exists() else [sys.executable, "-m", "cacheshadow"])
