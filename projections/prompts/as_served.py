"""Prompts as the model saw them, once the server had added, moved and cleared what it does."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from observer.model.observation import Kind, Role, Trait
from observer.model.paths import followed_parts
from observer.model.traffic import Calls, Flags, Ints, Markers, Traffic
from projections.arrays import pick, ranges, ratio, running, starts_of
from projections.pricing.rule_columns import CallRules
from projections.prompts.history import with_held_history
from projections.prompts.places import Locator
from projections.prompts.visits import HELD_BY_SERVER, LATE_INSTRUCTIONS, WITHIN_MESSAGE, Prompts

CLEARED_SIZE = 40  # characters of the note that stands for a cleared result


@dataclass(frozen=True)
class Served:
    traffic: Traffic  # with held history, and markers that count its blocks
    prompts: Prompts
    locator: Locator
    follows: Ints  # the call whose history the server held for this one, or -1


def as_served(traffic: Traffic, rules: CallRules) -> Served:
    held = with_held_history(traffic)
    traffic, calls = held.traffic, traffic.calls
    prompts = Prompts.of(traffic, held.folds)
    history = prompts.between(prompts.first + held.at, prompts.first + held.at + held.gained)
    prompts.traits[history] |= HELD_BY_SERVER | Trait.TAKES_NO_MARKER
    call, position = _followed_parts(calls, rules.column("implicit_marker"))
    position += held.gained[call] * (position >= held.at[call])
    first = prompts.first[call]
    followed = np.minimum(first + position, prompts.last[call])
    prompts.traits[followed] |= WITHIN_MESSAGE
    _drop_old_thinking(prompts, rules)
    _clear_old_results(prompts, calls)
    _drop_schemas(prompts, calls.self_hosted)

    shapes = (shape for shape in calls.shape.values if "instructions" in shape.split())
    is_late = ~rules.instructions_cached & calls.shape.among(*shapes)
    instructions_at = np.where(is_late, prompts.system_at - prompts.first, -1)
    if is_late.any():
        prompts = _with_instructions_last(prompts, np.flatnonzero(is_late))
        marks = traffic.markers
        ahead = is_late[marks.call] & (marks.position > instructions_at[marks.call])
        traffic = replace(traffic, markers=Markers(marks.call, marks.position - ahead, marks.ttl))
    locator = Locator(calls, prompts.starts, held.gained, held.at, instructions_at)
    return Served(traffic, prompts, locator, held.follows)


def _followed_parts(calls: Calls, among: Flags) -> tuple[Ints, Ints]:
    """The call and position of each."""
    rows = np.flatnonzero(among)
    codes, shape = np.unique(calls.shape.codes[rows], return_inverse=True)
    found = [followed_parts(calls.shape.values[code]) for code in codes.tolist()]
    counts = np.fromiter(map(len, found), np.int64)
    positions = np.fromiter(chain.from_iterable(found), np.int64)
    return np.repeat(rows, counts[shape]), positions[
        ranges(starts_of(counts)[shape], counts[shape])
    ]


def _drop_old_thinking(prompts: Prompts, rules: CallRules) -> None:
    thinking = np.flatnonzero(prompts.kind == Kind.THINKING)
    thinking = thinking[rules.drops_thinking[prompts.call[thinking]]]
    if thinking.size:
        new_turn = prompts.run_begins & (prompts.role == Role.USER)
        new_turn &= prompts.kind != Kind.TOOL_RESULT
        dropped = thinking[thinking < prompts.last_where(new_turn)[prompts.call[thinking]]]
        prompts.hash[dropped], prompts.size[dropped] = 1, 0


def _drop_schemas(prompts: Prompts, self_hosted: Flags) -> None:
    """A self-hosted server holds its answer to a schema without putting that in the prompt."""
    if self_hosted.any():
        dropped = (prompts.kind == Kind.SCHEMA) & prompts.spread(self_hosted)
        prompts.hash[dropped], prompts.size[dropped] = 3, 0


def _clear_old_results(prompts: Prompts, calls: Calls) -> None:
    """The answer says how many tokens were cleared, and the server takes the oldest results."""
    rows = np.flatnonzero(calls.cleared_tokens)
    if not rows.size:
        return
    visits = prompts.between(prompts.first[rows], prompts.last[rows] + 1)
    starts, size = starts_of(prompts.lengths[rows]), prompts.size[visits].astype(np.int64)
    left = calls.input_tokens[rows]
    share = ratio(calls.cleared_tokens[rows], calls.cleared_tokens[rows] + left)
    wanted = np.repeat(share * np.add.reduceat(size, starts[:-1]), prompts.lengths[rows])
    size *= prompts.kind[visits] == Kind.TOOL_RESULT
    cleared = visits[(size > 0) & (running(size, starts) - size / 2 < wanted)]
    prompts.hash[cleared], prompts.size[cleared] = 2, CLEARED_SIZE


def _with_instructions_last(prompts: Prompts, calls: Ints) -> Prompts:
    source = np.arange(len(prompts.block))
    at, last = prompts.system_at[calls], prompts.last[calls]
    source[prompts.between(at, last)] += 1
    source[last] = at
    moved = prompts.taken(source, prompts.starts)
    moved.role[last] = Role.USER
    moved.traits[last] = pick(prompts.traits, at) | LATE_INSTRUCTIONS | Trait.TAKES_NO_MARKER
    return moved
