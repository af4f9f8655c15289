"""OpenTelemetry's spans and log events, in the GenAI conventions or a coding agent's own."""

from collections import defaultdict

import msgspec

from observer.importers import reader
from observer.importers.logged import Logged, time_if_any, time_of
from observer.importers.records import unquoted
from observer.importers.telemetry import agent_events, attributes, span_events
from observer.importers.telemetry.attributes import first
from observer.importers.telemetry.span_events import Told
from observer.importers.telemetry.spans import Signal, signals
from observer.model.observation import Observation
from observer.model.values import Json, identifier, string

REQUEST_BODY, RESPONSE_BODY = "claude_code.api_request_body", "claude_code.api_response_body"
TEAM = ("team", "team.name", "team.id", "team_id", "department")
PROJECT = ("project", "project.name", "project.id", "openinference.project.name")
SESSION = ("gen_ai.conversation.id", "session.id")
USER = ("user.email", "user.id", "enduser.id")


class Reader(reader.Reader):
    def note(self, record: Json) -> None:
        if record.keys() & {"resourceMetrics", "resource_metrics", "scopeMetrics"}:
            self.pass_over("batch of metrics")
            return
        others, by_span = [], defaultdict(list)
        for signal in signals(record):
            if signal.is_event and signal.span and signal.name in span_events.NAMES:
                by_span[signal.trace, signal.span].append(signal)
            else:
                others.append(signal)
        self.note_each(by_span.values(), self._note_content, "an event")
        self.note_each(others, self._note_signal, "a span or event")

    def _note_content(self, events: list[Signal]) -> None:
        """All belong to one span, which may have come already."""
        span_id = self.identify(events[0].trace, events[0].span)
        told = self._told(span_id)
        before = told.attributes()
        further = told.add([(each.name, each.started, each.attributes) for each in events])
        for place in further:
            self._note_call(events[place])
        if told.is_complete:
            return
        if (said := told.attributes()) != before:
            if told.span:
                # If the span has left, this is a second record, matched with it when both are read.
                span = Signal(**told.span)
                span = span._replace(attributes=span.attributes | said)
                if span_id in self.turns.held:
                    self._note_call(span, span_id)
                else:
                    self._note_call(span._replace(is_event=True))
            elif attributes.model(said):  # its span may never come
                details = events[0]._replace(attributes=said)
                if self._note_call(details, span_id):
                    self.copies.add(span_id)
            elif told.details:
                self.pass_over("event awaiting its span")
        self.shared.halves.put(span_id, msgspec.json.encode(told))

    def _note_signal(self, signal: Signal) -> None:
        if signal.name == REQUEST_BODY:
            self._note_request(signal.attributes)
        elif signal.is_event or not signal.span:
            self._note_call(signal)
        else:
            self._note_span(signal)

    def _note_span(self, span: Signal) -> None:
        span_id = self.identify(span.trace, span.span)
        if span.parent:
            self.shared.nesting.place(span_id, self.identify(span.trace, span.parent))
        told = self._told(span_id)
        whole = span._replace(attributes=span.attributes | told.attributes())
        if call := self._note_call(whole, span_id):
            self.copies.discard(span_id)
            told.is_complete = bool(call.blocks or told.details)
            told.span = None if told.is_complete else span._asdict()
            self.shared.halves.put(span_id, msgspec.json.encode(told))

    def _told(self, span_id: int) -> Told:
        kept = self.shared.halves.get(span_id)
        return msgspec.json.decode(kept, type=Told) if kept else Told()

    def _note_call(self, signal: Signal, call_id: int = 0) -> Observation | None:
        said, service = signal.attributes, string(signal.resource.get("service.name"))
        is_agents = signal.name in agent_events.READERS or signal.name == RESPONSE_BODY
        is_repeat = service.startswith(agent_events.SERVICES)
        is_repeat |= signal.name.startswith("claude_code.")
        if not is_agents and (is_repeat or not attributes.is_call(signal)):
            self.pass_over(signal.name)
            return None
        if not call_id:
            call_id = self.identify(str(signal.started), signal.name, str(sorted(said.items())))
        both = signal.resource | said
        logged = Logged(
            id=call_id,
            started_at=time_of(signal.started, "start time"),
            ended_at=time_if_any(signal.ended, "end time"),
            session=first(both, SESSION),
            label="" if service.startswith("unknown_service") else service,
            team=first(both, TEAM),
            project=first(both, PROJECT) or both.get("service.namespace"),
            user=first(both, USER),
        )
        if signal.name == RESPONSE_BODY:
            sent = self.shared.halves.get(self._body_key(said))
            agent_events.describe_bodies(signal, sent, logged)
        else:
            (agent_events.describe if is_agents else attributes.describe)(signal, logged)
        if is_agents and not (logged.usage or logged.failed or logged.request):
            self.pass_over(signal.name)
            return None
        call = self.hold(logged)
        call.origin = _origin(signal)
        if not signal.is_event:
            self.shared.nesting.note(call)
        return call

    def _note_request(self, said: Json) -> None:
        if isinstance(body := unquoted(said.get("body")), dict):
            sent = {"at": said.get("event.timestamp"), "body": body}
            self.shared.halves.put(self._body_key(said), msgspec.json.encode(sent))
        else:
            self.pass_over("incomplete request body")

    def _body_key(self, said: Json) -> int:
        """Older versions give a body no id. Then nothing shows which answer is its own."""
        return self.identify(said.get("request_body_id") or str(sorted(said.items())))


def _origin(signal: Signal) -> str:
    """Records of two origins are matched when they are read, whatever batch each came in.

    One call can be told by a span and an event, or by an SDK and a library that wraps it.
    """
    kind = "bodies" if signal.name == RESPONSE_BODY else "events" if signal.is_event else ""
    return ":".join(filter(None, ("otel", kind, identifier(signal.scope))))
