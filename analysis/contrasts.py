"""Contrasts of conditions by generalised least squares, with AR(1) noise estimated for each unit.

With D the first difference and L = D'D, noise of autocorrelation rho has the precision
W = (1 - rho)^2 I + rho L, exactly but for the first and last volume. In an orthonormal basis Q of the design
that also diagonalises L, Q'WQ is diagonal for every rho, so each unit gets its own without a loop.
"""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dct

from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_RHOS = np.linspace(-0.9, 0.98, 95)


@dataclass(frozen=True)
class ContrastModel:
    """One run's design, prepared for `fit_contrasts`."""

    basis: Singles
    """Q: (volumes, rank)."""
    rough_basis: Singles
    """LQ"""
    roughness: Floats
    """The diagonal of Q'LQ."""
    weights: Floats
    """The contrasts in that basis: (contrasts, rank)."""
    expected_ratio: Floats
    """E(e'Le) / E(e'e) of the residuals e, at each of `_RHOS`."""

    @property
    def dof(self) -> int:
        return int(self.basis.shape[0] - self.basis.shape[1])


def contrast_model(design: Floats, contrasts: Floats) -> ContrastModel:
    """`design` is (volumes, columns), drift included, and `contrasts` is (contrasts, columns)."""
    left, singular, right = np.linalg.svd(design, full_matrices=False)
    kept = singular > 1e-8 * singular[0]
    steps = np.diff(left[:, kept], axis=0)
    roughness, rotation = np.linalg.eigh(steps.T @ steps)
    basis = left[:, kept] @ rotation
    rough_basis = -np.diff(np.pad(np.diff(basis, axis=0), ((1, 1), (0, 0))), axis=0)

    # Fitting the design makes residuals rougher than the noise. Cosines diagonalise L, so how much is a sum.
    n_volumes = len(design)
    eigenvalues = 2 - 2 * np.cos(np.pi * np.arange(n_volumes) / n_volumes)
    shares = dct(basis, axis=0, norm="ortho") ** 2
    taken = shares.sum(axis=1)
    spectra = 1 / ((1 - _RHOS[:, None]) ** 2 + _RHOS[:, None] * eigenvalues)
    ratio = spectra @ (eigenvalues * (1 - 2 * taken) + shares @ roughness) / (spectra @ (1 - taken))
    weights = contrasts @ right[kept].T / singular[kept] @ rotation
    return ContrastModel(basis.astype(np.float32), rough_basis.astype(np.float32), roughness, weights, ratio)


def fit_contrasts(model: ContrastModel, series: Singles) -> tuple[Floats, Floats]:
    """Each contrast's effect and the variance of that estimate, both (contrasts, units)."""
    plain = model.basis.T @ series
    residuals = series - model.basis @ plain
    steps = np.diff(residuals, axis=0)
    power = np.maximum(np.einsum("tu,tu->u", residuals, residuals, dtype=np.float32), 1e-30).astype(float)
    rough_power = np.einsum("tu,tu->u", steps, steps).astype(float)
    rho = np.interp(-rough_power / power, -model.expected_ratio, _RHOS)

    precision = (1 - rho) ** 2 + rho * model.roughness[:, None]
    pull = rho * (model.rough_basis.T @ residuals)  # Q'We, since Q'e = 0
    left_over = (1 - rho) ** 2 * power + rho * rough_power - (pull**2 / precision).sum(axis=0)
    effect = model.weights @ (plain + pull / precision)
    return effect, model.weights**2 @ (1 / precision) * np.maximum(left_over, 1e-30) / model.dof
