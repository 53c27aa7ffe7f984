"""Cubic B-spline interpolation of volumes.

Arrays keep the order of a NIfTI file, (k, j, i), and every affine here takes indices in that order.
SciPy's `map_coordinates` gives the same values, but takes over ten times as long.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float32, njit
from numba.extending import intrinsic
from scipy.ndimage import gaussian_filter1d

from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, Singles
from striate.protocols.geometry import Floats


@dataclass(frozen=True)
class Volume:
    values: Singles
    affine: Floats
    """From array indices to millimetres."""

    @property
    def voxel_mm(self) -> Floats:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    @property
    def centre_mm(self) -> Floats:
        return np.asarray(self.affine[:3] @ [*(np.array(self.values.shape) - 1) / 2, 1])


def array_affine(grid: Grid) -> Floats:
    return grid.affine[:, [2, 1, 0, 3]]


def _singles(matrix: Floats) -> Singles:
    # The far tails would be denormal in single precision, which slows products many times over.
    return np.where(np.abs(matrix) < 1e-9, 0, matrix).astype(np.float32)


@lru_cache(maxsize=64)
def blur(n: int, sigma: float) -> Singles:
    """The (n, n) matrix that smooths a line by a Gaussian of `sigma` voxels."""
    return _singles(gaussian_filter1d(np.eye(n), sigma, axis=0, mode="nearest") if sigma else np.eye(n))


@lru_cache(maxsize=64)
def _prefilter(n: int) -> Singles:
    """The (n + 3, n) matrix from a line to the coefficients, at -1 to n + 1, of the natural spline
    through it. Unlike mirroring, this keeps the slope in the outer slices."""
    if n == 1:
        return np.ones((4, 1), np.float32)
    system = (np.eye(n + 2, k=-1) + 4 * np.eye(n + 2) + np.eye(n + 2, k=1)) / 6
    system[0, :3] = system[-1, -3:] = 1, -2, 1
    return _singles(np.vstack([np.linalg.inv(system)[:, 1:-1], np.zeros(n)]))


def along_axes(values: Singles, matrices: Sequence[Singles]) -> Singles:
    """Multiply each axis of a volume by its own matrix."""
    first, second, third = matrices
    planes = second @ (values.reshape(-1, values.shape[2]) @ third.T).reshape(*values.shape[:2], -1)
    return (first @ planes.reshape(len(planes), -1)).reshape(-1, *planes.shape[1:])


def smooth(values: Singles, sigmas: Floats) -> Singles:
    """Blur by a Gaussian of `sigmas` voxels along each axis."""
    if not sigmas.any():
        return values
    return along_axes(values, [blur(n, sigma) for n, sigma in zip(values.shape, sigmas, strict=True)])


def fit_spline(values: Singles) -> Singles:
    """The coefficients of the spline through a volume; each axis is longer by 3."""
    return along_axes(values, [_prefilter(n) for n in values.shape])


def soft_spline(values: Singles) -> Singles:
    """A volume as its own coefficients: a spline that costs nothing to fit, and blurs by 0.6 voxels."""
    return np.pad(values, (1, 2), mode="edge")


def resample(
    spline: Singles,
    matrix: Floats,
    shape: tuple[int, ...],
    shift: Singles | None = None,
    axis: int = 0,
    usable: Flags | None = None,
) -> Singles:
    """The spline at `matrix` @ index for each index of `shape`, moved `shift` voxels along its own `axis`.

    Beyond the outer voxels' centres the nearest value holds. Given which of the source's voxels are
    `usable`, the result is NaN wherever it lies in none of them.
    """
    out = np.empty(shape, np.float32)
    shift = np.empty((0, 0, 0), np.float32) if shift is None else np.ascontiguousarray(shift)
    usable = np.empty((0, 0, 0), bool) if usable is None else usable
    _sample_grid(spline, matrix.astype(np.float32, order="C"), shift, axis, usable, out)
    return out


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _sample_grid(
    spline: Singles, matrix: Singles, shift: Singles, axis: int, usable: Flags, out: Singles
) -> None:
    n_slices, n_rows, n = out.shape
    places = np.empty((3, n), np.float32)
    for k in range(n_slices):
        for j in range(n_rows):
            for a in range(3):
                start, step = np.float32(matrix[a, 0] * k + matrix[a, 1] * j + matrix[a, 3]), matrix[a, 2]
                for i in range(n):
                    places[a, i] = start + step * np.float32(i)
            if shift.size:
                for i in range(n):
                    places[axis, i] += shift[k, j, i]
            sample(spline, places, out[k, j])
            for i in range(n if usable.size else 0):
                z, y, x = places[0, i] + 0.5, places[1, i] + 0.5, places[2, i] + 0.5
                inside = 0 <= z < usable.shape[0] and 0 <= y < usable.shape[1] and 0 <= x < usable.shape[2]
                if not (inside and usable[int(z), int(y), int(x)]):
                    out[k, j, i] = np.nan


@njit(cache=True, nogil=True, fastmath={"contract"})  # type: ignore[untyped-decorator]
def sample(spline: Singles, places: Singles, out: Singles) -> None:
    """Fill `out` (n,) with the spline at the indices `places` (3, n)."""
    n, flat = len(out), spline.ravel()
    weights, corners = np.empty((12, n), np.float32), np.zeros(n, np.uint32)
    zero, one, sixth = np.float32(0), np.float32(1), np.float32(1 / 6)
    # Weights are found apart from their use, so that this loop runs on vectors.
    for a in range(3):
        size, last = np.uint32(spline.shape[a]), np.float32(spline.shape[a] - 4)
        for i in range(n):
            place = min(places[a, i], last) if places[a, i] > zero else zero
            whole = np.int32(place)
            t = place - np.float32(whole)
            before, after = (one - t) * (one - t) * (one - t) * sixth, t * t * t * sixth
            near = np.float32(2 / 3) - t * t + np.float32(3) * after
            weights[4 * a, i], weights[4 * a + 1, i] = before, near
            weights[4 * a + 2, i], weights[4 * a + 3, i] = one - before - near - after, after
            corners[i] = corners[i] * size + whole
    row, plane = np.uint64(spline.shape[2]), np.uint64(spline.shape[1] * spline.shape[2])
    for i in range(n):
        out[i] = _weigh_block(flat, corners[i], plane, row, weights, np.uint64(i))


@intrinsic  # type: ignore[untyped-decorator]
def _weigh_block(typing: Any, flat: Any, corner: Any, plane: Any, row: Any, weights: Any, i: Any) -> Any:
    """The sum over z, y, x in 0..3 of flat[corner + z plane + y row + x], each term weighted by
    weights[z, i] weights[4 + y, i] weights[8 + x, i].

    The four values along x are taken as one vector, which numba will not do unasked.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, table = (
            context.make_array(signature.args[a])(context, builder, arguments[a]) for a in (0, 4)
        )
        four, index = ir.VectorType(ir.FloatType(), 4), ir.IntType(64)
        lanes, stride = ir.VectorType(ir.IntType(32), 4), builder.extract_value(table.shape, 1)

        def address(array: Any, start: Any, *steps: tuple[Any, int]) -> Any:
            for size, count in steps:
                start = builder.add(start, builder.mul(size, index(count)))
            return builder.gep(array.data, [start])

        def weight(number: int) -> Any:
            return builder.load(address(table, arguments[5], (stride, number)))

        def spread(number: int) -> Any:
            first = builder.insert_element(four(None), weight(number), index(0))
            return builder.shuffle_vector(first, first, lanes(None))

        def line(z: int, y: int) -> Any:
            at = address(values, builder.zext(arguments[1], index), (arguments[2], z), (arguments[3], y))
            return builder.load(builder.bitcast(at, four.as_pointer()), align=4)

        def dot(pairs: Iterable[tuple[Any, Any]]) -> Any:
            products = [builder.fmul(*pair, flags=["contract"]) for pair in pairs]
            return reduce(lambda a, b: builder.fadd(a, b, flags=["contract"]), products)

        total = dot((spread(z), dot((spread(4 + y), line(z, y)) for y in range(4))) for z in range(4))
        return dot((weight(8 + x), builder.extract_element(total, index(x))) for x in range(4))

    return float32(flat, corner, plane, row, weights, i), generate
