"""One bug is one finding, however many accounts and models the code that has it calls."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from msgspec.structs import replace

from projections.result import Finding


def joined(findings: Iterable[Finding], code: dict[str, Hashable]) -> list[Finding]:
    """`code` tells, by a workload's name, what built its requests.

    Only findings with the very same steps are joined, since those are what was priced.
    """
    alike: dict[Hashable, list[Finding]] = defaultdict(list)
    for it in findings:
        has_own_story = it.status == "fixed" or it.regressed_at
        fault = it.cause, it.status, it.what_if, it.where, it.line
        steps = it.fix, *it.steps_applied
        alike[it.workload if has_own_story else code[it.workload], fault, steps].append(it)
    return [_as_one(same) if len(same) > 1 else same[0] for same in alike.values()]


def _as_one(same: list[Finding]) -> Finding:
    """The evidence and the examples are the first one's."""
    # Adding the ends of intervals is right if they rise and fall together, and else too wide.
    ends = [it.saving_ci95 for it in same if it.saving_ci95]
    interval = sum(low for low, _ in ends), sum(high for _, high in ends)
    return replace(
        same[0],
        also_in=[it.workload for it in same[1:]],
        saving_usd=sum(it.saving_usd for it in same),
        saving_ci95=interval if len(ends) == len(same) else None,
        saving_tokens=sum(it.saving_tokens for it in same),
        potential_usd=sum(it.potential_usd or 0 for it in same) or None,
        requests=sum(it.requests for it in same),
        first_seen=min(filter(None, (it.first_seen for it in same)), default=None),
        last_seen=max(filter(None, (it.last_seen for it in same)), default=None),
    )
