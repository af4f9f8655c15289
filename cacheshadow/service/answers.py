"""The answer to each question, from the same functions that the commands call."""

import time
from collections.abc import Callable
from dataclasses import replace

import msgspec

from cacheshadow.options.reading import Reading
from cacheshadow.options.window import moment
from cacheshadow.service import questions
from cacheshadow.service.analyses import Analyses, Held
from cacheshadow.service.compute_thread import ComputeThread
from cacheshadow.service.finder import Finder
from cacheshadow.service.following import Following
from cacheshadow.service.questions import FindingsPage, FoundReceipt, NotFound, ReceiptsPage
from projections.browse.query import Query, parse_terms
from projections.compare.arms import AtTime, ByLabel
from projections.compare.measure import compare
from projections.compare.result import Comparison
from projections.frameworks.recipe import add_recipes
from projections.levers.options import LeverOptions
from projections.levers.result import Levers
from projections.levers.weigh import weigh_levers
from projections.report import ReportOptions, render_report
from projections.result import SCHEMA_VERSION, FindingsDocument, Projection

WAITING_ANALYSES = 32
WAITING_LOOKUPS = 256
NOT_IN_REPORT = ("session", "workload")  # of the breakdowns


class Answers:
    """Faults are UserErrors. Look-ups have a lane of their own, so no long replay delays them."""

    def __init__(self, reading: Reading, levers: LeverOptions) -> None:
        self.following = Following(reading)
        self._lever_options = levers
        self._analyses = Analyses(self.following)
        self._finder = Finder(self.following, self._analyses)
        self._long, self._quick = ComputeThread(WAITING_ANALYSES), ComputeThread(WAITING_LOOKUPS)

    async def summary(self, question: questions.SummaryQuestion) -> Projection:
        def answer(held: Held) -> Projection:
            return _with_breakdowns(held.analysis.projection, question.by)

        return await self._from_analysis(question, answer, by_session="session" in question.by)

    async def findings(self, question: questions.FindingsQuestion) -> FindingsPage:
        return await self._from_analysis(
            question, lambda held: _findings(held.analysis.projection, question)
        )

    async def receipts(self, question: questions.ReceiptsQuestion) -> ReceiptsPage:
        query = Query(parse_terms(question.filter), question.sort, question.order == "desc")

        def answer(held: Held) -> ReceiptsPage:
            receipts = held.browser.receipts(query, question.offset, question.limit)
            return ReceiptsPage(
                SCHEMA_VERSION, held.browser.count(query), question.offset, receipts
            )

        return await self._from_analysis(question, answer)

    async def receipt(self, question: questions.ReceiptQuestion) -> FoundReceipt:
        lane, asked_at = self._long if question.whole else self._quick, time.monotonic()
        return await lane.run(lambda: self._finder.find(question, asked_at))

    async def levers(self, question: questions.LeversQuestion) -> Levers:
        return await self._from_analysis(question, lambda held: self._levers(held, question))

    async def compare(self, question: questions.CompareQuestion) -> Comparison:
        window, at = self.following.window(question), moment(question.at or None, "at", time.time())
        split = ByLabel(question.labels) if at is None else AtTime(at)

        def answer() -> Comparison:
            reading = self.following.reading()
            with reading.executor() as executor:
                return compare(reading.source(), reading.price_book(), split, window, executor)

        return await self._long.run(answer)

    async def report(self, question: questions.ReportQuestion) -> bytes:
        options = ReportOptions(
            question.subscription, question.fee_share, question.anonymize, self.following.made_up
        )

        def answer(held: Held) -> bytes:
            if held.empty_because:
                raise NotFound(held.empty_because)
            projection = held.analysis.projection
            shown = tuple(by for by in projection.breakdowns if by not in NOT_IN_REPORT)
            levers = self._levers(held, questions.LeversQuestion())
            return render_report(
                _with_breakdowns(projection, shown), question.format, options, levers
            )

        return await self._from_analysis(question, answer)

    async def _from_analysis[T](
        self, question: questions.Question, answer: Callable[[Held], T], by_session: bool = False
    ) -> T:
        asked_at = time.monotonic()
        self.following.window(question)  # a bad one is refused without a wait
        return await self._long.run(
            lambda: answer(self._analyses.current(question, asked_at, by_session))
        )

    def _levers(self, held: Held, question: questions.LeversQuestion) -> Levers:
        usual = self._lever_options
        options = replace(
            usual,
            can_wait=question.can_wait or usual.can_wait,
            reference_model=question.reference_model or usual.reference_model,
            cheaper_model=question.cheaper_model or usual.cheaper_model,
            window=held.window,
        )
        key = options.can_wait, options.reference_model, options.cheaper_model, question.every
        if key not in held.levers:
            held.levers = {key: weigh_levers(held.analysis, options, question.every)}
        return held.levers[key]


def _with_breakdowns(projection: Projection, wanted: tuple[str, ...]) -> Projection:
    breakdowns = {by: projection.breakdowns[by] for by in wanted}
    return msgspec.structs.replace(projection, breakdowns=breakdowns)


def _findings(projection: Projection, question: questions.FindingsQuestion) -> FindingsPage:
    matching = [
        finding
        for finding in projection.findings
        if any(question.workload.lower() in name.lower() for name in finding.workloads)
        and question.status in (None, finding.status)
    ]
    document = FindingsDocument.of(projection)
    document.findings = matching[question.offset : question.offset + question.limit]
    if question.framework:  # on copies, as other questions share the analysis
        document.findings = list(map(msgspec.structs.replace, document.findings))
        add_recipes(document.findings, projection.workloads, question.framework)
    if len(document.findings) < len(projection.findings):
        # A finding's saving needs the plan of every workload that shares its prefix.
        names = {name for finding in document.findings for name in finding.workloads}
        groups = {each.group for each in projection.workloads if each.name in names}
        document.workloads = [each for each in document.workloads if each.group in groups]
    return FindingsPage(
        **msgspec.structs.asdict(document),
        total=len(matching),
        offset=question.offset,
        notes=projection.notes,
    )
