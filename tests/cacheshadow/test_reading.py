import json
import socket
import subprocess
import sys
import time

import pytest

from cacheshadow.options import cluster
from cacheshadow.options.reading import NoTraffic, Reading
from cacheshadow.options.window import window_of
from cacheshadow.output import file_feedback
from observer.errors import UserError
from observer.importers import Progress
from tests.support import logs
from tests.support.logs import exchange, micros, write


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "log", map(exchange, range(5)))


@pytest.fixture
def summary(cli):
    return lambda *args: json.loads(cli("summary", "--json", *args).stdout)


def test_given_files_nothing_is_stored_or_created(summary, log, home):
    assert summary(log)["requests"]["total"] == 5
    assert not home.exists()


def test_given_files_the_store_is_left_out(cli, summary, log, tmp_path):
    cli("import", log)
    assert summary(write(tmp_path / "other", [exchange(9)]))["requests"]["total"] == 1


def test_the_window_includes_its_start_and_not_its_end(summary, log):
    found = summary(log, "--since", "2026-12-01T09:00:01+01:00", "--until", "2026-12-01 08:00:03")
    assert found["tokens"]["input_uncached"] == 101 + 102


@pytest.mark.parametrize("written", ["2026-12-01", "2026-12", "1 Dec 2026", "2026-12-01T01:00+01"])
def test_a_date_is_its_start_in_utc(written):
    assert window_of(written, None).since == micros(-8 * 3600)


@pytest.mark.parametrize(
    ("written", "hours"), [("24h", 24), ("7D", 168), ("90 min", 1.5), ("2 weeks ago", 336)]
)
def test_a_span_counts_back_from_now(written, hours):
    before = time.time()
    since = window_of(written, None).since / 1e6
    assert before - 0.001 <= since + hours * 3600 <= time.time()


@pytest.mark.parametrize(
    ("since", "until", "words"),
    [("01/02/2026", None, "in doubt"), (None, "7", "--until '7'"), ("1d", "2d", "later than")],
)
def test_a_window_in_doubt_is_refused(since, until, words):
    with pytest.raises(UserError, match=words):
        window_of(since, until)


def test_an_empty_store_or_window_says_what_to_do(log):
    with pytest.raises(NoTraffic, match="cacheshadow run"):
        Reading().analyse()
    with pytest.raises(NoTraffic, match="from 2026-12-01T08:00:00Z to 2026-12-01T08:00:04Z"):
        Reading([log], since="2026-12-02").analyse()


def test_model_is_not_mistaken_for_a_filter(log, capsys):
    with pytest.raises(UserError, match="--by model"):
        Reading(model="gpt-5").source()
    Reading([log], model="gpt-5").source()
    assert "changed nothing" in capsys.readouterr().err


def test_model_names_that_of_an_opencode_run_without_a_warning(tmp_path, capsys):
    step = {"type": "step_finish", "timestamp": 1_800_000_000_000, "sessionID": "s"}
    step["part"] = {"id": "p", "tokens": {"input": 90, "output": 7}}
    (run := tmp_path / "run.jsonl").write_text(json.dumps(step))
    reading = Reading([run], model="gpt-5")
    assert reading.source().load(reading.window).calls.model.tolist() == ["gpt-5"]
    assert not capsys.readouterr().err


def test_a_shipment_is_read_like_a_file_but_not_beside_one(cli, log, tmp_path):
    cli("import", log)
    cli("ship", tmp_path / "shipped")
    assert Reading([tmp_path / "shipped"]).analyse().projection.requests.total == 5
    with pytest.raises(UserError, match="apart"):
        Reading([log, tmp_path / "shipped"]).source()


def test_a_cluster_gives_the_same_answer(log):
    from distributed import LocalCluster

    local = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp://"}
    with LocalCluster(processes=False, **local) as workers:
        there = Reading([log], scheduler=workers.scheduler_address).analyse().projection
    assert there.input_usd == Reading([log]).analyse().projection.input_usd


def test_a_missing_scheduler_or_dask_gets_a_clear_line(log, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        reading = Reading([log], scheduler=f"tcp://127.0.0.1:{not_listening.getsockname()[1]}")
        with pytest.raises(UserError, match="No Dask scheduler answers"):
            reading.analyse()
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(UserError, match=r"cacheshadow\[dask\]"):
        reading.analyse()


def test_progress_is_silent_at_first_and_then_shown(capsys, monkeypatch):
    progress = Progress(bytes_total=700_000_000, bytes_read=175_000_000, calls=2500)
    file_feedback.ProgressLine()(progress)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(file_feedback, "LOG_SECONDS", 0)
    file_feedback.ProgressLine()(progress)
    assert capsys.readouterr().err == "Reading: 2,500 calls, 25% of 700 MB\n"


def test_a_log_without_bodies_still_gives_ttl_advice(summary, tmp_path):
    lines = [
        logs.claude_answer(600 * turn, turn, logs.claude_usage(write=20_000 + 500 * turn))
        for turn in range(30)
    ]
    found = summary(write(tmp_path / "session", lines))
    assert found["rdr"]["actual"] == pytest.approx(1.25, abs=0.01)
    assert found["rdr"]["markers_only"] < 0.3
    assert found["findings"][0]["cause"] == "expired"


@pytest.mark.parametrize("trace", ["mooncake-conversation", "claude-code"])
def test_reuse_on_the_public_traces(summary, shared, trace):
    name = f"blocks/{trace}.jsonl.gz"
    known = json.loads((shared / "data/traces/reference.json").read_text())[name]
    found = summary(shared / "data/traces" / name)
    assert found["requests"]["unpriced"] == found["requests"]["total"] == known["requests"]
    for ours, theirs in (("5m", "5min"), ("1h", "1h"), ("unlimited", "infinite")):
        expected = known["ttl"][theirs]["token_weighted"]
        assert found["reuse"][ours] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("log_name", ["claude-code-2.0", "codex-0.66"])
def test_totals_of_the_public_agent_logs(summary, shared, log_name):
    name = f"native/{log_name}.jsonl"
    known = json.loads((shared / "data/traces/reference.json").read_text())[name]
    found = summary(shared / "data/traces" / name)
    assert found["requests"]["total"] == known["calls"]
    for kind in ("input_uncached", "cache_read", "cache_write"):
        assert found["tokens"][kind] == known[kind]
    # One of Claude's answers, some 500 characters long, is logged as one token.
    placeholder = 1 if log_name.startswith("claude") else 0
    assert found["tokens"]["output"] == known["output"] - placeholder


def test_an_offered_command_reads_the_same_traffic():
    reading = Reading(["my calls.har"], since="7d", codex=True)
    assert reading.command_line("tui") == "cacheshadow tui 'my calls.har' --codex --since 7d"


def test_a_users_own_packages_do_not_shadow_ours(log, tmp_path):
    (tmp_path / "observer").mkdir()
    (tmp_path / "observer" / "__init__.py").write_text("raise SystemExit('shadowed')")
    command = [sys.executable, "-m", "cacheshadow", "summary", log]
    assert "5 requests" in subprocess.check_output(command, cwd=tmp_path, text=True)


def test_a_suggested_command_keeps_a_discount_of_zero():
    assert Reading(discount=0).command_line("findings") == "cacheshadow findings --discount 0"
