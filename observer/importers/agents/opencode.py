"""OpenCode's sessions: an export, its database, a file for each message, or a run's output."""

import re

from observer.importers import reader
from observer.importers.logged import Logged, counted, project_in, sent_at, time_if_any, time_of
from observer.importers.records import Bytes
from observer.model.values import Json, count, dig, listed, mapping, string

QUERY = """SELECT json_set(data, '$.id', id, '$.sessionID', session_id) FROM message
    WHERE json_valid(data) ORDER BY time_created"""
OPENAI_MODEL = re.compile(r"(.*/)?(gpt|o\d|codex)")


class Reader(reader.Reader):
    def begin(self, preview: list[Bytes]) -> None:
        self._step_began: object = None

    def note(self, record: Json) -> None:
        if "timestamp" in record:
            self._note_event(record)
            return
        messages = listed(record["messages"]) if "messages" in record else [record]
        self.note_each(map(mapping, messages), self._note_message, "a message")

    def _note_event(self, event: Json) -> None:
        """Of `opencode run --format json`, which names no model."""
        if event.get("type") == "step_start":
            self._step_began = event["timestamp"]
        if event.get("type") != "step_finish":
            return
        step, model = mapping(event.get("part")), self.options.model.strip()
        ended_at = time_of(event["timestamp"], "timestamp")
        logged = Logged(
            id=self.identify(self.origin, str(step.get("id")), ended_at),
            started_at=sent_at(time_if_any(self._step_began, "timestamp"), ended_at),
            ended_at=ended_at,
            usage=_usage(mapping(step.get("tokens")), model),
            model=model,
            cost=step.get("cost"),
            session=event.get("sessionID"),
            client="opencode",
        )
        self._step_began = None
        self.hold(logged).origin = f"{self.origin}:run"

    def _note_message(self, message: Json) -> None:
        info = mapping(message.get("info")) or message
        if (role := info.get("role")) != "assistant":
            if role != "user":
                self.pass_over("message of unknown role")
            return
        started_at = time_of(dig(info, "time", "created"), "time")
        ended_at = time_if_any(dig(info, "time", "completed"), "time")
        model, error = string(info.get("modelID")), mapping(info.get("error"))
        # In older versions a message could take several calls, and kept the counts of the last.
        steps = [part for part in listed(message.get("parts")) if dig(part, "tokens")]
        for number, step in enumerate(steps if len(steps) > 1 else [info]):
            usage = _usage(mapping(step.get("tokens")), model)
            if not (usage or error):
                self.pass_over("unfinished answer")
                continue
            logged = Logged(
                id=self.identify(self.origin, model, started_at, str(usage), number),
                started_at=started_at + number,
                ended_at=ended_at if number + 1 >= len(steps) else 0,
                usage=usage,
                model=model,
                provider=info.get("providerID"),
                subscription="copilot" in string(info.get("providerID")),
                cost=step.get("cost"),
                failed=not usage,
                status=dig(error, "data", "statusCode"),
                session=info.get("sessionID"),
                thread=info.get("summary") is True,
                client="opencode",
                project=project_in(dig(info, "path", "root"))
                or project_in(dig(info, "path", "cwd")),
            )
            self.hold(logged)


def _usage(tokens: Json, model: str) -> Json | None:
    fresh, output, reasoning = (count(tokens.get(key)) for key in ("input", "output", "reasoning"))
    read, write = dig(tokens, "cache", "read"), dig(tokens, "cache", "write")
    # Whether output includes reasoning depends on the version. Before `total`, OpenAI's did.
    if total := count(tokens.get("total")):
        is_included = total == fresh + count(read) + count(write) + output
    else:
        is_included = bool(OPENAI_MODEL.match(model)) and output >= reasoning
    output += 0 if is_included else reasoning
    return counted(tokens.get("input"), output, read, write, with_cache=False)
