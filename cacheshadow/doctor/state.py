"""Checks of the state folder, the store, its key and its prices."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from datetime import UTC, date, datetime
from pathlib import Path

from cacheshadow.doctor.check import Check, ago, seconds_since
from cacheshadow.options.window import DAY, shown
from cacheshadow.settings import Settings
from observer.fingerprint.key import (
    FILE_VARIABLE,
    OLD_FILE,
    VARIABLE,
    existing_key,
    key_file,
    key_id,
)
from observer.fleet.destinations import Folder, destination
from observer.model.observation import SECOND
from observer.model.traffic import Window
from observer.store import salvage
from observer.store.store import Status, Store
from projections.pricing.files import price_lists
from projections.words import counted, first_few

FULL_BYTES = 10**7
LOW_BYTES = 10**9
OLD_PRICES_DAYS = 60
RECENT_DAYS = 7
LATE_SHIPMENT_SECONDS = 600


def folder(home: Path) -> Iterator[Check]:
    if why := _unwritable(home):
        advice = "Nothing can be recorded. Mend that, or set CACHESHADOW_HOME."
        yield Check("folder", "fail", f"Can't write to {home}: {why}.", advice)
        return
    free = shutil.disk_usage(_nearest(home)).free
    says = f"{home}{'' if home.exists() else ' (not made yet)'}, with {_size(free)} free."
    if free < LOW_BYTES:
        advice = "Calls are lost when the disk is full. Free some space."
        yield Check("folder", "fail" if free < FULL_BYTES else "warn", says, advice)
    else:
        yield Check("folder", "ok", says)


def damage(store: Store) -> Iterator[Check]:
    if salvage.is_damaged(store.database) and salvage.mend(store.database):
        advice = "Check the disk. `cacheshadow summary` counts the calls that were lost."
        says = "The store was damaged. What could be read is now in a fresh one."
        yield Check("store", "fail", says, advice)
    elif copies := salvage.damaged_copies(store.home):
        says = f"The store was damaged and has been mended. The old file is {copies[-1]}."
        yield Check("store", "warn", says, "Check the disk, then delete that file.")


def store(status: Status) -> Iterator[Check]:
    if status.waiting:
        says = f"{counted(status.waiting, 'call')} can't be moved from the spool into the store."
        advice = (
            "Close any program that holds store.duckdb open, and check the disk's free space. "
            "`cacheshadow summary --json` has the reason, under gaps."
        )
        yield Check("store", "fail", says, advice)
    elif status.schema_version is None:
        yield Check("store", "ok", "There is none yet. The first call makes it.")
    else:
        yield Check("store", "ok", f"{counted(status.calls, 'call')} in {_size(status.size)}.")
    if status.last_loss_at and seconds_since(status.last_loss_at) < DAY:
        says = f"{counted(status.lost, 'call')} not recorded, the last {ago(status.last_loss_at)}."
        advice = "`cacheshadow summary --json` has the reasons, under gaps."
        yield Check("losses", "warn", says, advice)


def key(home: Path, status: Status | None) -> Iterator[Check]:
    given, file = bool(os.environ.get(VARIABLE, "").strip()), key_file(home)
    where, ours = VARIABLE if given else str(file), existing_key(home)
    name_it = f"Set {FILE_VARIABLE} to a file elsewhere that the sidecar can write."
    if (old := home / OLD_FILE).is_file() or (not given and file.is_relative_to(home)):
        says = "The key is in the state folder, so a copy of it lets someone guess at prompts."
        moves = "The next `serve`, `run` or `import` moves it. If not: " * old.is_file()
        yield Check("key", "warn", says, moves + name_it)
    elif not ours and (why := _unwritable(file.parent)):
        yield Check("key", "warn", f"The key can't be saved in {file}: {why}.", name_it)
    elif status and status.key_id not in (None, ours and key_id(ours)):
        says = f"The latest call was recorded with another key than that in {where}."
        advice = (
            "Recording goes on, but reuse between calls under two keys goes unseen. "
            f"Restore {file}, or set {VARIABLE} to the sidecar's key."
        )
        yield Check("key", "warn", says if ours else "The store's key is missing.", advice)
    else:
        apart = f" The store keeps {status.keys} keys apart." if status and status.keys > 1 else ""
        yield Check("key", "ok", f"From {where}.{apart}" if ours else "There is none yet.")


def prices(settings: Settings, store: Store, status: Status | None) -> Iterator[Check]:
    book, refreshed = settings.price_book(), settings.refreshed_prices
    checked = price_lists(refreshed if os.access(refreshed, os.F_OK) else None)[0].checked
    says = f"The list is of {checked}" + f", with {settings.prices} over it" * bool(settings.prices)
    if (date.today() - date.fromisoformat(checked)).days > OLD_PRICES_DAYS:
        yield Check("prices", "warn", f"{says}.", "Run `cacheshadow prices --refresh`.")
    else:
        yield Check("prices", "ok", f"{says}.")
    if not (status and status.last_call_at):
        return
    census = store.snapshot().census(Window(status.last_call_at - RECENT_DAYS * DAY * SECOND))
    models = zip(census.provider.tolist(), census.model.tolist(), strict=True)
    last_seen = dict(zip(models, census.last_at.tolist(), strict=True))
    if unpriced := sorted(
        {
            model
            for (provider, model), at in last_seen.items()
            if model
            and not book.tariff(provider, model).quote(datetime.fromtimestamp(at / SECOND, UTC))
        }
    ):
        advice = (
            "Their calls are left out of the money, as is usual on your own server. Otherwise run "
            "`cacheshadow prices --refresh`, or write a price file as `cacheshadow prices --help` "
            "shows."
        )
        yield Check("prices", "warn", f"No price for {first_few(unpriced)}.", advice)


def shipping(dest: str, status: Status | None) -> Iterator[Check]:
    if status and status.unshipped and (since := status.unshipped_since):
        late = seconds_since(since) > LATE_SHIPMENT_SECONDS
        says = (
            f"{counted(status.unshipped, 'call')} not yet shipped, the first stored {ago(since)}."
        )
        yield Check("ship", "warn" if late else "ok", says, "Run `cacheshadow ship`." * late)
    if not dest:
        return
    target = destination(dest)
    if isinstance(target, Folder) and (why := _unwritable(target.root)):
        yield Check("ship", "fail", f"Can't write to {target}: {why}.", "Mend that folder.")
    elif not os.environ.get(VARIABLE, "").strip():
        advice = f"Give all sidecars that ship to {target} one, or their calls can't be merged."
        yield Check("ship", "warn", f"{VARIABLE} is not set.", advice)
    elif isinstance(target, Folder):
        yield Check("ship", "ok", f"To {target}.")
    else:
        yield Check("ship", "ok", f"To {target}, which was not tried. `cacheshadow ship` tries it.")


def traffic(status: Status, expected_since: int | None) -> Iterator[Check]:
    last = status.last_call_at
    says = "No call has been recorded." if last is None else f"The last call started {ago(last)}."
    advice = "Set each client's base URL as `cacheshadow serve` prints it, and restart the client."
    if expected_since is not None and (last is None or last < expected_since):
        says += f" One was expected since {shown(expected_since)}."
        yield Check("traffic", "fail", says, advice)
    elif last is None or (expected_since is None and seconds_since(last) > DAY):
        yield Check("traffic", "warn", says, advice)
    else:
        yield Check("traffic", "ok", says)


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def _unwritable(path: Path) -> str | None:
    """Why a file can't be made there, or the folder itself if it is missing."""
    try:
        with tempfile.TemporaryFile(dir=_nearest(path), buffering=0) as trial:
            trial.write(b".")
    except OSError as error:
        return (error.strerror or "it failed").lower()
    return None


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
