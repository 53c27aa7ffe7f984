"""How alike two dissimilarity matrices are. Each is its upper triangle, in the order of `np.triu_indices`."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from striate.analysis.neural.pls import inner_products
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

MEASURES = ("pearson", "spearman")


@dataclass(frozen=True)
class Correlations:
    """Each is (`MEASURES`, candidates, references), with a first axis of resamples for `resampled`."""

    observed: Floats
    resampled: Floats


def n_images(n_pairs: int) -> int:
    return (1 + math.isqrt(1 + 8 * n_pairs)) // 2


def pearson_distances(features: Singles) -> Floats:
    """1 - r between each pair of rows of (images, features); NaN for a row that is constant."""
    products = inner_products(features, axis=1)
    lengths = np.where(np.ptp(features, axis=1) > 0, np.sqrt(np.diag(products)), np.nan)
    distances: Floats = 1 - (products / lengths / lengths[:, None])[np.triu_indices(len(features), 1)]
    return distances


def _standardised(values: Floats, weights: Floats) -> Floats:
    """Rows whose inner products are their weighted correlations."""
    scaled = (values - (values @ weights / weights.sum())[:, None]) * np.sqrt(weights)
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    unit: Floats = scaled / np.where(lengths > 0, lengths, np.nan)
    return unit


def correlate(
    candidates: Floats,
    references: Floats,
    n_resamples: int,
    rng: np.random.Generator,
    progress: Callable[[float], None] = lambda share: None,
) -> Correlations:
    """Correlate each of `candidates` with each of `references`, also with the images drawn with replacement.

    A draw that holds images i and j c_i and c_j times holds their pair c_i c_j times; an image is never
    paired with its own copy. So a draw only weights the pairs, and one sort serves the ranks of all draws.
    """
    both, n = np.vstack([candidates, references]), n_images(candidates.shape[1])
    first, second = np.triu_indices(n, 1)
    levels = rankdata(both, "dense", axis=1).astype(np.intp) - 1

    def weighted(counts: Floats) -> Floats:
        weights, ranks = counts[first] * counts[second], np.empty_like(both)
        for row, level in zip(ranks, levels, strict=True):
            tied = np.bincount(level, weights)
            row[:] = (tied.cumsum() - tied / 2)[level]
        units = [_standardised(own, weights) for own in (both, ranks)]
        return np.array([own[: len(candidates)] @ own[len(candidates) :].T for own in units])

    resampled = []
    for done in range(n_resamples):
        resampled.append(weighted(np.bincount(rng.integers(n, size=n), minlength=n).astype(float)))
        progress((done + 1) / n_resamples)
    return Correlations(weighted(np.ones(n)), np.array(resampled))


def noise_ceiling(subjects: Floats) -> Floats:
    """(`MEASURES`, 2): bounds on the mean correlation with single subjects that the true matrix would have.

    Each subject is correlated with the mean of the others, for the lower, and of all, for the upper.
    """
    bounds, even = [], np.ones(subjects.shape[1])
    for prepare in (np.asarray, lambda rows: rankdata(rows, axis=1)):
        own = _standardised(prepare(subjects), even)
        total = own.sum(axis=0, keepdims=True)
        bounds.append(
            [(own * _standardised(prepare(rest), even)).sum(axis=1).mean() for rest in (total - own, total)]
        )
    return np.array(bounds)
