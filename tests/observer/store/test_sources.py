"""Memory, the store and shipments must all give the same answers."""

import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from observer.fleet.shipments import open_source
from observer.fleet.shipping import Shipper
from observer.model.observation import SECOND, Api, Usage
from observer.model.overlaps import POLL, REST
from observer.model.traffic import HELD_BLOCKS, Loss, Window
from observer.store.memory import MemorySource
from observer.store.store import Store
from tests.observer.store.samples import (
    ALL,
    HOUR,
    KEY,
    START,
    block,
    call,
    changed,
    in_time_order,
    loaded,
    varied_calls,
)


@pytest.fixture(params=["memory", "store", "shipments"])
def source_of(request, tmp_path):
    """Each batch is added apart, or shipped from a store of its own."""

    def make(*batches, losses=()):
        if request.param == "memory":
            return MemorySource((each for batch in batches for each in batch), losses)
        (dest := tmp_path / "shipped").mkdir()
        for number, batch in enumerate(batches):
            store = Store(tmp_path / ("store" if request.param == "store" else f"pod-{number}"))
            store.add(batch, KEY, losses)
            if request.param == "shipments":
                list(Shipper(store, str(dest)).ship())
        return store.snapshot() if request.param == "store" else open_source(str(dest))

    return make


def census_rows(census):
    columns = (getattr(census, name).tolist() for name in vars(census))
    return sorted(zip(*columns, strict=True))


def test_every_field_comes_back_in_time_order(source_of):
    calls = varied_calls(1500)
    source = source_of(calls[:1], calls[1:1300], calls[1300:])
    traffic = pickle.loads(pickle.dumps(source)).load(ALL)
    assert len(set(traffic.blocks.hash.tolist())) == len(traffic.blocks.hash)
    assert loaded(source) == in_time_order(calls)


def test_a_load_has_only_the_window_the_accounts_and_their_blocks(source_of):
    calls = in_time_order(varied_calls(300))
    source = source_of(calls[:150], calls[150:])
    window, accounts = Window(calls[200].started_at, calls[230].started_at), {0, 2**64 - 1}
    inside = [each for each in calls if window.since <= each.started_at < window.until]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(loaded, [source] * 4, [window] * 4)) == [inside] * 4
    traffic = source.load(window, frozenset(accounts))
    wanted = [each for each in inside if each.account in accounts]
    assert traffic.calls.id.tolist() == [each.id for each in wanted]
    assert sorted(traffic.blocks.hash.tolist()) == sorted(
        {b.hash for o in wanted for b in o.blocks}
    )
    assert len(source.load(window, frozenset()).calls) == 0


def test_the_census_counts_by_minute_provider_model_and_account(source_of):
    calls = [changed(each, provider="p", model=each.model[:1]) for each in varied_calls(400)]
    window = Window(START + HOUR // 2, START + HOUR)
    groups = {}
    for each in in_time_order(calls):
        if window.since <= each.started_at < window.until:
            key = each.started_at // (60 * SECOND), each.model, each.account
            groups.setdefault(key, []).append(each)
    census = source_of(calls[::2], calls[1::2]).census(window)
    assert census.first_at.tolist() == sorted(census.first_at.tolist())
    assert census_rows(census) == sorted(
        (
            g[0].started_at,
            g[-1].started_at,
            "p",
            model,
            account,
            len(g),
            sum(len(o.blocks) + HELD_BLOCKS * bool(o.follows) for o in g),
        )
        for (_, model, account), g in groups.items()
    )


@pytest.mark.parametrize("calls", [[], [call(0)], [call(0, blocks=[]), call(9, blocks=[])]])
def test_an_empty_window_gives_empty_columns(source_of, calls):
    source = source_of(calls)
    assert loaded(source) == calls
    for window in (Window(until=START), Window(START + 1, START + 2), Window(START + HOUR)):
        assert loaded(source, window) == []
        assert census_rows(source.census(window)) == []


def test_losses_belong_to_their_time_and_count_once(source_of):
    early, late = Loss("queue_full", 3, START), Loss("queue_full", 4, START + HOUR)
    untimed = Loss("not JSON", 1, where="it's.jsonl:7")
    source = source_of([call(0)], [call(1)], losses=[early, late, untimed])
    assert Counter(source.losses(ALL)) == Counter([early, late, untimed])
    assert Counter(source.losses(Window(START + 1))) == Counter([late, untimed])


def test_identical_calls_all_count_but_a_repeated_id_does_not(source_of):
    twins = [call(0), call(0, id=2)]
    source = source_of(twins, twins[:1])
    assert sorted(each.id for each in loaded(source)) == [1, 2]
    assert source.census(ALL).calls.sum() == 2


def logged(number, **fields):
    poorer = {"origin": "claude_code", "body_hash": 0, "blocks": [block(999)]}
    return call(number, **{"id": 1000 + number} | poorer | fields)


@pytest.mark.parametrize("order", [1, -1])
def test_an_answer_logged_halfway_gives_way_to_the_whole(source_of, order):
    partial, whole = logged(0, usage=Usage(100, output=2)), logged(0, usage=Usage(100, output=89))
    source = source_of(*[[partial], [whole]][::order])
    assert loaded(source) == [whole]
    assert source.census(ALL).calls.sum() == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_call_seen_twice_counts_once_as_its_richer_record(source_of, order):
    live = [
        call(0),
        call(1),
        *(call(number, response_id="always the same") for number in (2, 3)),
        call(4),
        call(5),
        call(6),
        call(7, response_id=""),
        call(8, usage=None),
    ]
    same = [
        logged(0, started_at=START + 40 * SECOND, model="anthropic/claude-sonnet-4-5"),
        logged(0, id=2000, origin="otel"),
        logged(1, usage=Usage(100, output=1)),
        *(logged(number, response_id="always the same") for number in (2, 3)),
        logged(8),
    ]
    different = [
        logged(3, id=3000, response_id="always the same", started_at=START + 9 * SECOND),
        logged(4, model="another"),
        logged(5, usage=Usage(101, output=7)),
        logged(6, started_at=START + HOUR),
        logged(7, response_id=""),
    ]
    source = source_of(*[live, same + different][::order])
    expected = in_time_order([*live[:-1], call(8), *different])
    assert loaded(source) == expected
    assert source.census(ALL).calls.sum() == len(expected)
    cut = START + 20 * SECOND  # between a call's two records
    assert loaded(source, Window(until=cut)) + loaded(source, Window(cut)) == expected


def test_logs_without_the_response_id_match_by_request_id_or_by_session_and_usage(source_of):
    live = [call(number, request_id=f"req_{number}", session="s") for number in range(2)]
    same = [
        logged(0, origin="litellm", response_id="made up", request_id="req_0"),
        *(logged(n, id=2000 + n, origin="codex", response_id="", session="s") for n in range(2)),
    ]
    different = [
        logged(2, origin="codex", response_id="", session="s"),  # one more than were seen live
        logged(3, origin="codex", response_id="", session="another"),
        logged(4, origin="litellm", response_id="made up too", request_id="req_1", model="other"),
    ]
    assert loaded(source_of(same + different, live)) == live + different


def test_a_session_and_usage_do_not_outweigh_different_ids(source_of):
    calls = [call(0, session="s"), logged(1, session="s")]
    assert loaded(source_of(calls)) == calls


def test_the_rest_of_a_run_is_hidden_where_another_source_saw_its_session(source_of):
    live, alone = call(0, session="s"), changed(logged(2, session="t"), origin=REST)
    source = source_of([live, changed(logged(1, session="s"), origin=REST), alone])
    assert loaded(source) == [live, alone]


def test_a_background_response_is_billed_once_on_the_call_that_made_it(source_of):
    queued = call(0, api=Api.OPENAI_RESPONSES, usage=None)
    usage = Usage(input_uncached=5, cache_read=1024, output=9)
    poll = {"api": Api.OTHER, "shape": POLL, "response_id": "msg_0", "service_tier": "flex"}
    polls = [
        call(1, **poll, usage=None),
        call(2, **poll, usage=usage),
        call(3, **poll, usage=usage),
        call(4, **poll | {"response_id": "never seen"}, usage=usage),
    ]
    source = source_of(polls, [queued])
    billed = changed(queued, usage=usage, service_tier="flex")
    assert loaded(source) == [billed, *(changed(each, usage=None) for each in polls)]
    assert loaded(source, Window(until=START + 1)) == [billed]


def test_reading_files_does_not_pay_for_duckdb():
    check = "import sys, observer.store.memory; sys.exit('duckdb' in sys.modules)"
    subprocess.run([sys.executable, "-P", "-c", check], check=True)
