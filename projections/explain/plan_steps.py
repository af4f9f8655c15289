"""A workload's choice as steps that a person or a program can apply, read off its rewrite."""

from collections import Counter
from dataclasses import dataclass, field
from dataclasses import replace as with_fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from observer.model.observation import Api, Kind, Role, Trait
from observer.model.traffic import Ints
from projections.advice import Edit, Mark, MarkMoving, MoveText, RemoveMarkers, Set
from projections.causes import CAUSES, Cause
from projections.explain.moves import moved_blocks, moves_in, system_blocks
from projections.explain.progress import Progress, progress_of
from projections.explain.requests import Markers, blocks_of, settings_of, sketch, ttl_name
from projections.planning.choice import Decisions, plan_of, repairs_of
from projections.planning.replayed import Replayed
from projections.planning.variants import Variant
from projections.pricing.rule_columns import LONG, SHORT, marker_style
from projections.repairs.catalog import REPAIRS
from projections.repairs.draft import Place
from projections.repairs.repair import Site
from projections.repairs.rewrite import ROLE_NAMES, Segment
from projections.replay.plans import Plan

type Json = dict[str, Any]


class Located(NamedTuple):
    """The fault that one repair mends in a workload."""

    cause: Cause
    where: str
    line: int | None
    looks: str | None
    example: str  # a receipt id


@dataclass(frozen=True)
class PlanSteps:
    calls: int  # of the slice that it was read from
    edits: list[Edit]
    faults: dict[str, Located] = field(default_factory=dict)  # by repair
    sketch: tuple[Json, Json] | None = None
    needs: list[set[str]] = field(default_factory=list)  # by edit: the names that `progress` has
    progress: Progress = Progress()  # noqa: RUF009

    @property
    def steps_applied(self) -> list[int]:
        if (lacking := self.progress.lacking) is None:
            return []
        # A marker is not in its place until the text around it is.
        waits = {"mark", "mark_moving", "remove_markers"} if lacking & self.faults.keys() else set()
        return [n for n, names in enumerate(self.needs, 1) if not names & (lacking | waits)]


type StepsByChoice = dict[tuple[int, int], PlanSteps]  # keyed by (workload, choice)


def steps_of(replayed: Replayed, rows: Ints, decisions: Decisions) -> StepsByChoice:
    """`rows` numbers the slice's workloads as the whole analysis does."""
    of_call, found = replayed.workloads.of_call, {}
    calls = np.bincount(of_call, replayed.current).astype(int).tolist()
    sends_markers = ~replayed.calls.marker_style.among("") & replayed.current
    is_marked = (np.bincount(of_call, sends_markers) > 0).tolist()
    current = np.flatnonzero(replayed.current)
    by_workload = np.split(current[np.argsort(of_call[current], kind="stable")], np.cumsum(calls))
    for choices in (
        decisions.achievable,
        decisions.candidate,
        decisions.with_what_ifs,
        decisions.unpriced,
    ):
        for variant, used in replayed.planning.variants.under(repairs_of(choices), of_call):
            shown = np.flatnonzero(np.isin(variant.rewrite.calls, variant.rows[used]))
            workloads = of_call[variant.rewrite.calls[shown]]
            order = np.argsort(workloads, kind="stable")
            distinct, starts = np.unique(workloads[order], return_index=True)
            for workload, examples in zip(
                distinct.tolist(), np.split(shown[order], starts)[1:], strict=True
            ):
                key = int(rows[workload]), int(choices[workload])
                if calls[workload] and key not in found:
                    plan = None if choices is decisions.unpriced else plan_of(key[1])
                    reader = _Reader(replayed, variant, examples.tolist(), workload, plan)
                    found[key] = reader.steps(by_workload[workload], is_marked[workload])
    return found


def merged_steps(parts: list[StepsByChoice]) -> StepsByChoice:
    """Of each workload's, the one that shows the most, with the progress of the latest."""
    everything = [each for part in parts for each in part.items()]
    fullest = dict(sorted(everything, key=lambda each: (len(each[1].faults), each[1].calls)))
    latest = dict(sorted(everything, key=lambda each: each[1].progress.as_of))
    return {key: with_fields(it, progress=latest[key].progress) for key, it in fullest.items()}


class _Reader:
    def __init__(
        self,
        replayed: Replayed,
        variant: Variant,
        examples: list[int],
        workload: int,
        plan: Plan | None,
    ) -> None:
        self.replayed, self.variant, self.plan, self.locator = (
            replayed,
            variant,
            plan,
            replayed.locator,
        )
        self.profile = replayed.planning.profiles[workload]
        self.requests = {index: variant.rewrite.request(index) for index in examples}

        layouts = {index: system_blocks(request) for index, request in self.requests.items()}
        ((usual, _),) = Counter(layouts.values()).most_common(1)

        def shows(index: int) -> tuple[bool, int, int]:
            repairs = sum(at[index] >= 0 for at, _ in variant.sites.values())
            markers = len(variant.marking.markers(index, plan)) if plan else 0
            return layouts[index] == usual, int(repairs), markers

        self.index = max(examples, key=shows)
        self.call = int(variant.rewrite.calls[self.index])

    def steps(self, calls: Ints, is_marked: bool) -> PlanSteps:
        by_call = {int(self.variant.rewrite.calls[n]): it for n, it in self.requests.items()}
        moves = moves_in(by_call, self.locator) if self.variant.sites else []
        steps, faults = self._repairs(moves)
        edits, settings, markers = [*steps.values(), *moves], {}, self._markers_today
        request, marking, sent = (
            self.requests[self.index],
            self.variant.marking,
            self.replayed.calls,
        )
        if self.plan:
            today = sent.cache_mode.at(self.call), sent.cache_ttl.at(self.call)
            settings = settings_of(
                self.profile, self.plan, bool(marking.is_implicit[self.index]), *today
            )
            markers, marks = marking.markers(self.index, self.plan), self._marks(self.plan)
            marks += [
                Set(path=path, value=it, says=f'set {path} to "{it}"')
                for path, it in settings.items()
            ]
            removal = (
                [self._removal(bool(marks))] if is_marked and self.profile.takes_markers else []
            )
            edits = [*removal, *edits, *marks]
        else:
            markers = {
                it.block: markers[it.position]
                for it in request
                if it.position in markers and not it.place
            }
        settings |= {step.path: step.value for step in steps.values() if isinstance(step, Set)}
        shape = sent.shape.at(self.call)
        shown = (
            sketch(self.profile, shape, request, (self._markers_today, markers), settings)
            if shape
            else None
        )
        own_step = {id(step): {name} for name, step in steps.items()}
        moving = (faults.keys() - steps.keys()) or set(faults)
        needs = [own_step.get(id(it), moving if it in moves else {it.op}) for it in edits]
        is_implicit = bool(marking.is_implicit[self.index])
        progress = progress_of(self.replayed, self.variant, calls, self.plan, is_implicit)
        return PlanSteps(len(calls), edits, faults, shown, needs, progress)

    def _repairs(self, moves: list[MoveText]) -> tuple[dict[str, Edit], dict[str, Located]]:
        steps, faults = {}, {}
        for repair in (each for each in REPAIRS if each.name in self.variant.sites):
            at, causes = self.variant.sites[repair.name]
            if not (touched := [index for index in self.requests if at[index] >= 0]):
                continue
            index = self.index if self.index in touched else touched[0]
            path, call = self.locator.path(int(at[index])), int(self.variant.rewrite.calls[index])
            position = self.locator.positions(at[index : index + 1])[0]
            request = self.requests[index]
            role = next(
                (it.sent_role for it in request if (it.call, it.position) == (call, position)),
                Role.TOOLS,
            )
            if step := repair.step(Site(path, ROLE_NAMES[role], request)):
                steps[repair.name] = step
            cause = (
                repair.cause
                if causes is None
                else CAUSES[Counter(causes[touched].tolist()).most_common(1)[0][0]]
            )
            line, looks = None, None
            if move := next((it for it in moves if it.path == path and not step), None):
                spans = move.spans or []
                span = spans[0 if cause == Cause.VOLATILE_TEXT else -1] if spans else None
                line, looks = (span.first_line, span.looks) if span else (1, move.looks)
            faults[repair.name] = Located(cause, path, line, looks, self.replayed.id_of(call))
        return steps, faults

    @cached_property
    def _markers_today(self) -> Markers:
        """By position in the example as it was sent."""
        markers = self.replayed.today.markers
        rows = np.arange(*np.searchsorted(markers.call, (self.call, self.call + 1)))
        rows = rows[~markers.implicit[rows]]
        positions = self.locator.positions(markers.visit[rows]).tolist()
        return dict(zip(positions, markers.long[rows].tolist(), strict=True))

    def _removal(self, is_replaced: bool) -> RemoveMarkers:
        request, today = self.requests[self.index], self._markers_today
        own = {
            it.position: it._replace(place=Place.STAYS, role=it.sent_role)
            for it in request
            if it.call == self.call
        }
        last = max(own, default=-1)
        seen = [
            self._moving(long)
            if position == last
            else self._mark(own[position], long, [own[position]])
            for position, long in today.items()
            if position in own
        ]
        long = f"{ttl_name(self.profile, LONG)} " * (set(today.values()) == {True})
        return RemoveMarkers(
            says=f"remove today's {long}markers" if is_replaced else "remove the markers", seen=seen
        )

    def _marks(self, plan: Plan) -> list[Edit]:
        marking, index, request = self.variant.marking, self.index, self.requests[self.index]
        blocks = blocks_of(request)
        marks: list[Edit] = [
            self._mark(blocks[block][-1], long, request)
            for block, long in marking.head_markers(index, plan).items()
        ]
        if (
            plan.moving is not None
            and self.profile.takes_markers
            and not marking.is_implicit[index]
        ):
            marks.append(self._moving_as_planned(plan.moving == LONG))
        return marks

    def _moving_as_planned(self, long: bool) -> MarkMoving:
        marking, skips, behind_moved = self.variant.marking, [], False
        for index, request in self.requests.items():
            passing = {it.block for it in request if it.place == Place.END or it.is_late}
            behind_moved |= any(it.place == Place.END for it in request)
            if (at := marking.moving[index]) >= 0:
                skips.append(len({it.block for it in request if it.block > at} - passing))
        skip, bridged = int(marking.skip_last[self.index]), bool(marking.is_bridged[self.index])
        step = self._moving(long, skip, bridged, behind_moved)
        if max(skips, default=0) > skip:
            says = step.says.replace("the last block", "the last block that takes a marker", 1)
            return replace(step, skip_last=max(skips), says=says)
        return step

    def _value(self, long: bool) -> Json:
        style = marker_style(self.profile.api, self.profile.rules)
        bodies = {
            "cachePoint": {"type": "default"},
            "prompt_cache_breakpoint": {"mode": "explicit"},
        }
        ttl = {"ttl": ttl_name(self.profile, LONG)} if long else {}
        return {style: bodies.get(style, {"type": "ephemeral"}) | ttl}

    def _mark(self, segment: Segment, long: bool, request: list[Segment]) -> Mark:
        name = path = self.locator.path_of(segment.call, segment.position)
        alike = [it for it in request if it.role == segment.role and not it.place]
        is_reworked = [(it.call, it.position) for it in alike] != sorted(
            (self.call, it.position) for it in alike
        )
        own = [it for it in request if (it.call, it.position) == (segment.call, segment.position)]
        is_moved = segment.place == Place.BEHIND
        moved = moved_blocks(own).index((segment.place, segment.part)) if is_moved else 0
        later = (it for it in request if it.kind == Kind.TOOL and it.block > segment.block)
        if segment.kind == Kind.TOOL and any(not it.traits & Trait.TAKES_NO_MARKER for it in later):
            name = f"tool {segment.name}, the last that the requests have in common"
        elif segment.kind == Kind.TOOL:
            tools = self.replayed.calls.shape.at(self.call).partition(" ")[0]
            name = "the last tool" + " that isn't deferred" * (",," in tools)
            path = path if tools.endswith(",,") else f"{path.partition('[')[0]}[-1]"
        elif is_moved:
            name = f"the text moved from {path}" + f", its block {moved + 1}" * (
                len(moved_blocks(own)) > 1
            )
        elif is_reworked and segment is alike[-1] and segment.role == Role.SYSTEM:
            name, path = (
                "the last system block",
                self.locator.path_of(self.call, max(it.position for it in alike)),
            )
        elif is_reworked:
            name = "the last block that the requests now share"
        elif any(it.step for it in own):
            name = f"block {segment.step + 1} of {path}"
        name = name if self.profile.has_prompts else "the end of the shared prefix"
        return Mark(
            path=path,
            role=ROLE_NAMES[segment.role],
            of_moved_text=is_moved,
            moved_block=moved,
            value=self._value(long),
            says=f"mark {name} ({ttl_name(self.profile, LONG if long else SHORT)})",
        )

    def _moving(
        self, long: bool, skip: int = 0, bridged: bool = False, behind_moved: bool = False
    ) -> MarkMoving:
        ttl, block = ttl_name(self.profile, LONG if long else SHORT), "the last block"
        if skip:
            block += f" but {('one', 'two', 'three')[skip - 1] if skip <= 3 else skip}"
        block += " ahead of the moved text" * behind_moved
        block += ", and where that marker stood a turn before" * bridged
        says = f"on each turn, mark {block} ({ttl})"
        return MarkMoving(
            path="input" if self.profile.api == Api.OPENAI_RESPONSES else "messages",
            skip_last=skip,
            also_previous_turn=bridged,
            value=self._value(long),
            says=says if self.profile.has_prompts else f"cache each turn with the {ttl} TTL",
        )
