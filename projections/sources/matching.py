"""Match a request's opening with source files, and pick the line at which it breaks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from observer.fingerprint.sentences import LONG_LINE
from observer.model.observation import Kind, Role
from observer.model.paths import places
from observer.model.traffic import Flags, Floats, Ints, Traffic
from observer.repository.index import Repository
from projections.advice import SourceLine
from projections.arrays import Array, owners, ranges
from projections.prompts.pieces import pieces_of
from projections.prompts.workloads import MOST_OPENING_BLOCKS

ENOUGH = 40  # characters that a file has to match
MOST_PLACES = 3
MOST_ANCHORS, MOST_COPIES = 40, 50  # a line with more copies in one file says nothing of where
NEARBY = 4  # lines
SECOND_HAND = 0.2  # the weight of a file that only quotes prompts

_QUOTES_PROMPTS = re.compile(
    r"(?:^|[/_.])(?:tests?|specs?|fixtures?|cassettes?|snapshots?|docs?|dist|readme)(?:[/_.]|$)",
    re.IGNORECASE,
)
_FILLED_IN = re.compile(
    r"""\$\{|\{\{-?\s*\w|\{(?:[^\W\d]\w*)?[}:!(.\[]|%(?:\(\w+\))?s|["'`]\s*\+\s*[\w(]|\$[^\W\d]"""
)
_CLOCK = re.compile(r"now|today|clock|stamp|(?<![a-z])(?:date|time)|[a-z](?-i:Date|Time)", re.I)
_NAMED = re.compile(
    r"""^\W*(?:\w+ ){0,3}?["']?(\w{3,})["']?\s*(?::[^=\n]*=|=|:\s*[|>"]|\(.*\).*:$)"""
)


@dataclass(frozen=True)
class Opening:
    """The pieces of one request's tools, system text and first messages."""

    pieces: Array
    block: Ints  # the position of each one's block
    role: Ints
    line: Ints  # counted through the whole opening
    paths: list[str]  # by position

    @classmethod
    def of(cls, traffic: Traffic, call: int) -> Opening:
        blocks, calls = traffic.blocks, traffic.calls
        first, end = traffic.prompt_starts[call : call + 2].tolist()
        sent = traffic.prompts[first:end]
        is_said = blocks.role[sent] >= Role.USER
        is_text = np.isin(blocks.kind[sent], (Kind.TEXT, Kind.TOOL))
        at = np.flatnonzero(is_text & (np.cumsum(is_said) <= MOST_OPENING_BLOCKS))
        pieces, counts = pieces_of(blocks, sent[at])
        block = at[owners(counts)]
        breaks = pieces["newlines"].astype(np.int64)
        line = np.cumsum(breaks) - breaks + owners(counts)
        paths = list(map(str, places(calls.api.at(call), calls.shape.at(call))))
        return cls(pieces, block, blocks.role[sent][block], line, paths)

    def piece_at(self, path: str, line: int, chars: int = 0) -> int | None:
        """By its line, which counts from the end if negative; or by the characters ahead of it."""
        own = np.flatnonzero(self.block == (self.paths.index(path) if path in self.paths else -1))
        if not own.size:
            return None
        lines = self.line[own]
        wanted = lines[-1] + line + 1 if line < 0 else lines[0] + max(line, 1) - 1
        own_line = np.flatnonzero(lines == lines[max(lines.searchsorted(wanted, "right") - 1, 0)])
        within = np.cumsum(self.pieces["size"][own]).searchsorted(chars, "right")
        return int(own[within if within in own_line else own_line[0]])


@dataclass(frozen=True)
class _Hits:
    """The pieces of an opening that one file has, and on which of its lines."""

    path: str
    piece: Ints
    line: Ints


class Matcher:
    def __init__(self, repository: Repository, opening: Opening) -> None:
        self._repository, self.opening = repository, opening
        pieces, self._files = opening.pieces, []
        order = np.argsort(pieces["hash"], kind="stable")
        rising: Array = pieces["hash"][order]
        for path, rendered in repository.holding(pieces["hash"]):
            hashes: Array = rendered["hash"]
            first, end = (rising.searchsorted(hashes, it) for it in ("left", "right"))
            _, alike, copies = np.unique(hashes, return_inverse=True, return_counts=True)
            counts = np.minimum(end - first, MOST_COPIES) * (copies[alike] <= MOST_COPIES)
            piece, hit = order[ranges(first, counts)], rendered[owners(counts)]
            # The hash is short, so the size has to agree too, but for white space at the end.
            tail: Array = pieces["size"][piece] - hit["size"] - pieces["newlines"][piece]
            agrees: Flags = (tail >= 0) & (tail <= 16 * (pieces["newlines"][piece].astype(int) + 1))
            self._files.append(_Hits(path, piece[agrees], hit["line"][agrees].astype(np.int64)))

    def written(self, among: Flags) -> list[SourceLine]:
        """Where these pieces begin, in the files that have most of them."""
        found = []
        for hits in self._ranked(among * 1.0):
            _, line = self._anchor(hits, among * 1.0, int(np.argmax(among)))
            found.append(SourceLine(hits.path, line))
        return found

    def broken(self, at: int, is_clock: bool) -> list[SourceLine]:
        """Where the changing text at this piece is put in, told by the stable lines around it."""
        opening, found = self.opening, list[SourceLine]()
        distance = np.abs(np.arange(len(opening.pieces)) - at)
        weight: Floats = np.where(opening.block == opening.block[at], 1, 0.2) / (1 + distance) ** 2
        for hits in self._ranked(weight):
            lines = self._repository.text(hits.path).split("\n")
            _, anchor = self._anchor(hits, weight, at)
            slot = self._slot(hits, lines, weight, at, is_clock)
            if not slot and not found:
                found += self._uses(hits.path, lines[:anchor], is_clock)
            if (place := SourceLine(hits.path, slot or anchor)) not in found:
                found.append(place)
        return found[:MOST_PLACES]

    def _slot(self, hits: _Hits, lines: list[str], weight: Floats, at: int, is_clock: bool) -> int:
        """The line that is filled in, or 0. Both sides count, as a branch may lie on one."""
        sent, index = self.opening.line, np.arange(len(weight))
        sides = (weight * side for side in (index < at, index >= at))
        anchors = [self._anchor(hits, side, at) for side in sides if side[hits.piece].any()]
        # A source line that matched has nothing filled in, unless it holds more than that.
        matched = self.opening.pieces[hits.piece]
        size, ends_line = matched["size"], matched["newlines"] > 0
        sizes = np.bincount(hits.line, size * ends_line, len(lines) + 1)
        slots, expected = [], []
        for piece, anchor in anchors:
            is_one_line = np.ptp(sent[hits.piece[hits.line == anchor]]) > 0
            expected.append(guess := anchor + int(sent[at] - sent[piece]) * (not is_one_line))
            if abs(piece - at) > min(abs(it - at) for it, _ in anchors) + 2 * NEARBY:
                continue
            slots += [
                (not (is_clock and _CLOCK.search(lines[n - 1])), abs(n - guess), n)
                for n in range(min(guess, anchor) - NEARBY, max(guess, anchor) + NEARBY + 1)
                if 0 < n <= len(lines) and (n - anchor) * (at - piece) >= 0
                if _FILLED_IN.search(lines[n - 1]) and sizes[n] < len(lines[n - 1].strip())
            ]
        if slots or expected[1:] != expected[:1]:
            return min(slots)[-1] if slots else 0
        # Both sides point to one gap, so its placeholder is of a kind that isn't known here.
        gap = range(expected[0], min(expected[0] + sent[anchors[1][0]] - sent[at], anchors[1][1]))
        return max((n for n in gap or expected if re.search(r"\w", lines[n - 1])), default=0)

    def _ranked(self, weight: Floats) -> list[_Hits]:
        size, scored = self.opening.pieces["size"], []
        for hits in self._files:
            pieces = np.unique(hits.piece[weight[hits.piece] > 0])
            if size[pieces].sum() >= ENOUGH:
                trust = SECOND_HAND if _QUOTES_PROMPTS.search(hits.path) else 1
                scored.append((-float(size[pieces] @ weight[pieces]) * trust, hits.path, hits))
        return [hits for *_, hits in sorted(scored, key=lambda it: it[:2])[:MOST_PLACES]]

    def _anchor(self, hits: _Hits, weight: Floats, at: int) -> tuple[int, int]:
        """The piece nearest to `at`, and its line. Of copies, the one in the right company."""
        usable = np.flatnonzero(weight[hits.piece] > 0)
        nearest = usable[np.lexsort((hits.line[usable], np.abs(hits.piece[usable] - at)))]
        sent, size = self.opening.line[hits.piece], self.opening.pieces["size"][hits.piece]

        def company(row: int) -> float:
            apart: Array = np.abs(hits.line - hits.line[row] - (sent - sent[row]))
            return float((size / (1 + apart)).sum())

        pieces: Array = hits.piece[nearest]
        is_copy = pieces == pieces[0]
        best = max(nearest[is_copy].tolist()[:MOST_ANCHORS], key=company)
        return int(hits.piece[best]), int(hits.line[best])

    def _uses(self, path: str, ahead: list[str], is_clock: bool) -> list[SourceLine]:
        """The stable text has no place for the changing one, so some code puts the two together."""
        names = (
            found[1] for line in reversed(ahead) if (found := _NAMED.match(line, 0, LONG_LINE))
        )
        file = PurePosixPath(path)
        is_prose = file.suffix in (".md", ".txt", ".j2", ".jinja", ".jinja2", ".prompt")
        name = "" if is_prose else next(names, "")
        uses = (self._mentions(it, is_clock, path) for it in (name or file.name, f'"{file.stem}"'))
        first = next(filter(None, map(sorted, uses)), [])[:1]
        return [SourceLine(at, line) for _, _, _, at, line in first]

    def _mentions(
        self, name: str, is_clock: bool, home: str, follow: bool = True
    ) -> Iterator[tuple[bool, int, bool, str, int]]:
        """Lines that fill something in beside a use of the name, each behind its rank."""
        word = re.compile(rf"(?<!\w){re.escape(name).replace('"', '[\'"]')}(?!\w)")
        file = PurePosixPath(home)
        # Names recur, so a file counts only if it also names the module, or the package.
        package = re.escape(file.parent.name or file.stem)
        module = re.compile(rf"{re.escape(file.stem)}(?!\w)|\b{package}(?: import|['\"];?$)", re.M)
        for path in self._repository.paths:
            if name.strip('"') not in (text := self._repository.text(path)):
                continue
            if path != home and not module.search(text):
                continue
            lines = text.split("\n")
            for number in (n for n, line in enumerate(lines) if word.search(line)):
                named = _NAMED.match(lines[number], 0, LONG_LINE)
                if follow and "." in name and named:  # the file is read into a variable
                    yield from self._mentions(named[1], is_clock, path, follow=False)
                if named and named[1] == name and lines[number].count(name) == 1:
                    continue
                for near in range(max(number - NEARBY, 0), min(number + NEARBY + 1, len(lines))):
                    fits = _CLOCK.search(lines[near]) if is_clock else near == number
                    if fits and _FILLED_IN.search(lines[near]):
                        is_quote = bool(_QUOTES_PROMPTS.search(path))
                        yield is_quote, abs(near - number), path != home, path, near + 1
