"""Two days at a made-up company: four apps that each miss the cache in a way of their own, and
one that doesn't."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from random import Random

from cacheshadow.demo.caches import Json
from cacheshadow.demo.prose import Prose

DAYS = 2
HOUR = 3600
MESSAGES = "anthropic/v1/messages"
CHAT = "openai/v1/chat/completions"
RESPONSES = "openai/v1/responses"
MARKER = {"cache_control": {"type": "ephemeral"}}


@dataclass(frozen=True)
class Call:
    at: float  # Unix seconds
    route: str  # the path on the sidecar
    request: Json
    label: str = ""
    session: str = ""


def script(start: float) -> list[Call]:
    """`start` is a midnight."""
    apps = (support_chat, invoice_reader, research_agent, policy_search, coding_agent)
    calls = [call for app in apps for call in app(Random(app.__name__), start)]
    return sorted(calls, key=lambda call: call.at)


def _arrivals(random: Random, start: float, a_day: int) -> list[float]:
    """Busiest in the early afternoon."""
    return sorted(
        start + (day * 24 + random.triangular(3, 23, 14)) * HOUR
        for day in range(DAYS)
        for _ in range(a_day)
    )


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _tools(prose: Prose, names: str, schema_key: str) -> list[Json]:
    return [
        {
            "name": name,
            "description": prose.lines(9),
            schema_key: {
                "type": "object",
                "properties": {"query": {"type": "string", "description": prose.sentence()}},
                "required": ["query"],
            },
        }
        for name in names.split()
    ]


def _with_marker(history: list[Json]) -> list[Json]:
    *earlier, last = history
    *blocks, final = last["content"]
    return [*earlier, last | {"content": [*blocks, final | MARKER]}]


def support_chat(random: Random, start: float) -> Iterator[Call]:
    """Its markers are right, but the system prompt tells the time on line 3."""
    prose = Prose(random, "order, refund, delivery date, warranty, return label, gift card")
    tools = _tools(prose, "find_order start_return", "input_schema")
    rules = prose.lines(330, "- ")
    for number, at in enumerate(_arrivals(random, start, 42)):
        history: list[Json] = []
        for _ in range(random.randint(2, 6)):
            history.append({"role": "user", "content": [_text(prose.question())]})
            system = (
                "You are the support assistant of an outdoor shop.\n"
                "Be brief, and be kind.\n"
                f"Current time: {datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC\n{rules}"
            )
            request = {
                "model": "claude-sonnet-5-6",
                "max_tokens": 1024,
                "tools": tools,
                "system": [_text(system) | MARKER],
                "messages": _with_marker(history),
            }
            yield Call(at, MESSAGES, request, "support-chat", f"chat-{number + 1}")
            history.append({"role": "assistant", "content": [_text(prose.lines(4))]})
            at += random.uniform(20, 150)


def invoice_reader(random: Random, start: float) -> Iterator[Call]:
    """The instructions and the invoice share one message, so each call writes and none reads."""
    prose = Prose(random, "subtotal, tax line, freight charge, credit note, unit price, deposit")
    instructions = "Extract this invoice as JSON.\n" + prose.lines(260, "- ")
    for at in _arrivals(random, start, 7):
        for _ in range(random.randint(8, 22)):
            prompt = f"{instructions}\n\n{prose.figures(random.randint(40, 160))}"
            request = {"model": "gpt-6.2-sol", "input": [{"role": "user", "content": prompt}]}
            yield Call(at, RESPONSES, request, "invoice-reader")
            at += random.uniform(8, 30)


def research_agent(random: Random, start: float) -> Iterator[Call]:
    """Each of three workers lists the tools in an order of its own."""
    prose = Prose(random, "filing, forecast, market share, press release, survey, patent")
    names = "fetch_page read_filing run_query save_note search_news search_web"
    tools = [{"type": "function", "function": tool} for tool in _tools(prose, names, "parameters")]
    orders = [random.sample(tools, len(tools)) for _ in range(3)]
    system = {"role": "developer", "content": "You research markets.\n" + prose.lines(90, "- ")}
    for number, at in enumerate(_arrivals(random, start, 15)):
        history: list[Json] = [system, {"role": "user", "content": prose.question()}]
        for turn in range(random.randint(4, 9)):
            request = {"model": "gpt-6.2-sol", "tools": random.choice(orders), "messages": history}
            yield Call(at, CHAT, request, "research-agent", f"task-{number + 1}")
            call_id = f"call_{number}_{turn}"
            function = {"name": "search_web", "arguments": f'{{"query": "{prose.subject()}"}}'}
            use = {"id": call_id, "type": "function", "function": function}
            history = [
                *history,
                {"role": "assistant", "tool_calls": [use]},
                {"role": "tool", "tool_call_id": call_id, "content": prose.lines(45)},
            ]
            at += random.uniform(10, 40)


def policy_search(random: Random, start: float) -> Iterator[Call]:
    """It sends the whole handbook with no marker, a few times an hour."""
    prose = Prose(random, "leave request, expense claim, travel booking, pay slip, contract")
    handbook = "Answer from this staff handbook.\n" + prose.lines(700)
    for at in _arrivals(random, start, 60):
        request = {
            "model": "claude-sonnet-5-6",
            "max_tokens": 1024,
            "system": handbook,
            "messages": [{"role": "user", "content": prose.question()}],
        }
        yield Call(at, MESSAGES, request, "policy-search")


def coding_agent(random: Random, start: float) -> Iterator[Call]:
    """Healthy: a stable head, and a marker that moves with the conversation."""
    prose = Prose(random, "test, migration, stack trace, commit, config file, benchmark")
    tools = _tools(prose, "bash edit_file grep read_file", "input_schema")
    system = [_text("You are a careful programmer.\n" + prose.lines(120, "- ")) | MARKER]
    for number, at in enumerate(_arrivals(random, start, 4)):
        history: list[Json] = [{"role": "user", "content": [_text(prose.question())]}]
        for turn in range(random.randint(14, 26)):
            request = {
                "model": "claude-opus-5-6",
                "max_tokens": 8192,
                "tools": tools,
                "system": system,
                "messages": _with_marker(history),
            }
            yield Call(at, MESSAGES, request, "coding-agent", f"branch-{number + 1}")
            use_id, query = f"toolu_{number}_{turn}", {"query": prose.subject()}
            use = {"type": "tool_use", "id": use_id, "name": "grep", "input": query}
            result = {"type": "tool_result", "tool_use_id": use_id, "content": prose.lines(25)}
            history += [
                {"role": "assistant", "content": [use]},
                {"role": "user", "content": [result]},
            ]
            at += random.uniform(10, 60)
