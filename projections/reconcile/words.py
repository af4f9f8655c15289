"""A reconciliation and a statement in sentences, the same in the terminal and the report."""

from datetime import datetime, timedelta

from projections.reconcile.result import BilledBasis, Reconciliation, SteadyDifference
from projections.reconcile.statement import Candidate, Statement
from projections.words import NO_MODEL, against_list, first_few, percent, usd

TOTALS: dict[BilledBasis, str] = {
    "invoiced": "Billed",
    "mixed": "Billed, partly estimated",
    "estimated": "Exported tokens, at our prices",
}
NO_FORECAST = (
    "An export holds no prompts, so it can't tell what more could be saved. To find out, record a "
    "day of calls with `cacheshadow run -- COMMAND`, which changes none of them."
)


def days(result: Reconciliation) -> str:
    return " to ".join(dict.fromkeys((result.first_day, result.last_day)))


def difference(found: SteadyDifference) -> str:
    how = f"{found.ratio:.1%} of our price" if found.ratio else "other rates than ours"
    when = f"over {found.days} days" if found.days > 1 else "on the one day compared"
    return f"{found.provider} billed {found.model} at {how} {when}."


def period(statement: Statement) -> str:
    first = datetime.fromisoformat(statement.window.start or "")
    last = datetime.fromisoformat(statement.window.end or "") - timedelta(seconds=1)
    return " to ".join(dict.fromkeys(f"{time:%Y-%m-%d}" for time in (first, last))) + " UTC"


def headline(statement: Statement) -> list[str]:
    rate, saving = statement.rdr.actual, statement.saving_usd or 0
    if rate is None:
        return ["This export doesn't tell what caching does, so there is no rate to show."]
    effect = f"{'saves' if saving > 0 else 'loses'} {usd(abs(saving))}"
    return [
        f"You pay {percent(rate)} of list for input, {against_list(rate)}.",
        f"Caching {effect if abs(rate - 1) >= 0.0005 else 'saves nothing'} in this period.",
    ]


def bill(statement: Statement) -> str:
    parts = {
        "input": statement.input_usd.actual,
        "output": statement.output_usd,
        "other charges": statement.fees_usd,
        "with unknown cache use": statement.unsplit_usd,
    }
    split = " + ".join(f"{usd(amount)} {name}" for name, amount in parts.items() if amount)
    text = f"{usd(statement.bill_usd)} = {split}." if split else "No priced usage."
    if models := statement.unpriced_models:
        named = first_few(models, 3)
        fix = (
            "export it grouped by model" if models == [NO_MODEL] else "give one with --prices FILE"
        )
        text += f" That leaves out what has no price ({named}); {fix}."
    return text


def whose(candidate: Candidate) -> str:
    parts = {"": candidate.model, "key ": candidate.key, "workspace ": candidate.workspace}
    named = (name if name.startswith(kind) else kind + name for kind, name in parts.items() if name)
    return ", ".join(named)


def no_candidates(statement: Statement) -> str:
    if statement.rdr.actual is None:
        return "This export can't tell."
    return "Nothing stands out: where a model has a cache price, most input is read already."
