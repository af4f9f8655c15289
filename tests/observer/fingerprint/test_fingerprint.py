import json
import random
import time

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from msgspec.structs import astuple

from observer.exchange import Exchange
from observer.fingerprint import memo
from observer.fingerprint.fingerprinter import Fingerprinter
from observer.model.observation import (
    OUTLINE_SHIFT,
    SCRIPT_SHIFT,
    Kind,
    Looks,
    Outline,
    Role,
    Script,
)
from observer.wire.observe import observe, observe_all
from tests.observer.dialects.wire import ANTHROPIC, KEY, MARK, ask, pieces, see, text, user


def block_of(content, key=KEY):
    return Fingerprinter(key).text(content, Role.SYSTEM)


def words(count, seed=1):
    rng = random.Random(seed)
    return " ".join("".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 8))) for _ in range(count))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.text("ab1 .\n\r\t\\n你。😀\x1c", max_size=8), st.integers(1, 300)), max_size=5
    )
)
@example([("\n", 70_000)])
@example([("a", 1), (" " * 199 + "\n", 600)])
@example([("a.", 1), (" ", 70_000)])
@example([("x", 200_000)])
def test_pieces_tile_the_text_and_end_at_their_line_breaks(runs):
    content = "".join(run * times for run, times in runs)
    at = 0
    for piece in pieces(block_of(content)):
        part = content[at : at + int(piece["size"])]
        assert part and part.count("\n") == piece["newlines"]
        assert "\n" not in part or (part.endswith("\n") and not part.partition("\n")[2].strip())
        at += len(part)
    assert at == len(content)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.text("a1:  .\n\n\r", max_size=8), st.integers(1, 300)), max_size=6))
def test_a_system_prompt_is_cut_like_any_other_text(runs):
    fingerprinter = Fingerprinter(KEY)
    for clock in ("9:59", "10:00"):
        content = clock + "".join(run * times for run, times in runs)
        system, said = (fingerprinter.text(content, role) for role in (Role.SYSTEM, Role.USER))
        assert (system.pieces, system.padding) == (said.pieces, said.padding)


TEXTS = st.lists(st.tuples(st.text("a1:  .\n\r你", max_size=8), st.integers(1, 300)), max_size=4)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(TEXTS, st.sampled_from([Role.SYSTEM, Role.USER])), max_size=6))
@example([([("a b\n", 40_000 + n)], Role.USER) for n in range(3)])
def test_texts_cut_together_are_cut_as_each_is_alone(drawn):
    texts = [("".join(run * times for run, times in runs), role) for runs, role in drawn]
    fingerprinter = Fingerprinter(KEY)
    with fingerprinter.batch():
        together = [fingerprinter.text(*each) for each in texts]
    alone = [Fingerprinter(KEY).text(*each) for each in texts]
    assert list(map(astuple, together)) == list(map(astuple, alone))


def test_blank_lines_join_the_piece_before_and_trailing_space_is_not_hashed():
    spaced, tight = pieces(block_of("one  \n\n \ntwo")), pieces(block_of("one\ntwo\n"))
    assert (list(spaced["size"]), list(spaced["newlines"])) == ([9, 3], [3, 0])
    assert list(spaced["hash"]) == list(tight["hash"])


@pytest.mark.parametrize("joint", ["\n", ". ", "。", " ", "\\n"])
def test_a_clock_changes_only_a_short_piece(joint):
    before, after = (joint.join(words(12, seed + line) for line in range(40)) for seed in (0, 99))
    first, second = (
        pieces(block_of(f"{before}{joint}it is {clock} here{joint}{after}"))
        for clock in ("2027-01-02 9:59", "2027-01-02 10:00")
    )
    assert len(first) == len(second)
    (changed,) = first[first["hash"] != second["hash"]]
    assert changed["kinds"] & 3 == Looks.TIME
    assert changed["size"] < (250 if joint == " " else 40)


def test_an_insertion_leaves_the_later_chunks_of_a_long_line_alone():
    line = words(3000)
    first, second = (set(pieces(block_of(it))["hash"]) for it in (line, f"well then {line}"))
    assert len(first) > 100
    assert len(first - second) <= 2


LOOKS = {
    Looks.TEXT: ["no digits here", "deadbeef May"],
    Looks.TIME: [
        "Now: 2027-01-02",
        "at 9:05 pm",
        "2/1/2027",
        "Saturday, January 2",
        "2nd of March",
        "Dec 2026",
        "ts=1798900000",
        "1798900000123",
        "2027年1月2日",
        "id 3f9a2c1 at 14:05",
    ],
    Looks.ID: [
        "550e8400-e29b-41d4-a716-446655440000",
        "toolu_01A09q90qw90lq917835lq9",
        "commit 3f9a2c1",
        "order_20417",
        "cch=a1b2c3;",
        '{"id":"dpob6y0z"}',
    ],
    Looks.NUMBER: [
        "3 items",
        "version 1.2.3",
        "utf8 and sha256",
        "1e5",
        "you must 3",
        "12000 tokens",
    ],
}


@pytest.mark.parametrize("looks", LOOKS)
def test_what_a_piece_looks_like(looks):
    found = pieces(block_of("\n".join(LOOKS[looks])))["kinds"] & 3
    assert dict(zip(LOOKS[looks], found, strict=True)) == dict.fromkeys(LOOKS[looks], looks)


@pytest.mark.parametrize(
    ("content", "padding"),
    [("a b\n\n    c\r\nd\n", 0), ("a   b", 2), ("a  \nb", 2), ("a\n\n\n\nb", 2), ("a \nb", 1)],
)
def test_padding_leaves_out_indentation_and_one_blank_line(content, padding):
    assert block_of(content).padding == padding


@pytest.mark.parametrize(
    ("content", "padding"),
    [
        ("a" * 2000 + " " * 401 + "b" * 1599, 400),
        ("A short sentence.   " * 20 + "End.", 40),
        ("a" * 1000 + " " * 2000 + "\nb", 2000),
    ],
)
def test_padding_does_not_depend_on_where_a_long_line_is_cut(content, padding):
    assert block_of(content).padding == padding


def sketch_of(content, key=KEY):
    return see(ANTHROPIC, ask(user(content)), fingerprinter=Fingerprinter(key)).sketch


def test_every_hash_depends_on_the_key_and_no_boundary_does():
    content = words(400)
    one, other = block_of(content), block_of(content, b"another key")
    assert one.hash != other.hash
    assert not set(pieces(one)["hash"]) & set(pieces(other)["hash"])
    assert list(pieces(one)["size"]) == list(pieces(other)["size"])
    assert sketch_of(content) != sketch_of(content, b"another key")


def test_fingerprints_never_change_between_releases():
    """Stored traffic can't be hashed again, so new calls must keep matching it."""
    fingerprinter = Fingerprinter(KEY)
    block = fingerprinter.text("Hello.\n", Role.USER)
    assert (fingerprinter.fingerprint("Hello."), block.hash, block.pieces[:-1].hex()) == (
        10453637199710786193,
        701202702542181150,
        "911292bb070001",
    )


def test_text_is_kept_only_on_request():
    assert block_of("Hello").text is None
    assert Fingerprinter(KEY, keep_text=True).text("Hello", Role.USER).text == "Hello"


def test_an_opaque_block_is_known_by_its_identity():
    opaque = Fingerprinter(KEY).opaque
    assert opaque("a", 64) == opaque(b"a", 64)
    assert len({opaque("a").hash, opaque("b").hash, opaque("a", role=Role.SYSTEM).hash}) == 3
    assert (opaque("a", 64).kind, opaque("a", 64).size) == (Kind.OPAQUE, 64)


def test_sketches_measure_shared_wording():
    def similarity(*texts):
        one, other = (np.frombuffer(sketch_of(it), "<u2") for it in texts)
        return (one == other).mean()

    assert similarity("Where is my order?", "where is  my order") == 1
    assert similarity(words(200), f"{words(200)} thanks") > 0.9
    assert 0.1 < similarity(f"{words(100)} {words(100, 2)}", f"{words(100)} {words(100, 3)}") < 0.6
    assert similarity(words(200), words(200, 2)) < 0.1
    assert similarity("yes", "no") == 0


def test_what_was_read_before_never_changes_an_observation(monkeypatch):
    monkeypatch.setattr(memo, "BUDGET_BYTES", 30 * memo.ENTRY_BYTES)
    rng, shared = random.Random(1), Fingerprinter(KEY)
    said = [user(text(f"turn {n}", **(MARK if n % 3 else {}))) for n in range(40)]
    for _ in range(200):
        request = ask(*rng.sample(said, 4), system=[rng.choice(said)["content"][0]])
        assert see(ANTHROPIC, request, fingerprinter=shared) == see(ANTHROPIC, request)
        assert sum(map(len, shared.memo.tables.values())) <= 31


def test_a_memo_that_fills_up_hides_no_clock(monkeypatch):
    monkeypatch.setattr(memo, "BUDGET_BYTES", 3 * memo.ENTRY_BYTES)
    exchanges, fingerprinter = [], Fingerprinter(KEY)
    for at in range(1_800_000_000, 1_800_000_010):
        system = time.strftime("Now: %F %T\n", time.gmtime(at)) + words(500)
        body = json.dumps(ask(user(text("Hello")), system=system)).encode()
        exchanges.append(Exchange(started_at=at, url=ANTHROPIC, request_body=body))
    calls = observe_all(exchanges, fingerprinter) + [observe(it, fingerprinter) for it in exchanges]
    assert [call.clock_at for call in calls] == [1] * 20


@pytest.mark.parametrize(
    ("line", "script", "outline"),
    [
        ("Answer every question in two plain sentences.", Script.PROSE, Outline.PLAIN),
        ("## refunds and the returns policy", Script.PROSE, Outline.OPENS),
        ("- answer in the language of the question", Script.PROSE, Outline.LIST_ITEM),
        ("</ctx>", Script.CODE, Outline.CLOSES),
        ("  <ctx>", Script.BRACKET, Outline.OPENS),
        ('  "user": {', Script.BRACKET, Outline.OPENS),
        ("    },", Script.INDENTED, Outline.CLOSES),
        ("<a>b</a>", Script.CODE, Outline.LIST_ITEM),
        ("    - an indented item", Script.INDENTED, Outline.LIST_ITEM),
        ('{"id":7,"tags":["a","b"]}', Script.CODE, Outline.PLAIN),
        ("1042, 77.5, 90311, 4", Script.FIGURES, Outline.PLAIN),
        ("TWFuIGlzIGRpc3Rpbmd1aXNoZWQ3MjE5", Script.ENCODED, Outline.PLAIN),
        ("请用两句话回答", Script.IDEOGRAPHS, Outline.PLAIN),
        ("Отвечайте двумя предложениями", Script.OTHER_ALPHABET, Outline.PLAIN),
    ],
)
def test_a_piece_notes_its_script_and_its_part_in_the_outline(line, script, outline):
    kinds = pieces(block_of(f"First line.\n{line}\nLast line."))["kinds"][1]
    assert (kinds >> SCRIPT_SHIFT, kinds >> OUTLINE_SHIFT & 3) == (script, outline)
