"""Each workload with its name, plan, gates and the plans that were not chosen."""

from collections import Counter
from functools import cache, cached_property
from typing import Any

import numpy as np

from observer.model.traffic import Flags, Floats, Ints
from projections import wilson
from projections.accounting.slice_sums import GAP_EDGES_S, SliceSums
from projections.accounting.totals import totals_of
from projections.explain.edits import LEAVE_IT, in_words, restates
from projections.explain.plan_steps import PlanSteps, StepsByChoice
from projections.explain.requests import ttl_name
from projections.planning.choice import (
    EVERYTHING_MARKED,
    LEAVE,
    NEARLY_NONE,
    Chooser,
    Decisions,
    choice_of,
    plan_of,
    repairs_of,
)
from projections.planning.plan_sums import Sum
from projections.planning.profiles import Profile
from projections.repairs.catalog import BITS, WHAT_IFS, repairs_in
from projections.replay.plans import PLANS
from projections.result import Edit, Gaps, Gate, PlanPrice, Totals, Workload

NO_STEPS = PlanSteps(0, [])
NAMED_TOOLS = 2


def names_of(profiles: list[Profile]) -> list[str]:
    """Short names, lengthened only where two would be the same."""

    def plain(profile: Profile) -> str:
        model = profile.model or "unknown model"
        if profile.label:
            return f"{profile.label} on {model}"
        return f"{profile.client + ' on ' if profile.client else ''}{model}{detail(profile)}"

    def detail(profile: Profile) -> str:
        if tools := sorted(filter(None, profile.tools)):
            more = f" +{len(tools) - NAMED_TOOLS}" * (len(tools) > NAMED_TOOLS)
            return f", tools {', '.join(tools[:NAMED_TOOLS])}{more}"
        return f", {round(profile.head_tokens, -1):,}-token head" * (profile.head_tokens >= 10)

    names = [plain(profile) for profile in profiles]
    uses = Counter(names)
    names = [
        name + detail(profile) * (uses[name] > 1 and bool(profile.label))
        for name, profile in zip(names, profiles, strict=True)
    ]
    seen: Counter[str] = Counter()
    for index, name in enumerate(names):
        seen[name] += 1
        names[index] += f" #{seen[name]}" * (seen[name] > 1)
    return names


class Planner:
    """Words the plans of any workload."""

    def __init__(
        self,
        chooser: Chooser,
        decisions: Decisions,
        slice_sums: SliceSums,
        steps: StepsByChoice,
        names: list[str],
    ) -> None:
        self.chooser, self.decisions, self.slice_sums, self.names = (
            chooser,
            decisions,
            slice_sums,
            names,
        )
        self.profiles = chooser.total.profiles
        self.groups: list[int] = (chooser.group + 1).tolist()
        self._gates = cache(self._gates_of_all)
        self._steps = steps
        # Workloads and their plans, where the saving comes from the edits of others in the group.
        self.bystanders = {
            *self._bystanders(decisions.achievable),
            *self._bystanders(decisions.candidate),
        }

    def _bystanders(self, plans: Ints) -> list[tuple[int, int]]:
        sums, group = self.chooser.sums, self.chooser.group
        editing = plans != LEAVE
        marking = sums[Sum.SENDS_MARKERS] >= (1 - NEARLY_NONE) * sums[Sum.CALLS]
        in_company = self.chooser.in_group(editing * 1.0) > 1
        suspects = np.flatnonzero(editing & marking & in_company).tolist()
        idle = [row for row in suspects if restates(self.edits(row, int(plans[row])))]
        editing[idle] = False
        helped = set(group[editing].tolist())
        return [(row, int(plans[row])) for row in idle if group[row] in helped]

    def _without_edits(self, workload: int, totals: Totals) -> str:
        if self.profiles[workload].rules.model == "unknown" and totals.tokens.input_uncached:
            return "no plan: its cache rules are unknown"
        if not totals.input_usd.list:
            return "no plan: nothing here has both usage and a price"
        chosen = int(self.decisions.achievable[workload])
        if (workload, chosen) in self.bystanders:
            return f"{LEAVE_IT}; it gains from the edits to workloads that share its prefix"
        candidate = int(self.decisions.candidate[workload])
        if candidate != chosen and (workload, candidate) not in self.bystanders:
            return f"{LEAVE_IT} for now; an edit needs more evidence"
        return LEAVE_IT

    def steps(self, workload: int, choice: int) -> PlanSteps:
        return self._steps.get((workload, choice), NO_STEPS)

    def edits(self, workload: int, choice: int) -> list[Edit]:
        return self.steps(workload, choice).edits

    @cached_property
    def what_if_savings(self) -> Floats:
        """For each workload, beyond its plan."""
        usd_of, decisions = self.chooser.usd_of, self.decisions
        return usd_of(decisions.achievable) - usd_of(decisions.with_what_ifs)

    def _gates_of_all(self, choice: int) -> list[list[Gate]]:
        found: list[list[Gate]] = [[] for _ in self.profiles]
        for gate in self.chooser.gates(self.chooser.fired & repairs_of(choice), plan_of(choice)):
            columns = (
                gate.hits,
                gate.trials,
                *wilson.bounds(gate.hits, gate.trials),
                gate.break_even,
                gate.passes(),
            )
            rows = zip(*(column.tolist() for column in columns), strict=True)
            for gates, (hits, trials, lower, upper, break_even, passed) in zip(
                found, rows, strict=True
            ):
                if trials:
                    gates.append(
                        Gate(gate.marker, int(hits), int(trials), lower, upper, break_even, passed)
                    )
        return found

    def gates(self, workload: int, index: int) -> list[Gate]:
        return [] if index == LEAVE else self._gates(index)[workload]

    def workloads(self) -> list[Workload]:
        chooser, decisions = self.chooser, self.decisions
        table, gaps = self.slice_sums.table("each_workload"), self.slice_sums.table("gaps")
        priced = self._priced()
        applying = np.sum(
            [chooser.touched(chooser.fired & bit) for bit in BITS.values()], axis=0
        ).tolist()
        harm = chooser.usd(chooser.no_repairs, EVERYTHING_MARKED) - chooser.list_usd
        harm = np.maximum(harm, 0) * chooser.takes_markers
        found = []
        for key, row, counts in zip(
            table.keys, table.rows.tolist(), gaps.rows.astype(int).tolist(), strict=True
        ):
            profile, index = self.profiles[key], int(decisions.achievable[key])
            edits = [] if (key, index) in self.bystanders else self.edits(key, index)
            totals = totals_of(self.names[key], row)
            today = PlanPrice(
                name=LEAVE_IT,
                restructured=False,
                head_ttl=None,
                moving_ttl=None,
                shared_key=False,
                input_usd=totals.input_usd.actual,
                passed=True,
                chosen=index == LEAVE,
            )
            others = [
                _plan_price(profile, touched[key], choice[key], usd[key], passed[key], index)
                for choice, touched, usd, passed, applies in priced
                if applies[key]
            ]
            found.append(
                Workload(
                    name=self.names[key],
                    api=profile.api,
                    provider=profile.provider,
                    model=profile.model,
                    label=profile.label,
                    client=profile.client,
                    framework=profile.framework,
                    tools=profile.tools,
                    group=self.groups[key],
                    subscription=profile.subscription,
                    totals=totals,
                    plan=in_words(edits) if edits else self._without_edits(key, totals),
                    edits=edits,
                    repairs=[it.name for it in repairs_in(applying[key])],
                    gates=self.gates(
                        key, index if index != LEAVE else int(decisions.candidate[key])
                    ),
                    alternatives=[today, *others],
                    ttls_s={ttl.name: ttl.seconds for ttl in profile.rules.ttls},
                    reuse_gaps=Gaps(GAP_EDGES_S, counts),
                    harm_usd=float(harm[key]),
                )
            )
        return sorted(
            found,
            key=lambda it: (
                it.subscription,
                -round(it.totals.buckets_usd.unrealized, 9),
                -round(it.totals.input_usd.actual, 9),
            ),
        )

    def _priced(self) -> list[list[list[Any]]]:
        """Each plan with no repairs, and with the chosen ones; and its best with each left out."""
        chooser, chosen = self.chooser, self.decisions.achievable
        repairs = np.where(chosen == LEAVE, chooser.fired & ~WHAT_IFS, repairs_of(chosen))
        options: list[tuple[Ints, Flags, Flags]] = []
        for used in (chooser.no_repairs, repairs):
            differs = (chooser.touched(used) > 0) | (used is chooser.no_repairs)
            for plan in PLANS:
                choice, offered = choice_of(used, plan), chooser.offered(used, plan)
                is_chosen = (choice == chosen) & ((used > 0) | (used is chooser.no_repairs))
                options.append(
                    (choice, chooser.passes(used, plan), (offered & differs) | is_chosen)
                )
        for bit in (
            bit for bit in BITS.values() if (repairs_of(np.maximum(chosen, 0)) & bit).any()
        ):
            choice = chooser.best_with(repairs & ~bit).choice
            is_other = (chooser.touched(repairs_of(chosen)) & bit > 0) & (
                chooser.touched(repairs_of(choice)) > 0
            )
            options.append((choice, is_other, is_other))
        return [
            [
                column.tolist()
                for column in (
                    choice,
                    chooser.touched(repairs_of(choice)),
                    chooser.usd_of(choice),
                    passed,
                    applies & (chooser.list_usd > 0),
                )
            ]
            for choice, passed, applies in options
        ]


def _plan_price(
    profile: Profile, repairs: int, choice: int, usd: float, passed: bool, chosen: int
) -> PlanPrice:
    plan, used = plan_of(choice), repairs_in(repairs)
    head, moving = ttl_name(profile, plan.head), ttl_name(profile, plan.moving)
    markers = ", ".join(
        f"{name} {ttl}" for name, ttl in (("head", head), ("moving", moving)) if ttl
    )
    caching = f"markers: {markers}" if markers else "no markers"
    caching = caching if profile.rules.model == "breakpoints" else f"automatic caching ({moving})"
    return PlanPrice(
        name=", ".join([*(it.title[0].lower() + it.title[1:] for it in used), caching]),
        restructured=bool(used),
        repairs=[it.name for it in used],
        head_ttl=head,
        moving_ttl=moving,
        shared_key=False,
        input_usd=usd,
        passed=passed,
        chosen=choice == chosen,
    )
