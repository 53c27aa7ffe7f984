"""Distances, readouts and classification on arrays, against slow versions and planted truths."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import balanced_accuracy_score
from sklearn.svm import SVC

from striate.analysis.geometry.classifying import TESTS, class_folds, odd_accuracy
from striate.analysis.geometry.distances import crossnobis, pearson, triangle
from striate.analysis.geometry.lineups import Lineup
from striate.analysis.geometry.measuring import divide, measure_layer, measure_region
from striate.analysis.geometry.readouts import general_weights, specific_weights
from striate.analysis.geometry.splits import halvings, trial_split
from striate.protocols.analyses.geometry import GeometrySettings

LINEUP = Lineup(np.arange(30).reshape(10, 3), list("abcdefghij"), list("xxxxxyyyyy"))
QUICK = GeometrySettings(n_splits=1, permutations=300, svm_permutations=0)


def planted(seed, texture=0.0, arrangement=0.0, common=0.6, noise=1.5, n_runs=8):
    """300 units, of which the first 100 carry the signal."""
    rng = np.random.default_rng(seed)
    signal = texture * (rng.normal(size=(10, 1, 300)) + 0.5 * rng.normal(size=(10, 3, 300)))
    own = np.sqrt(1 - common**2) * rng.normal(size=(10, 300))
    signal[:, 0] += arrangement * (common * rng.normal(size=300) + own)
    signal[..., 100:] = 0
    return signal.reshape(30, 300) + noise * rng.normal(size=(n_runs, 30, 300))


def scores(responses, **settings):
    chosen = QUICK.model_copy(update=settings)
    return measure_region(divide(responses, chosen), LINEUP, chosen).scores


def test_pearson_distances_match_scipy_with_and_without_weights():
    rng = np.random.default_rng(0)
    patterns, counts = rng.normal(3, size=(6, 20)), rng.integers(4, size=20)
    for weights, repeated in ((None, patterns), (counts, np.repeat(patterns, counts, axis=1))):
        assert pearson(patterns, weights) == pytest.approx(squareform(pdist(repeated, "correlation")))


@pytest.mark.parametrize("seed", range(4))
def test_cross_validated_distances_match_a_loop_when_runs_lack_images(seed):
    rng = np.random.default_rng(seed)
    responses, weights = rng.normal(size=(4, 5, 7)), rng.random(7)
    responses[rng.random((4, 5)) < 0.3] = np.nan
    centred, expected = responses - responses.mean(axis=2, keepdims=True), np.full((5, 5), np.nan)
    for i, j in np.ndindex(5, 5):
        gaps = [gap for gap in centred[:, i] - centred[:, j] if np.isfinite(gap).all()]
        if len(gaps) > 1:
            expected[i, j] = np.mean([np.average(a * b, weights=weights) for a, b in permutations(gaps, 2)])
    assert crossnobis(responses, weights) == pytest.approx(expected, nan_ok=True)


@given(st.tuples(*[st.integers(0, 20)] * 3))
def test_a_triangle_has_its_three_sides_or_is_flagged(tenths):
    corners = triangle(*np.array(tenths) / 10)
    if 2 * max(tenths) > sum(tenths):
        assert np.isnan(corners).all()
    else:
        assert 10 * pdist(np.vstack([[0, 0], corners])) == pytest.approx(tenths, abs=1e-5)
        assert corners[0, 1] == corners[1, 1] >= 0


def test_halvings_differ_and_put_a_rare_image_on_both_sides():
    shown = np.ones((8, 4), bool)
    shown[4:, 0] = False
    trains = halvings(shown, 5, np.random.default_rng(0))
    assert len(np.unique(trains, axis=0)) == 10
    assert (trains[::2] == ~trains[1::2]).all()
    assert (trains[:, :4].sum(axis=1) == 2).all()


def test_what_is_chosen_is_blind_to_the_runs_that_are_scored():
    responses = planted(0, texture=1)
    before = divide(responses, QUICK).general[0]
    scored = [any(np.array_equal(run[:, before.units], own) for own in before.test) for run in responses]
    responses[scored] = planted(1, noise=9, n_runs=sum(scored))
    after = divide(responses, QUICK).general[0]
    assert np.array_equal(before.train, after.train)
    assert not np.array_equal(before.test, after.test)
    assert np.mean(after.units < 100) > 0.7


def test_held_out_trials_are_a_tenth_and_never_train():
    image = np.repeat([0, 1, 2], [40, 20, 3])
    split = trial_split(np.eye(63), image, 3, 100, np.random.default_rng(0))
    train, test = ((side[:, :2] > 0).any(axis=0) for side in (split.train, split.test))
    assert test.sum(axis=1).tolist() == [4, 2]
    assert ((train ^ test) == (image == [[0], [1]])).all()
    assert np.isnan(split.test[:, 2]).all()


def test_readout_weights_reach_the_optimum_that_scipy_finds():
    patterns = planted(0, 1, 1, noise=0.5)[0, :12, :15].reshape(4, 3, 15)

    def loss(weights, classes, odd):
        indices = []
        for own in patterns[classes]:
            covariance = np.cov(np.roll(own, -odd, axis=0), aweights=np.maximum(weights, 0))
            d = 1 - covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
            indices.append((d[0, 1:].mean() - d[1, 2]) / (d[0, 1:].mean() + d[1, 2]))
        return 0.15 * np.var(weights / weights.mean()) - np.mean(indices)

    for ours, *problem in (
        (general_weights(patterns, np.zeros((1, 4), int), 0.3)[0, 2], [0, 1, 3], 0),
        (specific_weights(patterns, 0.3)[1, 3], [3], 1),
    ):
        best = minimize(loss, np.ones(15), tuple(problem), bounds=[(0, None)] * 15)
        assert loss(ours, *problem) < best.fun + 0.002 < loss(np.ones(15), *problem) - 0.02


@pytest.mark.parametrize("n_units", [3, 5])
def test_readout_weights_stay_finite_in_a_tiny_region(n_units):
    weights = specific_weights(np.random.default_rng(0).normal(size=(100, 4, n_units)), 0.05)
    assert weights.min() > 0
    assert weights.mean(axis=-1) == pytest.approx(1)


@pytest.mark.parametrize("test", TESTS)
def test_classification_matches_scikit_learn(test):
    train, held_out = planted(2, 1, 1)[:2, :, :40].reshape(2, 10, 3, 40)
    odd = np.random.default_rng(0).integers(3, size=(2, 10)) * [[0], [1]]
    categories, flat = np.array([*"xxxxxyyy", "n/a", "n/a"]), train.reshape(30, 40)
    products = flat @ flat.T, held_out.reshape(30, 40) @ flat.T
    expected = np.full((2, 10), np.nan)
    for row, own in np.ndindex(2, 8 if test == "within_category" else 10):
        taught = (np.arange(10) != own) | (test == "trained_classes")
        taught &= (categories == categories[own]) | (test != "within_category")
        x, labels = train[taught].reshape(-1, 40), odd[row, :, None] == np.arange(3)
        scale = np.sqrt(x.var(axis=0).sum())
        model = SVC(kernel="linear", class_weight="balanced").fit(x / scale, labels[taught].ravel())
        expected[row, own] = balanced_accuracy_score(labels[own], model.predict(held_out[own] / scale))
    found = odd_accuracy(*products, odd, class_folds(test, categories))
    assert found == pytest.approx(expected, nan_ok=True)


def test_a_texture_like_area_is_told_from_an_arrangement_selective_one():
    texture, selective = (scores(planted(0, 1, own), svm_permutations=100) for own in (0, 1.2))
    for area in (texture, selective):
        assert max(area["category"].p, area["cv_category"].p) < 0.01
    for name in ("arrangement", "cv_arrangement", "specific", "cv_specific", *TESTS):
        assert selective[name].p < 0.02 < texture[name].p, name
    for name in ("general", "cv_general"):
        assert abs(texture[name].value / texture[name].se) < 3 < selective[name].value / selective[name].se
    # Identity alone lifts these above chance, and their controls as far.
    for name, margin in (("trained_classes", 0.05), ("specific", 0.04)):
        assert min(texture[name].value, texture[name].control) > texture[name].chance + margin


def test_only_a_direction_that_classes_share_carries_over_to_a_new_class():
    apart, shared = (scores(planted(1, 1, 1.2, common)) for common in (0, 0.8))
    assert apart["cv_arrangement"].p < 0.01
    assert apart["new_classes"].value < 0.62 < 0.85 < shared["new_classes"].value


def test_noise_shrinks_plain_selectivity_but_not_the_cross_validated_index():
    clean, noisy = (scores(planted(3, 1, 1, noise=noise)[..., :100]) for noise in (0.1, 2))
    assert noisy["arrangement"].value < 0.4 * clean["arrangement"].value
    # d_ss is 2 x 0.25, and d_ns is 1 more.
    assert [own["cv_arrangement_index"].value for own in (clean, noisy)] == pytest.approx([0.5] * 2, abs=0.12)


def test_noise_stays_at_chance_unless_units_are_chosen_on_all_runs():
    found = [scores(planted(seed)) for seed in range(6)]
    for name, score in found[0].items():
        if score.chance is not None and name != "cv_arrangement_index":
            gaps = np.array([own[name].value - score.chance for own in found])
            assert abs(gaps.mean()) < 4 * gaps.std(ddof=1) / np.sqrt(len(gaps)), name
    assert found[0]["cv_arrangement_index"].value is None
    assert scores(planted(0), choose_on="all_runs")["reliability"].value > 0.15


def test_a_natural_image_that_is_noisier_misleads_only_the_plain_measures():
    responses = planted(4, 1, noise=0)
    responses += planted(5) * np.tile([2.0, 1, 1], 10)[:, None]
    found = scores(responses)
    assert found["arrangement"].value > 5 * found["arrangement"].se
    assert found["arrangement"].p is None
    assert found["noise_ratio"].value == pytest.approx(4, rel=0.2)
    assert found["cv_arrangement"].p > 0.05


def test_three_runs_and_missing_images_still_give_scores():
    gappy = planted(6, 1, 1.2)
    gappy[np.random.default_rng(0).random((8, 30)) < 0.3] = np.nan
    for responses in (gappy, planted(6, 1, 1.2, noise=1, n_runs=3)):
        found = scores(responses, n_splits=3)
        assert found["cv_arrangement"].p < 0.02
        assert found["new_classes"].value > 0.7


def test_the_general_readout_is_tested_by_fitting_it_again():
    found = [scores(planted(0, 1, own), general_permutations=24)["cv_general"].p for own in (0, 1.2)]
    assert found[1] == 1 / 25 < found[0]


def test_layers_with_three_synths_give_a_triangle_for_each_pair():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(5, 1, 500)) + 0.5 * rng.normal(size=(5, 4, 500))
    features[:, 0] += rng.normal(size=500)
    features, lineup = features.reshape(20, 500), Lineup(np.arange(20).reshape(5, 4), [*"abcde"], ["n/a"] * 5)
    measured = measure_layer(features, features[::-1], lineup, QUICK)
    d = squareform(pdist(features[:4], "correlation"))
    far, near = d[0, 1:].mean(), d[1:, 1:].sum() / 6
    assert measured.by_class["arrangement"][0] == pytest.approx((far - near) / (far + near))
    assert len(measured.triangles) == 15
    assert measured.scores["trained_classes"].value < 0.5 < 0.99 < measured.scores["new_classes"].value
    assert measured.scores["within_category"].value is None
