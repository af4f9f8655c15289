"""The findings that a team has accepted.

The file is committed, so it holds no prompt text and no fingerprint, and nothing that depends on
the machine, the time or the number of calls.
"""

from pathlib import Path

import msgspec

from observer.errors import UserError
from projections.causes import Cause
from projections.result import Finding, Workload
from projections.words import percent

VERSION = 1
# Two runs of the same tests differ by this much.
SLACK = 0.1


class Accepted(msgspec.Struct, kw_only=True, omit_defaults=True):
    cause: str
    what_if: str | None = None
    model: str
    label: str = ""
    tools: list[str] = []
    file: str = ""
    where: str = ""
    missed: float  # the share of its workload's input tokens that it keeps from the cache
    overpays: float | None = None  # its workload's input beyond the ceiling, as a share of list

    @classmethod
    def of(cls, finding: Finding, workload: Workload) -> Accepted:
        tokens, rdr, calls = workload.totals.tokens, workload.totals.rdr, workload.totals.requests
        # The first call misses whatever the code does, and would weigh more in a short test.
        later = max(calls - 1, 1) / max(calls, 1)
        sent = later * tokens.input
        over = None if rdr.actual is None or rdr.ceiling is None else rdr.actual - rdr.ceiling
        return cls(
            cause=finding.cause,
            what_if=finding.what_if,
            model=workload.model,
            label=workload.label,
            tools=sorted(workload.tools),
            file=workload.source[0].path if workload.source else "",
            where=finding.where,
            missed=round(min(finding.saving_tokens / sent, 1), 2) if sent else 0,
            overpays=None if over is None else round(max(over, 0) / later, 2),
        )

    def likeness(self, other: Accepted) -> float:
        """0 if it is another fault. A new model or one more tool doesn't make it one."""
        if (self.cause, self.what_if, self.label) != (other.cause, other.what_if, other.label):
            return 0
        ours, theirs = set(self.tools), set(other.tools)
        tools = len(ours & theirs) / len(ours | theirs) if ours | theirs else 1
        if self.file and other.file:
            is_same = self.file == other.file
        else:
            is_same = bool(self.label) or (tools >= 0.5 and self.model == other.model)
        agreed = tools + (self.model == other.model) + (self.where == other.where)
        return is_same * (3 + agreed - abs(self.missed - other.missed))

    def worse_than(self, accepted: Accepted) -> str:
        """In what way; empty if it isn't. A clock that was accepted unticked may tick."""
        if accepted.cause == Cause.VOLATILE_TEXT.label and not accepted.missed:
            return ""
        for words, now, was in (
            ("misses {} of the input", self.missed, accepted.missed or None),
            ("overpays by {} of list", self.overpays, accepted.overpays),
        ):
            if now is not None and was is not None and now > was + SLACK + 1e-9:
                return f"{words.format(percent(now))}, up from {percent(was)}"
        return ""


class _Baseline(msgspec.Struct):
    cacheshadow_baseline: int
    accepted: list[Accepted]


def read_baseline(path: Path) -> list[Accepted]:
    try:
        text = path.read_text("utf-8-sig", errors="replace")
        baseline = msgspec.json.decode(text, type=_Baseline)
    except FileNotFoundError:
        raise UserError(f"There is no baseline {path}. Make it with --update-baseline.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(
            f"{path} is not a baseline: {error}. Mend it, or delete it and use --update-baseline."
        ) from None
    if baseline.cacheshadow_baseline != VERSION:
        raise UserError(f"{path} is from another version of cacheshadow. Upgrade to read it.")
    return baseline.accepted


def write_baseline(path: Path, accepted: list[Accepted]) -> None:
    """In a fixed order, so that its diffs are small."""
    encoded = msgspec.json.encode(_Baseline(VERSION, sorted(accepted, key=msgspec.json.encode)))
    path.write_bytes(msgspec.json.format(encoded) + b"\n")


def matches(found: list[Accepted], accepted: list[Accepted]) -> dict[int, Accepted]:
    """By index in `found`. Each accepted finding excuses one, the most like it."""
    pairs = [
        (-likeness, new, old)
        for new, one in enumerate(found)
        for old, other in enumerate(accepted)
        if (likeness := one.likeness(other))
    ]
    taken: dict[int, int] = {}
    for _, new, old in sorted(pairs):
        if new not in taken and old not in taken.values():
            taken[new] = old
    return {new: accepted[old] for new, old in taken.items()}
