"""One request: its prompt beside the one it should have matched, and its price."""

from typing import ClassVar

from rich.console import Group, RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from projections.browse.query import Comparison
from projections.explain.phrases import finding_place
from projections.result import Finding, Projection, Receipt
from projections.words import usd
from tui.screens.base import Detail, Reader, shell
from tui.screens.findings import FindingScreen
from tui.widgets.charts import PromptBars, seconds_of
from tui.widgets.text import facts, hit_word, moment, plain, span

DISPOSITIONS = {
    "gateway_cache": ", answered from the gateway's own cache",
    "rerouted": ", which is not the model asked for",
}


def finding_of(receipt: Receipt, projection: Projection) -> Finding | None:
    own = (it for it in projection.findings if receipt.workload in it.workloads)
    return next((it for it in own if it.cause == receipt.cause), None)


def _parting(receipt: Receipt, finding: Finding | None) -> str:
    if not (place := receipt.break_at):
        return f"the same for about {receipt.matched_tokens:,} tokens"
    if finding and finding.where == place:
        place = finding_place(finding)
    after = (
        f"after about {receipt.matched_tokens:,} tokens"
        if receipt.matched_tokens
        else "from the start"
    )
    return f"breaks at {place}, {after}"


def _money(receipt: Receipt) -> list[tuple[str, str]]:
    prices, buckets, rates = receipt.input_usd, receipt.buckets_usd, receipt.usd_per_million
    if not (prices and buckets):
        why = "the model has no price" if receipt.tokens else "no usage was reported"
        return [("Cost", f"unknown: {why}")]
    output = f" for {receipt.tokens.output:,} tokens" if receipt.tokens else ""
    listed = ", ".join(
        f"${rate:g} {name.replace('_', ' ')}" for name, rate in (rates or {}).items()
    )
    return [
        (
            "Input",
            f"{usd(prices.actual)} {receipt.basis.replace('_', '-')}; list {usd(prices.list)}",
        ),
        (
            "Estimates",
            f"best markers {usd(prices.markers_only)}, achievable {usd(prices.achievable)}, "
            f"hindsight {usd(prices.ceiling)}",
        ),
        (
            "Savings",
            f"{usd(buckets.provider_automatic)} automatic, {usd(buckets.optimization)} by markers, "
            f"{usd(buckets.unrealized)} unrealized",
        ),
        ("Output", usd(receipt.output_usd) + output),
        ("Billing", "flat rate: these amounts are not in the headline" * receipt.subscription),
        ("Rates", listed and f"{listed} per Mtok"),
        ("Source", receipt.price_source or ""),
    ]


def _match(found: Comparison) -> str:
    if not found.earlier:
        return found.receipt.matched_id or ""
    before = seconds_of(found.receipt.started_at) - seconds_of(found.earlier.started_at)
    return f"{found.earlier.id}, {span(before)} earlier"


def receipt_view(found: Comparison, projection: Projection) -> RenderableType:
    receipt = found.receipt
    says = _parting(receipt, finding_of(receipt, projection))
    timing = f", {receipt.duration_ms:,.0f} ms" if receipt.duration_ms else ""
    sender = (receipt.key, receipt.user, receipt.session and f"session {receipt.session}")
    return Group(
        Text.assemble(hit_word(receipt.hit), plain(f"  {receipt.cause or ''}", "bold")),
        *[plain(found.meaning)] * bool(found.meaning),
        "",
        PromptBars(
            found.row, found.earlier_row, receipt.matched_tokens, says, bool(receipt.break_at)
        ),
        "",
        facts(
            [
                ("Against", _match(found)),
                ("Workload", receipt.workload or ""),
                *_money(receipt),
                ("Sent", f"{moment(receipt.started_at)} UTC, status {receipt.status}{timing}"),
                (
                    "To",
                    f"{receipt.model} at {receipt.provider}"
                    + DISPOSITIONS.get(receipt.disposition, ""),
                ),
                ("By", ", ".join(filter(None, sender))),
            ]
        ),
    )


class ReceiptScreen(Detail):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "finding", "Fix", id="receipt.finding", key_display="enter"),
        Binding("m", "earlier", "Its match", id="receipt.earlier"),
        Binding("t", "timeline", "Timeline", id="receipt.timeline"),
        Binding("c", "copy", "Copy id", id="receipt.copy"),
    ]

    def __init__(self, found: Comparison, projection: Projection) -> None:
        super().__init__(f"Request {found.receipt.id}")
        self.found, self.projection = found, projection
        self.finding = finding_of(found.receipt, projection)

    def body(self) -> ComposeResult:
        yield Reader(Static(receipt_view(self.found, self.projection)))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool({"finding": self.finding, "earlier": self.found.earlier}.get(action, True))

    def action_finding(self) -> None:
        if self.finding:
            self.app.push_screen(FindingScreen(self.finding))

    def action_earlier(self) -> None:
        if self.found.earlier_row:
            shell(self).open_request(self.found.earlier_row.call)

    def action_timeline(self) -> None:
        shell(self).open_session(self.found.row)

    def action_copy(self) -> None:
        shell(self).copy(plain(self.found.receipt.id).plain)
