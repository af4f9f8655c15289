"""The page for the person who decides: what is spent, what could be saved, how, and how surely.

It uses no term of caching's trade, and every amount on it is on the scale of `Decision`.
"""

from projections.explain import phrases
from projections.reconcile.result import Reconciliation
from projections.report.confidence import confidence, left_out
from projections.report.decision import MONTHS, Change, Decision
from projections.report.document import (
    Action,
    Actions,
    BillChart,
    Block,
    Callout,
    Column,
    Figure,
    Figures,
    Grid,
    Section,
    Text,
    Tone,
    Unit,
)
from projections.report.findings import anchor, finding_title, is_best_left, status_words
from projections.report.own_servers import computed_figures, computed_headline
from projections.report.subject import Subject, sentence
from projections.report.vendor import Vendor, vendor_callout
from projections.result import Workload
from projections.words import against_list, counted, percent, share

MOST_ACTIONS = 3
CRUMB = 0.005  # of the saving or the spend: too little to mention


def first_page(subject: Subject, vendor: Vendor | None, invoice: Reconciliation | None) -> Section:
    decision, blocks = Decision(subject), list[Block]()
    if subject.is_priced:
        blocks.append(_figures(decision))
        blocks += [Text(gap, quiet=True) for gap in (left_out(subject), _assumed(decision)) if gap]
        if decision.saving > 0:
            blocks += [Text(_effort(decision)), _spend_chart(decision)]
        if subject.knows_cache_use:
            blocks.append(Text(_rates(decision), quiet=decision.saving > 0))
    elif computed := subject.projection.computed:
        blocks.append(computed_figures(computed))
    elif subject.projection.requests.total:
        blocks += [_reuse(subject), Text(_why_unpriced(subject))]
    if vendor:
        blocks.append(vendor_callout(decision, vendor))
    blocks += _actions(decision)
    if subject.is_priced:
        blocks += [Text(more, quiet=True) for more in [_uncounted(decision)] if more]
        blocks.append(confidence(decision, invoice))
    elif subject.projection.notes:
        blocks.append(Callout("Not in these figures", subject.projection.notes, caution=True))
    return Section("summary", _headline(decision), blocks)


def _headline(decision: Decision) -> str:
    subject, spend = decision.subject, decision.usd(decision.spend)
    if not subject.projection.requests.total:
        return "No text was generated in this window."
    if not subject.is_priced:
        computed = subject.projection.computed
        return computed_headline(computed) if computed else "This traffic cannot be priced yet."
    if not subject.has_bill:
        return f"You pay a flat rate. By the token, this would cost {spend}."
    if not subject.knows_cache_use:
        return "These logs don't say what was cached. No saving can be claimed from them."
    after = decision.usd(decision.spend - decision.saving)
    if subject.is_reconstructed:
        start = f"This is a trace, not a bill. At list price it costs {spend} {decision.period}."
    else:
        spend = "an estimated " * _is_assumed(decision) + spend
        start = f"You {'spend' if decision.is_monthly else 'spent'} {spend} {decision.period}."
    if decision.saving <= 0:
        return f"{start} No change is proven to cost less."
    if decision.saving < CRUMB * decision.spend:
        return f"{start} The changes found save little."
    return f"{start} It could be {after}{', on thin evidence' * (not decision.is_confirmed)}."


def _is_assumed(decision: Decision) -> bool:
    return phrases.is_assumed(decision.totals) and not decision.is_scaled


def _assumed(decision: Decision) -> str:
    if not (_is_assumed(decision) and decision.subject.knows_cache_use):
        return ""
    return (
        f"{decision.usd(decision.totals.assumed_usd)} of the total is for calls whose log doesn't "
        "say what was cached. They are taken at full price, and may have cost far less."
    )


def _money(decision: Decision, label: str, amount: float, note: str) -> Figure:
    return Figure(label, amount, Unit.USD, decision.usd(amount), note)


def _figures(decision: Decision) -> Figures:
    subject, spend, saving = decision.subject, decision.spend, decision.saving
    totals, month = subject.totals, subject.projection.monthly
    if not subject.has_bill:
        kept = totals.input_usd.list - totals.input_usd.actual
        return Figures(
            [
                _money(decision, "Worth by the token", spend, "not money that you pay"),
                _money(decision, "Without caching", spend + kept, "the same tokens at list price"),
            ]
        )
    source = {"scaled": "the figure that you gave", "provisional": "provisional"}
    weeks = f"from the latest {counted(month.weeks, 'week') if month.weeks > 1 else 'week'}"
    note = source.get(month.status, weeks) if decision.is_monthly else "as used"
    if not (subject.knows_cache_use or decision.is_scaled):
        note = phrases.unknown_cache_basis(subject.projection)
    now = _money(decision, f"Spend {decision.period}", spend, note)
    if not subject.knows_cache_use:
        return Figures([now, Figure("Saving", None, Unit.USD, "unknown", "record some calls")])
    less = f"{percent(share(saving, spend))} less" if saving > 0 else "no saving is proven"
    after = _money(decision, "After the changes", spend - saving, less)
    if not decision.is_monthly:
        return Figures(
            [now, after, _money(decision, "Saving in this window", saving, "too short for a month")]
        )
    year = f"{decision.usd(saving)} a month, at that volume"
    return Figures([now, after, _money(decision, "Saving a year", saving * MONTHS, year)])


def _effort(decision: Decision) -> str:
    saving, easy = decision.saving, decision.by_setting
    whole = f"the saving of {decision.usd(saving)} {decision.period}"
    hard = "a change to a prompt, and an eval to check that answers stay as good"
    if easy > (1 - CRUMB) * saving:
        return f"All of {whole} needs only settings: no prompt changes."
    if easy < CRUMB * saving:
        return f"All of {whole} needs {hard}."
    return (
        f"Of {whole}, {decision.usd(easy)} ({percent(easy / saving)}) needs only a setting. "
        f"The other {decision.usd(saving - easy)} ({percent(1 - easy / saving)}) needs {hard}."
    )


def _spend_chart(decision: Decision) -> BillChart:
    totals, saving, easy = decision.totals, decision.saving, decision.by_setting
    bars: list[tuple[str, float, Tone]] = [("Now", 0, "billed")]
    if CRUMB * saving <= easy <= (1 - CRUMB) * saving:
        bars.append(("With settings alone", easy, "saved"))
    bars.append(("With every change", saving, "plan"))
    spend, rest = decision.spend, totals.output_usd + totals.fees_usd
    columns = [Column("Spend"), Column("Input", Unit.USD)]
    columns.append(Column("Output and fees" if totals.fees_usd else "Output", Unit.USD))
    table = Grid(
        f"Spend {decision.period}",
        [*columns, Column("Total", Unit.USD, formula="{2}+{1}")],
        [(name, spend - rest - less, rest, spend - less) for name, less, _ in bars],
    )
    says = "; ".join(f"{name}: {decision.usd(spend - less)}" for name, less, _ in bars)
    return BillChart(table, says, [tone for *_, tone in bars], decision.usd)


def _rates(decision: Decision) -> str:
    subject, totals = decision.subject, decision.totals
    today, prices = totals.rdr.actual, totals.rated_usd
    if today is None:
        return "The latest calls have no price, or don't say what was cached."
    which = (
        "The input whose caching is known" if phrases.is_partly_unknown(totals) else "Your input"
    )
    text = (
        "Providers charge less for text that they have seen lately, which is called caching. "
        f"{which}, {percent(share(prices.actual, totals.bill_usd))} of the total, "
        f"{'costs' if subject.is_invoiced else 'would cost'} {percent(today)} of list price, "
        f"{against_list(today)}"
    )
    if not subject.has_bill:
        return f"{text}. A subscription covers these calls, so no change lowers what you pay."
    could = (prices.actual - decision.saving) / prices.list
    text += f", and could cost {percent(could)}." if decision.saving > 0 else "."
    kept = prices.list - prices.actual
    if abs(kept) < CRUMB * decision.spend:
        return text
    effect = "already saves" if kept > 0 else "now loses"
    return f"{text} Caching {effect} {decision.usd(abs(kept))} {decision.period}."


def _actions(decision: Decision) -> list[Block]:
    open_ = [it for it in decision.changes if not all(is_best_left(f) for _, f in it.findings)]
    findings = decision.subject.projection.findings
    paying = [change for change in open_ if change.usd]
    most = MOST_ACTIONS + (len(paying) == MOST_ACTIONS + 1)  # the others take a line anyway
    shown, rest = (paying or open_)[:most], paying[most:]
    title = "Worth a look, though no saving is counted"
    if not paying and any(it.status == "counted" and not it.saving_usd for it in findings):
        title = "What to do"
    if paying:
        title = f"What to do, and what it saves {decision.period}"
    actions = [_action(decision, change) for change in shown]
    if rest:
        amount = sum(change.usd for change in rest)
        easy = sum(change.by_setting_usd for change in rest)
        what = f"Make the smaller changes in {counted(len(rest), 'more workload')}."
        part = f"{percent(amount / decision.spend)} of spend"
        needs = _needs(decision, amount, easy)
        actions.append(Action(what, needs, "see the findings", amount, part, True, "findings"))
    return [Actions(title, actions, decision.usd)] if actions else []


def _needs(decision: Decision, amount: float, by_setting: float) -> str:
    if by_setting > (1 - CRUMB) * amount:
        return "only a setting"
    part = f"; a setting alone saves {decision.usd(by_setting)}" * (by_setting >= CRUMB * amount)
    return f"a prompt change and an eval{part}"


def _action(decision: Decision, change: Change) -> Action:
    findings = [(rank, it) for rank, it in change.findings if not is_best_left(it)]
    (rank, first), owner = findings[0], _owner(change.workload)
    counted_ones = [it for _, it in findings if it.saving_usd] or [first]
    steps = dict.fromkeys(sentence(finding_title(it)) for it in counted_ones)
    what = " ".join(list(steps)[:2])
    if change.usd:
        part = f"{percent(change.usd / decision.spend)} of spend"
        needs = _needs(decision, change.usd, change.by_setting_usd)
        return Action(what, needs, owner, change.usd, part, True, anchor(rank))
    needs = "only a setting" if first.needs == "setting" else "a prompt change and an eval"
    if first.status == "counted" and not first.saving_usd:  # it has no price
        part = f"{sum(it.saving_tokens for _, it in findings if it.status == 'counted'):,} tokens"
        return Action(what, needs, owner, None, part, True, anchor(rank))
    could = None if change.workload.subscription else first.potential_usd
    needs = "an engineer's look" if first.status == "diagnosis" else needs
    note = "not confirmed" if first.saving_usd else status_words(first).lower()
    note = "on a flat rate" if change.workload.subscription else note
    could = could and decision.scaled(change.workload, could)
    return Action(what, needs, owner, could, note, False, anchor(rank))


def _owner(workload: Workload) -> str:
    if workload.team:
        return f"{workload.team}, for {workload.name}"
    return f"whoever runs {workload.name}" + f" in {workload.project}" * bool(workload.project)


def _uncounted(decision: Decision) -> str:
    parts = []
    more = sum(
        decision.scaled(change.workload, it.potential_usd or 0)
        for change in decision.changes
        for _, it in change.findings
        if it.what_if and it.repairs and not change.workload.subscription
    )
    if more:
        parts.append(
            "Changes to what the model is shown, or to who shares a cache, could save a further "
            f"{decision.usd(more)} {decision.period}; they are not counted."
        )
    prices = decision.totals.rated_usd
    has_room = prices.achievable - more - prices.ceiling > phrases.MUCH_ROOM * prices.list
    if decision.subject.has_bill and decision.totals.rdr.actual and has_room:
        parts.append(
            "Much text repeats in a way that no plan here captures: at the very most, another "
            f"{decision.usd(prices.achievable - prices.ceiling)} {decision.period}"
            f"{', those changes included' * bool(more)}."
        )
    return " ".join(parts)


def _reuse(subject: Subject) -> Figures:
    projection, tokens = subject.projection, subject.billed.tokens.input
    shares = (
        ("Read from the cache", projection.read_ratio, "of input tokens, as reported"),
        ("Reused in 5 minutes", projection.reuse.five_minutes, "of input had been sent before"),
    )
    return Figures(
        [
            Figure(
                "Input tokens",
                tokens or None,
                Unit.COUNT,
                _short_count(tokens) if tokens else "unknown",
                f"in {counted(projection.requests.total, 'request')}",
            ),
            *(Figure(name, part, Unit.SHARE, percent(part), note) for name, part, note in shares),
        ]
    )


def _short_count(count: int) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M")):
        if count >= size:
            return f"{count / size:,.1f}{suffix}"
    return f"{count:,}"


def _why_unpriced(subject: Subject) -> str:
    return (
        "No request has both reported usage and a price above zero, so there is no rate and no "
        "saving to show. Unknown is not counted as zero. "
        + "The reuse of prompts needs no price, and is shown here."
        * (subject.projection.reuse.unlimited is not None)
    ).strip()
