"""A lab's recordings: images x sites, with or without repeats."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from striate.analysis.encoding.inputs import sources
from striate.analysis.encoding.scores import Averages, noise_ceiling
from striate.analysis.neural.arrays import check_numbers, read_named, read_names
from striate.analysis.neural.layers import Images
from striate.analysis.trials import Integers
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

MAX_IMAGES = 10_000
MAX_SITES = 20_000


@dataclass(frozen=True)
class Recordings:
    means: Floats
    """(images, sites that vary)."""
    ceiling: Floats
    """The r that a perfect model would reach at each; NaN without repeats."""
    sites: Integers
    """Their columns in the file."""
    n_sites: int
    rows: list[int]
    """For each row of `means`, its image."""
    groups: Integers


def read_recordings(path: Path, images: Images) -> Recordings:
    """A .npy file, or a .npz with `responses` and perhaps `names` and `groups`. NaN is a missing repeat."""
    stored = read_named(path, "responses")
    check_numbers(
        stored.shape, stored.dtype.kind, str(path), "images x sites, or images x sites x repeats", 2, 3
    )
    n, n_sites = stored.shape[:2]
    if n > MAX_IMAGES or n_sites > MAX_SITES:
        raise StriateError(
            f"{path} has {n:,} images and {n_sites:,} sites; the limits are {MAX_IMAGES:,} and {MAX_SITES:,}."
        )
    rows, values = images.rows_of(path, n), np.atleast_3d(stored).astype(float)
    counts = np.isfinite(values).sum(axis=2)
    if (bad := np.argwhere((counts == 0) & counts.any(axis=0) | np.isinf(values).any(axis=2))).size:
        raise StriateError(
            f"{path}: site {bad[0, 1]} has no finite response to {images.label(rows[bad[0, 0]])}. "
            "Leave out that image or site."
        )
    means = np.nansum(values, axis=2) / np.maximum(counts, 1)
    if not len(sites := np.flatnonzero(np.ptp(means, axis=0))):
        raise StriateError(f"{path}: no site's response differs between images. Check the file.")
    values, means, counts = values[:, sites], means[:, sites], counts[:, sites]
    spare = (counts - 1).sum(axis=0)
    noise = np.nansum(np.square(values - means[..., None]), axis=(0, 2)) / np.where(spare, spare, np.nan)
    # Repeats may differ by site, so each site's noise is given as that of its means.
    averages = Averages(means.astype(np.float32), np.ones(n, np.intp), noise * np.mean(1 / counts, axis=0))
    labels = read_names(path, n, "groups")
    if labels is None and images.path.is_dir():
        labels = sources(images.path, [images.label(row) for row in rows]).tolist()
    groups = np.unique(labels or rows, return_inverse=True)[1]
    return Recordings(means, noise_ceiling(averages, np.arange(n))[0], sites, n_sites, rows, groups)
