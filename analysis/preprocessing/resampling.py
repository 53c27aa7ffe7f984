"""Moving a run onto the reference grid, with one interpolation of each volume."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from striate.analysis.preprocessing.field import stretch
from striate.analysis.preprocessing.splines import fit_spline, resample, soft_spline
from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

MAX_UNSEEN = 0.1
"""The share of a run for which a voxel may be out of view and still be kept."""
_MAX_THREADS = 8


def resample_run(
    series: Singles,
    usable: Flags,
    shape: tuple[int, ...],
    placement: Floats,
    motion: Floats,
    distortion: tuple[Singles, int] | None,
) -> Singles:
    """`series` (volumes, k, j, i) on a grid of `shape`, NaN where it is out of view. It may be overwritten.

    `placement` takes the grid's indices to those of the run's template, and `motion` (volumes, 4, 4) takes
    those to each volume's. `distortion` is the template's shift in voxels, and its axis: the field moves
    with the head, but the direction in which it displaces stays the scanner's.
    """
    shift, axis, factor = None, 0, None
    if distortion:
        own, axis = distortion
        shift = resample(fit_spline(own), placement, shape)
        factor = resample(soft_spline(stretch(own, axis)), placement, shape)
    out = series if series.shape[1:] == shape else np.empty((len(series), *shape), np.float32)

    def move(number: int) -> None:
        values = resample(fit_spline(series[number]), motion[number] @ placement, shape, shift, axis, usable)
        out[number] = values if factor is None else values * factor

    threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        list(threads.map(move, range(len(series))))
    finally:
        threads.shutdown(cancel_futures=True)
    return out


def close_gaps(series: Singles) -> tuple[Flags, Flags]:
    """Replace NaN in place; return which voxels were bridged, and which were set to zero throughout.

    Zeros in only some volumes would be a huge signal locked to the motion. So a voxel that is briefly out of
    view goes straight from the value before to the value after, and one that is out for long is dropped.
    """
    counts = np.zeros(series.shape[1:], np.uint16)
    for volume in series:
        counts += np.isnan(volume)
    dropped = counts > MAX_UNSEEN * len(series)
    bridged, flat = (counts > 0) & ~dropped, series.reshape(len(series), -1)
    if dropped.any():
        for volume in series:
            np.copyto(volume, 0, where=dropped)
    for voxel in np.flatnonzero(bridged):
        gaps = np.isnan(values := flat[:, voxel].copy())
        flat[gaps, voxel] = np.interp(np.flatnonzero(gaps), np.flatnonzero(~gaps), values[~gaps])
    return bridged, dropped
