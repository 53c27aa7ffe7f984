import h5py
import numpy as np
import pytest

from striate.analysis.betas import read_betas
from striate.analysis.decode import decode
from striate.analysis.glm import fit_glm
from striate.analysis.layouts import read_maps
from striate.analysis.models.pooled import Pooled
from striate.analysis.models.solver import Whitening
from striate.protocols.errors import StriateError
from support.simulations import Scenario, simulate


def test_shared_noise_is_removed_and_errors_are_honest(tmp_path):
    simulation = simulate(Scenario(n_voxels=2000, responding=0.12, n_conditions=10, spacing_s=6, n_trials=55))
    (result,) = fit_glm(simulation.save(tmp_path), "see", tmp_path / "out", method="glmdenoise", latency_s=0)
    found, by_run = read_betas(result.betas), read_betas(result.conditions)
    assert found.trial_type.tolist() == [f"c{i:02d}" for i in range(10)]
    assert found.provenance.runs[0].n_components in (5, 6)  # the weakest source may fall within the 5%
    assert found.provenance.hrf_peak_s == pytest.approx(5, abs=0.7)
    assert simulation.score(found.betas[simulation.labels])[1] > 0.97
    plain = np.array([by_run.betas[by_run.trial_type == name].mean(axis=0) for name in found.trial_type])
    assert found.betas[:, 240:].std() < 0.7 * plain[:, 240:].std()
    with h5py.File(result.betas) as file:
        error = np.sqrt(np.mean(file["standard_error"][:, 240:] ** 2))
    assert error == pytest.approx(found.betas[:, 240:].std(), rel=0.1)
    with pytest.raises(StriateError, match=r"none can be held out.*_conditions\.h5"):
        decode(result.betas, tmp_path)


def test_noise_alone_predicts_nothing(tmp_path):
    scenario = Scenario(n_voxels=300, n_runs=4, n_conditions=10, mean_psc=0, tuning_psc=0)
    (result,) = fit_glm(simulate(scenario).save(tmp_path), "see", tmp_path, method="glmdenoise", latency_s=0)
    assert max(result.provenance.held_out_r2) < 0.002
    snr = read_maps(result.layout, result.maps["tsnr"], result.voxels)
    assert np.median(snr) == pytest.approx(100 / np.sqrt(1 + 6 * 0.4**2), rel=0.1)


def test_one_run_is_refused(dataset, tmp_path):
    with pytest.raises(StriateError, match=r"recur across runs.*--method bayes"):
        fit_glm(dataset.root, "see", tmp_path, method="glmdenoise", skip=["run-1", "run-2"])


def test_held_out_fits_equal_least_squares_on_the_other_runs():
    rng = np.random.default_rng(0)
    regressors, nuisance, series = (rng.normal(size=(3, 50, n)) for n in (4, 2, 5))
    regressors[1:, :, 3] = 0
    model = Pooled(list(regressors), [Whitening(own) for own in nuisance])
    folds = model.resampling(1 - np.eye(3))
    found = next(folds.betas(model.products(list(series.astype("f4")))))
    design = np.block(
        [[regressors[1], nuisance[1], 0 * nuisance[2]], [regressors[2], 0 * nuisance[1], nuisance[2]]]
    )
    np.testing.assert_allclose(found, np.linalg.lstsq(design, np.vstack(series[1:]))[0][:4], atol=1e-5)
    assert folds.known[:, 3].tolist() == [False, True, True]
