"""The front of the slab: parcels with the Glasser atlas's names, and face and place regions within them."""

from dataclasses import dataclass

import numpy as np

from striate.analysis.simulation.cortex import AREAS, GRID, Cortex
from striate.analysis.trials import Integers, Labels
from striate.protocols.geometry import Floats

# The first and last step from the midline, then the first and last row. Each runs through all slices.
_PARCELS = {
    "V3": (0, 23, 22, 22),
    "V4": (0, 15, 23, 23),
    "LO1": (16, 18, 23, 24),
    "LO2": (19, 20, 23, 24),
    "LO3": (21, 23, 23, 24),
    "PIT": (12, 15, 24, 27),
    "FFC": (7, 11, 24, 30),
    "TF": (12, 15, 28, 30),
    "VVC": (5, 6, 24, 30),
    "VMV1": (0, 1, 24, 26),
    "VMV2": (2, 2, 24, 26),
    "VMV3": (3, 4, 24, 26),
    "PHA1": (0, 1, 27, 30),
    "PHA2": (2, 2, 27, 30),
    "PHA3": (3, 4, 27, 30),
    "V3CD": (16, 18, 25, 27),
    "V3B": (19, 23, 25, 27),
    "IP0": (19, 23, 28, 30),
    "PGp": (16, 18, 28, 30),
}
# The centre's step and row, then the radius along each. No two regions touch, nor do the hemispheres' CoS.
_REGIONS = {
    "IOG": (14, 25.5, 1.8, 2.2),
    "pFus": (9, 25, 2.4, 1.8),
    "mFus": (9, 29, 2.4, 1.8),
    "TOS": (19, 27, 2.4, 2.4),
    "CoS": (2.5, 27.5, 2.2, 2.8),
}
_RADIUS_SLICES = 2.4
PREFERRED = {"IOG": "faces", "pFus": "faces", "mFus": "faces", "TOS": "places", "CoS": "places"}
ATLAS_NAMES = tuple(f"{side}_{name}_ROI" for side in "LR" for name in (*AREAS, *_PARCELS))
"""The name of each index of `atlas`, from 1."""


@dataclass(frozen=True)
class Higher:
    """The volume is on `GRID`; the rest has one entry per voxel in a parcel, in C order."""

    parcel: Integers
    """0 outside, and then counting on from V1 and V2."""
    region: Labels
    """A key of `PREFERRED`, or empty."""
    gain: Floats
    """About 1."""


def make_higher(cortex: Cortex, rng: np.random.Generator) -> Higher:
    """The hemispheres mirror each other, and the layout is the same for everyone."""
    column, row, layer = np.indices(GRID.shape)
    step = np.abs(column - 23.5) - 0.5
    parcel = np.zeros(GRID.shape, np.intp)
    for code, (inner, outer, back, front) in enumerate(_PARCELS.values(), len(AREAS) + 1):
        parcel[cortex.brain & (inner <= step) & (step <= outer) & (back <= row) & (row <= front)] = code
    depth = ((layer - 1.5) / _RADIUS_SLICES) ** 2
    blobs = [
        ((step - at_step) / wide) ** 2 + ((row - at_row) / long) ** 2 + depth < 1
        for at_step, at_row, wide, long in _REGIONS.values()
    ]
    region = np.select(blobs, list(_REGIONS), "")[parcel > 0]
    return Higher(parcel, region, rng.lognormal(0, 0.25, len(region)))


def atlas(cortex: Cortex, higher: Higher) -> Integers:
    """Each voxel's index in `ATLAS_NAMES`, from 1; 0 outside every parcel."""
    codes = cortex.area + higher.parcel
    right = np.indices(GRID.shape)[0] >= GRID.shape[0] // 2
    return np.asarray(codes + (codes > 0) * right * (len(ATLAS_NAMES) // 2))
