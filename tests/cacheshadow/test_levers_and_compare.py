"""`levers`, `compare` and the report's section on levers, as a user runs them."""

import json

import openpyxl
import pytest
from pytest import approx

from tests.projections.levers.test_feed_levers import RUNTIME, SEARCHES
from tests.support.logs import at, claude_usage, write
from tests.support.priced import SONNET

SECRET = "=<script>\x1b[2Jsecret"


@pytest.fixture
def log(tmp_path):
    """Five requests, each sent twice, at $0.045 each; the last four are labelled "new"."""
    records = [
        {
            "sent_at": at(10 * n),
            "label": "new" if n >= 6 else SECRET,
            "request": {
                "model": SONNET,
                "temperature": 0,
                "messages": [{"role": "user", "content": f"Question {n // 2}"}],
            },
            "response": {"type": "message", "usage": claude_usage(10_000, output=1000)},
        }
        for n in range(10)
    ]
    return write(tmp_path / "calls.jsonl", records)


def test_levers_as_json_and_as_text(cli, log, tmp_path):
    (searches := tmp_path / "searches.csv").write_text(SEARCHES)
    args = ("levers", log, "--can-wait", "new", "--searches", searches)
    found = json.loads(cli(*args, "--json").stdout)
    assert found["schema_version"] == 1
    assert found["levers"]["exact_cache"]["saving_usd"] == approx(0.225)
    assert found["levers"]["own_runtime"]["status"] == "no_data"
    assert found["headline"]["projected_usd"] == approx(0.225 + 0.045)
    assert found["headline"]["realized_usd"] == approx(428_000 * 3e-6)
    text = cli(*args).stdout
    assert "Realized: $1.28. Projected: a further $0.27, 60% of the bill." in text
    assert "secret" in text
    assert "\x1b" not in text


def test_feeds_need_no_traffic(cli, tmp_path):
    args = []
    for name, text in RUNTIME.items():
        (tmp_path / name).write_text(text)
        args += [f"--{name.replace('_', '-')}", tmp_path / name]
    assert "Realized: $2.55" in cli("levers", *args).stdout
    assert "No traffic yet" in cli("levers", status=1).stderr
    assert "absent.csv" in cli("levers", "--runs", tmp_path / "absent.csv", status=1).stderr


def test_every_format_of_the_report_has_the_levers_and_can_hide_names(cli, log, tmp_path):
    paths = {kind: tmp_path / f"report.{kind}" for kind in ("html", "md", "json", "xlsx")}
    outputs = [part for path in paths.values() for part in ("-o", path)]
    names = ("--can-wait", "secret-typo", "--cheaper-model", "secret-model")
    cli("report", log, *outputs, *names, "--anonymize")
    texts = {kind: paths[kind].read_text() for kind in ("html", "md", "json")}
    cells = [cell for row in openpyxl.load_workbook(paths["xlsx"])["Levers"].values for cell in row]
    assert "secret" not in "".join(texts.values()) + str(cells)
    levers = json.loads(texts["json"])["levers"]
    assert levers["headline"]["projected_usd"] == approx(0.225)
    assert "retrieval" not in levers["levers"]
    assert approx(0.225) in cells
    assert all("50% of the bill" in texts[kind] for kind in ("html", "md"))


def test_compare_by_time_and_by_label(cli, log):
    found = json.loads(cli("compare", log, "--at", at(60), "--json").stdout)
    assert (found["before"]["requests"], found["after"]["requests"]) == (6, 4)
    assert (found["schema_version"], found["saving_usd"]) == (1, approx(0))
    text = cli("compare", log, "--labels", SECRET, "new").stdout
    assert "doesn't measure the quality of answers" in text
    assert "\x1b" not in text
    assert "--at WHEN or --labels" in cli("compare", log, status=2).stderr
    assert "two files" in cli("compare", log, log, "--agents", status=2).stderr
    assert cli("compare", log, log).stdout.startswith("The bill did not change")
