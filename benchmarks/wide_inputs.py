"""Traffic of awkward shapes, in each dialect and each importable format, at any size."""

import base64
import gzip
import json
import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import Any, NamedTuple

from tests.support import logs

type Json = dict[str, Any]
type Writer = Callable[[Path, int], object]

# Enough words that no two prompts share a line by chance. One in 14 ends a line.
WORDS = [
    "".join(letters) + ("\n" if number % 14 == 0 else "")
    for number, letters in enumerate(
        product("bdkmrt", "aeiou", "lnst", ("", "er", "ing", "ed,", "s."))
    )
] + ["2041", "17"]
CALLS_A_WORKLOAD = 6
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/anthropic.claude-sonnet-4-5-v1:0"
GOOGLE = "https://generativelanguage.googleapis.com/v1beta"
USAGE_EXPORT = "".join(
    [
        "usage_date_utc,model_version,uncached_input_tokens,cache_read_input_tokens,output_tokens\n",
        *(f"{logs.at(86_400 * day)[:10]},{logs.CLAUDE},900000,0,900\n" for day in range(-30, 30)),
    ]
)


class Chat(NamedTuple):
    system: str
    turns: list[str]
    image: str = ""
    label: str = ""


def prose(seed: int, words: int) -> str:
    return " ".join(random.Random(seed).choices(WORDS, k=words))


def one_liners(count: int) -> Iterator[Chat]:
    return (Chat("Be brief.", [f"Where is order {n}?"]) for n in range(count))


def conversations(count: int, length: int = 20, words: int = 150) -> Iterator[Chat]:
    system, turns = prose(0, 1500), list[str]()
    for n in range(count):
        turns = [*turns, prose(-n, words // 3)] if n % length else []
        turns.append(prose(n, words))
        yield Chat(system, turns)


def images(count: int) -> Iterator[Chat]:
    for n in range(count):
        image = base64.b64encode(random.Random(n).randbytes(1 << 20)).decode()
        yield Chat("Describe it.", ["What is this?"], image)


def workloads(count: int) -> Iterator[Chat]:
    """Each has enough calls for a finding, and every other one a clock."""
    for n in range(count):
        app = n // CALLS_A_WORKLOAD
        system = f"Now: {logs.at(n)}\n" * (app % 2) + prose(app, 900)
        yield Chat(system, [prose(-n, 20)], label=f"app {app}")


def clocks(count: int) -> Iterator[Chat]:
    rules = prose(0, 1500)
    return (Chat(f"Now: {logs.at(n)}\n{rules}", [prose(n, 20)]) for n in range(count))


def passages(count: int, pool: int, name: str) -> Iterator[Chat]:
    """Eight of a pool in each prompt, in any order."""
    rules, texts = prose(0, 1500), [f"## {name}\n{prose(n + 1, 150)}" for n in range(pool)]
    for n in range(count):
        yield Chat("\n\n".join([*random.Random(n).sample(texts, 8), rules]), [prose(-n, 20)])


def scratchpads(count: int) -> Iterator[Chat]:
    rules, pad = prose(0, 1500), ""
    for n in range(count):
        pad = f"{pad if n % 20 else ''}\n{prose(n + 1, 100)}"
        yield Chat(rules, [f"{pad}\nWhat is the next step?"])


def documents(count: int) -> Iterator[Chat]:
    """Each is read under four instructions."""
    return (Chat(prose(-(n % 4), 100), [prose(n // 4 + 9, 2000)]) for n in range(count))


def tenants(count: int) -> Iterator[Chat]:
    """A user's text ahead of a tenant's, ahead of everyone's."""
    rules = prose(0, 1000)
    for n in range(count):
        user = n // 200 * 20 + n % 20
        yield Chat(f"{prose(-user, 200)}\n{prose(user % 5 + 1, 600)}\n{rules}", [prose(n + 9, 20)])


def windows(count: int) -> Iterator[Chat]:
    for chat in conversations(count, length=100):
        yield chat._replace(turns=chat.turns[-21:])


def in_dialect(dialect: str, number: int, chat: Chat) -> Json:
    """A line of Exchange JSONL."""
    tokens = (len(chat.system) + sum(map(len, chat.turns))) // 4 + 1000 * bool(chat.image)
    said = [(("user", "assistant")[at % 2], text) for at, text in enumerate(chat.turns)]
    plain: list[Json] = [{"role": role, "content": text} for role, text in said]
    if chat.image:
        source = {"type": "base64", "media_type": "image/png", "data": chat.image}
        plain.insert(0, {"role": "user", "content": [{"type": "image", "source": source}]})
    claude = {"model": logs.CLAUDE, "system": chat.system, "messages": plain}
    answer: Json = {"id": f"id_{number}", "usage": logs.claude_usage(tokens)}
    request: Json
    match dialect:
        case "anthropic":
            url, request = logs.URL, claude
        case "invoke":
            url, request = f"{BEDROCK}/invoke", claude | {"anthropic_version": "bedrock-2023-05-31"}
        case "chat":
            url = "https://api.openai.com/v1/chat/completions"
            messages = [{"role": "system", "content": chat.system}, *plain]
            request = {"model": "gpt-5", "messages": messages}
            answer["usage"] = {"prompt_tokens": tokens, "completion_tokens": 9}
        case "responses":
            url = "https://api.openai.com/v1/responses"
            request = {"model": "gpt-5", "instructions": chat.system, "input": plain}
            answer["usage"] = {"input_tokens": tokens, "output_tokens": 9}
        case "gemini":
            url = f"{GOOGLE}/models/gemini-2.5-pro:generateContent"
            contents = [{"role": role, "parts": [{"text": text}]} for role, text in said]
            request = {
                "systemInstruction": {"parts": [{"text": chat.system}]},
                "contents": contents,
            }
            answer = {"usageMetadata": {"promptTokenCount": tokens, "candidatesTokenCount": 9}}
        case "interactions":
            url = f"{GOOGLE}/interactions"
            request = {"model": "gemini-2.5-pro", "system_instruction": chat.system, "input": plain}
            answer["usage"] = {"total_input_tokens": tokens, "total_output_tokens": 9}
        case _:
            url = f"{BEDROCK}/converse"
            contents = [{"role": role, "content": [{"text": text}]} for role, text in said]
            request = {"system": [{"text": chat.system}], "messages": contents}
            answer = {"usage": {"inputTokens": tokens, "outputTokens": 9}}
    line = {"sent_at": logs.at(number), "url": url, "request": request, "response": answer}
    return line | ({"label": chat.label} if chat.label else {})


def _lines(chats: Iterable[Chat], dialect: str = "anthropic") -> Iterator[Json]:
    return (in_dialect(dialect, number, chat) for number, chat in enumerate(chats))


def _jsonl(chats: Callable[[int], Iterable[Chat]], dialect: str, path: Path, count: int) -> None:
    with path.open("w") as file:
        file.writelines(json.dumps(line) + "\n" for line in _lines(chats(count), dialect))


def _mixed_faults(path: Path, count: int) -> None:
    """The apps of the closed-loop test, side by side."""
    from tests.support.biller import Bill
    from tests.support.faulty_traffic import faulty_traffic

    calls = (call for seed in range(count) for call in faulty_traffic(seed)[0])
    Bill.of(sorted(islice(calls, count), key=lambda call: call.at)).write_log(path)


def _gzipped(path: Path, count: int) -> None:
    _jsonl(conversations, "anthropic", path, count)
    path.write_bytes(gzip.compress(path.read_bytes(), 1))


def _har(path: Path, count: int) -> None:
    entries = [
        {
            "startedDateTime": line["sent_at"],
            "request": {"url": line["url"], "postData": {"text": json.dumps(line["request"])}},
            "response": {"status": 200, "content": {"text": json.dumps(line["response"])}},
        }
        for line in _lines(conversations(count))
    ]
    path.write_bytes(logs.har(entries, indent=2))


def _log(name: str, path: Path, count: int) -> None:
    numbers = range(1, count + 1)
    if name == "mitmproxy_flows":
        path.write_bytes(logs.flow_file(map(logs.flow, numbers)))
    else:
        logs.write(path, map(_RECORDS[name], [0, *numbers]))


def _codex(n: int) -> object:
    tokens = 2000 + 500 * (n % 100)
    return logs.codex_start()[n] if n < 2 else logs.codex_count(5 * n, 60_000 * n, tokens)


def _promptless_conversation(path: Path, count: int) -> None:
    usages = (logs.claude_usage(read=300 * n, write=300) for n in range(count))
    logs.write(path, (logs.claude_answer(5 * n, n, usage) for n, usage in enumerate(usages)))


_RECORDS: dict[str, Callable[[int], object]] = {
    "claude_code": lambda n: logs.claude_answer(
        n, n, logs.claude_usage(read=900 * (n % 100)), sessionId=f"s{n // 100}"
    ),
    "codex": _codex,
    "litellm": logs.litellm_row,
    "otel": lambda n: logs.otlp(logs.span(n)),
    "block_trace": lambda n: logs.trace_line(
        99 * n, 6144 - n * 73 % 512, [0, 1, *range(n * 10, n * 10 + 10)]
    ),
}
_DIALECTS = ("anthropic", "chat", "responses", "gemini", "interactions", "converse", "invoke")

# How to write each, and the number of requests in its large form.
SHAPES: dict[str, tuple[Writer, int]] = {
    "one-line chats": (partial(_jsonl, one_liners, "anthropic"), 1_000_000),
    "one conversation": (
        partial(_jsonl, partial(conversations, length=2000, words=20), "anthropic"),
        2000,
    ),
    "one conversation without prompts": (_promptless_conversation, 2000),
    "1 MB images": (partial(_jsonl, images, "anthropic"), 300),
    "distinct workloads": (partial(_jsonl, workloads, "anthropic"), 10_000 * CALLS_A_WORKLOAD),
    "a clock in each": (partial(_jsonl, clocks, "anthropic"), 30_000),
}
_FAULTS: dict[str, Callable[[int], Iterable[Chat]]] = {
    "shuffled passages": partial(passages, pool=8, name="Passage"),
    "examples from a pool": partial(passages, pool=100, name="Example"),
    "growing scratchpads": scratchpads,
    "documents": documents,
    "tenants and users": tenants,
    "sliding windows": windows,
}
FAULTS: dict[str, tuple[Writer, int]] = {
    **{f"fault {name}": (partial(_jsonl, it, "anthropic"), 20_000) for name, it in _FAULTS.items()},
    "fault mixtures": (_mixed_faults, 20_000),
}
FILES: dict[str, tuple[Writer, int]] = {
    **SHAPES,
    **FAULTS,
    **{f"dialect {name}": (partial(_jsonl, conversations, name), 5000) for name in _DIALECTS},
    "format gzip": (_gzipped, 5000),
    "format har": (_har, 5000),
    "format mitmproxy_flows": (partial(_log, "mitmproxy_flows"), 5000),
    **{f"format {name}": (partial(_log, name), 50_000) for name in _RECORDS},
}
