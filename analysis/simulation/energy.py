"""Responses of V1 and V2 to photographs: contrast energy, tuned to place, orientation and frequency."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched

import numpy as np
from scipy import fft
from scipy.special import ndtr

from striate.analysis.simulation.cortex import AREAS, Cortex
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_PX_PER_DEG = 6
_MARGIN_DEG = 2
_CELL_PX = 3
_BANDS_CPD = np.array([0.2, 0.4, 0.8, 1.6])
_BAND_OCTAVES = 0.6
_ANGLES = np.arange(6) * np.pi / 6
_POWER = 0.35
_UNIT_CONTRAST = 0.1
_BATCH = 16


@dataclass(frozen=True)
class Preferences:
    """The grating to which each voxel of V1 and V2 responds most."""

    orientation_deg: Floats
    """Of its stripes: 0 is horizontal, and 45 rises to the right."""
    frequency_cpd: Floats
    weights: Singles
    """On the energy in each band and orientation, such that this grating gives 1: (channels, voxels)."""


def _band_energy(frequency_cpd: Floats) -> Floats:
    """What each band passes of a grating's energy: (bands, ...)."""
    octaves = np.subtract.outer(np.log2(_BANDS_CPD), np.log2(np.maximum(frequency_cpd, 1e-6)))
    return np.asarray(np.exp(-0.5 * np.minimum((octaves / _BAND_OCTAVES) ** 2, 50)))


def make_preferences(cortex: Cortex, rng: np.random.Generator) -> Preferences:
    """Any orientation; a frequency that falls with eccentricity, and is lower in V2."""
    n_voxels, in_v1 = len(cortex.gain), cortex.area[cortex.area > 0] == AREAS["V1"]
    angle = rng.uniform(0, np.pi, n_voxels)
    aim_cpd = np.where(in_v1, 1.3, 1.0) / (1 + np.hypot(cortex.x_deg, cortex.y_deg) / 6)
    by_band = _band_energy(aim_cpd * rng.lognormal(0, 0.25, n_voxels))
    by_angle = np.cos(_ANGLES[:, None] - angle) ** 4
    by_angle /= (by_angle * np.cos(_ANGLES[:, None] - angle) ** 6).sum(axis=0)
    # A mixture of a few bands peaks near its aim but not at it, so the truth is read off the tuning curve.
    tried_cpd = np.geomspace(_BANDS_CPD[0], _BANDS_CPD[-1], 301)
    curves = _band_energy(tried_cpd).T @ by_band
    weights = (by_band / curves.max(axis=0))[:, None] * by_angle
    return Preferences(
        np.degrees(angle), tried_cpd[curves.argmax(axis=0)], weights.reshape(-1, n_voxels).astype(np.float32)
    )


def side_px(size_deg: float) -> int:
    """The size at which `photo_responses` takes pictures that were shown `size_deg` wide."""
    return 2 * math.ceil(size_deg * _PX_PER_DEG / 2)


def _filters(n_px: int, step_deg: float) -> Singles:
    """Spectra of quadrature pairs, whose squared output is a grating's squared contrast: (channels, n, n)."""
    along = fft.fftfreq(n_px, step_deg)
    wave = along - 1j * along[:, None]  # rows run downwards
    lobes = np.maximum(np.sin(np.angle(wave) - _ANGLES[:, None, None]), 0) ** 3
    spectra = 2 * np.sqrt(_band_energy(np.abs(wave)))[:, None] * lobes * (wave != 0)
    return np.asarray(spectra.reshape(-1, n_px, n_px), np.float32)


def _fields(cortex: Cortex, edges_deg: Floats) -> Singles:
    """The share of each voxel's Gaussian in each cell of a square grid: (cells, voxels)."""
    columns, rows = (
        np.diff(ndtr((edges_deg[:, None] - centre_deg) / cortex.sigma_deg), axis=0)
        for centre_deg in (cortex.x_deg, -cortex.y_deg)
    )
    shares = (rows[:, None] * columns).reshape(-1, len(cortex.gain))
    return np.where(shares > 1e-9, shares, 0).astype(np.float32)  # denormal numbers are slow


def photo_responses(
    cortex: Cortex, preferences: Preferences, contrasts: Iterable[Floats], size_deg: float
) -> Floats:
    """Responses, (pictures, voxels), to square pictures seen through a circle `size_deg` wide.

    Each of `contrasts` is `side_px` wide, with 0 for the background and 1 for white on mid-grey. A voxel
    gives gain * (E / 0.1^2)^0.35, where E is the energy under its Gaussian, weighted by its preferences.
    """
    side = side_px(size_deg)
    step_deg = size_deg / side
    n_cells = 2 * fft.next_fast_len(math.ceil((side / 2 + _MARGIN_DEG * _PX_PER_DEG) / _CELL_PX), real=True)
    n_px = n_cells * _CELL_PX
    filters = _filters(n_px, step_deg)
    fields = _fields(cortex, (np.arange(n_cells + 1) - n_cells / 2) * _CELL_PX * step_deg)
    centres_deg = (np.arange(side) - (side - 1) / 2) * step_deg
    circle = np.hypot(centres_deg, centres_deg[:, None]) <= size_deg / 2
    to_cells = np.repeat(np.eye(n_cells, dtype=np.float32), _CELL_PX, axis=1) / _CELL_PX

    def energy(contrast: Floats) -> Singles:
        spectrum = fft.fft2(np.pad(contrast * circle, (n_px - side) // 2).astype(np.float32))
        output = fft.ifft2(spectrum * filters, overwrite_x=True)
        return np.asarray(to_cells @ (output.real**2 + output.imag**2) @ to_cells.T)

    pooled = []
    for batch in batched(map(energy, contrasts), _BATCH):
        by_channel = np.reshape(batch, (-1, len(fields))) @ fields
        pooled.append((by_channel.reshape(len(batch), len(filters), -1) * preferences.weights).sum(axis=1))
    return np.asarray(cortex.gain * (np.vstack(pooled) / _UNIT_CONTRAST**2) ** _POWER)
