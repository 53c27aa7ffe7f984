"""How much a set of images varies in five basic ways, and whether two sets differ in them.

The measures are those of Kay (2011, in Visual Population Codes, figure 5.3),
on 64 x 64 grey images from 0 to 1.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.fft import fft2
from scipy.spatial.distance import cdist

from striate.protocols.geometry import Floats

SIZE_PX = 64
MEASURES = ("luminance", "contrast", "space", "orientation", "spatial_frequency")
N_PERMUTATIONS = 999
_GRID = 8
_CHUNK = 500


@cache
def _bins() -> Floats:
    """Averaging weights, (pixels, 17): orientations of 0, 22.5, ... deg, then 1-6, ..., 41-46 cycles."""
    down, right = np.meshgrid(*[np.fft.fftfreq(SIZE_PX, 1 / SIZE_PX)] * 2, indexing="ij")
    cycles = np.hypot(down, right).reshape(-1, 1)
    orientation = np.round(np.arctan2(-down, right) / (np.pi / 8)).reshape(-1, 1) % 8
    members = np.hstack([(orientation == np.arange(8)) & (cycles > 0), (cycles - 1) // 5 == np.arange(9)])
    return np.asarray(members / members.sum(axis=0))


def describe(images: Floats) -> dict[str, Floats]:
    """Each image as a point for each measure, (images, dimensions); `images` is (images, 64, 64).

    Space, orientation and frequency are taken with every image at the set's mean contrast.
    """
    side, local, power = SIZE_PX // _GRID, [], []
    chunks = [images[start : start + _CHUNK] for start in range(0, len(images), _CHUNK)]
    mean, sd = (
        np.concatenate([f(chunk, axis=(1, 2), dtype=float) for chunk in chunks])[:, None]
        for f in (np.mean, np.std)
    )
    for chunk in chunks:
        local.append(
            chunk.reshape(-1, _GRID, side, _GRID, side).std(axis=(2, 4), dtype=float).reshape(len(chunk), -1)
        )
        power.append(
            (np.abs(fft2(chunk.astype(float), norm="forward")) ** 2).reshape(len(chunk), -1) @ _bins()
        )
    gain = sd.mean() / np.where(sd > 1e-6, sd, np.inf)
    orientation, frequency = np.split(np.vstack(power) * gain**2, [8], axis=1)
    return dict(zip(MEASURES, (mean, sd, np.vstack(local) * gain, orientation, frequency), strict=True))


def variation(points: Floats) -> float:
    """The mean Euclidean distance over all pairs."""
    total = sum(
        cdist(points[start : start + _CHUNK], points).sum() for start in range(0, len(points), _CHUNK)
    )
    return float(total / max(len(points) * (len(points) - 1), 1))


@dataclass(frozen=True)
class Difference:
    distance: float
    """Between the two sets' mean points."""
    p: float


def difference(points: Floats, second: Floats, strata: Floats, rng: np.random.Generator) -> Difference:
    """Do the points for which `second` is 1 lie apart from those for which it is 0?

    Labels are permuted within `strata`, such as the photograph that each image was made from, and each
    stratum's mean is taken off first, so that a small, consistent difference is not lost among large ones.
    """
    labellings, centred = np.tile(second, (N_PERMUTATIONS + 1, 1)).astype(np.float32), points.copy()
    for stratum in np.unique(strata):
        rows = strata == stratum
        labellings[1:, rows] = rng.permuted(labellings[1:, rows], axis=1)
        labellings[:, rows] -= second[rows].mean()
        centred[rows] -= points[rows].mean(axis=0)
    distances = np.linalg.norm(labellings @ centred, axis=1) / np.sum(labellings[0] ** 2)
    return Difference(float(distances[0]), float(np.mean(distances >= distances[0] * (1 - 1e-6) - 1e-12)))
