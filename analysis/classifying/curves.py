"""Accuracy against the number of units, over random subsets that every permutation shares."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor

import numpy as np

from striate.analysis.classifying.folds import Method
from striate.analysis.classifying.labelled import Labelled
from striate.analysis.classifying.points import Point, Score
from striate.analysis.classifying.scoring import Scores, score
from striate.analysis.series import threads
from striate.analysis.trials import Integers
from striate.protocols.analyses.decoding import CurveSettings
from striate.protocols.errors import StriateError
from striate.protocols.ordering import seeded
from striate.protocols.study import Classifier


def draw_subsets(n_units: int, size: int, n_subsets: int, seed: int) -> Integers:
    """(subsets, size). All classifiers and trial types get the same, so that they can be compared."""
    if size == n_units:
        return np.arange(n_units)[None]
    rng = seeded("subsets", seed, size)
    return np.sort([rng.choice(n_units, size, replace=False) for _ in range(n_subsets)])


def most_units(n_units: int, method: Method, *trained: Labelled) -> int:
    """The largest subset of `n_units` that `method` can take when trained on each of these sets."""
    return min(n_units, *(own.most_plain_units() if method.plain else n_units for own in trained))


def curve_points(
    train: Labelled,
    tests: Sequence[Labelled],
    subsets: Integers,
    method: Method,
    workers: Executor,
    hold_out: bool = True,
) -> list[Point]:
    """One for each of `tests`."""
    return [_point(own, subsets) for own in score(train, tests, subsets, method, workers, hold_out)]


def _point(found: Scores, subsets: Integers) -> Point:
    trials, means = (
        Score(accuracy=mean[0], subset_sd=own[:, 0].std().round(9), null=mean[1:].tolist())
        for own in np.moveaxis(found.accuracy, 2, 0)
        for mean in [own.mean(axis=0).round(10)]
    )
    shares = (found.confusion / found.confusion.sum(axis=1, keepdims=True)).round(9).tolist()
    return Point(
        n_units=subsets.shape[1], n_subsets=len(subsets), trials=trials, means=means, confusion=shares
    )


def subset_curve(
    train: Labelled,
    test: Labelled,
    classifier: Classifier,
    settings: CurveSettings,
    seed: int = 0,
    progress: Callable[[float], None] = lambda share: None,
) -> list[Point]:
    """A point for each of the sizes that the units, and for plain LDA the trials, allow."""
    method, n_units = Method(classifier, settings), len(train.units)
    if settings.sizes[0] > n_units:
        raise StriateError(
            f"The curve begins at {settings.sizes[0]} units, but there are {n_units}. Give smaller --sizes."
        )
    method.check(train, settings.sizes[0])
    sizes, points = [size for size in settings.sizes if size <= most_units(n_units, method, train)], []
    with threads() as workers:
        for size in sizes:
            subsets = draw_subsets(n_units, size, settings.n_subsets, seed)
            points += curve_points(train, [test], subsets, method, workers)
            progress(len(points) / len(sizes))
    return points
