"""The files of a repository that could hold a prompt."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

LARGEST_FILE = 2 << 20
# Other people's code, secrets, recorded traffic and data.
NEVER = GitIgnoreSpec.from_lines(
    """
    .git .hg node_modules/ site-packages/ __pycache__/ .*_cache/ .env .env.* *.pem *.key
    *.har *.jsonl *.ndjson *.log *.sarif *.csv *.tsv *.lock *-lock.* *.min.* *.map *.svg
    """.split()  # noqa: SIM905
)

type Ignores = list[tuple[str, GitIgnoreSpec]]  # each with its folder, the outermost first


def repository_of(folder: Path) -> Path | None:
    folder = folder.resolve()
    return next((it for it in (folder, *folder.parents) if os.path.lexists(it / ".git")), None)


def files_in(root: Path) -> Iterator[Path]:
    """Those that Git would not ignore. Links are not followed, so none is outside the folder."""
    root, ignores = root.resolve(), []
    if top := repository_of(root):
        ignores = _ignores(top, ".git/info/exclude")
        for folder in (it for it in reversed(root.parents) if it.is_relative_to(top)):
            ignores += _ignores(folder)
    return _walk(root, ignores)


def text_of(path: Path) -> str:
    """Empty for a file that is unreadable, large or not text."""
    with suppress(OSError):
        if path.stat().st_size <= LARGEST_FILE:
            text = path.read_text("utf-8-sig", errors="replace")
            return "" if "\0" in text else text
    return ""


def _ignores(folder: Path, name: str = ".gitignore") -> Ignores:
    lines = text_of(folder / name).splitlines() if (folder / name).is_file() else []
    return [(folder.as_posix(), GitIgnoreSpec.from_lines(filter(_is_pattern, lines)))] * bool(lines)


def _is_pattern(line: str) -> bool:
    """Git passes over a malformed one."""
    with suppress(ValueError):
        return GitIgnoreSpec.from_lines([line]) is not None
    return False


def _walk(folder: Path, ignores: Ignores) -> Iterator[Path]:
    ignores = ignores + _ignores(folder)
    try:
        entries = sorted(os.scandir(folder), key=lambda it: it.name)
    except OSError:
        return
    if any(entry.name == "pyvenv.cfg" for entry in entries):
        return
    for entry in entries:
        is_folder = entry.is_dir(follow_symlinks=False)
        end, path = "/" * is_folder, Path(entry.path)
        if NEVER.match_file(entry.name + end) or _is_ignored(path.as_posix() + end, ignores):
            continue
        if is_folder:
            yield from _walk(path, ignores)
        elif entry.is_file(follow_symlinks=False):
            yield path


def _is_ignored(path: str, ignores: Ignores) -> bool:
    for folder, spec in reversed(ignores):
        if (verdict := spec.check_file(path.removeprefix(folder).lstrip("/")).include) is not None:
            return verdict
    return False
