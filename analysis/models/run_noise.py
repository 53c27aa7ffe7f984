"""A run's noise as most of its units have it: its spectrum, drift, spikes and level."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.fft import idct

from striate.analysis.models.runs import Run
from striate.analysis.models.solver import Whitening, cosines, noise_spectrum, squares
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats
from striate.protocols.regressors import HIGH_PASS_HZ

_MIN_UNITS, _ENOUGH_UNITS = 100, 500
_SPIKE = 1.5


@dataclass(frozen=True)
class RunNoise:
    run: Run
    """With an impulse among its confounds for each spike."""
    spikes: list[int]
    spectrum: Floats
    scale: float
    """The SD of its noise, over that of the participant's median run."""


def survey(runs: list[Run], samples: Iterable[Singles], most_spikes: list[int]) -> list[RunNoise]:
    """Each run's sample is (frequencies, units), of the same units."""
    found, levels = [], []
    for run, sample, most in zip(runs, samples, most_spikes, strict=True):
        few = sample[:, :: -(-sample.shape[1] // _ENOUGH_UNITS)]
        spikes = _find_spikes(run, few, most)
        run = run.without(cosines(np.equal.outer(np.arange(run.n_volumes), spikes).astype(float)))
        whitening = Whitening(run.high_pass)
        levels.append(np.sqrt(squares(whitening(few)) / whitening.dof) + 1e-15)
        found.append((run, spikes, typical_spectrum(run, few)))
    scales = np.median(levels / np.median(levels, axis=0), axis=1)
    return [RunNoise(*own, float(scale)) for own, scale in zip(found, scales, strict=True)]


def _find_spikes(run: Run, series: Singles, most: int) -> list[int]:
    """The volumes at which the median unit leaves its neighbours in time by 1.5 times its usual step."""
    if series.shape[1] < _MIN_UNITS:
        return []
    values = idct(Whitening(run.high_pass)(series), axis=0, norm="ortho")
    padded = np.pad(values, ((1, 1), (0, 0)), "reflect")
    before, after = padded[:-2], padded[2:]
    jumps = np.abs(values - np.clip(values, np.minimum(before, after), np.maximum(before, after)))
    sizes = np.median(jumps / (np.median(np.abs(np.diff(values, axis=0)), axis=0) + 1e-30), axis=1)
    return sorted(int(volume) for volume in np.argsort(-sizes)[:most] if sizes[volume] > _SPIKE)


def typical_spectrum(run: Run, series: Singles) -> Floats:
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
    whitening = Whitening(run.detrend, typical_spectrum(run, series))
    power, left = np.square(whitening(series)), 1 - (whitening.basis**2).sum(axis=1)
    n_slow, excess = int(2 * run.n_volumes * run.tr_s * HIGH_PASS_HZ) + 1, np.ones(run.n_volumes)
    usual = power[n_slow:].sum(axis=0) / left[n_slow:].sum() + 1e-30
    excess[:n_slow] = (power[:n_slow] / usual).mean(axis=1) / np.maximum(left[:n_slow], 1e-3)
    # Drift falls with frequency, and the polynomials hide how strong it is at the lowest.
    return np.maximum.accumulate(np.maximum(excess, 1)[::-1])[::-1]
