"""The GLM's numbers, against planted truth and against nilearn."""

import numpy as np
import pandas as pd
import pytest
from nilearn.glm.first_level import make_first_level_design_matrix

from striate.analysis.models.solver import Solver, Whitening
from striate.analysis.trials import read_trials
from striate.analysis.volumes import read_header, read_series
from striate.protocols.regressors import trial_regressors
from support.datasets import SHAPE, make_dataset, responses


@pytest.mark.parametrize("method", ["bayes", "ols"])
@pytest.mark.parametrize("start_s", [0.0, 1.0])
def test_planted_betas_come_back_in_percent_and_in_c_order(tmp_path, fit, start_s, method):
    data = make_dataset(tmp_path / "bids", noise_psc=0.001, start_s=start_s)
    found = fit(data, method=method)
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
    found = fit(dataset, method="ols")
    # nilearn samples the response on a grid, and its undershoot is 0.167 where ours is 1/6.
    np.testing.assert_allclose(found.betas[:12], expected, atol=0.01)
    np.testing.assert_allclose(np.median(found.noise_sd), 0.3, rtol=0.03)


def test_regressors_equal_a_numerical_convolution():
    onset_s, duration_s, times_s = (
        np.array([-3.0, 4.37, 20.0]),
        np.array([5.0, 0.2, 40.0]),
        np.arange(50) * 1.7,
    )
    found = trial_regressors(onset_s, duration_s, times_s)
    np.testing.assert_allclose(found, responses(onset_s, duration_s, times_s), atol=2e-3)


def test_real_betas_equal_the_reference_given_its_drift_terms(shared_data):
    func = shared_data / "haxby-slice" / "sub-01" / "func"
    trials, _ = read_trials(func / "sub-01_task-objectviewing_run-01_events.tsv")
    with np.load(shared_data / "haxby-slice" / "derivatives" / "reference" / "betas.npz") as reference:
        expected, voxels = reference["betas"][:8], reference["voxel_ijk"]
    series = read_series(read_header(func / "sub-01_task-objectviewing_run-01_bold.nii.gz"), voxels)
    times_s = 2.5 * np.arange(121)
    drift = np.linalg.qr(make_first_level_design_matrix(times_s, high_pass=1 / 128))[0]
    regressors = trial_regressors(trials.onset_s, trials.duration_s, times_s).astype("f4")
    solver = Solver(regressors, Whitening(drift))
    change = (100 * series.astype(float) / series.mean(axis=0) - 100).astype("f4")
    found = solver.solve(solver.whitening(change), 0).betas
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
