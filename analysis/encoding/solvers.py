"""Regularised linear fits of many units to one set of features.

With centred features X = U sqrt(S) V', ridge and gradient descent both keep a share f(s) of each component:

    fitted = U diag(f) U'y      ridge: f = s / (s + penalty)      t steps of descent: f = 1 - (1 - rate s)^t

So one eigendecomposition, of X'X or XX', whichever is smaller, serves all units, penalties and steps.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

PENALTIES = np.logspace(-2, 4, 13)
"""In units of the features' summed variance."""
STEPS = np.unique(np.logspace(0, 6, 25).round())
RATE = 0.05
"""Of descent, over the largest eigenvalue."""
_NEGLIGIBLE = {"float32": 1e-6, "float64": 1e-9}
"""An eigenvalue below this share of the largest is taken for rounding error."""


@dataclass(frozen=True)
class Fit:
    """Each array ends in an axis of units."""

    coefficients: Singles
    """On the solver's components: (components, units)."""
    mean: Singles
    error: Floats
    """The mean squared error on the training images that were left out to choose `choice`."""
    choice: Floats
    """The penalty, or the number of steps."""


class Components:
    """The principal components of `features`, (images, features)."""

    def __init__(self, features: Singles) -> None:
        self._mean = features.mean(axis=0, dtype=float).astype(np.float32)
        centred = np.subtract(features, self._mean, dtype=np.float32)
        self._wide = centred if centred.shape[1] >= len(centred) else None
        if self._wide is None:
            # U = XV / sqrt(S) is orthonormal only if small eigenvalues are right, which takes doubles.
            doubles = centred.astype(float)
            values, vectors = np.linalg.eigh(doubles.T @ doubles)
        else:
            values, vectors = eigh((centred @ centred.T).T, driver="evd", overwrite_a=True)
        first = np.searchsorted(values, _NEGLIGIBLE[values.dtype.name] * max(values[-1], 1e-20))
        self.values: Floats = values[first:].astype(float)
        self._axes: Singles = (vectors[:, first:] / np.sqrt(self.values)).astype(np.float32)
        self.vectors: Singles = np.ascontiguousarray(vectors[:, first:], np.float32)
        """U: (images, components)."""
        if self._wide is None:
            self.vectors = centred @ self._axes
        else:
            self._axes /= np.sqrt(self.values).astype(np.float32)

    def project(self, features: Singles) -> Singles:
        """The rows that other images would have in `vectors`."""
        centred: Singles = np.subtract(features, self._mean, dtype=np.float32)
        return (centred if self._wide is None else centred @ self._wide.T) @ self._axes

    def weights(self, fit: Fit) -> Singles:
        """On the features: (features, units)."""
        weights = self._axes @ fit.coefficients
        return weights if self._wide is None else self._wide.T @ weights

    def predict(self, fit: Fit, features: Singles) -> Singles:
        """(images, units)."""
        return self.project(features) @ fit.coefficients + fit.mean


class Ridge(Components):
    """Ridge regression with a free intercept, and for each unit the penalty with least leave-one-out error.

    That error is exact: image i's is its residual over 1 - h_i, where h = 1/n + U^2 f.
    """

    def __init__(self, features: Singles) -> None:
        super().__init__(features)
        self.penalties: Floats = PENALTIES * (self.values.sum() / len(features) or 1.0)
        self.kept: Singles = (self.values / (self.values + self.penalties[:, None])).astype(np.float32)
        """f: (penalties, components)."""

    def fit(self, responses: Singles) -> Fit:
        """`responses` is (images, units)."""
        n_images, mean = len(responses), responses.mean(axis=0, dtype=float).astype(np.float32)
        centred = np.subtract(responses, mean, dtype=np.float32)
        along = self.vectors.T @ centred
        left = 1 - 1 / n_images - self.kept.astype(float) @ np.square(self.vectors, dtype=float).T
        scales = (1 / np.maximum(left, 1e-6) ** 2 / n_images).astype(np.float32)
        errors, residuals = np.empty((len(self.kept), len(mean))), np.empty_like(centred)
        for error, kept, scale in zip(errors, self.kept, scales, strict=True):
            np.matmul(self.vectors, kept[:, None] * along, out=residuals)
            residuals -= centred
            error[:] = scale @ np.square(residuals, out=residuals)
        best = errors.argmin(axis=0)
        return Fit(self.kept[best].T * along, mean, errors.min(axis=0), self.penalties[best])

    def evidence(self, along: Singles, total: Floats) -> Floats:
        """The log Bayes factor of the best penalty over no effect, from U'y and the sum of squares of y.

        It is -((n - 1) log(1 - sum f (U'y)^2 / y'y) - sum log(1 - f)) / 2, and needs no residuals.
        """
        left = np.maximum(1 - (self.kept @ np.square(along)) / total.astype(np.float32), 1e-6)
        flexibility = np.log1p(self.values / self.penalties[:, None]).sum(axis=1, keepdims=True)
        evidence: Floats = -((len(self.vectors) - 1) * np.log(left) + flexibility).min(axis=0) / 2
        return evidence


class Descent(Components):
    """Batch gradient descent from zero on the images outside `stopping`, in closed form.

    Each unit stops at that one of `STEPS` at which its error on the `stopping` images is least.
    """

    def __init__(self, features: Singles, stopping: Flags) -> None:
        super().__init__(features[~stopping])
        self._stopping, self._watched = stopping, self.project(features[stopping])
        self.rate = RATE / self.values.max(initial=1e-20)
        self.kept: Singles = (1 - (1 - self.rate * self.values) ** STEPS[:, None]).astype(np.float32)

    def fit(self, responses: Singles) -> Fit:
        """`responses` is (images, units)."""
        mean = responses[~self._stopping].mean(axis=0, dtype=float).astype(np.float32)
        centred = np.subtract(responses, mean, dtype=np.float32)
        along, wanted = self.vectors.T @ centred[~self._stopping], centred[self._stopping]
        errors = np.array([np.square((self._watched * f) @ along - wanted).mean(axis=0) for f in self.kept])
        best = errors.argmin(axis=0)
        return Fit(self.kept[best].T * along, mean, errors.min(axis=0).astype(float), STEPS[best])
