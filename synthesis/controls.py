"""Low-level image controls on 8-bit arrays, (rows, columns) or (rows, columns, 3).

Luminance is the luma of the stored values, as in a greyscale conversion; the screen's gamma is not applied.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.fft import irfft2, rfft2

from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats
from striate.protocols.images import Pixels

_LUMA = np.array([19595, 38470, 7471]) / 65536
"""Rec. 601, as Pillow rounds it."""
_ROUNDS = 200
_FEEDBACK = 0.9


@dataclass(frozen=True)
class Likeness:
    """How far an image's luminance still is from its model's."""

    spectrum_r: float
    """The correlation of log amplitudes over all frequencies but zero."""
    histogram_error: float
    """The mean absolute difference of the sorted values, in grey levels."""


def luminance(image: Pixels) -> Floats:
    return np.asarray(Image.fromarray(image).convert("L"), float)


def with_luminance(image: Pixels, wanted: Floats) -> Pixels:
    """`image` with its luminance replaced. Colours keep their hue, and fade only where they would not fit."""
    grey = np.clip(wanted, 0, 255).round()
    if image.ndim == 2:
        return grey.astype(np.uint8)
    colour = image - (image @ _LUMA)[..., None]
    room = np.where(colour > 0, 255 - grey[..., None], grey[..., None]) / np.maximum(np.abs(colour), 1e-9)
    kept = np.minimum(room.min(axis=2, keepdims=True), 1)
    return np.asarray((grey[..., None] + kept * colour).round(), np.uint8)


def likeness(image: Pixels, model: Pixels) -> Likeness:
    ours, theirs = luminance(image), luminance(model)
    logs = [np.log(np.abs(rfft2(values)).ravel()[1:] + 1e-6) for values in (ours, theirs)]
    error = np.abs(np.sort(ours, axis=None) - np.sort(theirs, axis=None)).mean()
    return Likeness(float(np.corrcoef(logs)[0, 1]), float(error))


def _rescaled(spectrum: NDArray[np.complex128], amplitudes: Floats) -> NDArray[np.complex128]:
    return np.asarray(spectrum * (amplitudes / np.maximum(np.abs(spectrum), 1e-12)))


def _with_amplitudes(values: Floats, amplitudes: Floats) -> Floats:
    return np.asarray(irfft2(_rescaled(rfft2(values), amplitudes), values.shape))


def _with_histogram(values: Floats, levels: Floats) -> Floats:
    result = np.empty(values.size)
    result[values.argsort(axis=None)] = levels
    return result.reshape(values.shape)


def match_image(image: Pixels, model: Pixels) -> Pixels:
    """Give `image` the luminance histogram of `model` exactly, and its Fourier amplitudes nearly.

    The two are imposed in turn. What the histogram does to the weaker frequencies is fed back against it,
    since rounding to grey levels would otherwise drown them.
    """
    if image.shape[:2] != model.shape[:2]:
        raise StriateError(f"An image of {image.shape[:2]} pixels cannot match one of {model.shape[:2]}.")
    wanted = luminance(model)
    amplitudes, levels = np.abs(rfft2(wanted)), np.sort(wanted, axis=None)
    feedback = _FEEDBACK * np.minimum(1, np.median(amplitudes) / np.maximum(amplitudes, 1e-12))
    current, owed = _with_amplitudes(luminance(image), amplitudes), np.zeros(amplitudes.shape, complex)
    for _ in range(_ROUNDS):
        found = rfft2(_with_histogram(current, levels)) - owed
        spectrum = _rescaled(found, amplitudes)
        owed = feedback * (spectrum - found)
        current = irfft2(spectrum + owed, current.shape)
    return with_luminance(image, _with_histogram(current, levels))


def mean_spectrum(images: Sequence[Pixels]) -> list[Pixels]:
    """Give every image the set's mean amplitude spectrum, keeping its own phases; the results are grey.

    Clipping would undo the match, so if any value falls out of range, all images lose contrast alike.
    """
    greys = [luminance(image) for image in images]
    amplitudes = np.asarray(sum(np.abs(rfft2(grey)) for grey in greys) / len(greys))
    matched = [_with_amplitudes(grey, amplitudes) for grey in greys]
    low, high, mean = min(map(np.min, matched)), max(map(np.max, matched)), matched[0].mean()
    gain = min(1, mean / max(mean - low, 1e-9), (255 - mean) / max(high - mean, 1e-9))
    return [np.asarray((mean + gain * (values - mean)).round(), np.uint8) for values in matched]


def blend_phases(values: Floats, coherence: float, rng: np.random.Generator) -> Floats:
    """Turn each phase the share 1 - `coherence` of a random angle, alike in every colour; no clipping."""
    # The phases of real noise have the symmetry that keeps the result real.
    angles = np.angle(rfft2(rng.normal(size=values.shape[:2])))
    rows, columns = (np.flatnonzero(2 * np.arange(size) % size == 0) for size in values.shape[:2])
    angles[np.ix_(rows, columns)] = 0  # the mean and the highest frequencies cannot be turned
    turn = np.exp(1j * (1 - coherence) * angles)
    spectrum = rfft2(values, axes=(0, 1)) * (turn if values.ndim == 2 else turn[..., None])
    return np.asarray(irfft2(spectrum, values.shape[:2], axes=(0, 1)))


def scramble_phases(image: Pixels, coherence: float, rng: np.random.Generator) -> Pixels:
    """`blend_phases`, clipped to 8 bits. A coherence of 1 changes nothing; 0 leaves no layout."""
    return np.clip(blend_phases(image.astype(float), coherence, rng), 0, 255).round().astype(np.uint8)


def scramble_grid(image: Pixels, grid: int, rng: np.random.Generator) -> Pixels:
    """Shuffle `grid` x `grid` tiles. Rows and columns that do not fill a tile are cropped from the edges."""
    if not 1 <= grid <= min(image.shape[:2]):
        raise StriateError(f"The grid is {grid}. Use 1 to {min(image.shape[:2])}, the image's shorter side.")
    (height, top), (width, left) = ((size // grid, size % grid // 2) for size in image.shape[:2])
    tiles = image[top : top + grid * height, left : left + grid * width].reshape(
        grid, height, grid, width, -1
    )
    shuffled = rng.permutation(tiles.swapaxes(1, 2).reshape(grid * grid, height, width, -1))
    laid = shuffled.reshape(grid, grid, height, width, -1).swapaxes(1, 2)
    return laid.reshape(grid * height, grid * width, *image.shape[2:])
