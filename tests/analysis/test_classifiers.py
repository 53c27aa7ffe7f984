"""The fast classifiers against scikit-learn, and the permutations against enumeration."""

import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.stats import chisquare
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC

from striate.analysis.classifying.tally import as_codes
from striate.analysis.lda import predict_lda
from striate.analysis.permutations import permuted_labels
from striate.analysis.svm import Svm, predict_svm

SIZES = [((18, 18, 18), 5), ((18, 18, 18), 53), ((11,) * 8, 300), ((30, 12), 20), ((5, 20, 9, 14), 70)]


def problem(counts, n_units):
    rng, labels = np.random.default_rng(n_units), np.repeat(np.arange(len(counts)), counts)
    patterns = rng.normal(size=(len(labels) + 100, n_units))
    patterns += rng.normal(size=(len(patterns), 2)) @ rng.normal(size=(2, n_units))
    patterns[: len(labels)] += 0.4 * rng.normal(size=(len(counts), n_units))[labels]
    patterns -= patterns[: len(labels)].mean(axis=0)
    labellings = np.vstack([labels, rng.permuted(np.tile(labels, (19, 1)), axis=1)])
    return patterns[: len(labels)], patterns[len(labels) :], patterns @ patterns[: len(labels)].T, labellings


@pytest.mark.parametrize(("counts", "n_units"), SIZES)
def test_lda_equals_scikit_learn_at_the_ledoit_wolf_shrinkage(counts, n_units):
    train, test, products, labellings = problem(counts, n_units)
    shrinkage = np.clip(ledoit_wolf_shrinkage(train), 0.1, 0.99)
    found = predict_lda(products, labellings, len(counts), n_units)
    for labels, predicted in zip(labellings, found, strict=True):
        model = LinearDiscriminantAnalysis("lsqr", shrinkage=shrinkage).fit(train, labels)
        scores = test @ model.coef_.T + model.intercept_
        scores = np.hstack([0 * scores, scores]) if len(counts) == 2 else scores
        np.testing.assert_array_equal(predicted, (scores - np.log(model.priors_)).argmax(axis=1))


@pytest.mark.parametrize(("counts", "n_units"), SIZES)
def test_svm_agrees_with_libsvm(counts, n_units):
    train, test, products, labellings = problem(counts, n_units)
    expected = [SVC(kernel="linear", class_weight="balanced").fit(train, y).predict(test) for y in labellings]
    # Both stop within 0.001 of the optimum, so a pattern on the boundary may fall either way.
    assert np.mean(predict_svm(products, labellings, len(counts)) == expected) >= 0.998


def test_the_svm_reaches_the_optimum_with_repeated_units_and_trials():
    """Such problems can have many solutions, so it is their costs that are compared."""
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n, n_units = rng.integers(2, 70), rng.integers(1, 20)
        labels = np.r_[0, 1, rng.random(n - 2) < rng.uniform(0.1, 0.9)]
        train = np.tile(rng.normal(0.4 * labels[:, None], 1, (n, n_units)).round(), 2)
        train[rng.integers(n, size=n // 4)] = train[0]
        probes = np.vstack([train, np.eye(2 * n_units + 1, 2 * n_units)])
        ours = Svm((np.vstack([train, probes]) @ train.T)[None]).decide(as_codes(labels[None]), 2).ravel()
        peer = SVC(kernel="linear", class_weight="balanced", tol=1e-7).fit(train, labels)
        costs = [
            np.sum((own[n:-1] - own[-1]) ** 2) / 2
            + peer.class_weight_[labels] @ np.maximum(0, 1 - (1 - 2 * labels) * own[:n])
            for own in (ours, -peer.decision_function(probes))
        ]
        assert costs[0] == pytest.approx(costs[1], rel=1e-3, abs=2e-4 * n)  # the tolerance, for each trial


@pytest.mark.parametrize(
    ("order", "n_movable"),
    [
        ([0, 4, 2, 3, 1, 5], 3),
        ([0, 1, 2, 3, 4, 5], 3),
        ([0, 4, 2, 0, 5, 1, 3, 2], 3),
        ([0, 1, 2, 3, 4, 5], 6),
    ],
)
def test_permutations_are_uniform_over_the_orders_that_keep_the_rule(order, n_movable):
    labels, forbidden = np.array(order), np.roll(np.eye(6, dtype=bool), 3, axis=1)
    movable, valid = labels < n_movable, set()
    for arrangement in itertools.permutations(labels[movable]):
        candidate = labels.copy()
        candidate[movable] = arrangement
        if not forbidden[candidate[:-1], candidate[1:]].any():
            valid.add(tuple(candidate))
    drawn = permuted_labels(labels, 0 * labels, movable, forbidden, 6000, np.random.default_rng(0))
    counts = Counter(map(tuple, drawn))
    assert set(counts) == valid
    assert len(valid) == 1 or chisquare(list(counts.values())).pvalue > 0.001


def test_labels_stay_within_their_group():
    labels, groups = np.arange(12), np.arange(12) // 4
    drawn = permuted_labels(
        labels, groups, labels != 5, np.zeros((12, 12), bool), 200, np.random.default_rng(0)
    )
    assert (drawn // 4 == groups).all()
    assert (drawn[:, 5] == 5).all()
    assert len(np.unique(drawn, axis=0)) > 150
