"""The options that fail a build when a change breaks the cache."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cacheshadow.exit_status import ExitStatus
from cacheshadow.options import amounts
from observer.errors import UserError
from projections.causes import CAUSES, Cause

if TYPE_CHECKING:
    from cacheshadow.options.reading import Reading
    from projections.result import Projection

_NO_FINDING = (Cause.NONE, Cause.PROVIDER_MISS, Cause.UNOBSERVED_HIT)
FINDING_CAUSES = [*(it.label for it in CAUSES if it not in _NO_FINDING), "any"]


@dataclass(frozen=True)
class Guard:
    max_rdr: float | None = None
    fail_on: tuple[str, ...] = ()
    baseline: Path | None = None
    update_baseline: bool = False
    sarif: Path | None = None
    markdown: Path | None = None

    def __bool__(self) -> bool:
        return self.max_rdr is not None or bool(self.fail_on or self.baseline)

    @property
    def is_wanted(self) -> bool:
        return bool(self or self.sarif or self.markdown)

    def check_files(self, reading: Reading) -> None:
        """A mistake is better found before a long run."""
        from cacheshadow.options.output_file import check_output

        if self.update_baseline and not self.baseline:
            raise click.UsageError("--update-baseline needs --baseline FILE.")
        written = {"--sarif": self.sarif, "--markdown": self.markdown, "--baseline": self.baseline}
        paths = {option: path for option, path in written.items() if path}
        if len({path.resolve() for path in paths.values()}) < len(paths):
            raise UserError(f"Give each of {', '.join(paths)} a file of its own.")
        for option, path in paths.items():
            check_output(path, reading, option)
        if self.baseline and (self.baseline.exists() or not self.update_baseline):
            from cacheshadow.guard.baseline import read_baseline

            read_baseline(self.baseline)

    def enforce(self, projection: Projection, reading: Reading) -> ExitStatus:
        if not self.is_wanted:
            return ExitStatus.OK
        from cacheshadow.guard.enforcing import enforce

        passes = enforce(self, projection, reading.source_folder)
        return ExitStatus.OK if passes else ExitStatus.GUARD


def _causes(_: click.Context, option: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
    names = [name.strip().lower().replace("-", "_") for each in given for name in each.split(",")]
    if unknown := [name for name in names if name not in FINDING_CAUSES]:
        raise click.BadParameter(
            f"{unknown[0]!r} is not one of {', '.join(FINDING_CAUSES)}.", param=option
        )
    return tuple(names)


def guard_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the guard's options to a click command, which gets them as `guard: Guard`."""
    file: dict[str, Any] = {"type": click.Path(path_type=Path), "metavar": "FILE"}

    @click.option(
        "--max-rdr",
        type=amounts.SHARE_OF_LIST,
        metavar="RATE",
        help=f"Exit with {ExitStatus.GUARD} if input costs more than this share of list.",
    )
    @click.option(
        "--fail-on",
        multiple=True,
        callback=_causes,
        metavar="CAUSE",
        help=f"Exit with {ExitStatus.GUARD} on an open finding with this cause, or with `any`.",
    )
    @click.option(
        "--baseline",
        **file,
        help=f"Exit with {ExitStatus.GUARD} only on findings that are new, or worse than in FILE.",
    )
    @click.option("--update-baseline", is_flag=True, help="Accept today's findings, in that FILE.")
    @click.option("--sarif", **file, help="Write the findings as SARIF, for code scanning.")
    @click.option("--markdown", **file, help="Write the verdict as Markdown, for a pull request.")
    @functools.wraps(command)
    def run(*args: Any, **given: Any) -> Any:
        guard = Guard(**{each.name: given.pop(each.name) for each in fields(Guard)})
        return command(*args, guard=guard, **given)

    return run
