"""The points of a subset-size curve, as they are stored and tabulated."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from striate.protocols.geometry import Floats

SCORINGS = {"trials": "single trials", "means": "mean patterns"}


def p_value(observed: float | Floats, null: NDArray[Any]) -> Floats:
    """(b + 1) / (n + 1), where b of the n values along the last axis of `null` are as high. Ties count."""
    as_high = null >= np.expand_dims(observed, -1) - 1e-9
    return np.asarray((as_high.sum(axis=-1) + 1) / (null.shape[-1] + 1))


def against_null(accuracy: float, null: Floats) -> dict[str, Any]:
    """`null_95` is what 95% of the permutations did not exceed."""
    if not len(null):
        return {"null_mean": None, "null_95": None, "p": None}
    return {
        "null_mean": float(null.mean()),
        "null_95": float(np.quantile(null, 0.95, method="inverted_cdf").round(12)),
        "p": float(p_value(accuracy, null)),
    }


class Score(BaseModel, frozen=True):
    accuracy: float
    """The mean over subsets."""
    subset_sd: float
    """Subsets share units and trials, so this describes them and is no standard error."""
    null: list[float]
    """The same mean, over the same subsets, under each permutation."""


class Point(BaseModel, frozen=True):
    n_units: int
    n_subsets: int
    trials: Score
    means: Score
    """On each class's mean pattern in the test set."""
    confusion: list[list[float]]
    """Shares of each true class, down, that were given each label, across."""


def curve_rows(points: Iterable[Point], **keys: object) -> list[dict[str, Any]]:
    """A row for each size and scoring, that begins with `keys`."""
    rows = []
    for point in points:
        for scoring in SCORINGS:
            own: Score = getattr(point, scoring)
            rows.append(
                keys
                | {"n_units": point.n_units, "scoring": scoring, "accuracy": own.accuracy}
                | {"chance": 1 / len(point.confusion), "subset_sd": own.subset_sd}
                | {"n_subsets": point.n_subsets, "n_permutations": len(own.null)}
                | against_null(own.accuracy, np.array(own.null))
            )
    return rows
