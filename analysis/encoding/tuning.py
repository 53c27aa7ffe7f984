"""What a fitted model prefers, read from its responses to gratings and spots. It works for any model."""

from dataclasses import dataclass

import numpy as np

from striate.analysis.encoding.filters import ORIENTATIONS_DEG, centres, octaves
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

SPOT_GRID = 16
SPOT_SD = 0.4 / SPOT_GRID
_PHASES = np.arange(4) * np.pi / 2


def grating_cycles(size_px: int) -> Floats:
    """Cycles per image, in half octaves over the range of the Gabor pyramid."""
    return 2 ** (np.arange(2 * len(octaves(size_px)) - 1) / 2)


def probe_images(images: Singles) -> Singles:
    """A blank, then gratings with the RMS contrast of `images`, then a light spot at each place of a grid.

    Pixels that are the same in all `images`, such as those outside an aperture, keep their value.
    """
    size_px, varies = images.shape[1], np.ptp(images, axis=0) > 1e-4
    x, y = centres(size_px)[None], -centres(size_px)[:, None]
    gratings = [
        np.sqrt(2) * np.cos(2 * np.pi * cycles * (y * np.cos(angle) - x * np.sin(angle)) + phase)
        for angle in np.radians(ORIENTATIONS_DEG)
        for cycles in grating_cycles(size_px)
        for phase in _PHASES
    ]
    bumps = np.exp(-0.5 * ((centres(size_px) - centres(SPOT_GRID)[:, None]) / SPOT_SD) ** 2)
    spots = [2 * np.outer(down, across) for down in bumps for across in bumps]
    contrast = np.sqrt((np.einsum("nij,nij->ij", images, images)[varies] / len(images)).mean())
    patterns = np.array([np.zeros(varies.shape), *gratings, *spots], np.float32)
    return np.where(varies, contrast * patterns, images[0]).astype(np.float32)


@dataclass(frozen=True)
class Tuning:
    """Predicted responses, less that to a blank. Lengths are in image widths from the centre."""

    gratings: Singles
    """(units, orientations, frequencies), averaged over phase."""
    envelope: Singles
    """(units, rows, columns): the response to a spot there, with row 0 at the top."""
    cycles: Floats
    """Per image, of each frequency."""

    @classmethod
    def from_probes(cls, responses: Singles, size_px: int) -> "Tuning":
        """`responses` to `probe_images` is (probes, units)."""
        cycles, above, n_units = grating_cycles(size_px), (responses[1:] - responses[0]).T, responses.shape[1]
        gratings = above[:, : -(SPOT_GRID**2)].reshape(n_units, -1, len(cycles), len(_PHASES)).mean(axis=3)
        return cls(
            gratings, above[:, -(SPOT_GRID**2) :].reshape(n_units, SPOT_GRID, SPOT_GRID).copy(), cycles
        )

    @property
    def by_frequency(self) -> Singles:
        """(units, frequencies)."""
        curves: Singles = self.gratings.mean(axis=1)
        return curves

    @property
    def by_orientation(self) -> Singles:
        """(units, orientations), with each frequency weighted by how well it drives the unit."""
        weights = np.maximum(self.gratings.max(axis=1), 0) ** 2 + 1e-20
        curves: Singles = np.einsum("uof,uf->uo", self.gratings, weights / weights.sum(axis=1, keepdims=True))
        return curves

    def orientation(self) -> tuple[Floats, Floats]:
        """The direction of the curve's vector sum in degrees, and its length: 0 if flat, 1 if one peak."""
        curves = self.by_orientation
        total = curves @ np.exp(2j * np.radians(ORIENTATIONS_DEG))
        return np.degrees(np.angle(total)) / 2 % 180, abs(total) / np.maximum(abs(curves).sum(axis=1), 1e-20)

    def peak_cycles(self) -> Floats:
        """Cycles per image at the centre of the curve's upper half, on a log scale."""
        curves = self.by_frequency - self.by_frequency.min(axis=1, keepdims=True).clip(max=0)
        peak: Floats = 2 ** (_upper_half(curves) @ np.log2(self.cycles))
        return peak

    def place(self) -> tuple[Floats, Floats, Floats]:
        """x and y of the envelope's upper half, and the SD of a Gaussian whose upper half has that area."""
        flat = self.envelope.reshape(len(self.envelope), SPOT_GRID**2)
        flat = flat * np.sign(flat.max(axis=1) + flat.min(axis=1))[:, None]  # a unit may be suppressed
        weights = _upper_half(flat).reshape(self.envelope.shape)
        sigma = np.sqrt((weights > 0).mean(axis=(1, 2)) / (2 * np.pi * np.log(2)))
        return weights.sum(axis=1) @ centres(SPOT_GRID), weights.sum(axis=2) @ -centres(SPOT_GRID), sigma


def _upper_half(values: Singles) -> Floats:
    """Each row's excess over half its maximum, scaled to a sum of 1; NaN if it has none."""
    excess = np.maximum(values - values.max(axis=1, keepdims=True) / 2, 0).astype(float)
    with np.errstate(invalid="ignore"):
        weights: Floats = excess / excess.sum(axis=1, keepdims=True)
    return weights
