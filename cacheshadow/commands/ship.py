"""`cacheshadow ship`."""

import click

from cacheshadow.settings import load_settings
from observer.errors import UserError
from projections.words import counted


@click.command("ship")
@click.argument("dest", required=False)
def command(dest: str | None) -> None:
    """Copy new observations to a folder, or to s3://BUCKET/PREFIX, as Parquet files.

    Only fingerprints and usage are shipped, never text. It is safe to repeat or interrupt. Give
    every store the same CACHESHADOW_KEY, then read them all as one: cacheshadow summary DEST

    A bucket uses the usual AWS_ variables; set AWS_ENDPOINT_URL for a server other than Amazon's.
    DEST defaults to the `ship` setting.
    """
    from observer.fleet.shipping import Shipper
    from observer.store.store import Store

    settings = load_settings(ship=dest)
    if not settings.ship:
        raise UserError("Say where to ship: a folder, or s3://BUCKET/PREFIX.")
    store = Store(settings.home)
    try:
        shipments = list(Shipper(store, settings.ship).ship())
    except UserError as error:
        if left := store.backlog()[0]:
            raise UserError(f"{error} Calls not shipped: {left:,}.") from error
        raise
    if shipments:
        calls = sum(shipment.calls for shipment in shipments)
        size = sum(shipment.size for shipment in shipments)
        click.echo(
            f"Shipped {counted(calls, 'call')} to {settings.ship} "
            f"({counted(len(shipments), 'file')}, {size / 1000:,.0f} kB)."
        )
    else:
        click.echo(f"Nothing new to ship from {settings.home}.")
    for reason in dict.fromkeys(gap.reason for gap in store.catch_up()):
        click.echo(f"Warning: some calls were not shipped: {reason}", err=True)
