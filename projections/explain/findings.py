"""Findings: each workload's misses by cause, with the counted ones adding up to `unrealized`."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from projections import wilson
from projections.accounting.blame import Blame
from projections.accounting.intervals import intervals
from projections.advice import MoveText
from projections.arrays import sums
from projections.causes import Cause, Is
from projections.explain.edits import in_words
from projections.explain.plan_steps import PlanSteps
from projections.explain.shares import Cell, repair_savings, shares
from projections.explain.workload_views import Planner
from projections.planning.choice import LEAVE
from projections.pricing.rule_columns import marker_style
from projections.repairs.catalog import REPAIRS
from projections.repairs.repair import WORTHWHILE, Repair
from projections.result import Finding, Status, Workload

RANKS: list[Status] = ["counted", "not_enough_evidence", "diagnosis", "what_if", "fixed"]
NOTICEABLE = 0.02  # of a workload, for a what-if, and for misses that all traffic has a few of
# One fault can go by any of these names.
OF_TEXT = (Cause.VOLATILE_TEXT, Cause.SHARED_TEXT_IN_BLOCK, Cause.PASSAGES_REORDERED)
MOST_INTERVALS = 100
FEW_CALLS = 3  # first writes alone put so few above list
# For a person who decides, where the fix is a matter of markers.
ACTIONS = {
    Cause.EXPIRED: "Keep the cached prompt for longer.",
    Cause.TTL_TOO_LONG: "Keep the cached prompt for a shorter time, which costs less.",
    Cause.WASTED_WRITE: "Stop paying to cache text that is never reused.",
    Cause.CONCURRENT: "Stop paying to cache text for requests that all start at once.",
    Cause.NO_MARKER: "Turn caching on for the text that is sent again and again.",
}
OTHER_ACTION = "Cache the part of the prompt that stays the same, and not the part that changes."
CONDUCT_ACTIONS = {
    "keep_alive": "Keep the cache warm between requests.",
    "stagger": "Start one request first, and the others a moment later.",
    "pad_to_minimum": "Lengthen the shared prompt to the size that the provider will cache.",
    "one_cache": "Send these requests to one account or host.",
}


def findings(planner: Planner, workloads: list[Workload], units: int) -> list[Finding]:
    """`units` is how many the bootstrap resamples, or 0 for no intervals."""
    row_of = {name: row for row, name in enumerate(planner.names)}
    views = {row_of[workload.name]: workload for workload in workloads}
    blames, saved = dict(planner.slice_sums.blames), shares(planner)
    for workload, cause in saved.keys() - blames.keys():
        blames[workload, cause] = Blame(0, 0, 0, 0, views[workload].totals.requests, [], "", None)
    found = {
        cell: finding
        for cell, blame in blames.items()
        if (finding := _finding(planner, views[cell[0]], cell, blame, saved.get(cell)))
    }
    _add_saving_tokens(planner, found, saved)
    if units:
        _add_intervals(found, blames, units)
    what_ifs = _edits_that_change_content(planner, views, blames)
    # A what-if says what to do about a break, and what that is worth.
    helped = {workload for workload, _ in what_ifs}
    found = {
        (workload, cause): it
        for (workload, cause), it in found.items()
        if not (it.status == "diagnosis" and workload in helped and Is.BREAK in cause.traits)
    }
    further = [each for alike in what_ifs.values() for each in alike]
    losing = _losing(planner, views, [*found.values(), *further])
    return ranked([*found.values(), *further, *losing, *_conduct(planner, views)])


def ranked(found: Iterable[Finding]) -> list[Finding]:
    return sorted(
        found,
        key=lambda it: (
            RANKS.index(it.status),
            -round(it.saving_usd, 9),
            -round(it.potential_usd or it.delivered_usd or 0, 9),
            -it.saving_tokens,
            it.workload,
            it.cause,
        ),
    )


def _add_saving_tokens(
    planner: Planner, found: dict[Cell, Finding], saved: dict[Cell, float]
) -> None:
    table = planner.slice_sums.table("gained_reads")
    gained = sums(planner.chooser.group[table.keys], table.rows[:, 0], len(planner.groups)).clip(0)
    of_group: dict[int, float] = defaultdict(float)
    for (workload, _), usd in saved.items():
        of_group[planner.groups[workload]] += usd
    for cell in saved.keys() & found.keys():
        group = planner.groups[cell[0]]
        found[cell].saving_tokens = round(gained[group - 1] * saved[cell] / of_group[group])


def _add_intervals(found: dict[Cell, Finding], blames: dict[Cell, Blame], units: int) -> None:
    paying = sorted(
        (it for it in found if found[it].saving_usd), key=lambda it: -found[it].saving_usd
    )
    by_workload: dict[int, Counter[int]] = defaultdict(Counter)
    for (workload, _), blame in blames.items():
        by_workload[workload].update(blame.by_unit)
    spreads = {
        cell: blames[cell].by_unit or by_workload[cell[0]] for cell in paying[:MOST_INTERVALS]
    }
    spreads = {cell: by_unit for cell, by_unit in spreads.items() if by_unit}
    values = np.zeros((units, len(spreads)))
    for column, (cell, by_unit) in enumerate(spreads.items()):
        at, usd = np.array(list(by_unit)), np.array(list(by_unit.values()))
        values[:, column] = sums(at % units, usd, units) * found[cell].saving_usd / usd.sum()
    for cell, interval in zip(spreads, intervals(values) if spreads else [], strict=True):
        found[cell].saving_ci95 = interval


def _mending(planner: Planner, workload: int, choice: int, cause: Cause) -> list[Repair]:
    faults = planner.steps(workload, choice).faults
    return [it for it in REPAIRS if it.name in faults and faults[it.name].cause == cause]


def _finding(
    planner: Planner, view: Workload, cell: Cell, blame: Blame, share: float | None
) -> Finding | None:
    workload, cause = cell
    profile, totals, decisions = planner.profiles[workload], view.totals, planner.decisions
    chosen, candidate, unpriced = (
        int(choices[workload])
        for choices in (decisions.achievable, decisions.candidate, decisions.unpriced)
    )
    if not share and any(
        usd > 0 and (workload, choice) in planner.bystanders
        for usd, choice in ((blame.gross_usd, chosen), (blame.unproven_usd, candidate))
    ):
        return None
    tokens = totals.tokens.input
    list_usd = float(planner.chooser.list_usd[workload])  # since its last fix, if it had one
    tokens = round(tokens * (list_usd / totals.input_usd.list if list_usd else 1))
    is_real = blame.lost_tokens > (WORTHWHILE if Is.RARE in cause.traits else NOTICEABLE) * tokens
    # Where plans were priced and none pays, an unmarked prefix is the right choice.
    is_fault = (
        cause != Cause.NO_MARKER
        or profile.ignored_marker
        or not planner.chooser.can_judge[workload]
    )
    is_hoped = blame.unproven_usd > WORTHWHILE * list_usd
    is_hoped |= is_real and bool(_mending(planner, workload, candidate, cause))

    status: Status
    if share:
        status, choice, potential = "counted", chosen, None
    elif candidate != chosen and is_hoped:
        status, choice, potential = "not_enough_evidence", candidate, blame.unproven_usd
    elif (
        is_real
        and is_fault
        and cause.advice
        and not (cause in OF_TEXT and _moves_text(planner.steps(workload, chosen)))
        and blame.gross_usd < blame.lost_usd / 2 + (not blame.lost_usd)
    ):
        choice = unpriced if _mending(planner, workload, unpriced, cause) else LEAVE
        status, potential = "diagnosis", blame.lost_usd or None
    else:
        return None
    finding = _described(
        planner, view, cell, blame, choice, _mending(planner, workload, choice, cause)
    )
    finding.status, finding.saving_usd, finding.potential_usd = status, share or 0.0, potential
    if status == "diagnosis":
        finding.gates, finding.requests_needed = [], None
    if status == "counted" and profile.subscription:
        finding.status, finding.saving_usd, finding.potential_usd = "what_if", 0.0, share
        finding.why += (
            " This traffic is on a flat rate, so the saving is in usage limits, not dollars."
        )
    return finding


def _moves_text(steps: PlanSteps) -> bool:
    return "split_growth" in steps.faults or any(isinstance(it, MoveText) for it in steps.edits)


def _described(
    planner: Planner, view: Workload, cell: Cell, blame: Blame, choice: int, repairs: list[Repair]
) -> Finding:
    workload, cause = cell
    profile, steps, gates = (
        planner.profiles[workload],
        planner.steps(workload, choice),
        planner.gates(workload, choice),
    )
    why = next((it.why for it in repairs if it.why), cause.meaning)
    if cause == Cause.NO_MARKER and profile.ignored_marker:
        style = marker_style(profile.api, profile.rules)
        why = f"This API ignores the {profile.ignored_marker} in the requests. It acts on {style}."
    if cause == Cause.HISTORY_EDITED and profile.is_cleared:
        why = (
            "The server clears old tool results (context_management), and each clearing makes all "
            "behind it new to the cache."
        )
    if steps.edits and not repairs and cause.traits == Is.MISS | Is.BREAK | Is.RARE:
        why += f" To mend it at the source, {cause.advice}."
    needed = [wilson.trials_needed(g.hits, g.trials, g.break_even) for g in gates if not g.passed]
    used = [it for it in REPAIRS if it.name in steps.faults]
    finding = Finding(
        workload=view.name,
        cause=cause.label,
        status="what_if",
        saving_usd=0.0,
        where=blame.where * profile.has_prompts,
        fix=in_words(steps.edits) if steps.edits else cause.advice or view.plan,
        why=why,
        action=repairs[0].action if repairs else ACTIONS.get(cause, OTHER_ACTION),
        needs="setting"
        if steps.edits and all(it.needs == "setting" for it in used)
        else "prompt_change",
        saving_tokens=round(blame.lost_tokens),
        repairs=[it.name for it in repairs],
        requests=blame.calls,
        examples=blame.examples,
        requests_needed=max(filter(None, needed), default=None),
        gates=gates,
        api=profile.api,
        edits=steps.edits,
        steps_applied=steps.steps_applied,
        diff=blame.diff,
    )
    if not steps.edits:
        finding.action = f"{finding.fix[0].upper()}{finding.fix[1:]}."
    finding.before, finding.after = steps.sketch or (None, None)
    if repairs:
        _, finding.where, finding.line, finding.looks, example = steps.faults[repairs[0].name]
        finding.examples = finding.examples or [example]
    if cause in (Cause.TOOLS_REORDERED, Cause.TOOLS_CHANGED):
        finding.where = "toolConfig.tools" if finding.api == "bedrock_converse" else "tools"
    return finding


def _edits_that_change_content(
    planner: Planner, views: dict[int, Workload], blames: dict[Cell, Blame]
) -> dict[Cell, list[Finding]]:
    """Together they come to what `with_what_ifs_input_usd` saves beyond the plan."""
    choices, by_name = planner.decisions.with_what_ifs, {it.name: it for it in REPAIRS}
    worth = {
        key: usd
        for key, usd in repair_savings(planner, choices).items()
        if by_name[key[1]].changes_content
    }
    saved = planner.chooser.in_group(planner.what_if_savings)
    of_group: dict[int, float] = defaultdict(float)
    for (workload, _), usd in worth.items():
        of_group[planner.groups[workload]] += usd
    found: dict[Cell, list[Finding]] = defaultdict(list)
    for (workload, name), usd in worth.items():
        repair, view = by_name[name], views[workload]
        cell = workload, repair.cause
        blame = blames.get(cell) or Blame(0, 0, 0, 0, view.totals.requests, [], "", None)
        finding = _described(planner, view, cell, blame, int(choices[workload]), [repair])
        finding.what_if = name
        finding.potential_usd = (
            float(saved[workload]) * usd / (of_group[planner.groups[workload]] or 1)
        )
        found[cell].append(finding)
    return found


def _losing(
    planner: Planner, views: dict[int, Workload], found: Iterable[Finding]
) -> list[Finding]:
    """Workloads that pay more than list for a reason that no other finding gives."""
    explained, chooser = {finding.workload for finding in found}, planner.chooser
    lost = (chooser.actual - chooser.list_usd).tolist()
    # In a group, one workload's loss may be another's saving.
    shared = {group for group, size in Counter(planner.groups).items() if size > 1}
    return [
        Finding(
            workload=view.name,
            cause=Cause.WASTED_WRITE.label,
            status="diagnosis",
            saving_usd=0.0,
            where="",
            fix="cache less, or for a shorter time, and check the result with `compare`",
            why="Its writes and storage cost more than its reads save.",
            action=ACTIONS[Cause.WASTED_WRITE],
            needs="setting",
            requests=view.totals.requests,
            potential_usd=lost[row],
            api=view.api,
        )
        for row, view in views.items()
        if view.name not in explained and view.totals.requests > FEW_CALLS
        if lost[row] > NOTICEABLE * chooser.list_usd[row] > 0 and view.group not in shared
    ]


def _conduct(planner: Planner, views: dict[int, Workload]) -> list[Finding]:
    """The best form of each what-if that edits no request, where it would matter."""
    best: dict[tuple[int, str], Finding] = {}
    prospects = planner.slice_sums.prospects.items()
    for (workload, says), prospect in sorted(prospects, key=lambda it: it[1].potential_usd):
        view = views.get(workload)
        if (
            view
            and prospect.calls > 1
            and prospect.potential_usd > NOTICEABLE * view.totals.input_usd.list
        ):
            best[workload, prospect.name] = Finding(
                workload=view.name,
                cause=prospect.cause.label,
                status="what_if",
                saving_usd=0.0,
                where="",
                fix=says,
                why=prospect.cause.meaning,
                action=CONDUCT_ACTIONS[prospect.name],
                needs="prompt_change" if prospect.name == "pad_to_minimum" else "setting",
                requests=prospect.calls,
                examples=prospect.examples,
                potential_usd=prospect.potential_usd,
                what_if=prospect.name,
                api=view.api,
            )
    return list(best.values())
