"""A measured change, against figures worked out by hand."""

import random

import pytest
from pytest import approx

from benchmarks import coverage
from observer.errors import UserError
from observer.model.traffic import Window
from observer.store.memory import MemorySource
from projections.compare.arms import Against, AtTime, ByLabel
from projections.compare.measure import compare
from projections.compare.words import verdict
from projections.planning import slices
from projections.planning.generation import TRIAL_CLIENT
from tests.support.logs import micros
from tests.support.priced import BOOK, HAIKU, after_head, call, unmarked

CHANGE = 10_000
AT_THE_CHANGE = AtTime(micros(CHANGE))
READ, WRITTEN = 9000 * 2.7e-6, -9000 * 0.75e-6  # what the head saves on one call


def compared(calls, split=AT_THE_CHANGE):
    return compare(MemorySource(calls), BOOK, split, Window())


def plain(start, count, **fields):
    return [unmarked(start + 10 * n, start + n, **fields) for n in range(count)]


def cached(start, count, **fields):
    return [after_head(start + 10 * n, start + n, warm=n > 0, **fields) for n in range(count)]


def test_the_saving_is_on_the_later_volume_and_beside_what_was_projected():
    result = compared(plain(0, 25) + cached(CHANGE, 50))
    assert [result.saving_usd, result.input_rate.saving_usd] == approx([49 * READ + WRITTEN] * 2)
    assert result.projected_usd == approx(2 * (24 * READ + WRITTEN))
    assert result.expected_input_usd == approx(50 * 0.03)
    low, high = result.saving_ci95
    assert 0 < low < result.saving_usd < high
    assert "quality" in result.notes[-1]


@pytest.mark.parametrize("split", [AT_THE_CHANGE, ByLabel(("a", "b"))], ids=["time", "labels"])
def test_a_change_in_volume_or_mix_is_no_saving(split):
    def arm(start, cheap, dear, label):
        label = label * isinstance(split, ByLabel)
        warm = [after_head(start + n, start + n, warm=True, label=label) for n in range(cheap)]
        return warm + plain(start + 500, dear, name="policy", label=label)

    result = compared(arm(0, 20, 60, "a") + arm(CHANGE, 90, 20, "b"), split)
    assert result.after.rdr < result.before.rdr / 2
    assert (result.saving_usd, result.input_rate.saving_usd) == approx((0, 0), abs=1e-12)
    assert len(result.workloads) == 2


def test_two_labels_side_by_side_ignore_all_others(monkeypatch):
    calls = plain(0, 30, label="old") + cached(5, 30, label="new") + plain(9000, 9, label="other")
    monkeypatch.setattr(slices, "SLICE_CALLS", 10)
    result = compared(calls, ByLabel(("old", "new")))
    assert (result.before.requests, result.after.requests, result.after.name) == (30, 30, "new")
    assert [result.saving_usd, result.projected_usd] == approx([29 * READ + WRITTEN] * 2)


def test_an_edit_that_makes_a_workload_look_new_is_still_measured():
    result = compared(plain(0, 30) + cached(CHANGE, 30, name="new wording"))
    assert (result.saving_usd, result.coverage) == approx((29 * READ + WRITTEN, 1))


def test_traffic_with_no_like_in_the_first_arm_is_left_out():
    newcomer = cached(CHANGE, 30, model=HAIKU, label="new")
    result = compared(plain(0, 30) + plain(CHANGE, 30) + newcomer)
    assert (result.saving_usd, result.coverage) == approx((0, 0.5))
    assert any(note.startswith("50%") for note in result.notes)


def test_a_change_of_model_shows_in_the_whole_bill():
    result = compared(plain(0, 5) + plain(CHANGE, 10, model=HAIKU))
    assert result.input_rate.saving_usd is result.projected_usd is result.whole_bill.ci95 is None
    assert result.saving_usd == approx(10 * (0.045 - 0.015))


def test_a_better_rate_on_a_longer_prompt_is_no_saving():
    padded = [call(CHANGE + n, tokens=(1000, 200_000 - 1000, 0)) for n in range(5)]
    result = compared([call(n) for n in range(5)] + padded)
    assert result.saving_usd == approx(5 * (0.03 - 0.003 - 0.0597))
    assert result.input_rate.saving_usd > 2
    assert verdict(result)[0].startswith("The bill rose by $0.16")
    assert sum(each.saving_usd for each in result.workloads) == approx(result.saving_usd)


def test_two_recordings_may_share_their_hours_and_ids(monkeypatch):
    monkeypatch.setattr(slices, "SLICE_CALLS", 10)
    split = Against(("a", "b"), MemorySource(cached(0, 30) + cached(20_000, 1)))
    result = compared(plain(0, 30), split)
    assert (result.before.requests, result.after.requests) == (30, 31)
    assert result.saving_usd == approx(29 * READ + 2 * WRITTEN)


def test_an_arm_without_cache_counts_is_not_taken_to_have_paid_list():
    result = compared(plain(0, 30, cache_reported=False) + cached(CHANGE, 30))
    assert result.saving_usd is None
    assert any("cache counts" in note for note in result.notes)


def test_a_gateways_cached_answer_lowers_the_cost_of_a_request():
    after = [call(CHANGE), call(CHANGE + 9, gateway_cached=True)]
    assert compared([call(0), *after]).whole_bill.saving_usd == approx(0.045)


def test_each_arm_has_its_latency_and_error_rate():
    slow = [call(CHANGE + n, ended_at=micros(CHANGE + 2 * n), first_byte_at=0) for n in (1, 2, 3)]
    result = compared([call(0), *slow, call(CHANGE + 9, failed=True, status=500)])
    assert (result.before.error_rate, result.after.error_rate) == (0, 0.25)
    assert (result.before.first_byte.p50_ms, result.after.first_byte) == (500, None)
    assert (result.after.duration.p50_ms, result.after.duration.p95_ms) == (2000, 2900)


def test_one_conversation_is_not_taken_to_be_certain():
    mixed = [after_head(400 * n, n, warm=n % 2, name="policy", label="rare") for n in range(20)]
    lucky = after_head(CHANGE, 99, warm=True, name="policy", label="rare")
    result = compared(plain(0, 30) + mixed + plain(CHANGE, 30) + [lucky])
    assert result.saving_ci95[0] < 0 < result.saving_usd


def test_unpriced_traffic_has_no_figure():
    result = compared([call(at, model="mystery") for at in (0, CHANGE)])
    assert result.saving_usd is result.whole_bill.saving_usd is result.after.rdr is None


@pytest.mark.parametrize(
    ("split", "says"),
    [
        (AtTime(micros(-5)), "No requests before"),
        (AT_THE_CHANGE, "No requests after"),
        (ByLabel(("a", "b")), "label 'b'"),
        (ByLabel(("b", "a")), "label 'b'"),
    ],
)
def test_an_empty_arm_is_named(split, says):
    with pytest.raises(UserError, match=says):
        compared([call(0, label="a")], split)


@pytest.mark.parametrize(("trial_at", "says"), [(0, "before"), (CHANGE, "after")])
def test_an_arm_with_only_a_trials_calls_is_empty(trial_at, says):
    calls = [call(at, client=TRIAL_CLIENT * (at == trial_at)) for at in (0, CHANGE)]
    with pytest.raises(UserError, match=f"No requests {says}"):
        compared(calls)


def test_the_simulation_draws_its_stated_traffic_and_the_intervals_mostly_hold():
    rng = random.Random(1)
    calls = coverage.traffic(rng, coverage.steady(rng, 2880), coverage.START)
    assert len({call.session for call in calls}) == approx(coverage.CONVERSATIONS, rel=0.2)
    for trials in (
        coverage.summary_trials(coverage.steady, 48, trials=10, seed=1)["summary"],
        coverage.compare_trials(coverage.steady, 48, trials=10, seed=1),
    ):
        held, given = coverage.coverage(trials)
        assert given == 10
        assert held >= 8
