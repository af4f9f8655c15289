"""Rewritten prompts still read as their authors laid them out, and cost what was claimed."""

import json
from dataclasses import replace
from random import Random

import pytest

from cacheshadow.demo.traffic import Call
from cacheshadow.options.reading import Reading
from tests.support.biller import Bill, rewritten
from tests.support.scripted import START, WORDS, Sent, chat, claude, clock, projected, prose, text

RULES, STYLE = prose("rules", 1500), prose("style", 600)
LABELLED = [(prose(f"example {n}", 100), ("yes", "no", "no")[n % 3]) for n in range(9)]


def calls_of(build, count=24):
    return [Call(START + n * 20, "anthropic/v1/messages", build(n)) for n in range(count)]


def closed_loop(calls, tmp_path, what_ifs=False):
    """The findings, the last request as rewritten, and the share of list that is then paid."""
    today, log = Bill.of(calls), tmp_path / "calls.jsonl"
    today.write_log(log)
    result = Reading(files=[log]).analyse().projection
    edited = rewritten(calls, log, *["--what-ifs"] * what_ifs)
    claim = result.with_what_ifs_input_usd if what_ifs else result.input_usd.achievable
    usd = Bill.of(edited).usd
    assert usd == pytest.approx(claim, abs=0.02 * today.list_usd)
    return result.findings, edited[-1].request, usd / today.list_usd


def texts(blocks):
    return [block["text"] for block in blocks]


SECTIONS = {
    "tag": lambda n: f"The environment:\n<env>\nShell: bash\n{clock(n)}\nPlatform: linux\n</env>",
    "nested": lambda n: f"<a>\n  <b>\n    <c>user {n}</c>\n  </b>\n  <d>{clock(n)}</d>\n</a>",
    "json": lambda n: "## State\n" + json.dumps({"a": {"b": n}, "c": clock(n), "d": 1}, indent=2),
    "table": lambda n: f"## Account\n\n| Key | Value |\n|---|---|\n| Due | {n} |\n| In | EUR |",
    "indented": lambda n: f"Session:\r\n  - web\r\n  - {clock(n)}\r\n  - English",
    "wrapped": lambda n: (
        f"You are speaking with a customer of the shop whose name\nis {prose(n, 10)[:17]} and who "
        "has asked us to keep all\nanswers short."
    ),
    "introduced": lambda n: f"## Memory\nThese notes are about the user.\n\n{prose(n, 100)}",
}


@pytest.mark.parametrize("section", SECTIONS.values(), ids=SECTIONS)
def test_a_short_section_moves_whole(section, tmp_path):
    calls = calls_of(lambda n: claude(f"{RULES}\n\n{section(n)}\n\n# Style\n{STYLE}", prose(n, 30)))
    _, request, _ = closed_loop(calls, tmp_path)
    assert texts(request["system"]) == [f"{RULES}\n\n# Style\n{STYLE}", section(23)]


def test_a_heading_stays_with_the_rest_of_its_section(tmp_path):
    calls = calls_of(lambda n: claude(f"# Role\n{RULES}\n\n# Style\n{clock(n)}\n\n{STYLE}", "Hi"))
    _, request, _ = closed_loop(calls, tmp_path)
    assert texts(request["system"])[1:] == [clock(23)]


FORMS = {
    "label last": lambda drawn: "\n".join(f"{it}\nAnswer: {label}" for it, label in drawn),
    "label first": lambda drawn: "\n".join(f"Answer: {label}\n{it}" for it, label in drawn),
    "tags": lambda drawn: "\n".join(
        f"<example>\n{it}\n<answer>\n{label}\n</answer>\n</example>" for it, label in drawn
    ),
    "json": lambda drawn: json.dumps([{"in": it, "out": label} for it, label in drawn], indent=2),
    "one line": lambda drawn: json.dumps([{"in": it, "out": label} for it, label in drawn]),
    "compact": lambda drawn: json.dumps([{"in": it} for it, _ in drawn], separators=",:"),
    "ranked": lambda drawn: "\n\n".join(f"[{n + 1}] {it}" for n, (it, _) in enumerate(drawn)),
    "numbered": lambda drawn: "\n\n".join(
        f"Example {n + 1}:\n{it}\nAnswer: {label}" for n, (it, label) in enumerate(drawn)
    ),
}


def drawing(form, count):
    def build(n):
        return claude(f"{RULES}\n\n{form(Random(n).sample(LABELLED, count))}", prose(n, 30))

    return calls_of(build, 40)


def in_order_of(system):
    return sorted(LABELLED, key=lambda it: system.index(it[0].split("\n")[0]))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_shuffled_examples_keep_their_labels(form, tmp_path):
    _, request, rate = closed_loop(drawing(form, len(LABELLED)), tmp_path)
    (system,) = texts(request["system"])
    assert system == f"{RULES}\n\n{form(in_order_of(system))}"
    assert rate < 0.2


@pytest.mark.parametrize("name", ["label first", "tags", "json", "one line", "ranked", "numbered"])
def test_a_whole_pool_is_laid_out_as_the_draws_were(name, tmp_path):
    _, request, _ = closed_loop(drawing(FORMS[name], 5), tmp_path, what_ifs=True)
    (system,) = texts(request["system"])
    assert system == f"{RULES}\n\n{FORMS[name](in_order_of(system))}"


def test_passages_are_not_parted_from_a_first_line_that_holds_their_place(tmp_path):
    def form(drawn):
        return "\n\n".join(f"(at {n}) {it}" for n, (it, _) in enumerate(drawn))

    _, request, _ = closed_loop(drawing(form, len(LABELLED)), tmp_path)
    assert all(it in "\n".join(texts(request["system"])) for it, _ in LABELLED)


def test_a_counter_ahead_of_growing_text_goes_behind_it(tmp_path):
    def build(n):
        steps = (prose(f"{n // 8} {step}", 500) for step in range(n % 8 + 1))
        return claude(text(RULES, "5m"), "\n".join([f"Step {n % 8}. {clock(n)}", *steps]))

    _, request, rate = closed_loop(calls_of(build), tmp_path)
    assert texts(request["messages"][0]["content"])[-1] == f"Step 7. {clock(23)}"
    assert rate < 0.35


def test_a_list_that_changes_in_the_first_message_goes_to_the_end(tmp_path):
    def build(n):
        first, *rest = (prose(f"{n // 8} {at}", 400) for at in range(n % 8 * 2 + 1))
        return claude(RULES, [text(prose(f"to do {n}", 200)), text(first)], *rest)

    findings, request, _ = closed_loop(calls_of(build), tmp_path)
    assert texts(request["messages"][-1]["content"])[-1] == prose("to do 23", 200)
    steps = [edit.says for edit in findings[0].edits]
    assert "move messages[0].content[0] to the end of the request" in steps


def test_a_window_behind_a_pinned_task_is_trimmed_in_steps(tmp_path):
    def build(n):
        task, *said = (prose(at, 400) for at in range(2 * n + 1))
        return claude(text(RULES, "5m"), task, *said[-12:])

    findings, request, _ = closed_loop(calls_of(build, 30), tmp_path, what_ifs=True)
    assert any("trim_in_steps" in finding.repairs for finding in findings)
    assert texts(request["messages"][0]["content"]) == [prose(0, 400)]


def test_a_document_is_found_under_different_labels(tmp_path):
    def build(n):
        task = ("Summarise", "Translate", "Grade", "Index")[n % 4]
        return claude(prose(task, 100), f"{task} this:\n<doc>\n{prose(n // 4, 3000)}\n</doc>")

    _, request, rate = closed_loop(calls_of(build, 40), tmp_path)
    assert texts(request["messages"][0]["content"])[0] == f"<doc>\n{prose(9, 3000)}\n</doc>"
    assert rate < 0.5


def test_the_question_behind_a_pool_gets_a_block_of_its_own(tmp_path):
    def examples(drawn):
        return f"<examples>\n{FORMS['tags'](drawn)}\n</examples>"

    def build(n):
        return claude(
            text(RULES, "5m"), f"{examples(Random(n).sample(LABELLED, 5))}\n{prose(n, 30)}"
        )

    _, request, _ = closed_loop(calls_of(build, 40), tmp_path, what_ifs=True)
    pool, question = texts(request["messages"][0]["content"])
    assert (pool, question) == (examples(in_order_of(pool)), prose(39, 30))


def steps_of(n):
    return [prose(f"{n // 8} {step}", 600) for step in range(n % 8 + 1)]


def test_a_plan_ahead_of_growing_text_leaves_it_its_heading(tmp_path):
    def build(n):
        said = ["## Plan", prose(f"plan {n}", 100), "## Log", *steps_of(n)]
        return claude(text(RULES, "5m"), "\n".join(said))

    _, request, _ = closed_loop(calls_of(build), tmp_path)
    *log, plan = texts(request["messages"][0]["content"])
    assert "\n".join(log) == "\n".join(["## Log", *steps_of(23)])
    assert plan == f"## Plan\n{prose('plan 23', 100)}"


def test_agents_that_share_a_flat_transcript_speak_behind_all_of_it(tmp_path):
    calls = calls_of(lambda n: claude(prose(f"role {n % 3}", 200), "\n".join(steps_of(n))), 40)
    _, request, rate = closed_loop(calls, tmp_path)
    *log, role = texts(request["messages"][0]["content"])
    assert ("\n".join(log), role) == ("\n".join(steps_of(39)), prose("role 0", 200))
    assert rate < 0.5


def test_a_few_documents_behind_one_system_prompt_are_one_finding(tmp_path):
    def build(n):
        return claude(prose("task", 300), [text(prose(n % 4, 3000)), text(prose(f"ask {n}", 30))])

    findings, _, _ = closed_loop(calls_of(build, 40), tmp_path)
    assert len({finding.workload for finding in findings}) == 1


def test_a_numbered_line_moves_with_its_number(tmp_path):
    def build(n):
        return claude(f"1. {RULES}\n2. {clock(n)}\n3. {STYLE}", prose(n, 30))

    _, request, _ = closed_loop(calls_of(build), tmp_path)
    assert texts(request["system"]) == [f"1. {RULES}\n3. {STYLE}", f"2. {clock(23)}"]


def test_the_ceiling_bounds_a_shuffle_that_no_repair_mends():
    items = [prose(n, 100).replace("\n", " ") for n in range(30)]

    def cost(order):
        systems = (text(json.dumps(order(n)), "5m") for n in range(20))
        return projected([Sent(n * 20, claude(it, "Hi")) for n, it in enumerate(systems)]).rdr

    assert cost(lambda n: Random(n).sample(items, 30)).ceiling < cost(lambda _: items).actual + 0.02


def notes_of(n):
    return "\n".join(["## Notes", *(prose(f"note {n // 8} {at}", 100) for at in range(n % 8 + 1))])


GROWING = {
    "in an answer": lambda n: [prose(n // 8, 50), "\n".join(steps_of(n)), "Go on."],
    "in a prefill": lambda n: [prose(n // 8, 50), "\n".join(steps_of(n))],
    "block by block": lambda n: [[*map(text, steps_of(n)), text("Next?")]],
    "behind other notes": lambda n: ["\n".join([notes_of(n), "", "## Log", *steps_of(n)])],
    "ahead of a page": lambda n: ["\n".join([*steps_of(n), prose(n, (900, 20)[n % 2])])],
}


@pytest.mark.parametrize("turns", GROWING.values(), ids=GROWING)
def test_each_step_of_growing_text_is_paid_for_once(turns, tmp_path):
    calls = calls_of(lambda n: claude(text(RULES, "5m"), *turns(n)), 32)
    _, _, rate = closed_loop(calls, tmp_path)
    assert rate < 0.45


@pytest.mark.parametrize("as_parts", [False, True], ids=["one text", "parts"])
def test_a_growing_message_is_marked_where_gpt_would_not_look(as_parts, tmp_path):
    def build(n):
        return chat(RULES, list(map(text, steps_of(n))) if as_parts else "\n".join(steps_of(n)))

    calls = [replace(it, route="openai/v1/chat/completions") for it in calls_of(build, 32)]
    _, _, rate = closed_loop(calls, tmp_path)
    assert rate < 0.35


@pytest.mark.parametrize("order", [1, -1], ids=["behind", "ahead"])
def test_a_document_is_cached_without_the_passage_that_is_quoted_from_it(order, tmp_path):
    def parts(n):
        chunks = [prose(f"{n // 8} {at}", 400) for at in range(8)]
        return ["\n".join(["<doc>", *chunks, "</doc>"]), f"<chunk>\n{chunks[n % 8]}\n</chunk>"]

    calls = calls_of(lambda n: claude("Situate it.", "\n".join(parts(n)[::order])), 32)
    _, request, _ = closed_loop(calls, tmp_path)
    assert texts(request["messages"][0]["content"]) == parts(31)


def test_a_short_list_that_grows_in_the_system_text_moves_in_every_request(tmp_path):
    def status(n):
        return "\n".join(["Status:", *(f"M src/{name}.py" for name in WORDS[: 1 + n % 8 // 2])])

    def build(n):
        said = (prose(f"{n // 8} {at}", 400) for at in range(n % 8 * 2 + 1))
        return claude(f"{RULES}\n{status(n)}", *said)

    findings, request, rate = closed_loop(calls_of(build), tmp_path)
    assert all(finding.status != "fixed" for finding in findings)
    assert texts(request["messages"][-1]["content"])[-1].endswith("src/delta.py")
    assert rate < 0.35


def test_moved_text_does_not_part_an_example_from_its_answer(tmp_path):
    examples = [prose(f"shot {n}", 300) for n in range(8)]
    calls = calls_of(lambda n: claude(f"Help.\n{prose(n, 20)}", *examples, prose(f"ask {n}", 30)))
    _, request, _ = closed_loop(calls, tmp_path)
    assert [texts(it["content"]) for it in request["messages"][:8]] == [[it] for it in examples]


@pytest.mark.parametrize("seed", [11, 13, 94])
def test_short_lines_that_recur_by_chance_lose_no_words(seed, tmp_path):
    random, short = Random(seed), ["ok", "a", "- x", "## H", "}", "end."]
    kinds = random.choice([6, 30, 1000])

    def line():
        return random.choice(short) if random.random() < 0.5 else prose(random.randrange(kinds), 10)

    def drawn():
        return text("\n".join(random.sample(pool, random.randint(1, 4))))

    def words(call):
        return sorted(" ".join(texts(call.request["system"])).split())

    pool = ["\n".join(line() for _ in range(random.randint(1, 6))) for _ in range(6)]
    calls = calls_of(
        lambda _: claude([drawn() for _ in range(random.randint(1, 2))], random.choice(pool)), 12
    )
    Bill.of(calls).write_log(log := tmp_path / "calls.jsonl")
    assert list(map(words, rewritten(calls, log))) == list(map(words, calls))


def said_by(n, turns):
    return [prose(f"{n // turns} {at}", 400) for at in range(n % turns * 2 + 1)]


def test_a_second_turn_is_linked_to_a_question_that_was_sent_in_a_template(tmp_path):
    def build(n):
        *history, asked = said_by(n, 2)
        return claude(text(RULES, "5m"), *history, f"{prose(n // 2, 5000)}\nQuestion:\n{asked}")

    findings, request, _ = closed_loop(calls_of(build, 40), tmp_path)
    assert "attach_once" in findings[0].repairs
    assert texts(request["messages"][0]["content"])[0].startswith(prose(19, 5000))


def test_a_window_is_trimmed_in_steps_without_keeping_each_turns_context(tmp_path):
    def build(n):
        *history, asked = said_by(n, 30)[-13:]
        return claude(text(RULES, "5m"), *history, [text(prose(n, 300)), text(asked)])

    findings, request, _ = closed_loop(calls_of(build, 30), tmp_path, what_ifs=True)
    assert any("trim_in_steps" in finding.repairs for finding in findings)
    *said, context = (it for message in request["messages"] for it in texts(message["content"]))
    assert len(said) > 13
    assert (said, context) == (said_by(29, 30)[-len(said) :], prose(29, 300))


def test_shuffled_passages_are_found_between_scores_that_change(tmp_path):
    def build(n):
        drawn = Random(n).sample(LABELLED, len(LABELLED))
        scored = (f"{it}\nscore {n}.{at}" for at, (it, _) in enumerate(drawn))
        return claude("\n\n".join(["Use these.", *scored]) + f"\n\n{RULES}", prose(n, 30))

    findings, _, rate = closed_loop(calls_of(build, 40), tmp_path)
    assert any("order_passages" in finding.repairs for finding in findings)
    assert rate < 0.2


def test_tables_are_not_torn_at_a_column_that_another_database_has_too(tmp_path):
    def table(name, is_dated):
        dated = "created_at timestamp not null\n" * is_dated
        return f"{prose(name, 100)}\n{dated}{prose(f'{name} more', 100)}"

    schemas = [[table(f"{db} {n}", n == 2) for n in range(8)] for db in range(6)]

    def build(n):
        return claude("\n\n".join([RULES, *Random(n).sample(schemas[n % 6], 8)]), prose(n, 30))

    _, request, rate = closed_loop(calls_of(build, 72), tmp_path)
    assert all(it in "\n".join(texts(request["system"])) for it in schemas[5])
    assert rate < 0.25
