"""Comparing dissimilarity matrices, against SciPy and the published values."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from typer.testing import CliRunner

from striate.analysis.neural.compare import compare_geometry, compare_matrices, read_matrices
from striate.analysis.neural.similarity import correlate, noise_ceiling, pearson_distances
from striate.cli.main import app
from striate.protocols.errors import StriateError


@settings(max_examples=20)
@given(st.integers(12, 20), st.sampled_from([0, 1, 9]), st.integers(0, 99))
def test_a_resample_equals_drawing_rows_and_columns(n, decimals, seed):
    matrices = np.random.default_rng(seed).normal(size=(2, n * (n - 1) // 2)).round(decimals)  # with ties
    found = correlate(matrices[:1], matrices[1:], 1, np.random.default_rng(seed))
    first, second = np.random.default_rng(seed).integers(n, size=n)[np.array(np.triu_indices(n, 1))]
    drawn = [squareform(own)[first, second][first != second] for own in matrices]
    for own, pair in [(found.observed, matrices), (found.resampled, drawn)]:
        np.testing.assert_allclose(
            own.ravel(), [stats.pearsonr(*pair)[0], stats.spearmanr(*pair)[0]], atol=1e-12
        )


def test_distances_equal_scipys():
    features = np.random.default_rng(0).normal(100, 1, (9, 5000)).astype(np.float32)
    np.testing.assert_allclose(pearson_distances(features), pdist(features, "correlation"), atol=1e-9)


def test_the_noise_ceiling_brackets_the_true_matrix():
    rng = np.random.default_rng(0)
    truth = pdist(rng.normal(size=(40, 5)))
    subjects = truth + rng.normal(0, 2, (5, len(truth)))
    for (low, high), measure in zip(noise_ceiling(subjects), [stats.pearsonr, stats.spearmanr], strict=True):
        assert 0.2 < low < np.mean([measure(truth, own)[0] for own in subjects]) < high < 0.7


def test_human_and_monkey_it_correlate_as_published(shared_data):
    path = shared_data / "kriegeskorte92" / "rdms.npz"
    subjects, monkey = read_matrices(path, "human_it_by_subject_session"), read_matrices(path, "monkey_it")
    table = compare_matrices({"monkey": monkey[0]}, subjects, resamples=100)
    assert table.r[:2].round(3).tolist() == [0.491, 0.439]
    assert ((table.low < table.r) & (table.r < table.high)).all()


def test_the_command_finds_the_layer_that_the_subjects_share_and_matches_images_by_name(tmp_path):
    rng = np.random.default_rng(0)
    layers = {name: rng.normal(size=(30, 10)) for name in ("features", "other")}
    names, order = np.arange(30).astype(str), rng.permutation(30)
    subjects = [squareform(pdist(rng.normal(layers["other"])[order], "correlation")) for _ in range(3)]
    np.savez(tmp_path / "it.npz", it=subjects, names=names[order])
    np.savez(tmp_path / "layers.npz", names=names, **layers)
    options = ["--layer", "features", "--layer", "other", "--resamples", 200, "--out", tmp_path]
    command = ["compare-rdm", tmp_path / "it.npz", "--images", tmp_path / "layers.npz", *options]
    assert "is other" in CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False).output
    table = pd.read_csv(tmp_path / "rdm_comparison.tsv", sep="\t")
    assert ((table.low > 0) == (table.model == "other")).all()
    assert (table.ceiling_low.notna() == (table.against == "subjects")).all()


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"a": np.arange(45), "b": np.arange(45)}, "--key: a, b"),
        ({"a": np.arange(44)}, "upper triangle"),
        ({"a": np.arange(100).reshape(10, 10)}, "not symmetric"),
        ({"a": np.r_[np.nan, 1:45]}, "1 missing"),
        ({"a": np.corrcoef(np.tri(10, 11))}, "as similarities are"),
        ({"a": np.ones(45)}, "all equal"),
        ({"a": np.arange(55)}, "for 11 images, but .* has 10"),
    ],
)
def test_bad_matrices_are_refused(tmp_path, arrays, words):
    np.savez(tmp_path / "it.npz", **arrays)
    np.savez(tmp_path / "layers.npz", features=np.eye(10))
    with pytest.raises(StriateError, match=words):
        compare_geometry(tmp_path / "it.npz", tmp_path / "layers.npz", tmp_path / "out")
