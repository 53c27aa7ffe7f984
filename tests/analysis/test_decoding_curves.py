"""Subset curves, cross-generalisation and the paper's variants, against loops of scikit-learn."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import balanced_accuracy_score
from sklearn.preprocessing import StandardScaler, minmax_scale
from sklearn.svm import SVC
from typer.testing import CliRunner

from striate.analysis.betas import Betas
from striate.analysis.classifying.curves import draw_subsets, subset_curve
from striate.analysis.classifying.folds import Method
from striate.analysis.classifying.labelled import label_sets
from striate.analysis.classifying.scoring import pair_weights, score
from striate.analysis.decode import decode
from striate.analysis.decoding import decode_patterns
from striate.analysis.series import threads
from striate.cli.decode_commands import app
from striate.protocols.analyses.decoding import CurveSettings, Variant
from striate.protocols.errors import StriateError

FIRST, SECOND = ["a", "b", "c"], ["x", "y", "z"]
EVEN, UNEVEN = [(4, 4, 4)] * 3, [(7, 3, 2), (3, 6, 0), (4, 2, 5)]


def two_types(counts, signal=0.5, n_units=40, shift=0):
    """Two trial types with the same patterns, those of the second moved on by `shift` classes."""
    rng = np.random.default_rng(0)
    labels = np.concatenate([rng.permutation(np.repeat(range(6), own * 2)) for own in counts])
    patterns = signal * rng.normal(size=(3, n_units))
    betas = np.vstack([patterns, np.roll(patterns, shift, axis=0)])[labels]
    betas = (betas + rng.normal(size=betas.shape)) * rng.uniform(0.5, 2, n_units)
    runs = np.repeat(range(len(counts)), 2 * np.sum(counts, axis=1))
    return Betas(betas.astype("f4"), np.array(FIRST + SECOND)[labels], runs)


def slow_fit(train, labels, test, method):
    """A function that predicts, and the scaled test patterns."""
    if method.separate:
        train, test = (minmax_scale(own.astype(float), (-1, 1)) for own in (train, test))
    else:
        train, test = map(StandardScaler().fit(train.astype(float)).transform, (train, test))
    if method.classifier == "svm":
        return SVC(kernel="linear", class_weight="balanced", tol=1e-6).fit(train, labels).predict, test
    shrinkage = method.variant.shrinkage
    shrinkage = np.clip(ledoit_wolf_shrinkage(train), 0.1, 0.99) if shrinkage is None else shrinkage
    model = LinearDiscriminantAnalysis("lsqr", shrinkage).fit(train, labels)
    return lambda x: (model.decision_function(x) - np.log(model.priors_)).argmax(axis=1), test


def slow_scores(train, test, units, labelling, method, hold_out):
    trained, tested = (own.labellings[labelling % len(own.labellings)] for own in (train, test))
    guesses, mean_guesses, mean_truth = np.empty(len(tested), int), [], []
    for run in range(3) if hold_out else [-1]:
        rows, held = train.runs != run, (test.runs == run) | (not hold_out)
        predict, x = slow_fit(
            train.patterns[rows][:, units], trained[rows], test.patterns[held][:, units], method
        )
        guesses[held], present = predict(x), np.unique(tested[held])
        mean_guesses += [*predict(np.array([x[tested[held] == own].mean(axis=0) for own in present]))]
        mean_truth += [*present]
    return balanced_accuracy_score(tested, guesses), balanced_accuracy_score(mean_truth, mean_guesses)


@pytest.mark.parametrize(
    ("counts", "size", "method", "hold_out"),
    [
        (EVEN, 6, Method("lda", Variant()), True),
        (UNEVEN, 35, Method("lda", Variant()), True),
        (UNEVEN, 9, Method("lda", Variant(shrinkage=0)), True),
        (EVEN, 35, Method("lda", Variant(shrinkage=0.4)), False),
        (UNEVEN, 6, Method("svm", Variant()), True),
        (UNEVEN, 35, Method("svm", Variant(scaling="separate")), False),
    ],
)
def test_every_labelling_scores_as_in_a_scikit_learn_loop(counts, size, method, hold_out):
    first, second = label_sets(two_types(counts), [FIRST, SECOND], 5)
    subsets = draw_subsets(40, size, 2, 0)
    with threads() as workers:
        for train, tests in ((first, [first, second.permuted(0)]), (second.permuted(0), [first])):
            for test, found in zip(
                tests, score(train, tests, subsets, method, workers, hold_out), strict=True
            ):
                for labelling in (0, 5):
                    expected = slow_scores(train, test, subsets[1], labelling, method, hold_out)
                    assert found.accuracy[1, labelling] == pytest.approx(expected)


@pytest.mark.parametrize("classifier", ["lda", "svm"])
@pytest.mark.parametrize("size", [7, 35])
def test_weights_are_those_of_scikit_learn(classifier, size):
    (data,) = label_sets(two_types(EVEN), [FIRST])
    subsets, rows = draw_subsets(40, size, 2, 0), data.runs != 2
    x, y = StandardScaler().fit_transform(data.patterns[rows][:, subsets[1]]), data.labellings[0, rows]
    found = pair_weights(data, subsets, Method(classifier, Variant(shrinkage=0.3)))[2, 1]
    if classifier == "svm":
        expected = SVC(kernel="linear", tol=1e-6).fit(x, y).coef_
    else:
        by_class = LinearDiscriminantAnalysis("lsqr", 0.3).fit(x, y).coef_
        expected = by_class[[0, 0, 1]] - by_class[[1, 2, 2]]
    np.testing.assert_allclose(found / np.linalg.norm(found), expected / np.linalg.norm(expected), atol=1e-3)


def test_a_curve_rises_as_far_as_the_units_allow_and_its_null_stays_at_chance():
    (data,) = label_sets(two_types([(6, 6, 6)] * 4, n_units=20), [FIRST], 99)
    points = subset_curve(data, data, "lda", CurveSettings(n_subsets=10))
    assert [(point.n_units, point.n_subsets) for point in points] == [
        (1, 10),
        (5, 10),
        (10, 10),
        (15, 10),
        (20, 1),
    ]
    assert (np.diff([point.trials.accuracy for point in points]) > 0).all()
    for point in points:
        assert point.means.accuracy > point.trials.accuracy
        assert np.mean(point.trials.null) == pytest.approx(1 / 3, abs=0.02)
        assert np.mean(point.means.null) == pytest.approx(1 / 3, abs=0.04)


def test_only_a_shared_code_generalises():
    shared, turned = (
        decode_patterns(two_types(EVEN, 0.8, shift=shift), FIRST, test_classes=SECOND, permutations=99)
        for shift in (0, 1)
    )
    assert (shared.accuracy > 0.9, shared.p <= 0.02, turned.accuracy < 0.1) == (True, True, True)
    assert np.argmax(turned.confusion, axis=1).tolist() == [2, 0, 1]


def test_plain_lda_stops_where_its_covariance_turns_singular():
    data = two_types(EVEN)
    (labelled,) = label_sets(data, [FIRST])
    train, labels = labelled.patterns[labelled.runs > 0], labelled.labellings[0, labelled.runs > 0]
    residuals = train - np.array([train[labels == own].mean(axis=0) for own in range(3)])[labels]
    assert labelled.most_plain_units() == np.linalg.matrix_rank(residuals, tol=1e-3) == 20
    with pytest.raises(StriateError, match="Plain LDA can take 20 units"):
        decode_patterns(data, FIRST, shrinkage=0)


def save(folder, data):
    with h5py.File(folder / "own.h5", "w") as file:
        file.update(betas=data.betas, trial_type=data.trial_type.tolist(), run=data.run)
    return folder / "own.h5"


def test_the_command_writes_a_curve_and_records_its_variant(tmp_path):
    words = f"--classes a b c --test-on x,y,z --curve --sizes 30,5,15 --shrinkage 0 --out {tmp_path}".split()
    done = CliRunner().invoke(
        app, ["decode", str(save(tmp_path, two_types(EVEN))), "--permutations=19", *words]
    )
    assert "its curve stops at 15" in done.output, done.exception
    record = json.loads((tmp_path / "decoding.json").read_text())
    assert (record["options"]["shrinkage"], record["test_classes"]) == (0, SECOND)
    assert all((tmp_path / name).exists() for name in record["files"])
    table = pd.read_table(tmp_path / "decoding_curve.tsv")
    assert (table.n_units.tolist(), set(table.n_permutations)) == ([5, 5, 15, 15], {19})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"curve": True, "sizes": [50]}, "begins at 50 units, but there are 40"),
        ({"curve": True, "sizes": [0]}, "sizes.0 is 0"),
        ({"sizes": [5]}, "Add --curve"),
        ({"classes": FIRST, "test_classes": ["x", "y"]}, "3 classes are trained on, but 2 are tested"),
        ({"classes": FIRST, "test_classes": ["x", "y", "a"]}, "'a' is both trained on and tested"),
        ({"shrinkage": 1}, "shrinkage is 1"),
    ],
)
def test_impossible_requests_are_refused(tmp_path, options, message):
    with pytest.raises(StriateError, match=message):
        decode(save(tmp_path, two_types(EVEN)), tmp_path / "out", permutations=0, **options)
    assert not list(tmp_path.glob("out/*"))
