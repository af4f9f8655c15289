"""Qwen Code's session logs, which have Claude Code's layout and Gemini's counts."""

from observer.importers import reader
from observer.importers.agents.gemini_cli import GEMINI_COUNTS, gemini_usage
from observer.importers.logged import Logged, project_in, sent_at, time_of
from observer.importers.records import Bytes
from observer.model.values import Json, count, dig, mapping, string

COUNTS = ("prompt", "cachedContent", "toolUsePrompt", "candidates", "thoughts", "total")


class Reader(reader.Reader):
    def begin(self, preview: list[Bytes]) -> None:
        self._asked_at = 0

    def note(self, record: Json) -> None:
        at = time_of(record.get("timestamp"), "timestamp")
        event = mapping(dig(record, "systemPayload", "uiEvent"))
        if usage := mapping(record.get("usageMetadata")):
            self._note_call(record, {}, [usage.get(f"{name}TokenCount") for name in COUNTS], at)
        elif event.get("event.name") == "qwen-code.api_response":
            counts = [event.get(f"{name}_token_count") for name in GEMINI_COUNTS]
            if count(counts[0]):
                self._note_call(record, event, counts, at)
        if record.get("type") != "system":
            self._asked_at = at

    def _note_call(self, record: Json, event: Json, counts: list[object], at: int) -> None:
        """A turn is logged as an event and as an answer, and a background call only as an event.

        The two share no id and may be in separate files, so they are matched when they are read.
        """
        agent = record.get("agentId") or event.get("subagent_id") or event.get("subagent_name")
        took = count(event.get("duration_ms")) * 1000
        logged = Logged(
            id=self.identify(self.origin, str(record.get("uuid")), at),
            started_at=sent_at(at - took if took else self._asked_at, at),
            ended_at=at,
            usage=gemini_usage(*counts),
            model=(event or record).get("model"),
            session=record.get("sessionId"),
            thread=(string(agent), bool(event)),
            response_id=event.get("response_id"),
            client="QwenCode",
            project=project_in(record.get("cwd")),
        )
        self.hold(logged).origin = f"{self.origin}:events" if event else self.origin
