"""Every repair, in the order in which they apply. Those that bring text back come first."""

from projections.repairs import (
    all_tools,
    attach_once,
    common_tools_first,
    context_to_end,
    continue_conversation,
    fixed_examples,
    instructions_first,
    note_to_end,
    one_cache_key,
    order_by_rank,
    order_passages,
    order_tools,
    question_first,
    replay_history,
    schema_last,
    shared_first,
    sort_keys,
    split_growth,
    trim_in_steps,
    volatile_to_end,
)
from projections.repairs.repair import Repair

REPAIRS: tuple[Repair, ...] = (
    replay_history.REPAIR,
    trim_in_steps.REPAIR,
    continue_conversation.REPAIR,
    all_tools.REPAIR,
    fixed_examples.REPAIR,
    one_cache_key.REPAIR,
    sort_keys.REPAIR,
    order_tools.REPAIR,
    common_tools_first.REPAIR,
    note_to_end.REPAIR,
    attach_once.REPAIR,
    question_first.REPAIR,
    order_passages.REPAIR,
    instructions_first.REPAIR,
    schema_last.REPAIR,
    volatile_to_end.REPAIR,
    context_to_end.REPAIR,
    shared_first.REPAIR,
    order_by_rank.REPAIR,
    split_growth.REPAIR,
)
# A set of repairs is a number, with a bit for each.
BITS = {repair.name: 1 << index for index, repair in enumerate(REPAIRS)}
WHAT_IFS = sum(BITS[repair.name] for repair in REPAIRS if repair.changes_content)


def repairs_in(bits: int) -> list[Repair]:
    return [repair for repair in REPAIRS if bits & BITS[repair.name]]
