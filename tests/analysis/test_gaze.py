"""Planted movements and shifts are found, and none where there are none."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from striate.analysis.gaze import conditions
from striate.analysis.gaze.alignment import align
from striate.analysis.gaze.movements import make_trace, segment_edges
from striate.analysis.gaze.recording import Message
from striate.analysis.gaze.study import repeated_measures
from striate.analysis.trials import Trials
from striate.protocols.analyses.gaze import GazeSettings
from striate.protocols.errors import StriateError

HZ = 100
TIME_S = np.arange(192 * HZ) / HZ


def still(n_eyes=1):
    return np.random.default_rng(0).normal(0, 0.05, (len(TIME_S), n_eyes, 2))


def during(start_s, length_s):
    return slice(round(start_s * HZ), round((start_s + length_s) * HZ))


def movements(xy, **changes):
    return make_trace(TIME_S, xy, HZ, segment_edges(TIME_S, 96), GazeSettings(**changes)).movements


def test_a_movement_needs_both_its_distance_and_its_duration():
    xy = still()
    for start_s, length_s, distance in [(10, 0.15, 2), (20, 0.14, 5), (30, 1, 1.2), (191.5, 0.5, -3)]:
        xy[during(start_s, length_s), 0, 1] += distance
    np.testing.assert_allclose(movements(xy), [[10, 0.15, 0, 2], [191.5, 0.5, 0, -3]], atol=0.04)


def test_a_blink_and_its_edges_are_no_movement_and_do_not_split_one():
    xy = still()
    xy[during(10, 0.38)] -= 6
    xy[during(50, 2)] += 4
    xy[during(10.09, 0.2)] = xy[during(51, 0.2)] = np.nan
    assert movements(xy).onset.tolist() == [50]
    assert movements(xy, blink_margin_s=0).onset.tolist() == [10, 50]


def test_losing_one_of_two_offset_eyes_is_no_movement():
    xy = still(2) + np.array([[3, 0], [-3, 0]])
    xy[during(40, 5), 0] = np.nan
    assert movements(xy).empty
    assert len(movements(xy, detrend=False)) == 1


@settings(max_examples=15)
@given(st.lists(st.floats(-8, 8), min_size=4, max_size=4))
def test_each_sequence_may_have_its_own_offset_and_drift(ends_deg):
    xy = still()
    xy[:, 0, 0] += np.linspace(ends_deg[::2], ends_deg[1::2], len(xy) // 2).T.ravel()
    xy[during(70, 12), 0, 1] += 6
    np.testing.assert_allclose(movements(xy), [[70, 12, 0, 6]], atol=0.03)


def wandering_run(rng, order, shift_deg=0.0):
    """Tests of gaze that wanders over tens of seconds, at 10 Hz, with 4 s trials in `order`."""
    time_s, n = np.arange(40 * len(order)) / 10, len(order)
    xy = lfilter([0.03], [1, -0.995], rng.normal(size=(len(time_s), 1, 2)), axis=0)
    xy[np.repeat(order == "a", 40), 0, 0] += shift_deg
    trials = Trials(
        4.0 * np.arange(n), np.full(n, 4.0), order, np.arange(n) // 24, np.zeros(n, bool), np.arange(n)
    )
    edges_s = segment_edges(time_s, 96, trials)
    trace = make_trace(time_s, xy, 10, edges_s, GazeSettings())
    table = conditions.trial_table(trace, trials, edges_s).assign(run="")
    return conditions.compare_conditions(conditions.stretches(table), {}, 99), table


def shuffled(rng, n_sequences=4):
    return rng.permuted(np.tile(list("abc"), (n_sequences, 8)), axis=1).ravel()


def test_a_planted_shift_is_found_on_its_axis_at_its_size():
    order = shuffled(np.random.default_rng(0), 8)
    (tests, table), (_, unshifted) = (wandering_run(np.random.default_rng(1), order, own) for own in (0.3, 0))
    assert (tests.p_holm < 0.05).tolist() == [True, False, False]
    means = conditions.condition_table(table).x_deg - conditions.condition_table(unshifted).x_deg
    # Detrending takes a little of it.
    assert 0.25 < means[0] - means[1:].mean() < 0.3


@pytest.mark.parametrize("clumped", [False, True])
def test_slow_wandering_is_not_taken_for_a_difference(clumped):
    """A test on samples would reject nearly all of these, and one on trials most of the clumped ones."""
    rng = np.random.default_rng(1)
    orders = [
        rng.permuted([list("abc")] * 4, axis=1).repeat(8) if clumped else shuffled(rng) for _ in range(20)
    ]
    p = np.concatenate([wandering_run(rng, order)[0].p[:2] for order in orders])
    assert np.mean(p <= 0.05) <= 0.12
    assert p.mean() > 0.38


@pytest.mark.parametrize("order", [["bar"] * 48, ["twice", *map(str, range(300)), "twice"]])
def test_one_condition_or_no_repeats_gives_means_and_no_test(order):
    tests, table = wandering_run(np.random.default_rng(0), np.array(order))
    assert tests.empty
    assert len(conditions.condition_table(table)) == len(set(order))


def test_standard_errors_are_the_usual_ones_when_trials_weigh_alike():
    table = wandering_run(np.random.default_rng(0), np.tile(list("abc"), 16))[1]
    usual = table.groupby("trial_type").y_deg.sem()
    np.testing.assert_allclose(conditions.condition_table(table).y_deg_se, usual, rtol=0.02)


def test_corrections_and_the_groups_f_agree_with_worked_values():
    np.testing.assert_allclose(conditions.holm(np.array([0.04, 0.01, 0.03, 0.9])), [0.09, 0.04, 0.09, 0.9])
    values = np.random.default_rng(0).normal(size=(6, 2))
    paired = stats.ttest_rel(*values.T)
    assert repeated_measures(values) == (
        pytest.approx(paired.statistic**2),
        "1, 5",
        pytest.approx(paired.pvalue),
    )


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"onset": 10.0 * np.arange(60), "trial_type": rng.choice(["face", "house"], 60)})
    table.to_csv(path := tmp_path_factory.mktemp("events") / "events.tsv", sep="\t", index=False)
    return path, table


@settings(max_examples=20)
@given(st.floats(-100, 1e6), st.floats(-300, 300), st.integers(0, 30), st.sampled_from([0, 40]))
def test_offset_and_drift_are_recovered_when_messages_are_missing(logged, zero_s, ppm, lost_from, lag_ms):
    path, table = logged
    messages = [Message(0, f"DISPLAY_LAG_MS {lag_ms}")] + [
        Message(zero_s + onset * (1 + ppm / 1e6) - lag_ms / 1000, f"ONSET stimulus {i} {name}")
        for i, onset, name in table.drop(range(lost_from, lost_from + 25)).itertuples()
    ]
    fit = align(messages, path, "a.asc")
    assert (fit.n_matched, fit.zero_s) == (35, pytest.approx(zero_s, abs=1e-6))
    assert fit.drift_ppm == pytest.approx(ppm, abs=0.01)


def test_other_programs_messages_are_matched_by_trial_type_or_by_their_start(logged, tmp_path):
    path, table = logged
    named = [Message(500 + onset, f"show {name}") for _, onset, name in table.itertuples()]
    assert align(named, path, "a.asc").zero_s == pytest.approx(500)
    table.rename(columns={"trial_type": "Kind"}).to_csv(tmp_path / "own.csv", index=False)
    assert align(named, tmp_path / "own.csv", "a.asc", column="Kind").zero_s == pytest.approx(500)
    plain = [Message(own.time_s, "SYNCTIME") for own in named]
    assert align(plain, path, "a.asc", "SYNC").zero_s == pytest.approx(500)
    with pytest.raises(StriateError, match=r"--message.*SYNCTIME"):
        align(plain, path, "a.asc")
    with pytest.raises(StriateError, match="as well from"):  # evenly spaced, so any 50 rows would do
        align(plain[:50], path, "a.asc", "SYNC")
    reordered = [own._replace(text=other.text) for own, other in zip(named, named[::-1], strict=True)]
    with pytest.raises(StriateError, match="not of the run"):
        align(reordered, path, "a.asc")
