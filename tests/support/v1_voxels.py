"""Simulated V1 voxels that view patches of real photographs. No code is shared with the encoding models.

A voxel pools simple and complex cells over a Gaussian field. The cells are log-Gabor filters, applied by FFT
at orientations and frequencies that the estimator's pyramid does not have, and are normalised by local
contrast. Finer frequencies and smaller fields lie nearer the centre.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import fft, ndimage
from skimage import data

PHOTOGRAPHS = ["astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass", "gravel", "rocket"]
_ANGLES = np.radians(7 + np.arange(10) * 18)


def patches(n, size_px, rng, photographs=PHOTOGRAPHS):
    """Squares of random place, size and rotation: (n, size, size) uint8."""
    photos = [Image.fromarray(getattr(data, name)()).convert("L") for name in photographs]
    cut = []
    for index in rng.integers(len(photos), size=n):
        photo = photos[index]
        side = int(rng.uniform(max(size_px, 96), 210))
        reach = int(side * 0.71) + 1
        x, y = (int(rng.integers(reach, length - reach + 1)) for length in photo.size)
        around = photo.crop((x - reach, y - reach, x + reach, y + reach))
        turned = around.rotate(rng.choice([0, 90, 180, 270]) + rng.normal(0, 15), Image.Resampling.BILINEAR)
        box = (reach - side / 2,) * 2 + (reach + side / 2,) * 2
        cut.append(np.asarray(turned.resize((size_px, size_px), Image.Resampling.LANCZOS, box)))
    return np.array(cut)


@dataclass(frozen=True)
class Voxels:
    """In image widths from the centre, right and up. Orientation is of stripes, anticlockwise from level."""

    x: np.ndarray
    y: np.ndarray
    sigma: np.ndarray
    orientation_deg: np.ndarray
    cycles: np.ndarray

    @classmethod
    def draw(cls, n, size_px, rng):
        eccentricity, angle = 0.38 * np.sqrt(rng.random(n)), rng.uniform(0, 2 * np.pi, n)
        cycles = size_px / 4.5 * 2 ** (-4 * eccentricity + rng.uniform(-0.5, 0.1, n))
        x, y = eccentricity * np.cos(angle), eccentricity * np.sin(angle)
        return cls(x, y, 0.03 + 0.12 * eccentricity, rng.uniform(0, 180, n), cycles)

    def respond(self, images):
        """Noise-free responses with unit variance: (images, voxels)."""
        n, size = images.shape[:2]
        contrast = images.astype(np.float32) / 255 - 0.5
        pad = size // 4
        padded = np.pad(contrast, ((0, 0), (pad, pad), (pad, pad)), "reflect")
        local = padded - ndimage.gaussian_filter(padded, (0, size / 12, size / 12))
        inner = np.s_[:, pad : pad + size : 2, pad : pad + size : 2]
        pool = 0.15 + np.sqrt(ndimage.gaussian_filter(local**2, (0, size / 8, size / 8)))[inner]
        spectra, frequencies = fft.fft2(padded), fft.fftfreq(size + 2 * pad) * size
        right, up = np.meshgrid(frequencies, -frequencies)
        radius, stripes = np.maximum(np.hypot(right, up), 1e-9), np.arctan2(up, right) - np.pi / 2

        along = (np.arange(0, size, 2) + 0.5) / size - 0.5
        x, y = (own.reshape(-1, 1) for own in np.meshgrid(along, -along))
        fields = np.exp(-((x - self.x) ** 2 + (y - self.y) ** 2) / (2 * self.sigma**2)).astype(np.float32)
        fields[fields < 1e-6] = 0
        total = np.zeros((n, len(self.x)), np.float32)
        for cycles in size / 3.7 / 1.6 ** np.arange(5):
            for angle in _ANGLES:
                turn = np.angle(np.exp(1j * (stripes - angle)))
                gain = np.exp(-(np.log2(radius / cycles) ** 2) / (2 * 0.55**2) - turn**2 / (2 * 0.3**2))
                linear = fft.ifft2(spectra * np.where(gain < 1e-6, 0, gain).astype(np.float32))[inner]
                cells = (0.7 * abs(linear) + 0.6 * np.maximum(linear.real, 0)) / pool
                share = np.exp(-(np.log2(cycles / self.cycles) ** 2) / (2 * 0.45**2))
                share *= np.exp(1.2 * np.cos(2 * (angle - np.radians(self.orientation_deg))))
                total += cells.reshape(n, -1) @ fields * share.astype(np.float32)
        return (total - total.mean(axis=0)) / total.std(axis=0)


def orientation_error(found_deg, true_deg):
    return abs((found_deg - true_deg + 90) % 180 - 90)
