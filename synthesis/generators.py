"""The classic kinds of stimulus that Kay (2011) compares, as grey images from 0 to 1.

Each generator takes a size and a random generator and returns (images, size, size). Those that need a
photograph use the sample ones. The silhouettes and segmented objects need outside images and are not here.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.geometry import Floats
from striate.protocols.ordering import seeded
from striate.protocols.stimuli import read_catalogue
from striate.synthesis.catalogue import add_to_catalogue
from striate.synthesis.controls import blend_phases, scramble_grid
from striate.synthesis.made import already_made, save_png
from striate.synthesis.samples import SAMPLES, photograph

N_SAMPLES = 500
N_LEVELS = 100
Rng = np.random.Generator


def _plane(size: int) -> tuple[Floats, Floats]:
    """x and y in image widths from the centre."""
    x, y = np.meshgrid(*[(np.arange(size) + 0.5) / size - 0.5] * 2)
    return x, -y


def _enlarge(cells: Floats, size: int) -> Floats:
    rows, columns = (np.arange(size) * n // size for n in cells.shape[1:])
    return cells[:, rows[:, None], columns]


def _stretch(values: Floats) -> Floats:
    return np.asarray((values - values.min()) / max(float(np.ptp(values)), 1e-12))


def _grey_photograph(size: int) -> Image.Image:
    return ImageOps.fit(photograph("camera").convert("L"), (size, size), Image.Resampling.LANCZOS)


def luminance_modulation(size: int, rng: Rng) -> Floats:
    return _enlarge(np.linspace(0, 1, N_LEVELS)[:, None, None], size)


def contrast_modulation(size: int, rng: Rng) -> Floats:
    """A radial checkerboard of 12 wedges and 4 rings (our numbers), from 1% to 100% contrast."""
    x, y = _plane(size)
    radius = np.hypot(x, y)
    checks = (radius // 0.125 + np.arctan2(y, x) // (np.pi / 6)) % 2 - 0.5
    return np.asarray(0.5 + np.linspace(0.01, 1, N_LEVELS)[:, None, None] * checks * (radius < 0.5))


def dense_noise(size: int, rng: Rng) -> Floats:
    return rng.random((N_SAMPLES, size, size))


def sparse_noise(size: int, rng: Rng) -> Floats:
    cells = np.full((N_SAMPLES, 256), 0.5)
    cells[np.arange(N_SAMPLES), rng.integers(256, size=N_SAMPLES)] = rng.integers(2, size=N_SAMPLES)
    return _enlarge(cells.reshape(-1, 16, 16), size)


def bar_noise(size: int, rng: Rng) -> Floats:
    return _enlarge(rng.integers(2, size=(N_SAMPLES, 1, 64)).astype(float), size)


def gratings(size: int, rng: Rng) -> Floats:
    x, y = _plane(size)
    angle, cycles, phase = rng.uniform([0, 1, 0], [np.pi, 25, 1], (N_SAMPLES, 3)).T[..., None, None]
    return np.asarray(
        0.5 + 0.5 * np.cos(2 * np.pi * (cycles * (x * np.cos(angle) + y * np.sin(angle)) + phase))
    )


def contrast_defined(size: int, rng: Rng) -> Floats:
    checks = np.indices((1, 16, 16)).sum(axis=0) % 2 - 0.5
    return 0.5 + _enlarge(checks, size) * _enlarge(
        rng.integers(2, size=(N_SAMPLES, 4, 4)).astype(float), size
    )


def angles(size: int, rng: Rng) -> Floats:
    x, y = _plane(size)
    images = np.full((N_SAMPLES, size, size), 0.5)
    for angle in rng.uniform(0, 2 * np.pi, (2, N_SAMPLES, 1, 1)):
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        images[(along >= 0) & (along <= 29 / 64) & (np.abs(across) <= 2 / 64)] = 1
    return images


def natural_patches(size: int, rng: Rng) -> Floats:
    """Squares of a quarter of a photograph's shorter side, each stretched to the full range."""
    photographs, patches = [photograph(name).convert("L") for name in SAMPLES], []
    for index in rng.integers(len(photographs), size=N_SAMPLES):
        side = min(photographs[index].size) // 4
        left, top = (int(rng.integers(length - side)) for length in photographs[index].size)
        patch = photographs[index].resize(
            (size, size), Image.Resampling.LANCZOS, (left, top, left + side, top + side)
        )
        patches.append(_stretch(np.asarray(patch, float)))
    return np.array(patches)


def phase_coherence(size: int, rng: Rng) -> Floats:
    values, seed = np.asarray(_grey_photograph(size), float), rng.integers(2**63)
    levels = np.linspace(1, 0, N_LEVELS)
    return _stretch(np.array([blend_phases(values, level, np.random.default_rng(seed)) for level in levels]))


def image_scrambling(size: int, rng: Rng) -> Floats:
    pixels = np.asarray(_grey_photograph(size))
    return np.array([scramble_grid(pixels, 2 ** (i % 5), rng) for i in range(N_SAMPLES)]) / 255


GENERATORS: dict[str, Callable[[int, Rng], Floats]] = {
    generator.__name__.replace("_", "-"): generator
    for generator in (
        luminance_modulation,
        contrast_modulation,
        dense_noise,
        sparse_noise,
        bar_noise,
        gratings,
        contrast_defined,
        angles,
        natural_patches,
        phase_coherence,
        image_scrambling,
    )
}


def generate_images(kind: str, out: Path | str, *, size_px: int = 256, seed: int = 0) -> list[Path]:
    """Write one of `GENERATORS` as PNG files."""
    if kind not in GENERATORS:
        raise StriateError(f"There is no kind of stimulus {kind!r}. {suggestion(kind, GENERATORS)}")
    if not 64 <= size_px <= 512 or size_px % 16:
        raise StriateError(f"--size is {size_px}. Use a multiple of 16 from 64 to 512.")
    images, identity = (
        GENERATORS[kind](size_px, seeded(kind, seed)),
        {"kind": kind, "size_px": size_px, "seed": seed},
    )
    paths = [Path(out, f"{kind}_{number:03d}.png") for number in range(1, len(images) + 1)]
    read_catalogue(Path(out))
    for path, image in [
        pair for pair in zip(paths, images, strict=True) if not already_made(pair[0], identity)
    ]:
        save_png(path, (255 * image).round().astype(np.uint8), identity)
    add_to_catalogue(Path(out), [{"file": path.name, "set": kind} for path in paths])
    return paths
