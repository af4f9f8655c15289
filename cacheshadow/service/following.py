"""A reading that outlives one command: its traffic grows, and a span such as 24h moves on."""

import re
import threading
import time
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cacheshadow.options.reading import Reading
from cacheshadow.options.window import moment, window_of
from cacheshadow.service.questions import BadQuestion, Question
from observer.errors import UserError
from observer.fleet.destinations import destination, is_url
from observer.model.traffic import Source, Window
from observer.store.store import Store

LISTING_SECONDS = 60  # a bucket is listed no more often

# The + of a time zone arrives as a space when a client leaves it unescaped in a URL.
_LOST_PLUS = re.compile(r"(?<=T)([\d:.]+) (?=\d\d(:?\d\d)?$)")


class Version(NamedTuple):
    traffic: Hashable
    prices: Hashable


class Following:
    def __init__(self, reading: Reading) -> None:
        self._reading, self.made_up = reading, reading.made_up
        self.store = None if reading.paths else Store(reading.store_home)
        self._read_at: Hashable = None
        self._listings: dict[str, tuple[float, int]] = {}
        self._turn = threading.Lock()

    def version(self) -> Version:
        return Version(self._traffic_version(), self.prices_version())

    def prices_version(self) -> Hashable:
        settings = self._reading.settings
        files = settings.prices, settings.refreshed_prices, settings.teams
        return tuple(_marks(file) for file in files if file)

    def _traffic_version(self) -> Hashable:
        if self.store:
            return self.store.version()
        paths = self._reading.paths
        if any(path == "-" or Path(path).is_fifo() for path in paths):
            return ()  # a pipe can be read only once
        return tuple(self._listing(path) if is_url(path) else _marks(Path(path)) for path in paths)

    def reading(self) -> Reading:
        """Files are read again only if they have changed."""
        if self.store:
            return self._reading
        with self._turn:
            if (version := self._traffic_version()) != self._read_at:
                self._reading = self._reading.unread()
                self._reading.source()
                self._read_at = version
            return self._reading

    def source(self) -> Source:
        return self.reading().source()

    def window(self, question: Question) -> Window:
        """A question can narrow the window that the server was started with, never widen it."""
        now, outer = time.time(), window_of(self._reading.since, self._reading.until)
        try:
            since, until = (
                moment(_LOST_PLUS.sub(r"\1+", text), name, now)
                for name, text in (("since", question.since), ("until", question.until))
            )
        except UserError as error:
            raise BadQuestion(str(error)) from None
        if since is not None and until is not None and since >= until:
            raise BadQuestion("until must be later than since. A date means the start of that day.")
        return outer.overlap(Window(since, until))

    def _listing(self, url: str) -> int:
        due, mark = self._listings.get(url, (0.0, 0))
        if time.monotonic() >= due:
            mark = hash(frozenset(destination(url).names()))
            self._listings[url] = time.monotonic() + LISTING_SECONDS, mark
        return mark


def _marks(root: Path) -> int:
    marks = set()
    for path in (root, *root.rglob("*")):
        with suppress(OSError):
            found = path.stat()
            marks.add((path, found.st_mtime_ns, found.st_size))
    return hash(frozenset(marks))
