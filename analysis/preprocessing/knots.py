"""A smooth shift along one axis, as a cubic B-spline, and the linear step that fits it."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.sparse.linalg import LinearOperator, cg

from striate.analysis.preprocessing.splines import along_axes
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_STIFFNESS = 0.3
_LEVELLING_MM = 30.0
_CG_STEPS = 20


class Knots:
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
        # The squared curvature, in mm, along each axis; and a little of the slope, so that the field
        # levels off outside the head.
        self.penalties = []
        for bent, mm in enumerate(voxel_mm.tolist()):
            terms = [own[0] for own in grams]
            bending = grams[bent][2] / mm**4 + grams[bent][1] / (_LEVELLING_MM * mm) ** 2
            terms[bent] = _STIFFNESS * float(voxel_mm[axis]) ** 2 * bending
            self.penalties.append(terms)

    def fit(self, values: Singles) -> Singles:
        return along_axes(values, [np.linalg.pinv(matrix, rcond=1e-3) for matrix in self.level])

    def bending(self, weights: Singles) -> Singles:
        return np.asarray(sum(along_axes(weights, terms) for terms in self.penalties))


def solve_step(
    knots: Knots, weights: Singles, misfit: Singles, by_shift: Singles, by_slope: Singles, others: Singles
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
        diagonal += np.einsum("i,j,k->ijk", *(matrix.diagonal() for matrix in terms))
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
