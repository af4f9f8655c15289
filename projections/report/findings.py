"""What to change: the workloads, their findings and edits, and where caching would do harm."""

import dataclasses

from msgspec.structs import replace

from projections.explain import life_words
from projections.explain.phrases import (
    STATUS_WORDS,
    finding_place,
    finding_workloads,
    json_lines,
    plan_words,
    room_sentence,
)
from projections.report.document import (
    Block,
    Card,
    Code,
    Column,
    Facts,
    Grid,
    Section,
    Steps,
    Text,
    Unit,
)
from projections.report.subject import MOST_ROWS, Subject, sentence, totals_table
from projections.result import Finding, Gate, Workload
from projections.words import counted, percent, share, usd

MOST_CARDS = 10
CODE_WIDTH = 100
TITLES = {
    "volatile_text": "Move changing text behind the stable text",
    "shared_text_in_block": "Split stable text from changing text",
    "tools_reordered": "Send the tools in one order",
    "keys_reordered": "Write JSON keys in one order",
    "passages_reordered": "Send passages in one order",
    "tools_changed": "Keep the same tools",
    "settings_changed": "Keep the model's settings the same between requests",
    "history_edited": "Leave earlier messages unchanged",
    "concurrent": "Stop racing a cold cache",
    "out_of_reach": "Keep the entry within reach",
    "expired": "Keep the entry alive for longer",
    "marker_misplaced": "Move the cache marker",
    "no_marker": "Turn caching on for repeated text",
    "ttl_too_long": "Use the shorter cache lifetime",
    "wasted_write": "Stop paying for writes that are never read",
    "evicted": "Give the cache more room",
    "server_miss": "Check the server's cache settings",
    "other_replica": "Keep a conversation on one replica",
    "other_cache": "Send a prompt to one account or host",
}
STATUSES = {
    "counted": "Counted",
    "not_enough_evidence": "Not enough evidence",
    "diagnosis": "No priced fix",
    "what_if": "What-if",
}


def status_words(finding: Finding) -> str:
    return STATUSES.get(finding.status, finding.status.capitalize())


def is_best_left(finding: Finding) -> bool:
    return finding.cause == "expired" and finding.status == "diagnosis"


def finding_title(finding: Finding) -> str:
    """What to do: the priced change, or else what would mend the cause."""
    if finding.action and finding.status != "diagnosis":
        return finding.action.removesuffix(".")
    if is_best_left(finding):
        return "Entries expire between uses"
    return TITLES.get(finding.cause, finding.cause.replace("_", " ").capitalize())


def anchor(rank: int) -> str:
    return f"finding-{rank}" if rank <= MOST_CARDS else "findings"


def _plan(workload: Workload) -> str:
    return (
        sentence(plan_words(workload))
        if workload.totals.input_usd.list or workload.computed
        else "Not priced, so no plan."
    )


def workloads_section(subject: Subject) -> Section | None:
    projection = subject.projection
    if not projection.workloads:
        return None
    intro = (
        "A workload is the requests that one piece of code builds. Each has the cheapest plan that "
        "the evidence supports, which may be to change nothing."
    )
    blocks: list[Block] = [Text(intro)]
    flat = [each for each in projection.workloads if each.subscription]
    billed = [each for each in projection.workloads if not each.subscription]
    for title, workloads, total in (
        ("Workloads", billed, subject.billed),
        ("Flat rate, priced by the token", flat, projection.subscription),
    ):
        if workloads and total:
            rows = [each.totals for each in workloads]
            total = replace(total, requests=sum(each.requests for each in rows))
            plans = list(map(_plan, workloads)) if total.input_usd.list else None
            table = totals_table(title, "Workload", rows, total, plans)
            blocks.append(table if flat else dataclasses.replace(table, title=""))
    return Section("workloads", "Workloads and their plans", blocks)


def findings_section(subject: Subject) -> Section | None:
    findings = subject.projection.findings
    if not findings:
        room = room_sentence(subject.projection)
        nothing = Text(f"No missed reuse was found that an edit would mend. {room}".strip())
        can_tell = subject.is_priced and subject.knows_cache_use
        return Section("findings", "Findings", [nothing]) if can_tell else None
    intro = (
        "Each finding is one cause of missed reuse in one workload. The counted ones add up to the "
        "unrealized saving. The others are in no total: they lack evidence, have no fix that can "
        "be priced, rest on a what-if, or have been fixed."
    )
    table = Grid(
        "",
        [
            Column("Finding"),
            Column("Status"),
            Column("Requests", Unit.COUNT),
            Column("Counted saving", Unit.USD),
            Column("Not counted", Unit.USD),
            Column("Workload", aside=True),
            Column("Edit", aside=True, sheet_only=True),
        ],
        [
            (
                f"{rank}. {finding_title(it)}",
                status_words(it),
                it.requests,
                it.saving_usd or "",
                it.potential_usd or "",
                finding_workloads(it),
                sentence(it.fix),
            )
            for rank, it in enumerate(findings, 1)
        ],
        ("Total", "", "", sum(it.saving_usd for it in findings) or "", "", "", ""),
        MOST_ROWS,
        sheet="Findings",
    )
    blocks: list[Block] = [Text(intro), table] if len(findings) > 1 else [Text(intro)]
    first_with: dict[tuple[str, str], int] = {}
    for rank, finding in enumerate(findings[:MOST_CARDS], 1):
        first = first_with.setdefault((finding.workload, finding.fix), rank)
        blocks.append(_card(subject, rank, finding, first if first < rank else None))
    if len(findings) > MOST_CARDS:
        blocks.append(Text("The Excel and JSON reports have the edit for every finding.", True))
    return Section("findings", "Findings and their edits", blocks)


def _card(subject: Subject, rank: int, finding: Finding, same_as: int | None) -> Card:
    where = finding_place(finding)
    worth = ""
    if saving := finding.saving_usd:
        worth = f"{usd(saving)}, {percent(share(saving, subject.totals.bill_usd))} of the total"
    if interval := finding.saving_ci95:
        worth += f"; 95% interval {usd(interval[0])} to {usd(interval[1])}"
    if finding.potential_usd:
        worth = f"{STATUS_WORDS.get(finding.status, finding.status)} {usd(finding.potential_usd)}"
    if not worth and finding.saving_tokens:
        worth = f"{STATUS_WORDS.get(finding.status, '')} {finding.saving_tokens:,} tokens"
    examples = f", such as {', '.join(finding.examples[:2])}" * bool(finding.examples)
    needed = finding.requests_needed
    facts = [
        ("Workload", finding_workloads(finding)),
        ("Source", life_words.source_words(finding)),
        ("Saving", worth),
        *life_words.life_facts(finding),
        ("Cause", finding.cause + f", at {where}" * bool(where)),
        ("Requests", f"{finding.requests:,}{examples}"),
        ("Evidence", "" if same_as else " ".join(map(_evidence, finding.gates))),
        ("Needs", f"about {counted(needed, 'more request')}" if needed else ""),
    ]
    blocks: list[Block] = [Text(finding.why), Facts([fact for fact in facts if fact[1]])]
    if quoted := life_words.quoted_source(finding):
        blocks.append(Code(life_words.source_place(finding), "\n".join(quoted), "text"))
    if same_as:
        blocks.append(Steps("The edit", [f"The same as for finding {same_as}."]))
    else:
        steps = life_words.steps(finding) or [finding.fix]
        blocks.append(Steps("The edit", [sentence(step) for step in steps]))
        if recipe := finding.recipe:
            blocks += [Code(f"With {recipe.title}", recipe.code, recipe.language)] * bool(
                recipe.code
            )
            blocks += [Text(note.replace("`", ""), True) for note in recipe.notes]
        fragments = {"The request today": finding.before, "With the edit": finding.after}
        for title, fragment in fragments.items():
            if fragment:
                blocks.append(
                    Code(title, "\n".join(json_lines(fragment, CODE_WIDTH)), "json", folded=True)
                )
    if finding.diff:
        blocks.append(Code("Two requests that should have matched", finding.diff, "diff"))
    badge = f"Saves {usd(saving)}" if saving else status_words(finding)
    return Card(anchor(rank), f"{rank}. {finding_title(finding)}", badge, bool(saving), blocks)


def _evidence(gate: Gate) -> str:
    seen = f"{gate.hits:,} of {counted(gate.trials, 'time')}"
    if gate.marker == "removed":
        hits = f"Today's marker hit {seen}: at most {gate.upper_bound:.1%}"
    else:
        hits = f"A {gate.marker} marker would hit {seen}: at least {gate.lower_bound:.1%}"
    return (
        f"{hits}, where {gate.break_even:.1%} breaks even{'' if gate.passed else '; not proven'}."
    )


def _loss_today(workload: Workload) -> float:
    prices = workload.totals.input_usd
    return max(prices.actual - prices.list, 0)


def harm_section(subject: Subject) -> Section | None:
    if not subject.is_priced:
        return None
    harmed = [
        (
            each.name,
            each.totals.requests,
            each.totals.input_usd.list,
            today,
            each.harm_usd,
            plan_words(each),
        )
        for each in subject.projection.workloads
        if each.subscription != subject.has_bill
        if max(today := _loss_today(each), each.harm_usd) > 1e-9
    ]
    rule = (
        "Where a provider charges a premium to write to its cache, an entry that is seldom read "
        "costs more than no caching at all."
    )
    blocks: list[Block] = [Text(f"{rule} The replay found no such workload here.")]
    if harmed:
        harmed.sort(key=lambda row: -max(row[3], row[4]))
        money = ("Input at list", "Lost today", "Lost by a blanket marker")
        columns = [Column("Workload"), Column("Requests", Unit.COUNT)]
        columns += [*(Column(name, Unit.USD) for name in money), Column("Plan", aside=True)]
        blocks = [
            Text(
                f"{rule} These workloads lose money today, or would under a blanket marker: one at "
                "the end of every request. A plan adds a marker only where it pays."
            ),
            Grid("", columns, [(*row[:-1], sentence(row[-1])) for row in harmed], None, MOST_ROWS),
        ]
    return Section("harm", "Where caching would do harm", blocks)
