"""The oddity observer: an image's oddness is its mean Pearson distance to the other two of its trial.

It picks image i with the probability `exp(beta * oddness[i]) / sum(exp(beta * oddness))`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from striate.analysis.behaviour.intervals import Codes, Z, cluster_margin
from striate.protocols.geometry import Floats

_TIE = 1e-6  # what float32 features can resolve


@dataclass(frozen=True)
class Beta:
    """With a 95% interval. It is infinite if every choice was the oddest image, and NaN if none was odder."""

    value: float
    low: float = math.nan
    high: float = math.nan
    bits: float = math.nan
    """Log likelihood gained over guessing, per trial."""


def oddness(vectors: Sequence[ArrayLike], shown: Codes) -> Floats:
    """(trials, 3), where `shown` (trials, 3) picks each trial's images from `vectors`."""
    units = []
    for vector in vectors:
        centred = np.array(vector, float).ravel()
        centred -= centred.mean()
        units.append((centred / np.linalg.norm(centred)).astype(np.float32))
    first, second = shown[:, [1, 0, 0]], shown[:, [2, 2, 1]]
    keys = np.minimum(first, second) * len(units) + np.maximum(first, second)
    pairs, where = np.unique(keys, return_inverse=True)
    # Pair by pair, since trials hold few of all pairs and a layer can have a million features.
    r = [units[pair // len(units)] @ units[pair % len(units)] for pair in pairs.tolist()]
    opposite = (1 - np.array(r, float))[where].reshape(shown.shape)
    return np.asarray((opposite.sum(axis=1, keepdims=True) - opposite) / 2)


def _behind(odd: Floats) -> Floats:
    """How far each image falls short of the oddest of its trial, (3, trials), which sums faster."""
    behind = np.ascontiguousarray((odd - odd.max(axis=1, keepdims=True)).T)
    return np.where(behind > -_TIE, 0.0, behind)


def _weights(behind: Floats, beta: float) -> Floats:
    return (behind == 0).astype(float) if math.isinf(beta) else np.exp(beta * behind)


def choice_probabilities(odd: Floats, beta: float) -> Floats:
    """(trials, 3). An infinite `beta` picks the oddest image, and shares out ties."""
    weights = _weights(_behind(odd), beta)
    return np.asarray((weights / weights.sum(axis=0)).T)


def _crossing(falling: Callable[[float], float], start: float, step: float) -> float:
    """Where a function that is positive at `start` reaches 0."""
    while falling(start + step) > 0:
        start, step = start + step, 2 * step
    return float(brentq(falling, start, start + step, rtol=1e-8))


def fit_beta(odd: Floats, chosen: Codes, subs: Codes | None = None) -> Beta:
    """The beta of 0 or more that makes the places `chosen` (trials,), from 0, most likely.

    The interval is the likelihood ratio's, widened where the participants `subs` (trials,) differ more than
    one beta explains. A negative beta is ruled out: it would let features that hide the odd image find it.
    """
    behind = _behind(odd)
    if not behind.any():
        return Beta(math.nan)
    picked, scale = behind[chosen, np.arange(len(odd))], -1 / float(behind[behind < 0].mean())

    def likelihood(beta: float) -> float:
        lost = 0.0 if math.isinf(beta) else beta * picked.sum()
        return float(lost - np.log(_weights(behind, beta).sum(axis=0)).sum())

    def expected(beta: float, power: int = 1) -> Floats:
        weights = _weights(behind, beta)
        return np.asarray((weights * behind**power).sum(axis=0) / weights.sum(axis=0))

    def slope(beta: float) -> float:
        return float((picked - expected(beta)).sum())

    best, critical = 0.0 if slope(0) <= 0 else _crossing(slope, 0, scale) if picked.any() else math.inf, Z
    if subs is not None and best < math.inf:
        scores = picked - expected(best)
        margin = cluster_margin(scores - scores.mean(), np.zeros_like(subs), subs, 1)[0]
        critical = max(Z, margin / math.sqrt((expected(best, 2) - expected(best) ** 2).sum()))
    peak = likelihood(best)

    def above(beta: float) -> float:
        return likelihood(beta) - peak + critical**2 / 2

    if above(0) >= 0:
        low = 0.0
    elif math.isinf(best):
        low = _crossing(lambda beta: -above(beta), 0, scale)
    else:
        low = float(brentq(above, 0, best, rtol=1e-8))
    high = best if math.isinf(best) else _crossing(above, best, scale)
    return Beta(best, low, high, (peak - likelihood(0)) / len(odd) / math.log(2))
