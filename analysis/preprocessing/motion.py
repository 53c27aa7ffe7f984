"""The head's motion within one run."""

from dataclasses import dataclass

import numpy as np

from striate.analysis.preprocessing.rigid import MIN_MATCH, align, make_target, regress
from striate.analysis.preprocessing.splines import Volume, fit_spline, resample
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

TEMPLATE_VOLUMES = 12
_COARSE_MM = 6.0
_QUICK_STEPS = 5
_REWEIGHTINGS = 3


@dataclass(frozen=True)
class Motion:
    poses: Floats
    """(volumes, 4, 4)."""
    lost: list[int]
    """Volumes that are nothing like the template, each of which keeps the pose of the one before."""


def shows_anatomy(series: Singles) -> bool:
    """Whether voxels differ from each other by more than they vary. Not so in images centred on zero."""
    some = series[:TEMPLATE_VOLUMES].reshape(-1, series[0].size)[:, :: 1 + series[0].size // 20_000]
    return bool(some.mean(axis=0).std() > np.median(some.std(axis=0))) and sorted(series.shape[1:])[1] >= 8


def make_template(series: Singles, affine: Floats) -> Volume:
    """The median of the first volumes of `series` (volumes, k, j, i), aligned to the most typical of them.

    Medians, because the very first are often brighter, and any may be spoilt.
    """
    first = series[:TEMPLATE_VOLUMES]
    some = first.reshape(len(first), -1)[:, :: 1 + first[0].size // 20_000]
    typical = Volume(first[np.abs(some - _median(some)).sum(axis=1).argmin()].copy(), affine)
    if len(first) == 1 or not shows_anatomy(first):
        return Volume(_median(first), affine)
    matrices = np.linalg.inv(affine) @ estimate_motion(first, typical).poses @ affine
    aligned = [resample(fit_spline(one), to, one.shape) for one, to in zip(first, matrices, strict=True)]
    return Volume(_median(np.array(aligned)), affine)


def _median(values: Singles) -> Singles:
    ordered = np.sort(values, axis=0)  # several times faster than np.median on so few
    return np.asarray((ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2)


def estimate_motion(series: Singles, template: Volume) -> Motion:
    """The pose of each volume of `series` (volumes, k, j, i) relative to `template`.

    Least squares would take activation beside an edge for motion. So the fits are corrected with each
    point weighted by the inverse of its residuals' variance over the run, which activation inflates.
    """
    fine, coarse = make_target(template, 0.0), make_target(template, _COARSE_MM)
    poses = np.empty((len(series), 4, 4))
    residuals = np.empty((len(series), fine.design.shape[1]), np.float32)
    start, lost = np.eye(4), []
    for number, values in enumerate(series):
        volume = Volume(values, template.affine)
        if not (fit := align(fine, volume, start, _QUICK_STEPS)).converged:
            fit = align(fine, volume, align(coarse, volume, start).pose)
        if fit.match > MIN_MATCH:
            start, residuals[number] = fit.pose, fit.residual
        else:
            lost.append(number)
            residuals[number] = 0
        poses[number] = start

    corrections = np.zeros((len(series), len(fine.design)))
    for _ in range(_REWEIGHTINGS):
        variance = (residuals - corrections.astype(np.float32) @ fine.design).var(axis=0)
        if not (floor := np.median(variance)):
            break
        corrections = regress(fine.design, floor / (variance + floor), residuals)
    corrections[:, len(fine.moves)] += 1
    return Motion(poses @ fine.step(corrections), lost)
