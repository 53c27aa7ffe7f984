"""The posterior of distances given comparisons, `P(a is judged larger than b) = Phi(D[a] - D[b])`.

Distances come in cells, and cells in groups. A cell's distances are `(mean + own) * natural + deviations`,
with independent normal priors on its group's mean, its own part and each deviation.

Expectation propagation gives posterior means and covariances. The mode and its curvature would not do: with
twenty trials a cell, the natural pair often wins them all, and the posterior is far from symmetric.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from striate.analysis.behaviour.intervals import Codes
from striate.protocols.geometry import Floats

_MOST_STEPS, _TOLERANCE, _STEP = 500, 2e-3, 0.9


@dataclass(frozen=True)
class Posterior:
    distances: Floats
    """(cells, pairs)"""
    covariance: Floats
    """(cells, pairs, pairs)"""
    mean: Floats
    """(groups,), as are the rest."""
    mean_variance: Floats
    log_evidence: Floats


class Comparisons:
    """`cells`, `larger` and `smaller` are (trials,); `natural` (pairs,) is 1 for a pair with that image.

    Each fit starts from the last, so a series of priors costs little more than one.
    """

    def __init__(self, cells: Codes, larger: Codes, smaller: Codes, natural: Floats, n_cells: int) -> None:
        self._natural, self._shape = natural, (n_cells, len(natural), len(natural))
        keys, self._counts = np.unique(
            np.ravel_multi_index((cells, larger, smaller), self._shape), return_counts=True
        )
        self._cells, a, b = np.unravel_index(keys, self._shape)
        self._ends = self._cells * len(natural) + np.array([a, b])
        self._corners = np.array([end * len(natural) + pair for end in self._ends for pair in (a, b)])
        # Each comparison is stood in for by exp(pull * d - precision * d ** 2 / 2), with d = D[a] - D[b].
        self._precision, self._pull = np.full(len(keys), 0.3), np.full(len(keys), 0.5)

    def _gaussian(self, groups: Codes, prior: Floats, mean_sd: float) -> Posterior:
        n_cells, n_pairs, _ = self._shape
        weights = np.outer([1, -1, -1, 1], self._counts * self._precision).ravel()
        told = np.bincount(self._corners.ravel(), weights, math.prod(self._shape)).reshape(self._shape)
        pulls = np.outer([1, -1], self._counts * self._pull).ravel()
        pull = np.bincount(self._ends.ravel(), pulls, n_cells * n_pairs).reshape(n_cells, n_pairs)
        prior_precision = np.linalg.inv(prior)
        within = np.linalg.inv(told + prior_precision)
        alone = np.einsum("cij,cj->ci", within, pull)
        follows = within @ (prior_precision @ self._natural)  # the change of a cell with its group's mean
        mean_precision = mean_sd**-2 + np.bincount(groups, ((told @ self._natural) * follows).sum(axis=1))
        mean = np.bincount(groups, (follows * pull).sum(axis=1)) / mean_precision
        by_cell = (alone * pull).sum(axis=1) + np.linalg.slogdet(within)[1] - np.linalg.slogdet(prior)[1]
        log_mass = (
            np.bincount(groups, by_cell) + mean**2 * mean_precision - np.log(mean_precision * mean_sd**2)
        )
        shared = follows[:, :, None] * (follows / mean_precision[groups, None])[:, None, :]
        distances = alone + follows * mean[groups, None]
        return Posterior(distances, within + shared, mean, 1 / mean_precision, log_mass / 2)

    def posterior(self, groups: Codes, mean_sd: float, own_sd: float, pair_sd: float) -> Posterior:
        """`groups` (cells,) numbers each cell's group from 0."""
        prior = pair_sd**2 * np.eye(len(self._natural)) + own_sd**2 * np.outer(self._natural, self._natural)
        last, step, moved = None, _STEP, math.inf
        for _ in range(_MOST_STEPS):
            fit = self._gaussian(groups, prior, mean_sd)
            mean = np.array([1, -1]) @ fit.distances.ravel()[self._ends]
            variance = np.array([1, -1, -1, 1]) @ fit.covariance.ravel()[self._corners]
            rest_variance = 1 / (1 / variance - self._precision)  # given all other comparisons
            rest_mean = rest_variance * (mean / variance - self._pull)
            z = rest_mean / np.sqrt(1 + rest_variance)
            log_chance = log_ndtr(z)
            if last is not None:
                before, moved = moved, float((np.abs(mean - last) / np.sqrt(variance)).max(initial=0)) / step
                if moved < _TOLERANCE:
                    break
                if moved > before:  # many like comparisons, updated at once, can overshoot
                    step = max(0.8 * step, 0.1)
            last = mean
            ratio = np.exp(-(z**2) / 2 - log_chance) / math.sqrt(2 * math.pi)
            curvature = ratio * (z + ratio) / (1 + rest_variance)
            kept = 1 - curvature * rest_variance
            pull = (ratio / np.sqrt(1 + rest_variance) + rest_mean * curvature) / kept
            self._precision += step * (curvature / kept - self._precision)
            self._pull += step * (pull - self._pull)
        scales = rest_mean**2 / rest_variance - mean**2 / variance + np.log(rest_variance / variance)
        sites = np.bincount(groups[self._cells], self._counts * (log_chance + scales / 2), len(fit.mean))
        return Posterior(fit.distances, fit.covariance, fit.mean, fit.mean_variance, fit.log_evidence + sites)
