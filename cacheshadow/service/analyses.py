"""Analyses are dear, so each is made once, one at a time, and kept until the traffic changes."""

import threading
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property

from cacheshadow.options.reading import NoTraffic, Reading
from cacheshadow.service.following import Following, Version
from cacheshadow.service.questions import Question
from observer.model.observation import SECOND
from observer.model.traffic import Window
from observer.store.memory import MemorySource
from projections.analysis import USUAL_BREAKDOWNS, Analysis, analyse
from projections.browse.requests import Browser
from projections.levers.result import Levers
from projections.result import BREAKDOWNS

KEPT = 2
MOST_DRIFT = 60 * SECOND


@dataclass
class Held:
    analysis: Analysis
    window: Window
    version: Version
    began_at: float  # on the monotonic clock
    empty_because: str = ""
    levers: dict[Hashable, Levers] = field(default_factory=dict)

    @cached_property
    def browser(self) -> Browser:
        return Browser(self.analysis)

    def covers(self, window: Window) -> bool:
        """A span such as 24h may have moved on by a hundredth of itself, and a minute at most."""
        now = time.time() * SECOND
        return all(
            abs(held - asked) <= min(abs(now - asked) / 100, MOST_DRIFT)
            for held, asked in zip(self.window.bounds(), window.bounds(), strict=True)
        )


class Analyses:
    def __init__(self, following: Following) -> None:
        self._following = following
        self._held: dict[tuple[str, str], Held] = {}  # the last used comes last
        self._turn = threading.Lock()

    def held(self, question: Question) -> Held | None:
        """The last one made for this window, however old. It never waits."""
        return self._held.get((question.since, question.until))

    def current(self, question: Question, asked_at: float, by_session: bool = False) -> Held:
        """One that began after `asked_at` will do, so a crowd of askers shares it."""
        key = question.since, question.until
        with self._turn:
            window, version = self._following.window(question), self._following.version()
            held = self._held.pop(key, None)
            if not (
                held
                and (held.began_at >= asked_at or (held.version == version and held.covers(window)))
                and (not by_session or "session" in held.analysis.projection.breakdowns)
            ):
                del held  # its memory is needed for the next
                fresh = [item for item in self._held.items() if item[1].version == version]
                self._held = dict(fresh[1 - KEPT :])
                held = self._make(window, BREAKDOWNS if by_session else USUAL_BREAKDOWNS)
            self._held[key] = held
            return held

    def _make(self, window: Window, breakdowns: tuple[str, ...]) -> Held:
        began_at, version = time.monotonic(), self._following.version()
        analysis, empty_because = _analyse(self._following.reading(), window, breakdowns)
        return Held(analysis, window, version, began_at, empty_because)


def _analyse(reading: Reading, window: Window, breakdowns: tuple[str, ...]) -> tuple[Analysis, str]:
    try:
        return reading.analyse(window=window, breakdowns=breakdowns, breakdown_rows=None), ""
    except NoTraffic as error:
        # To a command this is an error. A dashboard wants zeros, and the count of lost calls.
        nothing = MemorySource((), reading.source().losses(window))
        analysis = analyse(nothing, reading.price_book())
        why = str(error).replace("--since", "since").replace("--until", "until")
        analysis.projection.notes.insert(0, why)
        return analysis, why
