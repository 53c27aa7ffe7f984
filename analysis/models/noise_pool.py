"""Noise that many units share, found without labels in units that show no mean response."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.fft import idct
from scipy.linalg import eigh, orth
from scipy.ndimage import gaussian_filter1d

from striate.analysis.models.runs import Run
from striate.analysis.models.solver import Whitening, cosines, noise_spectrum, squares
from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats
from striate.protocols.regressors import HIGH_PASS_HZ

MAX_COMPONENTS = 20
MIN_POOL = 100
_RESPONSIVE_T = 2.0
_WORTHWHILE = 4.0
"""A component takes signal with it, so it must hold this many times the variance of a random direction."""
_LOCKED = 0.85
_LOCKED_BEYOND_CHANCE = 0.5
_WIDESPREAD = 0.1
_SPIKE = 3.0


@dataclass(frozen=True)
class SharedNoise:
    """What was found in one run."""

    components: Floats
    """(frequencies, components)"""
    spikes: list[int]
    """Volumes at which most units jump."""
    n_spared: int
    """Components that were left in the data, as they may be signal."""

    @property
    def columns(self) -> Floats:
        return np.hstack([self.components, _impulses(len(self.components), self.spikes)])


def _impulses(n_volumes: int, volumes: list[int]) -> Floats:
    return cosines(np.equal.outer(np.arange(n_volumes), volumes).astype(float))


def _typical_spectrum(run: Run, series: Singles) -> Floats:
    """That of the median unit's AR(1) coefficient."""
    power = np.square(Whitening(run.high_pass)(series))
    lag_one = np.cos(np.pi * np.arange(run.n_volumes) / run.n_volumes).astype(np.float32) @ power
    rho = float(np.clip(np.median(lag_one / (power.sum(axis=0) + 1e-30)), 0, 0.9))
    return noise_spectrum(run.n_volumes, rho)


def drift_excess(run: Run, series: Singles) -> Floats:
    """By how many times the units' power exceeds AR(1) noise at each frequency up to 0.01 Hz; 1 above it.

    A high-pass filter would discard these frequencies, and the tenth of a rapid design's signal that they
    hold.
    """
    whitening = Whitening(run.detrend, _typical_spectrum(run, series))
    power, left = np.square(whitening(series)), 1 - (whitening.basis**2).sum(axis=1)
    n_slow, excess = int(2 * run.n_volumes * run.tr_s * HIGH_PASS_HZ) + 1, np.ones(run.n_volumes)
    usual = power[n_slow:].sum(axis=0) / left[n_slow:].sum() + 1e-30
    excess[:n_slow] = (power[:n_slow] / usual).mean(axis=1) / np.maximum(left[:n_slow], 1e-3)
    # Drift falls with frequency, and the polynomials hide how strong it is at the lowest.
    return np.maximum.accumulate(np.maximum(excess, 1)[::-1])[::-1]


def unresponsive(runs: list[Run], series: Iterable[Singles]) -> Flags:
    """The units whose t for one regressor of all trials is within 2. Each run is (frequencies, units)."""
    xy, variance = np.zeros(1), np.zeros(1)
    for run, own in zip(runs, series, strict=True):
        whitening = Whitening(run.high_pass, _typical_spectrum(run, own))
        x, y = whitening(run.regressors().sum(axis=1, keepdims=True)), whitening(own)
        xy = xy + x[:, 0].astype(np.float32) @ y
        variance = variance + squares(x) * squares(y) / whitening.dof
    return np.asarray(xy**2 < _RESPONSIVE_T**2 * variance)


def find_spikes(run: Run, series: Singles) -> list[int]:
    """Volumes at which the median unit is three times as far from its neighbours in time as usual."""
    if series.shape[1] < MIN_POOL:
        return []
    values = idct(Whitening(run.high_pass)(series[:, :: -(-series.shape[1] // 500)]), axis=0, norm="ortho")
    padded = np.pad(values, ((1, 1), (0, 0)), "reflect")
    jumps = np.abs(values - np.median([padded[:-2], values, padded[2:]], axis=0))
    sizes = np.median(jumps / (np.median(np.abs(np.diff(values, axis=0)), axis=0) + 1e-30), axis=1)
    return [int(volume) for volume in np.flatnonzero(sizes > _SPIKE / 2)[: run.n_volumes // 10]]


def principal_components(columns: Singles, n: int) -> tuple[Floats, Floats]:
    """The variances and directions of the first `n` components of the columns, each scaled to length 1."""
    scaled = columns / np.sqrt(squares(columns) + 1e-30)
    size = len(columns)
    variances, directions = eigh((scaled @ scaled.T).astype(float), subset_by_index=(size - n, size - 1))
    return variances[::-1] / columns.shape[1], directions[:, ::-1]


def shared_noise(run: Run, series: Singles, pool: Flags) -> SharedNoise:
    """The spikes in `series`, (frequencies, units), and those components of its `pool` that may go.

    A pattern with no mean response passes for noise in every unit, but not as a component: that lies
    within what the trials can explain, or is carried by a small part of the pool.
    """
    spikes = find_spikes(run, series)
    if (n_pool := int(pool.sum())) < MIN_POOL:
        return SharedNoise(np.empty((run.n_volumes, 0)), spikes, 0)
    series = series.compress(pool, axis=1)
    run = run.without(_impulses(run.n_volumes, spikes))
    whitening = Whitening(run.detrend, _typical_spectrum(run, series))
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
    return SharedNoise(components, spikes, int(strong.sum() - widespread.sum()))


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
