"""`cacheshadow api`."""

from typing import TYPE_CHECKING

import click

from cacheshadow.options.levers import lever_options
from cacheshadow.options.reading import Reading
from cacheshadow.options.traffic import reading_options

if TYPE_CHECKING:
    from projections.levers.options import LeverOptions


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), help="The port; 0 takes any free one.")
@click.option("--host", help="The address to listen on. Any but loopback needs a token.")
@reading_options
@lever_options
def command(reading: Reading, levers: LeverOptions, port: int | None, host: str | None) -> None:
    """Serve the results over HTTP, read-only, with OpenAPI and Prometheus metrics.

    Follows the store, or only the FILEs if any are given. The default address is 127.0.0.1:8485.
    If CACHESHADOW_API_TOKEN is set, clients must send it as a bearer token.
    """
    from cacheshadow.service.access import Access
    from cacheshadow.service.answers import Answers
    from cacheshadow.service.api import Api, serve
    from cacheshadow.service.lifetime import check_reading, run_to_the_end
    from cacheshadow.sidecar import listening

    settings = reading.settings.overridden(api_host=host or None, api_port=port)
    access = Access(settings.api_host, settings.api_token)
    check_reading(reading)
    listener = listening.listen(settings.api_host, settings.api_port, "--port")
    answers, url = Answers(reading, levers), listening.url_of(listener)
    if reading.paths:
        answers.following.source()

    def announce_and_serve() -> None:
        click.echo(
            f"The API is listening on {url}\n"
            f"  Report   {url}/v1/report\n"
            f"  Summary  {url}/v1/summary\n"
            f"  OpenAPI  {url}/openapi.json"
        )
        serve(Api(answers, access), listener)

    run_to_the_end(announce_and_serve)
