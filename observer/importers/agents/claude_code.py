"""Claude Code's session logs and headless output: each answer's usage, and lately the request."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from observer.exchange import Exchange
from observer.importers import reader
from observer.importers.agents.claude_requests import LINE_TYPE, Requests
from observer.importers.agents.claude_runs import Answer, Run
from observer.importers.logged import (
    BILLING,
    MESSAGES,
    Logged,
    billionths,
    counted,
    is_partial,
    project_in,
    sent_at,
    time_if_any,
)
from observer.importers.recent import Recent
from observer.importers.records import ANY, Bytes, decode
from observer.model.observation import Api, Observation
from observer.model.overlaps import REST, RUN
from observer.model.times import to_microseconds
from observer.model.values import Json, dig, identifier, listed, mapping, string
from observer.wire.observe import observe

CLIENT = "claude-cli"
MADE_UP_MODEL = "<synthetic>"  # an answer that the client wrote itself
PRECEDE_A_REQUEST = ("user", "attachment", "system")
CLOUD_ID_PREFIXES = {"msg_bdrk_": "bedrock", "msg_vrtx_": "vertex"}
CACHE_COUNTS = ("cache_read_input_tokens", "cache_creation_input_tokens")
QUOTA_WINDOWS = ("five_hour", "seven_day")  # only a subscription has them
MOST_CHARACTERS_A_TOKEN = 8  # about twice the usual
NO_CONTENT = msgspec.Raw(b"null")


class Message(msgspec.Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: dict[str, Any] | None = None
    stop_reason: str | None = None
    content: msgspec.Raw = NO_CONTENT


class Line(msgspec.Struct, rename="camel", gc=False):
    type: str = "assistant"
    subtype: str | None = None
    timestamp: str | float | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    agent_id: str | None = None
    is_sidechain: bool | None = None
    is_compact_summary: bool | None = None
    request_id: str | None = None
    request_ref: str | None = None
    cwd: str | None = None
    cost: Any = msgspec.field(name="costUSD", default=None)
    message: Message | str | None = None
    # As a headless run prints them.
    run_session_id: str | None = msgspec.field(name="session_id", default=None)
    run_request_id: str | None = msgspec.field(name="request_id", default=None)
    run_agent_id: str | None = msgspec.field(name="parent_tool_use_id", default=None)
    quota: Any = msgspec.field(name="rate_limit_info", default=None)
    run_version: Any = msgspec.field(name="claude_code_version", default=None)

    def __post_init__(self) -> None:
        self.session_id = self.session_id or self.run_session_id
        self.request_id = self.request_id or self.run_request_id
        self.agent_id = self.agent_id or self.run_agent_id


@dataclass(eq=False)
class Thread:
    """The main conversation or a subagent's."""

    asked_at: int = 0  # the latest line that a request can have followed
    compactions: int = 0


REQUEST_LINE = re.compile(f'"{LINE_TYPE}'.encode())
LINE = msgspec.json.Decoder(Line, strict=False)


class Reader(reader.Reader):
    def begin(self, preview: list[Bytes]) -> None:
        self._threads: dict[tuple[str | None, ...], Thread] = {}
        self._sidechain_roots: dict[str | None, str | None] = {}
        self._projects: dict[str | None, str] = {}  # by session: where it began
        self._written: Recent[int, int] = Recent()  # by call: the characters of its answer so far
        self._runs: dict[str | None, Run] = defaultdict(Run)
        self._latest: str | float | None = None
        self._requests = Requests()
        self._has_requests = any(map(REQUEST_LINE.search, preview))

    def read(self, record: Bytes) -> Iterable[Observation]:
        line = decode(LINE, record)
        self._has_requests |= line.type.startswith(LINE_TYPE)
        if self._has_requests:
            # These lines are the client's own affair. One that we can't read costs only a prompt.
            with suppress(ValueError):
                self._requests.note(record)
        if line.cwd and line.session_id not in self._projects:
            self._projects[line.session_id] = project_in(line.cwd)
        self._latest = line.timestamp or self._latest
        thread = self._thread(line)
        if line.run_version:
            numbers = re.findall(r"\d{1,9}", string(line.run_version))
            self._runs[line.session_id].version = tuple(map(int, numbers))
        if line.type in PRECEDE_A_REQUEST:
            if line.timestamp:
                thread.asked_at = max(thread.asked_at, to_microseconds(line.timestamp, "timestamp"))
            thread.compactions += bool(line.is_compact_summary or "compact" in (line.subtype or ""))
        elif line.type == "assistant" or getattr(line.message, "usage", None):
            if not isinstance(line.message, Message):
                raise ValueError("not a line of a Claude Code log")
            if line.message.model != MADE_UP_MODEL:
                self._note_answer(line, line.message, thread)
        elif line.type == "result":
            return list(self._rest_of_run(line, decode(ANY, record)))
        elif string(dig(line.quota, "rateLimitType")).startswith(QUOTA_WINDOWS):
            if not self._requests.subscription:  # later calls are marked as they come
                for call, _ in self.turns.held.values():
                    call.subscription |= call.session == line.session_id
            self._requests.subscription = True
        return self.turns.overflow()

    def _thread(self, line: Line) -> Thread:
        agent = line.agent_id
        if line.is_sidechain and not agent:
            # Older versions name no agent, and mix the lines of several in one file.
            agent = self._sidechain_roots.get(line.parent_uuid, line.uuid) or "sidechain"
            self._sidechain_roots[line.uuid or ""] = agent
        key = line.session_id, agent
        return self._threads.get(key) or self._threads.setdefault(key, Thread())

    def _note_answer(self, line: Line, message: Message, thread: Thread) -> None:
        """An answer takes a line for each of its blocks, and its output count grows."""
        if line.run_session_id and not line.timestamp:  # older headless runs print few times
            at = time_if_any(self._latest, "timestamp") or self.written_at
        else:
            at = to_microseconds(line.timestamp or "", "timestamp")
        # A resumed or forked session repeats earlier answers, under the same ids.
        call_id = self.identify(message.id or line.uuid or line.timestamp, line.request_id)
        if held := self.turns.held.get(call_id):
            call, later = held[0], self._observe(message)
            if _output(later) >= _output(call):
                for name in (*BILLING, "region"):
                    setattr(call, name, getattr(later, name))
            call.ended_at = max(at, call.ended_at)
        else:
            call = self._first_seen(line, message, call_id, thread.asked_at, at)
            thread.asked_at = 0
            self.turns.hold(call, (thread, thread.compactions))
            if line.run_session_id:
                call.origin = RUN
                self.copies.add(call_id)  # the session's own log has its real output
                self._runs[line.session_id].answers[call_id] = Answer(call, not line.agent_id)
        call.logged_cost = max(billionths(line.cost), call.logged_cost)
        if not message.stop_reason:
            # Until an answer ends, its count may be the one that the stream opened with.
            written = self._written[call_id] = self._written.get(call_id, 0) + _length(message)
            is_likely = written <= MOST_CHARACTERS_A_TOKEN * (_output(call) + 2)
            call.output_reported &= is_likely and not line.run_session_id
            if line.run_session_id and (it := self._runs[line.session_id].answers.get(call_id)):
                it.length = written + 1

    def _rest_of_run(self, line: Line, result: Json) -> Iterator[Observation]:
        """Side calls, compactions and a subagent's last answer: one sum for each model."""
        run = self._runs[line.session_id]
        at = time_if_any(result.get("written_at") or self._latest, "timestamp") or self.written_at
        providers = [each.call.provider for each in run.answers.values()]
        for model, rest in run.settle(result):
            logged = Logged(
                id=self.identify(line.uuid, line.session_id, model, rest),
                started_at=at,
                usage=counted(
                    rest.fresh,
                    rest.output,
                    rest.read,
                    rest.write,
                    with_cache=False,
                    hour=rest.hour,
                    searches=rest.searches,
                ),
                model=model.partition("[")[0],
                provider=next((it for it in providers if it in CLOUD_ID_PREFIXES.values()), None),
                subscription=self._requests.subscription,
                session=line.session_id,
                client=CLIENT,
                project=self._projects.get(line.session_id),
            )
            call = self.rebuild(logged)
            call.blocks = [self.fingerprinter.opaque(f"call {call.id}")]
            # The size of a sum is no ground for a long prompt's price.
            call.origin, call.shape, call.prompt_tokens = REST, "", 1
            yield call
        if run.is_doubtful:
            self.pass_over("possibly cumulative total")

    def _first_seen(
        self, line: Line, message: Message, call_id: int, asked_at: int, at: int
    ) -> Observation:
        request = self._requests.by_id.get(line.request_ref or "")
        body = self._requests.body(request) if request else b""
        call = self._observe(message, body)
        if call.api == Api.NOT_ANALYSED or is_partial(call):
            call = self._observe(message)
        if request and request.line.timestamp:
            asked_at = to_microseconds(request.line.timestamp, "its request's timestamp")
        elif line.request_ref:
            self.copies.add(call_id)
        call.id, call.client, call.subscription = call_id, CLIENT, self._requests.subscription
        call.started_at, call.ended_at = sent_at(asked_at, at), at
        call.provider = CLOUD_ID_PREFIXES.get(call.response_id[:9], call.provider)
        call.request_id, call.session = identifier(line.request_id), identifier(line.session_id)
        call.project = self._projects.get(line.session_id, "")
        self.keep_request(call, Exchange(started_at=0, url=MESSAGES, request_body=body))
        return call

    def _observe(self, message: Message, request: bytes = b"") -> Observation:
        usage = message.usage or {}
        fields = {"type": "message", "id": message.id, "model": message.model, "usage": usage}
        answer = msgspec.json.encode(fields)
        exchange = Exchange(started_at=0, url=MESSAGES, request_body=request, response_body=answer)
        call = observe(exchange, self.fingerprinter)
        call.cache_reported = any(usage.get(name) is not None for name in CACHE_COUNTS)
        call.output_reported = usage.get("output_tokens") is not None
        return call


def _output(call: Observation) -> int:
    return call.usage.output if call.usage else -1


def _length(message: Message) -> int:
    """Of what the model wrote, which leaves out ids and signatures."""
    blocks = map(mapping, listed(decode(ANY, memoryview(message.content))))
    written = (block.get(name) or "" for block in blocks for name in ("text", "thinking", "input"))
    return sum(len(str(part)) for part in written)
