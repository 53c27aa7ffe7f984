"""The default single-trial betas, and the traps that shrinkage and denoising set."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate.analysis.betas import read_betas
from striate.analysis.decoding import decode_patterns
from striate.analysis.glm import fit_glm
from striate.analysis.layouts import read_maps
from striate.analysis.models import noise_pool
from striate.analysis.models.bayes import Bayes
from striate.analysis.models.orders import is_shuffled
from striate.analysis.models.runs import FAMILY, Hrf, Run
from striate.analysis.models.solver import cosines, noise_spectrum
from striate.protocols.errors import StriateError
from support.datasets import make_dataset, save_image
from support.simulations import Scenario, planned_events, simulate

BLOCKS = Scenario(n_voxels=600, n_runs=4, n_trials=24, n_conditions=3, spacing_s=14, duration_s=12)


def fitted(root, **options):
    return fit_glm(root, "see", root / "out", **{"latency_s": 0} | options)[0]


def accuracy(result, units, classes=()):
    data = read_betas(result.betas)
    part = vars(data) | {"betas": data.betas[:, units], "noise_sd": data.noise_sd[:, units]}
    return decode_patterns(type(data)(**part), classes, permutations=0).accuracy


@pytest.fixture(scope="module")
def rapid(tmp_path_factory):
    simulation = simulate(Scenario(n_voxels=1000, spikes=0.01), seed=3)
    root = simulation.save(tmp_path_factory.mktemp("rapid"))
    return simulation, root, fitted(root)


def test_back_to_back_trials_come_back(rapid):
    simulation, _, result = rapid
    trials, conditions = simulation.score(read_betas(result.betas).betas)
    # With the true responses and noise spectrum, and no shared noise, the best estimator gets .60 and .965.
    assert trials > 0.53
    assert conditions > 0.945
    assert result.provenance.shrunk
    assert [run.n_components for run in result.provenance.runs] == [6] * 8
    reliability = read_maps(result.layout, result.maps["reliability"], result.voxels)[0]
    assert np.median(reliability[:400]) > 0.75
    assert abs(np.median(reliability[400:])) < 0.05


def test_spikes_are_found_and_recorded(rapid):
    simulation, _, result = rapid
    table = pd.read_csv(result.noise, sep="\t")
    planted = [np.median(np.abs(series), axis=1) > 4 for series in simulation.series]
    assert table.spike.sum() > 15
    np.testing.assert_array_equal(table.spike, np.concatenate(planted))


def test_shuffling_the_labels_leaves_the_betas_unchanged(tmp_path):
    simulation, rng = simulate(Scenario(n_voxels=400, n_runs=3)), np.random.default_rng(0)
    before = read_betas(fitted(simulation.save(tmp_path), latency_s=None).betas)
    for events in simulation.events:
        events["trial_type"] = rng.permutation(events.trial_type)
    after = read_betas(fitted(simulation.save(tmp_path), latency_s=None).betas)
    assert before.provenance.shrunk
    assert before.provenance.runs[0].n_components
    assert (after.trial_type != before.trial_type).mean() > 0.9
    np.testing.assert_array_equal(after.betas, before.betas)


def test_betas_equal_the_posterior_mean_found_by_brute_force():
    rng, n = np.random.default_rng(0), 80
    runs = [
        Run(np.sort(rng.uniform(0, 140, 20)), np.full(20, 3.0), 2.0 * np.arange(n), rng.normal(size=(n, 2)))
        for _ in range(2)
    ]
    series = [
        (run.regressors(FAMILY[9]) @ rng.normal(3, 2, (20, 3)) + rng.normal(size=(n, 3))).astype("f4")
        for run in runs
    ]
    found = Bayes(runs, [np.ones(n)] * 2).fit(series)
    for unit in range(3):
        y, betas = np.concatenate(series)[:, unit], np.concatenate([run.betas[:, unit] for run in found.runs])
        noise, options = np.diag(np.tile(noise_spectrum(n, found.rho[unit]), 2)), []
        x, nuisance = (
            np.block([[a, 0 * b], [0 * a, b]])
            for a, b in (
                [run.regressors(FAMILY[found.hrf[unit]]) for run in runs],
                [run.detrend for run in runs],
            )
        )
        fixed = np.column_stack([x.sum(axis=1), nuisance])
        for ratio in np.geomspace(0.3, 30, 150):
            precision = np.linalg.inv(noise + ratio * x @ x.T)
            information = fixed.T @ precision @ fixed
            weights = np.linalg.solve(information, fixed.T @ precision @ y)
            left = y - fixed @ weights
            cost = (2 * n - nuisance.shape[1]) * np.log(left @ precision @ left) - np.linalg.slogdet(
                precision
            )[1]
            cost += np.linalg.slogdet(information[1:, 1:])[1]
            options.append((np.abs(weights[0] + ratio * x.T @ precision @ left - betas).max(), cost))
        error, cost = min(options)
        # The ratios here are 3% apart, and the model's own are a factor of 2 to 5 apart.
        assert error < 0.02
        assert cost < min(cost for _, cost in options) + 3


@pytest.mark.parametrize("lag_s", [-1.0, 1.5])
def test_the_response_peak_is_found_for_each_voxel(tmp_path, lag_s):
    result = fitted(make_dataset(tmp_path / "bids", lag_s=lag_s, noise_psc=0.1).root)
    assert np.median(read_maps(result.layout, result.maps["peak"], result.voxels)) == pytest.approx(
        5 + lag_s, abs=0.34
    )


@given(st.sampled_from(FAMILY), st.sampled_from([0.0, 0.5, 6.0]))
def test_every_shape_has_the_same_area_and_its_stated_peak(hrf, duration_s):
    times_s = np.arange(0, 70, 0.05)
    run = Run(np.array([5.0]), np.array([duration_s]), times_s, np.empty((len(times_s), 0)))
    assert run.regressors(hrf)[0] == pytest.approx(run.regressors(Hrf())[0], rel=1e-3)
    if not duration_s:
        impulses = cosines(np.eye(len(times_s))[:, :400])
        assert times_s[(impulses.T @ run.regressors(hrf)).argmax()] - 5 == pytest.approx(hrf.peak_s, abs=0.06)


def test_an_order_rule_turns_shrinkage_off_and_keeps_occluded_trials_at_chance(tmp_path):
    events, names, n_volumes = planned_events("occlusion-event", 4)
    truth = np.random.default_rng(0).normal(6, 6, (6, 400)) * [["full" in name] for name in names]
    scenario = Scenario(n_voxels=500, n_volumes=n_volumes)
    root = simulate(scenario, events=events, truth=truth).save(tmp_path, names)
    occluded = [name for name in names if "occluded" in name]

    def mean_accuracy(result):
        return np.mean([accuracy(result, slice(at, at + 50), occluded) for at in range(0, 400, 50)])

    result = fitted(root)
    assert "follow each other more often" in result.provenance.why_unshrunk
    assert mean_accuracy(result) == pytest.approx(1 / 3, abs=0.035)
    assert mean_accuracy(fitted(root, shrink="always")) > 0.4


def test_a_logged_order_rule_is_enough(simulated, tmp_path):
    (result,) = fit_glm(simulated.root, "short", tmp_path, latency_s=0)
    assert result.provenance.why_unshrunk == "the design keeps some conditions apart"
    assert result.provenance.protected == ["sub-01_label-V1_mask.nii.gz", "sub-01_label-V2_mask.nii.gz"]


@given(st.integers(0, 1000), st.integers(2, 40), st.integers(1, 10), st.integers(1, 4))
def test_shuffled_orders_pass_with_or_without_repeats(seed, n_conditions, n_runs, n_repeats):
    rng = np.random.default_rng(seed)
    assert is_shuffled(
        [rng.permutation(np.arange(80) % n_conditions).repeat(n_repeats).astype(str) for _ in range(n_runs)]
    )


@pytest.mark.parametrize("order", [np.arange(60) % 3, np.random.default_rng(0).permutation(8)])
def test_a_cycle_or_one_order_for_every_run_is_not_shuffled(order):
    assert not is_shuffled([order.astype(str)] * 8)


def pattern_without_a_mean(root, n_voxels, size, scenario=BLOCKS):
    truth = size * np.random.default_rng(0).normal(size=(3, n_voxels))
    return simulate(scenario, truth=truth - truth.mean(axis=0)).save(root)


@pytest.mark.parametrize(
    ("n_voxels", "only_guard", "scenario"),
    [
        (400, "locked", BLOCKS),
        (400, "locked", Scenario(n_voxels=600, n_runs=4, n_trials=84, n_conditions=3)),
        (40, "cluster", BLOCKS),
    ],
)
def test_a_pattern_in_the_noise_pool_is_not_removed(tmp_path, monkeypatch, n_voxels, only_guard, scenario):
    root = pattern_without_a_mean(tmp_path, n_voxels, 1.5 if only_guard == "locked" else 5, scenario)
    switches = {"locked": ("_not_locked", lambda directions, _: directions), "cluster": ("_WIDESPREAD", 0)}
    last = switches.pop(only_guard)
    monkeypatch.setattr(noise_pool, *switches.popitem()[1])
    guarded = read_betas((result := fitted(root)).betas).betas[:, :n_voxels]
    assert all(run.n_spared for run in result.provenance.runs)
    assert all(run.n_components >= 5 for run in result.provenance.runs)
    assert accuracy(result, slice(40)) > 0.95
    monkeypatch.setattr(noise_pool, *last)
    assert read_betas(fitted(root).betas).betas[:, :n_voxels].std() < 0.7 * guarded.std()


def test_protected_regions_stay_out_of_the_pool_and_the_brain_mask_does_not(tmp_path):
    root = pattern_without_a_mean(tmp_path, 300, 1)
    masks = [
        save_image(
            root / f"{n}.nii",
            (np.arange(600) < n).astype("u1").reshape(-1, 5, 2),
            affine=np.diag([2, 2, 2, 1]),
        )
        for n in (300, 600)
    ]
    made = fitted(root, protect=masks[0], mask=masks[1]).provenance
    assert 250 < made.n_pool <= 300
    assert [run.n_spared for run in made.runs] == [0] * 4


def test_more_trials_than_volumes_need_shrinkage(tmp_path):
    scenario = Scenario(
        n_voxels=200,
        n_runs=4,
        n_volumes=120,
        n_trials=140,
        n_conditions=8,
        spacing_s=0.7,
        duration_s=0.5,
        tuning_psc=5,
    )
    simulation = simulate(scenario)
    assert simulation.score(read_betas(fitted(simulation.save(tmp_path)).betas).betas)[1] > 0.85
    with pytest.raises(StriateError, match=r"140 trials, too many.*--join-gap"):
        fitted(tmp_path, method="ols")


def test_units_in_later_blocks_get_their_own_betas(tmp_path):
    scenario = Scenario(
        n_voxels=10_500,
        n_runs=2,
        n_volumes=60,
        n_trials=4,
        n_conditions=2,
        spacing_s=12,
        responding=1,
        tuning_psc=30,
    )
    simulation = simulate(scenario)
    simulation.series[1][:, 2000:4100] = 0
    result = fitted(simulation.save(tmp_path))
    kept = np.r_[:2000, 4100:10_500]
    found = read_betas(result.betas).betas
    assert np.corrcoef(found.ravel(), simulation.truth[simulation.labels][:, kept].ravel())[0, 1] > 0.97


def test_a_pool_whose_signal_could_leak_is_named_and_can_be_done_without(tmp_path, rapid):
    rng = np.random.default_rng(0)
    scenario = Scenario(n_voxels=1000, n_runs=6, n_volumes=200, n_trials=16, n_conditions=2, spacing_s=12)
    simulation = simulate(scenario, truth=np.outer([0.3, -0.3], rng.uniform(0.5, 1.5, 500)))
    for series in simulation.series:  # noise of one sign everywhere, which the pattern resembles
        series += np.outer(
            np.convolve(rng.normal(0, 0.2, 200), np.ones(4), "same"), rng.uniform(0.5, 1.5, 1000)
        )
    root = simulation.save(tmp_path)
    assert "--no-denoise" in fitted(root).provenance.warnings[-1]
    plain = fitted(root, denoise=False)
    assert accuracy(plain, slice(500, None)) < 0.62
    assert not plain.provenance.warnings
    assert not rapid[2].provenance.warnings
