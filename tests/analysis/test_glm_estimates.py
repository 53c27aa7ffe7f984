"""The GLM's numbers, against planted truth and against nilearn."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import FirstLevelModel, make_first_level_design_matrix
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from striate.analysis.glm import fit_glm
from striate.analysis.trials import read_trials
from striate.analysis.volumes import read_header, read_series
from striate.protocols.regressors import drift_basis, trial_regressors
from support.datasets import SHAPE, make_dataset, responses, save_image


@pytest.mark.parametrize("start_s", [0.0, 1.0])
def test_planted_betas_come_back_in_percent_and_in_c_order(tmp_path, fit, start_s):
    data = make_dataset(tmp_path / "bids", noise_psc=0.001, start_s=start_s)
    found = fit(data)
    assert found.betas.dtype == np.float32
    np.testing.assert_allclose(found.betas, data.truth, atol=0.01)
    np.testing.assert_array_equal(found.voxels, np.argwhere(np.ones(SHAPE)))
    np.testing.assert_array_equal(found.run, np.repeat([1, 2, 3], 12))


def test_betas_agree_with_nilearn(dataset, fit):
    events = pd.read_csv(dataset.file(1, "events.tsv"), sep="\t").assign(trial_type=list("abcdefghijkl"))
    times_s = 2.0 * np.arange(130)
    design = make_first_level_design_matrix(
        times_s, events, "spm", high_pass=0.01, add_regs=times_s[:, None], oversampling=500
    )
    series = dataset.values(1).reshape(-1, 130).T
    expected = np.linalg.lstsq(design, 100 * series / series.mean(axis=0))[0][:12]
    found = fit(dataset)
    # nilearn samples the response on a grid, and its undershoot is 0.167 where ours is 1/6.
    np.testing.assert_allclose(found.betas[:12], expected, atol=0.01)
    np.testing.assert_allclose(np.median(found.noise_sd), 0.3, rtol=0.03)


@pytest.mark.filterwarnings("ignore:.*Given mask will be used")
def test_the_t_map_agrees_with_nilearn(dataset, tmp_path):
    mask = save_image(tmp_path / "mask.nii", np.ones(SHAPE, np.uint8))
    (result,) = fit_glm(dataset.root, "see", tmp_path / "out", mask=mask, latency_s=0)
    trend = pd.DataFrame({"trend": np.arange(130.0)})
    model = FirstLevelModel(t_r=2.0, hrf_model="spm", mask_img=mask).fit(
        *([dataset.file(run, suffix) for run in (1, 2, 3)] for suffix in ("bold.nii.gz", "events.tsv")),
        confounds=[trend] * 3,
    )
    expected = model.compute_contrast(["cat + dog + owl"] * 3, output_type="stat").get_fdata().ravel()
    found = nib.load(result.maps["all"]).get_fdata().ravel()
    assert np.corrcoef(found, expected)[0, 1] > 0.998
    # nilearn leaves the autocorrelation of residuals biased downwards, which raises its t values.
    assert 0.88 < np.median(found / expected) < 1.0


def test_regressors_equal_a_numerical_convolution():
    onset_s, duration_s, times_s = (
        np.array([-3.0, 4.37, 20.0]),
        np.array([5.0, 0.2, 40.0]),
        np.arange(50) * 1.7,
    )
    found = trial_regressors(onset_s, duration_s, times_s)
    np.testing.assert_allclose(found, responses(onset_s, duration_s, times_s), atol=2e-3)


def _design(n_volumes=200):
    trials = trial_regressors(10.0 + 24 * np.arange(7), np.full(7, 12.0), np.arange(float(n_volumes)))
    design = np.column_stack(
        [trials[:, ::2].sum(axis=1), trials[:, 1::2].sum(axis=1), drift_basis(n_volumes, 1)]
    )
    return design, np.pad([[1.0, -1.0]], ((0, 0), (0, design.shape[1] - 2)))


@pytest.mark.parametrize("rho", [0.0, 0.4, 0.7])
def test_null_contrasts_are_significant_one_time_in_twenty(rho):
    design, contrast = _design()
    noise = lfilter([1], [1, -rho], np.random.default_rng(1).normal(size=(250, 20_000)), axis=0)[50:]
    effect, variance = fit_contrasts(contrast_model(design, contrast), noise.astype(np.float32))
    assert 0.042 < np.mean(effect / np.sqrt(variance) > 1.653) < 0.06


def test_contrasts_equal_explicit_generalised_least_squares():
    rng = np.random.default_rng(2)
    design, contrast = np.column_stack([rng.normal(size=(600, 2)), drift_basis(600, 1)]), np.eye(16)[:1]
    series = lfilter([1], [1, -0.5], rng.normal(size=(600, 500)), axis=0) + design[:, :1]
    effect, variance = fit_contrasts(contrast_model(design, contrast), series.astype(np.float32))
    precision = np.linalg.inv(toeplitz(0.5 ** np.arange(600)) / (1 - 0.5**2))
    covariance = np.linalg.inv(design.T @ precision @ design)
    expected = contrast @ covariance @ design.T @ precision @ series
    # Ours must estimate the autocorrelation that this is given, so it is near, where plain OLS is far.
    assert np.std(effect - expected) < 0.1 * np.std(contrast @ np.linalg.pinv(design) @ series - expected)
    np.testing.assert_allclose(variance.mean(), contrast @ covariance @ contrast.T, rtol=0.02)


def test_real_betas_equal_the_reference_given_its_drift_terms(shared_data):
    func = shared_data / "haxby-slice" / "sub-01" / "func"
    trials, _ = read_trials(func / "sub-01_task-objectviewing_run-01_events.tsv")
    with np.load(shared_data / "haxby-slice" / "derivatives" / "reference" / "betas.npz") as reference:
        expected, voxels = reference["betas"][:8], reference["voxel_ijk"]
    series = read_series(read_header(func / "sub-01_task-objectviewing_run-01_bold.nii.gz"), voxels)
    times_s = 2.5 * np.arange(121)
    drift = np.linalg.qr(make_first_level_design_matrix(times_s, high_pass=1 / 128))[0]
    model = trial_model(trial_regressors(trials.onset_s, trials.duration_s, times_s), drift)
    found = fit_trials(model, (100 * series.astype(float) / series.mean(axis=0) - 100).astype("f4")).betas
    # The reference's regressors are sampled every 50 ms.
    assert np.std(found[np.argsort(trials.trial_type)] - expected) < 0.01 * np.std(expected)


def test_data_centred_on_zero_is_not_divided_by_its_mean(dataset, fit):
    for run in (1, 2, 3):
        dataset.replace(run, (dataset.values(run) - 800) / 8)
    found = fit(dataset)
    assert found.provenance.units != "percent signal change"
    assert np.abs(found.betas - dataset.truth).mean() < 0.25


def test_a_trial_at_the_very_end_gets_no_beta_and_spoils_no_other(dataset, fit):
    before = fit(dataset)
    with dataset.file(1, "events.tsv").open("a") as file:
        file.write("257.5\t6\tcat\n")
    after = fit(dataset)
    np.testing.assert_allclose(after.betas, before.betas, atol=1e-4)
    assert "1 trials have no betas" in after.provenance.warnings[0]
