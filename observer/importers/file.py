"""Reads one file: finds its format, and accounts for its bad records."""

from collections.abc import Callable, Iterator
from io import BufferedReader
from itertools import islice
from pathlib import Path

from observer.errors import UserError
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.importers.content import Content, CutShort
from observer.importers.formats import FORMATS, open_records
from observer.importers.reader import Reader, Shared
from observer.importers.records import MAX_BARREN_RUN, Barren, Refused
from observer.model.observation import Observation
from observer.model.traffic import Loss

LOCATED_LOSSES = 100  # in one file; further ones are only counted
BATCH_CALLS = 512
LIVE = "live"


class UnknownFormat(UserError):
    def __init__(self, problem: str) -> None:
        titles = ", ".join(known.title for known in FORMATS)
        super().__init__(f"{problem}. Give one of these, plain, .gz or .zst: {titles}.")


class File:
    def __init__(
        self,
        path: Path | None,
        stream: BufferedReader,
        on_loss: Callable[[Loss], None],
        name: str = "",  # of content that has no path
    ) -> None:
        self.path = path
        # A file's name can be any bytes.
        self._name = name = name or str(path).encode(errors="replace").decode()
        self.content = Content(stream)
        self._on_loss = on_loss
        self.copies: dict[int, Observation] = {}  # held back, in case the originals turn up
        self._lost = 0
        self._number = 0
        self._records = open_records(self.content, path)
        if not self._records.format:
            if isinstance(damage := self._records.damage, Refused):
                raise self._refusal(damage)
            if damage:
                raise UnknownFormat(f"{name} has no whole record of a known format ({damage})")
            fault = "is of no known format" if self.content.head.strip() else "is empty"
            raise UnknownFormat(f"{name} {fault}{self._records.first_fault}")
        self.format = self._records.format

    def calls(self, shared: Shared) -> Iterator[Observation]:
        reader = self.format.reader()(shared, self.format.name, self.path, self._lose)
        try:
            reader.begin([record for _, record in self._records.ahead])
        except ValueError as error:
            raise UserError(f"{self._name}: {error}.") from None
        for call in _in_batches(self._read(reader), shared.fingerprinter):
            if call.origin == LIVE:  # as it was made; a reader may name several origins
                call.origin = reader.origin
            if call.id in reader.copies:
                self.copies[call.id] = call
            else:
                yield call
        if self._lost > LOCATED_LOSSES:
            further = self._lost - LOCATED_LOSSES
            self._on_loss(Loss("further bad records", further, where=self._name))

    def _read(self, reader: Reader) -> Iterator[Observation]:
        last_good = 0
        try:
            for number, record in self._records:
                self._number = number
                try:
                    yield from reader.read(record)
                    last_good = number
                except RecursionError:
                    self._lose("nested too deeply")
                except (ValueError, OverflowError) as error:
                    self._lose(str(error))
                if number - last_good >= MAX_BARREN_RUN:
                    raise Barren
        except CutShort as damage:
            self._on_loss(Loss(str(damage), 1, where=self._where(self._number + 1)))
        except Refused as refused:
            yield from reader.finish()
            raise self._refusal(refused) from None
        yield from reader.finish()

    def _where(self, number: int) -> str:
        return f"{self._name}, {self._records.unit} {number}"

    def _lose(self, reason: str) -> None:
        self._lost += 1
        if self._lost <= LOCATED_LOSSES:
            self._on_loss(Loss(reason, 1, where=self._where(self._number)))

    def _refusal(self, refused: Refused) -> UserError:
        after = f", after {self._records.unit} {self._number}," if self._number else ""
        return UserError(f"{self._name}{after} has {refused}.")


def _in_batches(
    calls: Iterator[Observation], fingerprinter: Fingerprinter
) -> Iterator[Observation]:
    """What was read before a refusal is still given."""
    while True:
        batch: list[Observation] = []
        try:
            with fingerprinter.batch():
                batch.extend(islice(calls, BATCH_CALLS))
        except UserError, OSError:
            yield from batch
            raise
        if not batch:
            return
        yield from batch
