"""A made-up slab of brain with retinotopic V1 and V2, and its responses to pictures.

Nothing here is shared with the estimators, so that recovering what it plants is a real test of them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter

from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Grid
from striate.protocols.geometry import Floats

AREAS = {"V1": 1, "V2": 2}
GRID = Grid((48, 32, 4), np.diag([2.5, 2.5, 2.5, 1.0]) + np.outer([-58.75, -105, -5, 0], [0, 0, 0, 1]))
FIELD_DEG = (np.arange(240) - 119.5) / 8
"""The x of each column of a picture, and minus the y of each row."""
_N_ORIENTATIONS = 4


@dataclass(frozen=True)
class Cortex:
    """The volumes are on `GRID`; the rest has one entry per voxel of V1 and V2, in C order."""

    brain: Flags
    area: Integers
    x_deg: Floats
    y_deg: Floats
    sigma_deg: Floats
    gain: Floats
    """About 1."""
    tuning: Floats
    """Weights on orientations, averaging 1: (voxels, orientations)."""

    @cached_property
    def profiles(self) -> Floats:
        """Each field's Gaussian over the columns, and over the rows, of a picture: (2, voxels, positions)."""
        width = self.sigma_deg[:, None]
        distance = (FIELD_DEG - np.stack([self.x_deg, -self.y_deg])[..., None]) / width
        density = np.exp(-0.5 * np.minimum(distance**2, 200)) / (width * np.sqrt(2 * np.pi))
        return np.asarray(density * (FIELD_DEG[1] - FIELD_DEG[0]))


def make_cortex(rng: np.random.Generator) -> Cortex:
    """Each hemisphere sees the opposite field: eccentricity grows forwards, and angle reverses at V2."""
    column, row, _ = np.indices(GRID.shape)
    across, along = np.abs(column - 23.5) - 12, (row - 4) / 17
    brain = ((column - 23.5) / 23.5) ** 6 + ((row - 15.5) / 15.5) ** 6 < 1
    visual = (np.abs(across) < 10) & (along >= 0) & (along <= 1)
    area = np.where(visual, np.where(np.abs(across) < 5, AREAS["V1"], AREAS["V2"]), 0)

    n_voxels = int(visual.sum())
    angle = np.arcsin(np.sin(across[visual] * np.pi / 10)) + rng.normal(0, 0.08, n_voxels)
    eccentricity_deg = 0.8 * 16 ** (along[visual] + rng.normal(0, 0.025, n_voxels))
    slope = np.where(area[visual] == AREAS["V1"], 0.08, 0.12)
    tuning = rng.gamma(4, size=(n_voxels, _N_ORIENTATIONS))
    return Cortex(
        brain=brain | visual,
        area=area,
        x_deg=np.where(column[visual] < 24, 1, -1) * eccentricity_deg * np.cos(angle),
        y_deg=eccentricity_deg * np.sin(angle),
        sigma_deg=(0.25 + slope * eccentricity_deg) * rng.lognormal(0, 0.15, n_voxels),
        gain=rng.lognormal(0, 0.25, n_voxels),
        tuning=tuning / tuning.mean(axis=1, keepdims=True),
    )


def pool(cortex: Cortex, field: Floats) -> Floats:
    """The mean of `field` (rows, columns) under each voxel's Gaussian receptive field."""
    columns, rows = cortex.profiles
    return np.asarray(np.einsum("vc,vc->v", rows @ field, columns))


def picture_response(cortex: Cortex, picture: Floats) -> Floats:
    """Each voxel's response to the saturating, oriented contrast of a picture in 0..1; at most about 1."""
    down, right = np.gradient(picture)
    response = np.zeros(len(cortex.gain))
    for i, angle in enumerate(np.arange(_N_ORIENTATIONS) * np.pi / _N_ORIENTATIONS):
        energy = gaussian_filter((np.cos(angle) * right + np.sin(angle) * down) ** 2, 1.0)
        response += cortex.tuning[:, i] * pool(cortex, energy / (energy + 0.02**2))
    return np.asarray(cortex.gain * response / _N_ORIENTATIONS)


def context_patterns(full: Mapping[str, Floats], hidden: Floats) -> dict[str, Floats]:
    """What each scene adds to voxels whose fields are `hidden` (0..1): a faint copy of how its whole version
    differs from the other scenes there. Its mean over scenes is 0 in every voxel, and its SD is 1."""
    differences = np.array(list(full.values()))
    differences -= differences.mean(axis=0)
    spread = np.sqrt(np.average((differences**2).mean(axis=0), weights=hidden))
    return dict(zip(full, hidden * differences / max(spread, 1e-12), strict=True))
