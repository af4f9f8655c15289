"""Agents' telemetry and sessions, tracing services, and providers' own exports."""

import csv
import gzip
import json
import sqlite3
from contextlib import closing

import duckdb
import pytest

from cacheshadow.options.agent_logs import every_agents_logs
from observer.errors import UserError
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.importers import ImportOptions, read_with_requests
from observer.importers.batches import BatchReader
from observer.model.observation import Kind
from observer.model.traffic import Window
from observer.store.memory import MemorySource
from tests.support import logs
from tests.support.logs import CLAUDE, at, counts, micros, otlp, read_all, span, write

CHAT = [{"role": "user", "content": "Name a river."}]
ASKED = {"model": CLAUDE, "messages": CHAT}
ANSWER = {"type": "message", "id": "m", "model": CLAUDE, "usage": logs.claude_usage(9, 80, 10)}
MILLISECONDS = micros(1) // 1000


def events(*each):
    records = [
        {"timeUnixNano": "0", "observedTimeUnixNano": str(micros(n) * 1000), "attributes": said}
        for n, said in enumerate(each, 1)
    ]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def claude_event(**more):
    said = {"event.name": "api_request", "model": CLAUDE, "session.id": "s", "output_tokens": 7}
    return said | {"input_tokens": 9, "cache_read_tokens": 80, "cache_creation_tokens": 10} | more


def generation(name, usage, **more):
    fields = {"id": name, "traceId": "t", "type": "GENERATION", "startTime": at(1), "model": CLAUDE}
    return fields | {"usageDetails": usage} | more


CODEX = {"event.name": "codex.sse_event", "model": "gpt-5", "auth_mode": "Chatgpt"}
CODEX |= {"input_token_count": "89", "cached_token_count": 80, "output_token_count": "7"}
OPENCODE = {"role": "assistant", "sessionID": "s", "modelID": CLAUDE}
OPENCODE["time"] = {"created": MILLISECONDS}
OPENCODE["tokens"] = {"input": 9, "output": 4, "reasoning": 3, "cache": {"read": 80, "write": 10}}
GEMINI = {"id": "a", "type": "gemini", "timestamp": at(1), "model": "gemini-2.5-pro"}
GEMINI["tokens"] = {"input": 89, "cached": 80, "output": 4, "thoughts": 3, "total": 96}
QWEN = {"promptTokenCount": 89, "cachedContentTokenCount": 80, "candidatesTokenCount": 7}
CLINE = {"tokensIn": 9, "tokensOut": 7, "cacheReads": 80, "cacheWrites": 10}
SMITH = {"input_tokens": 99, "output_tokens": 7}
SMITH["input_token_details"] = {"cache_read": 80, "cache_creation": 10}
RUN = {"id": "r", "run_type": "llm", "start_time": at(1), "inputs": ASKED}
BEDROCK = {"schemaType": "ModelInvocationLog", "timestamp": at(1), "modelId": "anthropic.claude"}
TAGS = {"gen_ai.request.model": CLAUDE, "gen_ai.usage.input_tokens": 89}
TAGS |= {"gen_ai.usage.cached_tokens": 80, "gen_ai.usage.output_tokens": 7}
JAEGER = {"spanID": "a", "startTime": micros(1), "duration": 5}
JAEGER["tags"] = [{"key": key, "value": value} for key, value in TAGS.items()]
APART = {"input": 9, "input_cache_read": 80, "input_cache_creation": 10, "output": 7, "total": 106}
WITHIN = {"input": 89, "cached_tokens": 80, "output": 7, "output_reasoning": 3, "total": 96}
COUNTS = {"inputTokenCount": 9, "cacheReadInputTokenCount": 80, "cacheWriteInputTokenCount": 10}
UNSEEN = BEDROCK | {"input": COUNTS, "output": {"outputTokenCount": 7}}
CLINE_TURN = {"id": "a", "role": "assistant", "ts": MILLISECONDS, "modelInfo": {"id": CLAUDE}}
CLINE_TURN["metrics"] = {"inputTokens": 99, "outputTokens": 7}
CLINE_TURN["metrics"] |= {"cacheReadTokens": 80, "cacheWriteTokens": 10}
PATCH = {"id": "r", "dotted_order": "r", "end_time": at(2), "outputs": {"usage_metadata": SMITH}}
THOUGHT = {"prompt_token_count": 89, "cached_content_token_count": 80}
THOUGHT |= {"candidates_token_count": 4, "thoughts_token_count": 3}
GENERATED = {"model": "gemini-2.5-pro", "output": {"usage_metadata": THOUGHT}}
GENERATED["input"] = {"contents": "Name a river.", "config": {"system_instruction": "Be brief."}}
LLM = {"model_name": CLAUDE, "input_messages": [{"message.role": "user", "message.content": "Hi"}]}
LLM["token_count"] = {"prompt": 89.0, "completion": 7.0, "prompt_details": {"cache_read": 80.0}}
PHOENIX = {"span_kind": "LLM", "start_time": at(1), "attributes": {"llm": LLM}}
PHOENIX["context"] = {"trace_id": "t", "span_id": "a"}
AGENT = PHOENIX | {"span_kind": "AGENT", "context": {"trace_id": "t", "span_id": "b"}}
ROW = {"span_kind": "LLM", "start_time": MILLISECONDS, "context.span_id": "a"}
ROW |= {f"attributes.llm.{key}": value for key, value in (LLM | {"tools": None}).items()}
BARE = {"span_id": "a", "start_time_unix_nano": micros(1) * 1000}
BARE["attributes"] = [
    {"key": key, "value": {"array_value": None, "some_value": value}} for key, value in TAGS.items()
]
STEP = {"type": "step_finish", "timestamp": MILLISECONDS, "sessionID": "s", "part": OPENCODE}
DUMPED = {"resource": {"_rawAttributes": [["service.name", "gemini-cli"]]}}
DUMPED |= {"instrumentationScope": {}, "_hrTime": [micros(1) // 10**6, 5]}
DUMPED["attributes"] = {"event.name": "gemini_cli.api_response", "input_token_count": 89}
DUMPED["attributes"] |= {"cached_content_token_count": 80, "output_token_count": 7}

# One call each, with 9 uncached tokens, 80 read and 7 out: its records, writes and prompt.
CALLS = {
    "claude event": ([events(claude_event())], 10, False),
    "codex event": ([events(CODEX)], 0, False),
    "headless": ([{"type": "assistant", "session_id": "s", "message": ANSWER}], 10, False),
    "jaeger": ([{"data": [{"spans": [JAEGER], "processes": {}}]}], 0, False),
    "tempo": ([{"batches": otlp(span(1, TAGS))["resourceSpans"]}], 0, False),
    "phoenix, a page": ([{"data": [AGENT, PHOENIX], "next_cursor": None}], 0, True),
    "phoenix, a table": ([ROW], 0, True),
    "phoenix, as OTLP": ([{"data": [BARE]}], 0, False),
    "gemini's outfile": ([DUMPED | {"startTime": [micros(1) // 10**6, 5]}, DUMPED], 0, False),
    "opencode run": ([STEP], 10, False),
    "opencode": ([{"info": {"time": {}}, "messages": [{"info": OPENCODE}]}], 10, False),
    "gemini": ([{"sessionId": "s", "projectHash": "h"}, GEMINI, GEMINI], 0, False),
    "qwen": ([{"sessionId": "s", "timestamp": at(1), "usageMetadata": QWEN}], 0, False),
    "cline": (
        [{"ts": MILLISECONDS, "type": "say", "say": "api_req_started", "text": json.dumps(CLINE)}],
        10,
        False,
    ),
    "cline session": ([{"sessionId": "s", "agent": "lead", "messages": [CLINE_TURN]}], 10, False),
    "langsmith, patched later": ([{"post": [RUN]}, {"patch": [PATCH]}], 10, True),
    "langsmith, patched first": ([{"patch": [PATCH]}, {"post": [RUN]}], 10, True),
    "langfuse, gemini": ([generation("a", {"input": 89, "output": 4}, **GENERATED)], 0, True),
    "langfuse, apart": ([{"observations": [generation("a", APART, input=CHAT)]}], 10, True),
    "langfuse, within": ([generation("a", WITHIN)], 0, False),
    "langfuse, nested": (
        [generation("a", APART, input=CHAT), generation("b", APART, parentObservationId="a")],
        10,
        True,
    ),
    "langsmith": (
        [{"post": [RUN], "patch": [{"id": "r", "outputs": {"usage_metadata": SMITH}}]}],
        10,
        True,
    ),
    "bedrock": (
        [BEDROCK | {"input": {"inputBodyJson": ASKED}, "output": {"outputBodyJson": ANSWER}}],
        10,
        True,
    ),
    "cloudwatch": ([{"events": [{"message": json.dumps(UNSEEN)}]}], 10, False),
    "batch": ([{"custom_id": "a", "result": {"message": ANSWER}}], 10, False),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_format_gives_the_providers_counts(tmp_path, name):
    records, written, has_prompt = CALLS[name]
    paths, losses = [write(tmp_path / "log", records)], []
    ((call, request),) = read_with_requests(
        paths, Fingerprinter(b"key"), ImportOptions(), losses.append
    )
    assert counts(call) == (9, 80, written, 7) and call.cache_reported
    assert (call.blocks[0].kind == Kind.TEXT) == bool(request) == has_prompt
    assert not any(loss.count for loss in losses)


def test_records_with_no_call_are_counted_by_name(tmp_path):
    tool = {"event.name": "tool_result"}
    calls, (passed,) = read_all(write(tmp_path / "log", [events(tool, claude_event(), tool)]))
    assert (len(calls), passed.reason, passed.records, passed.count) == (1, "tool_result", 2, 0)


def test_batches_continue_a_conversation_and_a_retry_gives_the_same_calls():
    reader = BatchReader(Fingerprinter(b"key"))
    later = events({}, claude_event(cache_read_tokens=90))
    (one,), (two,) = reader.read(events(claude_event())).calls, reader.read(later).calls
    assert two.follows == one.thread and reader.read(json.dumps(later).encode()).calls == [two]
    with pytest.raises(UserError):
        reader.read(gzip.compress(b"{}"))


def test_a_call_seen_by_a_capture_and_by_telemetry_counts_once_and_keeps_its_team(tmp_path):
    seen = logs.exchange(1) | {"response": ANSWER}
    told = events(claude_event(team="search", cost_usd=0.5), claude_event(output_tokens=8))
    calls, _ = read_all(write(tmp_path / "a", [seen]), write(tmp_path / "b", [told]))
    kept = MemorySource(calls).load(Window()).calls
    assert kept.origin.tolist() == ["exchange_jsonl", "otel:events"]
    assert (kept.team.tolist(), kept.logged_cost.tolist()) == (["search", ""], [500_000_000, 0])


def test_a_run_that_ends_in_another_file_has_its_usage(tmp_path):
    files = write(tmp_path / "a", [{"post": [RUN]}]), write(tmp_path / "b", [{"patch": [PATCH]}])
    (call,), _ = read_all(*files)
    assert counts(call) == (9, 80, 10, 7) and call.body_hash


def test_spans_of_two_libraries_in_separate_traces_and_batches_count_once():
    reader, calls = BatchReader(Fingerprinter(b"key")), []
    prompt = {"gen_ai.input.messages": json.dumps(CHAT)}
    for number, (library, more) in enumerate([("sdk", {}), ("tracer", prompt)], 1):
        batch = otlp(span(number, TAGS | {"gen_ai.response.id": "m"} | more))
        batch["resourceSpans"][0]["scopeSpans"][0]["scope"] = {"name": library}
        calls += reader.read(batch).calls
    kept = MemorySource(calls).load(Window()).calls
    assert len(calls) == 2 and kept.origin.tolist() == ["otel:tracer"]


@pytest.mark.parametrize("cut", [None, -9])
def test_claude_codes_bodies_give_its_event_a_prompt_unless_they_are_cut(cut):
    def body(kind, text):
        name = f"claude_code.api_{kind}_body"
        return {"event.name": name, "body": text, "request_body_id": "b", "request_id": "r"}

    reader = BatchReader(Fingerprinter(b"key"))
    assert not reader.read(events(body("request", json.dumps(ASKED)[:cut]))).calls
    ended = events(claude_event(request_id="r"), body("response", json.dumps(ANSWER)))
    calls = reader.read(ended).calls
    assert reader.read(ended).calls == calls
    kept = MemorySource(calls).load(Window()).calls
    assert kept.cache_read.tolist() == [80] and bool(kept.body_hash[0]) == (cut is None)


def test_a_traced_prompt_for_claude_is_the_request_that_was_sent(tmp_path):
    use = {"id": "c", "name": "find"}
    sent = ASKED | {"system": "Be brief.", "tools": [{"name": "find", "input_schema": {}}]}
    sent["messages"] = [
        *CHAT,
        {"role": "assistant", "content": [{"type": "tool_use", **use, "input": {"q": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "Po"}]},
    ]
    traced = [
        {"role": "system", "content": "Be brief."},
        *CHAT,
        {"role": "assistant", "parts": [{"type": "tool_call", **use, "arguments": {"q": 1}}]},
        {"role": "user", "parts": [{"type": "tool_call_response", "id": "c", "response": "Po"}]},
    ]
    tools = [{"type": "function", "name": "find", "parameters": "{}"}]
    described = {"gen_ai.input.messages": traced, "gen_ai.tool.definitions": tools}
    spans = [
        span(number, TAGS | {name: json.dumps(value) for name, value in said.items()})
        for number, said in enumerate([described, {"input.value": sent}], 1)
    ]
    seen = logs.exchange(1) | {"request": sent, "response": ANSWER}
    calls, _ = read_all(write(tmp_path / "a", [seen]), write(tmp_path / "b", [otlp(*spans)]))
    assert len(calls) == 3
    assert len({(call.api, *(block.hash for block in call.blocks)) for call in calls}) == 1


def test_batch_results_find_their_own_requests(tmp_path):
    for name in ("one", "two"):
        asked = {"model": CLAUDE, "messages": [{"role": "user", "content": name}]}
        write(tmp_path / f"{name}_requests", [{"custom_id": "a", "params": asked}])
    write(tmp_path / "two_results", CALLS["batch"][0])
    ((call, request),) = read_with_requests([tmp_path], Fingerprinter(b"k"), ImportOptions(), id)
    assert (call.service_tier, request.body["messages"][0]["content"]) == ("batch", "two")


def test_a_request_leaves_its_credentials_behind(tmp_path):
    (tmp_path / "har").write_bytes(logs.har([logs.har_entry(1, f"{logs.URL}?key=k&beta=true")]))
    ((_, request),) = read_with_requests([tmp_path], Fingerprinter(b"k"), ImportOptions(), id)
    assert (request.url, request.headers) == (f"{logs.URL}?beta=true", {})
    assert request.body == logs.exchange(1)["request"]


def test_litellms_spend_log_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "csv").write_text(
        "Spend\nrequest_id;startTime;model;prompt_tokens;spend;team_id;request_tags\n"
        'a;13.12.2026 08:00;gpt-5;1.200;0,25;search;"[""project:help""]"\n'
        "b;13.12.2026 08:01;gpt-5;many;0,5;search;\n"
    )
    (call,), (bad,) = read_all(tmp_path / "csv")
    assert (call.usage.input, call.logged_cost) == (1200, 250_000_000)
    assert (call.team, call.project) == ("search", "help") and bad.where.endswith("line 4")
    assert not (call.cache_reported or call.output_reported)


@pytest.mark.parametrize(("tokens", "is_reported"), [(1, False), (900, True)])
def test_an_output_count_far_below_the_answer_is_a_placeholder(tmp_path, tokens, is_reported):
    line = logs.claude_answer(1, "a", logs.claude_usage(output=tokens), cwd="/srv/shop")
    line["message"]["content"] = [{"type": "text", "text": "word " * 800}]
    (call,), _ = read_all(write(tmp_path / "log", [line]))
    assert (call.output_reported, call.project) == (is_reported, "shop")


def test_quota_windows_show_a_subscription_and_a_quick_subagent_is_no_copy(tmp_path):
    count = logs.codex_count(0.9, 2000, 2000, rate_limits={"primary": {"window_minutes": 300}})
    lines = [*logs.codex_start(source={"subagent": "review"}), count]
    (call,), _ = read_all(write(tmp_path / "log", lines))
    assert call.subscription


def test_every_agents_logs_are_found(tmp_path, monkeypatch):
    homes = "CLAUDE_CONFIG_DIR CODEX_HOME GEMINI_CLI_HOME QWEN_HOME CLINE_DIR"
    for variable in f"{homes} XDG_CONFIG_HOME XDG_DATA_HOME".split():
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / ".gemini/tmp/shop/chats/session.jsonl", CALLS["gemini"][0])
    write(tmp_path / ".qwen/projects/shop/chats/session.jsonl", CALLS["qwen"][0])
    write(tmp_path / ".cline/data/tasks/1/ui_messages.json", CALLS["cline"][0])
    (folder := tmp_path / ".local/share/opencode").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "opencode.db")) as db, db:
        db.execute("CREATE TABLE message (id, session_id, time_created, data)")
        db.execute("INSERT INTO message VALUES ('m', 's', 1, ?)", [json.dumps(OPENCODE)])
    calls, _ = read_all(*every_agents_logs())
    assert {call.origin for call in calls} == {"gemini_cli", "qwen_code", "cline", "opencode"}


@pytest.mark.parametrize(
    ("name", "tokens", "read"),
    [
        ("claude-code-event.jsonl", 16_510, 16_000),
        ("claude-code-span.jsonl", 16_510, 16_000),
        ("claude-stream-json.jsonl", 26_002, 12_000),
        ("codex-fast-subagent.jsonl", 8000, 6000),
        ("bedrock.jsonl", 8, 0),
        ("openinference.jsonl", 12, 0),
        ("polly-gzip.har", 1000, 0),
        ("cut-request.har", 1000, 0),
        ("qwen.jsonl", 9000, 8000),
    ],
)
def test_reported_cases(shared, name, tokens, read):
    (call,), losses = read_all(shared / "data/cases" / name)
    assert (call.usage.input, call.usage.cache_read, losses) == (tokens, read, [])
    assert call.body_hash or not name.startswith(("bedrock", "openinference"))


def test_a_count_that_is_no_number_is_unknown(tmp_path):
    spans = (
        span(1, {"gen_ai.usage.input_tokens": "n/a", "gen_ai.usage.cached_tokens": 80}),
        span(2, {"gen_ai.usage.output_tokens": "n/a"}),
    )
    (no_input, no_output), _ = read_all(write(tmp_path / "log", [otlp(*spans)]))
    assert no_input.usage is None and no_output.usage and not no_output.output_reported


@pytest.mark.parametrize("tokens", [0, 89])
def test_cline_gives_deepseeks_misses_as_writes(tmp_path, tokens):
    info = {"tokensIn": tokens, "tokensOut": 7, "cacheReads": 80, "cacheWrites": 9}
    line = {"ts": MILLISECONDS, "type": "say", "say": "api_req_started", "text": json.dumps(info)}
    line["modelInfo"] = {"providerId": "deepseek", "modelId": "deepseek-chat"}
    (call,), _ = read_all(write(tmp_path / "log", [line]))
    assert counts(call) == (9, 80, 0, 7)


def test_qwens_events_and_answers_count_once_in_whatever_files(tmp_path):
    def event(tokens, **more):
        said = {"event.name": "qwen-code.api_response", "input_token_count": tokens, "model": "q"}
        return {"type": "system", "systemPayload": {"uiEvent": said | more}}

    def answer(tokens, **more):
        return {"type": "assistant", "usageMetadata": {"promptTokenCount": tokens}} | more

    searching = event(500, subagent_name="search")
    files = {
        "chat": [answer(tokens, model="q") for tokens in (100, 100, 200)],
        "events": [event(100), event(100), event(30), searching, searching, event(0)],
        "subagent": [answer(500, agentId="search-1")] * 2,
    }
    for name, records in files.items():
        stamps = ({"sessionId": "s", "uuid": f"{name}{n}", "timestamp": at(n)} for n in range(9))
        write(tmp_path / name, map(dict.__or__, records, stamps, strict=False))
    kept = MemorySource(read_all(tmp_path)[0]).load(Window()).calls
    assert sorted(kept.input_uncached) == [30, 100, 100, 200, 500, 500]
    assert set(kept.model.tolist()) == {"q"}


def test_an_opencode_run_takes_its_model_from_the_session(tmp_path):
    write(tmp_path / "run", [STEP])
    write(tmp_path / "session", CALLS["opencode"][0])
    assert MemorySource(read_all(tmp_path)[0]).load(Window()).calls.model.tolist() == [CLAUDE]
    assert [call.model for call in read_all(tmp_path / "run", model="named")[0]] == ["named"]


@pytest.mark.parametrize(
    ("first", "agent"),
    [
        ({"type": "system", "session_id": "s", "qwen_code_version": "1"}, "Qwen Code"),
        ({"type": "init", "session_id": "s", "timestamp": at(1), "model": "m"}, "Gemini CLI"),
        ({"type": "thread.started", "thread_id": "t"}, "codex exec"),
    ],
)
def test_output_that_lacks_its_calls_is_refused_by_name(tmp_path, first, agent):
    with pytest.raises(UserError, match=f"output of {agent} lacks"):
        read_all(write(tmp_path / "log", [first, *CALLS["headless"][0]]))


def test_a_log_that_names_no_model_is_not_taken_for_a_server_of_ones_own(tmp_path, cli):
    said = cli("summary", write(tmp_path / "log", CALLS["cline"][0])).stdout
    assert "--model" in said and "computed" not in said


TRACED = ROW | {"start_time": at(1), "attributes.llm.token_count": None}
TRACED |= {"attributes.llm.token_count.prompt": 89.0, "attributes.llm.token_count.completion": 7.0}
TRACED["attributes.llm.token_count.prompt_details.cache_read"] = 80.0
GENERATION = generation("a", json.dumps(WITHIN), input=json.dumps(CHAT))


@pytest.mark.parametrize("name", ["spans.csv", "spans[1].parquet"])
@pytest.mark.parametrize("row", [TRACED, GENERATION], ids=["phoenix", "langfuse"])
def test_a_table_is_read_as_its_rows_would_be(tmp_path, cli, row, name):
    if name.endswith(".csv"):
        with (tmp_path / name).open("w") as file:
            csv.writer(file).writerows([row, row.values()])
    else:
        duckdb.read_json(write(tmp_path / "rows", [row])).write_parquet(str(tmp_path / name))
    (call,), _ = read_all(tmp_path / name)
    assert counts(call) == (9, 80, 0, 7) and call.blocks[0].kind == Kind.TEXT
    assert call.started_at == micros(1)
    assert json.loads(cli("summary", "--json", tmp_path / name).stdout)["requests"]["total"] == 1
