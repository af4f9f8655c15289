"""The secret behind every fingerprint.

With the key and a store, a short line of a prompt can be guessed. So the key is kept outside the
state folder, which people copy, back up and attach to bug reports.
"""

import functools
import os
import secrets
import tempfile
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

from observer import private_files
from observer.errors import UserError, warn

VARIABLE = "CACHESHADOW_KEY"
FILE_VARIABLE = "CACHESHADOW_KEY_FILE"
SHORTEST = 32  # characters
OLD_FILE = "key"  # in the state folder, where release 0.1 kept it

_WHICH_KEY = "key-id"  # in a state folder whose key was moved when the user already had another


def load_key(home: Path) -> bytes:
    """32 bytes, made on first use. A key file's text, put in CACHESHADOW_KEY, gives the same."""
    with suppress(OSError):  # then it is used where it lies
        _move_out(home)
    if key := existing_key(home):
        return key
    try:
        _create(path := key_file(home), secrets.token_hex(32).encode())
    except OSError as error:
        return _passing_key(key_file(home), error.strerror)
    return _key(path.read_bytes(), path)


def existing_key(home: Path) -> bytes | None:
    if secret := os.fsencode(os.environ.get(VARIABLE, "")).strip():
        return _key(secret, VARIABLE)
    return _key(path.read_bytes(), path) if (path := key_file(home)).is_file() else None


def key_file(home: Path) -> Path:
    if (old := home / OLD_FILE).is_file():
        return old
    usual = _usual_file(home)
    with suppress(OSError):
        if (own := Path(f"{usual}-{os.fsdecode((home / _WHICH_KEY).read_bytes())}")).is_file():
            return own
    return usual


def key_id(key: bytes) -> str:
    """Tells keys apart without revealing them."""
    return blake2b(key, digest_size=8, person=b"key id").hexdigest()


def _usual_file(home: Path) -> Path:
    if named := os.environ.get(FILE_VARIABLE, "").strip():
        return Path(named).expanduser().absolute()
    # Not platformdirs: on macOS its folder for settings is the state folder.
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")  # noqa: PTH111
    usual, home = Path(config, "cacheshadow", "key").absolute(), home.resolve()
    inside = usual.resolve().is_relative_to(home)
    return home.parent / f".{home.name}.key" if inside else usual


def _key(secret: bytes, source: object) -> bytes:
    if len(secret.strip()) < SHORTEST:
        raise UserError(
            f"The fingerprint key in {source} has under {SHORTEST} characters, so it could be "
            "guessed. Replace it, such as by the output of `openssl rand -hex 32`."
        )
    return _digest(secret)


def _digest(secret: bytes) -> bytes:
    return blake2b(secret.strip(), digest_size=32).digest()


def _move_out(home: Path) -> None:
    old, usual = home / OLD_FILE, _usual_file(home)
    if not old.is_file() or old.resolve() == usual.resolve() or old.is_symlink():
        return
    if old.stat().st_uid != os.getuid():  # its owner would lose it
        return
    _key(secret := old.read_bytes().strip(), old)
    _create(usual, secret)
    if usual.read_bytes().strip() != secret:
        which = key_id(_digest(secret))
        _create(Path(f"{usual}-{which}"), secret)
        with open(home / _WHICH_KEY, "w", opener=private_files.opener) as note:
            note.write(which)
    old.unlink()
    warn(f"The fingerprint key was moved out of the state folder, to {key_file(home)}.")


@functools.cache
def _passing_key(path: Path, why: str | None) -> bytes:
    warn(
        f"The fingerprint key can't be saved in {path}: {why}. This process uses one of its own, "
        f"so reuse between its calls and others goes unseen. Set {FILE_VARIABLE} or {VARIABLE}."
    )
    return secrets.token_bytes(32)


def _create(path: Path, secret: bytes) -> None:
    """Unless it exists."""
    if path.is_file():
        return
    private_files.make_folder(path.parent)
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".key-") as draft:
        draft.write(secret + b"\n")
        draft.flush()
        os.fsync(draft.fileno())
        # A link appears whole and never replaces, so processes that start together agree.
        with suppress(FileExistsError):
            os.link(draft.name, path)
    private_files.sync(path.parent)
    path.read_bytes()  # raises if something that is no file has the name
