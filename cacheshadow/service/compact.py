"""Answers cut down to fit a coding agent's context. An edit is never shortened."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from cacheshadow.service.questions import FindingsPage, FoundReceipt, ReceiptsPage
from projections.causes import Cause
from projections.compare.result import Comparison
from projections.compare.words import verdict
from projections.explain import phrases
from projections.levers import words as lever_words
from projections.levers.result import Levers
from projections.result import Finding, Projection, Workload

MOST_CHARACTERS = 20_000  # about 6,000 tokens
LONGEST_TEXT = 1500
ROWS = 10
DIGITS = 7

type Json = dict[str, Any]

_SUMMARY = (
    "schema_version window requests tokens input_usd output_usd fees_usd left_out rdr buckets_usd "
    "unrealized_ci95 cross_checked_usd monthly_usd reuse"
)
_RECEIPT = "id started_at workload status hit cause break_at tokens"
_LEDGER = "status saving_usd realized_usd projected_usd ci95 in_headline baseline formula basis"


def encoded(document: object) -> str:
    return msgspec.json.encode(document).decode()


def summary(projection: Projection) -> Json:
    def build(rows: int) -> Json:
        return {
            "headline": " ".join([*phrases.headline(projection), phrases.certainty(projection)]),
            **_picked(projection, _SUMMARY),
            "fidelity": projection.fidelity.note,
            "subscription": _plain(projection.subscription),
            "findings_total": len(projection.findings),
            "findings": [
                _picked(finding, "workload cause status saving_usd saving_tokens where")
                | _filled(_picked(finding, "source regressed_at regression_usd_per_day"))
                for finding in projection.findings[: min(rows, 5)]
            ],
            "breakdowns": {
                by: {
                    "total": len(table),
                    "rows": [
                        _picked(row, "name requests bill_usd")
                        | _picked(row.input_usd, "list actual achievable")
                        for row in (table[-rows:] if by in ("day", "month") else table[:rows])
                    ],
                }
                for by, table in projection.breakdowns.items()
            },
            "notes": _plain(projection.notes),
        }

    return _fitted(build, ROWS)


def findings(page: FindingsPage) -> Json:
    planned = {workload.name: workload for workload in page.workloads}

    def build(count: int, most_others: int = 1) -> Json:
        shown = page.findings[:count]
        names = {name for finding in shown for name in finding.workloads}
        groups = {planned[name].group for name in names if name in planned}
        others = [w for w in page.workloads if w.group in groups and w.name not in names]
        return {
            **_picked(page, "schema_version unrealized_usd"),
            **_paging(page.total, page.offset, len(shown)),
            "findings": [_finding(each, planned.get(each.workload)) for each in shown],
            "also_edit_total": len(others),
            "also_edit": [
                {"workload": each.name, "edits": msgspec.to_builtins(each.edits)}
                for each in others[:most_others]
            ],
            "notes": _plain(page.notes),
        }

    first = _fitted(build, len(page.findings))
    return _fitted(lambda others: build(len(first["findings"]), others), first["also_edit_total"])


def _finding(finding: Finding, workload: Workload | None) -> Json:
    fields: Json = _plain(msgspec.structs.replace(finding, gates=[], edits=[]))
    fields["evidence"] = list(map(phrases.gate_words, finding.gates))
    fields["edits"] = msgspec.to_builtins(finding.edits)
    fields["recipe"] = msgspec.to_builtins(finding.recipe)
    for name in ("before", "after"):
        if len(encoded(fields[name])) > LONGEST_TEXT:
            del fields[name]
    if workload:
        sender = _picked(workload, "model label client") | {"tools": _plain(workload.tools[:ROWS])}
        fields["sent_by"] = _filled(sender)
    return _filled(fields)


def receipts(page: ReceiptsPage) -> Json:
    rows = [
        _filled(_picked(each, _RECEIPT))
        | {
            "list_usd": _plain(each.input_usd and each.input_usd.list),
            "actual_usd": _plain(each.input_usd and each.input_usd.actual),
            "unrealized_usd": _plain(each.buckets_usd and each.buckets_usd.unrealized),
        }
        | ({"subscription": True} if each.subscription else {})
        for each in page.receipts
    ]
    return _fitted(
        lambda count: {
            "schema_version": page.schema_version,
            **_paging(page.total, page.offset, len(rows[:count])),
            "receipts": rows[:count],
        },
        len(rows),
    )


def receipt(found: FoundReceipt) -> Json:
    fields: Json = _plain(found)
    return fields | {"meaning": Cause[found.cause.upper()].meaning if found.cause else None}


def levers(result: Levers) -> Json:
    def build(rows: int) -> Json:
        return {
            "schema_version": result.schema_version,
            "says": f"{lever_words.headline_sentence(result)} {lever_words.OVERLAP}",
            "headline": _plain(result.headline),
            "levers": {
                name: _picked(ledger, f"{_LEDGER} coverage notes")
                | {
                    "rows_total": len(ledger.rows),
                    "rows": [_filled(_plain(row)) for row in ledger.rows[:rows]],
                }
                for name, ledger in result.levers.items()
            },
            "notes": _plain(result.notes),
        }

    return _fitted(build, 3)


def comparison(result: Comparison) -> Json:
    def build(rows: int) -> Json:
        shown = msgspec.structs.replace(result, workloads=result.workloads[:rows])
        return {"headline": " ".join(verdict(result)), **_plain(shown)}

    return _fitted(build, ROWS)


def _fitted(build: Callable[[int], Json], most: int) -> Json:
    """The longest that fits, but never less than one item."""
    count = max(most, 1)
    while (size := len(encoded(document := build(count)))) > MOST_CHARACTERS and count > 1:
        count = max(min(count - 1, 2 * count * MOST_CHARACTERS // size), 1)
    return document


def _paging(total: int, offset: int, count: int) -> Json:
    return {"total": total, "next_offset": offset + count if offset + count < total else None}


def _picked(struct: object, names: str) -> Json:
    return {name: _plain(getattr(struct, name)) for name in names.split()}


def _filled(fields: Json) -> Json:
    empty: Iterable[object] = (None, "", [])
    return {name: value for name, value in fields.items() if value not in empty}


def _plain(value: object) -> Any:
    """As JSON values, with short numbers and no long text."""
    match value:
        case msgspec.Struct():
            return _plain(msgspec.to_builtins(value))
        case dict():
            return {name: _plain(each) for name, each in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
        case float():
            return float(f"{round(value, 10):z.{DIGITS}g}")
        case str() if len(value) > LONGEST_TEXT:
            return f"{value[:LONGEST_TEXT]} [{len(value) - LONGEST_TEXT:,} more characters]"
    return value
