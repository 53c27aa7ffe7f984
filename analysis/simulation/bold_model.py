"""Made-up BOLD: responses that differ in shape from voxel to voxel, drift, and shared and serial noise.

Nothing here is shared with the estimators, so that recovering what it plants is a real test of them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter

from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_STEP_S = 0.1
_N_SHAPES = 48
_N_SHARED = 6


@dataclass(frozen=True)
class Vessels:
    """What stays the same from run to run."""

    kernels: Floats
    """Impulse responses with an area of 1: (shapes, steps)."""
    shape: Integers
    """Which kernel each responding voxel has."""
    peak_s: Floats
    """When each responding voxel's kernel peaks."""
    baseline: Singles
    """For every voxel in the volume, in C order, as are the rest."""
    noise_psc: Singles
    loadings: Singles
    """On the shared noise sources: (sources, voxels)."""


def make_vessels(brain: Flags, n_responding: int, noise_psc: float, rng: np.random.Generator) -> Vessels:
    """Peaks spread over 3 s about the participant's own; widths and undershoots vary too."""
    time_s = np.arange(1, 361) * _STEP_S
    peak_s = rng.uniform(4.5, 6.0) + rng.uniform(-1.5, 1.5, (_N_SHAPES, 1))
    dip_s = peak_s + rng.uniform(8, 12, (_N_SHAPES, 1))
    rise, dip = (
        np.exp(-0.5 * (np.log(time_s / at_s) / width) ** 2)
        for at_s, width in ((peak_s, rng.uniform(0.33, 0.45, (_N_SHAPES, 1))), (dip_s, 0.25))
    )
    kernels = rise / rise.sum(axis=1, keepdims=True)
    kernels -= rng.uniform(0.05, 0.3, (_N_SHAPES, 1)) * dip / dip.sum(axis=1, keepdims=True)
    shape = rng.integers(_N_SHAPES, size=n_responding)

    smooth = gaussian_filter(rng.normal(size=(_N_SHARED + 1, *brain.shape)), (0, 3, 3, 3))
    smooth = smooth.reshape(_N_SHARED + 1, -1) / smooth.std()
    inside = brain.ravel()
    return Vessels(
        kernels=kernels / kernels.sum(axis=1, keepdims=True),
        shape=shape,
        peak_s=peak_s[shape, 0],
        baseline=np.where(inside, 1000 * np.exp(0.08 * smooth[0]), 30).astype(np.float32),
        noise_psc=np.where(inside, noise_psc * rng.lognormal(0, 0.2, inside.size), 20).astype(np.float32),
        loadings=(0.2 * noise_psc * smooth[1:] * inside).astype(np.float32),
    )


def evoked(
    vessels: Vessels, onset_s: Floats, duration_s: Floats, amplitude: Floats, times_s: Floats
) -> Floats:
    """Responding voxels' signal, (volumes, voxels), for trials of `amplitude` (trials, voxels)."""
    signal = np.empty((len(times_s), amplitude.shape[1]))
    ends_s = np.arange(vessels.kernels.shape[1] + 1) * _STEP_S + _STEP_S / 2
    for shape, kernel in enumerate(vessels.kernels):
        total = np.concatenate([[0], kernel.cumsum()])
        on, off = (
            np.interp(times_s[:, None] - at_s, ends_s, total) for at_s in (onset_s, onset_s + duration_s)
        )
        signal[:, vessels.shape == shape] = (on - off) @ amplitude[:, vessels.shape == shape]
    return signal


def noise(vessels: Vessels, n_volumes: int, tr_s: float, rng: np.random.Generator) -> Singles:
    """Percent signal change for every voxel: (volumes, voxels)."""
    n_voxels = len(vessels.baseline)
    own = _serial(rng.standard_normal((n_volumes, n_voxels), np.float32), 0.35**tr_s) * vessels.noise_psc
    shared = _serial(rng.standard_normal((n_volumes, _N_SHARED), np.float32), 0.85**tr_s)
    powers = np.linspace(-1, 1, n_volumes, dtype=np.float32)[:, None] ** np.arange(4, dtype=np.float32)
    drift = 0.5 * rng.standard_normal((4, n_voxels), np.float32)
    return np.asarray(own + np.hstack([shared, powers]) @ np.vstack([vessels.loadings, drift]), np.float32)


def _serial(white: Singles, rho: float) -> Singles:
    """AR(1) noise of unit variance, made in place."""
    white[1:] *= (1 - rho**2) ** 0.5
    for volume in range(1, len(white)):
        white[volume] += rho * white[volume - 1]
    return white
