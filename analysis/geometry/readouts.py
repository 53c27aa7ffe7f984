"""Weights on units that make the odd image of a class stand out, scored on data that they have not seen."""

import numpy as np

from striate.analysis.geometry.distances import (
    crossnobis,
    mean_present,
    odd_distances,
    odd_pairs,
    pearson,
    ratio,
)
from striate.analysis.geometry.splits import Split
from striate.analysis.trials import Integers
from striate.protocols.geometry import Floats

_STEP = 0.5
_MOMENTUM = 0.6
_TOLERANCE = 0.005
_MAX_STEPS = 100
_BATCH_VALUES = 200_000
_STEEPEST = 2.0
_LEAST_WEIGHT = 1e-4
_TINY = 1e-12


def fit_weights(patterns: Floats, odd: Integers, share: Floats, penalty: float) -> Floats:
    """Maximise sum(share x selectivity) - penalty / 2 x mean((w - 1)^2), with w >= 0 and mean(w) = 1.

    Selectivity is that of Pearson distances weighted by w. With no penalty, three units would give any class
    a selectivity of 1. The search is projected gradient ascent from equal weights, for many problems at once.

    `patterns` is (sets, classes, members, units). `odd`, the member that is to stand out, and `share`, how
    much the class counts, are (sets, classes, problems). Returns (sets, problems, units).
    """
    n_sets, n_classes, n_members, n_units = patterns.shape
    patterns = patterns - patterns.mean(axis=-1, keepdims=True)
    singles = patterns.reshape(n_sets, -1, n_units)
    doubles = (patterns[:, :, :, None] * patterns[:, :, None]).reshape(n_sets, -1, n_units)
    # Problems lie along the last axis, since numpy is slow over short ones.
    to_far, to_near = (np.moveaxis(own[odd], 2, -1).copy() for own in odd_pairs(n_members))
    weights, own = np.ones((n_sets, n_units, odd.shape[-1])), np.arange(n_members)
    move = np.zeros_like(weights)
    for _ in range(_MAX_STEPS):
        mean = (singles @ weights / n_units).reshape(n_sets, n_classes, n_members, 1, -1)
        covariance = (doubles @ weights / n_units).reshape(to_far.shape) - mean * mean.swapaxes(2, 3)
        variance = np.maximum(covariance[:, :, own, own], _TINY)
        scale = 1 / np.sqrt(variance[:, :, None] * variance[:, :, :, None])
        r = covariance * scale
        far, near = (1 - (pairs * r).sum(axis=(2, 3), keepdims=True) for pairs in (to_far, to_near))
        gain = 2 * share[:, :, None, None] / np.maximum(far + near, _TINY) ** 2
        by_r = gain * far * to_near - gain * near * to_far
        by_covariance = by_r * scale
        by_covariance[:, :, own, own] = -(by_r * r).sum(axis=3) / variance
        by_mean = -2 * (by_covariance * mean).sum(axis=2)
        slope = doubles.mT @ by_covariance.reshape(*doubles.shape[:2], -1)
        slope += singles.mT @ by_mean.reshape(*singles.shape[:2], -1) - penalty * weights
        slope -= (slope * weights).mean(axis=1, keepdims=True)  # the part that only rescales them
        # With few units a variance can near 0, where the slope has no bound.
        slope /= np.maximum(1, np.sqrt(np.square(slope).mean(axis=1, keepdims=True)) / _STEEPEST)
        moved = np.maximum(weights + _STEP / (1 + penalty) * slope + _MOMENTUM * move, _LEAST_WEIGHT)
        moved /= moved.mean(axis=1, keepdims=True)
        move, weights = moved - weights, moved
        if np.square(move).mean(axis=1).max() < _TOLERANCE**2:
            break
    return weights.mT


def general_weights(patterns: Floats, odd: Integers, penalty: float) -> Floats:
    """For each class, the weights that suit all the others: (labellings, classes, units).

    `patterns` is (classes, members, units), and `odd` (labellings, classes).
    """
    n_classes, n_members, n_units = patterns.shape
    others = (1 - np.eye(n_classes)) / (n_classes - 1)
    each_odd, each_share = np.repeat(odd, n_classes, axis=0).T, np.tile(others, len(odd))
    step = max(1, _BATCH_VALUES // (n_classes * n_members**2 + n_units))
    parts = [
        fit_weights(
            patterns[None], each_odd[None, :, at : at + step], each_share[None, :, at : at + step], penalty
        )
        for at in range(0, each_odd.shape[1], step)
    ]
    return np.concatenate(parts, axis=1).reshape(len(odd), n_classes, n_units)


def specific_weights(patterns: Floats, penalty: float) -> Floats:
    """For each class, the weights that suit it alone, with each member odd: (members, classes, units)."""
    n_classes, n_members, _ = patterns.shape
    odd = np.tile(np.arange(n_members), (n_classes, 1, 1))
    return fit_weights(patterns[:, None], odd, np.ones(odd.shape), penalty).swapaxes(0, 1)


def score_weights(split: Split, members: Integers, weights: Floats, odd: Integers) -> Floats:
    """On the test side: selectivity, and cross-validated d_ns - d_ss. Returns (2, labellings, classes).

    Each class is divided by the mean d_ns + d_ss of all, since a mean of noisy ratios would lie above 0.
    """
    by_class = (split.test / split.noise_sd)[:, members].swapaxes(0, 1)
    plain, crossed = pearson(split.test_mean[members], weights), crossnobis(by_class, weights)
    both = np.array([odd_distances(plain), odd_distances(crossed)])
    (far, near), (cv_far, cv_near) = np.take_along_axis(both, odd[None, None, :, :, None], axis=-1)[..., 0]
    return np.stack([ratio(far - near, mean_present(far + near, axis=1)[:, None]), cv_far - cv_near])
