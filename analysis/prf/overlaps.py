"""How much of any Gaussian field each frame covers, read from a table instead of summed over pixels.

The table holds the logarithm of the overlap at a ladder of sizes, each on a grid as fine as its size needs.
Far from a frame the logarithm is quadratic, which Catmull-Rom interpolation reproduces exactly, so the tails
that a compressive exponent magnifies stay right.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.special import ndtr

from striate.analysis.prf.stimulus import Stimulus
from striate.analysis.trials import Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

REACH = 0.65
"""How far from fixation a centre may lie, as a share of the frames' width or height."""
SIGMA_RANGE = (0.01, 0.75)
"""As shares of the frames' longer side."""
_RUNG = 0.3
_SPACING = 0.8
"""Of a grid, in sigmas."""
_FLOOR = 1e-15


class Overlaps(NamedTuple):
    logs: Singles
    """(points of all the grids, frames). A grid runs to the right, then up."""
    grids: Integers
    """Each size's first point, and its columns and rows to either side of fixation: (sizes, 3)."""
    spacing_deg: Floats
    first_log_sigma: float


def tabulate(stimulus: Stimulus) -> Overlaps:
    smallest_deg, largest_deg = np.multiply(SIGMA_RANGE, max(stimulus.extent_deg))
    sigmas_deg = smallest_deg * np.exp(_RUNG * np.arange(-1, np.log(largest_deg / smallest_deg) / _RUNG + 2))
    spacing_deg = np.maximum(_SPACING * sigmas_deg, smallest_deg)
    halves = (REACH * np.array(stimulus.extent_deg) // spacing_deg[:, None]).astype(np.intp) + 2
    starts = np.cumsum([0, *(2 * halves + 1).prod(axis=1)])
    frames = np.ascontiguousarray(
        stimulus.frames[:, ::-1].transpose(1, 2, 0)
    )  # rows upwards, columns, frames
    logs = np.empty((starts[-1], len(stimulus.frames)), np.float32)
    for size, (sigma_deg, step_deg) in enumerate(zip(sigmas_deg, spacing_deg, strict=True)):
        across, up = (
            _pixel_masses(step_deg * np.arange(-half, half + 1), sigma_deg, side_deg, n_pixels)
            for half, side_deg, n_pixels in zip(
                halves[size], stimulus.extent_deg, frames.shape[1::-1], strict=True
            )
        )
        own = logs[starts[size] : starts[size + 1]].reshape(len(up), len(across), -1)
        np.matmul(across, np.tensordot(up, frames, 1), out=own)
        own += _FLOOR
        np.log(own, out=own)
    return Overlaps(logs, np.column_stack([starts[:-1], halves]), spacing_deg, float(np.log(sigmas_deg[0])))


def _pixel_masses(centres_deg: Floats, sigma_deg: float, side_deg: float, n_pixels: int) -> Singles:
    """Each Gaussian's integral over each pixel, taken in its lower tail for precision: (centres, pixels)."""
    pixels_deg = (np.arange(n_pixels) + 0.5) * side_deg / n_pixels - side_deg / 2
    away_deg, half_deg = np.abs(pixels_deg - centres_deg[:, None]), side_deg / n_pixels / 2
    mass = ndtr((half_deg - away_deg) / sigma_deg) - ndtr((-half_deg - away_deg) / sigma_deg)
    return np.where(mass > _FLOOR, mass, 0).astype(np.float32)  # subnormal products are very slow


type _Four = tuple[float, float, float, float]


@njit(cache=True, nogil=True, inline="always")  # type: ignore[untyped-decorator]
def _catmull_rom(position: float) -> tuple[int, _Four, _Four]:
    """The first of the four points about `position`, their weights, and the weights' slopes."""
    below = int(position)
    t = position - below
    weights = (
        t * (t * (2 - t) - 1) / 2,
        1 + t * t * (1.5 * t - 2.5),
        t * (0.5 + t * (2 - 1.5 * t)),
        t * t * (t - 1) / 2,
    )
    slopes = (t * (2 - 1.5 * t) - 0.5, t * (4.5 * t - 5), 0.5 + t * (4 - 4.5 * t), t * (1.5 * t - 1))
    return below - 1, weights, slopes


@njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def look_up(table: Overlaps, x_deg: float, y_deg: float, log_sigma: float, out: Singles) -> None:
    """Fill `out`, (4, frames), with the log overlap and its slopes along x, y and log sigma."""
    out[:4] = 0
    value, along_x, along_y, along_size = out[0], out[1], out[2], out[3]
    smallest, by_size, size_slopes = _catmull_rom(max((log_sigma - table.first_log_sigma) / _RUNG, 1.0))
    for rung in range(4):
        first, half_x, half_y = table.grids[smallest + rung]
        step_deg = table.spacing_deg[smallest + rung]
        left, by_x, x_slopes = _catmull_rom(x_deg / step_deg + half_x)
        bottom, by_y, y_slopes = _catmull_rom(y_deg / step_deg + half_y)
        w0, w1, w2, w3 = np.float32(by_x[0]), np.float32(by_x[1]), np.float32(by_x[2]), np.float32(by_x[3])
        s0, s1, s2, s3 = (
            np.float32(x_slopes[0]),
            np.float32(x_slopes[1]),
            np.float32(x_slopes[2]),
            np.float32(x_slopes[3]),
        )
        for row in range(4):
            at = first + (bottom + row) * (2 * half_x + 1) + left
            a, b, c, d = table.logs[at], table.logs[at + 1], table.logs[at + 2], table.logs[at + 3]
            weight = np.float32(by_size[rung] * by_y[row])
            x_weight = np.float32(weight / step_deg)
            y_weight = np.float32(by_size[rung] * y_slopes[row] / step_deg)
            size_weight = np.float32(size_slopes[rung] * by_y[row] / _RUNG)
            for frame in range(len(a)):
                level = w0 * a[frame] + w1 * b[frame] + w2 * c[frame] + w3 * d[frame]
                value[frame] += weight * level
                along_x[frame] += x_weight * (s0 * a[frame] + s1 * b[frame] + s2 * c[frame] + s3 * d[frame])
                along_y[frame] += y_weight * level
                along_size[frame] += size_weight * level
