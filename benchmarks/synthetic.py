"""Seeded traffic of any size, built as Observations so that no request has to be parsed.

    python -m benchmarks.synthetic HOME [--requests N] [--days D] [--seed S]

Six workloads share the period: short conversations and one-shot calls, some cached well and some
with a fault. Usage follows a simple account of each provider's cache.
"""

import argparse
import heapq
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count, islice
from pathlib import Path

from observer.fingerprint.fingerprinter import Fingerprinter
from observer.model.observation import SECOND, Api, Block, Kind, Marker, Observation, Role, Usage
from observer.store.store import Store

KEY = b"benchmark".ljust(32)
START = int(datetime(2026, 11, 1, tzinfo=UTC).timestamp()) * SECOND
TTL = 300 * SECOND
CHARACTERS_A_TOKEN = 4
WORDS = ("order", "refund", "parcel", "invoice", "policy", "review", "the", "of", "when", "a")


@dataclass
class App:
    label: str
    model: str
    weight: float
    head_tokens: int
    most_turns: int = 1
    marks: bool = False
    clock: bool = False  # the system prompt starts with the time
    tools: int = 0  # sent in a new order in each conversation
    head: list[Block] = field(default_factory=list)
    last_sent: int = 0

    @property
    def is_claude(self) -> bool:
        return self.model.startswith("claude")


def _apps() -> list[App]:
    return [
        App("support-chat", "claude-sonnet-4-5", 3, 2400, most_turns=6, marks=True),
        App("classifier", "claude-haiku-4-5", 6, 5000),
        App("triage", "claude-sonnet-4-5", 2, 1800, marks=True, clock=True),
        App("research-agent", "claude-sonnet-4-5", 1, 1500, most_turns=5, marks=True, tools=4),
        App("assistant", "gpt-4.1", 2, 1600, most_turns=4),
        App("titles", "gpt-4.1-mini", 4, 60),
    ]


def _tokens(blocks: list[Block]) -> int:
    return sum(block.size for block in blocks) // CHARACTERS_A_TOKEN


class _Writer:
    def __init__(self, seed: int) -> None:
        self.rng, self.fingerprinter, self.apps = random.Random(seed), Fingerprinter(KEY), _apps()
        self.numbers = count(1)
        for app in self.apps:
            app.head = [self._tool(app, number) for number in range(app.tools)]
            app.head.append(self.fingerprinter.text(self._prose(app.head_tokens), Role.SYSTEM))

    def _prose(self, tokens: int) -> str:
        lines = (" ".join(self.rng.choices(WORDS, k=14)) for _ in range(tokens // 20))
        return ".\n".join(lines)

    def _tool(self, app: App, number: int) -> Block:
        text, name = self._prose(300), f"{app.label}-tool-{number}"
        return self.fingerprinter.structured([name, text], text, Role.TOOLS, Kind.TOOL, name)

    def _message(self, role: Role) -> Block:
        unique = self.rng.getrandbits(64)
        return Block(unique, unique, role, Kind.TEXT, 80 + unique % 1200)

    def _head(self, app: App, at: int) -> list[Block]:
        *tools, system = app.head
        self.rng.shuffle(tools)
        if app.clock:
            now = f"The time is {datetime.fromtimestamp(at / SECOND, UTC).isoformat()}.\n"
            return [self.fingerprinter.text(now, Role.SYSTEM), system]
        return [*tools, system]

    def conversation(self, at: int) -> Iterator[Observation]:
        (app,) = self.rng.choices(self.apps, [app.weight for app in self.apps])
        head = self._head(app, at)
        is_warm = at - app.last_sent < TTL and not (app.clock or app.tools)
        app.last_sent, cached, blocks = at, _tokens(head) * is_warm, head
        session = f"{app.label}-{next(self.numbers)}" * (app.most_turns > 1)
        for turn in range(self.rng.randint(1, app.most_turns)):
            answer = [self._message(Role.ASSISTANT)] if turn else []
            blocks = [*blocks, *answer, self._message(Role.USER)]
            yield self._call(app, at, session, blocks, cached)
            cached, at = _tokens(blocks), at + self.rng.randint(5 * SECOND, 90 * SECOND)

    def _call(
        self, app: App, at: int, session: str, blocks: list[Block], cached: int
    ) -> Observation:
        total, output = _tokens(blocks), self.rng.randint(20, 400)
        head = sum(block.role < Role.USER for block in blocks)
        marked = sorted({head, len(blocks) if session else head}) * app.marks
        if app.is_claude:
            read = cached * app.marks
            written = _tokens(blocks[: marked[-1]]) - read if marked else 0
            shape = f"system={'.,' * (head - app.tools)} messages={'c,' * (len(blocks) - head)}"
            shape = f"tools={'.,' * app.tools} " * bool(app.tools) + shape
        else:
            read, written = cached // 128 * 128 * (cached >= 1024), 0
            shape = f"messages={'s,' * len(blocks)}"
        unique, account = self.rng.getrandbits(64), 1 + app.is_claude
        return Observation(
            id=unique,
            started_at=at,
            first_byte_at=at + SECOND // 2,
            ended_at=at + 3 * SECOND,
            api=Api.ANTHROPIC_MESSAGES if app.is_claude else Api.OPENAI_CHAT,
            provider="anthropic" if app.is_claude else "openai",
            model=app.model,
            requested_model=app.model,
            key=account,
            account=account,
            label=app.label,
            session=session,
            response_id=f"msg_{unique:016x}",
            usage=Usage(total - read - written, read, written, output=output),
            blocks=blocks,
            shape=shape,
            markers=tuple(Marker(length - 1) for length in marked),
            marker_style="cache_control" * app.marks,
            body_hash=unique,
        )


def observations(
    requests: int,
    days: float = 30,
    seed: int = 1,
    start: int = START,
    run: int = 0,
) -> Iterator[Observation]:
    """Exactly `requests` calls over about `days`, in time order and in bounded memory.

    Another `run` has the same prompts, and conversations of its own.
    """
    writer = _Writer(seed)
    if run:
        writer.rng, writer.numbers = random.Random(f"{seed} {run}"), count(run)
    weights = sum(app.weight for app in writer.apps)
    turns = sum(app.weight * (app.most_turns + 1) / 2 for app in writer.apps) / weights
    mean_gap = days * 86_400 * SECOND * turns / max(requests, 1)

    def endless() -> Iterator[Observation]:
        at, waiting = start, list[tuple[int, int, Observation]]()
        while True:
            for call in writer.conversation(at):
                heapq.heappush(waiting, (call.started_at, call.id, call))
            at += 1 + int(writer.rng.expovariate(1 / mean_gap))
            while waiting and waiting[0][0] < at:
                yield heapq.heappop(waiting)[2]

    return islice(endless(), requests)


def build_store(home: Path, requests: int, days: float = 30, seed: int = 1) -> Store:
    store = Store(home)
    store.add(observations(requests, days, seed), KEY)
    return store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path)
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--days", type=float, default=30)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    build_store(options.home, options.requests, options.days, options.seed)


if __name__ == "__main__":
    main()
