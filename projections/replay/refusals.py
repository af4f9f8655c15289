"""The rewritten requests that an API would refuse. A rewrite with any of them is never priced.

Where a marker may stand is the layout's business. The dialects note the traits that these read.
"""

import numpy as np

from observer.model.observation import Api, Role, Trait
from observer.model.traffic import Calls, Flags, Ints
from projections.arrays import hash_sums, mix, pick
from projections.prompts.visits import LATE_INSTRUCTIONS, MOVED_TO_END
from projections.repairs.draft import Draft
from projections.replay.layout import Layout


def is_chained(calls: Calls) -> Flags:
    """The server holds this call's opening messages, so the request can't change or mark them."""
    return calls.api.among(Api.OPENAI_RESPONSES) & (calls.follows != 0)


def changes_system(layout: Layout, follows: Ints) -> Flags:
    """Calls whose system text is not what the server holds from the call before."""
    prompts, text = layout.prompts, layout.prompts.running_hash
    system = text[prompts.messages_at] - text[prompts.system_at]
    changed: Flags = (follows >= 0) & (system != system[follows])
    return changed


def refused(draft: Draft, layout: Layout, sent: Layout) -> Flags:
    scene, prompts = draft.scene, layout.prompts
    is_moved = prompts.has(MOVED_TO_END)
    behind_results = is_moved & np.roll(prompts.has(Trait.SEALED), 1)
    # What a server holds can't be dropped by the next turn.
    is_held = scene.calls.follows != 0
    is_held[scene.follows[scene.follows >= 0]] = True
    found: Flags = (prompts.count(behind_results) > 0) | (is_held & (prompts.count(is_moved) > 0))
    if (scene.follows >= 0).any():
        found |= _changes_held_messages(draft)
    if (chained := is_chained(scene.calls) & scene.rules.breakpoints).any():
        assert layout.whole is not None
        is_edited = prompts.count(~layout.whole & (prompts.role == Role.SYSTEM)) > 0
        is_edited |= ~scene.rules.instructions_cached
        found |= chained & is_edited & changes_system(layout, scene.follows)
    if scene.rules.binds_thinking.any():
        found |= scene.rules.binds_thinking & (_unbound(layout) > _unbound(sent)[scene.rows])
    return found


def _changes_held_messages(draft: Draft) -> Flags:
    """Text that leaves the head for a message is held from then on, so it has to stay the same."""
    follows, rows = draft.scene.follows, np.flatnonzero(draft["role"] > Role.SYSTEM)
    was_head = draft.scene.sent.role[draft["origin"][rows]] <= Role.SYSTEM
    rows = rows[(was_head | draft.has(rows, LATE_INSTRUCTIONS)) & ~draft.is_late(rows)]
    moved = hash_sums(draft.call[rows], mix(draft.identity(rows)), len(draft))
    changed: Flags = (follows >= 0) & (moved != moved[follows])
    return changed


def _unbound(layout: Layout) -> Ints:
    """How many of each call's signed thoughts follow a prompt that no earlier call sent."""
    prompts, prefixes = layout.prompts, layout.prefixes
    signed = np.flatnonzero(prompts.has(Trait.SIGNED))
    turn = np.flatnonzero(prompts.run_begins)
    ahead = turn[np.searchsorted(turn, signed, "right") - 1] - 1
    was_asked = np.zeros(prefixes.nodes, bool)
    was_asked[prefixes.node[prompts.last]] = True
    is_bound = pick(was_asked, pick(prefixes.node, ahead, -1), False)
    return np.bincount(prompts.call[signed[~is_bound]], minlength=len(prompts))
