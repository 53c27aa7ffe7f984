"""Solvers, filters and scores, each against a slow and obvious version."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import null_space
from scipy.stats import multivariate_normal
from sklearn.linear_model import RidgeCV

from striate.analysis.encoding import filters, scores
from striate.analysis.encoding.pictures import Pictures
from striate.analysis.encoding.solvers import STEPS, Descent, Ridge
from striate.analysis.encoding.spaces import Field, classic_space
from striate.analysis.encoding.splits import Split, TooFewImages, make_splits
from striate.protocols.analyses.encoding import CLASSIC_MODELS, EncodingSettings


def problem(n_features, n_images=60, n_units=8):
    rng = np.random.default_rng(n_features)
    features = 3 + rng.normal(size=(n_images + 10, n_features)) * np.geomspace(1, 0.1, n_features)
    signal = features[:n_images] @ rng.normal(size=(n_features, n_units))
    responses = signal + rng.normal(size=signal.shape) * np.geomspace(0.5, 10, n_units)
    return features[:n_images].astype("f4"), responses.astype("f4"), features[n_images:].astype("f4")


@pytest.mark.parametrize("n_features", [5, 59, 60, 300])
def test_ridge_agrees_with_scikit_learn(n_features):
    features, responses, new = problem(n_features)
    solver = Ridge(features)
    fit = solver.fit(responses)
    theirs = RidgeCV(solver.penalties, alpha_per_target=True).fit(
        features.astype(float), responses.astype(float)
    )
    assert len(set(fit.choice)) > 1
    assert fit.choice == pytest.approx(theirs.alpha_)
    # Single precision leaves about three digits of a leave-one-out error near interpolation.
    assert fit.error == pytest.approx(-theirs.best_score_, rel=2e-3)
    assert solver.weights(fit) == pytest.approx(theirs.coef_.T, abs=2e-3)
    assert solver.predict(fit, new) == pytest.approx(theirs.predict(new), abs=5e-3)


def test_evidence_is_the_gaussian_marginal_likelihood():
    features, responses, _ = problem(5, n_images=30, n_units=1)
    solver, contrasts = Ridge(features), null_space(np.ones((1, 30))).T
    x, y = contrasts @ features, contrasts @ responses[:, 0]

    def likelihood(shape):
        return multivariate_normal(cov=shape * (y @ np.linalg.solve(shape, y)) / 29).logpdf(y)

    best = max(likelihood(np.eye(29) + x @ x.T / penalty) for penalty in solver.penalties)
    found = solver.evidence(solver.vectors.T @ (responses - responses.mean()), np.array([y @ y]))
    assert found[0] == pytest.approx(best - likelihood(np.eye(29)), abs=0.01)


@pytest.mark.parametrize("n_features", [20, 100])
def test_descent_is_the_loop_of_gradient_steps(n_features):
    features, responses, _ = problem(n_features)
    stopping = np.arange(60) % 5 == 0
    solver = Descent(features, stopping)
    fit = solver.fit(responses)
    x, y = (values - values[~stopping].mean(axis=0) for values in (features, responses))
    weights, kept, errors = np.zeros((n_features, 8)), [], []
    for step in range(1, 1001):
        weights = weights + solver.rate * x[~stopping].T @ (y - x @ weights)[~stopping]
        if step in STEPS:
            kept.append(weights)
            errors.append(np.square(y - x @ weights)[stopping].mean(axis=0))
    early, best = np.flatnonzero(fit.choice <= 1000), np.argmin(errors, axis=0)
    assert len(early) >= 3
    assert list(fit.choice[early]) == list(STEPS[best[early]])
    assert pytest.approx(np.array(kept)[best[early], :, early], abs=1e-3) == solver.weights(fit)[:, early].T


@pytest.mark.parametrize(
    ("cycles", "row", "column", "orientation"), [(1, 0, 1, 2), (4, 2, 7, 1), (8, 9, 3, 7)]
)
def test_the_separable_pyramid_is_a_bank_of_gabor_filters(cycles, row, column, orientation):
    images = np.random.default_rng(0).normal(2, size=(3, 32, 32)).astype("f4")
    places, angle = filters.centres(filters.gabor_grid(cycles)), np.radians(22.5 * orientation)
    x, y = np.meshgrid(filters.centres(32) - places[column], places[row] - filters.centres(32))
    envelope = np.exp(-(x**2 + y**2) * cycles**2 / (2 * 0.5**2))
    wave = np.exp(2j * np.pi * cycles * (x * np.sin(angle) - y * np.cos(angle)))
    linear = (images * envelope * (wave - np.average(wave, weights=envelope))).sum((1, 2)) / envelope.sum()
    assert filters.gabor_band(images, cycles)[row, column, :, orientation] == pytest.approx(abs(linear), 1e-3)
    phases = np.maximum([linear.real, linear.imag, -linear.real, -linear.imag], 0).T
    assert filters.gabor_band(images, cycles, True)[row, column, :, orientation::8] == pytest.approx(
        phases, 1e-3
    )


@pytest.mark.parametrize("output", ["energy", "rectified"])
@pytest.mark.parametrize("name", CLASSIC_MODELS)
def test_a_field_sees_its_own_corner_and_the_exponent_compresses(name, output):
    images = np.zeros((3, 32, 32), np.float32)
    images[0, 4:12, 20:28] = images[1, 20:28, 20:28] = np.random.default_rng(0).random((8, 8))
    images[2] = 4 * images[0]
    space = classic_space(name, images, EncodingSettings(exponent=0.5, output=output))
    upper, lower, stronger = space.blocks(Field(0.25, 0.25, 1 / 12), space.details[-1])[-1].sum(axis=1)
    assert upper > 20 * lower
    assert stronger == pytest.approx(2 * upper, rel=1e-3)


def test_the_ceiling_is_what_the_true_signal_scores():
    rng, image = np.random.default_rng(0), np.repeat(np.arange(300), np.arange(300) % 4 + 1)
    signal = rng.normal(size=(300, 100)).astype("f4")
    averages = scores.average_repeats(
        signal[image] + 2 * rng.normal(size=(len(image), 100)).astype("f4"), image
    )
    ceiling, snr = scores.noise_ceiling(averages, np.arange(300))
    r = scores.held_out_r(signal, averages.means, [Split(image[:0], np.arange(300), image[:0] > 0)])
    assert r[0] == pytest.approx(np.corrcoef(signal[:, 0], averages.means[:, 0])[0, 1], abs=1e-5)
    assert (ceiling.mean(), snr.mean()) == pytest.approx((r.mean(), 0.25), abs=0.025)
    assert np.median(scores.explainable_percent(r, ceiling)) == pytest.approx(100, abs=8)


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(2, 6))
def test_accuracy_by_set_size_counts_every_possible_set(seed, n):
    similarity = np.random.default_rng(seed).integers(4, size=(n, n)) + np.eye(n)  # with ties, which fail
    counted = [
        np.mean(
            [
                all(similarity[i, j] < similarity[i, i] for j in rivals)
                for i in range(n)
                for rivals in combinations(set(range(n)) - {i}, size)
            ]
        )
        for size in range(n)
    ]
    assert scores.accuracy_by_set_size(similarity) == pytest.approx(counted)


@settings(max_examples=40)
@given(st.lists(st.integers(0, 30), min_size=25, max_size=90), st.integers(2, 10))
def test_folds_score_every_image_once_and_keep_groups_whole(labels, n_folds):
    groups = np.array(labels)
    try:
        *folds, final = make_splits(groups, groups < 0, n_folds, np.random.default_rng(0))
    except TooFewImages:
        assert np.bincount(groups).max() > 5
        return
    assert sorted(np.concatenate([fold.scored for fold in folds])) == list(final.training)
    for fold in folds:
        assert not set(groups[fold.scored]) & set(groups[fold.training])
        assert 0 < fold.stopping.sum() < len(fold.training)


def test_one_picture_in_any_form_is_one_square():
    grey = np.random.default_rng(0).integers(256, size=(2, 32, 64), dtype=np.uint8)
    grey[0, 0, :2] = 0, 255
    colour = np.stack([grey] * 3, axis=-1)
    forms = [grey / 255, grey / 127.5 - 1, grey.astype("u2") * 257, colour, np.moveaxis(colour, 3, 1)]
    first, *others = (Pictures.from_array(form).greys(lambda share: None)[0] for form in [grey, *forms])
    assert first[:, 16:48] == pytest.approx(grey / 255, abs=1e-6)
    assert first[:, :16] == pytest.approx(grey.mean() / 255, abs=1e-6)
    for other in others:
        assert np.allclose(other, first, atol=1e-5)
    circle = Pictures.from_array(grey, round=True).greys(lambda share: None)[0]
    assert circle[:, 8:24, 8:24] == pytest.approx(grey[:, 8:24, 24:40] / 255, abs=1e-6)
    assert circle[:, :3, :3] == pytest.approx(grey.mean() / 255, abs=1e-6)
