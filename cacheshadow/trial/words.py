"""A trial as text: before it is sent, and after."""

from collections import Counter

from cacheshadow.output.plain_text import aligned, wrapped_lines
from cacheshadow.output.terminal import bold
from cacheshadow.trial.result import Agreement, Arm, Trial
from cacheshadow.trial.running import ARM_WORDS
from cacheshadow.trial.sample import Sample
from projections.words import counted, percent, usd


def offer_lines(sample: Sample, budget: float) -> list[str]:
    arms = ", ".join(ARM_WORDS[arm] for arm in sample.rounds[0].probes)
    places = Counter((it.destination.origin, it.destination.key_from) for it in sample.rounds)
    sentences = [
        *(
            f"{counted(count, 'call')} will go to {origin}, with {key}."
            for (origin, key), count in places.items()
        ),
        f"Each is sent once in every arm: {arms}.",
        f"That should cost about {usd(sample.expected_usd)}, and never more than {usd(budget)}.",
    ]
    return [line for sentence in sentences for line in wrapped_lines(sentence)]


def trial_lines(trial: Trial) -> list[str]:
    lines = []
    if trial.edited.requests:
        rows = [["", "Calls", "Billed", "Projected", "Read from cache", "Input cost"]]
        rows += _rows("", trial.as_sent, trial.edited, trial.control)
        for each in trial.workloads * (len(trial.workloads) > 1):
            rows += [[each.name[:40], *[""] * 5], *_rows("  ", each.as_sent, each.edited)]
        headline = (
            f"The provider billed {percent(trial.as_sent.rdr)} of list as sent, and "
            f"{percent(trial.edited.rdr)} with the edits."
        )
        lines += [*bold(wrapped_lines(headline)), "", *aligned(rows), ""]
        if trial.agreement:
            rows = [["Against as sent", "Same tools", "Same arguments", "Same text", "Words alike"]]
            rows += [[arm.capitalize(), *_agreed(it)] for arm, it in trial.agreement.items()]
            lines += [*aligned(rows), ""]
    sentences = [f"Spent {usd(trial.spent_usd)} of {usd(trial.budget_usd)}."]
    if trial.edited.requests:
        sentences.append("Both rates are for these calls alone, and include their first writes.")
    if trial.unconfirmed_usd:
        sentences.append(f"Calls with no usable answer may add up to {usd(trial.unconfirmed_usd)}.")
    sentences += [
        f"Skipped {counted(count, 'call')} {why}." for why, count in trial.skipped.items()
    ]
    sentences += trial.notes
    if trial.stopped:
        sentences.append(f"It ended early: {trial.stopped}.")
    return lines + [line for sentence in sentences for line in wrapped_lines(sentence)]


def _rows(indent: str, *arms: Arm | None) -> list[list[str]]:
    return [
        [
            indent + name.capitalize(),
            f"{arm.requests:,}",
            percent(arm.rdr),
            percent(arm.projected_rdr),
            percent(arm.cache_read / arm.input_tokens if arm.rdr is not None else None),
            usd(arm.input_usd),
        ]
        for name, arm in zip(ARM_WORDS.values(), arms, strict=False)
        if arm
    ]


def _agreed(it: Agreement) -> list[str]:
    def of(same: int, pairs: int) -> str:
        return f"{same} of {pairs}" if pairs else "none"

    return [
        of(it.same_tools, it.with_tool_calls),
        of(it.same_arguments, it.with_tool_calls),
        of(it.same_text, it.with_text),
        percent(it.text_similarity) if it.with_text else "none",
    ]
