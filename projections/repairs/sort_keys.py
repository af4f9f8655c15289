"""Write JSON with its keys in one order."""

import numpy as np

from projections.advice import SortKeys
from projections.arrays import factorize, varies
from projections.causes import Cause
from projections.prompts.pieces import twins_among
from projections.repairs.draft import WHOLE, Draft
from projections.repairs.repair import Proposal, Repair, Site


def propose(draft: Draft) -> Proposal | None:
    scene, blocks = draft.scene, draft.scene.blocks
    has_twin = twins_among(blocks)
    if not has_twin.any():
        return None
    rows = np.flatnonzero(has_twin[scene.sent.block[draft["origin"]]])
    block = draft.block(rows)
    content, _ = factorize(scene.workload[draft.call[rows]], blocks.sorted_hash[block])
    rows = rows[varies(content, block)]
    if not rows.size:
        return None
    firsts = rows[draft.begins[rows]]
    whole = draft.copies(firsts, stretch=WHOLE, sorts_keys=True, drifts=False)
    return Proposal.of(draft, draft.spliced(rows, whole, draft.call[firsts], firsts), rows)


def edit(site: Site) -> SortKeys:
    says = f"write JSON keys in sorted order (they vary in {site.path})"
    return SortKeys(path=site.path, role=site.role, says=says)


REPAIR = Repair(
    name="sort_keys",
    title="Sort JSON keys",
    cause=Cause.KEYS_REORDERED,
    propose=propose,
    edit=edit,
    action="Write the JSON in each request with its keys in one order.",
    needs="setting",
)
