"""What Claude Code prints with `--output-format stream-json` or `json`."""

import json

import pytest

from observer.model.traffic import Window
from observer.store.memory import MemorySource
from tests.support import logs
from tests.support.logs import CLAUDE, at, counts, read_all, write

ANSWER = {"type": "message", "id": "m", "model": CLAUDE, "usage": logs.claude_usage(9, 80, 10)}
SMALL = "claude-haiku-4-5"
NAMES = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")


def init(version):
    return {"type": "system", "session_id": "s", "claude_code_version": version}


def answer(name, **more):
    return {"type": "assistant", "session_id": "s", "message": ANSWER | {"id": name}} | more


def spent(calls, small=0):
    """So many calls of the main model, and a side call of the small one."""
    by_model = {f"{CLAUDE}[1m]": (9 * calls, 80 * calls, 10 * calls, 20 * calls)}
    by_model |= {SMALL: (small, 0, 0, 3)} if small else {}
    return {model: dict(zip(NAMES, it, strict=True)) for model, it in by_model.items()}


def result(totals, **more):
    usage = logs.claude_usage(9, 80, 10, 20)
    return {"type": "result", "session_id": "s", "usage": usage, "modelUsage": totals} | more


ONE, SIDE = (CLAUDE, 9, 80, 10, 20), (SMALL, 500, 0, 0, 3)
RUNS = {
    "a side call": ([answer("a"), result(spent(1, 500))], [ONE, SIDE]),
    "a subagent's output": (
        [answer("a"), answer("b", parent_tool_use_id="t"), result(spent(2))],
        [ONE, ONE],
    ),
    "a compaction": ([init("2.1.99"), answer("a"), result(spent(2))], [ONE, ONE]),
    "totals that grow": (
        [answer("a"), result(spent(1, 500)), answer("b"), result(spent(2, 500))],
        [ONE, ONE, SIDE],
    ),
    "totals that begin again": (
        [
            answer("a"),
            result(spent(1, 500), uuid="1"),
            answer("b"),
            result(spent(1, 500), uuid="2"),
        ],
        [ONE, ONE, SIDE, SIDE],
    ),
    "resumed, with its own share": (
        [answer("a"), result(spent(5, 900), model_usage_since_last_result=spent(1, 500))],
        [ONE, SIDE],
    ),
    "perhaps resumed": ([init("2.1.280"), answer("a"), result(spent(5, 900))], [ONE]),
    "a result alone": ([result(spent(1, 500), result_index=0, uuid="1")], [ONE, SIDE]),
    "a result alone, perhaps resumed": ([result(spent(5, 900), result_index=0, uuid="1")], [ONE]),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_counts_all_its_own_calls_and_no_other_runs(tmp_path, name):
    lines, expected = RUNS[name]
    calls, passed = read_all(write(tmp_path / "log", lines))
    assert sorted((call.model, *counts(call)) for call in calls) == sorted(expected)
    assert [it.reason for it in passed] == ["possibly cumulative total"] * ("perhaps" in name)


@pytest.mark.parametrize("names", [("run", "log"), ("log", "run")])
def test_calls_that_the_sessions_log_has_are_not_summed_again(tmp_path, names):
    write(tmp_path / "run", [answer("a"), result(spent(2))])
    line = {"type": "assistant", "sessionId": "s", "timestamp": at(1)}
    write(tmp_path / "log", [line | {"message": ANSWER | {"id": name}} for name in "ab"])
    calls, _ = read_all(*(tmp_path / name for name in names))
    assert MemorySource(calls).load(Window()).calls.cache_read.tolist() == [80, 80]


def test_a_sum_claims_no_saving_and_is_not_priced_as_a_long_prompt(tmp_path, cli):
    totals = {CLAUDE: dict(zip(NAMES, (0, 0, 1_000_000, 1), strict=True))}
    lines = [
        result(totals, usage={}, session_id=f"s{n}", uuid="u", written_at=at(n)) for n in range(40)
    ]
    summary = json.loads(cli("summary", "--json", write(tmp_path / "log", lines)).stdout)
    assert summary["requests"]["without_prompt"] == 40
    usd = summary["input_usd"]
    assert usd["achievable"] == usd["actual"] == pytest.approx(40 * 3.75)


def test_a_headless_answer_that_has_not_stopped_has_no_output_count(tmp_path):
    (call,), _ = read_all(write(tmp_path / "log", [answer("m")]))
    assert not call.output_reported


@pytest.mark.parametrize(("fresh", "outputs"), [(18, [107, 307]), (19, None)])
def test_a_headless_runs_result_gives_its_answers_their_output(tmp_path, fresh, outputs):
    answers = [
        ANSWER | {"id": f"m{length}", "content": [{"type": "text", "text": "a" * length}]}
        for length in (99, 299)
    ]
    lines = [{"type": "assistant", "session_id": "s", "message": each} for each in answers]
    total = logs.claude_usage(fresh, 160, 20) | {"output_tokens": 414}
    lines.append({"type": "result", "session_id": "s", "usage": total})
    calls, _ = read_all(write(tmp_path / "log", lines))
    assert [call.usage.output for call in calls if call.output_reported] == (outputs or [])
