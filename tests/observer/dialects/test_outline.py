"""A request is parsed only down to its lists, which must not show in what is kept."""

import json

import msgspec
import pytest

from tests.observer.dialects.wire import ANTHROPIC, CHAT, CONVERSE, GEMINI, ask, see, text, user
from tests.support.logs import read_all, write

SAID = {"role": "user", "parts": [{"text": "Hello"}]}
GENERATE = {"systemInstruction": {"parts": [{"text": "Be brief."}]}, "contents": [SAID]}
ALLOWED = {"type": "allowed_tools", "tools": [{"name": "a", "type": "function"}]}
TOOLS = {"tools": [{"toolSpec": {"name": "a"}}]}
REQUESTS = {
    "servers": (ANTHROPIC, ask(user(text("Hi")), mcp_servers=[{"name": "docs", "url": "u"}])),
    "a list in a setting": (CHAT, ask(user("Hi"), model="claude-x", tool_choice=ALLOWED)),
    "a list in an object": (CONVERSE, {"toolConfig": TOOLS, "messages": [user({"text": "Hi"})]}),
    "a bare element": (GEMINI, GENERATE | {"contents": SAID}),
    "a wrapped request": (GEMINI, {"model": "gemini-2.5-pro", "request": GENERATE}),
}


def content(seen):
    settings = seen.tools_settings, seen.system_settings, seen.messages_settings
    assert seen.blocks
    return seen.blocks, seen.shape, settings


@pytest.mark.parametrize("name", REQUESTS)
def test_spacing_changes_nothing(name):
    url, request = REQUESTS[name]
    spaced = json.dumps(request, indent=2).encode()
    assert content(see(url, spaced)) == content(see(url, msgspec.json.encode(request)))


@pytest.mark.parametrize("name", REQUESTS)
def test_a_logged_object_gives_what_its_text_gives(tmp_path, name):
    url, request = REQUESTS[name]
    line = {"sent_at": "2026-12-01", "url": url, "response": None}
    lines = [line | {"request": request}, line | {"request": json.dumps(request)}]
    (as_object, as_text), _ = read_all(write(tmp_path / "log", lines))
    assert content(as_object) == content(as_text)


def test_mcp_servers_are_told_apart_by_name_alone():
    def settings(**server):
        return see(ANTHROPIC, ask(mcp_servers=[server])).tools_settings

    assert settings(name="a", url="1") == settings(name="a", url="2") != settings(name="b", url="1")


def test_logged_requests_that_differ_in_any_field_are_not_identical(tmp_path):
    line = {"sent_at": "2026-12-01", "url": ANTHROPIC, "response": None}
    limits = (5000, 5, 5000)
    lines = [line | {"request": ask(user("Hi"), max_tokens=limit)} for limit in limits]
    (first, other, again), _ = read_all(write(tmp_path / "log", lines))
    assert first.body_hash == again.body_hash != other.body_hash
    assert len({first.id, other.id, again.id}) == 3
