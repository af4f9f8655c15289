"""What a reader must know about coverage and thin evidence."""

from collections import Counter

from observer.dialects.hosts import PROVIDERS
from projections.planning.profiles import Profile
from projections.pricing import fees
from projections.result import Projection
from projections.words import NO_MODEL, counted, first_few, percent, usd

LOGS_AGREE = 0.02  # within this share, a log's own cost is the same as ours


def left_out_of(projection: Projection, unpriced_fees: Counter[str]) -> list[str]:
    """What the bill lacks. No phrase holds the user's text."""
    requests = projection.requests
    no_tier = [it for it in projection.prices if "tier has no known price" in it.source]
    counts = {
        "{} with no price": requests.unpriced,
        "{} with no usage": requests.unmeasured,
        "the output of {}": requests.output_unmeasured,
        "any premium for the service tier of {}": sum(
            it.requests for it in no_tier if any(it.billed_tokens.values())
        ),
        "{} that could not be read": requests.dropped + requests.not_analysed,
        "{} for embeddings and the like": requests.other,
    }
    return [
        *(words.format(counted(count, "request")) for words, count in counts.items() if count),
        *(fees.in_words(name, count) for name, count in sorted(unpriced_fees.items())),
    ]


def notes_on(projection: Projection) -> list[str]:
    requests, notes = projection.requests, []

    def note(count: int, noun: str, says: str) -> None:
        if count:
            notes.append(f"{counted(count, noun)} {says}")

    note(requests.dropped, "call", "could not be read or recorded, so the totals are short.")
    note(
        requests.without_stream_usage,
        "chat stream",
        'had no usage. To price them, send "stream_options": {"include_usage": true}.',
    )
    note(
        requests.unmeasured - requests.without_stream_usage,
        "request",
        "had no usage and no cost here.",
    )
    if projection.input_usd.list:
        note(requests.estimated, "request", "had no bill, so today's cost is taken as list.")
    logged = projection.logged_cost
    priced = "Input is taken at list, and may have cost much less."
    if logged and logged.taken_usd:
        rest = f" Other i{priced[1:]}" * bool(projection.assumed_usd)
        priced = f"Where the log gives its own cost, that is used: {usd(logged.taken_usd)}.{rest}"
    note(
        requests.cache_unknown,
        "request",
        f"had no cache counts: cache use is unknown, and no saving is claimed. {priced}",
    )
    if logged and abs(logged.logged_usd - logged.priced_usd) > LOGS_AGREE * logged.priced_usd:
        note(
            logged.requests,
            "request",
            f"cost {usd(logged.logged_usd)} by their log, and {usd(logged.priced_usd)} at the "
            "prices used here. Check both against the invoice with `reconcile`.",
        )
    note(
        requests.output_unmeasured,
        "request",
        "had no final output count: that output is unmeasured, and the bill is short by it.",
    )
    if unpriced_fees := [each for each in projection.left_out if each.startswith(fees.PHRASES)]:
        notes.append(f"The bill lacks {' and '.join(unpriced_fees)}, which have no known price.")
    if unmatched := projection.unmatched_prices:
        notes.append(f"No call matches {first_few(unmatched, 3)}. Check the spelling.")
    models = projection.unpriced_models
    named = first_few(models, 3)
    option = "--model NAME" if models == [NO_MODEL] else "--prices FILE"
    advice = f"Give one with {option}."
    if any("inference-profile/" in model for model in models):
        advice = "Say which model an inference profile is with --alias PROFILE=MODEL."
    if any(not it.server and not it.totals.input_usd.list for it in projection.workloads):
        note(requests.unpriced, "request", f"had no price ({named}). {advice}")
    if flat := projection.subscription:
        would = (
            f": {usd(flat.bill_usd)} if billed by the token, "
            f"input at {percent(flat.rdr.actual)} of list"
        ) * bool(flat.input_usd.list)
        note(requests.subscription, "request", f"ran on a flat-rate plan, shown apart{would}.")
    note(
        requests.without_prompt,
        "request",
        "came from logs with no prompt: the TTL can be judged, shared prefixes and edits cannot.",
    )
    note(
        max(requests.unknown_rules - requests.unpriced, 0),
        "request",
        "went where the cache rules are unknown; no saving is claimed.",
    )
    note(requests.gateway_cached, "request", "got a gateway's cached answer and cost nothing here.")
    note(requests.not_analysed, "call", "passed through unread: past a limit, or malformed.")
    note(requests.errors, "request", "failed and billed nothing.")
    note(requests.other, "other call", "(embeddings and the like) stayed out of the rates.")
    return notes


def notes_on_servers(
    projection: Projection, profiles: list[Profile], gpu_hour: float | None
) -> list[str]:
    notes, flags = [], {it.server: it.rules.reports_with for it in profiles if it.server}
    silent = {
        view.server
        for view in projection.workloads
        if view.totals.cache_unknown_usd or (view.computed and view.computed.replayed_requests)
    }
    for server in sorted(silent & flags.keys()):
        start = f" Start it with {flags[server]}; if you did, it may be reading nothing."
        unchecked = f"{server} reported no cached tokens, so our replay is unchecked."
        notes.append(unchecked + start * bool(flags[server]))
    strangers = (it for it in profiles if not it.server and it.provider not in ("", *PROVIDERS))
    if any(it.model in projection.unpriced_models for it in strangers):
        notes.append(
            "If a host runs vLLM, SGLang or llama.cpp, start its route's name with vllm, sglang or "
            "llamacpp. It then needs no price."
        )
    if gpu_hour is not None and not (projection.computed and projection.computed.saving_usd):
        notes.append(
            "--gpu-hour priced nothing: it needs a self-hosted workload with a plan, and waits "
            "that follow the size of its prompts."
        )
    return notes
