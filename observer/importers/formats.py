"""The formats, and how a file's content gives its format away."""

import importlib
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import msgspec

from observer.importers import records, rows
from observer.importers.content import Content, CutShort
from observer.importers.reader import Reader
from observer.importers.records import Bytes, Records, Refused

PREVIEW_RECORDS = 500
PREVIEW_BYTES = 4 << 20
CLOUDWATCH_KEYS = ("events", "logEvents", "message")


@dataclass(frozen=True)
class Format:
    module: str
    title: str
    # A record is of this format if it has everything in one of these: a `key`, an `outer.inner`
    # key, or `~text` anywhere.
    signs: tuple[str, ...] = ()
    is_sent: bool = False  # to a receiver, as well as saved to files
    headers: tuple[str, ...] = ()  # a CSV file is of this format if it has the columns in one

    @property
    def name(self) -> str:
        """The `origin` of its observations."""
        return self.module.rpartition(".")[2]

    @property
    def code(self) -> ModuleType:
        return importlib.import_module(f"observer.importers.{self.module}")

    def reader(self) -> type[Reader]:
        reader: type[Reader] = self.code.Reader
        return reader


HAR = Format("captures.har", "HAR", ("startedDateTime request",))
FLOWS = Format("captures.mitmproxy_flows", "mitmproxy flows")
_SPEND_LOG = ("startTime call_type", "startTime prompt_tokens")
LITELLM = Format("services.litellm", "LiteLLM logs", _SPEND_LOG, is_sent=True, headers=_SPEND_LOG)
OPENCODE = Format(
    "agents.opencode",
    "OpenCode sessions",
    (
        "info.time messages",
        "info.sessionID parts",
        "sessionID role time",
        "sessionID timestamp part",
    ),
)
# The first that fits is taken.
FORMATS = (
    HAR,
    FLOWS,
    Format(
        "agents.qwen_code",
        "Qwen Code logs",
        ("sessionId message.parts", "sessionId systemPayload", "sessionId usageMetadata"),
    ),
    Format(
        "agents.claude_code",
        "Claude Code logs",
        (
            *("sessionId type", "type leafUuid", "timestamp message requestId"),
            *("type messageId snapshot", "session_id type uuid", "session_id type message"),
        ),
    ),
    Format("agents.codex", "Codex logs", ("timestamp type payload",)),
    Format("agents.cline_sessions", "Cline sessions", ("sessionId agent messages",)),
    Format(
        "agents.gemini_cli",
        "Gemini CLI sessions",
        ("sessionId projectHash", "sessionId messages ~cached", "type timestamp tokens.cached"),
    ),
    OPENCODE,
    Format("agents.cline", "Cline tasks", ("ts type say", "ts type ask")),
    LITELLM,
    Format(
        "services.bedrock",
        "Bedrock invocation logs",
        ("schemaType modelId", *(f"{k} ~ModelInvocationLog" for k in CLOUDWATCH_KEYS)),
    ),
    Format(
        "services.batch_results",
        "batch results",
        ("custom_id response", "custom_id result", "custom_id body", "custom_id params"),
    ),
    Format(
        "telemetry.otel",
        "OpenTelemetry spans and events",
        (
            *("resourceSpans", "resource_spans", "resourceLogs", "resource_logs", "batches ~spans"),
            *("trace.resourceSpans", "result.resourceSpans", "spans processes", "data ~processID"),
            *("resource span", "resource record", "resource attributes ~span_id"),
            *("resourceMetrics", "resource_metrics", "span_kind start_time"),
            *("span_id start_time_unix_nano", "resource instrumentationScope"),
        ),
        is_sent=True,
        headers=("span_kind start_time",),
    ),
    Format(
        "telemetry.langfuse",
        "Langfuse exports",
        (
            *("observations", "trace.observations", "data ~GENERATION"),
            *("traceId type startTime", "trace_id type start_time"),
        ),
        headers=("trace_id type start_time",),
    ),
    Format(
        "telemetry.langsmith",
        "LangSmith runs",
        ("run_type", "runs ~run_type", "post ~run_type", "patch ~dotted_order"),
    ),
    Format("captures.block_trace", "block-hash traces", ("hash_ids",)),
    Format(
        "captures.exchange_jsonl",
        "Exchange JSONL",
        ("sent_at request", "request response"),
        is_sent=True,
    ),
)

# Of two that fit a header, the first is taken. Other services' tables have LiteLLM's columns too.
TABLES = [each for each in reversed(FORMATS) if each.headers]
# What these print lacks each call's counts.
OUTPUT_ALONE = {
    "type thread_id ~thread.started": "codex exec",
    "type session_id qwen_code_version": "Qwen Code",
    'type session_id timestamp model ~"type":.?"init"': "Gemini CLI",
}

FLOW_START = re.compile(rb"\d{2,12}:\d{1,2}:\w+[;,]")
JSON_START = re.compile(rb"^[ \t]*+(\{|\[\s*+[{\]])", re.MULTILINE)
_HAR_KEYS = rb"(version|creator|browser|pages|entries|comment|_)"
# Layouts other than a record a line: how each opens, and the depth and key of its records.
DOCUMENTS = (
    (re.compile(rb'\s*\{[^{]*?"log"\s*:\s*\{\s*"' + _HAR_KEYS), 3, "entries"),
    (re.compile(rb"\s*\["), 1, ""),
    (re.compile(rb'\s*\{\s*"data"\s*:\s*\['), 2, "data"),  # a page of an API's results
    (re.compile(rb'\s*\{[ \t]*[\r\n]\s*"'), 0, ""),  # indented objects, one after another
)
KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])


@dataclass
class Opened:
    """A file's records. The first few are read ahead, to recognise the format."""

    unit: str  # what a record is called
    rest: Records
    format: Format | None = None
    ahead: list[tuple[int, Bytes]] = field(default_factory=list)
    damage: CutShort | Refused | None = None
    first_fault: str = ""

    def __post_init__(self) -> None:
        size = 0
        try:
            while size < PREVIEW_BYTES and len(self.ahead) < PREVIEW_RECORDS:
                self.ahead.append(next(self.rest))
                record = self.ahead[-1][1]
                size += len(record)
                self.format = self.format or self._format_of(*self.ahead[-1])
        except StopIteration:
            pass
        except (CutShort, Refused) as damage:
            self.damage = damage

    def _format_of(self, number: int, record: Bytes) -> Format | None:
        try:
            keys = records.decode(KEYS, record)
        except (ValueError, RecursionError) as error:
            self.first_fault = self.first_fault or f" ({self.unit} {number}: {error})"
            return None

        def has(term: str) -> bool:
            if term.startswith("~"):
                return bool(re.search(term[1:].encode(), record))
            outer, _, inner = term.partition(".")
            if outer not in keys or not inner:
                return outer in keys
            with suppress(ValueError, RecursionError):
                return inner in KEYS.decode(keys[outer])
            return False

        for sign, agent in OUTPUT_ALONE.items():
            if all(map(has, sign.split())):
                self.first_fault = (
                    f" (the output of {agent} lacks its calls' counts; --agents finds its own log)"
                )
                raise StopIteration  # later lines may pass for Claude Code's
        signed = (each for each in FORMATS for sign in each.signs if all(map(has, sign.split())))
        return next(signed, None)

    def __iter__(self) -> Iterator[tuple[int, Bytes]]:
        while self.ahead:
            yield self.ahead.pop(0)
        if self.damage:
            raise self.damage
        yield from self.rest


def open_records(content: Content, path: Path | None) -> Opened:
    if FLOW_START.match(content.head):
        return Opened("flow", records.netstrings(content), FLOWS)
    if path and content.head.startswith(rows.SQLITE_MAGIC):
        opened = Opened("message", rows.sqlite_rows(path, OPENCODE.code.QUERY))
        opened.format = opened.format if opened.damage else OPENCODE  # it may have no rows yet
        return opened
    if path and content.head.startswith(rows.PARQUET_MAGIC):
        return Opened("row", rows.parquet_rows(path))
    content.as_utf8()
    for table in TABLES:
        if header := rows.find_header(content.head, table.headers):
            spelt = (cell.strip().lower().replace(" ", "_") for cell in header.cells)
            columns = rows.columns_named(getattr(table.code, "COLUMNS", spelt))
            return Opened("line", rows.csv_rows(content, header, columns), table)
    start = JSON_START.search(content.head)
    if not start:
        return Opened("line", iter(()))
    head = content.head[start.start() :]  # without a title above it
    for opening, depth, key in DOCUMENTS:
        if opening.match(head):
            content.head = head
            found = records.objects(content, depth, key)
            return Opened("entry", found, HAR) if key == "entries" else Opened("record", found)
    if b"\n" not in head and b"}\r" in head:
        return Opened("line", records.lines(chunk.replace(b"\r", b"\n") for chunk in content))
    return Opened("line", records.lines(content))
