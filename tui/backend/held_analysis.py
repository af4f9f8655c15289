"""An analyst's side of the pipe: it holds one analysis, and answers questions about it."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from observer.errors import UserError
from observer.model.observation import SECOND
from observer.model.traffic import Census, Window
from observer.store.running_sidecars import running_sidecars
from observer.store.store import Store
from projections.analysis import Analysis, Options, analyse
from projections.browse.query import Comparison, Page, Query
from projections.browse.requests import Browser
from projections.levers.result import Levers
from projections.levers.weigh import weigh_levers
from tui.backend.feed import Feed, Pulse, Result, TimeSpan, View

PREVIEW_ABOVE = 100_000  # calls; fewer are replayed in about the time that a preview takes
PREVIEW_CALLS = 10_000


class HeldAnalysis:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._held: Browser | None = None

    def pulse(self) -> Pulse:
        if home := self._feed.home:
            return Pulse(Store(home).version(), running_sidecars(home))
        return Pulse((), [])

    def replay(self, view: View, may_preview: bool) -> Result:
        began, version = time.process_time(), self.pulse().version
        window, census = self._survey(view.period)
        total, preview_of = int(census.calls.sum()), None
        if may_preview and total > PREVIEW_ABOVE:
            first = np.searchsorted(np.cumsum(census.calls), total - PREVIEW_CALLS)
            window, preview_of = replace(window, since=int(census.first_at[first])), total
        analysis = self._analyse(window, census, view.skip_fixes)
        self._held = Browser(analysis)
        levers = self._levers(analysis, window) if view.with_levers and not preview_of else None
        cpu_s = time.process_time() - began
        return Result(view, analysis.projection, levers, version, cpu_s, preview_of)

    def forget(self) -> None:
        self._held = None

    def page(self, query: Query, offset: int, limit: int) -> Page:
        return self._browser.page(query, offset, limit)

    def page_around(self, query: Query, call: int, limit: int) -> tuple[int | None, Page]:
        position = self._browser.position(query, call)
        return position, self.page(query, max((position or 0) - limit // 2, 0), limit)

    def look_up(self, request: int | str) -> Comparison | None:
        browser = self._browser
        return browser.find(request) if isinstance(request, str) else browser.compare(request)

    def window(self, since: str, until: str) -> tuple[int | None, int | None]:
        window = self._feed.parse_window(since, until)
        return window.since, window.until

    def export(self, period: TimeSpan, path: Path) -> None:
        from projections.report import ReportOptions, report_kind, write_report

        report_kind(path.name)  # a wrong ending is refused before the long part
        window, census = self._survey(period)
        if not len(census.calls):
            raise UserError("There is no traffic to report on.")
        analysis = self._analyse(window, census)
        options = ReportOptions(made_up=self._feed.made_up)
        write_report(analysis.projection, path, options, self._levers(analysis, window))

    @property
    def _browser(self) -> Browser:
        if self._held is None:
            raise UserError("The requests are not loaded. Press r to read them again.")
        return self._held

    def _survey(self, period: TimeSpan) -> tuple[Window, Census]:
        source, given = self._feed.reading.source(), self._feed.reading.window
        window = given.overlap(Window(period.since, period.until))
        census = source.census(window)
        if period.latest_s and len(census.calls):
            since = int(census.last_at.max()) - period.latest_s * SECOND
            window = replace(window, since=max(since, window.bounds()[0]))
            census = source.census(window)
        return window, census

    def _analyse(
        self, window: Window, census: Census, skip_fixes: frozenset[str] = frozenset()
    ) -> Analysis:
        reading = self._feed.reading
        if len(census.calls):
            return reading.analyse(window=window, skip_fixes=skip_fixes)
        # To a command this is an error. Here it is a screen, which still counts what was dropped.
        return analyse(reading.source(), reading.price_book(), Options(window))

    def _levers(self, analysis: Analysis, window: Window) -> Levers:
        return weigh_levers(analysis, replace(self._feed.levers, window=window))
