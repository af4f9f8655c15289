"""What every reading command shares: which traffic, over which window, at which prices."""

import functools
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cacheshadow.options import agent_logs
from cacheshadow.options.window import When, shown, window_of
from cacheshadow.output.file_feedback import ProgressLine, report_losses, warn
from cacheshadow.tuning import tune_for_analysis
from observer.errors import SourceChanged, UserError

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from cacheshadow.settings import Settings
    from observer.importers import SentRequest
    from observer.model.observation import Observation
    from observer.model.traffic import Loss, Source, Window
    from projections.analysis import Analysis
    from projections.pricing import PriceBook

type OnRequest = Callable[[Observation, SentRequest], None]

TRACE_OPTIONS = "--model and --block-size describe a block-hash trace."
USE_TRACE_OPTIONS = ("block_trace", "cline", "opencode:run")  # origins
MADE_UP = "This is the demo's made-up traffic."
LONGEST_HINT = 40  # characters of file names


class NoTraffic(UserError):
    """The store, or the window, is empty."""


@dataclass
class Reading:
    """With no files, the store. What is None here comes from the settings."""

    files: Sequence[str | Path] = ()
    since: When = None
    until: When = None
    model: str | None = None
    block_size: int | None = None
    claude_code: bool = False
    codex: bool = False
    agents: bool = False
    prices: Path | None = None
    discount: float | None = None
    aliases: Sequence[str] = ()
    flat_rate: bool | None = None
    teams: Path | None = None
    monthly_spend: float | None = None
    gpu_hour: float | None = None
    keep_text: bool | None = None
    scheduler: str | None = None
    framework: str | None = None
    source_folder: Path | None = None  # of the user's code
    source_is_guessed: bool = False
    home: Path | None = None  # of the store to read, if it isn't the state folder's
    made_up: bool = False
    _from_files: Source | None = field(default=None, repr=False, compare=False)
    _file_key: bytes | None = field(default=None, repr=False, compare=False)

    @functools.cached_property
    def settings(self) -> Settings:
        return self.load_settings(for_traffic=False)

    def load_settings(self, for_traffic: bool) -> Settings:
        from cacheshadow.settings import load_settings

        return load_settings(
            for_traffic=for_traffic,
            prices=self.prices,
            discount=self.discount,
            keep_text=self.keep_text,
            aliases=[each.partition("=")[::2] for each in self.aliases],
            flat_rate=self.flat_rate,
            teams=self.teams,
        )

    @property
    def store_home(self) -> Path:
        return self.home or self.settings.home

    @functools.cached_property
    def window(self) -> Window:
        return window_of(self.since, self.until)

    @functools.cached_property
    def paths(self) -> list[str]:
        """The files that were named, and the agents' log folders that were asked for."""
        claude_code = agent_logs.claude_code_folders() if self.claude_code else []
        codex = agent_logs.codex_folders() if self.codex else []
        agents = agent_logs.every_agents_logs() if self.agents else []
        return list(dict.fromkeys(map(str, (*self.files, *claude_code, *codex, *agents))))

    def command_line(self, name: str) -> str:
        """What to type so that the command `name` reads this same traffic."""
        files = shlex.join(map(str, self.files))
        valued: dict[str, object] = {"since": self.since, "until": self.until, "model": self.model}
        valued |= {"block-size": self.block_size, "prices": self.prices, "discount": self.discount}
        valued |= {"framework": self.framework, "teams": self.teams, "source": self.source_folder}
        words = [
            "cacheshadow demo" if self.made_up else "cacheshadow",
            name,
            files if len(files) <= LONGEST_HINT else "FILE...",
            "--claude-code" * self.claude_code,
            "--codex" * self.codex,
            "--agents" * self.agents,
            "--flat-rate" * bool(self.flat_rate),
            *(f"--alias {shlex.quote(alias)}" for alias in self.aliases),
            *(f"--{key} {shlex.quote(str(it))}" for key, it in valued.items() if it is not None),
        ]
        return " ".join(filter(None, words))

    def without_window(self) -> Reading:
        """Shipments were opened for the window, so with one, the files are read again."""
        source = None if self.since or self.until else self._from_files
        return replace(self, since=None, until=None, _from_files=source)

    def unread(self) -> Reading:
        """The same, for files that have changed."""
        return replace(self, _from_files=None)

    def price_book(self) -> PriceBook:
        return self.settings.price_book()

    def source(self) -> Source:
        """Files are read once. The store gives a new snapshot each time."""
        if not self.paths:
            if self.model or self.block_size:
                raise UserError(
                    f"{TRACE_OPTIONS} Name the trace, or use --by model to see each model."
                )
            from observer.store.store import Store

            return Store(self.store_home).snapshot()
        if self._from_files is None:
            self._from_files = self._shipments() or self.read_files()
        return self._from_files

    def analyse(self, **options: Any) -> Analysis:
        """Takes the fields of `Options`. Raises NoTraffic if the window holds no call."""
        from projections.analysis import Options, analyse
        from projections.frameworks.recipe import add_recipes

        tune_for_analysis()
        usual: dict[str, Any] = {"window": self.window, "monthly_spend": self.monthly_spend}
        usual["gpu_hour"] = self.gpu_hour
        chosen, book = Options(**(usual | options)), self.price_book()
        with self.executor() as executor:
            try:
                analysis = analyse(source := self.source(), book, chosen, executor)
            except SourceChanged:  # pruned or mended meanwhile
                analysis = analyse(source := self.source(), book, chosen, executor)
        if not analysis.settlements:
            self.require_traffic(source, chosen.window)
        if self.source_folder and (analysis.projection.findings or not self.source_is_guessed):
            self._locate(analysis, source)
        add_recipes(analysis.projection.findings, analysis.projection.workloads, self.framework)
        if self.made_up:
            analysis.projection.notes.insert(0, MADE_UP)
        return analysis

    def guess_source(self) -> None:
        """Without --source, search the repository that the command was started in."""
        from observer.repository.files import repository_of

        top = None if self.source_folder or self.made_up else repository_of(Path())
        if top and top != Path.home().resolve():
            self.source_folder = top.relative_to(Path.cwd(), walk_up=True)
            self.source_is_guessed = True

    def _locate(self, analysis: Analysis, traffic: Source) -> None:
        from observer.fingerprint.key import existing_key
        from observer.repository.index import repository_at
        from projections.sources.locating import locate

        assert self.source_folder
        key = self._file_key or existing_key(self.settings.home)
        repository = key and repository_at(self.source_folder, key, tuple(self.paths))
        if (
            not (repository and locate(analysis, traffic, repository))
            and not self.source_is_guessed
        ):
            why = "" if self._file_key else ", or was recorded under another fingerprint key"
            analysis.projection.notes.insert(
                0,
                f"No line in {self.source_folder} matches these prompts. Their text is kept "
                f"elsewhere or has changed since{why}.",
            )

    def require_traffic(self, source: Source, window: Window) -> None:
        from observer.model.traffic import Window

        if len(source.census(window).calls):
            return
        everything = source.census(Window())
        if len(everything.calls):
            first, last = (
                shown(int(everything.first_at.min())),
                shown(int(everything.last_at.max())),
            )
            raise NoTraffic(
                f"No calls in that window: the traffic runs from {first} to {last}. "
                "Change --since or --until."
            )
        if self.paths:
            raise NoTraffic(f"No calls in {self.paths[0]}. Check the path, --since and --until.")
        raise NoTraffic(
            "No traffic yet. Record some with `cacheshadow run -- COMMAND`, add logs with "
            "`cacheshadow import FILE`, or try `cacheshadow demo`."
        )

    def observations(
        self, key: bytes, losses: list[Loss], on_request: OnRequest | None = None
    ) -> Iterator[Observation]:
        """The calls in the files, with progress on stderr. What is left out joins `losses`."""
        from observer import importers
        from observer.fingerprint.fingerprinter import Fingerprinter

        tune_for_analysis()
        fingerprinter = Fingerprinter(key, self.settings.keep_text)
        options = importers.ImportOptions(self.model or "", self.block_size)

        def note(loss: Loss) -> None:
            if loss.count or self.files:  # an agent's folder always holds other files too
                losses.append(loss)

        origins = set()
        with ProgressLine() as progress:
            asked = self.paths, fingerprinter, options, note, progress
            for call, request in (
                importers.read_with_requests(*asked)
                if on_request
                else zip(importers.read(*asked), repeat(None))
            ):
                if on_request and request:
                    on_request(call, request)
                origins.add(call.origin)
                yield call
        if (self.model or self.block_size) and origins.isdisjoint(USE_TRACE_OPTIONS):
            warn(f"{TRACE_OPTIONS} None was read, so they changed nothing.")

    def read_files(self, on_request: OnRequest | None = None) -> Source:
        """From now on they are its source. `on_request` gets each request that they hold."""
        from cacheshadow.settings import file_key
        from observer.model.traffic import Window
        from observer.store.memory import MemorySource

        losses: list[Loss] = []
        self._file_key = file_key()  # a process that is handed this reading has another
        calls = self.observations(self._file_key, losses, on_request)
        source = self._from_files = MemorySource(calls, (loss for loss in losses if loss.count))
        report_losses(losses, int(source.census(Window()).calls.sum()))
        return source

    def _shipments(self) -> Source | None:
        if all(Path(path).is_file() and not path.endswith(".parquet") for path in self.paths):
            return None  # without loading DuckDB
        from observer.fleet.shipments import is_shipment, open_source

        shipments = list(filter(is_shipment, self.paths))
        if 0 < len(shipments) < len(self.paths):
            raise UserError(f"{shipments[0]} holds shipments. Read it apart from the other files.")
        source = open_source(shipments, self.window) if shipments else None
        for loss in getattr(source, "set_aside", ()):
            warn(f"Set aside {loss.where}: {loss.reason}.")
        return source

    @contextmanager
    def executor(self) -> Iterator[Executor | None]:
        if not self.scheduler:
            yield None
            return
        from cacheshadow.options.cluster import cluster_executor

        with cluster_executor(self.scheduler) as executor:
            yield executor
