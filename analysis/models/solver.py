"""Generalised least squares for many units at once: the core that every estimator shares.

Series and regressors are held as cosine coefficients. Stationary noise is then uncorrelated, exactly so for
AR(1) but for the first and last volume, and prewhitening is one weight for each frequency.
Designs are factorised in float64; the data meet them in float32.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct

from striate.analysis.trials import Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats
from striate.protocols.regressors import remove

_RANK_TOLERANCE = 1e-6
_SLOW_RHO = 0.87


def cosines[Real: (np.float32, np.float64)](columns: NDArray[Real]) -> NDArray[Real]:
    """(..., volumes, columns) as (..., frequencies, columns). Sums of squares are kept."""
    return np.asarray(dct(columns, axis=-2, norm="ortho"))


def squares(columns: NDArray[Any]) -> NDArray[Any]:
    """The sum of squares of each column."""
    return np.asarray(np.einsum("tu,tu->u", columns, columns))


def groups(choices: Integers) -> Iterator[tuple[int, Integers]]:
    """Each value that occurs in `choices`, and where."""
    return ((int(value), np.flatnonzero(choices == value)) for value in np.unique(choices))


def noise_spectrum(n_volumes: int, rho: float, slow: float = 0.0) -> Floats:
    """The variance at each frequency of unit noise: AR(1) with `rho`, but for a `slow` share with 0.87."""
    roughness = 2 - 2 * np.cos(np.pi * np.arange(n_volumes) / n_volumes)
    parts = [(1 - own**2) / ((1 - own) ** 2 + own * roughness) for own in (rho, _SLOW_RHO)]
    return np.asarray((1 - slow) * parts[0] + slow * parts[1])


class Whitening:
    """Makes noise of a given spectrum white, and projects out the nuisance, (frequencies, columns)."""

    def __init__(self, nuisance: Floats, spectrum: Floats | None = None) -> None:
        self.weights = np.ones((len(nuisance), 1)) if spectrum is None else spectrum[:, None] ** -0.5
        left, singular, _ = np.linalg.svd(self.weights * nuisance, full_matrices=False)
        kept = singular > _RANK_TOLERANCE * singular[0]
        self.basis = left[:, kept]
        self.dof = len(nuisance) - int(kept.sum())
        self.log_det = 2 * float(np.log(singular[kept]).sum() - np.log(self.weights).sum())
        """The noise's part of the restricted likelihood: log |S| + log |N' inv(S) N|."""

    def __call__[Real: (np.float32, np.float64)](self, columns: NDArray[Real]) -> NDArray[Real]:
        weighted = self.weights.astype(columns.dtype) * columns
        weighted -= (basis := self.basis.astype(columns.dtype)) @ (basis.T @ weighted)
        return weighted


class Solver:
    """One run's regressors X, (..., frequencies, columns), factorised once for every unit and penalty.

    With X whitened, X'X = V diag(values) V'. Leading axes hold alternative designs.
    """

    def __init__(self, regressors: Singles, whitening: Whitening) -> None:
        whitened = whitening(regressors.astype(float))
        values, vectors = np.linalg.eigh(whitened.mT @ whitened)
        self.values, self.vectors = np.maximum(values, 0), vectors.astype(np.float32)
        self.regressors, self.whitening = regressors, whitening

    def project(self, whitened: Singles, design: Any = ...) -> Singles:
        """V'X'y for whitened series y: (..., columns, units)."""
        weighted = self.whitening.weights.astype(np.float32) * whitened
        return np.asarray(self.vectors[design].mT @ (self.regressors[design].mT @ weighted))

    def solve(
        self, whitened: Singles, penalty: Floats | float, prior: Floats | float = 0.0, design: Any = ...
    ) -> "Fit":
        """Minimise |y - X b|^2 + penalty |b - prior|^2, with a penalty and a prior for all units or each."""
        values, vectors = self.values[design][:, None].astype(np.float32), self.vectors[design]
        projected, total = self.project(whitened, design), squares(whitened)
        penalty32, pull = np.asarray(penalty, np.float32), np.asarray(penalty * prior, np.float32)
        inverse = 1 / (values + penalty32)
        rotated = (projected + vectors.sum(axis=0)[:, None] * pull) * inverse
        residual = total - (rotated * (2 * projected - values * rotated)).sum(axis=0)
        # float32 resolves no smaller a share of the total.
        residual = np.maximum(residual, 1e-7 * total)
        dof = self.whitening.dof - (values * inverse * (2 - values * inverse)).sum(axis=0)
        return Fit(vectors @ rotated, total, residual, np.sqrt(residual / np.maximum(dof, 1)))


@dataclass(frozen=True)
class Fit:
    betas: Singles
    """(columns, units)"""
    total: Singles
    """The sum of squares beyond the nuisance: (units,), as are the rest."""
    residual: Singles
    noise_sd: Singles


def variance_inflation(regressors: Floats, nuisance: Floats) -> Floats:
    """For each regressor, how many times the others and the orthonormal `nuisance` multiply its variance."""
    own = remove(nuisance, regressors)
    _, singular, right = np.linalg.svd(own / np.linalg.norm(regressors, axis=0), full_matrices=False)
    return np.asarray(((right / np.maximum(singular, 1e-12)[:, None]) ** 2).sum(axis=0))
