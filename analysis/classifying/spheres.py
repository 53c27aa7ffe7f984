"""Decoding within a sphere about every voxel, with a permutation test corrected by the maximum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from striate.analysis.classifying.folds import Method
from striate.analysis.classifying.labelled import Labelled
from striate.analysis.classifying.points import p_value
from striate.analysis.classifying.scoring import score
from striate.analysis.series import threads
from striate.analysis.trials import Integers
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

MAX_SPHERE = 2000
_CHUNK_VALUES = 2_000_000
_MOST_CENTRES = 1024


@dataclass(frozen=True)
class Spheres:
    """One value for each centre. The p values are None without permutations."""

    accuracy: Floats
    n_units: Integers
    p: Floats | None
    p_corrected: Floats | None
    """Against each permutation's best sphere, so it holds for the whole map."""
    maxima: Floats
    """Of each permutation's map."""


def decode_spheres(
    train: Labelled,
    test: Labelled,
    places_mm: Floats,
    radius_mm: float,
    method: Method,
    progress: Callable[[float], None] = lambda share: None,
) -> Spheres:
    """`places_mm` is (units, 3). Every unit is a centre, and all spheres share the permutations."""
    tree, reach, n_null = KDTree(places_mm), radius_mm + 1e-4, len(train.labellings) - 1
    sizes = tree.query_ball_point(places_mm, reach, return_length=True)
    if not 2 <= sizes.max() <= MAX_SPHERE:
        raise StriateError(
            f"Spheres of {radius_mm:g} mm hold up to {sizes.max():,} voxels, and must reach 2 to "
            f"{MAX_SPHERE:,}. Change --radius-mm."
        )
    method.check(train, int(sizes.max()))
    accuracy, p, maxima = np.empty(len(sizes)), np.empty(len(sizes)), np.zeros(n_null)
    step = max(2, min(_CHUNK_VALUES // (n_null + 1), _MOST_CENTRES))
    by_size, done = np.argsort(sizes, kind="stable"), 0  # like sizes together, so that little is padded
    with threads() as workers:
        for centres in np.split(by_size, range(step, len(by_size), step)):
            units = np.full((len(centres), sizes[centres].max()), -1)
            inside = np.arange(units.shape[1]) < sizes[centres, None]
            units[inside] = np.concatenate(tree.query_ball_point(places_mm[centres], reach))
            found = score(train, [test], units, method, workers)[0].accuracy[..., 0]
            accuracy[centres], p[centres] = found[:, 0], p_value(found[:, 0], found[:, 1:])
            maxima, done = np.maximum(maxima, found[:, 1:].max(axis=0)), done + len(centres)
            progress(done / len(sizes))
    if not n_null:
        return Spheres(accuracy, sizes, None, None, maxima)
    levels, level = np.unique(accuracy.round(12), return_inverse=True)
    return Spheres(accuracy, sizes, p, np.array([p_value(own, maxima) for own in levels])[level], maxima)
