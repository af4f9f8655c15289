"""Apply the plans of an analysis to the requests that it was made from."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from observer.dialects.editing import LoggedRequest, Part
from observer.model.observation import Api, Looks, Role
from observer.model.values import Json
from projections.analysis import Analysis
from projections.explain.requests import blocks_of, is_intact, rebuilt, settings_of
from projections.planning.choice import LEAVE, plan_of, repairs_of
from projections.planning.replayed import Replayed
from projections.planning.variants import Variant
from projections.prompts.visits import LATE_INSTRUCTIONS
from projections.repairs.draft import SHARED_KEY
from projections.repairs.rewrite import Segment
from projections.replay.plans import Plan

REMEMBERED_REQUESTS = 256

type Reader = Callable[[int], LoggedRequest | None]  # by an observation's id


def rewritten(analysis: Analysis, read: Reader, what_ifs: bool) -> Iterator[tuple[int, Json]]:
    """The id and new body of each call that a plan covers."""
    for settlement in analysis.settlements:
        replayed, _ = replace(settlement.job, kept=None).run(keeps_requests=True)
        assert replayed
        decisions, of_call = settlement.decisions.of(settlement.rows), replayed.workloads.of_call
        choices = decisions.with_what_ifs if what_ifs else decisions.achievable
        # With no plan to price and no markers to lose, it is the edits that the findings print.
        plain = [
            it.rules.model == "unknown" or it.server != "" or it.is_untimed
            for it in replayed.planning.profiles
        ]
        choices = np.where(np.array(plain) & (choices == LEAVE), decisions.unpriced, choices)
        planned = [
            (int(variant.rows[index]), variant, index)
            for variant, used in replayed.planning.variants.under(repairs_of(choices), of_call)
            for index in used.tolist()
        ]
        writer = _Writer(replayed, read)
        for call, variant, index in sorted(planned, key=lambda each: each[0]):
            body = writer.body(call, variant, index, plan_of(int(choices[of_call[call]])))
            if body is not None and replayed.own[call]:
                yield int(replayed.calls.id[call]), body


def _without_held(blocks: list[list[Segment]]) -> list[list[Segment]]:
    """Text that moved in among the messages that the server holds was sent with those."""
    held = max((at for at, block in enumerate(blocks) if block[0].position < 0), default=0)
    return [
        block
        for at, block in enumerate(blocks)
        if at > held or block[0].role <= Role.SYSTEM or block[0].is_late
    ]


def _cut(text: str, segment: Segment) -> str:
    """In JSON, an escaped line break goes with what follows it, so that no block ends in one."""
    start, end = (
        at - 2 * (at < len(text) and text.endswith("\\n", 0, at))
        for at in (segment.char_at, segment.char_at + segment.chars)
    )
    return text[start:end]


def _counted_on(label: str, steps: int) -> str:
    """A label that is used again, such as `Example 5:`, takes the next number."""
    return re.sub(r"\d+", lambda found: str(int(found[0]) + steps), label, count=1)


class _Writer:
    """Takes a slice's calls in time order."""

    def __init__(self, replayed: Replayed, read: Reader) -> None:
        self.replayed, ids = replayed, replayed.calls.id
        self.request = lru_cache(REMEMBERED_REQUESTS)(lambda call: read(int(ids[call])))
        self.texts: dict[int, str] = {}  # by hash
        self.holds_system = np.zeros(len(ids), bool)  # its chain got the system text as a message

    def body(self, call: int, variant: Variant, index: int, plan: Plan) -> Json | None:
        replayed, marking, request = self.replayed, variant.marking, variant.rewrite.request(index)
        sources = {call, *(it.call for it in request), *(it.text_call for it in request)}
        if not all(map(self.request, sources)):
            return None
        profile = replayed.planning.profiles[replayed.workloads.of_call[call]]
        today = replayed.calls.cache_mode.at(call), replayed.calls.cache_ttl.at(call)
        settings = settings_of(profile, plan, bool(marking.is_implicit[index]), *today)
        if variant.rewrite.rekeyed[index]:
            settings["prompt_cache_key"] = SHARED_KEY
        markers, blocks = marking.markers(index, plan), blocks_of(request)
        if replayed.follows[call] >= 0:
            blocks = _without_held(blocks)
        if (
            profile.api == Api.OPENAI_RESPONSES
            and "instructions" in replayed.calls.shape.at(call).split()
        ):
            blocks = self._with_system_once(call, blocks, set(markers), profile.takes_markers)
        logged = self.request(call)
        assert logged
        return rebuilt(logged, profile, blocks, markers, settings, self._part, self._text)

    def _with_system_once(
        self, call: int, blocks: list[list[Segment]], marked: set[int], takes_markers: bool
    ) -> list[list[Segment]]:
        """Instructions that become a message stay with the server, so later calls omit them."""
        system = [block for block in blocks if block[0].role == Role.SYSTEM]
        rest = [block for block in blocks if block[0].role != Role.SYSTEM]
        before = self.replayed.follows[call]
        if before >= 0 and self.holds_system[before]:
            self.holds_system[call] = True
            return rest
        if not takes_markers and len({block[0].position for block in system}) == 1:
            at = blocks.index(system[0])  # with no marker to set, they can stay one string
            return [*rest[:at], [each for block in system for each in block], *rest[at:]]
        self.holds_system[call] = len(system) > 1 or any(
            first.block in marked or first.traits & LATE_INSTRUCTIONS for first, *_ in system
        )
        return blocks

    def _part(self, segment: Segment) -> Part:
        return self._part_at(segment.call, segment.position)

    def _part_at(self, call: int, position: int) -> Part:
        logged = self.request(call)
        assert logged
        return logged.parts[position]

    def _text(self, block: list[Segment]) -> str | None:
        """Blocks that were priced as one text get the same white space too."""
        first = block[0]
        if not first.is_cut:
            return None
        if is_intact(block):
            own = text = self._part(first).text
        else:
            own, text = None, self._joined(block)
        known = self.texts.setdefault(first.hash, text)
        text = known if known == text or "".join(known.split()) == "".join(text.split()) else text
        return None if text == own else text

    def _joined(self, block: list[Segment]) -> str:
        texts = [_cut(self._part_at(it.text_call, it.text_position).text, it) for it in block]
        copies: Counter[tuple[int, int, int]] = Counter()
        for at, it in enumerate(block):
            source = it.text_call, it.text_position, it.char_at
            if copies[source] and it.looks == Looks.NUMBER:
                texts[at] = _counted_on(texts[at], copies[source])
            copies[source] += 1
        for at, (ahead, behind) in enumerate(pairwise(block)):
            if ahead.char_at + ahead.chars != behind.char_at and not texts[at][-1:].isspace():
                in_list = texts[at].endswith(("[", ",")) or texts[at + 1].startswith(("]", ","))
                source_text = self._part_at(behind.text_call, behind.text_position).text
                breaks = "\n" * (1 + source_text.endswith("\n\n", 0, behind.char_at))
                texts[at] += breaks if behind.starts_line else "" if in_list else " "
        return "".join(texts).rstrip()
