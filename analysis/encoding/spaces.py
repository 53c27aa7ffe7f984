"""Feature spaces: what a model takes from the whole of each image, or from one field of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Protocol

import numpy as np
from scipy import fft

from striate.analysis.encoding import filters
from striate.analysis.volumes import Singles
from striate.protocols.analyses.encoding import EncodingSettings

_REACH = 0.05
"""A field ends where its weight falls to this share of the peak."""


class Field(NamedTuple):
    """A Gaussian window, in image widths from the centre, right and up."""

    x: float
    y: float
    sigma: float


FIELD_GRIDS = {1 / 24: 12, 1 / 12: 8, 1 / 6: 4}
"""For each sigma, the centres a side."""
FIELDS = [
    Field(x, y, sigma)
    for sigma, n in FIELD_GRIDS.items()
    for y in filters.centres(n).tolist()
    for x in filters.centres(n).tolist()
]


class Space(Protocol):
    @property
    def details(self) -> tuple[int, ...]:
        """The resolutions at which it can describe a field, coarsest first; none if it has no positions."""

    def blocks(self, field: Field | None, detail: int) -> list[Singles]:
        """Groups of like features, each (images, features), within `field` or for the whole image."""


def design(space: Space, n_images: int, field: Field | None = None, detail: int = 1) -> Singles:
    """(images, features), with each block scaled to a summed variance of 1 over the first `n_images`.

    Scaling features one by one would let the many fine filters drown the few coarse ones.
    """
    blocks = space.blocks(field, detail)
    features = np.concatenate(blocks, axis=1)
    sizes = [block.shape[1] for block in blocks]
    del blocks
    features -= features[:n_images].mean(axis=0)
    variances = np.einsum("ij,ij->j", features[:n_images], features[:n_images]) / n_images
    sds = np.sqrt(np.add.reduceat(variances, np.cumsum([0, *sizes[:-1]])))
    features *= np.repeat((sds > 1e-6) / np.maximum(sds, 1e-6), sizes).astype(np.float32)
    return features


@cache
def window(centre: float, sigma: float, grid: int, cells: int) -> tuple[slice, Singles]:
    """Along one axis, the positions that a field reaches, and their weights in up to `cells` runs.

    The weights are (cells, positions). The window is widened so that it cannot fall between two positions.
    """
    weights = np.exp(-0.5 * (filters.centres(grid) - centre) ** 2 / (sigma**2 + (0.35 / grid) ** 2))
    reached = np.flatnonzero(weights > _REACH * weights.max())
    runs = _runs(len(reached), cells) * weights[reached] / weights[reached].sum()
    return slice(reached[0], reached[-1] + 1), runs.astype(np.float32)


def _runs(n: int, cells: int) -> Singles:
    """(cells, n): 1 where a position belongs to a cell of neighbours."""
    cells = min(cells, n)
    return np.eye(cells, dtype=np.float32)[:, (2 * np.arange(n) + 1) * cells // (2 * n)]


@dataclass(frozen=True)
class Maps:
    """Bands of filter outputs. In a field they are weighted by its window and summed in `detail`^2 cells."""

    bands: Sequence[Singles]
    cells: int

    @property
    def details(self) -> tuple[int, ...]:
        return tuple(sorted({1, self.cells})) if any(len(band) > 1 for band in self.bands) else ()

    def blocks(self, field: Field | None, detail: int) -> list[Singles]:
        bands = [self._pooled(band, field, detail) for band in self.bands] if field else self.bands
        return [np.moveaxis(band, 2, 0).reshape(band.shape[2], -1) for band in bands]

    @staticmethod
    def _pooled(band: Singles, field: Field, cells: int) -> Singles:
        (rows, down), (columns, across) = (
            window(centre, field.sigma, len(band), cells) for centre in (-field.y, field.x)
        )
        half = down @ band[rows, columns].reshape(down.shape[1], -1)
        pooled = across @ half.reshape(len(down), across.shape[1], -1)
        return pooled.reshape(len(down), len(across), *band.shape[2:])


def _windowed(images: Singles, field: Field | None) -> tuple[Singles, Singles]:
    """The pixels that a field reaches, and their weights, which sum to 1."""
    if field is None:
        return images, np.full(images.shape[1:], 1 / images[0].size, np.float32)
    (rows, down), (columns, across) = (
        window(centre, field.sigma, images.shape[1], 1) for centre in (-field.y, field.x)
    )
    return images[:, rows, columns], down.T * across


@dataclass(frozen=True)
class Fourier:
    """The Fourier transform of the windowed image. In a field, neighbouring frequencies are summed."""

    images: Singles
    rectified: bool
    exponent: float

    @property
    def details(self) -> tuple[int, ...]:
        return (3, 6) if self.rectified else (5, 12)

    def blocks(self, field: Field | None, detail: int) -> list[Singles]:
        pixels, weights = _windowed(self.images, field)
        grey = np.einsum("nij,ij->n", pixels, weights)[:, None, None]
        spectrum = fft.fftshift(fft.rfft2((pixels - grey) * weights), axes=1)
        down, across = fft.fftshift(fft.fftfreq(len(weights))), fft.rfftfreq(weights.shape[1])
        # Photographs' amplitude falls as 1 / frequency; uncorrected, the penalty would hide fine detail.
        spectrum *= (np.hypot(down[:, None], across) * len(weights)).astype(np.float32)
        outputs = filters.half_waves(spectrum[..., None]) if self.rectified else abs(spectrum)[..., None]
        outputs = np.moveaxis(outputs, 3, 1) ** self.exponent
        if field:
            outputs = _runs(len(down), 2 * detail) @ outputs @ _runs(len(across), detail).T
        return [outputs.reshape(len(pixels), -1)]


@dataclass(frozen=True)
class Energy:
    """Three features: the light and dark halves of the mean, and the SD."""

    images: Singles
    exponent: float
    details = (1,)

    def blocks(self, field: Field | None, detail: int) -> list[Singles]:
        pixels, weights = _windowed(self.images, field)
        mean = np.einsum("nij,ij->n", pixels, weights)[:, None]
        sd = np.sqrt(np.square(pixels - mean[..., None]).reshape(len(pixels), -1) @ weights.reshape(-1, 1))
        return [filters.half_waves(mean) ** self.exponent, sd**self.exponent]


def classic_space(name: str, images: Singles, settings: EncodingSettings) -> Space:
    """One of `CLASSIC_MODELS`, for square images with zero for the mean grey."""
    rectified, sizes = settings.output == "rectified", filters.octaves(images.shape[1])
    match name:
        case "fourier":
            return Fourier(filters.coarsened(images), rectified, settings.exponent)
        case "energy":
            return Energy(images, settings.exponent)
        case "pixel":
            bands, cells = [filters.pixel_band(images)], 12
        case "gaussian":
            bands, cells = [filters.gaussian_band(images, grid) for grid in sizes], 6
        case _:
            bands = [filters.gabor_band(images, cycles, rectified) for cycles in sizes]
            cells = 2 if rectified else 3
    for band in bands:
        band **= settings.exponent
    return Maps(bands, cells)
