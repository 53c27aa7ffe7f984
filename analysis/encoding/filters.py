"""Banks of filters that tile a square image.

Images are (images, size, size) with zero for the mean grey. Lengths are in image widths from the centre,
with x to the right and y up. A band is the output of one size of filter: (rows, columns, images, channels).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

ORIENTATIONS_DEG = np.arange(8) * 22.5
"""Of the stripes, anticlockwise from horizontal."""
GABOR_SD_CYCLES = 0.5
"""The SD of a Gabor filter's envelope, in wavelengths: a bandwidth of 1.1 octaves."""
MAX_PIXELS = 64
_BATCH = 128


def centres(n: int) -> Floats:
    """Of n equal cells across the image, from the left. Row r is at y = -centres[r]."""
    return (np.arange(n) + 0.5) / n - 0.5


def octaves(size_px: int) -> list[int]:
    """Cycles per image, from 1 to a wavelength of four pixels."""
    return [2**power for power in range((size_px // 4).bit_length())]


def gabor_grid(cycles: int) -> int:
    """Filters a side: half a wavelength apart where that costs little, and otherwise one."""
    return max(cycles, min(2 * cycles, 16))


def half_waves(linear: NDArray[Any]) -> Singles:
    """The positive and negative parts, of both real and imaginary outputs, along the last axis."""
    parts = [linear.real, linear.imag] if np.iscomplexobj(linear) else [linear]
    return np.concatenate([np.maximum(sign * part, 0) for sign in (1, -1) for part in parts], axis=-1)


def _apply(images: Singles, down: NDArray[Any], across: NDArray[Any]) -> NDArray[Any]:
    """Outputs (images, rows, columns) of separable filters, whose factors are each (pixels, positions)."""
    flat = images.reshape(-1, images.shape[2])
    half: NDArray[Any]
    if np.iscomplexobj(across):  # a real product, at half the cost of a complex one
        half = (flat @ np.ascontiguousarray(across, np.complex64).view(np.float32)).view(np.complex64)
    else:
        half = flat @ across.astype(np.float32)
    outputs: NDArray[Any] = down.T.astype(half.dtype) @ half.reshape(*images.shape[:2], -1)
    return outputs


def _envelopes(size_px: int, grid: int, sd: float) -> tuple[Floats, Floats]:
    """Offsets of the pixels from each position, and a Gaussian of them with unit sum: (pixels, positions)."""
    offsets = centres(size_px)[:, None] - centres(grid)
    envelopes = np.exp(-0.5 * (offsets / sd) ** 2)
    envelopes[envelopes < 1e-6] = 0  # subnormal numbers would slow the products
    return offsets, envelopes / envelopes.sum(axis=0)


def gabor_band(images: Singles, cycles: int, rectified: bool = False) -> Singles:
    """The amplitude at each orientation or, if `rectified`, four half-wave rectified phases of each.

    A filter is g(x, y) (exp(2 pi i cycles u) - c), where u runs across the stripes and c makes it blind to
    uniform grey. Both terms are separable, so no filter is ever built.
    """
    grid = gabor_grid(cycles)
    offsets, envelopes = _envelopes(images.shape[1], grid, GABOR_SD_CYCLES / cycles)
    factors = [
        [envelopes * np.exp(2j * np.pi * cycles * part * offsets) for part in (np.cos(angle), np.sin(angle))]
        for angle in np.radians(ORIENTATIONS_DEG)
    ]
    leaks = [np.outer(down.sum(axis=0), across.sum(axis=0)).astype(np.complex64) for down, across in factors]
    band = np.empty((grid, grid, len(images), len(factors) * (4 if rectified else 1)), np.float32)
    for start in range(0, len(images), _BATCH):
        batch = images[start : start + _BATCH]
        grey = _apply(batch, envelopes, envelopes)
        linear = np.stack(
            [_apply(batch, *own) - leak * grey for own, leak in zip(factors, leaks, strict=True)], axis=-1
        )
        band[:, :, start : start + _BATCH] = np.moveaxis(
            half_waves(linear) if rectified else abs(linear), 0, 2
        )
    return band


def gaussian_band(images: Singles, grid: int) -> Singles:
    """The light and dark halves of the output of Gaussians two SDs apart."""
    _, envelopes = _envelopes(images.shape[1], grid, 0.5 / grid)
    return _signed(_apply(images, envelopes, envelopes))


def pixel_band(images: Singles) -> Singles:
    """The light and dark halves of each pixel."""
    return _signed(coarsened(images))


def coarsened(images: Singles) -> Singles:
    """Averaged down to `MAX_PIXELS` a side, which carry the finest Gabor filter's 32 cycles."""
    step = max(1, images.shape[1] // MAX_PIXELS)
    parts = [images[:, row::step, column::step] for row in range(step) for column in range(step)]
    coarse: Singles = sum(parts[1:], parts[0]) / np.float32(len(parts))
    return coarse


def _signed(outputs: Singles) -> Singles:
    return np.ascontiguousarray(half_waves(np.moveaxis(outputs, 0, 2)[..., None]))
