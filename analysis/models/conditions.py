"""Condition betas for each run, unshrunk and prewhitened, and contrasts of them.

Each unit's noise is the sum of a fast and a slow AR(1) process. One alone understates the slow noise that
block designs meet, and its tests then reject too often. The spectrum is chosen from the residuals of all runs
together, by Whittle's likelihood against what each design would leave of it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri, stdtr

from striate.analysis.models.pooled import Pooled
from striate.analysis.models.solver import Whitening, groups, noise_spectrum
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_SPECTRA = [(rho, 0.0) for rho in np.arange(-0.6, 0.96, 0.05)] + [
    (rho, slow) for rho in (0, 0.12, 0.24, 0.36, 0.48, 0.6) for slow in (0.05, 0.1, 0.17, 0.26, 0.38, 0.55)
]
"""The AR(1) coefficient, and the share of the variance that is slow noise instead."""


@dataclass(frozen=True)
class ConditionRun:
    regressors: Floats
    """(frequencies, the run's conditions)"""
    nuisance: Floats
    weights: Floats
    """This run's part of each contrast: (contrasts, the run's conditions)."""


@dataclass(frozen=True)
class ConditionFit:
    betas: list[Singles]
    """Of each run: (its conditions, units)."""
    noise_sd: Singles
    """(runs, units)"""
    effect: Floats
    """(contrasts, units)"""
    variance: Floats


class _Residuals:
    """What least squares leaves of each of `_SPECTRA` in one run."""

    def __init__(self, run: ConditionRun) -> None:
        self.whitening = Whitening(np.hstack([run.regressors, run.nuisance]))
        basis = self.whitening.basis
        left = np.maximum(1 - (basis**2).sum(axis=1), 0)
        spectra = [noise_spectrum(len(basis), *shape) for shape in _SPECTRA]
        expected = 1e-9 + np.array(
            [(2 * left - 1) * own + (basis @ (basis.T * own @ basis) * basis).sum(axis=1) for own in spectra]
        ).clip(0)
        self.to_variance = (left / expected / left.sum()).astype(np.float32)
        self.log_det = np.log(expected) @ left[:, None]

    def variances(self, series: Singles) -> Singles:
        """The variance of the noise, were each of the spectra the true one: (spectra, units)."""
        return np.asarray(self.to_variance @ np.square(self.whitening(series)) + np.float32(1e-30))


class Conditions:
    """The model of one participant's runs. Contrasts are summed over runs as fixed effects."""

    def __init__(self, runs: list[ConditionRun]) -> None:
        self._runs, self._residuals = runs, [_Residuals(run) for run in runs]
        self._solutions = cache(self._solve)
        dofs = np.array([own.whitening.dof for own in self._residuals])
        self.dof = dofs @ np.array([run.weights.any(axis=1) for run in runs])
        """Of each contrast."""

    def _solve(self, spectrum: int) -> list[tuple[Singles, Floats]]:
        """For each run, the matrix from series to betas, and its contrasts' variances in unit noise."""
        solutions = []
        for run in self._runs:
            whitening = Whitening(run.nuisance, noise_spectrum(len(run.nuisance), *_SPECTRA[spectrum]))
            model = Pooled([run.regressors], [whitening])
            inverse = np.linalg.pinv(model.grams[0], rtol=1e-12, hermitian=True)
            variances = (run.weights @ inverse * run.weights).sum(axis=1, keepdims=True)
            solutions.append(((inverse @ model.filters[0]).astype(np.float32), variances))
        return solutions

    def fit(self, series: list[Singles]) -> ConditionFit:
        """Each run's series is (frequencies, units)."""
        n_units = series[0].shape[1]
        variances = np.array([own.variances(run) for own, run in zip(self._residuals, series, strict=True)])
        costs = np.zeros(variances.shape[1:])
        for residuals, in_run in zip(self._residuals, variances, strict=True):
            costs += residuals.whitening.dof * np.log(in_run, dtype=float) + residuals.log_det
        noise = variances[:, (chosen := costs.argmin(axis=0)), np.arange(n_units)]
        betas = [np.empty((run.regressors.shape[1], n_units), np.float32) for run in self._runs]
        variance = np.zeros((len(self.dof), n_units))
        for spectrum, units in groups(chosen):
            to_betas, in_unit_noise = zip(*self._solutions(spectrum), strict=True)
            for own, matrix, run in zip(betas, to_betas, series, strict=True):
                own[:, units] = matrix @ run.take(units, axis=1)
            variance[:, units] = np.hstack(in_unit_noise) @ noise[:, units]
        effect = sum(run.weights @ own for run, own in zip(self._runs, betas, strict=True))
        return ConditionFit(betas, np.sqrt(noise), np.asarray(effect), variance)


def significance(t: Floats, dof: int) -> tuple[Floats, Floats]:
    """The z that is as likely as each t, and its two-tailed q (Benjamini and Hochberg) among all of `t`."""
    from scipy.stats import false_discovery_control  # slow to load

    tail = stdtr(dof, -np.abs(t))
    # Where the tail underflows, Wallace's approximation is within a hundredth.
    size = np.where(tail > 0, -ndtri(tail), np.sqrt((dof - 0.5) * np.log1p(t**2 / dof)))
    return np.sign(t) * size, false_discovery_control(2 * tail)
