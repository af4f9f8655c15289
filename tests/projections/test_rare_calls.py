"""A workload with only a few calls in a short slice has the findings of the unsliced traffic."""

from collections import Counter
from copy import replace

import pytest

from benchmarks.synthetic import KEY, observations
from cacheshadow.options.reading import Reading
from observer.model.observation import HOUR
from observer.model.traffic import Window
from observer.store.store import Store
from projections import memo
from projections.analysis import analyse
from projections.levers.weigh import weigh_levers
from projections.planning import rare_calls, slices
from projections.pricing import PriceBook
from tests.projections.repairs.test_repairs import FAULTS
from tests.support.shop_traffic import logged

BUSY = [it for it in observations(2400, days=20) if it.label == "titles"][:220]


def with_stragglers(home, tmp_path, fault, count):
    """The faulty app's last calls come long after its others, and a busy app runs throughout."""
    calls = list(Reading([logged(tmp_path, FAULTS[fault]())]).observations(KEY, []))

    def moved(calls, to):
        later = to - calls[0].started_at
        times = "started_at", "first_byte_at", "ended_at"
        return [
            replace(it, **{name: at + later for name in times if (at := getattr(it, name))})
            for it in calls
        ]

    early, last = moved(calls[:-count], BUSY[135].started_at), BUSY[-1].started_at + HOUR
    (store := Store(home)).add([*BUSY, *early, *moved(calls[-count:], last)], KEY)
    return store


@pytest.fixture
def sliced(monkeypatch):
    def analysed(store):
        monkeypatch.setattr(slices, "SLICE_CALLS", 200)
        monkeypatch.setattr(slices, "LARGE_CALLS", 0)
        monkeypatch.setattr(rare_calls, "ENOUGH", 40)
        monkeypatch.setattr(memo, "_code", lambda: "this version")
        return analyse(store.snapshot(), PriceBook())

    return analysed


def found(projection):
    return len(projection.workloads), Counter((it.cause, it.status) for it in projection.findings)


@pytest.mark.parametrize("fault", ["order_passages", "common_tools_first", "shared_first"])
def test_stragglers_stay_in_their_workload(fault, home, tmp_path, sliced, monkeypatch):
    store = with_stragglers(home, tmp_path, fault, 3)
    whole = analyse(store.snapshot(), PriceBook()).projection
    parts = sliced(store)
    assert found(parts.projection) == found(whole)
    assert parts.projection.requests == whole.requests
    assert parts.projection.input_usd.achievable == pytest.approx(whole.input_usd.achievable, 0.01)
    weigh_levers(parts)  # which loads the borrowed prompts again

    monkeypatch.setattr(rare_calls, "MOST_BORROWED", 0)
    monkeypatch.setattr(memo, "_code", lambda: "")
    assert found(analyse(store.snapshot(), PriceBook()).projection) != found(whole)


def test_only_the_latest_calls_of_rare_kinds_are_borrowed(home, tmp_path, monkeypatch):
    monkeypatch.setattr(rare_calls, "ENOUGH", 10)
    snapshot = with_stragglers(home, tmp_path, "shared_first", 3).snapshot()
    since, everything = BUSY[200].started_at, snapshot.load(Window()).calls
    part = slices.Slice(since, 2**62, since, None, True, borrows_since=0)
    calls = rare_calls.load_slice(snapshot, part).calls
    rare = everything.id[~everything.label.among("titles")]
    assert calls.id[calls.started_at < since].tolist() == rare[-10:-3].tolist()


def test_a_change_to_a_borrowed_call_is_seen(home, tmp_path, sliced):
    store = with_stragglers(home, tmp_path, "shared_first", 3)
    before = sliced(store).settlements[-1].job
    with store.database.exclusive(), store.database.transaction() as db:
        changed = "UPDATE calls SET label = 'x' WHERE label = '' AND started_at < ?"
        db.execute(changed, [before.slice.lead_in_since])
    after = sliced(store).settlements[-1].job
    assert after.slice == before.slice
    assert after.memo.key != before.memo.key
