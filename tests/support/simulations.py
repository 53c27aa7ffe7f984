"""Time series with known single-trial responses, for the GLM's tests and benchmarks.

Nothing here is shared with the estimators. By default: 8 runs of 360 volumes of 1 s, each with 85
back-to-back 4 s trials of 30 conditions; two voxels in five respond, with peaks spread over 3 s; six shared
noise sources, and AR(1) noise whose coefficient differs by voxel.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.stats import gamma

from striate.analysis.options import GlmOptions
from striate.localizers.planning import plan_run

_STEP_S = 0.05
_N_SHAPES = 24


@dataclass(frozen=True)
class Scenario:
    n_voxels: int = 5000
    n_runs: int = 8
    n_volumes: int = 360
    n_trials: int = 85
    n_conditions: int = 30
    spacing_s: float = 4.0
    duration_s: float = 4.0
    responding: float = 0.4
    mean_psc: float = 1.5
    tuning_psc: float = 0.75
    """The SD over conditions."""
    one_condition: bool = False
    odd_shapes: bool = False
    """Skewed responses with deep undershoots or an early dip, which no double gamma matches."""
    shared_psc: float = 0.4
    """The SD of each shared source in a typical voxel, whose own noise has an SD of 1."""
    tail_dof: float | None = None
    """Of Student's t, in place of Gaussian noise."""
    spikes: float = 0.0
    """The share of volumes in which every voxel jumps, by 8 times its noise."""


@dataclass
class Simulation:
    series: list
    """Percent signal change of each run: (volumes, voxels)."""
    events: list
    truth: np.ndarray
    """(conditions, voxels); the responding voxels come first."""
    n_responding: int

    @property
    def labels(self):
        return np.concatenate([events.trial_type.to_numpy() for events in self.events])

    def score(self, betas):
        """The median correlation with the truth over responding voxels: of trials, and of condition means."""
        labels, betas = self.labels, betas[:, : self.n_responding]
        means = np.array([betas[labels == label].mean(axis=0) for label in range(len(self.truth))])
        truth = self.truth[:, : self.n_responding]
        return _median_r(betas, truth[labels]), _median_r(means, truth)

    def save(self, root, names=None):
        """As the task `see` of a BIDS dataset. The number of voxels must be a multiple of 10."""
        (func := Path(root, "sub-01", "func")).mkdir(parents=True, exist_ok=True)
        Path(root, "task-see_bold.json").write_text(json.dumps({"RepetitionTime": 1.0}))
        for run, (series, events) in enumerate(zip(self.series, self.events, strict=True), start=1):
            values = (1000 + 10 * series).astype(np.float32).T.reshape(-1, 5, 2, len(series))
            nib.Nifti1Image(values, np.diag([2, 2, 2, 1])).to_filename(
                func / f"sub-01_task-see_run-{run}_bold.nii"
            )
            named = [names[label] if names else f"c{label:02d}" for label in events.trial_type]
            events[["onset", "duration"]].assign(trial_type=named).to_csv(
                func / f"sub-01_task-see_run-{run}_events.tsv", sep="\t", index=False
            )
        return root


def _median_r(found, truth):
    found, truth = found - found.mean(axis=0), truth - truth.mean(axis=0)
    lengths = np.linalg.norm(found, axis=0) * np.linalg.norm(truth, axis=0)
    return float(np.median((found * truth).sum(axis=0) / (lengths + 1e-30)))


def _step_responses(odd, rng):
    time_s = np.arange(1, 721) * _STEP_S
    peak_s = rng.uniform(3.5, 6.5, (_N_SHAPES, 1))
    if odd:
        rise, dip, early = (
            np.exp(-0.5 * (np.log(time_s / at_s) / width) ** 2)
            for at_s, width in ((peak_s, rng.uniform(0.2, 0.55, peak_s.shape)), (peak_s + 7, 0.3), (1.5, 0.3))
        )
        kernels = rise - rng.uniform(0, 0.25, peak_s.shape) * dip - rng.uniform(0, 0.2, peak_s.shape) * early
    else:
        kernels = gamma.pdf(time_s, peak_s + 1) - gamma.pdf(time_s, peak_s + 11) / 6
    return time_s + _STEP_S / 2, kernels.cumsum(axis=1) / kernels.sum(axis=1, keepdims=True)


def _serial(white, rho):
    """AR(1) noise with the variance of `white`, and one coefficient for each column."""
    for value in np.unique(rho):
        white[:, rho == value] = lfilter([np.sqrt(1 - value**2)], [1, -value], white[:, rho == value], axis=0)
    return white[30:]


def shuffled_events(scenario, rng):
    labels = np.arange(scenario.n_runs * scenario.n_trials) % scenario.n_conditions
    onset_s = 4 + scenario.spacing_s * np.arange(scenario.n_trials)
    return [
        pd.DataFrame({"onset": onset_s, "duration": scenario.duration_s, "trial_type": rng.permutation(own)})
        for own in labels.reshape(scenario.n_runs, -1)
    ]


def planned_events(protocol, n_runs, seed=0):
    """A built-in protocol's runs as `simulate` takes them, the trial types' names, and a run's seconds."""
    plans = [plan_run(protocol, run=run, seed=seed) for run in range(1, n_runs + 1)]
    tables = [
        plan.events().filter(["onset", "duration", "trial_type", "sequence"]).dropna(subset="trial_type")
        for plan in plans
    ]
    tables = [table[~table.trial_type.isin(GlmOptions().baseline)] for table in tables]
    names = sorted({name for table in tables for name in table.trial_type})
    events = [
        table.astype({"onset": float, "duration": float}).assign(trial_type=table.trial_type.map(names.index))
        for table in tables
    ]
    return events, names, round(plans[0].schedule.duration_s)


def simulate(scenario=None, seed=0, *, events=None, truth=None, lag_s=0.0):
    """`events` (a table for each run, with numbers as trial types) and `truth` replace the scenario's."""
    s, rng = scenario or Scenario(), np.random.default_rng(seed)
    events, n_responding = events or shuffled_events(s, rng), round(s.responding * s.n_voxels)
    if truth is None:
        truth = s.mean_psc * rng.uniform(0.5, 1.5, n_responding) + s.tuning_psc * rng.normal(
            size=(s.n_conditions, n_responding)
        )
        if s.one_condition:
            preferred = np.arange(s.n_conditions)[:, None] == rng.integers(s.n_conditions, size=n_responding)
            truth = 2 * s.mean_psc * preferred
    n_responding = truth.shape[1]
    knots_s, steps = _step_responses(s.odd_shapes, rng)
    shape, rho = rng.integers(_N_SHAPES, size=n_responding), rng.integers(2, 6, s.n_voxels) / 10
    loadings = s.shared_psc * rng.normal(size=(6, s.n_voxels))
    series, size = [], (s.n_volumes + 30, s.n_voxels)
    for table in events:
        white = rng.standard_t(s.tail_dof, size) if s.tail_dof else rng.normal(size=size)
        run = _serial(white, rho) + _serial(rng.normal(size=(size[0], 6)), np.full(6, 0.85)) @ loadings
        run += np.linspace(-1, 1, s.n_volumes)[:, None] ** np.arange(3) @ rng.normal(0, 0.5, (3, s.n_voxels))
        spiked = rng.random(s.n_volumes) < s.spikes
        run[spiked] += rng.normal(0, 8, (spiked.sum(), s.n_voxels))
        since_s = np.arange(s.n_volumes)[:, None] - table.onset.to_numpy() - lag_s
        for index, step in enumerate(steps):
            on, off = (
                np.interp(at, knots_s, step, 0) for at in (since_s, since_s - table.duration.to_numpy())
            )
            voxels = np.flatnonzero(shape == index)
            run[:, voxels] += (on - off) @ truth[table.trial_type.to_numpy()][:, voxels]
        series.append(run.astype(np.float32))
    return Simulation(series, events, np.pad(truth, ((0, 0), (0, s.n_voxels - n_responding))), n_responding)
