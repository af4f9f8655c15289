"""How far to trust page one, and what its total lacks, in plain words."""

import re

from projections.reconcile.result import Reconciliation
from projections.report.decision import Decision
from projections.report.document import Callout
from projections.report.subject import DAY_S, Subject, duration
from projections.words import counted, percent, share, usd

FEW_REQUESTS = 100
NOTICEABLE = 0.05  # of the requests, or of a cost
REPLAY_AGREES = 0.1  # the largest difference between predicted and reported reads


def left_out(subject: Subject) -> str:
    projection, requests = subject.projection, subject.projection.requests
    parts = list(projection.left_out)
    if requests.subscription and subject.has_bill:
        parts.append(f"{counted(requests.subscription, 'request')} on a flat-rate plan")
    return f"Not in the total: {'; '.join(parts)}." if parts else ""


def confidence(decision: Decision, invoice: Reconciliation | None) -> Callout:
    subject = decision.subject
    doubts = [*_about_the_sample(decision), *_about_the_logs(subject)]
    doubts += _about_the_invoice(decision, invoice) if invoice and subject.is_invoiced else []
    lines = [_spend_basis(decision, invoice)]
    if subject.has_bill and decision.confirmed is not None:
        doubts += _about_the_saving(decision)
        lines.append(_saving_basis(decision))
    verdict = "the evidence is thin" if doubts else "the evidence is good"
    requests = subject.projection.requests
    blind = max(requests.without_prompt, requests.unknown_rules - requests.cache_unknown)
    if blind > NOTICEABLE * requests.total:
        doubts.append(
            f"The prompt or the provider's rules are unknown for {percent(blind / requests.total)} "
            "of the requests, so there may be savings that can't be seen."
        )
    month = subject.projection.monthly
    if month.trend:
        pace = f": the last week alone comes to {decision.usd(month.last_week_usd or 0)} a month"
        doubts.append(
            f"Volume is {month.trend}{pace * (month.weeks > 1)}. The coming months may well differ."
        )
    return Callout(f"How sure we are: {verdict}", lines + doubts, caution=bool(doubts))


def _spend_basis(decision: Decision, invoice: Reconciliation | None) -> str:
    subject = decision.subject
    projection = subject.projection
    is_own = any(re.search("price file|% discount", price.source) for price in projection.prices)
    prices = "the rates that you gave" if is_own else "list prices"
    counts = "reconstructed" if subject.is_reconstructed else "the provider's own"
    seen = f"{counted(projection.requests.total, 'request')} in {duration(subject.seconds)}"
    if decision.is_scaled:
        text = f"Everything is scaled to the spend that you gave, from a sample of {seen}."
    else:
        cost = f": {usd(subject.totals.bill_usd)}" * decision.is_monthly
        text = f"The total comes from {counts} token counts for {seen}, at {prices}{cost}."
        if projection.logged_cost and (taken := projection.logged_cost.taken_usd):
            text += f" Of that, {usd(taken)} is the logs' own figure."
    if not subject.is_invoiced:
        return text
    if not invoice:
        return f"{text} It is not yet checked against an invoice."
    seen = percent(share(invoice.observed_usd or 0, invoice.billed_usd or 0))
    text += f" The calls seen are {seen} of the provider's export for its days"
    if abs(differs := _price_difference(invoice)) > 0.005:
        how = f"{percent(abs(differs))} {'above' if differs > 0 else 'below'}"
        text += f", whose prices are {how} those used here"
    return f"{text}."


def _price_difference(invoice: Reconciliation) -> float:
    ours = (invoice.billed_usd or 0) - invoice.other_usd - invoice.price_difference_usd
    return invoice.price_difference_usd / ours if ours > 0 else 0


def _about_the_invoice(decision: Decision, invoice: Reconciliation) -> list[str]:
    billed, seen = invoice.billed_usd or 0, invoice.observed_usd or 0
    if decision.is_scaled or abs(billed - invoice.other_usd - seen) <= NOTICEABLE * billed:
        return []
    return [
        f"So this is not your bill: the export has {usd(billed)} for its days, and the calls seen "
        f"come to {usd(seen)}. To scale this page to the bill, give --monthly-spend."
    ]


def _saving_basis(decision: Decision) -> str:
    text = "The saving is an estimate, from replaying these calls under the provider's rules"
    low, high = map(decision.usd, decision.interval or (0, 0))
    if low != high:  # days that are all alike give a range that says nothing
        text += f": {low} to {high} {decision.period} (95% interval)"
    held = " It held up on calls that were set aside as a test."
    return f"{text}.{held * decision.is_confirmed}"


def _about_the_sample(decision: Decision) -> list[str]:
    subject = decision.subject
    if subject.has_bill and not decision.is_monthly:
        return ["A monthly figure takes 24 hours of traffic, or your own with --monthly-spend."]
    if subject.seconds < 7 * DAY_S:
        return ["The sample is under a week, and one day can be off by a factor of two."]
    return ["The sample has few requests."] * (subject.projection.requests.total < FEW_REQUESTS)


def _about_the_logs(subject: Subject) -> list[str]:
    requests, logged, lines = subject.projection.requests, subject.projection.logged_cost, []
    if requests.estimated:
        lines.append(
            f"Usage was reconstructed for {counted(requests.estimated, 'request')}, with nothing "
            "counted as cached today. If caching is on already, the saving is smaller."
        )
    if requests.cache_unknown:
        lines.append(
            f"Cache use is unknown for {counted(requests.cache_unknown, 'request')}, so no saving "
            "is claimed on them."
            + " With no logged cost, they may have cost less."
            * bool(subject.totals.assumed_usd)
        )
    if logged and abs((ratio := logged.logged_usd / (logged.priced_usd or 1)) - 1) > NOTICEABLE:
        lines.append(f"Where the logs give their own cost, it is {percent(ratio)} of ours.")
    return lines


def _about_the_saving(decision: Decision) -> list[str]:
    subject, lines = decision.subject, []
    projection = subject.projection
    if not decision.interval:
        lines.append("There are too few conversations to give a range for the saving.")
    elif projection.uncertainty.unit != "hours":
        lines.append("So few hours were seen that the true range is wider.")
    if not decision.is_confirmed:
        held = decision.confirmed or 0
        counts = "Only that is counted here" if decision.is_monthly else "Count on no more"
        lines.append(
            "On calls that were set aside as a test, "
            f"{percent(held) if held > 0 else 'none'} of the saving held. {counts}."
        )
    fidelity = projection.fidelity
    agreement = share(fidelity.reported_cache_read, fidelity.predicted_cache_read)
    if agreement is not None and abs(agreement - 1) > REPLAY_AGREES:
        lines.append(f"Today the provider caches {percent(agreement)} of what its rules predict.")
    return lines
