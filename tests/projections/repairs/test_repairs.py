"""Each repair finds its fault, and the requests that it rewrites cost what it claimed."""

import json
from random import Random

import pytest

from cacheshadow.demo.traffic import Call
from cacheshadow.options.reading import Reading
from projections.repairs.catalog import REPAIRS
from tests.support.biller import Bill, rewrite, rewritten
from tests.support.refusals import refusals
from tests.support.scripted import (
    START,
    Sent,
    chat,
    claude,
    clock,
    projected,
    prose,
    text,
    tool,
    usage,
)

RULES = prose("rules", 2000)
MESSAGES, CHAT, RESPONSES = (
    "anthropic/v1/messages",
    "openai/v1/chat/completions",
    "openai/v1/responses",
)


def asking(build, count=30, route=MESSAGES):
    """`build` makes a request from the time, a question and a source of chance."""
    random = Random(1)
    return [
        Call(START + at, route, build(at, prose(at, 60), random)) for at in range(0, count * 20, 20)
    ]


def talking(build, talks=6, turns=8):
    """`build` makes a request from the time, the turn's number and all that was said."""
    calls = []
    for talk in range(talks):
        said = [prose(f"{talk} {n}", 500) for n in range(2 * turns)]
        for turn in range(turns):
            at = talk * 90 + turn * 17
            calls.append(Call(START + at, MESSAGES, build(at, turn, said[: 2 * turn + 1])))
    return sorted(calls, key=lambda call: call.at)


def marked_last(said):
    return *said[:-1], text(said[-1], "5m")


def with_keys_shuffled(random):
    fields = {name: {"type": "string"} for name in random.sample("abcdef", 6)}
    return tool("search") | {"input_schema": {"type": "object", "properties": fields}}


def with_schema(at, asked, _):
    schema = {"name": "answer", "schema": {"type": "object", "title": f"form {at // 20 % 5}"}}
    wanted = {"type": "json_schema", "json_schema": schema}
    return chat("Extract.", prose(at // 100, 4000), response_format=wanted)


def with_note(said):
    at = max(len(said) - 5, 0)
    return *said[:at], [text(prose("note", 50)), text(said[at])], *said[at + 1 :]


def compacted():
    calls = talking(lambda at, turn, said: claude(text(RULES, "5m"), *marked_last(said)))
    for talk in range(6):
        flattened = "\n".join(prose(f"{talk} {n}", 500) for n in range(15))
        calls.append(Call(START + talk * 90 + 140, MESSAGES, claude("Sum up.", flattened)))
    return sorted(calls, key=lambda call: call.at)


TOOLS = [tool(name) for name in "abcdefgh"]
EXAMPLES = [prose(f"example {n}", 300) for n in range(10)]
FAULTS = {
    "sort_keys": lambda: asking(
        lambda at, asked, random: claude(RULES, asked, tools=[with_keys_shuffled(random)])
    ),
    "order_tools": lambda: asking(
        lambda at, asked, random: claude(RULES, asked, tools=random.sample(TOOLS, 8))
    ),
    "common_tools_first": lambda: asking(
        lambda at, asked, _: claude("Help.", asked, tools=[tool(f"own_{at}", 50), *TOOLS])
    ),
    "note_to_end": lambda: talking(lambda at, _, said: claude(RULES, *with_note(said))),
    "attach_once": lambda: talking(
        lambda at, _, said: claude("Help.", *said[:-1], f"{said[-1]}\n\n{RULES}")
    ),
    "question_first": lambda: talking(
        lambda at, _, said: claude(RULES, *said[:-1], f"{prose(at, 300)}\n\n{said[-1]}")
    ),
    "order_passages": lambda: asking(
        lambda at, asked, random: claude("\n\n".join(random.sample(EXAMPLES, 10)), asked)
    ),
    "instructions_first": lambda: asking(
        lambda at, asked, _: {"model": "gpt-6.2-sol", "instructions": RULES, "input": asked},
        route=RESPONSES,
    ),
    "schema_last": lambda: asking(with_schema, 40, CHAT),
    "volatile_to_end": lambda: talking(lambda at, _, said: claude(f"{clock(at)}\n{RULES}", *said)),
    "context_to_end": lambda: talking(
        lambda at, _, said: claude([text(RULES), text(prose(f"found {at}", 400))], *said)
    ),
    "shared_first": lambda: asking(
        lambda at, *_: claude(prose(f"rubric {at // 20 % 4}", 200), prose(at // 80, 4000)), 40
    ),
    "order_by_rank": lambda: asking(
        lambda at, asked, random: claude(f"{prose(random.randrange(6), 400)}\n{RULES}", asked), 60
    ),
    "split_growth": lambda: talking(lambda at, _, said: claude(RULES, "\n".join([*said, "Next?"]))),
    "replay_history": lambda: talking(
        lambda at, _, said: claude(
            RULES, *(it[:-50] if n % 2 == 0 else it for n, it in enumerate(said[:-1])), said[-1]
        )
    ),
    "trim_in_steps": lambda: talking(lambda at, _, said: claude(RULES, *said[-13:]), 3, 24),
    "continue_conversation": compacted,
    "all_tools": lambda: talking(
        lambda at, _, said: claude(
            RULES, *said, tools=[it for it in TOOLS if Random(f"{at}{it}").random() < 0.6]
        )
    ),
    "fixed_examples": lambda: asking(
        lambda at, asked, random: claude("\n\n".join([RULES, *random.sample(EXAMPLES, 6)]), asked),
        60,
    ),
    "one_cache_key": lambda: asking(
        lambda at, asked, _: chat(RULES, asked, prompt_cache_key=f"key {at}"), route=CHAT
    ),
}


@pytest.mark.parametrize("repair", REPAIRS, ids=lambda repair: repair.name)
def test_a_repair_is_found_and_the_bill_bears_it_out(repair, tmp_path):
    today, log = Bill.of(calls := FAULTS[repair.name]()), tmp_path / "calls.jsonl"
    today.write_log(log)
    result = Reading(files=[log]).analyse().projection
    (finding,) = [each for each in result.findings if repair.name in each.repairs]
    assert finding.status == ("what_if" if repair.changes_content else "counted")
    assert finding.edits

    claim = (
        result.with_what_ifs_input_usd if repair.changes_content else result.input_usd.achievable
    )
    edited = rewritten(calls, log, *["--what-ifs"] * repair.changes_content)
    assert not refusals(edited)
    assert Bill.of(edited).usd == pytest.approx(claim, abs=0.02 * today.list_usd)
    without = Reading(files=[log]).analyse(skip_fixes=frozenset([repair.name])).projection
    assert without.with_what_ifs_input_usd > claim
    assert result.input_usd.ceiling <= result.input_usd.achievable


def test_a_repair_that_harms_is_left_out_beside_one_that_helps(tmp_path):
    def build(at, turn, said):
        memory = text(prose(f"memory {said[0][:40]} {turn >= 5}", 9000))
        return claude([text(RULES), memory], *marked_last(said), tools=Random(at).sample(TOOLS, 8))

    Bill.of(talking(build, turns=10)).write_log(log := tmp_path / "calls.jsonl")
    (workload,) = Reading(files=[log]).analyse().projection.workloads
    (chosen,) = [plan for plan in workload.alternatives if plan.chosen]
    assert "context_to_end" in workload.repairs
    assert chosen.repairs == ["order_tools"]


def test_a_heading_and_its_list_move_with_the_clock(tmp_path):
    def build(at, _, said):
        session = f"## Session\n- Product: Acme\n- {clock(at)}"
        return claude(f"{RULES}\n\n{session}\n\n## Style\n{prose('style', 500)}", *said)

    Bill.of(calls := talking(build)).write_log(log := tmp_path / "calls.jsonl")
    request = rewritten(calls, log)[-1].request
    assert "Session" not in json.dumps(request["system"])
    assert request["messages"][-1]["content"][-1]["text"].startswith("## Session\n- Product: Acme")


def test_one_clock_under_several_accounts_and_models_is_one_finding():
    calls = [
        Sent(n * 5, claude(f"{clock(n)}\n{RULES}", prose(n, 60), model=model), key=f"key {n % 3}")
        for n, model in enumerate(["claude-sonnet-4-6", "claude-sonnet-4-5"] * 60)
    ]
    other_app = [Sent(n * 9, claude(f"{clock(n)}\n{prose('b', 3000)}", "Hi")) for n in range(30)]
    result = projected(calls + other_app)
    shared, alone = (it for it in result.findings if it.status == "counted")
    assert (len(set(shared.workloads)), alone.also_in) == (6, [])
    assert shared.requests == len(calls) - 6
    assert shared.saving_usd + alone.saving_usd == pytest.approx(result.buckets_usd.unrealized)


def test_a_batch_that_has_no_times_is_edited_and_claims_nothing(tmp_path):
    bodies = [claude(f"Ticket {n * 7919}\n{RULES}", prose(n, 60)) for n in range(20)]
    results = [{"type": "succeeded", "message": usage(plain=2080)}] * len(bodies)
    for name, values in {"params": bodies, "result": results}.items():
        lines = (json.dumps({"custom_id": str(n), name: it}) for n, it in enumerate(values))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(lines))
    files = list(tmp_path.iterdir())
    result = Reading(files=files).analyse().projection
    assert result.buckets_usd.unrealized == 0
    assert result.findings[0].edits
    lines = rewrite(files, tmp_path / "out.jsonl")
    assert [line["request"]["system"][0]["text"] for line in lines] == [RULES] * len(bodies)


def test_tenants_with_one_clock_are_one_workload_and_one_finding(tmp_path):
    calls = asking(
        lambda at, asked, random: claude(f"{clock(at)}\n{prose(random.randrange(8), 2000)}", asked),
        120,
    )
    Bill.of(calls).write_log(log := tmp_path / "calls.jsonl")
    result = Reading(files=[log]).analyse().projection
    assert len(result.workloads) == 1
    assert [it.cause for it in result.findings if it.status == "counted"] == ["volatile_text"]
