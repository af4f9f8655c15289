import json
import signal
import subprocess
import sys
import threading
import time

import pytest

from tests.support.sidecar import every_upstream, plain_environment, stored
from tests.support.trial import StandIn, clock_requests, write_log
from tests.support.upstream import Upstream

KEYS = {"ANTHROPIC_API_KEY": "made-up-claude-key", "OPENAI_API_KEY": "made-up-gpt-key"}
QUICK = ("--pause", 0, "--sample", 8)


@pytest.fixture
def upstream():
    with Upstream(StandIn()) as server:
        yield server


@pytest.fixture
def env(home, upstream):
    return plain_environment(home, **KEYS, CACHESHADOW_UPSTREAMS=every_upstream(upstream.url))


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "calls.jsonl", clock_requests())


@pytest.fixture
def trial(cli, env):
    def run(*args, budget=5, **options):
        done = cli(
            "trial", "--budget", budget, "--yes", "--json", *QUICK, *args, env=env, **options
        )
        assert not any(key in done.stdout + done.stderr for key in KEYS.values())
        return json.loads(done.stdout) if done.stdout else done.stderr

    return run


def sonnet_bill(answers):
    rates = {"input_tokens": 3, "cache_read_input_tokens": 0.3, "output_tokens": 15}
    rates["cache_creation_input_tokens"] = 3.75
    return sum(it["usage"][name] * rate for it in answers for name, rate in rates.items()) / 1e6


def refusing(when, status, message="no", headers=()):
    def interfere(number, request, wire):
        if when(number, request):
            wire.answer({"error": {"message": message}}, status, headers)
            return True
        return False

    return StandIn(interfere)


@pytest.mark.parametrize("api", ["claude", "chat", "responses"])
def test_the_billed_rates_are_the_projected_ones(api, trial, upstream, tmp_path, home):
    result = trial(write_log(tmp_path / "log.jsonl", clock_requests(api, stream=True), api))
    assert result["edited"]["rdr"] < 0.3 < 0.99 < result["as_sent"]["rdr"]
    for arm in (result["as_sent"], result["edited"]):
        assert arm["requests"] == 8
        assert arm["rdr"] == pytest.approx(arm["projected_rdr"], abs=0.02)
    for request in upstream.requests:
        body = request.json()
        assert max(value for name, value in body.items() if name.startswith("max_")) <= 16
        assert not (body.get("stream") or body.get("store") or body.get("n"))
        sent = [key for key in KEYS.values() if key.encode() in request.head]
        assert sent == [KEYS["ANTHROPIC_API_KEY" if api == "claude" else "OPENAI_API_KEY"]]
    assert stored(home).label.tolist() == ["overhead"] * 16


def test_the_clock_in_its_own_calls_is_no_finding(trial, tmp_path, cli, env):
    now = f"{time.time():.0f}"
    requests = (it | {"system": f"{now} {it['system']}"} for it in clock_requests("claude"))
    trial(write_log(tmp_path / "log.jsonl", requests))
    assert json.loads(cli("summary", "--json", env=env).stdout)["findings"] == []


def test_its_own_reads_are_no_test_of_the_replay(trial, log, cli, env):
    trial(log)
    summary = json.loads(cli("summary", "--json", env=env).stdout)
    assert summary["tokens"]["cache_read"] > 0
    assert summary["fidelity"]["reported_cache_read"] == 0


def test_each_trial_starts_cold_and_reports_what_it_spent(trial, log, upstream, cli, env):
    first, second = trial(log), trial(log)
    assert first["edited"] == pytest.approx(second["edited"])
    bill = sonnet_bill(upstream.respond.answers)
    in_store = json.loads(cli("summary", "--json", env=env).stdout)
    assert in_store["input_usd"]["actual"] + in_store["output_usd"] == pytest.approx(bill)
    assert in_store["input_usd"]["achievable"] == pytest.approx(in_store["input_usd"]["actual"])
    assert not in_store["findings"]
    assert (in_store["findings"], in_store["buckets_usd"]["unrealized"]) == ([], 0)
    assert first["spent_usd"] + second["spent_usd"] == pytest.approx(bill)


def test_an_edit_that_fails_to_pay_leaves_no_saving_in_the_store(trial, log, upstream, cli, env):
    upstream.respond = lambda request, wire: StandIn()(request, wire)  # nothing is ever read
    assert trial(log, "--sample", 20)["edited"]["rdr"] > 1.2
    in_store = json.loads(cli("summary", "--json", env=env).stdout)
    assert in_store["buckets_usd"]["unrealized"] == 0
    assert "counted" not in [finding["status"] for finding in in_store["findings"]]


@pytest.mark.parametrize("typed", ["", "n\n"])
def test_nothing_is_sent_without_a_yes(typed, cli, env, log, upstream):
    done = cli("trial", log, "--budget", "$2", env=env, input=typed, status=1)
    assert "never more than $2.00" in " ".join(done.stderr.split())
    assert upstream.url in done.stderr
    assert not upstream.requests


def test_a_yes_gives_the_table(cli, env, log):
    done = cli("trial", log, "--budget", 2, *QUICK, env=env, input="y\n")
    assert "The provider billed 100% of list as sent, and 2" in done.stdout
    assert "Projected" in done.stdout


def test_a_budget_under_one_worst_case_sends_nothing(trial, log, upstream):
    assert "more than --budget" in trial(log, budget=0.05, status=1)
    assert not upstream.requests


def test_the_budget_holds_where_every_byte_is_a_token(trial, log, upstream):
    upstream.respond = StandIn(tokens=lambda text: len(text.encode()))
    result = trial(log, budget=0.3)
    assert 0 < result["spent_usd"] == pytest.approx(sonnet_bill(upstream.respond.answers))
    assert result["spent_usd"] <= 0.3
    assert result["as_sent"]["requests"] == result["edited"]["requests"] < 8
    assert result["skipped"] == {
        "that the budget has no room for": 8 - result["edited"]["requests"]
    }


def test_a_lost_answer_is_not_asked_for_again_and_counts_at_its_worst(trial, log, upstream):
    upstream.respond = StandIn(lambda number, request, wire: wire.close() or True)
    result = trial(log, budget=0.3, status=1)
    assert len(upstream.requests) == len({it.body for it in upstream.requests}) == 2
    assert result["spent_usd"] == 0 < result["unconfirmed_usd"] <= 0.3


def test_a_rate_limit_is_waited_out(trial, log, upstream):
    upstream.respond = refusing(lambda n, _: n in (3, 4), 429, headers={"retry-after": "0"})
    result = trial(log)
    assert (result["edited"]["requests"], len(upstream.requests)) == (8, 18)
    assert result["unconfirmed_usd"] == 0


@pytest.mark.parametrize(
    ("status", "headers", "sent"),
    [(429, {"retry-after": "0"}, 5), (429, {"retry-after": "900"}, 1), (401, {}, 1)],
)
def test_it_stops_where_going_on_is_no_use(status, headers, sent, trial, log, upstream):
    upstream.respond = refusing(lambda *_: True, status, f"No {KEYS['ANTHROPIC_API_KEY']}", headers)
    result = trial(log, status=1)
    assert f"status {status}" in result["stopped"]
    assert (len(upstream.requests), result["spent_usd"]) == (sent, 0)


def test_a_refused_edit_is_reported_and_its_twin_left_out(trial, log, upstream):
    upstream.respond = refusing(lambda n, _: n == 6, 400, "too many markers")
    result = trial(log)
    assert (result["as_sent"]["requests"], result["edited"]["failed"]) == (7, 1)
    assert "(edited): status 400, too many markers" in result["notes"][0]
    assert result["spent_usd"] == pytest.approx(sonnet_bill(upstream.respond.answers))


def test_a_redirect_is_not_followed(trial, log, upstream):
    with Upstream(StandIn()) as elsewhere:
        upstream.respond = refusing(lambda *_: True, 307, headers={"location": elsewhere.url})
        assert "status 307" in trial(log, status=1)["stopped"]
    assert not elsewhere.connections


def test_a_log_cannot_choose_where_a_key_goes(cli, home, tmp_path, upstream):
    with Upstream(StandIn()) as logged:
        log = write_log(tmp_path / "log.jsonl", clock_requests(), url=f"{logged.url}/v1/messages")
        env = plain_environment(home, **KEYS, CACHESHADOW_UPSTREAMS=every_upstream(upstream.url))
        command = ("trial", log, "--budget", 5, "--yes", *QUICK)
        assert "add --upstream" in cli(*command, env=env, status=1).stderr
        assert not logged.connections
        cli(*command, "--upstream", f"mine={logged.url}", env=env | {"MINE_API_KEY": "its-own-key"})
    assert {it.headers["x-api-key"] for it in logged.requests} == {"its-own-key"}
    assert not upstream.connections


def test_calls_that_cannot_be_sent_are_counted(trial, tmp_path, upstream):
    requests = list(clock_requests())
    requests[1]["mcp_servers"] = [{"type": "url", "name": "mail", "url": upstream.url}]
    result = trial(write_log(tmp_path / "log.jsonl", requests))
    assert result["skipped"] == {"with `mcp_servers`, which may have a side effect or a fee": 1}
    assert not any(b"mcp_servers" in request.body for request in upstream.requests)


def test_healthy_traffic_has_nothing_to_try(trial, tmp_path, upstream):
    log = write_log(tmp_path / "log.jsonl", clock_requests(lines=3))
    assert "no edit to try" in trial(log, status=1)
    assert not upstream.requests


def test_answers_are_compared_with_a_control(trial, log, upstream):
    def otherwise_when_edited(number, request, wire):
        name = "refund" if b"cache_control" in request.body and number < 7 else "search"
        use = {"type": "tool_use", "id": f"call_{number}", "name": name, "input": {"q": 1}}
        usage = {"input_tokens": 9, "cache_read_input_tokens": 0, "output_tokens": 9}
        wire.answer({"model": "claude-sonnet-4-5", "content": [use], "usage": usage})
        return True

    upstream.respond = StandIn(otherwise_when_edited)
    agreement = trial(log, "--answers")["agreement"]
    assert (agreement["edited"]["same_tools"], agreement["control"]["same_arguments"]) == (6, 8)
    assert {it.json()["max_tokens"] for it in upstream.requests} == {900}
    assert len({it.body for it in upstream.requests}) == 24


def test_an_interrupt_still_reports_what_was_spent(env, log, upstream, home):
    waiting, ended = threading.Event(), threading.Event()
    upstream.respond = StandIn(lambda n, *_: n == 3 and (waiting.set() or ended.wait(60)))
    command = [sys.executable, "-P", "-m", "cacheshadow", "trial", log, "--budget=5", "--yes"]
    with subprocess.Popen(
        [*command, "--json", "--pause=0"],
        env=env,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert waiting.wait(60)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    ended.set()
    assert (process.returncode, result["edited"]["requests"]) == (130, 1)
    assert result["unconfirmed_usd"] > 0
    assert len(stored(home)) == 2


APP = """
import json, sys, anthropic
client = anthropic.Anthropic(api_key="the-apps-own-key")
for request in json.load(sys.stdin):
    print(client.messages.create(**request).id)
"""


@pytest.mark.parametrize("mode", [(), ("--base-urls",)])
def test_a_commands_calls_are_tried_and_never_reach_the_disk(mode, trial, env, upstream, tmp_path):
    requests = list(clock_requests())
    env |= {"TMPDIR": str(tmp_path), "CACHESHADOW_KEEP_TEXT": "1"}
    result = trial(*mode, "--", sys.executable, "-c", APP, input=json.dumps(requests))
    assert result["edited"]["rdr"] == pytest.approx(result["edited"]["projected_rdr"], abs=0.02)
    assert result["edited"]["rdr"] < 0.3
    assert [b"the-apps-own-key" in it.head for it in upstream.requests] == [True] * 40
    line = requests[0]["system"].splitlines()[5].encode()
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert line not in file.read_bytes()
        assert b"the-apps-own-key" not in file.read_bytes()
