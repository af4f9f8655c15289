"""Put the tools that only some requests have, such as a tenant's, behind those that all have."""

import numpy as np

from observer.model.traffic import Flags
from projections.arrays import Array, factorize, hash_sums, mix, previous, reduced, sums
from projections.causes import Cause
from projections.pricing.rule_columns import cache_scope
from projections.prompts.stability import NEARLY_ALL
from projections.repairs.draft import Draft
from projections.repairs.repair import Proposal, Repair

LARGE = 2000  # characters that have to get ahead
OFTEN = 0.05  # of calls; a tool that changes once, as in a release, is no fault


def propose(draft: Draft) -> Proposal | None:
    scene, rows, count = draft.scene, draft.tools, len(draft)
    block = draft.block(rows)
    uses: Array = np.bincount(block)[block]
    if not (uses[:-1] < NEARLY_ALL * uses[1:]).any():
        return None
    call, begins = draft.call[rows], draft.begins[rows]
    tool, _ = factorize(cache_scope(scene.calls)[call], scene.blocks.sorted_hash[block])
    uses = np.bincount(tool, begins)[tool]
    is_rare: Flags = uses < NEARLY_ALL * reduced(np.maximum, call, uses, count, 0)[call]
    first_rare = draft.first_in_call(rows[is_rare])[call]
    overtakes: Flags = ~is_rare & (first_rare >= 0) & (rows > first_rare)
    common, rare = (hash_sums(call[it], mix(tool[it]), count) for it in (~is_rare, is_rare))
    kind, before = factorize(common)[0], previous(common)
    switches = np.bincount(kind, (before >= 0) & (rare != rare[before]))
    pays: Flags = (switches >= np.maximum(OFTEN * np.bincount(kind), 3))[kind]
    pays &= sums(call, draft.chars(rows) * overtakes, count) >= LARGE
    if not pays.any():
        return None
    rows, is_rare, call = rows[pays[call]], is_rare[pays[call]], call[pays[call]]
    ordered = draft.copies(rows[np.lexsort((is_rare, call))])
    return Proposal.of(draft, draft.replaced(rows, ordered), rows[is_rare])


REPAIR = Repair(
    name="common_tools_first",
    title="Common tools first",
    cause=Cause.TOOLS_CHANGED,
    propose=propose,
    says="send the tools that are the same in every request first, and then those that differ, "
    "such as {path}",
    why="A tool that differs between requests comes ahead of tools that don't.",
    action="List the tools that every request has ahead of those that differ.",
    needs="setting",
)
