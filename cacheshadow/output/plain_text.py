"""Aligned plain text for the terminal."""

import shutil
import textwrap
from collections.abc import Sequence

from projections.words import printable


def width() -> int:
    return max(min(shutil.get_terminal_size().columns, 110), 60)


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """Rows as lines. The first `left` columns align left, and the others right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if at < left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        printable(text),
        width(),
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


def wrapped_lines(
    text: str, indent: str = "", lines: int | None = None, first: str | None = None
) -> list[str]:
    return textwrap.wrap(
        printable(text),
        width(),
        initial_indent=indent if first is None else first,
        subsequent_indent=indent,
        max_lines=lines,
        placeholder=" ...",
        break_on_hyphens=False,
    )
