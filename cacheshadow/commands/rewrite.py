from pathlib import Path

import click
import msgspec

from cacheshadow.options.logged_requests import LoggedCall, logged_requests
from cacheshadow.options.output_file import check_output
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import window_options
from cacheshadow.output.file_feedback import warn
from observer import private_files
from observer.dialects.secrets import without_secrets
from observer.errors import UserError
from observer.model.observation import SECOND
from observer.model.values import Json
from projections.words import counted, usd


@click.command()
@window_options
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Where to write the requests, as Exchange JSONL.",
)
@click.option(
    "--what-ifs", is_flag=True, help="Also make the changes that alter what the model sees."
)
def command(reading: Reading, output: Path, what_ifs: bool) -> None:
    """Apply the plan to logged requests, for your own evals. Nothing is sent."""
    check_output(output, reading)
    for folder in filter(Path.is_dir, map(Path, reading.files)):
        if output.resolve().is_relative_to(folder.resolve()):
            raise UserError(f"{output} is in {folder}, and would be read as calls next time.")
    with_secrets = rebuilt = 0
    with logged_requests(reading, output.parent) as requests:
        analysis = reading.analyse(breakdowns=())
        requests.apply(analysis, what_ifs)
        with open(output, "wb", opener=private_files.opener) as file:
            for call, body in requests.in_time_order():
                shown = without_secrets(body)
                with_secrets += shown != body
                rebuilt += call.request.rebuilt
                file.write(msgspec.json.encode(_exchange(call, shown)) + b"\n")
    if requests.without_body:
        warn(f"Left out {counted(requests.without_body, 'call')} whose request is not in the log.")
    if with_secrets:
        warn(f"Left out the credentials inside {counted(with_secrets, 'request')}.")
    if rebuilt:
        warn(f"The log only describes {counted(rebuilt, 'request')}: settings may be missing.")
    said = f"Wrote {counted(len(requests.places), 'request')} to {output}, "
    said += f"{len(requests.edited):,} edited."
    result = analysis.projection
    # The figures are for all calls, so they are these requests' only if none is left out.
    after = result.with_what_ifs_input_usd if what_ifs else result.input_usd.achievable
    if requests.edited and after < result.input_usd.actual and not requests.without_body:
        said += f" Their input would cost {usd(after)} instead of {usd(result.input_usd.actual)}."
    click.echo(said, err=True)


def _exchange(call: LoggedCall, body: Json) -> Json:
    known = {
        "first_token_at": call.first_byte_at / SECOND,
        "url": call.request.url,
        # A fingerprint keeps the caches apart, and a log's own name for it may be the API key.
        "tenant": call.account and f"{call.account:016x}",
        **{name: getattr(call, name) for name in ("session", "label", "team", "project")},
    }
    fields = {name: value for name, value in known.items() if value}
    return {"sent_at": call.started_at / SECOND, **fields, "request": body, "response": None}
