"""The occluded patch: the units of early visual cortex that see the target but not its surround."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from striate.analysis.contrasts import MAPPING, TARGET_MINUS_SURROUND
from striate.analysis.regions.fits import StoredFit
from striate.analysis.regions.space import Space, large, voxel_clusters
from striate.analysis.trials import Flags, Integers
from striate.localizers.mapping import SURROUND, TARGET
from striate.protocols.geometry import Floats

PATCH_AREAS = ("V1", "V2")
T_THRESHOLD = 1.65
ALPHA = 0.05
MIN_CLUSTER = 3


@dataclass(frozen=True)
class Patch:
    """Arrays of one layout's shape."""

    searched: Flags
    prefers_target: Flags
    selected: Flags
    target_t: Floats
    surround_t: Floats
    contrast_threshold: float


def select_patch(
    areas: Flags,
    target_t: Floats,
    surround_t: Floats,
    contrast_t: Floats,
    dof: float,
    clusters: Callable[[Flags], Integers] = voxel_clusters,
) -> Patch:
    """Where target exceeds surround within `areas`, the units with target t > 1.65 and surround |t| < 1.65.

    "Exceeds" means significantly, corrected for the units of `areas`, in a cluster. Any looser, and some
    units that see the visible quadrants pass by chance, and bring the scenes in with them.
    """
    threshold = float(-stdtrit(dof, ALPHA / max(int(areas.sum()), 1)))
    prefers_target = large(clusters(areas & (contrast_t > threshold)), MIN_CLUSTER)
    selected = prefers_target & (target_t > T_THRESHOLD) & (np.abs(surround_t) < T_THRESHOLD)
    return Patch(areas, prefers_target, selected, target_t, surround_t, threshold)


def patch_of_fit(areas: Flags, fit: StoredFit, space: Space) -> Patch:
    """From the t maps of a fit that has target and surround blocks."""
    maps = {name: fit.contrast(name) for name in MAPPING}
    difference = maps[TARGET_MINUS_SURROUND]
    return select_patch(
        areas & fit.fitted, maps[TARGET].t, maps[SURROUND].t, difference.t, difference.dof, space.clusters
    )
