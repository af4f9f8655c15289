"""The commands, the HTTP API and MCP give the same answers."""

import json

import pytest

from tests.support.service import mcp_client
from tests.support.sidecar import plain_environment

LAST_DAY = "2026-12-02"
# claude-sonnet-4-5, a million tokens: $3 input, $3.75 written, $0.30 read, $15 output.
RECEIPTS = {
    "msg_creation": {"list": 0.01212, "actual": 0.01512, "output": 0.0015},
    "msg_read": {"list": 0.01212, "actual": 0.00132, "output": 0.0015},
}
VECTORS = [
    ("summary", {"since": LAST_DAY}, "requests.total", 2),
    ("summary", {"since": LAST_DAY}, "tokens.cache_read", 4000),
    ("summary", {"since": LAST_DAY}, "input_usd.list", 0.02424),
    ("summary", {"since": LAST_DAY}, "input_usd.actual", 0.01644),
    ("summary", {"since": LAST_DAY}, "output_usd", 0.003),
    ("summary", {"since": LAST_DAY}, "buckets_usd.optimization", 0.0078),
    ("summary", {"since": LAST_DAY}, "monthly_usd", None),
    ("summary", {}, "requests.total", 12 * 9 + 12 + 5 + 2),
    ("summary", {}, "requests.unpriced", 1),
    ("summary", {}, "requests.unmeasured", 1),
    ("findings", {}, "findings.0.status", "counted"),
    ("levers", {"since": LAST_DAY}, "levers.prompt_caching.realized_usd", 0.0078),
]


def dig(document, path):
    for step in path.split("."):
        document = document[int(step) if step.isdigit() else step]
    return document


@pytest.fixture
def command(cli, filled):
    """In the servers' environment: a shell's BLAS settings can change an interval's last bit."""
    printed = {}

    def ask(*words, **options):
        line = (*words, *(f"--{name}={value}" for name, value in options.items()))
        if line not in printed:
            printed[line] = cli(*line, env=plain_environment(filled)).stdout
        return printed[line]

    return ask


async def test_all_three_agree_with_the_vectors_and_each_other(command, api, filled):
    async with mcp_client(filled) as client:

        async def tool(name, **arguments):
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result.content
            assert json.loads(result.content[0].text) == result.structured_content
            return result.structured_content

        for name, asked, path, expected in VECTORS:
            printed = json.loads(command(name, "--json", **asked))
            served = api.get(f"/v1/{name}", **asked, **{"every": True} if name == "levers" else {})
            assert {key: served.json()[key] for key in printed} == printed
            for answer in (printed, served.json(), await tool(name, **asked)):
                assert dig(answer, path) == pytest.approx(expected), (name, path)

        findings = json.loads(command("findings", "--json"))["findings"]
        paged, offset = [], 0
        while offset is not None:
            page = await tool("findings", offset=offset, limit=2)
            paged, offset = paged + page["findings"], page["next_offset"]
        assert len(findings) > 2
        for ours, theirs in zip(paged, findings, strict=True):
            assert (ours.get("edits", []), ours["cause"]) == (theirs["edits"], theirs["cause"])
            assert ours["saving_usd"] == pytest.approx(theirs["saving_usd"])

        rows = list(map(json.loads, command("receipts").splitlines()))
        served = api.get("/v1/receipts", order="asc", limit=1000).json()["receipts"]
        assert [{key: row[key] for key in served[0]} for row in rows] == served
        brief = await tool("receipts", filter=f"day={LAST_DAY}", order="asc")
        assert [row["id"] for row in brief["receipts"]] == list(RECEIPTS)
        for (name, usd), short in zip(RECEIPTS.items(), brief["receipts"], strict=True):
            (row,) = (row for row in served if row["id"] == name)
            found = api.get(f"/v1/receipts/{name}").json()
            assert {key: found[key] for key in row} == row
            assert (short["list_usd"], short["actual_usd"]) == (usd["list"], usd["actual"])
            for answer in (row, await tool("receipt", id=name)):
                prices = answer["input_usd"] | {"output": answer["output_usd"]}
                assert {key: prices[key] for key in usd} == pytest.approx(usd)


def test_breakdowns_and_the_report_are_the_commands(command, api, tmp_path):
    printed = json.loads(command("summary", "--json", "--by=session", "--by=day"))
    assert api.get("/v1/summary", by=["session", "day"]).json() == printed
    command("report", f"--output={tmp_path}/r.html", f"--output={tmp_path}/r.json", subscription=9)
    assert api.get("/v1/report", subscription=9).text == (tmp_path / "r.html").read_text()
    written = json.loads((tmp_path / "r.json").read_text())
    assert api.get("/v1/report", format="json", subscription=9).json() == written
