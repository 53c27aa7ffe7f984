"""Distances between patterns, and what the odd image of a class makes of them. NaN marks what is missing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.protocols.geometry import Floats

_SLACK = 1e-9


def ratio(top: Any, bottom: Any) -> Floats:
    """`top / bottom`, and NaN where `bottom` is not positive."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))


def mean_present(values: NDArray[Any], axis: int = 0) -> Floats:
    """The mean of what is not NaN; NaN, with no warning, if nothing is."""
    present = ~np.isnan(values)
    return ratio(values.sum(axis=axis, where=present), present.sum(axis=axis))


def correlation(one: Floats, other: Floats) -> Floats:
    """Pearson's r along the last axis."""
    one, other = (own - own.mean(axis=-1, keepdims=True) for own in (one, other))
    return ratio(np.vecdot(one, other), np.sqrt(np.vecdot(one, one) * np.vecdot(other, other)))


def pearson(patterns: Floats, weights: Floats | None = None) -> Floats:
    """1 - r between all images: (..., images, units) to (..., images, images).

    `weights`, (..., units), say how much each unit counts towards the means, variances and covariances.
    """
    weights = np.ones(patterns.shape[-1], patterns.dtype) if weights is None else weights
    weights = (weights / weights.sum(axis=-1, keepdims=True))[..., None, :]
    centred = patterns - (patterns * weights).sum(axis=-1, keepdims=True)
    covariance = ((centred * weights) @ centred.mT).astype(float)
    sd = np.sqrt(covariance.diagonal(axis1=-2, axis2=-1))
    return 1 - ratio(covariance, sd[..., None] * sd[..., None, :])


def crossnobis(responses: Floats, weights: Floats | None = None) -> Floats:
    """Cross-validated squared distances: (..., runs, images, units) to (..., images, images).

    d(i, j) is the mean, over units and over pairs of different runs a and b that both hold both images, of
    (x[a, i] - x[a, j]) (x[b, i] - x[b, j]). Runs share no noise, so noise adds nothing to it on average,
    however unequal it is between images, and d may be negative. Each pattern's mean over units is removed
    first, as Pearson's r does. `weights` are as for `pearson`.
    """
    weights = np.ones(responses.shape[-1]) if weights is None else weights
    shares = (weights / weights.sum(axis=-1, keepdims=True))[..., None, :]
    shown = ~np.isnan(responses[..., 0])
    centred = np.nan_to_num(responses - responses.mean(axis=-1, keepdims=True))
    batch = np.broadcast_shapes(responses.shape[:-3], weights.shape[:-1])
    total, count = np.zeros((2, *batch, shown.shape[-1], shown.shape[-1]))
    for run in range(1, responses.shape[-3]):
        products = centred[..., :run, :, :] @ (centred[..., run, :, :] * shares).mT[..., None, :, :]
        half = products.diagonal(axis1=-2, axis2=-1)[..., None] - products
        twice = shown[..., :run, :] & shown[..., run, None, :]
        usable = twice[..., None] & twice[..., None, :]
        total += ((half + half.mT) * usable).sum(axis=-3)
        count += usable.sum(axis=-3)
    return ratio(total, count)


def odd_pairs(n_members: int) -> tuple[Floats, Floats]:
    """Weights that average a class's distances from its odd image, and among its other images.

    Each is (which is odd, members, members), and symmetric.
    """
    is_odd, apart = np.eye(n_members, dtype=bool), ~np.eye(n_members, dtype=bool)
    with_odd = is_odd[:, :, None] | is_odd[:, None, :]
    far, near = with_odd & apart, ~with_odd & apart
    return far / far[0].sum(), near / near[0].sum()


def odd_distances(within: Floats) -> tuple[Floats, Floats]:
    """From (..., members, members): the mean distance from each member, and that among the others."""
    far, near = (np.einsum("...ij,oij->...o", within, own) for own in odd_pairs(within.shape[-1]))
    return far, near


def selectivity(far: Any, near: Any) -> Floats:
    """(d_ns - d_ss) / (d_ns + d_ss)"""
    return ratio(far - near, far + near)


def triangle(to_first: Any, to_second: Any, apart: Any) -> Floats:
    """Where two images lie, side by side above an odd one at the origin: (..., 2, x and y).

    NaN if the three distances make no triangle, as can happen: 1 - r is not a metric.
    """
    a, b, c = np.broadcast_arrays(*(np.asarray(own, float) for own in (to_first, to_second, apart)))
    longest = np.maximum(np.maximum(a, b), c)
    closes = 2 * longest <= (a + b + c) * (1 + _SLACK)
    left = np.where(c > 0, ratio(b**2 - a**2 - c**2, 2 * c), 0)
    height = np.sqrt(np.maximum(a**2 - left**2, 0))
    corners = np.stack([np.stack([left, height], -1), np.stack([left + c, height], -1)], -2)
    return np.where(closes[..., None, None], corners, np.nan)
