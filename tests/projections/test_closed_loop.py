"""Rewrite the requests, bill them again, and land on the price that was claimed."""

import re
from collections import Counter
from functools import lru_cache
from itertools import count, islice
from random import Random

import pytest

from cacheshadow.demo.caches import word_tokens
from cacheshadow.demo.traffic import MESSAGES
from cacheshadow.options.reading import Reading
from projections.repairs.catalog import REPAIRS
from tests.support.biller import Bill, held_as, rewritten
from tests.support.faulty_traffic import App, Habits, faulty_traffic
from tests.support.refusals import refusals

WITHIN = 0.02  # of the list cost
FIGURES = re.compile(r"[0-9a-fTZ]+")
# The later ones have the rarer habits: bound thinking, programmatic calls, instructions in a chain.
SEEDS = (*range(7), *range(8, 14), 17, 24, 27, 47, 80, 94, 1106)
SPOKEN = ("text", "content", "instructions", "system", "description", "output", "thinking")


def even_tokens(text):
    return len(text) // 4 + 1


@lru_cache(maxsize=4096)
def words_of(text):
    return Counter(re.findall(r"\w+", text))


def words_in(value, field=""):
    if isinstance(value, str):
        return words_of(value) if field in SPOKEN else Counter()
    inner = value.items() if isinstance(value, dict) else ()
    inner = [("", each) for each in value] if isinstance(value, list) else inner
    words = Counter()
    for key, each in inner:
        words.update(words_in(each, key))
    return words


def words_shown(calls):
    """What the model reads in each call, with what the server held for it."""
    held = {}
    for call in calls:
        earlier = held.get(call.request.get("previous_response_id"), Counter())
        if held_as(call):
            held[held_as(call)] = earlier + words_in(call.request["input"])
        yield earlier + words_in(call.request)


def logged(seed, tmp_path):
    # Uneven tokens add the error of estimating the counts within a request.
    tokens = (even_tokens, word_tokens)[seed // 2 % 2]
    calls, habits = faulty_traffic(seed)
    today, log = Bill.of(calls, tokens), tmp_path / "calls.jsonl"
    today.write_log(log)
    return today, log, tokens, habits


def projected(log, **options):
    return Reading(files=[log]).analyse(breakdowns=(), **options).projection


@pytest.mark.parametrize("seed", SEEDS)
def test_the_rewritten_requests_are_accepted_and_cost_what_was_claimed(seed, tmp_path):
    today, log, tokens, habits = logged(seed, tmp_path)
    result, sent = projected(log), list(words_shown(today.calls))
    # Where the what-ifs add nothing, their requests are the plan's.
    claims = {result.with_what_ifs_input_usd: ["--what-ifs"], result.input_usd.achievable: []}
    for claim, options in claims.items():
        calls = rewritten(today.calls, log, *options)
        assert not refusals(calls), habits
        for before, after in zip(sent, words_shown(calls), strict=True):
            if options:  # a message that is replayed as first sent has that turn's clock or id
                assert all(map(FIGURES.fullmatch, before - after)), habits
            else:
                assert before == after, habits
        billed = Bill.of(calls, tokens).usd
        assert billed == pytest.approx(claim, abs=WITHIN * today.list_usd), habits
        assert billed <= today.usd + 1e-9, habits


def test_a_history_is_sized_by_the_turn_that_ended_just_behind_it(tmp_path):
    """A passing reminder ends each turn, and the next adds tool calls that are dense in tokens."""
    calls, habits = faulty_traffic(18)
    assert any(it.reminder and it.parallel_tools for it in habits)
    today = Bill.of(calls, word_tokens)
    today.write_log(log := tmp_path / "calls.jsonl")
    billed = Bill.of(rewritten(calls, log), word_tokens).usd
    assert billed - projected(log).input_usd.achievable < 0.003 * today.list_usd


@pytest.mark.parametrize("seed", range(20, 26))
def test_leaving_a_repair_out_never_saves_more(seed, tmp_path):
    today, log, _, habits = logged(seed, tmp_path)
    result = projected(log)
    applying = {name for workload in result.workloads for name in workload.repairs}
    for repair in (each for each in REPAIRS if each.name in applying):
        without = projected(log, skip_fixes=frozenset([repair.name])).input_usd.achievable
        gain = (result.input_usd.achievable - without) / today.list_usd
        assert gain <= repair.margin, (repair.name, habits)


@pytest.mark.parametrize(
    ("has_habit", "reason"),
    [
        (lambda it: it.thinking and it.is_append_only, "bound to a different conversation"),
        (lambda it: it.programmatic and it.parallel_tools, "while code waits for them"),
    ],
)
def test_the_stand_in_refuses_a_careless_edit(has_habit, reason):
    """Text that is moved to the end, and dropped on the next turn."""
    drawn = (Habits.drawn(Random(n), MESSAGES, "claude-opus-5-6", "") for n in count())
    calls = list(islice(App(next(filter(has_habit, drawn)), Random(0), "Hi").calls(), 4))
    assert not refusals(calls)
    for call in calls:
        last = call.request["messages"][-1]
        said = last["content"]
        said = [{"type": "text", "text": said}] if isinstance(said, str) else said
        last["content"] = [*said, {"type": "text", "text": "It is nine o'clock."}]
    assert any(reason in each for each in refusals(calls))
