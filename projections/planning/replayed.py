"""Replay one slice of traffic every way. What is kept has a row a call, never one a block."""

from dataclasses import dataclass

import numpy as np

from observer.model.observation import SECOND, Role
from observer.model.traffic import Calls, Flags, Floats, Hashes, Ints, Traffic
from projections.arrays import NEVER, factorize, pick, previous
from projections.causes import Cause, Is, causes_that
from projections.diagnosis.conduct import Conduct, WhatIf
from projections.diagnosis.misses import Examiner, Fault, Misses
from projections.planning.profiles import Profile, profiles_of, tool_names
from projections.planning.sharing import sharing_a_head, sharing_a_prefix
from projections.planning.slices import Slice
from projections.planning.thinning import thinned
from projections.planning.variants import Branch, Replayer, Variants, apply_all
from projections.pricing import PriceBook
from projections.pricing.nominal import with_nominal_rates
from projections.pricing.rates import Rates
from projections.pricing.rule_columns import CallRules, cache_scope, name_hashes
from projections.prompts.as_served import Served, as_served
from projections.prompts.conversations import Conversations
from projections.prompts.places import Locator
from projections.prompts.prefixes import Prefixes
from projections.prompts.sizes import estimate_sizes
from projections.prompts.workloads import Workloads, find_workloads
from projections.repairs.draft import Draft
from projections.replay.as_sent import AsSent, Outcome, SentMarkers, keys_of, replay_as_sent
from projections.replay.automatic import left_to_the_provider
from projections.replay.billing import Billing, Cost
from projections.replay.ceiling import readable_in_any_order
from projections.replay.layout import Layout
from projections.replay.new_prefixes import NewPrefixes
from projections.replay.placement import place_markers
from projections.replay.rewritten import layout_of
from projections.replay.template_order import with_learnt_order


@dataclass(frozen=True)
class Today:
    """The traffic as it was sent."""

    outcome: Outcome
    markers: SentMarkers
    last_mark: Ints  # each call's last marker that can be written, or -1
    automatic: Cost  # had the client asked for no caching
    ceiling: Cost
    prompt_total: Floats
    reuse: list[Floats]
    new_prefixes: NewPrefixes


@dataclass(frozen=True)
class Planning:
    """The ways in which it could have been sent."""

    profiles: list[Profile]
    sharing: Ints  # pairs of workloads with a cacheable prefix in common
    same_head: Ints  # and those with their head in common
    variants: Variants
    reuse_gap: Ints  # seconds, with every repair, or -1


@dataclass(frozen=True)
class Diagnosis:
    misses: Misses
    what_ifs: list[WhatIf]  # those that edit no request
    kept_text: dict[int, str]  # by visit, where a miss points at it
    varying: Ints  # a bit for each cause that sets a call apart from its workload's call before
    system_varies: Flags  # and whether changing text does, ahead of the messages


@dataclass(frozen=True)
class Replayed:
    calls: Calls
    own: Flags  # the others are the lead-in, which only warms the caches
    current: Flags  # its own calls, but for those from before a fix
    book: PriceBook
    rates: Rates
    rules: CallRules
    billing: Billing
    workloads: Workloads
    locator: Locator
    follows: Ints  # the call whose history the server held for each, or -1
    conversation: Hashes  # the session, else the conversation
    conversation_start: Ints
    today: Today
    planning: Planning
    diagnosis: Diagnosis

    def id_of(self, call: int) -> str:
        """The id of a call's receipt."""
        calls = self.calls
        if given := calls.response_id[call] or calls.request_id[call]:
            return str(given)
        started = int(calls.started_at[call])
        return f"call-{started}-{call - int(np.searchsorted(calls.started_at, started))}"


def replay_slice(
    traffic: Traffic,
    rates: Rates,
    book: PriceBook,
    part: Slice,
    skipped: frozenset[str],
    keeps_requests: bool = False,
) -> Replayed:
    calls = traffic.calls
    rules = CallRules.of(calls, book.rules, rates.priced | ~calls.measured)
    served = as_served(traffic, rules)
    sent, talks, workloads, as_sent = lay_out_as_sent(served, rules)
    billing = _billing(calls, rates, sent, as_sent.outcome)
    own, of_call = calls.started_at >= part.since, workloads.of_call
    today = _today(served.traffic, sent, as_sent, billing, own, part)

    weights = sent.sizes.evidence.weights
    base = Draft.as_sent(
        sent.prefixes,
        sent.blocks,
        calls,
        sent.rules,
        talks,
        workloads,
        weights,
        served.follows,
        sent.keys,
    )
    unchanged = place_markers(sent, base)
    replayer = Replayer(sent, as_sent.markers, billing, served.locator, keeps_requests)
    root = Branch(base)
    root.variant = replayer.variant(root, sent, unchanged)
    repaired, faults, fired, links = apply_all(root, skipped)
    if repaired is not root:
        sent.release()
    best = sent if repaired is root else layout_of(repaired.draft, sent)
    placement = unchanged if repaired is root else place_markers(best, repaired.draft)
    misses = Examiner(calls, sent, as_sent, best, faults, placement, talks, workloads).misses(
        NEVER if part.is_last else part.until
    )
    what_ifs = Conduct(calls, best, placement, talks, workloads, billing).all()

    layouts = ((sent, unchanged), (best, placement))[: 1 + (best is not sent)]
    sharing = np.concatenate([links, *(sharing_a_prefix(each, of_call) for each, _ in layouts)])
    same_head = np.concatenate([sharing_a_head(*each, of_call) for each in layouts])
    profiles = profiles_of(calls, sent, workloads, best.tokens_at(placement.head))
    reused = best.cacheable(best.prefixes.deepest_ever)
    reuse_gap = np.where(reused >= 0, best.prefixes.gap(reused) // SECOND, -1)
    if repaired is not root and not np.ptp(fired):  # the set is replayed on all of the calls
        repaired.variant = replayer.variant(repaired, best, placement)
    del repaired, best, placement, layouts
    variants = replayer.variants(root, fired, sharing)

    conversation = np.where(
        calls.session.among(""), calls.id[talks.root], name_hashes(calls.session)
    )
    session, firsts = factorize(conversation)
    in_system = [
        it._replace(at=np.where(sent.prompts.role[it.at] <= Role.SYSTEM, it.at, -1))
        for it in faults
    ]
    replayed = Replayed(
        *(calls, own, own, book, rates, rules, billing, workloads, served.locator, served.follows),
        conversation=conversation,
        conversation_start=calls.started_at[firsts][session],
        today=today,
        planning=Planning(profiles, sharing, same_head, variants, reuse_gap),
        diagnosis=Diagnosis(
            *(misses, what_ifs, _kept_text(sent, misses), _varying(faults, of_call)),
            system_varies=_varying(in_system, of_call) >> Cause.VOLATILE_TEXT & 1 > 0,
        ),
    )
    return thinned(replayed)


def lay_out_as_sent(
    served: Served, rules: CallRules
) -> tuple[Layout, Conversations, Workloads, AsSent]:
    prompts, calls, blocks = served.prompts, served.traffic.calls, served.traffic.blocks
    prefixes = Prefixes.of(prompts, calls, rules, cache_scope(calls))
    talks = Conversations.of(prefixes, blocks, calls, served.follows)
    workloads = find_workloads(prompts, blocks, calls, talks)
    markers, opens = SentMarkers.of(served.traffic, prompts, rules), talks.parent < 0
    # Only a conversation's first call is sure to have read up to one of its own markers.
    read_mark = markers.last_upto(np.arange(len(calls)), np.where(opens, prefixes.deepest_ever, -1))
    marks = markers.last(), pick(markers.visit, read_mark, -1)
    sizes = estimate_sizes(prefixes, blocks, calls, workloads.of_call, rules.minimum, opens, *marks)
    sent = Layout(prefixes, blocks, rules, sizes, keys_of(calls, rules), prompts.kept_last())
    sent = with_learnt_order(sent, calls)
    return sent, talks, workloads, replay_as_sent(sent, markers, calls)


def _billing(calls: Calls, rates: Rates, sent: Layout, outcome: Outcome) -> Billing:
    nominal = ~rates.priced & sent.rules.known & ~calls.subscription
    billed = calls.measured & (rates.priced | nominal) & calls.served
    return Billing(
        calls=calls,
        rates=with_nominal_rates(rates, sent.rules, nominal),
        billed=billed,
        replayable=billed & sent.rules.known & (calls.cache_resource == 0),
        automatic=sent.rules.automatic,
        prompt=sent.tokens_at(sent.prompts.last) * sent.sizes.scale,
        scale=sent.sizes.scale,
        minimum=sent.rules.minimum,
        sent=outcome,
    )


def _today(
    traffic: Traffic, sent: Layout, as_sent: AsSent, billing: Billing, own: Flags, part: Slice
) -> Today:
    reuse, readable = sent.reuse(), readable_in_any_order(sent, cache_scope(traffic.calls))
    return Today(
        outcome=as_sent.outcome,
        markers=as_sent.markers,
        last_mark=sent.cacheable(as_sent.markers.last()),
        automatic=left_to_the_provider(traffic, sent, billing),
        ceiling=billing.cost(Outcome(readable, readable * 0, readable * 0)),
        prompt_total=sent.sizes.total,
        reuse=reuse,
        new_prefixes=NewPrefixes.of(sent, reuse[-1], own & traffic.calls.served, part.count),
    )


def _varying(faults: list[Fault], workload: Ints) -> Ints:
    before, bits = previous(workload), np.zeros(len(workload), np.int64)
    for at, signature, cause in faults:
        differs: Flags = (at >= 0) & (before >= 0) & (signature != signature[before])
        bits |= differs.astype(np.int64) << cause
    return bits


def _kept_text(sent: Layout, misses: Misses) -> dict[int, str]:
    if not (text := sent.blocks.text):
        return {}
    kept: dict[int, str] = {}
    prompts = sent.prompts
    for miss in (misses.head, misses.history):
        about_tools = np.isin(miss.cause, (Cause.TOOLS_REORDERED, Cause.TOOLS_CHANGED))
        for visits in (miss.visit, miss.other_visit):
            at = visits[np.isin(miss.cause, causes_that(Is.BREAK))]
            pairs = zip(at.tolist(), prompts.block[at].tolist(), strict=True)
            kept |= {visit: text[block] for visit, block in pairs if block in text}
            for visit in visits[about_tools].tolist():
                kept[visit] = "\n".join(tool_names(sent, prompts.call[visit]))
    return kept
