"""When each finding was first and last seen, and whether it has been fixed or has just begun."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from observer.model.observation import DAY, HOUR
from observer.model.traffic import Floats, Ints
from projections.accounting.spells import Count, Evidence, Spells, Sum
from projections.advice import MoveText
from projections.causes import Cause
from projections.explain.edits import LEAVE_IT
from projections.explain.findings import ranked
from projections.explain.same_code import joined
from projections.explain.workload_views import Planner
from projections.planning.past import Mended
from projections.result import Finding, Projection
from projections.words import iso_time

FEWEST_SHOWS, FEWEST_TRIALS = 3, 10
BY_CHANCE = 0.001
NEARLY_ALL = 0.9
DEARER = 0.02  # of list, for a regression
# These come and go with the traffic's rhythm, so a lull is no fix.
OF_TIMING = (Cause.CONCURRENT, Cause.EXPIRED, Cause.WASTED_WRITE, Cause.EVICTED)
# Text may go on changing at no cost, once a marker stands ahead of it.
OF_TEXT = (Cause.VOLATILE_TEXT, Cause.SHARED_TEXT_IN_BLOCK, Cause.HISTORY_EDITED)
ONE_TEXT_FAULT = (Cause.VOLATILE_TEXT, Cause.SHARED_TEXT_IN_BLOCK)
LONG_LULL = 7 * DAY
CLOCK_WHY = (
    "The text that is cached states the request's own time of day. Too few requests missed here to "
    "price it, but each tick of that clock makes all behind it new to the cache."
)


def _rate(sums: Floats, price: Sum) -> float:
    return float(sums[price] / sums[Sum.LIST]) if sums[Sum.LIST] else 0.0


def _chance_of_none(faulty: int, among: int, others: int) -> float:
    """That none of the faulty is among the others, were they all shuffled."""
    place = np.arange(faulty)
    return float(np.prod((max(among, faulty) - place) / (max(among, faulty) + others - place)))


@dataclass(frozen=True)
class Life:
    """A cause in one workload. It shows in the spells from `begin` up to `end`."""

    spells: Spells
    cause: Cause
    evidence: Evidence
    begin: int
    end: int

    @classmethod
    def of(cls, spells: Spells, cause: Cause, in_system: bool = False) -> Life:
        """Repairs are proposed for the whole window, so one may take mended text for faulty.

        Where the markers have changed too, it is therefore enough that the misses have stopped.
        A fault in the system text has also ended if only the messages have one still.
        """
        life = cls._by(spells, cause, Evidence.ANY)
        kinds = [Evidence.MISSES] * (cause in OF_TEXT) + [Evidence.IN_SYSTEM] * in_system
        lives = (life, *(cls._by(spells, cause, it) for it in kinds))
        return next((it for it in lives if it.has_ended), life)

    @classmethod
    def _by(cls, spells: Spells, cause: Cause, evidence: Evidence) -> Life:
        shown = np.flatnonzero(spells.counts[:, Count.SHOWS, evidence, cause]).tolist()
        begin, last = (shown[0], shown[-1]) if shown else (0, len(spells.times) - 1)
        return cls(spells, cause, evidence, begin, last + 1)

    @property
    def during(self) -> slice:
        return slice(self.begin, self.end)

    @property
    def has_ended(self) -> bool:
        """Not if input has become dearer, by more than a cold first call explains."""
        later = slice(self.end, None)
        if self.end == len(self.spells.times) or not self._is_absent(later):
            return False
        before, since = self.sums(self.during), self.sums(later)
        rise = _rate(since, Sum.ACTUAL) - _rate(before, Sum.ACTUAL)
        return bool(rise <= DEARER + 1 / since[Sum.CALLS])

    @property
    def is_new(self) -> bool:
        return self.begin > 0 and self._is_absent(slice(self.begin))

    def sums(self, spells: slice) -> Floats:
        sums: Floats = self.spells.sums[spells].sum(axis=0)
        return sums

    def _is_absent(self, others: slice) -> bool:
        """Whether those spells hold too many trials for chance to have kept the cause from them."""
        counts: Ints = self.spells.counts[:, :, self.evidence, self.cause]
        shows, onsets, trials, showing, tried = counts[self.during].sum(axis=0).tolist()
        quiet = int(counts[others, Count.TRIALS].sum())
        if shows < FEWEST_SHOWS or quiet < FEWEST_TRIALS:
            return False
        # Misses come in bursts, so it is judged by how often one begins, too.
        relapse = onsets / (trials - shows + 1)
        if max((trials / (trials + quiet)) ** shows, max(1 - relapse, 0) ** quiet) > BY_CHANCE:
            return False
        # A fault of only some conversations may be absent from the next few by chance.
        fresh = int(counts[others, Count.CONVERSATIONS_TRIED].sum())
        is_universal = showing >= NEARLY_ALL * (counts[:, Count.CONVERSATIONS_TRIED].sum() - fresh)
        if not is_universal and _chance_of_none(showing, tried, fresh) > BY_CHANCE:
            return False
        is_sure = self.cause not in OF_TIMING or np.ptp(self.spells.times[others]) >= LONG_LULL
        if is_sure and self.evidence != Evidence.MISSES and self.cause != Cause.NO_MARKER:
            return True
        one, other = (
            it[Sum.MARKERS :] / it[Sum.CALLS] for it in map(self.sums, (self.during, others))
        )
        return bool(np.abs(one - other).max() >= 0.5)


class Lives:
    def __init__(self, spells: Spells, planner: Planner) -> None:
        self.spells, self._planner = spells, planner
        self._row = {name: row for row, name in enumerate(planner.names)}

    def of(self, finding: Finding) -> Life:
        spells = self.spells.of_workload(self._row[finding.workload])
        moves = (
            it for it in finding.edits if isinstance(it, MoveText) and it.path == finding.where
        )
        in_system = any(it.role == "system" or it.tool for it in moves)
        return Life.of(spells, Cause[finding.cause.upper()], in_system)

    def standing_clocks(self, found: list[Finding]) -> list[Finding]:
        """Clocks that no finding names, as when a test is over before the minute is."""
        named = {self._row[it.workload] for it in found if it.cause == Cause.VOLATILE_TEXT.label}
        standing = []
        for row in sorted(self.spells.clocks.keys() - named):
            clock, life = self.spells.clocks[row], self.spells.of_workload(row)
            sums = life.sums[Life.of(life, Cause.VOLATILE_TEXT).during].sum(axis=0)
            clocks, calls = int(sums[Sum.CLOCKS]), life.sums[:, Sum.CALLS].sum()
            # A fixed time is the right one for a few minutes, so it has to hold for most calls.
            if 2 * clocks >= calls or (clocks >= FEWEST_TRIALS and self._has_ticked(life, sums)):
                standing.append(
                    Finding(
                        workload=self._planner.names[row],
                        cause=Cause.VOLATILE_TEXT.label,
                        status="diagnosis",
                        saving_usd=0.0,
                        where=clock.where,
                        line=clock.line,
                        looks="time",
                        fix=f"move the time on line {clock.line} of {clock.where} to the end of "
                        "the request, or give only the date",
                        why=CLOCK_WHY,
                        action="Move the time to the end of the request, or give only the date.",
                        requests=clocks,
                        examples=[clock.example],
                        api=self._planner.profiles[row].api,
                    )
                )
        return standing

    @staticmethod
    def _has_ticked(spells: Spells, sums: Floats) -> bool:
        times = spells.times[Life.of(spells, Cause.VOLATILE_TEXT).during]
        return bool(2 * sums[Sum.CLOCKS] > sums[Sum.CALLS] and np.ptp(times) > HOUR / 4)

    def tell(self, projection: Projection, fixed: list[Finding], mended: Mended) -> None:
        """Close the fixed findings, date them all, and price the regressions.

        A fault that is found again in the calls since its supposed fix is still open.
        """
        found = projection.findings
        again = {key_of(it) for it in found if self._key(self._row[it.workload]) in mended}
        again -= {key_of(it) for it in found if not (it.potential_usd or it.status == "counted")}
        closed = {key_of(it): it for it in fixed if key_of(it) not in again}
        found = [*(it for it in found if key_of(it) not in closed), *closed.values()]
        new: dict[str, list[tuple[Finding, Life]]] = defaultdict(list)
        for finding in found:
            life = self.of(finding)
            if len(times := life.spells.times[life.during]):
                finding.first_seen = iso_time(int(times[0, 0]), "seconds")
                finding.last_seen = iso_time(int(times[-1, 1]), "seconds")
            if finding.status != "what_if" and life.is_new and not life.has_ended:
                new[finding.workload].append((finding, life))
        for alike in new.values():
            _price_regressions(alike)
        # A workload that has stopped has no part in a month's saving, so it stays apart.
        code: dict[str, Hashable] = {
            it.name: (
                self._planner.profiles[self._row[it.name]].code,
                it.subscription,
                not it.computed,
                not it.monthly_factor,
            )
            for it in projection.workloads
        }
        projection.findings = ranked(joined(ranked(found), code))
        is_open = {it.workload for it in found if it.status != "fixed"}
        for workload in projection.workloads:
            if workload.plan == LEAVE_IT and workload.name in is_open:
                workload.plan = "no proven edit; see its findings"

    def _key(self, row: int) -> int:
        return int(self._planner.chooser.total.keys[row])

    def ended(self, found: list[Finding]) -> list[Finding]:
        """Those of the findings that later requests lack, as fixed."""
        by_workload: dict[str, list[tuple[Finding, Life]]] = defaultdict(list)
        for finding in found:
            by_workload[finding.workload].append((finding, self.of(finding)))
        return [each for alike in by_workload.values() for each in _fixed(alike)]

    def mended_at(self, projection: Projection, fixed: list[Finding]) -> Mended:
        """Where the calls begin that each workload's plan should be made for.

        A lesser fault that has gone takes nothing from the saving of one that is still there.
        """
        gone = {key_of(it) for it in fixed}
        paying = [it for it in projection.findings if it.status == "counted"]
        held = {it.workload for it in paying} - {it.workload for it in paying if key_of(it) in gone}
        since: dict[int, int] = {}
        for finding in (it for it in fixed if it.workload not in held):
            life, row = self.of(finding), self._row[finding.workload]
            since[row] = max(since.get(row, 0), int(life.spells.times[life.end, 0]))
        # A workload that only gained from another's edit has gained already.
        of_group = {self._planner.groups[row]: at for row, at in since.items()}
        open_ = {it.workload for it in projection.findings if key_of(it) not in gone}
        for each in projection.workloads:
            if each.group in of_group and each.name not in open_ and each.plan.startswith(LEAVE_IT):
                since.setdefault(self._row[each.name], of_group[each.group])
        return {self._key(row): at for row, at in since.items()}


def key_of(finding: Finding) -> tuple[str, str, str | None]:
    return finding.workload, finding.cause, finding.what_if


def _weights(found: list[Finding]) -> list[float]:
    worth = [it.saving_usd for it in found]
    worth = worth if any(worth) else [it.potential_usd or 1e-12 for it in found]
    return [each / sum(worth) for each in worth]


def _price_regressions(new: list[tuple[Finding, Life]]) -> None:
    """What the workload has paid since, beyond its earlier share of list."""
    life = min((life for _, life in new), key=lambda it: it.begin)
    before, since = life.sums(slice(life.begin)), life.sums(slice(life.begin, None))
    rise = _rate(since, Sum.ACTUAL) - _rate(before, Sum.ACTUAL)
    if rise < DEARER or not before[Sum.LIST]:
        return
    watched = int(np.ptp(life.spells.times))
    daily = float(before[Sum.LIST] + since[Sum.LIST]) * DAY / watched if watched >= HOUR else None
    for (finding, _), weight in zip(new, _weights([it for it, _ in new]), strict=True):
        if weight:
            finding.regressed_at = finding.first_seen
            finding.regression_usd = rise * float(since[Sum.LIST]) * weight
            finding.regression_usd_per_day = daily and rise * daily * weight


def _fixed(alike: list[tuple[Finding, Life]]) -> list[Finding]:
    """Both sums are for the calls since, at the shares of list that the faulty ones had."""
    # One fault in the text can go by several names, and lasts while any of them shows.
    of_text = [(it, life) for it, life in alike if life.cause in ONE_TEXT_FAULT]
    lasting = {it.where for it, life in of_text if it.saving_usd and not life.has_ended}
    ended = [
        (finding, life)
        for finding, life in alike
        if life.has_ended and not (life.cause in ONE_TEXT_FAULT and finding.where in lasting)
    ]
    if not ended:
        return []
    first, last = (pick((life for _, life in ended), key=lambda it: it.end) for pick in (min, max))
    before, since = first.sums(first.during), last.sums(slice(last.end, None))
    was, volume = _rate(before, Sum.ACTUAL), float(since[Sum.LIST])
    promised = (was - _rate(before, Sum.ACHIEVABLE)) * volume
    delivered = (was - _rate(since, Sum.ACTUAL)) * volume
    planned = sum(it.saving_usd for it, life in alike if life.begin < first.end)
    return [
        replace(
            finding,
            status="fixed",
            saving_usd=0.0,
            saving_ci95=None,
            saving_tokens=0,
            potential_usd=None,
            requests_needed=None,
            gates=[],
            later_requests=int(life.sums(slice(life.end, None))[Sum.CALLS]),
            promised_usd=promised * finding.saving_usd / max(planned, finding.saving_usd)
            if finding.saving_usd
            else None,
            delivered_usd=delivered * weight if volume and before[Sum.LIST] and weight else None,
        )
        for (finding, life), weight in zip(ended, _weights([it for it, _ in ended]), strict=True)
    ]
