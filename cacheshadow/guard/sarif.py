"""The verdict as SARIF 2.1.0. It names lines of the source, and quotes none."""

import re
from importlib.metadata import version
from urllib.parse import quote

import msgspec

from cacheshadow.guard.verdict import Judged, Verdict
from observer.model.values import Json
from projections.advice import SourceLine
from projections.causes import Cause
from projections.explain.phrases import finding_title
from projections.words import printable

SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
STATES = {"new": "new", "worse": "updated", "accepted": "unchanged"}
# GitHub refuses a whole file for one result that has no place.
NOWHERE = SourceLine("no-source-line", 1)


def sarif_of(verdict: Verdict, folder: str) -> bytes:
    """`folder` leads from the repository's root to the findings' paths."""
    causes = sorted({it.finding.cause for it in verdict.judged})
    rules = [
        {"id": cause, "shortDescription": {"text": Cause[cause.upper()].meaning}}
        for cause in causes
    ]
    notices = [{"level": "error", "message": _message(it)} for it in verdict.others]
    run = {
        "tool": {
            "driver": {"name": "cacheshadow", "version": version("cacheshadow"), "rules": rules}
        },
        "invocations": [
            {"executionSuccessful": verdict.is_checkable, "toolExecutionNotifications": notices}
        ],
        "results": [_result(it, folder) for it in verdict.judged],
    }
    document = {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def _result(judged: Judged, folder: str) -> Json:
    finding = judged.finding
    first, *others = [_location(it, folder) for it in finding.source] or [_location(NOWHERE, "")]
    title = f"{finding_title(finding)}, in {finding.workload}"
    worse = f" It {judged.worse}." * bool(judged.worse)
    result = {
        "ruleId": finding.cause,
        "level": _level(judged),
        "message": _message(f"{title}.{worse} {finding.why} Fix: {finding.fix}."),
        "locations": [first],
        "relatedLocations": others,
    }
    if judged.state in STATES:
        result["baselineState"] = STATES[judged.state]
    if judged.state == "accepted":
        result["suppressions"] = [{"kind": "external"}]
    return result


def _level(judged: Judged) -> str:
    return "error" if judged.fails else "note" if judged.state == "accepted" else "warning"


def _location(place: SourceLine, folder: str) -> Json:
    file = {"uri": quote(folder + place.path), "uriBaseId": "%SRCROOT%"}
    return {"physicalLocation": {"artifactLocation": file, "region": {"startLine": place.line}}}


def _message(text: str) -> Json:
    """A viewer would make a link of `[text](target)`."""
    return {"text": re.sub(r"\]\(", "] (", printable(text))}
