"""The off-resonance field, from two images with opposite phase encoding.

A field of f Hz moves signal by f times the readout time, in voxels, along the phase-encoding axis, and
conserves it. So an image I is unwarped as I(x + u)(1 + du/dx), with u that shift. The field is the cubic
B-spline that makes the two unwarped images most alike, with a penalty on its bending. It is found by
Gauss-Newton steps from coarse to fine, together with the head's motion and the gain between the images.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.sparse.linalg import LinearOperator, cg

from striate.analysis.preprocessing.rigid import (
    correlation,
    free_moves,
    register,
    slopes_along,
    spline_for,
    to_pose,
)
from striate.analysis.preprocessing.splines import Volume, along_axes, fit_spline, resample
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

# Blur and knot spacing in mm, and the number of steps.
_LEVELS = ((8.0, 24.0, 4), (4.0, 14.0, 4), (2.0, 9.0, 3), (1.0, 6.0, 3))
_STIFFNESS = 0.3
_CG_STEPS = 20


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
    """Their correlation."""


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


def estimate_field(first: Volume, encoding: Encoding, second: Volume, opposite: Encoding) -> Field:
    """The field on the grid of `first`. `second` may lie on another."""
    shape, axis = first.values.shape, encoding.axis
    direction = first.affine[:3, axis] / first.voxel_mm[axis]
    # A shift of the head along the phase-encoding axis is the same as a constant field.
    moves = free_moves(first)
    moves[:, :3] -= np.outer(moves[:, :3] @ direction, direction)
    offsets_mm = first.affine[:3, :3] @ (
        np.indices(shape).reshape(3, -1) - (np.array(shape)[:, None] - 1) / 2
    )
    ratio = np.float32(opposite.voxels_per_hz / encoding.voxels_per_hz)
    ratio_here = (
        opposite.mm_per_hz(second.affine) @ direction / (encoding.mm_per_hz(first.affine) @ direction)
    )
    scale = 1 / _brightness(first)
    shift, pose = np.zeros(shape, np.float32), np.eye(4)
    gain = 1 / (scale * _brightness(second))
    everywhere = np.ones(second.values.shape, bool)
    for sigma_mm, spacing_mm, n_steps in _LEVELS:
        ours, theirs = (spline_for(volume, sigma_mm) * np.float32(scale) for volume in (first, second))
        knots = _Knots(shape, first.voxel_mm, spacing_mm, axis)
        weights = knots.fit(shift)
        for _ in range(n_steps):
            shift, slope = along_axes(weights, knots.level), along_axes(weights, knots.rise)
            matrix = np.linalg.inv(second.affine) @ pose @ first.affine
            plain = resample(ours, np.eye(4), shape, shift, axis)
            other = np.float32(gain) * resample(
                theirs, matrix, shape, ratio * shift, opposite.axis, everywhere
            )
            seen, other = np.isfinite(other), np.where(np.isfinite(other), other, plain)
            one, two = plain * (1 + slope), other * (1 + np.float32(ratio_here) * slope)
            slopes = np.linalg.inv(first.affine[:3, :3]).T @ [_slope(two, a).ravel() for a in range(3)]
            others = np.vstack([slopes_along(moves, slopes, offsets_mm), two.ravel()]) * seen.ravel()
            pile = (plain - np.float32(ratio_here) * other) * seen
            change, rest = _step(knots, weights, (one - two) * seen, _slope(pile, axis) * seen, pile, others)
            weights += change
            pose, gain = pose @ to_pose(rest[:-1] @ moves, first.centre_mm), gain * (1 + rest[-1])
        shift = along_axes(weights, knots.level)
    hz = Volume(shift / np.float32(encoding.voxels_per_hz), first.affine)
    return Field(
        hz, Volume((one + two) / 2, first.affine), correlation(one.ravel(), two.ravel(), seen.ravel())
    )


def _brightness(volume: Volume) -> float:
    """That of typical tissue, however much air the image holds."""
    return float(np.percentile(volume.values[volume.values > 0.99 * volume.values.mean()], 75))


def _slope(values: Singles, axis: int) -> Singles:
    return np.gradient(values, axis=axis) if values.shape[axis] > 1 else np.zeros_like(values)


class _Knots:
    """A tensor-product spline basis over a grid, as one (voxels, knots) matrix for each axis."""

    def __init__(self, shape: tuple[int, ...], voxel_mm: Floats, spacing_mm: float, axis: int) -> None:
        orders = []
        for n, mm in zip(shape, voxel_mm, strict=True):
            n_spans = max(1, int((n - 1) / max(spacing_mm / mm, 1.5)))
            knots = np.arange(-3, n_spans + 4) * max(n - 1, 1) / n_spans
            basis = BSpline(knots, np.eye(n_spans + 3), 3)
            orders.append([basis(np.arange(n), order).astype(np.float32) for order in range(3)])
        self.level = [own[0] for own in orders]
        self.rise = [own[a == axis] for a, own in enumerate(orders)]
        grams = [[matrix.T @ matrix for matrix in own] for own in orders]
        # The squared second derivative, in mm, along each axis; and a little of the first, so that the
        # field levels off outside the head.
        self.penalties = [
            [
                np.float32(voxel_mm[axis] ** 2)
                * (own[2] / np.float32(mm**4) + own[1] / np.float32(900 * mm**2))
                if a == bent
                else own[0]
                for a, own in enumerate(grams)
            ]
            for bent, mm in enumerate(voxel_mm)
        ]

    def fit(self, values: Singles) -> Singles:
        return along_axes(values, [np.linalg.pinv(matrix, rcond=1e-3) for matrix in self.level])

    def bending(self, weights: Singles) -> Singles:
        return np.asarray(_STIFFNESS * sum(along_axes(weights, terms) for terms in self.penalties))


def _step(
    knots: _Knots, weights: Singles, misfit: Singles, by_shift: Singles, by_slope: Singles, others: Singles
) -> tuple[Singles, Floats]:
    """The change in the knots' weights, and the weights r on `others` (regressors, voxels), that minimise
    |misfit + by_shift du + by_slope du' - r others|^2 plus the bending. r is projected out."""
    inverse = np.linalg.pinv((others @ others.T).astype(float), rcond=1e-6).astype(np.float32)
    level, rise = ([matrix.T for matrix in basis] for basis in (knots.level, knots.rise))

    def forward(change: Singles) -> Singles:
        return by_shift * along_axes(change, knots.level) + by_slope * along_axes(change, knots.rise)

    def back(values: Singles) -> Singles:
        values = values - (inverse @ (others @ values.ravel()) @ others).reshape(values.shape)
        return along_axes(by_shift * values, level) + along_axes(by_slope * values, rise)

    def normal(flat: Singles) -> Singles:
        change = flat.reshape(weights.shape)
        return (back(forward(change)) + knots.bending(change)).ravel()

    diagonal = along_axes(by_shift**2, [matrix**2 for matrix in level])
    diagonal += along_axes(by_slope**2, [matrix**2 for matrix in rise])
    for terms in knots.penalties:
        diagonal += _STIFFNESS * np.einsum("i,j,k->ijk", *(matrix.diagonal() for matrix in terms))
    size, scales = (weights.size, weights.size), 1 / (diagonal.ravel() + 1e-4 * diagonal.mean())
    flat, _ = cg(
        LinearOperator(size, normal, dtype=np.float32),
        -(back(misfit) + knots.bending(weights)).ravel(),
        rtol=1e-2,
        maxiter=_CG_STEPS,
        M=LinearOperator(size, lambda flat: scales * flat, dtype=np.float32),
    )
    change = flat.reshape(weights.shape)
    return change, (inverse @ (others @ (misfit + forward(change)).ravel())).astype(float)
