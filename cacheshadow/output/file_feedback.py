"""What a person sees on stderr while files are read: progress, then what was left out."""

import sys
import time
from typing import TYPE_CHECKING

from observer.errors import UserError
from projections.words import counted, first_few, printable

if TYPE_CHECKING:
    from observer.importers import Progress
    from observer.model.traffic import Loss

QUIET_SECONDS = 2.0
REDRAW_SECONDS = 0.2
LOG_SECONDS = 10.0
SHOWN_LOSSES = 10
SHOWN_KINDS = 8
ERASE_LINE = "\r\x1b[K"


class ProgressLine:
    """Silent for a short job. Redraws one line on a terminal, and adds few lines to a log."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._due = time.monotonic() + (QUIET_SECONDS if self._on_terminal else LOG_SECONDS)
        self._drawn = False

    def __enter__(self) -> ProgressLine:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)

    def __call__(self, progress: Progress) -> None:
        if (now := time.monotonic()) < self._due:
            return
        line = f"Reading: {counted(progress.calls, 'call')}"
        if total := progress.bytes_total:
            line += f", {min(progress.bytes_read / total, 1):.0%} of {total / 1e6:,.0f} MB"
        self._due = now + (REDRAW_SECONDS if self._on_terminal else LOG_SECONDS)
        self._drawn = self._on_terminal
        print(
            ERASE_LINE + line if self._drawn else line + "\n", end="", file=sys.stderr, flush=True
        )


def report_losses(losses: list[Loss], calls: int) -> None:
    """Warn of what was left out. If that was everything, it is an error."""
    from observer.importers import PassedOver

    bad = [loss for loss in losses if loss.count]
    passed = {loss.reason: loss.records for loss in losses if isinstance(loss, PassedOver)}
    no_calls = f"{counted(sum(passed.values()), 'record')} with no call: " + first_few(
        [f"{kind} ({records:,})" for kind, records in passed.items()], SHOWN_KINDS
    )
    if not calls:
        if bad:
            raise UserError(printable(f"No call could be read. {bad[0].where}: {bad[0].reason}."))
        advice = f"They hold {no_calls}." if passed else "Check that they hold traffic."
        raise UserError(printable(f"There are no LLM calls in these files. {advice}"))
    for loss in bad[:SHOWN_LOSSES]:
        warn(f"{loss.where}: {loss.reason}.")
    if len(bad) > SHOWN_LOSSES:
        warn(f"{counted(sum(loss.count for loss in bad), 'bad record')} left out in all.")
    if unknown := [loss.where for loss in losses if loss.where and not loss.count]:
        files = counted(len(unknown), "file")
        warn(f"passed over {files} of no known format: {first_few(unknown, 3)}")
    if passed:
        print(printable(f"Passed over {no_calls}."), file=sys.stderr)


def warn(message: str) -> None:
    print(f"Warning: {printable(message)}", file=sys.stderr)
