"""LangSmith's runs: as its API or a bulk export gives them, or as its SDK sends them."""

from collections.abc import Iterator
from functools import partial

import msgspec

from observer.importers import reader
from observer.importers.logged import Logged, counted, time_if_any, time_of
from observer.importers.records import unquoted
from observer.importers.telemetry.messages import providers_answer, request_from
from observer.model.values import Json, count, dig, listed, mapping, present, string

CALLS = ("llm", "embedding")
TIERS = ("priority", "flex")  # LangChain puts these before the names of their counts
SESSION = ("session_id", "thread_id", "conversation_id")


class Reader(reader.Reader):
    def note(self, record: Json) -> None:
        if "post" in record or "patch" in record:
            halves = map(mapping, [*listed(record.get("post")), *listed(record.get("patch"))])
            self.note_each(halves, self._note_half, "a run")
        else:
            runs = map(mapping, listed(record.get("runs") or record))
            self.note_each((run for top in runs for run in _tree(top)), self._note_run, "a run")

    def _note_half(self, half: Json) -> None:
        """The SDK posts a run when it starts, and patches it when it ends, in any later batch."""
        key = self.identify(self.origin, str(half.get("id")))
        other = self.shared.halves.get(key)
        run = (msgspec.json.decode(other) if other else {}) | present(half)
        is_call = run.get("run_type") in (*CALLS, None)
        self.shared.halves.put(key, msgspec.json.encode(run if is_call else {"run_type": "seen"}))
        if "run_type" in run and (is_call or not other):
            self._note_run(run)
        if "inputs" in run and "end_time" in run:
            self.copies.discard(key)
        else:
            self.copies.add(key)

    def _note_run(self, run: Json) -> None:
        if "run_type" not in run:
            raise ValueError("run_type is missing")
        named = partial(self.identify, self.origin)
        call_id = named(str(run.get("id") or run.get("start_time")))
        self.shared.nesting.place(call_id, named(str(run.get("parent_run_id"))))
        if run["run_type"] not in CALLS:
            self.pass_over(run["run_type"])
            return
        extra, outputs = (mapping(unquoted(run.get(key))) for key in ("extra", "outputs"))
        metadata, settings = mapping(extra.get("metadata")), mapping(extra.get("invocation_params"))
        message = _answer(outputs)
        about = mapping(message.get("response_metadata")) or outputs
        counts = message.get("usage_metadata") or metadata.get("usage_metadata")
        usage, tier = _usage(mapping(counts) or _totals(run))
        inputs = unquoted(run.get("inputs"))
        requested = metadata.get("ls_model_name") or dig(inputs, "model") or settings.get("model")
        url, request = request_from(inputs, settings | {"model": requested})
        response_id = string(about.get("id") or dig(outputs, "llm_output", "id"))
        logged = Logged(
            id=call_id,
            started_at=time_of(run.get("start_time"), "start_time"),
            ended_at=time_if_any(run.get("end_time"), "end_time"),
            first_byte_at=time_if_any(run.get("first_token_time"), "first_token_time"),
            url=url,
            request=request,
            response=providers_answer(outputs) or _claudes_answer(about),
            answer=message,
            usage=usage,
            generates=run["run_type"] == "llm",
            model=about.get("model_name") or about.get("model"),
            requested_model=requested,
            provider=metadata.get("ls_provider"),
            tier=about.get("service_tier") or tier,
            cost=run.get("total_cost"),
            response_id=response_id,
            failed=bool(run.get("error")) and not usage,
            session=next(filter(None, map(metadata.get, SESSION)), run.get("trace_id")),
            thread=string(metadata.get("langgraph_node")),
            team=metadata.get("team"),
            project=metadata.get("project") or run.get("session_name"),
            user=metadata.get("user_id"),
        )
        self.shared.nesting.note(self.hold(logged))


def _tree(run: Json) -> Iterator[Json]:
    yield run
    for child in listed(run.get("child_runs")):
        yield from _tree({"parent_run_id": run.get("id")} | mapping(child))


def _answer(outputs: Json) -> Json:
    """LangChain's message, else what a wrapped client returned."""
    for generations in listed(outputs.get("generations"))[:1]:
        for generation in listed(generations)[:1]:
            message = mapping(dig(generation, "message"))
            return mapping(message.get("kwargs")) or message
    return outputs


def _claudes_answer(about: Json) -> Json | None:
    """LangChain keeps Claude's own usage, which also has searches, speed and region."""
    is_claudes = "cache_read_input_tokens" in mapping(about.get("usage"))
    return about | {"type": "message"} if is_claudes else None


def _totals(run: Json) -> Json:
    return {
        "input_tokens": run.get("prompt_tokens"),
        "output_tokens": run.get("completion_tokens"),
        "input_token_details": unquoted(run.get("prompt_token_details")),
    }


def _usage(counts: Json) -> tuple[Json | None, str]:
    """And the service tier, if the counts name one."""
    details = mapping(counts.get("input_token_details"))
    tier = next((tier for tier in TIERS if tier in details), "")
    read = details.get(f"{tier}_cache_read", details.get("cache_read"))
    hour = details.get("ephemeral_1h_input_tokens")
    split = count(hour) + count(details.get("ephemeral_5m_input_tokens"))
    write = split or details.get("cache_creation")
    tokens, output = counts.get("input_tokens"), counts.get("output_tokens")
    thoughts = count(dig(counts, "output_token_details", "reasoning"))
    if thoughts and count(counts.get("total_tokens")) == count(tokens) + count(output) + thoughts:
        output = count(output) + thoughts  # Gemini's were counted apart
    return counted(tokens, output, read, write, hour=hour), tier
