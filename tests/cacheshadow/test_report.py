"""`report` and `receipts`, as commands."""

import csv
import html
import json
import re
import resource
import subprocess
import sys
from io import BytesIO

import openpyxl
import pytest
from msgspec.structs import replace

from cacheshadow.options.reading import Reading
from observer.errors import UserError
from projections.analysis import Analysis
from projections.report.arithmetic import arithmetic_lines
from projections.report.receipt_columns import FIELDS, NAMES, flat_rows
from projections.report.receipt_files import write_xlsx
from projections.words import usd
from tests.support.report_traffic import analysis_of, entry, mixed, saved, steady


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    usage = {"input_tokens": 9, "output_tokens": 9, "server_tool_use": {"web_search_requests": 30}}
    usage |= {"cache_creation_input_tokens": 9000}
    usage |= {"cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 9000}}
    entries = [*mixed(), entry("searching", 10, {}, usage=usage)]
    return saved(tmp_path_factory.mktemp("traffic") / "mixed", entries)


def table_rows(path):
    """Each table row of a report, by its first cell."""
    if path.suffix == ".xlsx":
        rows = [
            row for sheet in openpyxl.load_workbook(path, data_only=True) for row in sheet.values
        ]
    elif path.suffix == ".md":
        rows = [line.strip("| ").split(" | ") for line in path.read_text().splitlines()]
    else:
        lines = re.findall(r"<tr>(.*?)</tr>", path.read_text(), re.DOTALL)
        rows = [list(map(html.unescape, re.findall(r">([^<]*)</t[hd]>", it))) for it in lines]
    return [[figure(cell) for cell in row] for row in rows if row]


def figure(cell):
    if not isinstance(cell, str):
        return cell
    plain = re.sub(r"[*$,]", "", cell)
    return float(plain) if re.fullmatch(r"-?[\d.]+", plain) else cell.strip("*")


def test_every_output_has_the_same_totals(cli, traffic, tmp_path):
    reports = [tmp_path / f"report.{kind}" for kind in ("html", "md", "xlsx", "json")]
    assert cli("report", traffic, *(f"-o{path}" for path in reports)).stdout == ""
    for kind in ("csv", "xlsx"):
        cli("receipts", traffic, "-o", tmp_path / f"receipts.{kind}")
    summary = json.loads(cli("summary", traffic, "--json").stdout)
    money = summary["input_usd"] | summary["buckets_usd"] | {"output": summary["output_usd"]}
    money["fees"] = summary["fees_usd"]
    bill = money["actual"] + money["output"] + money["fees"]
    month, saving = summary["monthly"]["bill_usd"], summary["monthly_usd"]
    assert money["fees"] == pytest.approx(0.3)
    assert saving / month == pytest.approx(
        min(money["unrealized"], summary["cross_checked_usd"]) / bill
    )
    tokens, count = summary["tokens"], summary["requests"]["total"]
    assert len({round(money[name], 2) for name in ("list", "actual", "achievable", "output")}) == 4

    terminal = cli("summary", traffic).stdout
    for name in ("list", "actual", "output", "fees", "unrealized"):
        assert usd(money[name]) in terminal

    report = json.loads(reports.pop().read_text())
    assert {key: report[key] for key in summary} | {"breakdowns": {}} == summary
    assert report["levers"]["combined"]["bill_usd"] == pytest.approx(bill)

    page_one = reports[1].read_text().split("\n## ")[1]
    assert f"list prices: {usd(bill)}." in page_one
    actions = re.findall(r"^\d\. .*\*\*\$([\d.]+)\*\*", page_one, re.MULTILINE)
    assert sum(map(float, actions)) == pytest.approx(saving, abs=0.02)

    for path in reports:
        rows, cent = table_rows(path), 1e-9 if path.suffix == ".xlsx" else 0.005
        for name, amount in summary["input_usd"].items():
            title = name.replace("_", " ").capitalize()
            assert next(row[1] for row in rows if row[0] == title) == pytest.approx(
                amount, abs=cent
            )
        caching = next(row for row in rows if row[0] == "Prompt caching")
        assert caching[1:3] == pytest.approx(
            [money["list"] - money["actual"], money["unrealized"]], abs=cent
        )
        if path.suffix == ".html":  # which draws the table
            assert f"Now: {usd(month)}" in path.read_text()
            assert f"With every change: {usd(month - saving)}" in path.read_text()
        else:
            bars = [row[3] for row in rows if row[0] in ("Now", "With every change")]
            assert bars == pytest.approx([month, month - saving], abs=cent)
        totals = [row[1:] for row in rows if row[0] == "Total"]
        parts = [money["actual"], money["output"], money["fees"], bill]
        breakdown, long = [count, money["list"], *parts], tokens["cache_write_1h"]
        invoice = [tokens["input_uncached"], tokens["cache_read"], tokens["cache_write"] - long]
        invoice += [long, tokens["output"], *parts]
        assert (
            sum(row[: len(breakdown)] == pytest.approx(breakdown, abs=cent) for row in totals) >= 4
        ), path
        assert (
            sum(row[: len(invoice)] == pytest.approx(invoice, abs=cent) for row in totals) == 2
        ), path
        assert any(row[3:4] == pytest.approx([bill], abs=cent) for row in totals)
        assert any(row[2:3] == pytest.approx([money["unrealized"]], abs=cent) for row in totals)

    header, *cells = openpyxl.load_workbook(tmp_path / "receipts.xlsx")["Receipts"].values
    lines = [json.loads(line) for line in cli("receipts", traffic).stdout.splitlines()]
    exports = [
        list(csv.DictReader((tmp_path / "receipts.csv").read_text().splitlines())),
        [dict(zip(header, row, strict=True)) for row in cells],
        [
            line
            | (line["tokens"] or {})
            | {
                f"{k}_usd": v
                for key in ("input_usd", "buckets_usd")
                for k, v in (line[key] or {}).items()
            }
            for line in lines
        ],
    ]
    for rows in exports:
        assert len(rows) == count
        billed = [row for row in rows if str(row["subscription"]) == "False"]
        for name, amount in money.items():
            total = sum(float(row.get(f"{name}_usd") or 0) for row in billed)
            assert total == pytest.approx(amount, abs=1e-8), name
        for name, amount in tokens.items():
            assert sum(int(row.get(name) or 0) for row in rows) == amount, name


def test_a_workbooks_formulas_give_the_values_that_it_shows(cli, traffic, tmp_path):
    cli("report", traffic, "-o", path := tmp_path / "report.xlsx")
    book, values = openpyxl.load_workbook(path), openpyxl.load_workbook(path, data_only=True)

    def worked_out(formula, sheet):
        def summed(found):
            cells = (
                cell.value for row in sheet[f"{found[1]}:{found[2] or found[1]}"] for cell in row
            )
            return repr(sum(it for it in cells if isinstance(it, int | float)))

        return eval(
            re.sub(r"([A-Z]\d+)(?::([A-Z]\d+))?", summed, formula[1:])
            .replace("SUM", "")
            .replace("^", "**")
        )

    for sheet in book:
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            shown = values[sheet.title][cell.coordinate].value
            assert worked_out(cell.value, values[sheet.title]) == pytest.approx(shown, abs=1e-9)
    for name in ("Workloads", "Findings", "By model", "Invoice", "Invoice by day"):
        sheet = book[name]
        header = sheet[sheet.auto_filter.ref][0][0].row
        assert sheet.freeze_panes == f"A{header + 1}"
        total = next(row for row in sheet.values if row[0] == "Total")
        assert any(str(cell).startswith("=SUM(") for cell in total), name
    long_writes = next(row for row in values["Invoice"].values if "1-hour" in str(row[1]))
    assert long_writes[2:5] == pytest.approx((9000, 6, 0.054))
    assert not [row for row in values["Invoice"].values if "storage" in str(row[0])]


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_full_disk_gets_one_line(cli, traffic, kind):
    done = cli("receipts", traffic, "--format", kind, "-o", "/dev/full", status=1)
    assert done.stderr.startswith("Error: Can't write /dev/full: No space left")


def test_each_row_can_be_priced_again_from_its_own_columns(shared):
    rows = flat_rows(Reading([shared / "data/recorded"]).analyse(breakdowns=()))
    rows = [row for row in rows if row["actual_usd"]]
    assert len(rows) > 3000
    for row in rows:
        micro = (
            row["input_uncached"] * row["input_rate"]
            + row["cache_read"] * row["read_rate"]
            + (row["cache_write"] - row["cache_write_long"]) * row["write_rate"]
            + row["cache_write_long"] * row["write_long_rate"]
        )
        assert micro / 1e6 + row["storage_usd"] == pytest.approx(row["actual_usd"], abs=1e-8)


def test_one_receipts_arithmetic(cli, tmp_path):
    usage = {
        "input_tokens": 100,
        "cache_read_input_tokens": 20_000,
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_5m_input_tokens": 2000, "ephemeral_1h_input_tokens": 1000},
        "output_tokens": 400,
    }
    path = saved(tmp_path / "traffic", [entry(1, 0, {}), entry(2, 9, {}, usage=usage)])
    text = re.sub(" +", " ", cli("receipts", path, "--id", "msg_2").stdout)
    for line in (
        "uncached input 100 x $3.00 / 1,000,000 $0.00030000",
        "cache reads 20,000 x $0.30 / 1,000,000 $0.00600000",
        "cache writes 2,000 x $3.75 / 1,000,000 $0.00750000",
        "long-TTL writes 1,000 x $6.00 / 1,000,000 $0.00600000",
        "actual the sum of the above $0.01980000",
        "total actual + output $0.02580000",
        "list 23,100 x $3.00 / 1,000,000 $0.06930000",
        "saving list - actual $0.04950000",
    ):
        assert line in text
    assert (
        "No request has the id 'msg_3'" in cli("receipts", path, "--id", "msg_3", status=1).stderr
    )


def test_a_receipt_without_money_says_why(tmp_path):
    entries = [
        entry(1, 0, {}, usage=False),
        entry(2, 1, {}, usage=False, status=500),
        entry(3, 2, {"model": "homemade"}),
    ]
    rows = flat_rows(analysis_of(tmp_path / "traffic", entries))
    for row, reason in zip(rows, ("no usage", "failed", "no price"), strict=True):
        text = "\n".join(arithmetic_lines(row))
        assert reason in text
        assert "$" not in text


def test_every_column_is_explained(cli):
    printed = cli("receipts", "--columns").stdout
    assert re.findall(r"^\w+", printed, re.MULTILINE) == NAMES
    assert [it.name for it in FIELDS if it.meaning not in " ".join(printed.split())] == []


def test_too_many_rows_for_excel_are_refused_before_writing(tmp_path):
    projection, stream = analysis_of(tmp_path / "traffic", steady(1)).projection, BytesIO()
    crowded = replace(projection, requests=replace(projection.requests, total=1_048_576))
    with pytest.raises(UserError, match="1,048,575 rows"):
        write_xlsx(Analysis(crowded, []), stream)
    assert stream.getvalue() == b""


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("receipts --format xlsx", "can't go to stdout"),
        ("receipts --format csv -o a.xlsx", "doesn't match"),
        ("receipts -o a.txt", "give --format"),
        ("receipts log.jsonl -o ./log.jsonl", "also an input"),
        ("report -o a.pdf", "print the HTML"),
        ("report -o -", ".html, .md"),
        ("report -o nowhere/a.html", "no folder nowhere"),
        ("report -o .", "is a folder"),
        ("report -o a.md", "No traffic yet"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(cli, tmp_path, arguments, says):
    (tmp_path / "log.jsonl").write_text("kept")
    done = cli(*arguments.split(), status=1, cwd=tmp_path)
    assert says in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert [path.read_text() for path in tmp_path.iterdir() if path.is_file()] == ["kept"]


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_closed_pipe_is_not_an_error(traffic, kind):
    command = [sys.executable, "-P", "-m", "cacheshadow", "receipts", traffic, "--format", kind]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("command", "name"),
    [("receipts", "a.csv"), ("receipts", "a.xlsx"), ("report", "a.html"), ("report", "a.xlsx")],
)
def test_a_failed_write_leaves_the_earlier_file(cli, traffic, tmp_path, command, name):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    path = tmp_path / "out" / name
    path.parent.mkdir()
    path.write_text("good")
    done = cli(command, traffic, "-o", path, status=1, preexec_fn=little_room)
    assert done.stderr.startswith(f"Error: Can't write {path}")
    assert done.stderr.count("\n") == 1
    assert [each.read_text() for each in path.parent.iterdir()] == ["good"]
