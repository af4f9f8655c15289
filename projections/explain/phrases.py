"""The projection in sentences, before any output wraps or styles them."""

import json
import re

from projections.explain import token_phrases as tokens
from projections.explain.edits import LEAVE_IT
from projections.result import Finding, Gate, InputUsd, Projection, Totals, Workload
from projections.words import against_list, counted, percent, usd

type Facts = list[tuple[str, str]]

CROSS_CHECK_AGREES = 0.8  # of the saving
MUCH_ROOM = 0.2  # of the list price
SLIVER = 0.005  # of a total
STATUS_WORDS = {
    "counted": "saves",
    "not_enough_evidence": "not enough evidence yet; could save",
    "diagnosis": "no priced fix; these misses cost",
    "what_if": "what-if, outside the headline; could save",
}
LOOKS_WORDS = {"time": "a time", "id": "an id", "number": "a number"}
_CODING_AGENT = re.compile(
    r"claude[-_ ](?:cli|code)|codex(?:[-_ ](?:cli|cli_rs|tui|exec|vscode|desktop|sdk_ts))?"
    r"|opencode|(?:gemini|qwen)[-_ ]?(?:cli|code)|cline|roo-?code|aider|cursor",
    re.IGNORECASE,
)


def knows_cache_use(projection: Projection) -> bool:
    """False when no priced request came with cache counts."""
    totals = projection if projection.input_usd.list else projection.subscription or projection
    return totals.rdr.actual is not None or not totals.input_usd.list


def is_assumed(totals: Projection | Totals) -> bool:
    """Enough of the total is input taken at list, for lack of cache counts, that it is no bill."""
    return totals.assumed_usd > SLIVER * totals.bill_usd


def is_partly_unknown(totals: Projection | Totals) -> bool:
    """The rates leave out enough input that they must say so."""
    return totals.cache_unknown_usd > SLIVER * totals.input_usd.actual


def unknown_cache_basis(projection: Projection) -> str:
    """How input with no cache counts was priced."""
    is_logged = projection.logged_cost and projection.logged_cost.taken_usd
    return "the log's own cost, where it has one" if is_logged else "if nothing was cached"


def is_coding_agent(client: str) -> bool:
    return bool(_CODING_AGENT.fullmatch(client))


def agents_saving(projection: Projection, flat_rate: bool = False) -> float:
    """The part of the `optimization` bucket that coding agents earn with markers of their own."""
    return sum(
        workload.totals.buckets_usd.optimization
        for workload in projection.workloads
        if workload.subscription == flat_rate and is_coding_agent(workload.client)
    )


def what_ifs_saving(projection: Projection) -> float:
    """On top of the plan."""
    more = projection.input_usd.achievable - projection.with_what_ifs_input_usd
    return more if more > 1e-9 else 0


def has_room(prices: InputUsd) -> bool:
    """Much lies between the plan and the ceiling."""
    return prices.achievable - prices.ceiling > MUCH_ROOM * prices.list


def room_sentence(projection: Projection) -> str:
    if not (has_room(projection.rated_usd) and knows_cache_use(projection)):
        return ""
    return (
        "Much text repeats where no plan reaches it. Were it all read, input would cost "
        f"{percent(projection.rdr.ceiling)} of list: a bound, not a promise."
    )


def plan_words(workload: Workload) -> str:
    if workload.plan == LEAVE_IT and workload.totals.rdr.actual is None and not workload.computed:
        return "no plan: its cache use is unknown"
    if workload.plan == LEAVE_IT and has_room(workload.totals.input_usd):
        bound = percent(workload.totals.rdr.ceiling)
        return f"no plan found, though much text repeats: {bound} of list at the very best"
    return workload.plan


def headline(projection: Projection) -> list[str]:
    if not (computed := projection.computed):
        return _headline_in_money(projection)
    if projection.input_usd.list or projection.subscription:
        return [*_headline_in_money(projection), tokens.beside_the_money(computed)]
    return tokens.headline(computed, projection.findings)


def _headline_in_money(projection: Projection) -> list[str]:
    rdr = projection.rdr
    if not knows_cache_use(projection):
        return ["Cache use is unknown: these logs have no cache counts. No saving is claimed."]
    if rdr.actual is None or rdr.achievable is None:
        if (flat := projection.subscription) and flat.input_usd.list:
            return [
                "On a flat-rate plan. By the token, input would cost "
                f"{percent(flat.rdr.actual)} of list, and could cost "
                f"{percent(flat.rdr.achievable)}."
            ]
        what = "has both usage and a price" if projection.requests.total else "generated text"
        return [f"No request {what}, so there is no rate to show."]
    who = "Where cache use is known, you" if is_partly_unknown(projection) else "You"
    today = f"{who} pay {percent(rdr.actual)} of list for input, {against_list(rdr.actual)}."
    if projection.requests.estimated == projection.requests.total:
        today = "This trace has no bill, so it is taken at 100% of list for input."
    return [today, _could_pay(projection, rdr.achievable)]


def _could_pay(projection: Projection, rate: float) -> str:
    if (saving := projection.buckets_usd.unrealized) > 0:
        return (
            f"You could pay {percent(rate)}, {against_list(rate)}. "
            f"That is {usd(saving)}, {percent(saving / projection.bill_usd)} of the whole bill."
        )
    statuses = {finding.status for finding in projection.findings}
    if "not_enough_evidence" in statuses:
        return "No plan is proven to cost less yet: one needs more traffic."
    is_open = statuses & {"diagnosis", "what_if"} or has_room(projection.rated_usd)
    is_open = is_open or is_partly_unknown(projection)
    return f"No plan is proven to cost less{': leave it as it is' * (not is_open)}."


def beyond_the_plan(projection: Projection) -> Facts:
    facts = []
    if more := what_ifs_saving(projection):
        cost = projection.with_what_ifs_input_usd
        rate = percent((cost - projection.cache_unknown_usd) / projection.rated_usd.list)
        text = f"{usd(cost)} input, {rate} of list: {usd(more)} more saved, and not counted"
        facts.append(("What-ifs", text))
    return facts + [("Ceiling", room) for room in [room_sentence(projection)] if room]


def certainty(projection: Projection) -> str:
    """How far to trust the saving; empty if there is none."""
    if projection.buckets_usd.unrealized <= 0:
        return ""
    interval, month = projection.unrealized_ci95, projection.monthly
    spread = (
        f"95% interval {usd(interval[0])} to {usd(interval[1])}"
        if interval
        else "Too few conversations for an interval"
    )
    spread += " (understated: a short window)" * (projection.uncertainty.unit == "conversations")
    monthly = "withheld under 24 hours"
    if projection.monthly_usd is not None:
        monthly = usd(projection.monthly_usd) + f" ({month.status})" * (month.status != "measured")
    checked = usd(projection.cross_checked_usd)
    if projection.cross_checked_usd < CROSS_CHECK_AGREES * projection.buckets_usd.unrealized:
        checked += " (each half of the window, under the plan chosen on the other)"
    return f"{spread}. Cross-checked: {checked}. Monthly: {monthly}."


def traffic_words(projection: Projection) -> str:
    window = projection.window
    start, end = (str(at).replace("T", " ")[:16] for at in (window.start, window.end))
    end = end[11:] if end[:10] == start[:10] else end
    return f"{counted(projection.requests.total, 'request')}, {start} to {end} UTC"


def money_facts(projection: Projection) -> Facts:
    prices, buckets, month = projection.input_usd, projection.buckets_usd, projection.monthly
    if not prices.list:
        return []
    share = percent(prices.actual / (projection.bill_usd or 1))
    bill = f"{usd(prices.actual)} input ({share}) + {usd(projection.output_usd)} output"
    bill += f" + {usd(projection.fees_usd)} fees" * bool(projection.fees_usd)
    lacks = [("Left out", "; ".join(projection.left_out))] * bool(projection.left_out)
    if not knows_cache_use(projection):
        return [("Cost", f"{bill} ({unknown_cache_basis(projection)})"), *lacks]
    built_in = agents_saving(projection)
    savings = [f"{usd(buckets.provider_automatic)} automatic"]
    savings += [f"{usd(built_in)} built into coding agents"] * bool(built_in)
    if abs(own := buckets.optimization - built_in) > 1e-9 or not built_in:
        savings.append(f"{usd(own)} by your markers")
    spend = usd(month.bill_usd) + f" ({month.status})" * (month.status != "measured")
    spend += f"; volume is {month.trend}" * bool(month.trend)
    total = ("Bill", f"{bill}; input lists at {usd(prices.list)}")
    if is_assumed(projection):
        unknown = f"{usd(projection.assumed_usd)} of it is input with no cache counts, at list"
        total = ("Cost", f"{bill}; {unknown}")
    return [
        total,
        *lacks,
        *[("A month", spend)] * (month.bill_usd is not None),
        ("Savings", ", ".join([*savings, f"{usd(buckets.unrealized)} unrealized"])),
        *beyond_the_plan(projection),
    ]


def replay_facts(projection: Projection) -> Facts:
    reuse = projection.reuse
    shares = (
        f"{percent(reuse.five_minutes)} within 5 minutes, "
        f"{percent(reuse.one_hour)} within an hour, {percent(reuse.unlimited)} ever, as sent"
    )
    known = [("Reuse", shares)] * (reuse.unlimited is not None)
    known = [*tokens.facts(projection), *known]
    return known + [("Fidelity", projection.fidelity.note)] * knows_cache_use(projection)


def gate_words(gate: Gate) -> str:
    bound = (
        f"upper bound {gate.upper_bound:.1%}"
        if gate.marker == "removed"
        else f"lower bound {gate.lower_bound:.1%}"
    )
    return (
        f"{gate.marker} marker: {gate.hits:,} hits in {gate.trials:,} trials, {bound}, "
        f"break-even {gate.break_even:.1%}; {'passed' if gate.passed else 'not passed'}"
    )


def finding_title(finding: Finding) -> str:
    amount = finding.saving_usd if finding.status == "counted" else finding.potential_usd
    money = finding.status.replace("_", " ")
    if amount:
        money = f"{STATUS_WORDS.get(finding.status, money)} {usd(amount)}"
    elif finding.saving_tokens:
        money = f"{STATUS_WORDS.get(finding.status, money)} {finding.saving_tokens:,} tokens"
    if interval := finding.saving_ci95:
        money += f" (95% interval {usd(interval[0])} to {usd(interval[1])})"
    return f"{finding.what_if or finding.cause}: {money}"


def finding_place(finding: Finding) -> str:
    return finding.where + f", line {finding.line}" * ((finding.line or 0) > 0)


def finding_workloads(finding: Finding) -> str:
    more = counted(len(finding.also_in), "more workload")
    return finding.workload + f", and {more} with the same code" * bool(finding.also_in)


def finding_where(finding: Finding) -> str:
    looks = f"; what changes looks like {LOOKS_WORDS.get(finding.looks or '', 'text')}"
    return finding_place(finding) + looks * bool(finding.looks)


def json_lines(value: object, room: int, lead: str = "") -> list[str]:
    """JSON that breaks a line only where it would not fit."""
    flat = lead + json.dumps(value, ensure_ascii=False)
    if len(flat) < room or not isinstance(value, dict | list):
        return [flat]
    if isinstance(value, dict):
        brackets = "{}"
        items = [json_lines(v, room - 2, f"{json.dumps(k)}: ") for k, v in value.items()]
    else:
        brackets, items = "[]", [json_lines(item, room - 2) for item in value]
    for item in items[:-1]:
        item[-1] += ","
    return [lead + brackets[0], *("  " + line for item in items for line in item), brackets[1]]
