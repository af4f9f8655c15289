"""`cacheshadow prune`."""

import time

import click

from cacheshadow.options.window import moment
from cacheshadow.settings import load_settings
from projections.words import counted


@click.command("prune")
@click.option(
    "--older-than",
    "--before",
    "before",
    metavar="WHEN",
    help="Calls older than a span, such as 30d, or before a date or time (UTC).",
)
@click.option("--label", "labels", multiple=True, help="Calls with this label. May be repeated.")
@click.option("--all", "everything", is_flag=True, help="Every call.")
@click.option("--dry-run", is_flag=True, help="Only say how many calls it would delete.")
@click.option("--force", is_flag=True, help="Also delete calls that are not yet shipped.")
def command(
    before: str | None, labels: tuple[str, ...], everything: bool, dry_run: bool, force: bool
) -> None:
    """Delete calls from the store, with any text that was kept for them.

    Given an age and a label, it deletes the calls that meet both. The store is written anew, so
    nothing lingers in its files. A sidecar can keep running. Shipments are not touched, and a store
    that ships keeps the calls that it has not yet shipped.
    """
    if everything == bool(before or labels):
        raise click.UsageError("Give --older-than, --label or both, or else --all alone.")
    if before is not None and (not before.strip() or before.strip().isdigit()):
        raise click.UsageError("Give --older-than a unit, as in 30d or 12h, or a date.")

    from observer.store import salvage, shipped
    from observer.store.pruning import Selection, prune
    from observer.store.store import Store

    settings = load_settings()
    if settings.ship and settings.home.exists():
        shipped.expect(settings.home)
    selection = Selection(moment(before, "--older-than", time.time()), labels)
    pruned = prune(Store(settings.home), selection, dry_run, force)
    verb = "Would delete" if dry_run else "Deleted"
    click.echo(f"{verb} {counted(pruned.calls, 'call')}, leaving {pruned.remaining:,}.")
    if pruned.unshipped:
        click.echo(
            f"Kept {counted(pruned.unshipped, 'call')} not yet shipped. Run `cacheshadow ship` "
            "first, or add --force."
        )
    for copy in salvage.damaged_copies(settings.home):
        if not everything:
            click.echo(f"{copy} may hold such calls too. Delete it once you don't need it.")
        elif not dry_run:
            copy.unlink()
