import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from striate.analysis.glm import fit_glm
from striate.analysis.latency import Latency, estimate_latency, lag_products
from striate.localizers.planning import plan_run
from striate.protocols.loading import load_protocol
from striate.protocols.protocol import BUILTIN
from striate.protocols.regressors import drift_basis
from support.datasets import make_dataset, responses
from support.simulations import Scenario, planned_events, simulate


def estimate(onset_s, duration_s, n_volumes, *, lag_s=0.0, amplitude=1.0, n_runs=4, seed=0):
    """The lag found when 40 of 400 units respond, among serially correlated noise."""
    rng, times_s, runs = np.random.default_rng(seed), np.arange(float(n_volumes)), []
    signal = responses(onset_s + lag_s, duration_s, times_s).sum(axis=1, keepdims=True) if amplitude else 0
    for _ in range(n_runs):
        series = lfilter([1], [1, -0.4], rng.normal(size=(n_volumes, 400)), axis=0)
        series[:, :40] += amplitude * signal
        runs.append(
            lag_products(series.astype("f4"), onset_s, duration_s, times_s, drift_basis(n_volumes, 1))
        )
    return estimate_latency(runs)


@pytest.fixture(scope="module")
def blocks():
    events = plan_run("occlusion-block").events()
    return events.onset.to_numpy(float), events.duration.to_numpy(float), 696


@pytest.mark.parametrize("lag_s", [-6.0, -1.5, 0.0, 2.0, 5.0])
def test_a_planted_lag_is_found_and_a_large_one_is_flagged(blocks, lag_s):
    latency = estimate(*blocks, lag_s=lag_s)
    assert latency.used_s == pytest.approx(lag_s, abs=0.26)
    assert latency.suspicious == (abs(lag_s) > 3)


def test_noise_seldom_moves_the_onsets(blocks):
    assert sum(estimate(*blocks, amplitude=0, seed=seed).used_s != 0 for seed in range(40)) <= 2


def test_deactivation_is_not_taken_for_a_response_in_the_gaps():
    assert estimate(12.0 + 40 * np.arange(8), np.full(8, 8.0), 340, amplitude=-1).used_s == 0


def test_a_periodic_design_is_called_unidentifiable():
    latency = estimate(8.0 + 12 * np.arange(28), np.full(28, 6.0), 350, lag_s=2)
    assert (latency.status, latency.used_s) == ("unidentifiable", 0)


@pytest.mark.parametrize("seed", range(3))
def test_rapid_regular_trials_do_not_alias(seed):
    assert (
        abs(estimate(20.0 + 4 * np.arange(120), np.full(120, 1.2), 520, amplitude=3, seed=seed).used_s) <= 0.5
    )


def test_one_run_cannot_support_a_lag(blocks):
    latency = estimate(*blocks, lag_s=-5, n_runs=1)
    assert (latency.status, latency.used_s, latency.best_s) == ("one run", 0, pytest.approx(-5, abs=0.5))


def test_the_lag_is_applied_recorded_and_blind_to_labels(tmp_path, fit):
    data = make_dataset(tmp_path / "bids", lag_s=-4.0, noise_psc=0.05)
    found = fit(data, latency_s=None)
    assert "4 s late" in found.provenance.warnings[0]
    assert np.abs(found.betas - data.truth).mean() < 0.05
    events = data.file(1, "events.tsv")
    events.write_text(events.read_text().replace("cat", "owl"))
    np.testing.assert_array_equal(fit(data, latency_s=None).betas, found.betas)


def test_trials_that_fill_the_run_leave_the_lag_unidentifiable():
    assert (
        estimate(10.0 * np.arange(30), np.full(30, 10.0), 300, lag_s=6, amplitude=5).status
        == "unidentifiable"
    )


def test_mistimed_runs_are_named_and_do_not_hide_the_common_lag(tmp_path, fit):
    data = make_dataset(tmp_path / "bids", n_runs=12, lag_s=-5.0)
    for run in (2, 7):
        events = pd.read_csv(data.file(run, "events.tsv"), sep="\t")
        events.assign(onset=events.onset - 6).to_csv(data.file(run, "events.tsv"), sep="\t", index=False)
    made = fit(data, latency_s=None).provenance
    assert made.latency.used_s == pytest.approx(-5, abs=0.5)
    assert [warning.split()[0] for warning in made.warnings[1:]] == [
        f"sub-01_task-see_run-0{n}" for n in (2, 7)
    ]


def test_a_large_lag_that_too_few_runs_confirm_is_still_flagged():
    latency = Latency(used_s=0, status="unsupported", best_s=-6, held_out_r=[0.4, 0.5])
    assert latency.suspicious
    assert "-6 s" in latency.describe()


@pytest.mark.parametrize(
    "protocol", sorted(path.stem for path in BUILTIN.glob("*.toml") if hasattr(load_protocol(path), "tr_s"))
)
def test_every_built_in_protocol_at_no_lag_and_at_a_planted_one(protocol, tmp_path):
    events, names, n_volumes = planned_events(protocol, 3)
    scenario = Scenario(n_voxels=200, n_volumes=n_volumes, n_conditions=len(names), mean_psc=2)
    for lag_s in (0, -5):
        root = simulate(scenario, events=events, lag_s=lag_s).save(tmp_path, names)
        latency = fit_glm(root, "see", tmp_path / "out")[0].provenance.latency
        if protocol == "occlusion-event":  # its trials are periodic, so the lag aliases and must not be used
            assert latency.used_s == 0
        else:
            assert latency.used_s == pytest.approx(lag_s, abs=0.6)
            assert latency.suspicious == bool(lag_s)
