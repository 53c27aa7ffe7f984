"""Means and proportions with 95% intervals, for observations that come in clusters such as participants."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from striate.protocols.geometry import Floats

type Codes = NDArray[np.intp]
UPPER = 0.975
Z = float(ndtri(UPPER))


@dataclass(frozen=True)
class Estimates:
    """One value for each group; NaN where it has too few observations."""

    n: Codes
    value: Floats
    low: Floats
    high: Floats


def cluster_margin(residuals: Floats, groups: Codes, clusters: Codes, n_groups: int) -> Floats:
    """Half the interval of each group's sum, from how its G clusters differ; 0 with one cluster.

    That is `t(G - 1) * sqrt(G / (G - 1) * sum(R ** 2))`, where R is a cluster's summed residual.
    """
    n_clusters = int(clusters.max(initial=0)) + 1
    cells, within = np.unique(groups * n_clusters + clusters, return_inverse=True)
    counts = np.bincount(cells // n_clusters, minlength=n_groups)
    squares = np.bincount(cells // n_clusters, np.bincount(within, residuals) ** 2, n_groups)
    freedom = np.maximum(counts - 1, 1)
    return np.where(counts > 1, stdtrit(freedom, UPPER) * np.sqrt(squares * counts / freedom), 0.0)


def estimate(values: Floats, groups: Codes, clusters: Codes, *, proportion: bool) -> Estimates:
    """Each group's mean of the `values` that are not NaN, all (observations,).

    The interval is Wilson's for a proportion and Student's otherwise. It is widened to the cluster-robust
    one where that is wider, so it then holds for new clusters too.
    """
    n_groups, known = int(groups.max(initial=-1)) + 1, ~np.isnan(values)
    values, groups, clusters = values[known], groups[known], clusters[known]
    n = np.bincount(groups, minlength=n_groups)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.bincount(groups, values, n_groups) / n
        residuals = values - mean[groups]
        margin = cluster_margin(residuals, groups, clusters, n_groups) / n
        if proportion:
            weight = np.fmax(Z**2 / n, np.where(margin > 1e-12, margin**2 / (mean * (1 - mean)), 0))
            centre = (mean + weight / 2) / (1 + weight)
            half = np.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
            return Estimates(n, mean, np.clip(centre - half, 0, mean), np.clip(centre + half, mean, 1))
        error = np.sqrt(np.bincount(groups, residuals**2, n_groups) / (n - 1) / n)
        half = np.maximum(stdtrit(n - 1, UPPER) * error, margin)
    return Estimates(n, mean, mean - half, mean + half)
