"""Find pieces of prompts in a folder of source code, by their fingerprints alone."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from observer.fingerprint.fingerprinter import Fingerprinter
from observer.repository.files import files_in, text_of
from observer.repository.renderings import SHORTEST, renderings

RENDERED = np.dtype([("hash", "u4"), ("size", "i4"), ("line", "i4")])


class _File(NamedTuple):
    version: tuple[int, int]
    rendered: NDArray[np.void]  # of RENDERED


class Repository:
    """A file is fingerprinted again only when it has changed. No text is kept."""

    def __init__(self, root: Path, key: bytes, left_out: Iterable[str] = ()) -> None:
        self.root, self._fingerprinter = root.resolve(), Fingerprinter(key)
        self._left_out = [Path(it).resolve() for it in left_out if Path(it).exists()]
        self._files: dict[str, _File] = {}

    def refresh(self) -> None:
        files = {}
        for path in files_in(self.root):
            if path not in self._left_out:
                with suppress(OSError):
                    name, status = path.relative_to(self.root).as_posix(), path.stat()
                    version, known = (status.st_mtime_ns, status.st_size), self._files.get(name)
                    is_same = known and known.version == version
                    files[name] = known if known and is_same else _File(version, self._read(path))
        self._files = files

    @property
    def paths(self) -> list[str]:
        return list(self._files)

    def text(self, path: str) -> str:
        return text_of(self.root / path)

    def holding(self, hashes: NDArray[np.uint32]) -> Iterator[tuple[str, NDArray[np.void]]]:
        """Each file that has some of these pieces, with the rows of RENDERED that match."""
        wanted = np.unique(hashes)
        for path, file in self._files.items() if len(wanted) else ():
            held = file.rendered["hash"]
            is_wanted = wanted.take(wanted.searchsorted(held), mode="clip") == held
            if len(hits := file.rendered[is_wanted]):
                yield path, hits

    def _read(self, path: Path) -> NDArray[np.void]:
        found = renderings(text_of(path), path.suffix.lower())
        pieces = [(line, text) for line, text in found if len(text) >= SHORTEST]
        rendered = np.empty(len(pieces), RENDERED)
        rendered["hash"] = self._fingerprinter.piece_hashes([it.encode() for _, it in pieces])
        rendered["size"] = [len(text) for _, text in pieces]
        rendered["line"] = [line for line, _ in pieces]
        return rendered


@lru_cache(1)
def repository_at(root: Path, key: bytes, left_out: tuple[str, ...]) -> Repository:
    """The same one for each analysis of a process that follows the traffic."""
    return Repository(root, key, left_out)
