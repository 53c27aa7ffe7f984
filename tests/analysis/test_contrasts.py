"""Contrasts of conditions: as typed, against nilearn and explicit least squares, and under the null."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nilearn.glm import threshold_stats_img
from nilearn.glm.first_level import FirstLevelModel
from scipy import stats
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from striate.analysis.betas import read_betas
from striate.analysis.decode import decode
from striate.analysis.expressions import parse_contrast
from striate.analysis.glm import fit_glm
from striate.analysis.models.conditions import ConditionRun, Conditions, significance
from striate.analysis.models.runs import Run
from striate.analysis.models.solver import cosines
from striate.analysis.report import write_fit_report
from striate.protocols.errors import StriateError
from striate.protocols.regressors import drift_basis
from support.datasets import SHAPE, make_dataset, save_image
from support.simulations import Scenario, simulate

LABELS = ["a", "face", "face-left", "failed stop", "1", "2", "size=2"]


def serial(rho, shape, rng):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=(shape[0] + 50, shape[1])), axis=0)[50:]


@pytest.mark.parametrize(
    ("text", "name", "weights"),
    [
        ("a - face", "aMinusFace", [1, -1, 0, 0, 0, 0, 0]),
        ("a-face", "aMinusFace", [1, -1, 0, 0, 0, 0, 0]),
        (" my_test = (a + failed stop) / 2 - face-left ", "myTest", [0.5, 0, -1, 0.5, 0, 0, 0]),
        ("x=2*1 - 2/4 - a*0.5", "x", [-0.5, 0, 0, 0, 2, -0.25, 0]),
        ("size=2 - a", "size2MinusA", [-1, 0, 0, 0, 0, 0, 1]),
    ],
)
def test_contrasts_are_read_as_typed(text, name, weights):
    found = parse_contrast(text, LABELS)
    assert (found[0], found[1].tolist()) == (name, weights)


@given(st.text("a12face .*/+-()=\n_,", max_size=14))
def test_any_text_gives_finite_weights_or_a_message(text):
    try:
        name, weights = parse_contrast(text, LABELS)
    except StriateError:
        return
    assert name.isalnum()
    assert np.isfinite(weights).all()
    assert weights.any()


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        (["cat - dgo"], "no condition 'dgo'. Did you mean 'dog'"),
        (["cat > dog"], "no condition 'cat > dog'"),
        (["cat * dog"], "cannot be read"),
        (["cat - cat"], "weight 0"),
        (["mean = cat"], "is taken"),
        (["x = cat", "X = dog"], "is taken"),
        (["__import__('os')"], "no condition"),
    ],
)
def test_a_bad_contrast_is_refused_before_anything_is_written(dataset, tmp_path, contrasts, message):
    with pytest.raises(StriateError, match=message):
        fit_glm(dataset.root, "see", tmp_path / "out", contrasts=contrasts)
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore:.*Given mask will be used")
def test_effect_t_z_and_q_agree_with_nilearn(tmp_path):
    dataset = make_dataset(tmp_path / "bids", noise_psc=1)
    mask = save_image(tmp_path / "mask.nii", np.ones(SHAPE, np.uint8))
    (result,) = fit_glm(
        dataset.root, "see", tmp_path / "out", mask=mask, latency_s=0, contrasts="x = cat - dog"
    )
    found = {name: nib.load(path).get_fdata().ravel() for name, path in result.maps.items()}
    model = FirstLevelModel(t_r=2.0, hrf_model="spm", mask_img=mask).fit(
        *([dataset.file(run, suffix) for run in (1, 2, 3)] for suffix in ("bold.nii.gz", "events.tsv")),
        confounds=[pd.DataFrame({"trend": np.arange(130.0)})] * 3,
    )
    expected = model.compute_contrast(["cat - dog"] * 3, output_type="all")
    expected["all"] = model.compute_contrast(["cat + dog + owl"] * 3, output_type="stat")
    for ours, theirs in {"x_effect": "effect_size", "x": "stat", "x_z": "z_score", "all": "all"}.items():
        values = expected[theirs].get_fdata().ravel()
        assert np.corrcoef(found[ours], values)[0, 1] > (0.998 if ours == "x_effect" else 0.985)
        # nilearn weights runs equally, where we weight them by their precision. It also
        # leaves the autocorrelation of residuals biased downwards, which raises its t values.
        assert np.median(found[ours] / values) == pytest.approx(
            *((1, 0.01) if ours == "x_effect" else (0.92, 0.08))
        )
    kept = (
        threshold_stats_img(result.maps["x_z"], mask, 0.05, height_control="fdr")[0].get_fdata().ravel() != 0
    )
    assert 10 < kept.sum() < 110
    np.testing.assert_array_equal(found["x_logq"] > -np.log10(0.05), kept)


@pytest.mark.parametrize(("rho", "slow_sd"), [(0.0, 0), (0.4, 0), (0.7, 0), (0.35, 0.5)])
def test_null_contrasts_are_significant_one_time_in_twenty(rho, slow_sd):
    rng, shape = np.random.default_rng(1), (200, 8000)
    run = Run(10.0 + 24 * np.arange(7), np.full(7, 12.0), np.arange(200.0), np.empty((200, 0)))
    regressors = run.regressors() @ np.eye(2)[np.arange(7) % 2]
    model = Conditions([ConditionRun(regressors, run.high_pass, np.array([[1.0, -1]]))] * 3)
    found = model.fit(
        [cosines(serial(rho, shape, rng) + slow_sd * serial(0.8, shape, rng)).astype("f4") for _ in range(3)]
    )
    assert 0.042 < np.mean(found.effect / np.sqrt(found.variance) > stats.t.isf(0.05, model.dof[0])) < 0.06


def test_contrasts_equal_explicit_generalised_least_squares():
    rng = np.random.default_rng(2)
    design, contrast = np.column_stack([rng.normal(size=(600, 2)), drift_basis(600, 1)]), np.eye(16)[:1]
    series = serial(0.5, (600, 500), rng) + design[:, :1]
    run = ConditionRun(*np.hsplit(cosines(design), [2]), contrast[:, :2])
    found = Conditions([run]).fit([cosines(series).astype("f4")])
    precision = np.linalg.inv(toeplitz(0.5 ** np.arange(600)))
    covariance = np.linalg.inv(design.T @ precision @ design)
    expected = contrast @ covariance @ design.T @ precision @ series
    # Ours must estimate the spectrum that this is given, so it is near, where plain OLS is far.
    assert np.std(found.effect - expected) < 0.15 * np.std(
        contrast @ np.linalg.pinv(design) @ series - expected
    )
    np.testing.assert_allclose(found.variance.mean(), contrast @ covariance @ contrast.T, rtol=0.02)


def test_z_stays_finite_and_ordered_for_huge_t():
    z, _ = significance(np.linspace(-200, 200, 4001), 2000)
    assert np.isfinite(z).all()
    assert (np.diff(z) > 0).all()


def test_conditions_from_different_runs_can_be_contrasted(tmp_path):
    data = make_dataset(tmp_path / "bids", noise_psc=0.01)
    events = data.file(3, "events.tsv")
    events.write_text(events.read_text().replace("dog", "fox"))
    (result,) = fit_glm(data.root, "see", tmp_path / "out", latency_s=0, contrasts=["fox - dog", "fox - cat"])
    trials, conditions = read_betas(result.betas), read_betas(result.conditions)
    fox, cat = (data.truth[trials.trial_type == name][0] for name in ("fox", "cat"))
    np.testing.assert_allclose(nib.load(result.maps["foxMinusDog_effect"]).get_fdata(), 0, atol=0.03)
    np.testing.assert_allclose(
        nib.load(result.maps["foxMinusCat_effect"]).get_fdata().ravel(), fox - cat, atol=0.03
    )
    np.testing.assert_allclose(conditions.betas[conditions.trial_type == "fox"][0], fox, atol=0.03)
    assert decode(result.conditions, tmp_path, classes=["cat", "owl"], permutations=0).n_correct == 6


def median_t(root, **options):
    (result,) = fit_glm(root, "see", root / "out", latency_s=0, **options)
    return np.median(np.abs(nib.load(result.maps["x"]).get_fdata().ravel()[:80])), result


def test_a_condition_that_one_run_barely_holds_does_not_spoil_its_contrast(dataset):
    events = dataset.file(3, "events.tsv")
    events.write_text(events.read_text().replace("cat", "owl"))
    before, _ = median_t(dataset.root, contrasts="x = cat")
    events.write_text(events.read_text() + "253.9\t6\tcat\n")
    assert median_t(dataset.root, contrasts="x = cat")[0] > 0.97 * before


@pytest.mark.parametrize("mishap", ["noisy run", "spikes"])
def test_a_noisy_run_or_spikes_do_not_spoil_the_rest(tmp_path, mishap):
    simulation, rng = simulate(Scenario(n_voxels=400, n_runs=4, n_conditions=3)), np.random.default_rng(0)
    options = {"contrasts": "x = c00 - c01"}
    before, result = median_t(simulation.save(tmp_path), skip=["run-4"] * (mishap == "noisy run"), **options)
    truth = simulation.truth[simulation.labels[:255], :80]
    error = np.std(read_betas(result.betas).betas[:255, :80] - truth)
    if mishap == "noisy run":
        simulation.series[3] += 10 * rng.normal(size=(360, 400))
    else:
        for series in simulation.series:
            series[[50, 170, 171]] += 20 * rng.normal(size=(3, 400))
    after, result = median_t(simulation.save(tmp_path), **options)
    assert after > 0.93 * before
    assert np.std(read_betas(result.betas).betas[:255, :80] - truth) < 1.05 * error
    assert any("run-4 is" in warning for warning in result.provenance.warnings) == (mishap == "noisy run")


@pytest.mark.parametrize("spacing_s", [2, 0.8])
def test_unrepeated_rapid_trials_are_fitted_and_their_common_response_is_seen(tmp_path, spacing_s):
    n = round(100 / spacing_s)
    scenario = Scenario(200, 3, 130, n, 3 * n, spacing_s, spacing_s, mean_psc=3)
    (result,) = fit_glm(simulate(scenario).save(tmp_path), "see", tmp_path, latency_s=0)
    t = nib.load(result.maps["all"]).get_fdata().ravel()
    assert np.median(t[:80]) > 3 > np.percentile(np.abs(t[80:]), 95)
    assert len(read_betas(result.betas).betas) == 3 * n


def test_a_refit_leaves_no_map_of_the_earlier_one(dataset, tmp_path):
    write_fit_report(fit_glm(dataset.root, "see", tmp_path / "out", contrasts="cat - dog")[0])
    (own := tmp_path / "out" / "sub-01_task-see_contrast-mine_stat-t_statmap.nii.gz").touch()
    (result,) = fit_glm(dataset.root, "see", tmp_path / "out", method="ols")
    assert set((tmp_path / "out").iterdir()) == {own, *result.files}
