"""Single-trial betas by ordinary least squares: one regressor for each trial, one run at a time."""

from dataclasses import dataclass

import numpy as np

from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats
from striate.protocols.regressors import remove


@dataclass(frozen=True)
class TrialModel:
    """One run's design, prepared for `fit_trials`."""

    basis: Singles
    """Orthonormal columns, those for the nuisance first and then one per trial: (volumes, columns)."""
    to_betas: Singles
    """From the trials' part of that basis to betas: (trials, trials)."""

    @property
    def dof(self) -> int:
        return int(self.basis.shape[0] - self.basis.shape[1])


@dataclass(frozen=True)
class TrialFit:
    betas: Singles
    """(trials, units)"""
    explained: Singles
    """The sum of squares that the trials account for, beyond the nuisance: (units,)."""
    residual: Singles
    """The sum of squares that is left: (units,)."""


def variance_inflation(regressors: Floats, nuisance: Floats) -> Floats:
    """For each trial, how many times the other columns multiply the variance of its beta."""
    own = remove(nuisance, regressors)
    _, singular, right = np.linalg.svd(own / np.linalg.norm(regressors, axis=0), full_matrices=False)
    return np.asarray(((right / np.maximum(singular, 1e-12)[:, None]) ** 2).sum(axis=0))


def trial_model(regressors: Floats, nuisance: Floats) -> TrialModel:
    """`regressors` is (volumes, trials) and of full rank; `nuisance` has orthonormal columns."""
    basis, triangle = np.linalg.qr(remove(nuisance, regressors))
    whole = np.hstack([nuisance, basis])
    return TrialModel(whole.astype(np.float32), np.linalg.inv(triangle).astype(np.float32))


def fit_trials(model: TrialModel, series: Singles) -> TrialFit:
    """Minimise |y - X b - N c|^2 for each column y of `series`, which is (volumes, units)."""
    weights = model.basis.T @ series
    residuals, own = series - model.basis @ weights, weights[-len(model.to_betas) :]
    return TrialFit(
        model.to_betas @ own, np.einsum("ku,ku->u", own, own), np.einsum("tu,tu->u", residuals, residuals)
    )
