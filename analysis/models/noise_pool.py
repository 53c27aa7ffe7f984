"""Noise that many units share, found without labels in units that show no mean response."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, orth
from scipy.ndimage import gaussian_filter1d

from striate.analysis.models.run_noise import typical_spectrum
from striate.analysis.models.runs import Run
from striate.analysis.models.solver import Whitening, squares
from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

MAX_COMPONENTS = 20
MIN_POOL = 100
_RESPONSIVE_T = 2.0
_WORTHWHILE = 4.0
"""A component takes signal with it, so it must hold this many times the variance of a random direction."""
_LOCKED = 0.85
_LOCKED_BEYOND_CHANCE = 0.5
_WIDESPREAD = 0.1


@dataclass(frozen=True)
class SharedNoise:
    """What was found in one run."""

    components: Floats
    """(frequencies, components)"""
    n_spared: int = 0
    """Components that were left in the data, as they may be signal."""


def unresponsive(runs: list[Run], series: Iterable[Singles]) -> Flags:
    """The units whose t for one regressor of all trials is within 2. Each run is (frequencies, units)."""
    xy, variance = np.zeros(1), np.zeros(1)
    for run, own in zip(runs, series, strict=True):
        whitening = Whitening(run.high_pass, typical_spectrum(run, own))
        x, y = whitening(run.regressors().sum(axis=1, keepdims=True)), whitening(own)
        precision = whitening.dof / (squares(y).astype(float) + 1e-30)
        xy, variance = xy + precision * (x[:, 0].astype(np.float32) @ y), variance + precision * squares(x)
    return np.asarray(xy**2 < _RESPONSIVE_T**2 * variance)


def principal_components(columns: Singles, n: int) -> tuple[Floats, Floats]:
    """The variances and directions of the first `n` components of the columns, each scaled to length 1."""
    scaled = columns / np.sqrt(squares(columns) + 1e-30)
    size = len(columns)
    variances, directions = eigh((scaled @ scaled.T).astype(float), subset_by_index=(size - n, size - 1))
    return variances[::-1] / columns.shape[1], directions[:, ::-1]


def shared_noise(run: Run, series: Singles, pool: Flags) -> SharedNoise:
    """The components of the `pool` of `series`, (frequencies, units), that are safe to remove.

    A pattern with no mean response passes for noise in every unit, but not as a component: that lies
    within what the trials can explain, or is carried by a small part of the pool.
    """
    if (n_pool := int(pool.sum())) < MIN_POOL:
        return SharedNoise(np.empty((run.n_volumes, 0)))
    series = series.compress(pool, axis=1)
    whitening = Whitening(run.detrend, typical_spectrum(run, series))
    whitened, dof = whitening(series), whitening.dof
    whitened /= np.sqrt(squares(whitened) + 1e-30)
    trials = orth(whitening(run.regressors()), rcond=1e-3)
    most = min(MAX_COMPONENTS, max(dof - trials.shape[1], dof // 4) // 4)
    variances, directions = principal_components(whitened, max(most, 1))
    by_chance = (1 + np.sqrt(dof / n_pool)) ** 2
    strong = variances * dof > max(_WORTHWHILE, 1.5 * by_chance)
    directions = _not_locked(directions[:, strong], trials)
    loadings = directions.T.astype(np.float32) @ whitened
    rotation = np.linalg.eigh((loadings @ loadings.T).astype(float))[1][:, ::-1]
    shares = (rotation.T @ loadings) ** 2
    widespread = shares.sum(axis=1) ** 2 / (shares**2).sum(axis=1) > _WIDESPREAD * n_pool
    components = directions @ rotation[:, widespread] / whitening.weights
    return SharedNoise(components, int(strong.sum() - widespread.sum()))


def _not_locked(directions: Floats, trials: Floats) -> Floats:
    """The part of the span of `directions` that the orthonormal `trials` do not account for.

    Principal components blend sources of like strength, so they are first turned to face the trials.
    """
    overlap = trials.T @ directions
    explained, rotation = np.linalg.eigh(overlap.T @ overlap)
    turned = directions @ rotation
    # Slow noise resembles any design; by how much follows from its spectrum.
    chance = gaussian_filter1d((trials**2).sum(axis=1), 2) @ turned**2
    locked = (explained > _LOCKED) | (explained - chance > _LOCKED_BEYOND_CHANCE * (1 - chance))
    return np.asarray(turned[:, ~locked])
