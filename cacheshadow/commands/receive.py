"""`cacheshadow receive`."""

import os
import signal

import click

from cacheshadow.exit_status import ExitStatus
from cacheshadow.settings import load_settings

GRACE_SECONDS = 10
OWN_SETTINGS = ("receive_host", "receive_port", "receive_token")


@click.command("receive")
@click.option("--port", type=click.IntRange(0, 65535), help="The port; 0 takes any free one.")
@click.option("--host", help="The address to listen on. Any but loopback needs a token.")
@click.option("--ship", metavar="DEST", help="Also ship to this folder or s3://BUCKET/PREFIX.")
def command(port: int | None, host: str | None, ship: str | None) -> None:
    """Record calls from telemetry, with nothing in the request path.

    It takes OTLP over HTTP, LiteLLM's webhook and Exchange JSONL, and prints what to set in each
    sender. Only usage and fingerprints are stored. The default address is 127.0.0.1:4318.
    If CACHESHADOW_RECEIVE_TOKEN is set, senders must give it as a bearer token.
    """
    from cacheshadow.receiver.instructions import TOKEN_VARIABLE, instructions
    from cacheshadow.receiver.server import Receiver
    from cacheshadow.service.access import Access
    from cacheshadow.service.http_server import http_server
    from cacheshadow.sidecar import listening
    from observer.fleet.destinations import destination
    from observer.recording.intake import Intake
    from observer.recording.upkeep import Upkeep
    from observer.store.retention import Retention
    from observer.store.store import Store

    settings = load_settings(
        for_traffic=True,
        needs=OWN_SETTINGS,
        receive_host=host or None,
        receive_port=port,
        ship=ship,
    )
    access = Access(settings.receive_host, settings.receive_token, "the receiver", TOKEN_VARIABLE)
    if settings.ship:
        destination(settings.ship)
    listener = listening.listen(settings.receive_host, settings.receive_port, "--port")
    # A batch sent just as an idle connection closes is lost, and LiteLLM doesn't try again.
    headers = [("connection", "close")]
    server = http_server(Receiver(Intake(settings.home), access), GRACE_SECONDS, headers=headers)
    # uvicorn raises the signal again when it has stopped, and the last shipment comes after that.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    retention = Retention(settings.retention_days, settings.retention_gb)
    upkeep = Upkeep(Store(settings.home), settings.ship, retention)
    click.echo(instructions(listening.url_of(listener), bool(access.token)))
    server.run([listener])
    upkeep.finish()
    os._exit(ExitStatus.OK)  # without waiting for a thread that is stuck on a disk or a bucket
