"""One participant's curves within and across trial types, and the weights of their classifiers.

Every test that involves occluded trials permutes those trials' labels, in the training or the test set,
and leaves the full scenes where they were. What occluded trials pick up from neighbours is thus in the null.
"""

import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor

import numpy as np

from striate.analysis.classifying.curves import curve_points, draw_subsets, most_units
from striate.analysis.classifying.folds import Method
from striate.analysis.classifying.labelled import Labelled
from striate.analysis.classifying.points import Point
from striate.analysis.classifying.scoring import pair_weights
from striate.analysis.context.results import ANALYSES, FULL, OCCLUDED, Curve, WeightCorrelation
from striate.analysis.trials import Integers
from striate.protocols.analyses.decoding import DecodingSettings
from striate.protocols.geometry import Floats

MIN_WEIGHTS = 5


def main_size(n_units: int, sets: Mapping[str, Labelled], method: Method, settings: DecodingSettings) -> int:
    """0 if no size is possible."""
    wanted = settings.table_size
    if most_units(wanted, method, *sets.values()) < wanted:
        wanted = min(wanted, settings.plain_table_size)
    most = most_units(min(n_units, wanted), method, *sets.values())
    return max((size for size in (*settings.sizes, wanted) if size <= most), default=0)


def area_curves(
    area: str,
    units: Integers,
    sets: Mapping[str, Labelled],
    method: Method,
    settings: DecodingSettings,
    pooled: bool,
    workers: Executor,
) -> list[Curve]:
    """Of the area whose columns are `units`. Only the `pooled` one has main results, and goes all the way."""
    main = main_size(len(units), sets, method, settings) if pooled else 0
    most = most_units(len(units) if pooled else min(len(units), settings.area_size), method, *sets.values())
    points: dict[tuple[str, str], list[Point]] = {}
    for size in sorted({size for size in (*settings.sizes, main) if 0 < size <= most}):
        n = len(sets[OCCLUDED].labellings) - 1
        n = min(n, settings.svm_permutations) if method.classifier == "svm" else n
        n = n if size == main else min(n, settings.curve_permutations)
        subsets = units[draw_subsets(len(units), size, settings.n_subsets, settings.seed)]
        for key, point in _points(sets, n, size == main, subsets, method, settings, workers).items():
            points.setdefault(key, []).append(point)
    return [
        Curve(
            area=area,
            classifier=method.classifier,
            train=key[0],
            test=key[1],
            points=points[key],
            main_size=main or None,
        )
        for key in ANALYSES
        if key in points
    ]


def _points(
    sets: Mapping[str, Labelled],
    n_permutations: int,
    permute_full: bool,
    subsets: Integers,
    method: Method,
    settings: DecodingSettings,
    workers: Executor,
) -> dict[tuple[str, str], Point]:
    """Analyses that train on the same labellings of the same trials share their fits."""
    occluded = sets[OCCLUDED].permuted(n_permutations)
    pairs = {(OCCLUDED, OCCLUDED): (occluded, occluded)}
    if FULL in sets:
        fixed = sets[FULL].permuted(0)
        full = sets[FULL].permuted(n_permutations) if permute_full else fixed
        pairs |= {
            (FULL, FULL): (full, full),
            (OCCLUDED, FULL): (occluded, fixed),
            (FULL, OCCLUDED): (fixed, occluded),
        }
    found: dict[tuple[str, str], Point] = {}
    shared: dict[tuple[int, bool], list[tuple[str, str]]] = {}
    for key, (train, _) in pairs.items():
        shared.setdefault((id(train), key[0] == key[1] or settings.cross == "held-out"), []).append(key)
    for (_, hold_out), keys in shared.items():
        train, tests = pairs[keys[0]][0], [pairs[key][1] for key in keys]
        found |= dict(zip(keys, curve_points(train, tests, subsets, method, workers, hold_out), strict=True))
    return found


def weight_correlations(
    occluded: Labelled, subsets: Integers, method: Method, scenes: Sequence[str], maps: Mapping[str, Floats]
) -> list[WeightCorrelation]:
    """`maps` have a t for each column of the patterns. Subsets where either is constant are skipped."""
    sizes, found = _standard(np.abs(pair_weights(occluded, subsets, method))), []
    for name, t in maps.items():
        by_pair = np.einsum("fspu,su->pfs", sizes, _standard(t[subsets]))
        for (first, second), r in zip(itertools.combinations(scenes, 2), by_pair, strict=True):
            if np.isfinite(r).any():
                found.append(
                    WeightCorrelation(
                        classifier=method.classifier,
                        n_units=subsets.shape[1],
                        pair=f"{first} / {second}",
                        map=name,
                        r=np.nanmean(r),
                    )
                )
    return found


def _standard(values: Floats) -> Floats:
    """Centred and of length 1 along the last axis, or NaN if constant."""
    centred = values - values.mean(axis=-1, keepdims=True)
    length = np.linalg.norm(centred, axis=-1, keepdims=True)
    return np.asarray(centred / np.where(np.ptp(values, axis=-1, keepdims=True) > 0, length, np.nan))
