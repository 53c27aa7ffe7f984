"""The off-resonance field, from two images with opposite phase encoding.

A field of f Hz moves signal by f times the readout time, in voxels, along the phase-encoding axis, and
conserves it. So an image I is unwarped as I(x + u)(1 + du/dx), with u that shift. The field is the cubic
B-spline that makes the two unwarped images most alike, with a penalty on its bending. It is found by
Gauss-Newton steps from coarse to fine, together with how the head moved between the images and how they
differ in shading and contrast, as a spin echo and a gradient echo do.
"""

from dataclasses import dataclass

import numpy as np

from striate.analysis.preprocessing.knots import Knots, solve_step
from striate.analysis.preprocessing.rigid import (
    correlation,
    free_moves,
    register,
    slopes_along,
    smooth_terms,
    spline_for,
    to_pose,
)
from striate.analysis.preprocessing.splines import Volume, along_axes, fit_spline, resample, soft_spline
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

# Blur and knot spacing in mm, and the number of steps.
_LEVELS = ((8.0, 24.0, 4), (4.0, 14.0, 4), (2.0, 9.0, 3), (1.0, 6.0, 3))
_WORTH_SHADING = 0.8
_DIM = 0.1
"""Of the brightness of tissue."""


@dataclass(frozen=True)
class Encoding:
    """How the field distorts one image."""

    axis: int
    """Of the array, in the order (k, j, i)."""
    voxels_per_hz: float
    """The total readout time, negative if the direction is."""

    def mm_per_hz(self, affine: Floats) -> Floats:
        return np.asarray(affine[:3, self.axis] * self.voxels_per_hz)


@dataclass(frozen=True)
class Field:
    hz: Volume
    head: Volume
    """The mean of the two unwarped images, on the same grid."""
    match: float
    """The correlation of the two images before unwarping."""
    misfit: float
    """Their mean squared difference after it, with tissue at about 1."""


def stretch(shift: Singles, axis: int) -> Singles:
    """The factor, 1 + du/dx, that restores the brightness of signal which was spread or piled up."""
    return np.asarray(np.maximum(1 + np.gradient(shift, axis=axis), 0), np.float32)


def unwarp(volume: Volume, shift: Singles, axis: int) -> Volume:
    values = resample(fit_spline(volume.values), np.eye(4), shift.shape, shift, axis)
    return Volume(values * stretch(shift, axis), volume.affine)


def shift_in(volume: Volume, encoding: Encoding, field: Field) -> tuple[Singles, float]:
    """How many voxels the field moved each place of `volume`, on its grid; and how well the heads match.

    The field goes with the head, which can be found only in the unwarped image; so the two alternate.
    """
    spline, to_index = fit_spline(field.hz.values * encoding.voxels_per_hz), np.linalg.inv(field.hz.affine)
    fit = register(volume, field.head)
    for _ in range(3):
        shift = resample(spline, to_index @ fit.pose @ volume.affine, volume.values.shape)
        fit = register(unwarp(volume, shift, encoding.axis), field.head, fit.pose)
    return resample(spline, to_index @ fit.pose @ volume.affine, volume.values.shape), fit.match


def estimate_field(
    first: Volume, encoding: Encoding, second: Volume, opposite: Encoding, alike: bool
) -> Field:
    """The field on the grid of `first`. `second` may lie on another, and unless `alike` be of another kind.

    Shading can stand in for some of the field, so it is allowed only where it explains far more.
    """
    plain = _fit(first, encoding, second, opposite, shading=False)
    if alike:
        return plain
    shaded = _fit(first, encoding, second, opposite, shading=True)
    return shaded if shaded.misfit < _WORTH_SHADING * plain.misfit else plain


def _fit(first: Volume, encoding: Encoding, second: Volume, opposite: Encoding, shading: bool) -> Field:
    shape, axis, axes = first.values.shape, encoding.axis, first.affine[:3, :3]
    direction = axes[:, axis] / first.voxel_mm[axis]
    # A shift of the head along the phase-encoding axis is the same as a constant field.
    moves = free_moves(first)
    moves[:, :3] -= np.outer(moves[:, :3] @ direction, direction)
    offsets_mm = axes @ (np.indices(shape).reshape(3, -1) - (np.array(shape)[:, None] - 1) / 2)
    # The second image's shift for a voxel of the first's: in its own voxels, and in the first's.
    ratio = opposite.voxels_per_hz / encoding.voxels_per_hz
    ratio_mm = float(opposite.mm_per_hz(second.affine) @ direction / (encoding.mm_per_hz(axes) @ direction))
    # The log of its gain is a constant; with shading, also smooth terms and a multiple of its log brightness.
    ones = np.ones((1, first.values.size), np.float32)
    terms = np.vstack([ones, smooth_terms(offsets_mm), ones]) if shading else ones
    gains = np.zeros(len(terms), np.float32)
    shift, pose, everywhere = np.zeros(shape, np.float32), np.eye(4), np.ones(second.values.shape, bool)
    for sigma_mm, spacing_mm, n_steps in _LEVELS:
        ours, theirs = (spline_for(volume, sigma_mm) / _brightness(volume) for volume in (first, second))
        knots = Knots(shape, first.voxel_mm, spacing_mm, axis)
        weights = knots.fit(shift)
        for _ in range(n_steps):
            shift, slope = along_axes(weights, knots.level), along_axes(weights, knots.rise)
            matrix = np.linalg.inv(second.affine) @ pose @ first.affine
            plain = resample(ours, np.eye(4), shape, shift, axis)
            other = resample(theirs, matrix, shape, ratio * shift, opposite.axis, everywhere)
            if shading:
                terms[-1] = np.log(np.fmax(other * (1 + ratio_mm * slope), _DIM)).ravel()
            other *= np.exp(np.clip(gains @ terms, -2, 2)).reshape(shape)
            seen, other = np.isfinite(other), np.where(np.isfinite(other), other, plain)
            one, two = plain * (1 + slope), other * (1 + ratio_mm * slope)

            slopes = np.linalg.inv(axes).T @ [_slope(two, a).ravel() for a in range(3)]
            others = np.vstack([slopes_along(moves, slopes, offsets_mm), terms * two.ravel()]) * seen.ravel()
            pile = (plain - ratio_mm * other) * seen
            change, rest = solve_step(
                knots, weights, (one - two) * seen, _slope(pile, axis) * seen, pile, others
            )
            weights += change
            gains += rest[len(moves) :]
            pose = pose @ to_pose(rest[: len(moves)] @ moves, first.centre_mm)
        shift = along_axes(weights, knots.level)
    hz = Volume(shift / np.float32(encoding.voxels_per_hz), first.affine)
    head = Volume(np.asarray((one + two) / 2, np.float32), first.affine)
    misfit = float((((one - two) * seen) ** 2).mean())
    # The images as they were taken are compared, since the fit can make anything look like a head.
    taken = resample(soft_spline(second.values), matrix, shape)
    return Field(hz, head, correlation(first.values.ravel(), taken.ravel(), seen.ravel()), misfit)


def _brightness(volume: Volume) -> float:
    """That of typical tissue, however much air the image holds."""
    return float(np.percentile(volume.values[volume.values > 0.99 * volume.values.mean()], 75))


def _slope(values: Singles, axis: int) -> Singles:
    return np.gradient(values, axis=axis) if values.shape[axis] > 1 else np.zeros_like(values)
