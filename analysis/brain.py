"""Which voxels of an image are brain, and which of its volumes came before the signal settled."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.analysis.layouts import read_region, read_units
from striate.analysis.scans import Recording
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, Singles, Voxels, all_voxels
from striate.protocols.errors import StriateError

_MASK_VOLUMES = 10
_BASELINE_VOLUMES = 40
_BRIGHT = 0.15
"""Of the 98th percentile of the image."""
_UNSTEADY_SHARE = 0.03
_UNSTEADY_MADS = 8


def brain_voxels(scans: Sequence[Recording], mask: Path | None) -> Voxels:
    """Those of `mask`, or of the automatic one."""
    first = scans[0].header
    voxels = np.argwhere(read_region(mask, first.grid, first.path)) if mask else automatic_mask(scans)
    if not len(voxels):
        raise StriateError(f"{mask or first.path} has no voxel above zero. Give a mask that holds the brain.")
    return voxels


def straddles_zero(means: Singles) -> bool:
    return bool((means < 0).sum() > 0.2 * len(means) and means.min() < -0.25 * means.max())


def unsteady_volumes(series: NDArray[Any], units: Flags, marked: Flags) -> Flags:
    """The volumes that are `marked`, and those at the start in which `units` are far brighter than usual."""
    level = series.sum(axis=1, where=units, dtype=float)
    usual = np.median(level)
    margin = max(_UNSTEADY_SHARE * abs(usual), _UNSTEADY_MADS * np.median(np.abs(level - usual)))
    unsteady = marked | np.logical_and.accumulate(level > usual + margin)
    return np.asarray(marked if unsteady.all() else unsteady)


def automatic_mask(scans: Sequence[Recording]) -> Voxels:
    """What all the brain masks of the runs hold; without any, `bright_voxels`, or the whole of a surface."""
    first = scans[0].header
    if paths := [scan.brain_mask for scan in scans if scan.brain_mask]:
        inside = np.ones(first.grid.shape, bool)
        for path in paths:
            inside &= read_region(path, first.grid, first.path)
            if not inside.any():
                raise StriateError(f"{path} has no voxel that all the brain masks have. Skip that run.")
        return np.argwhere(inside)
    if isinstance(first.grid, Grid):
        return bright_voxels(scans[0])
    return all_voxels(first.grid.shape)


def bright_voxels(scan: Recording) -> Voxels:
    """The head, as the first steady volumes show it; or, in an image centred on zero, whatever varies."""
    everywhere, marked = all_voxels(scan.header.grid.shape), scan.confounds_file.unsteady
    marked = marked[: _MASK_VOLUMES + marked.argmin()]
    start = np.nan_to_num(read_units(scan.header, everywhere, len(marked)), copy=False, posinf=0, neginf=0)
    start = start[(first := int(unsteady_volumes(start, np.ones(len(everywhere), bool), marked).argmin())) :]
    mean, varies = start.mean(axis=0), (start != start[0]).any(axis=0)
    if not varies.any():
        return everywhere
    bright = everywhere.compress(mean > _BRIGHT * np.percentile(mean[varies], 98), axis=0)
    if straddles_zero(mean[varies]) or _lacks_baseline(scan, bright[:: len(bright) // 1000 + 1], first):
        return everywhere.compress(varies, axis=0)
    return bright


def _lacks_baseline(scan: Recording, voxels: Voxels, first: int) -> bool:
    """Whether even these stay near zero, so that their brightness is only their response."""
    if not len(voxels):
        return True
    start = read_units(scan.header, voxels, min(scan.n_volumes, first + _BASELINE_VOLUMES))[first:]
    start = np.nan_to_num(start, posinf=0, neginf=0)
    return bool((np.abs(start.mean(axis=0)) < 2 * start.std(axis=0)).mean() > 0.8)
