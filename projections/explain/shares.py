"""Split each group's net saving among its workloads' causes."""

from collections import defaultdict

from observer.model.traffic import Ints
from projections.causes import Cause
from projections.explain.workload_views import Planner

SLIGHT = 0.01  # of a workload's saving; a smaller cause is folded into the others

type Cell = tuple[int, Cause]


def repair_savings(planner: Planner, choices: Ints) -> dict[tuple[int, str], float]:
    """What leaving each repair out would cost, by workload. A group's is split by list cost."""
    chooser, found = planner.chooser, {}
    by_repair = chooser.without_each(choices)
    part = (chooser.list_usd / chooser.in_group(chooser.list_usd).clip(1e-300)).tolist()
    for workload, choice in enumerate(choices.tolist()):
        for name in planner.steps(workload, choice).faults:
            found[workload, name] = max(float(by_repair[name][workload]), 1e-12) * part[workload]
    return found


def shares(planner: Planner) -> dict[Cell, float]:
    """In proportion to their gross savings, so that they add up to `unrealized`."""
    chooser, chosen = planner.chooser, planner.decisions.achievable
    net = chooser.in_group(chooser.actual - chooser.usd_of(chosen)).tolist()
    gross, choices = _gross(planner), chosen.tolist()
    own = {
        cell: usd
        for cell, usd in gross.items()
        if (cell[0], choices[cell[0]]) not in planner.bystanders
    }
    # A bystander's gain goes to the causes that were mended, if its group has any.
    mended = {planner.groups[workload] for workload, _ in own}
    gross = own | {
        cell: usd for cell, usd in gross.items() if planner.groups[cell[0]] not in mended
    }
    of_group: dict[int, float] = defaultdict(float)
    for (workload, _), usd in gross.items():
        of_group[planner.groups[workload]] += usd
    return {
        cell: net[cell[0]] * usd / of_group[planner.groups[cell[0]]]
        for cell, usd in gross.items()
        if net[cell[0]] > 0
    }


def _gross(planner: Planner) -> dict[Cell, float]:
    """The repairs get what markers alone can't save, split by what each is worth."""
    chooser, decisions = planner.chooser, planner.decisions
    blamed: dict[int, dict[Cause, float]] = defaultdict(dict)
    for (workload, cause), blame in planner.slice_sums.blames.items():
        blamed[workload][cause] = blame.gross_usd
    worth: dict[int, dict[Cause, float]] = defaultdict(lambda: defaultdict(float))
    for (workload, name), usd in repair_savings(planner, decisions.achievable).items():
        fault = planner.steps(workload, int(decisions.achievable[workload])).faults[name]
        worth[workload][fault.cause] += usd
    beyond = (
        chooser.usd_of(decisions.markers_only) - chooser.usd_of(decisions.achievable)
    ).tolist()

    gross: dict[Cell, float] = {}
    for workload in {**blamed, **worth}:
        causes, repaired = blamed[workload], worth[workload]
        total = sum(causes.values())
        others = {cause: usd for cause, usd in causes.items() if cause not in repaired}
        pool = max(total - sum(others.values()), beyond[workload], 1e-12) if repaired else 0.0
        kept = min(max(total - pool, 0) / (sum(others.values()) or 1), 1)
        gross |= {
            (workload, it): pool * usd / sum(repaired.values()) for it, usd in repaired.items()
        }
        gross |= {
            (workload, it): usd * kept for it, usd in others.items() if usd * kept > SLIGHT * total
        }
    return gross
