"""A folder of worked-out results beside the store. It is only a cache: every fault is a miss."""

import os
import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol, runtime_checkable

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from observer import private_files
from observer.model.traffic import Hashes, Ints, Window

PREFIX = "store.answers."
LEAST_ROOM = 64 << 20
SHARE_OF_STORE, SHARE_OF_FREE_SPACE = 0.5, 0.25
_CHECK = 16  # bytes


@dataclass(frozen=True)
class AnswerFolder:
    path: Path
    room: int  # bytes

    @classmethod
    def beside(cls, store: Path, edition: str) -> AnswerFolder | None:
        """Drops other editions. It needs the store's lock, so that it can't undo a prune."""
        path = store.with_name(PREFIX + xxh3_128_hexdigest(edition.encode()))
        found = store.stat()
        if found.st_uid != os.geteuid() or path.is_symlink():  # its owner must be able to prune it
            return None
        drop_answers(store.parent, but=path)
        with suppress(OSError):
            path.mkdir(0o700, exist_ok=True)
        room = max(LEAST_ROOM, found.st_size * SHARE_OF_STORE)
        return cls(path, int(min(room, shutil.disk_usage(store).free * SHARE_OF_FREE_SPACE)))

    def get(self, key: str) -> bytes | None:
        file = self.path / key
        try:
            if not file.is_file() or file.stat().st_size > self.room:
                return None
            whole = file.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(file)
        check, content = whole[:_CHECK], whole[_CHECK:]
        return content if check == _check(key, content) else None

    def put(self, key: str, content: bytes) -> None:
        """It never makes the folder, so nothing is written once a prune has removed that."""
        if len(content) > self.room:
            return
        draft = self.path / f"{key}.{secrets.token_hex(4)}"
        try:
            with open(draft, "xb", opener=private_files.opener) as file:
                file.writelines((_check(key, content), content))
            draft.replace(self.path / key)
            self._trim()
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def _trim(self) -> None:
        """Keeps what was used last."""
        files, used = [], 0
        for file in self.path.iterdir():
            with suppress(FileNotFoundError):
                found = file.lstat()
                files.append((found.st_mtime_ns, found.st_size, file))
        for _, size, file in sorted(files, reverse=True):
            if (used := used + size) > self.room:
                with suppress(OSError):
                    file.unlink()


class Answers(NamedTuple):
    """Where results are kept, and what tells whether the calls behind one have changed."""

    folder: AnswerFolder
    minutes: Ints  # the start of each that has calls, rising
    marks: Hashes  # of all that is known of each minute's calls
    has_text: bool  # in the store


@runtime_checkable
class KeepsAnswers(Protocol):
    def answers(self, window: Window, edition: str) -> Answers | None:
        """`edition` stands for all that results depend on, other than the traffic."""


def drop_answers(home: Path, but: Path | None = None) -> list[Path]:
    """Returns the folders that it could not remove."""
    found = (it for it in home.glob(f"{PREFIX}*") if it != but)
    folders = [it for it in found if it.is_dir(follow_symlinks=False)]
    for folder in folders * 3:  # another process can add a file until the folder is gone
        shutil.rmtree(folder, ignore_errors=True)
    return [it for it in folders if it.exists()]


def _check(key: str, content: bytes) -> bytes:
    return xxh3_128_digest(key.encode() + xxh3_128_digest(content))
