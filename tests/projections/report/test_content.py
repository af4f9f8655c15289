import json
import re
from io import BytesIO

import openpyxl
import pytest
from msgspec.structs import replace

from cacheshadow.options.reading import Reading
from cacheshadow.output.summary_text import summary_lines
from projections.explain.phrases import headline, money_facts
from projections.report import ReportOptions, render_report, write_report
from projections.report.charts import svg
from projections.report.document import Column, Grid, TimeChart, Unit
from projections.result import Finding
from projections.words import percent, usd
from tests.support.logs import trace_line, write
from tests.support.report_traffic import MODEL, analysis_of, entry, flat_rate, mixed, prose, steady


def markdown(projection, **options):
    return render_report(projection, "md", ReportOptions(**options)).decode()


def report_html(projection):
    return render_report(projection, "html").decode()


def first_page(projection, **options):
    return markdown(projection, **options).split("\n## ")[1]


def vendor(projection, **options):
    return json.loads(render_report(projection, "json", ReportOptions(**options)))["vendor"]


def dollars(text):
    return [float(it.replace(",", "")) for it in re.findall(r"\$([\d,]*\d(?:\.\d+)?)", text)]


def test_the_first_page_stands_alone(projection):
    page = first_page(projection, subscription_usd=1, fee_share_percent=20)
    spend, saving = projection.monthly.bill_usd, projection.monthly_usd
    wanted = [
        f"You spend {usd(spend)} a month. It could be {usd(spend - saving)}.",
        f"Saving a year: **{usd(12 * saving)}**",
        "{} to {} a month (95% interval)".format(*map(usd, projection.monthly.ci95)),
        f"costs {percent(projection.rdr.actual)} of list price",
        f"could cost {percent(projection.rdr.achievable)}",
        "a change to a prompt, and an eval",
        f"Owner: whoever runs {projection.workloads[0].name}",
        "the evidence is thin",
        "1 request with no price; 1 request with no usage; 1 request on a flat-rate plan",
    ]
    assert [words for words in wanted if words not in page] == []
    assert not re.findall(r"\w\[\d|\bmark |fidelity|floored|TTL|RDR", page, re.IGNORECASE)


def test_with_a_known_bill_the_whole_first_page_is_on_its_scale(tmp_path):
    def page(spend):
        folder = tmp_path / str(spend)
        return first_page(analysis_of(folder, mixed(rounds=8), monthly_spend=spend).projection)

    small, large = page(40_000), page(400_000)
    assert "You spend $40,000 a month." in small
    assert len(dollars(small)) > 15
    assert [10 * it for it in dollars(small)] == pytest.approx(dollars(large), abs=6)


def test_a_saving_that_needs_no_prompt_change_says_so(tmp_path):
    page = first_page(analysis_of(tmp_path / "traffic", steady(60)).projection)
    assert "in this window needs only settings" in page
    assert "Needs only a setting. Owner" in page


def test_a_team_owns_its_change_and_gets_a_breakdown(tmp_path):
    (teams := tmp_path / "teams.toml").write_text('[search]\nlabels = "clock"')
    text = markdown(analysis_of(tmp_path / "traffic", mixed(rounds=8), teams=teams).projection)
    assert "Owner: search, for clock on" in text
    assert re.search(r"### By team\n\n.*\n.*\n(.*\n)?\| search \| 24 \|", text)
    assert "| 2026-12 |" in text


def test_a_coding_agents_caching_is_not_the_users_optimization(tmp_path):
    read = {"input_tokens": 10, "cache_read_input_tokens": 3000, "output_tokens": 5}
    marked = {"type": "text", "text": prose(1, 150), "cache_control": {"type": "ephemeral"}}
    agent = {"user-agent": "claude-cli/2.1.0 (external, cli)"}
    entries = [entry(n, n * 9, {"system": [marked]}, agent, usage=read) for n in range(5)]
    projection = analysis_of(tmp_path / "traffic", entries).projection
    for text in (markdown(projection), markdown(projection, anonymize=True)):
        assert "Coding agents' built-in caching | -$0.0405" in text
        assert "Your own optimization" not in text
    assert "by your markers" not in dict(money_facts(projection))["Savings"]


def test_what_ifs_and_a_distant_ceiling_are_shown_and_not_counted(tmp_path):
    plain = analysis_of(tmp_path / "traffic", steady(1)).projection
    assert headline(plain)[1].endswith("leave it as it is.")
    prices = replace(plain.input_usd, ceiling=plain.input_usd.list / 4)
    workload = replace(
        plain.workloads[0], totals=replace(plain.workloads[0].totals, input_usd=prices)
    )
    roomy = replace(
        plain, input_usd=prices, with_what_ifs_input_usd=prices.list / 2, workloads=[workload]
    )
    idea = {"what_if": "all_tools", "repairs": ["all_tools"], "potential_usd": prices.list / 2}
    words = dict.fromkeys(("cause", "where", "fix", "why"), "tools_changed")
    roomy.findings = [
        Finding(workload=workload.name, status="what_if", saving_usd=0, **words, **idea)
    ]
    text, terminal = markdown(roomy), "\n".join(summary_lines(roomy, str))
    assert "leave it as it is" not in (text + terminal).lower()
    assert f"could save a further {usd(prices.list / 2)}" in text
    assert f"could save a further {usd(prices.list / 2)}" in markdown(roomy, anonymize=True)
    assert f"another {usd(prices.list * 0.75)}" in text
    assert re.search(r"\| With what-ifs \| \S+ \| 50% ", text)
    assert re.search(r"What-ifs .* 50% of list", terminal)


def test_a_log_with_no_cache_counts_gets_no_rate(tmp_path):
    row = {"call_type": "completion", "model": MODEL, "prompt_tokens": 9000, "completion_tokens": 9}
    rows = [row | {"request_id": f"r{n}", "startTime": f"2026-12-01T08:0{n}:00Z"} for n in range(9)]
    projection = Reading([write(tmp_path / "spend.jsonl", rows)]).analyse().projection
    page = first_page(projection)
    assert page.startswith("These logs don't say what was cached.")
    terminal = "\n".join(summary_lines(projection, str))
    assert "of list" not in page + terminal
    assert "nothing is read" not in terminal
    assert re.search(r" 9 +- +- +-\n  no plan: its cache use is unknown", terminal)


def test_a_workload_that_loses_money_is_named_under_harm(projection):
    harm = markdown(projection).split("## Where caching would do harm")[1].split("\n## ")[0]
    # 12 writes of 3,800 tokens, at a premium of $0.75 a million.
    assert re.search(r"\| wasteful on [^|]+\| 12 \| [^|]+\| \$0\.03", harm)


def test_three_requests_claim_nothing(tmp_path):
    page = first_page(analysis_of(tmp_path / "traffic", steady(3)).projection)
    assert "No change is proven to cost less" in page
    assert "3 requests in 1 minute" in page
    assert "A monthly figure takes 24 hours" in page
    assert "not enough evidence" in page


def test_anonymize_keeps_a_plan_that_waits_for_evidence(tmp_path):
    projection = analysis_of(tmp_path / "traffic", steady(3)).projection
    assert "needs more evidence" in markdown(projection, anonymize=True)


@pytest.mark.parametrize(
    "entries",
    [steady(30, model="homemade"), steady(4, usage=False), steady(2, usage=False, status=500)],
    ids=["unpriced", "unmeasured", "failed"],
)
def test_unknown_money_is_never_shown_as_zero(tmp_path, entries):
    projection = analysis_of(tmp_path / "traffic", entries).projection
    text = markdown(projection, subscription_usd=10)
    assert ("of their prompt tokens" if projection.computed else "cannot be priced") in text
    assert "$0.00" not in text
    assert "no net to show" in text
    for kind in ("html", "xlsx", "json"):
        assert render_report(projection, kind, ReportOptions(10, 10, anonymize=True))


def test_traffic_with_no_text_generation(tmp_path):
    embedding = entry(1, 0, {})
    embedding["request"]["url"] = "https://api.openai.com/v1/embeddings"
    projection = analysis_of(tmp_path / "traffic", [embedding]).projection
    assert "No text was generated" in report_html(projection)
    assert "1 other call" in markdown(projection)
    assert render_report(projection, "xlsx")


def test_flat_rate_traffic_leads_with_its_worth_and_claims_no_saving(tmp_path):
    projection = analysis_of(tmp_path / "traffic", flat_rate(40)).projection
    page, flat = first_page(projection), projection.subscription
    assert page.startswith("You pay a flat rate.")
    assert f"**{usd(flat.input_usd.actual + flat.output_usd)}** (not money that you pay)" in page
    assert "Saving" not in page
    assert "bill" not in page
    assert "invoice\n" not in markdown(projection)


def test_a_trace_is_not_called_a_bill(tmp_path):
    trace = write(
        tmp_path / "a.jsonl", [trace_line(n * 9000, 4096, [*range(8)]) for n in range(30)]
    )
    projection = Reading([trace], model=MODEL, block_size=512).analyse().projection
    page = first_page(projection)
    assert page.startswith("This is a trace, not a bill.")
    assert "Usage was reconstructed for 30 requests" in page
    assert "As billed" not in page
    assert "Check it against the invoice" not in markdown(projection)


def test_own_rates_are_not_called_the_providers(tmp_path, projection):
    discounted = analysis_of(tmp_path / "traffic", steady(3), discount=20).projection
    assert "the rates that you gave" in first_page(discounted)
    assert "the rates that you gave" not in first_page(projection)


def test_a_vendors_share_is_worked_out_signed_and_floored(tmp_path):
    """At $3 a million: a write of 100,000 tokens loses $0.075, and a read saves $0.27."""
    written = {"input_tokens": 0, "cache_creation_input_tokens": 100_000, "output_tokens": 0}
    read = {"input_tokens": 0, "cache_read_input_tokens": 100_000, "output_tokens": 0}
    entries = [entry(1, 0, {}, usage=written), entry(2, 3 * 86_400, {}, usage=read)]
    projection = analysis_of(tmp_path / "traffic", entries).projection
    deals = vendor(projection, subscription_usd=1, fee_share_percent=20)
    assert list(deals["realized_signed"].values()) == pytest.approx(
        [0.195, 0.195, 0.039, 0.1, 0.056], abs=1e-5
    )
    assert list(deals["realized_floored"].values()) == pytest.approx(
        [0.195, 0.27, 0.054, 0.1, 0.041], abs=1e-5
    )
    page = first_page(projection, subscription_usd=1, fee_share_percent=20)
    assert "a net loss of $1.00 a month" in page
    assert vendor(projection) is None


def test_a_vendor_pays_nothing_back_on_a_loss(projection):
    deal = vendor(projection, fee_share_percent=50)["realized_signed"]
    assert deal["saving_usd"] < 0
    assert (deal["share_usd"], deal["net_usd"]) == (0, deal["saving_usd"])


def test_a_scaled_month_charges_the_window_its_part_of_the_bill(tmp_path):
    projection = analysis_of(tmp_path / "traffic", steady(60), monthly_spend=1000).projection
    deals = vendor(projection, subscription_usd=100)
    bill = projection.input_usd.actual + projection.output_usd
    assert deals["unrealized"]["subscription_usd"] == pytest.approx(bill / 10)
    assert deals["monthly"]["net_usd"] == pytest.approx(projection.monthly_usd - 100)


def test_a_page_stays_short_and_a_workbook_has_every_workload(projection):
    first = projection.workloads[0]
    many = [replace(first, totals=replace(first.totals, name=f"app {n}")) for n in range(1000)]
    crowded = replace(projection, workloads=many)
    assert len(report_html(crowded)) < 2 * len(report_html(projection))
    assert "All others (975 rows)" in markdown(crowded)
    sheet = openpyxl.load_workbook(BytesIO(render_report(crowded, "xlsx")))["Workloads"]
    assert {f"app {n}" for n in range(1000)} <= {cell.value for cell in sheet["A"]}


def test_an_abridged_table_still_adds_up():
    columns = [Column("Name"), Column("Cost", Unit.USD), Column("Rate", Unit.SHARE)]
    rows = [("a", 5, 0.5), ("b", 2, 0.5), ("c", None, None), ("d", -0.5, 0.5)]
    assert Grid("", columns, rows, most_rows=1).abridged().as_text() == [
        ["a", "$5.00", "50%"],
        ["All others (3 rows)", "$1.50", ""],
    ]


def test_writing_keeps_a_link_and_the_files_mode(tmp_path, projection):
    target, link = tmp_path / "kept.md", tmp_path / "link.MD"
    target.touch(0o600)
    link.symlink_to(target)
    write_report(projection, link)
    assert link.is_symlink()
    assert target.read_text().startswith("# Prompt caching report")
    assert target.stat().st_mode & 0o777 == 0o600


def test_a_period_that_the_plan_makes_dearer_is_not_shaded_as_a_saving():
    def shaded_height(realized, achievable):
        columns = [Column(title) for title in ("From", "Realized", "Achievable", "Requests")]
        table = Grid("", columns, [("noon", realized, achievable, 1)])
        drawn = svg(TimeChart(table, "", ["billed", "plan"], [0], []))
        heights = re.findall(r",([\d.]+)", re.search(r'"between" points="(.*?)"', drawn)[1])
        return max(map(float, heights)) - min(map(float, heights))

    assert shaded_height(1.0, 0.5) > 0
    assert shaded_height(1.0, 1.25) == 0
