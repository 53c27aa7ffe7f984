"""The head's motion within one run."""

from dataclasses import dataclass

import numpy as np

from striate.analysis.preprocessing.rigid import MIN_MATCH, align, distance_mm, make_target, regress
from striate.analysis.preprocessing.splines import Volume, fit_spline, resample
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

TEMPLATE_VOLUMES = 12
STILL_MM = 0.04
"""A root-mean-square displacement that noise alone can give, and that no living head stays within."""
_JOLT_MM = 0.15
_COARSE_MM = 6.0
_QUICK_STEPS = 5
_REWEIGHTINGS = 3
_N_PATTERNS = 4
_PATTERN_STEPS = 8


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
    corrections += _hidden_activation(residuals - corrections.astype(np.float32) @ fine.design, fine.design)
    corrections[:, len(fine.moves)] += 1
    return Motion(poses @ fine.step(corrections), lost)


def _hidden_activation(residuals: Singles, design: Singles) -> Floats:
    """Corrections, (volumes, regressors), for activation too faint to inflate any one point's variance.

    The residuals' leading patterns are averages over the run, so in them it stands out from the noise.
    Activation is local: each pattern is given the motion that leaves most of it near zero.
    """
    corrections = np.zeros((len(residuals), len(design)))
    if len(residuals) <= TEMPLATE_VOLUMES:
        return corrections
    residuals -= residuals.mean(axis=0)
    courses = np.random.default_rng(0).standard_normal((len(residuals), 2 * _N_PATTERNS), np.float32)
    for _ in range(3):
        courses = np.linalg.qr(residuals @ (courses.T @ residuals).T).Q
    patterns = courses.T @ residuals
    mixes = np.linalg.eigh(patterns @ patterns.T).eigenvectors[:, -_N_PATTERNS:]
    for course, pattern in zip((courses @ mixes).T, mixes.T @ patterns, strict=True):
        weights = np.zeros(len(design))
        for _ in range(_PATTERN_STEPS):
            squares = (pattern - weights.astype(np.float32) @ design) ** 2
            if floor := 4 * np.median(squares):
                weights = regress(design, floor / (squares + floor), pattern)
        corrections += np.outer(course, weights)
    return corrections


def is_still(poses: Floats, centre_mm: Floats) -> bool:
    """Whether `poses` (volumes, 4, 4) differ from no motion by no more than their error."""
    moved_mm = distance_mm(poses, centre_mm)
    return bool(np.sqrt((moved_mm**2).mean()) < STILL_MM and moved_mm.max() < _JOLT_MM)
