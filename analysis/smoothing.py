"""Gaussian smoothing of volumes within a mask."""

import numpy as np
from scipy.ndimage import gaussian_filter

from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, Singles, Voxels

_FWHM_PER_SD = np.sqrt(8 * np.log(2))


def smooth(series: Singles, voxels: Voxels, usable: Flags, grid: Grid, fwhm_mm: float) -> None:
    """Smooth the `usable` units of `series`, (volumes, units), in place and a volume at a time.

    With G the Gaussian and m those units' mask, y becomes G(m y) / G(m): a weighted mean of usable units
    only, so that air and NaN do not reach them and the brain's edge keeps its brightness.
    """
    sd = fwhm_mm / _FWHM_PER_SD / np.linalg.norm(grid.affine[:3, :3], axis=0)
    units = np.flatnonzero(usable)
    inside = voxels[units] - voxels[units].min(axis=0)
    box = np.zeros(inside.max(axis=0) + 1, np.float32)
    places = np.ravel_multi_index(tuple(inside.T), box.shape)

    def blur(values: Singles) -> Singles:
        box.ravel()[places] = values
        return np.asarray(gaussian_filter(box, sd, mode="constant").ravel()[places])

    weights = blur(np.ones(len(units), np.float32))
    for volume in series:
        volume[units] = blur(volume[units]) / weights
