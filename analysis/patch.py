"""The occluded patch: the units of early visual cortex that see the target but not its surround."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import stdtrit

from striate.analysis.trials import Flags
from striate.protocols.geometry import Floats

T_THRESHOLD = 1.65
ALPHA = 0.05
MIN_CLUSTER = 3


@dataclass(frozen=True)
class Patch:
    """Volumes on one grid."""

    prefers_target: Flags
    selected: Flags
    contrast_threshold: float


def select_patch(areas: Flags, target_t: Floats, surround_t: Floats, contrast_t: Floats, dof: int) -> Patch:
    """Where target exceeds surround within `areas`, the units with target t > 1.65 and surround |t| < 1.65.

    "Exceeds" means significantly, corrected for the voxels of `areas`, in a cluster. Any looser, and some
    voxels that see the visible quadrants pass by chance, and bring the scenes in with them.
    """
    threshold = float(-stdtrit(dof, ALPHA / max(int(areas.sum()), 1)))
    clusters, _ = ndimage.label(areas & (contrast_t > threshold), np.ones((3, 3, 3)))
    prefers_target = (clusters > 0) & (np.bincount(clusters.ravel())[clusters] >= MIN_CLUSTER)
    selected = prefers_target & (target_t > T_THRESHOLD) & (np.abs(surround_t) < T_THRESHOLD)
    return Patch(prefers_target, selected, threshold)
