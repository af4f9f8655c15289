"""From traffic to its projection: price every plan on each slice, choose, then settle each."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from observer.model.observation import SECOND, Api
from observer.model.traffic import Hashes, Ints, Loss, Source, Window
from projections.accounting.intervals import BY_CONVERSATION, Units
from projections.accounting.receipts import Directory, Receipts
from projections.accounting.slice_sums import Grain, Questions, SliceSums, sum_slice
from projections.accounting.spells import Spells
from projections.capacity.curve import Question, capacity_of
from projections.explain.assembly import assemble
from projections.explain.empty import empty_projection
from projections.explain.lives import Lives
from projections.explain.plan_steps import StepsByChoice, merged_steps, steps_of
from projections.explain.workload_views import Planner, names_of
from projections.memo import Memo
from projections.planning import slices
from projections.planning.choice import Chooser, Decisions
from projections.planning.generation import generation_calls
from projections.planning.past import Mended, current_sums, without_past
from projections.planning.plan_sums import PlanSums, merged, sum_plans
from projections.planning.rare_calls import load_slice
from projections.planning.replayed import Replayed, replay_slice
from projections.pricing import PriceBook
from projections.result import BREAKDOWNS, Projection, Receipt

KEPT_CALLS = 1_200_000  # past this, slices are replayed again instead of being held in memory
MOST_THREADS = 4  # each holds a slice
TIMELINE_STEPS_S = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 86_400, 7 * 86_400)
TIMELINE_POINTS = 72
# A table of sessions can be nearly as long as the traffic, so it is made only on request.
USUAL_BREAKDOWNS = tuple(by for by in BREAKDOWNS if by != "session")


@dataclass(frozen=True)
class Options:
    window: Window = field(default_factory=Window)
    breakdowns: tuple[str, ...] = BREAKDOWNS
    breakdown_rows: int | None = 200  # the rest become one row
    monthly_spend: float | None = None
    skip_fixes: frozenset[str] = frozenset()  # the names of repairs to leave out
    gpu_hour: float | None = None  # dollars


@dataclass(frozen=True)
class Job:
    """One slice, with all that a worker needs to replay it."""

    source: Source
    book: PriceBook
    slice: slices.Slice
    skip_fixes: frozenset[str]
    kept: list[Replayed] | None = None  # takes the replay once it is made, if it may be held
    mended: Mended = field(default_factory=dict)
    memo: Memo = field(default_factory=Memo)  # for results that follow from the replay

    def run(self, keeps_requests: bool = False) -> tuple[Replayed | None, Counter[str]]:
        """The replay, unless there is no text generation; and the slice's other calls."""
        if self.kept:
            return without_past(self.kept[0], self.mended), Counter()
        loaded = load_slice(self.source, self.slice)
        since = self.slice.since
        traffic, rates = generation_calls(loaded, self.book, since)
        own, kept = (int((each.calls.started_at >= since).sum()) for each in (loaded, traffic))
        unread = int(
            (loaded.calls.api.among(Api.NOT_ANALYSED) & (loaded.calls.started_at >= since)).sum()
        )
        others = Counter(other=own - kept - unread, not_analysed=unread)
        del loaded
        if not kept:
            return None, others
        replayed = replay_slice(
            traffic, rates, self.book, self.slice, self.skip_fixes, keeps_requests
        )
        if self.kept is not None:
            self.kept[:] = [replayed]
        return without_past(replayed, self.mended), others


@dataclass(frozen=True)
class Settlement:
    job: Job
    rows: Ints
    decisions: Decisions
    directory: Directory

    def receipts(self) -> Receipts:
        replayed, _ = self.job.run()
        assert replayed
        return Receipts(replayed, self.rows, self.decisions, self.directory)

    @property
    def memo(self) -> Memo:
        """For results that depend neither on `directory` nor on how `rows` numbers workloads."""
        return self.job.memo.given(self.decisions.of(self.rows))


@dataclass(frozen=True)
class Analysis:
    projection: Projection
    settlements: list[Settlement]
    units: Units = BY_CONVERSATION  # what its intervals resample
    spells: Spells | None = None

    def batches(self) -> Iterator[Receipts]:
        return (settlement.receipts() for settlement in self.replayed())

    def replayed(self) -> list[Settlement]:
        """For one who needs every call. Slices whose sums were recalled are replayed together."""
        in_parallel(None, Job.run, [it.job for it in self.settlements if it.job.kept == []])
        return self.settlements

    def receipts(self) -> Iterator[Receipt]:
        """In time order, but account by account where an hour has too many calls for a slice."""
        for batch in self.batches():
            yield from batch.receipts()


class Survey(NamedTuple):
    """A slice that the midpoint doesn't cut has all of its sums in the first half."""

    sums: PlanSums | None
    others: Counter[str]


class Settled(NamedTuple):
    sums: SliceSums
    plan_steps: StepsByChoice
    spells: Spells


def _cut(job: Job, midpoint: int) -> int:
    return midpoint if job.slice.since < midpoint < job.slice.until else job.slice.until


def _survey(job: Job, midpoint: int) -> Survey:
    cut = _cut(job, midpoint)

    def survey() -> Survey:
        replayed, others = job.run()
        return Survey(
            current_sums(replayed, sum_plans(replayed, cut), cut) if replayed else None, others
        )

    sums, others = job.memo.given(cut).recall(Survey, survey)
    if sums:
        sums = replace(
            sums, new_prefixes=[it.share_of(job.slice.count) for it in sums.new_prefixes]
        )
    return Survey(sums, others)


def _survey_again(
    surveyed: tuple[Job, PlanSums], mended: Mended, midpoint: int
) -> tuple[Job, PlanSums]:
    job, whole = surveyed
    own = {key: mended[key] for key in whole.keys.tolist() if key in mended}
    if not own:
        return surveyed
    job, cut = replace(job, mended=own, memo=job.memo.given(own)), _cut(job, midpoint)
    if max(own.values()) <= whole.period[0]:
        return job, whole

    def survey() -> PlanSums:
        replayed, _ = job.run()
        assert replayed
        return current_sums(replayed, replace(whole, new_prefixes=[]), cut)

    current = job.memo.given(cut).recall(PlanSums, survey)
    return job, replace(current, new_prefixes=whole.new_prefixes)


def _in_its_half(job: Job, sums: PlanSums, midpoint: int) -> PlanSums:
    if job.slice.since < midpoint:
        return sums
    return replace(sums, sums=sums.sums[:, ::-1], plans=sums.plans[:, :, ::-1])


def _settle(settlement: Settlement, questions: Questions, grain: Grain) -> Settled:
    job, rows = settlement.job, settlement.rows

    def settle() -> Settled:
        own = np.arange(len(rows))
        alone = Settlement(job, own, settlement.decisions.of(rows), Directory([], {}, {}))
        receipts = alone.receipts()
        sums = sum_slice(receipts, grain)
        for blame in sums.blames.values() if job.memo.answers else ():
            blame.diff = None  # no text is kept between answers
        return Settled(sums, steps_of(receipts.replayed, own, alone.decisions), Spells.of(receipts))

    sums, plan_steps, spells = settlement.memo.given(grain).recall(Settled, settle)
    return Settled(
        sums.placed(rows, settlement.directory.workloads, questions),
        {(int(rows[row]), choice): it for (row, choice), it in plan_steps.items()},
        spells.renumbered(rows),
    )


def _settle_all(
    settlements: list[Settlement], questions: Questions, is_large: bool, executor: Executor | None
) -> list[Settled]:
    units, answers = questions.units, settlements[0].job.memo.answers
    # With the usual tables in them, one command's sums serve the next.
    breakdowns = tuple(sorted({*questions.breakdowns, *(USUAL_BREAKDOWNS if answers else ())}))
    end = None if is_large else units.end
    grain = Grain(breakdowns, questions.timeline_step, units.by_hour, end)
    settled = in_parallel(executor, _settle, settlements, questions, grain)
    if answers and answers.has_text:  # a diff comes from the first slice that has its cause
        firsts = {
            cell: n for n, it in reversed(list(enumerate(settled))) for cell in it.sums.blames
        }
        for n in set(firsts.values()):
            afresh = replace(settlements[n], job=replace(settlements[n].job, memo=Memo()))
            settled[n] = _settle(afresh, questions, grain)
    return settled


def in_parallel[T, R](
    executor: Executor | None, work: Callable[..., R], items: list[T], *shared: object
) -> list[R]:
    if executor:
        return [task.result() for task in [executor.submit(work, item, *shared) for item in items]]
    if len(items) == 1:
        return [work(items[0], *shared)]
    # numpy and DuckDB release the interpreter lock, so threads use the cores and copy nothing.
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, MOST_THREADS))
    try:
        return list(pool.map(lambda item: work(item, *shared), items))
    finally:
        pool.shutdown(cancel_futures=True)


def _ordinals(fingerprints: Hashes) -> dict[int, int]:
    return {value: ordinal for ordinal, value in enumerate(fingerprints.tolist(), 1)}


def analyse(
    source: Source,
    book: PriceBook,
    options: Options | None = None,
    executor: Executor | None = None,
) -> Analysis:
    options = options or Options()
    census, losses = source.census(options.window), source.losses(options.window)
    if not len(census.calls):
        return Analysis(empty_projection(Counter(), losses), [])
    parts = slices.split(census, slices.longest_ttl(census, book))
    keep = executor is None and (len(parts) == 1 or int(np.sum(census.calls)) <= KEPT_CALLS)
    is_large, midpoint = slices.is_large(census), slices.midpoint(census, parts)
    memo = Memo.of(source, book, options.window) if is_large and not executor else Memo()
    memo = memo.given(sorted(options.skip_fixes), len(parts) == 1)
    jobs = [
        Job(source, book, part, options.skip_fixes, [] if keep else None, memo=_memo_of(part, memo))
        for part in parts
    ]
    surveys = in_parallel(executor, _survey, jobs, midpoint)
    others = sum((counts for _, counts in surveys), Counter[str]())
    surveyed = [(job, found) for job, (found, _) in zip(jobs, surveys, strict=True) if found]
    if not surveyed:
        return Analysis(empty_projection(others, losses), [])

    def conclude() -> tuple[Analysis, Lives]:
        total, rows = merged([_in_its_half(*it, midpoint) for it in surveyed])
        placed = [(job, at) for (job, _), at in zip(surveyed, rows, strict=True)]
        total = replace(total, is_large=is_large)
        return _conclude(total, placed, others, losses, options, executor)

    analysis, lives = conclude()
    fixed = lives.ended(analysis.projection.findings)
    if mended := lives.mended_at(analysis.projection, fixed):
        # What is left to save is judged again, on the calls since each fix.
        surveyed = in_parallel(executor, _survey_again, surveyed, mended, midpoint)
        analysis, lives = conclude()
    projection = analysis.projection
    lives.tell(projection, fixed, mended)
    is_trace = projection.requests.estimated and not projection.input_usd.list
    if projection.requests.self_hosted or is_trace:
        question = Question(self_hosted_only=True)
        projection.capacity = capacity_of(source, book, options.window, question)
    return analysis


def _memo_of(part: slices.Slice, memo: Memo) -> Memo:
    accounts = None if part.accounts is None else sorted(part.accounts)
    facts = part.borrows_since, part.lead_in_since, part.since, part.until, part.is_last, accounts
    first = part.lead_in_since if part.borrows_since is None else part.borrows_since
    return memo.of_calls(Window(first, part.until)).given(*facts)


def _conclude(
    total: PlanSums,
    jobs: list[tuple[Job, Ints]],
    others: Counter[str],
    losses: list[Loss],
    options: Options,
    executor: Executor | None,
) -> tuple[Analysis, Lives]:
    start, end = total.period
    chooser = Chooser(total)
    decisions = chooser.decide()
    directory = Directory(
        names_of(total.profiles), _ordinals(total.api_keys), _ordinals(total.users)
    )
    settlements = [Settlement(job, rows, decisions, directory) for job, rows in jobs]
    step = next(
        (step for step in TIMELINE_STEPS_S if (end - start) / SECOND / step < TIMELINE_POINTS),
        TIMELINE_STEPS_S[-1],
    )
    questions = Questions(
        options.breakdowns, step * SECOND, Units.of(start, end, len(total.active_hours))
    )
    settled = _settle_all(settlements, questions, total.is_large, executor)
    sums = reduce(SliceSums.add, (it.sums for it in settled))
    plan_steps = merged_steps([it.plan_steps for it in settled])
    sums.counts += others
    planner = Planner(chooser, decisions, sums, plan_steps, directory.workloads)
    projection = assemble(
        planner,
        directory,
        questions,
        losses,
        options.monthly_spend,
        options.breakdown_rows,
        options.gpu_hour,
    )
    lives = Lives(Spells.joined([it.spells for it in settled]), planner)
    projection.findings += lives.standing_clocks(projection.findings)
    return Analysis(projection, settlements, questions.units, lives.spells), lives
