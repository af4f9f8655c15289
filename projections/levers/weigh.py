"""Every lever's ledger for one analysis, the combined figure, and the headline."""

from collections.abc import Sequence

from observer.model.observation import DAY
from observer.model.traffic import Window
from observer.tables.feeds import Feed
from projections.analysis import Analysis
from projections.context.contents import ContentSums
from projections.context.result import Contents
from projections.context.sent import tools_called_in
from projections.levers.batch import Batch
from projections.levers.cleanup import Cleanup
from projections.levers.combined import Combination
from projections.levers.dedup import Dedup
from projections.levers.ephemeral_runtime import EphemeralRuntime
from projections.levers.exact_cache import ExactCache
from projections.levers.gateway import Gateway
from projections.levers.lever import Context, Lever
from projections.levers.old_results import OldResults
from projections.levers.options import LeverOptions
from projections.levers.overhead import Overhead
from projections.levers.own_runtime import OwnRuntime
from projections.levers.part import Part
from projections.levers.prompt_caching import PromptCaching
from projections.levers.response_cache import ResponseCache
from projections.levers.result import Figure, Ledger, Levers, Step
from projections.levers.retrieval import Retrieval
from projections.levers.routing import Routing
from projections.levers.semantic_cache import SemanticCache
from projections.levers.unused_tools import UnusedTools
from projections.pricing import PriceBook
from projections.words import counted, iso_time, usd

ON_CONTEXT: tuple[type[Lever], ...] = (UnusedTools, OldResults)
ON_TRAFFIC: tuple[type[Lever], ...] = (
    *(PromptCaching, ExactCache, Dedup, SemanticCache, Cleanup),
    *ON_CONTEXT,
    *(Batch, Routing, Gateway, Overhead),
)
ON_FEEDS: tuple[type[Lever], ...] = (Retrieval, OwnRuntime, EphemeralRuntime)


def weigh_levers(
    analysis: Analysis, options: LeverOptions | None = None, every: bool = False
) -> Levers:
    """Without `every`, a lever with no feed is left out."""
    context = _context(analysis, options or LeverOptions())
    slices = [settlement.job.slice for settlement in analysis.settlements]
    start = min((each.lead_in_since for each in slices), default=0)
    until = max((each.until for each in slices), default=1)
    levers = [lever(context) for lever in ON_TRAFFIC + ON_FEEDS]
    combination = Combination(context, {lever.name: lever for lever in levers})
    contents = _show_parts(analysis, context.options, [*levers, combination])

    ledgers = {lever.name: lever.ledger() for lever in levers}
    realized = {name: ledger.realized_usd or 0.0 for name, ledger in ledgers.items()}
    combined = combination.figure(analysis, Window(start, until), realized)
    fed = [
        Step(lever.title, realized[lever.name], 0.0)
        for lever in ON_FEEDS
        if ledgers[lever.name].status == "ok"
    ]
    added = sum(step.realized_usd for step in fed)
    return Levers(
        levers={lever.name: ledgers[lever.name] for lever in levers if every or lever.is_fed()},
        combined=combined,
        headline=Figure(
            saving_usd=combined.saving_usd + added,
            realized_usd=combined.realized_usd + added,
            projected_usd=combined.projected_usd,
            projected_ci95=combined.projected_ci95,
            steps=combined.steps + fed,
        ),
        context=contents,
        notes=_notes(context, Window(start - DAY, until + DAY) if slices else Window()),
    )


def weigh_context(analysis: Analysis, options: LeverOptions) -> tuple[Contents, dict[str, Ledger]]:
    """What fills the context, and only the levers that shorten it."""
    context = _context(analysis, options)
    levers = [lever(context) for lever in ON_CONTEXT]
    contents = _show_parts(analysis, options, levers)
    return contents, {lever.name: lever.ledger() for lever in levers}


def _context(analysis: Analysis, options: LeverOptions) -> Context:
    book = analysis.settlements[0].job.book if analysis.settlements else PriceBook()
    feeds = options.feeds.within(options.window)
    return Context(analysis.projection, book, options, feeds, len(analysis.units))


def _show_parts(
    analysis: Analysis, options: LeverOptions, levers: Sequence[Lever | Combination]
) -> Contents:
    cache, called = ResponseCache(options), _tools_called(analysis)
    by_token, flat_rate = ContentSums(), ContentSums()
    for settlement in analysis.replayed():
        part = Part(settlement, analysis.units, options, cache, called)
        for lever in levers:
            lever.add(part)
        by_token.add(part.receipts, ~part.calls.subscription, part.sent)
        flat_rate.add(part.receipts, part.calls.subscription, part.sent)
    return by_token.result(flat_rate.result() if flat_rate.requests else None)


def _tools_called(analysis: Analysis) -> frozenset[str]:
    """A pass of its own, since a call in the last slice bears on the first."""
    jobs = (settlement.job for settlement in analysis.settlements)
    loaded = (job.source.load(job.slice.window, job.slice.accounts) for job in jobs)
    return frozenset().union(*map(tools_called_in, loaded))


def _notes(context: Context, around_traffic: Window) -> list[str]:
    projection = context.projection
    notes = [projection.uncertainty.note] * bool(projection.requests.total)
    if flat := projection.requests.subscription:
        notes.append(
            f"{counted(flat, 'request')} ran on a flat-rate plan, and no lever counts them."
        )
    if projection.assumed_usd:
        notes.append(
            f"Input of {usd(projection.assumed_usd)} has no cache counts. The bill takes it at "
            "list, and the levers at the cache-read rate, the least that it can have cost."
        )
    for name, feed in vars(context.feeds).items():
        if isinstance(feed, Feed) and len(feed.within(around_traffic)) < len(feed):
            first, last = (iso_time(int(at))[:10] for at in (feed.time.min(), feed.time.max()))
            notes.append(
                f"The {name.replace('_', ' ')} feed runs from {first} to {last}, beyond the "
                "traffic. To add up one period, give --since and --until."
            )
    return notes
