"""`cacheshadow compare`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import window_options
from cacheshadow.options.window import moment
from cacheshadow.output.plain_text import aligned, wrapped
from projections.words import percent, usd

if TYPE_CHECKING:
    from projections.compare.result import Arm, Comparison, Latency

MOST_WORKLOADS = 10
LONGEST_NAME = 24


@click.command()
@window_options
@click.option("--at", metavar="WHEN", help="When the change was made, such as 2026-12-01T09:00.")
@click.option(
    "--labels", nargs=2, metavar="OLD NEW", help="Two labels: without the change, and with it."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
def command(
    reading: Reading, at: str | None, labels: tuple[str, str] | None, as_json: bool
) -> None:
    """Measure what a change did to the bill.

    \b
      cacheshadow compare before.har after.har
      cacheshadow compare --at 2026-12-01T09:00
      cacheshadow compare --labels control cached

    The last two read the store, or only the FILEs if any are given. It compares like with like,
    so a change in volume or mix is not taken for a saving. It doesn't measure the quality of
    answers.
    """
    two_files = len(reading.files) == 2 and not (
        reading.claude_code or reading.codex or reading.agents
    )
    if (at and labels) or not (at or labels or two_files):
        raise click.UsageError(
            "Give two files, BEFORE and AFTER, or --at WHEN or --labels OLD NEW."
        )
    if labels and labels[0] == labels[1]:
        raise click.UsageError("Give --labels two different labels.")
    from cacheshadow.output import terminal
    from projections.compare.arms import Against, AtTime, ByLabel, Split
    from projections.compare.measure import compare

    split: Split
    if at or labels:
        split = ByLabel(labels) if labels else AtTime(moment(at, "--at", time.time()) or 0)
    else:
        before, after = map(str, reading.files)
        reading, second = replace(reading, files=[before]), replace(reading, files=[after])
        short = Path(before).name, Path(after).name
        split = Against(short if short[0] != short[1] else (before, after), second.source())
    source = reading.source()
    reading.require_traffic(source, reading.window)
    with reading.executor() as executor:
        result = compare(source, reading.price_book(), split, reading.window, executor)
    if as_json:
        terminal.print_json(result)
    else:
        terminal.print_lines(_lines(result))


def _latency(latency: Latency | None) -> str:
    return f"{latency.p50_ms:,.0f} / {latency.p95_ms:,.0f}" if latency else "unknown"


def _column(arm: Arm) -> dict[str, str]:
    start, end = (str(at).replace("T", " ")[:16] for at in (arm.window.start, arm.window.end))
    return {
        "": arm.name[-LONGEST_NAME:],
        "From (UTC)": start,
        "To": end,
        "Requests": f"{arm.requests:,}",
        "Bill": usd(arm.bill_usd),
        "Input": usd(arm.input_usd),
        "Input, of list": percent(arm.rdr),
        "Output": usd(arm.output_usd),
        "Fees": usd(arm.fees_usd),
        "Cost of a request": usd(arm.usd_per_request),
        "Errors": percent(arm.error_rate),
        "First byte, ms (p50 / p95)": _latency(arm.first_byte),
        "Duration, ms (p50 / p95)": _latency(arm.duration),
    }


def _lines(result: Comparison) -> list[str]:
    from projections.compare.words import verdict

    before, after = _column(result.before), _column(result.after)
    if not (result.before.fees_usd or result.after.fees_usd):
        del before["Fees"]
    first, *rest = map(wrapped, verdict(result))
    lines = [click.style(first, bold=True), *rest, ""]
    lines += [*aligned([(name, before[name], after[name]) for name in before]), ""]
    rows = [
        (
            each.name[:34],
            f"{each.requests_before:,} / {each.requests_after:,}",
            *map(percent, (each.rdr_before, each.rdr_after, each.rdr_projected)),
            usd(each.saving_usd),
        )
        for each in result.workloads[:MOST_WORKLOADS]
    ]
    if rows:
        lines += aligned(
            [("Workload", "Requests", "Paid", "Pays", "Projected", "Bill saved"), *rows]
        )
        hidden = len(result.workloads) - len(rows)
        lines += [f"and {hidden:,} more, in --json"] * bool(hidden) + [""]
    return lines + list(map(wrapped, result.notes))
