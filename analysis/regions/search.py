"""The clusters of a t map within a search region."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from striate.analysis.regions.space import NO_GEOMETRY, Sides, Space, large
from striate.analysis.trials import Flags, Integers
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

ALPHA = 0.05
MAX_P = 0.001
_MOSTLY = 0.8


@dataclass(frozen=True, eq=False)
class Contrast:
    name: str
    t: Floats
    """Of the layout's shape, and 0 where nothing was fitted."""
    dof: float
    task: str = ""
    """Whose fit it comes from."""


@dataclass(frozen=True)
class Cluster:
    side: int
    n_units: int
    peak_t: float
    peak_mm: Floats


def corrected_threshold(n_units: int, dof: float) -> float:
    """The t of one-tailed p < .05 over `n_units` tests (Bonferroni), which holds however smooth the noise."""
    return float(-stdtrit(min(dof, 1e9), min(MAX_P, ALPHA / max(n_units, 1))))


def _by_side(search: Sides) -> list[Flags]:
    return [search == side for side in np.unique(search[search > 0])]


def front_half(space: Space, search: Sides) -> Flags:
    """The units of `search` that lie before the median of their hemisphere's."""
    front = np.zeros(search.shape, bool)
    for own in _by_side(search):
        if np.isnan(y_mm := space.xyz_mm(own)[:, 1]).any():
            raise StriateError(f"The shape of the surface is needed to tell front from back. {NO_GEOMETRY}")
        front[own] = y_mm > np.median(y_mm)
    return front


def find_clusters(
    space: Space, search: Sides, t: Floats, threshold: float, min_cluster: int, part: str, largest: bool
) -> Flags:
    """The clusters above `threshold` in `search`, or its anterior or posterior `part`.

    The two parts never share a unit. A cluster that lies mostly in one goes to it whole, since a border
    that knows nothing of the map should not shave it; one that straddles them is cut.
    """
    clusters = space.clusters((search > 0) & (t > threshold))
    inside = large(clusters, min_cluster)
    if part != "whole":
        front = front_half(space, search)
        sizes = np.bincount(clusters.ravel())
        share = (np.bincount(clusters[front], minlength=len(sizes)) / np.maximum(sizes, 1))[clusters]
        front = np.where(np.maximum(share, 1 - share) >= _MOSTLY, share > 0.5, front)
        inside &= front == (part == "anterior")
    if largest:
        for own in _by_side(search * inside):
            inside[own] = clusters[own] == np.bincount(clusters[own]).argmax()
    return inside


def describe_clusters(space: Space, region: Sides, t: Floats) -> list[Cluster]:
    """Largest first. Each has the side of its peak."""
    inside = region > 0
    numbers: Integers = space.clusters(inside)[inside]
    values, sides, xyz_mm, sizes = t[inside], region[inside], space.xyz_mm(inside), np.bincount(numbers)
    order = np.argsort(-values, kind="stable")
    peaks = order[np.unique(numbers[order], return_index=True)[1]]
    found = [Cluster(int(sides[i]), int(sizes[numbers[i]]), float(values[i]), xyz_mm[i]) for i in peaks]
    return sorted(found, key=lambda cluster: -cluster.n_units)
