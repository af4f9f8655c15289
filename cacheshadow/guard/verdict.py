"""What the guard makes of a projection."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from msgspec.structs import replace

from cacheshadow.guard.baseline import Accepted, matches
from cacheshadow.options.guard import Guard
from projections.explain.life_words import source_place
from projections.result import Finding, Projection, Workload

MAX_UNRECORDED_SHARE = 0.05
# A test ends before the reads that a write is for, so it would blame code that is right.
OF_UNREAD_WRITES, LONG_ENOUGH = ("wasted_write", "ttl_too_long"), timedelta(hours=1)


@dataclass(frozen=True)
class Judged:
    finding: Finding
    entry: Accepted
    state: Literal["open", "new", "worse", "accepted"]  # it is only "open" with no baseline
    fails: bool
    worse: str = ""

    @property
    def words(self) -> str:
        finding, place = self.finding, source_place(self.finding)
        state = {"new": " (new)", "worse": f" (worse: {self.worse})"}.get(self.state, "")
        where = finding.workload + f", at {place}" * bool(place)
        return f"{finding.cause} in {where}{state}: {finding.fix}"


@dataclass(frozen=True)
class Verdict:
    judged: list[Judged]  # the open findings
    others: list[str]  # failures that are no finding's
    is_checkable: bool = True
    gone: int = 0  # accepted findings that were not seen

    @classmethod
    def of(cls, guard: Guard, projection: Projection, baseline: list[Accepted] | None) -> Verdict:
        if guard and (why := _unfit(projection)):
            return cls([], [why], is_checkable=False)
        workloads = {it.name: it for it in projection.workloads}
        found = [
            each
            for it in projection.findings
            if it.status != "fixed"
            for each in _by_workload(it, workloads)
        ]
        entries = [Accepted.of(it, workloads[it.workload]) for it in found]
        known = matches(entries, entries if guard.update_baseline else baseline or [])
        causes = guard.fail_on or ("any",) * bool(guard.baseline)
        judged, spared = [], OF_UNREAD_WRITES * _is_brief(projection)
        for index, (finding, entry) in enumerate(zip(found, entries, strict=True)):
            counts = finding.cause in causes or ("any" in causes and finding.cause not in spared)
            if index not in known:
                judged.append(Judged(finding, entry, "new" if guard.baseline else "open", counts))
            elif worse := entry.worse_than(known[index]):
                judged.append(Judged(finding, entry, "worse", counts, worse))
            else:
                judged.append(Judged(finding, entry, "accepted", False))
        gone = max(len(baseline or ()) - len(known), 0)
        return cls(judged, _above_rate(guard.max_rdr, projection), gone=gone)

    @property
    def failures(self) -> list[str]:
        return [it.words for it in self.judged if it.fails] + self.others


def _by_workload(finding: Finding, workloads: dict[str, Workload]) -> Iterator[Finding]:
    """Which workloads share a finding can change from run to run, and a baseline must not."""
    total = sum(workloads[name].totals.requests for name in finding.workloads)
    for name in finding.workloads:
        share = workloads[name].totals.requests / total
        yield replace(
            finding,
            workload=name,
            also_in=[],
            saving_tokens=round(finding.saving_tokens * share),
            saving_usd=finding.saving_usd * share,
            potential_usd=finding.potential_usd and finding.potential_usd * share,
        )


def _is_brief(projection: Projection) -> bool:
    start, end = projection.window.start, projection.window.end
    if not (start and end):
        return True
    return datetime.fromisoformat(end) - datetime.fromisoformat(start) < LONG_ENOUGH


def _unfit(projection: Projection) -> str:
    requests = projection.requests
    unrecorded = requests.dropped + requests.not_analysed
    if unrecorded > MAX_UNRECORDED_SHARE * (calls := requests.total + unrecorded):
        return (
            f"{unrecorded:,} of {calls:,} calls went unrecorded, which is over "
            f"{MAX_UNRECORDED_SHARE:.0%}, so the rest can't stand for them"
        )
    if not requests.total:
        return "no text generation call was seen, so nothing could be checked"
    return "every call failed, so nothing could be checked" * (requests.errors == requests.total)


def _above_rate(most: float | None, projection: Projection) -> list[str]:
    if most is None:
        return []
    rate = (projection.subscription or projection).rdr.actual
    rate = rate if projection.rdr.actual is None else projection.rdr.actual
    rates = {} if rate is None else {"the realized rate is {:.3f}": rate}
    if computed := projection.computed:
        share = computed.now / max(computed.prompt_tokens, 1)
        rates["with no price, {:.3f} of the input is computed"] = share
    if not rates:
        return ["no call has both usage and a price, so --max-rdr can't be checked"]
    return [
        f"{words.format(it)}, above --max-rdr {most:g}"
        for words, it in rates.items()
        if it > most + 1e-9
    ]
