"""An answer that uses what was kept equals one that doesn't, and replays only what has changed."""

import os
import shutil
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from copy import replace
from pathlib import Path
from random import Random
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from benchmarks.synthetic import KEY, START, observations
from cacheshadow.options.reading import Reading
from observer.errors import SourceChanged
from observer.model.observation import DAY, HOUR
from observer.model.traffic import Window
from observer.store import answers
from observer.store.pruning import Selection, prune
from observer.store.store import Store
from projections import analysis, memo
from projections.analysis import Options, analyse
from projections.browse.query import Query
from projections.browse.requests import Browser
from projections.planning import slices
from projections.pricing import PriceBook
from projections.pricing.entries import Alias
from projections.pricing.teams import Team, Teams
from projections.repairs.catalog import REPAIRS
from tests.projections.repairs.test_repairs import FAULTS
from tests.projections.test_invariants import CHECKS, odd_traffic
from tests.support.scripted import write_log
from tests.support.shop_traffic import asking, faulty, in_turn, logged, mended

APPS = ("support-chat", "classifier", "titles")  # few repairs apply, so a replay is quick
CALLS = [it for it in observations(700, days=14) if it.label in APPS][:330]
FIRST = 280


@pytest.fixture(autouse=True)
def replays(monkeypatch):
    """Small traffic counts as large. The value lists the slices that have been replayed."""
    monkeypatch.setattr(slices, "SLICE_CALLS", 300)
    monkeypatch.setattr(slices, "LARGE_CALLS", 0)
    monkeypatch.setattr(memo, "_code", lambda: "this version")
    made, replay = [], analysis.replay_slice

    def counted(traffic, rates, book, part, *rest):
        made.append(part)
        return replay(traffic, rates, book, part, *rest)

    monkeypatch.setattr(analysis, "replay_slice", counted)
    return made


@pytest.fixture
def store(home):
    Store(home).add(CALLS[:FIRST], KEY)
    return Store(home)


@pytest.fixture
def small_store(home):
    """One slice, for what doesn't depend on how traffic is cut. It has been asked once."""
    (store := Store(home)).add([it for it in CALLS[:60] if it.label != "support-chat"], KEY)
    answer(store.snapshot())
    return store


def kept(store):
    return sorted(store.home.glob(f"{answers.PREFIX}*/*"))


def forgetful(snapshot):
    return SimpleNamespace(census=snapshot.census, load=snapshot.load, losses=snapshot.losses)


def answer(source, book=None, **options):
    found = analyse(source, book or PriceBook(), Options(**options))
    return msgspec.json.encode([found.projection, Browser(found).page(Query(), 0, 10_000)])


@pytest.fixture
def checked(replays):
    """Compares an answer with the cold one. Gives the slices that it had to replay."""

    def check(store, book=None, **options):
        cold = answer(forgetful(store.snapshot()), book, **options)
        replays.clear()
        assert answer(store.snapshot(), book, **options) == cold
        return set(replays)

    return check


@pytest.fixture
def recalled(replays):
    """Answers afresh, and then again with no replay. Gives the answer, which must be the same."""

    def check(store):
        first = answer(store.snapshot())
        assert replays
        replays.clear()
        assert answer(store.snapshot()) == first
        assert not replays
        return first

    return check


def imported(home, log, keep_text=False):
    Store(home).add(Reading([log], keep_text=keep_text).observations(KEY, []), KEY)
    return Store(home)


def late(call, **changes):
    return replace(call, id=call.id + 1, response_id=f"{call.response_id}-late", **changes)


def test_only_the_slices_that_changed_are_replayed(home, checked, replays):
    # With every predicted read delivered, a few more calls leave the plans as they are.
    calls = [it for it in observations(1500, days=6) if it.label in ("classifier", "titles")]
    (store := Store(home)).add(calls[:-5], KEY)
    answer(store.snapshot())
    assert len(set(replays)) > 2
    store.add(calls[-5:], KEY)
    assert {each.is_last for each in checked(store)} == {True}
    store.add([late(calls[50])], KEY)
    assert {each.holds(calls[50].started_at) for each in checked(store)} == {True}
    answer(store.snapshot(), window=Window(calls[1].started_at))
    moved = checked(store, window=Window(since := calls[2].started_at))
    assert {each.since for each in moved} == {since}


def test_a_sequence_of_changes_gives_the_cold_answer(store, checked, monkeypatch):
    monkeypatch.setattr(slices, "SLICE_CALLS", 200)
    random = Random(0)

    def some(count=3):
        return random.sample(CALLS[:FIRST], count)

    def grown(call):
        return replace(call, usage=replace(call.usage, output=call.usage.output + 999))

    def seen_again(call):
        return replace(call, id=call.id + 2, origin="litellm", blocks=[], body_hash=0, team="found")

    def relabel():
        with store.database.exclusive(), store.database.transaction() as db:
            db.execute("UPDATE calls SET label = 'renamed' WHERE id = ?", [some()[0].id])

    changes = [
        lambda: store.add(CALLS[FIRST:], KEY),
        lambda: store.add([late(it, label="newcomer", key=77) for it in some()], KEY),
        lambda: store.add(map(grown, some()), KEY),
        lambda: store.add(map(seen_again, some()), KEY),
        lambda: store.add([late(some()[0], started_at=START - DAY)], b"another key".ljust(32)),
        lambda: prune(store, Selection(START + random.randrange(48) * HOUR)),
        relabel,
    ]
    answer(store.snapshot())
    for change in random.sample(changes, len(changes)):
        change()
        assert checked(store)


def test_a_restored_copy_that_went_another_way_is_not_taken_for_the_store(small_store, checked):
    store = small_store
    backup = store.database.path.read_bytes()
    store.add([late(CALLS[9], label="one")], KEY)
    answer(store.snapshot())
    store.database.path.write_bytes(backup)
    store.add([late(CALLS[9], label="other")], KEY)
    assert checked(store)


def test_prices_rules_and_the_version_drop_what_was_kept(
    small_store, checked, tmp_path, monkeypatch
):
    store = small_store

    def book_with(entry):
        (file := tmp_path / "prices.toml").write_text(entry)
        return PriceBook(file)

    rules = '[[rules]]\nmodel = "claude-haiku-4-5"\nminimum = {}'
    books = [
        PriceBook(discount_percent=10),
        PriceBook(flat_rate=("titles",)),
        PriceBook(aliases=(Alias("gpt-4.1-mini", "gpt-4o"),)),
        *(PriceBook(teams=Teams({"a": Team()}, {"a": [key]}, (key,))) for key in (1, 2)),
        *(book_with(rules.format(tokens)) for tokens in (100, 9000)),
    ]
    for book in books:
        before = kept(store)
        assert checked(store, book)
        assert not set(before) & set(kept(store))
    before = kept(store)
    monkeypatch.setattr(memo, "_code", lambda: "the next version")
    assert checked(store, books[-1])
    assert not set(before) & set(kept(store))


def test_options_have_results_of_their_own(small_store, checked):
    answers.drop_answers((store := small_store).home)
    answer(store.snapshot(), breakdowns=())
    assert not checked(store, breakdowns=("model", "workload"), monthly_spend=1000)
    assert checked(store, breakdowns=("session",))
    assert checked(store, skip_fixes=frozenset(["order_by_rank"]))
    assert checked(store, window=Window(CALLS[10].started_at, CALLS[50].started_at))


def test_a_fixed_finding_is_recalled(home, tmp_path, recalled, monkeypatch):
    monkeypatch.setattr(slices, "SLICE_CALLS", 50)
    store = imported(home, logged(tmp_path, in_turn((45, faulty), (45, mended), every=280)))
    assert b'"status":"fixed"' in recalled(store)


@pytest.mark.parametrize("repair", REPAIRS, ids=lambda repair: repair.name)
def test_every_repair_is_recalled_as_it_was_found(repair, home, tmp_path, recalled):
    recalled(imported(home, logged(tmp_path, FAULTS[repair.name]())))


@pytest.mark.parametrize("seed", range(3))
def test_odd_traffic_is_recalled_and_adds_up(seed, home, tmp_path, recalled, monkeypatch):
    monkeypatch.setattr(slices, "SLICE_CALLS", 10)
    store = imported(home, write_log(tmp_path / "odd.jsonl", odd_traffic(seed)))
    recalled(store)
    found = analyse(store.snapshot(), PriceBook())
    for check in CHECKS:
        check(found)


def test_kept_text_is_shown_and_never_written(home, tmp_path, checked, monkeypatch):
    monkeypatch.setattr(slices, "SLICE_CALLS", 30)
    log = logged(tmp_path, in_turn((45, faulty), every=280))
    answer((store := imported(home, log)).snapshot())
    imported(home, log, keep_text=True)  # the same calls, so only their text is new
    assert len(checked(store)) == 1
    assert b"+Current time" in answer(store.snapshot())
    answers.drop_answers(home)
    answer(store.snapshot())
    written = b"".join(zstd.decompress(file.read_bytes()[16:]) for file in kept(store))
    assert b"claude-sonnet-4-6" in written
    assert b"Current time" not in written
    assert b"parcel" not in written


def test_a_damaged_or_foreign_file_is_a_miss(store, recalled, replays, monkeypatch):
    monkeypatch.setattr(slices, "SLICE_CALLS", 200)
    cold = answer(store.snapshot())
    files = kept(store)
    assert {(it.stat().st_mode & 0o777, it.parent.stat().st_mode & 0o777) for it in files} == {
        (0o600, 0o700)
    }
    folder, other = answers.AnswerFolder(files[0].parent, 1 << 30), files[-1].read_bytes()
    damages = [
        lambda file: file.write_bytes(b""),
        lambda file: file.write_bytes(file.read_bytes()[:-9]),
        lambda file: file.write_bytes(file.read_bytes()[:-9] + bytes(9)),
        lambda file: file.write_bytes(other),
        lambda file: folder.put(file.name, b"not compressed"),
        lambda file: folder.put(file.name, zstd.compress(memo.encoded([{"sums": 1}, None]))),
        lambda file: (file.unlink(), os.mkfifo(file)),
    ]
    assert len(files) >= len(damages)
    for number, file in enumerate(files):
        damages[number % len(damages)](file)
    replays.clear()
    assert recalled(store) == cold


def test_a_folder_that_cannot_be_made_leaves_the_answer_as_it_is(small_store, checked):
    shutil.rmtree(folder := kept(small_store)[0].parent)
    folder.write_text("in the way")
    assert checked(small_store)


def test_another_users_store_gets_no_files(small_store, checked, monkeypatch):
    answers.drop_answers((store := small_store).home)
    monkeypatch.setattr(os, "geteuid", lambda: store.database.path.stat().st_uid + 1)
    checked(store)
    assert not list(store.home.glob(f"{answers.PREFIX}*"))


@pytest.mark.parametrize("selection", [Selection(), Selection(labels=("titles",)), Selection(1)])
def test_prune_leaves_nothing_even_beside_a_reader(selection, small_store):
    answers.drop_answers((store := small_store).home)
    held = analyse(snapshot := store.snapshot(), PriceBook())
    prune(store, selection, dry_run=True)
    assert kept(store)
    pruned = prune(store, selection)
    Browser(held)  # which has its replays, and would keep its rows
    if pruned.calls:
        with pytest.raises(SourceChanged):
            snapshot.answers(Window(), "")
    assert not list(store.home.glob(f"{answers.PREFIX}*"))


def test_readers_at_once_agree(small_store):
    cold = answer(forgetful((store := small_store).snapshot()))
    answers.drop_answers(store.home)
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: answer(store.snapshot()), range(4))) == {cold}


def test_the_least_lately_used_make_room(tmp_path):
    folder = answers.AnswerFolder(tmp_path, room=3500)
    for age, key in enumerate("abc"):
        folder.put(key, bytes(1000))
        os.utime(tmp_path / key, (age, age))
    assert folder.get("a") == bytes(1000)
    folder.put("d", bytes(1000))
    folder.put("too large", bytes(4000))
    assert sorted(it.name for it in tmp_path.iterdir()) == ["a", "c", "d"]


def test_the_version_is_the_code_that_this_process_runs(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(memo, "_LOADED_AT", float("inf"))
    version, read = memo._code.__wrapped__(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda it: read(it) + b" " * (it.suffix == ".toml"))
    assert memo._code.__wrapped__() not in (version, "")
    monkeypatch.setattr(memo, "_LOADED_AT", 0)
    assert memo._code.__wrapped__() == ""


def test_the_halves_of_large_traffic_are_nearly_even_and_seldom_move(store):
    snapshot, found = store.snapshot(), set()
    for last in CALLS[FIRST - 8 : FIRST]:
        census = snapshot.census(Window(until=last.started_at))
        found.add(midpoint := slices.midpoint(census, slices.split(census, HOUR)))
        earlier = census.calls[census.first_at < midpoint].sum() / census.calls.sum()
        assert earlier == pytest.approx(0.5, abs=slices.UNEVEN + 0.03)
    assert len(found) <= 2


def test_each_slice_counts_in_its_own_half(home, tmp_path, monkeypatch):
    def another(at):
        return asking(at, "Another app, with a prompt of its own.", {})

    calls = in_turn((15, faulty), (45, another), (15, faulty), every=280)
    snapshot = imported(home, logged(tmp_path, calls)).snapshot()
    monkeypatch.setattr(slices, "LARGE_CALLS", 10**9)
    whole = analyse(snapshot, PriceBook()).projection.cross_checked_usd
    monkeypatch.setattr(slices, "SLICE_CALLS", 15)
    assert analyse(snapshot, PriceBook()).projection.cross_checked_usd == pytest.approx(
        whole, rel=0.01
    )
    assert whole > 0


def test_what_is_rounded_for_large_traffic_stays_near_the_exact_figures(store, monkeypatch):
    rounded = analyse(store.snapshot(), PriceBook()).projection
    monkeypatch.setattr(slices, "LARGE_CALLS", 10**9)
    exact = analyse(store.snapshot(), PriceBook()).projection
    assert rounded.input_usd.actual == pytest.approx(exact.input_usd.actual)
    assert rounded.monthly.bill_usd == pytest.approx(exact.monthly.bill_usd, rel=0.01)
    delivery = np.array(
        [[it.delivery or 0 for it in each.fidelity.by_model] for each in (rounded, exact)]
    )
    lowered = delivery[1] - delivery[0]
    assert 0 <= lowered.min() < lowered.max() < 1 / 64
