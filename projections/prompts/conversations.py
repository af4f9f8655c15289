"""Link each turn to the one before it, with no session id, even if its history was edited."""

from dataclasses import dataclass

import numpy as np

from observer.model.observation import Kind, Role
from observer.model.traffic import Blocks, Calls, Flags, Hashes, Ints
from projections.arrays import (
    best_rows,
    factorize,
    latest_offer,
    mix,
    owners,
    pick,
    placed,
    previous,
    ranges,
    roots,
    running,
    starts_of,
)
from projections.pricing.rule_columns import cache_scope
from projections.prompts.pieces import TELLING_PIECE, pieces_of
from projections.prompts.prefixes import Prefixes
from projections.prompts.visits import Prompts

RECENT = 3  # answers in which a turn looks for its parent, and last blocks that a parent offers
FEWEST_STEPS = 3  # fewer may be documents that happened to be drawn together
LAST_WORDS, ANSWER, FINAL_ANSWER, ANYWHERE = range(4)


@dataclass(frozen=True)
class Conversations:
    parent: Ints  # or -1
    root: Ints
    size: Ints  # turns in each call's conversation

    @classmethod
    def of(cls, prefixes: Prefixes, blocks: Blocks, calls: Calls, follows: Ints) -> Conversations:
        extended = _extended_call(prefixes)
        # Where the head changes from turn to turn, the call that is extended may be an older one.
        unsure = (extended < 0) | (prefixes.prompts.answer_begins > prefixes.deepest_ever + 1)
        parent = np.maximum(extended, _echoed_call(prefixes, blocks, calls, unsure))
        parent = np.maximum(parent, _asking_call(prefixes.prompts, blocks, calls, parent < 0))
        parent = np.maximum(parent, _grown_call(prefixes.prompts, calls, parent < 0))
        root = roots(parent := np.where(follows >= 0, follows, parent))
        return cls(parent, root, np.bincount(root)[root])


def _extended_call(prefixes: Prefixes) -> Ints:
    """The earlier call whose whole prompt starts this one."""
    prompts, deepest = prefixes.prompts, prefixes.deepest_ever
    other = pick(prefixes.earlier, deepest, -1)
    shared, lengths = prompts.depth(deepest) + 1, prompts.full_lengths
    # In a trace of fixed-size blocks, the next turn fills up the last block and so changes it.
    refilled = (prompts.kind[deepest] == Kind.OPAQUE) & (prompts.role[deepest] == Role.USER)
    whole = shared + (refilled & (shared > 1)) >= lengths[other]
    answered = prompts.answer_ends > deepest
    answered |= prompts.role[prompts.last[other]] == Role.ASSISTANT
    longer = lengths > lengths[other]
    return np.where(whole & longer & (answered | refilled), other, -1)


def _asking_call(prompts: Prompts, blocks: Blocks, calls: Calls, wanted: Flags) -> Ints:
    """The earlier call that had this one's previous question inside a template."""
    parent, answers = np.full(len(prompts), -1), prompts.answers
    asker = np.flatnonzero(wanted & (prompts.answer_begins > prompts.messages_at))
    offerer = np.flatnonzero(np.isin(answers + 1, answers[asker]) & ~calls.failed)
    offerer = offerer[prompts.kind[prompts.last[offerer]] == Kind.TEXT]
    asker = asker[prompts.kind[prompts.answer_begins[asker] - 1] == Kind.TEXT]
    if not (asker.size and offerer.size):
        return parent
    scope = cache_scope(calls)
    lines, counts = pieces_of(blocks, prompts.block[prompts.last[offerer]])
    offerer = np.repeat(offerer, counts)
    offers = mix(scope[offerer], answers[offerer] + 1, lines["hash"])
    lines, counts = pieces_of(blocks, prompts.block[prompts.answer_begins[asker] - 1])
    asker, lines = asker[counts > 0], lines[np.cumsum(counts)[counts > 0] - 1]
    asks = mix(scope[asker], answers[asker], lines["hash"])
    # A line that ends many questions is the template's own.
    distinct = factorize(asks)[0]
    is_own = (lines["size"] >= TELLING_PIECE) & (np.bincount(distinct)[distinct] == 1)
    parent[asker[is_own]] = latest_offer(offers, offerer, asks[is_own], asker[is_own])
    return parent


def _grown_call(prompts: Prompts, calls: Calls, wanted: Flags) -> Ints:
    """The earlier call whose last message this one has added blocks to, with no answer between."""
    begin = np.maximum(prompts.answer_ends + 1, prompts.messages_at)
    counts, parent = prompts.last + 1 - begin, np.full(len(prompts), -1)
    asking = np.flatnonzero(wanted & (counts > 0) & (prompts.kind[prompts.last] != Kind.OPAQUE))
    counts = counts[asking]
    if not asking.size or np.ptp(counts) < FEWEST_STEPS:
        return parent
    starts, owner = starts_of(counts), owners(counts)
    terms = placed(prompts.hash[ranges(begin[asking], counts)], ranges(counts * 0, counts))
    earlier = previous(running(terms, starts), cache_scope(calls)[asking][owner])
    shared = np.bincount(owner[earlier >= 0], minlength=len(asking))
    source = owner[earlier[starts[:-1] + shared - 1]]
    grew = (shared > shared[source]) & (counts > counts[source])
    grew &= counts[source] - shared < RECENT
    root = roots(np.where(grew, source, -1))
    grew &= np.bincount(root)[root] > FEWEST_STEPS
    parent[asking[grew]] = asking[source[grew]]
    return parent


def _echoed_call(prefixes: Prefixes, blocks: Blocks, calls: Calls, wanted: Flags) -> Ints:
    """The earlier call whose last blocks this one repeats ahead of an answer."""
    prompts = prefixes.prompts
    is_answer = prompts.is_answer
    last_answer = prompts.answer_ends
    asking = wanted & (last_answer >= 0)
    if not asking.any():
        return np.full(len(prompts), -1)

    def keys(visits: Ints, tag: Ints | int, with_neighbour: bool = True) -> Hashes:
        before = blocks.sorted_hash[prompts.block[visits - 1]]
        opens = visits == prompts.messages_at[prompts.call[visits]]
        neighbour = np.where(opens, np.uint64(0), before) if with_neighbour else 0
        return mix(blocks.sorted_hash[prompts.block[visits]], neighbour, tag)

    def exchange(answers: Ints) -> Hashes:
        """With the block ahead of its question, since examples from a pool recur in any order."""
        ahead = blocks.sorted_hash[prompts.block[np.maximum(answers - 2, 0)]]
        return mix(
            keys(answers, ANSWER),
            ahead * (answers - 2 >= prompts.messages_at[prompts.call[answers]]),
        )

    live = ~calls.failed
    begin = np.maximum.reduce([last_answer + 1, prompts.messages_at, prompts.last + 1 - RECENT])
    words = prompts.between(begin[live], prompts.last[live] + 1)
    answers = last_answer[live & (last_answer >= 0)]
    finals = prompts.last[live & (prompts.role[prompts.last] == Role.ASSISTANT)]
    offers = [
        (words, keys(words, LAST_WORDS)),
        (words, keys(words, ANYWHERE, with_neighbour=False)),
        (answers, exchange(answers)),
        (finals, keys(finals, FINAL_ANSWER)),
    ]

    begins = np.flatnonzero(prompts.run_begins & is_answer)
    ends = np.flatnonzero(np.roll(prompts.run_begins, -1) & is_answer)
    call = prompts.call[begins]
    recent = asking[call] & (np.append(call, [-1] * RECENT)[RECENT:] != call)
    begins, ends, call = begins[recent], ends[recent], call[recent]
    asked = begins[begins > prompts.messages_at[call]] - 1
    # A window that slides has lost the neighbour of its first block.
    first = asked[asked == prompts.messages_at[prompts.call[asked]]]
    # A real turn's last answer is new.
    is_last, is_new = ends == last_answer[prompts.call[ends]], np.zeros(len(prompts), bool)
    is_new[prompts.call[ends[is_last & (previous(keys(ends, ANSWER)) < 0)]]] = True
    earlier = ends[~is_last & is_new[prompts.call[ends]]]
    asks = [
        (asked, keys(asked, LAST_WORDS)),
        (first, keys(first, ANYWHERE, with_neighbour=False)),
        (ends[is_last], keys(ends[is_last], FINAL_ANSWER)),
        (earlier, exchange(earlier)),
    ]

    offered_at, offered = map(np.concatenate, zip(*offers, strict=True))
    asked_at, wanted_keys = map(np.concatenate, zip(*asks, strict=True))
    offerer, asker = prompts.call[offered_at], prompts.call[asked_at]
    found = latest_offer(offered, offerer, wanted_keys, asker)
    # A conversation may change its account or model, but the same words in its own come first.
    scope = cache_scope(calls)
    if ((found >= 0) & (scope[found] != scope[asker])).any():
        offered, wanted_keys = mix(offered, scope[offerer]), mix(wanted_keys, scope[asker])
        own = latest_offer(offered, offerer, wanted_keys, asker)
        found = np.where(own >= 0, own, found)
    asked_at, found = asked_at[found >= 0], found[found >= 0]
    return pick(found, best_rows(prompts.call[asked_at], asked_at, len(prompts)), -1)
