"""Single-trial betas by empirical Bayes. Nothing here sees a condition label.

In every run, a unit's series is y = N c + X b + e. The nuisance weights c are free, the noise e is AR(1) with
variance s^2, and the trials' betas b scatter about the unit's mean response m with variance r s^2.
Given the response shape behind X, the autocorrelation and the ratio r, and with z = V'X'y and u = V'1 from
the solver, b integrates out and leaves sums over runs that hold all that the data say:

    A = y'y - sum z^2 / (v + 1/r)     B = sum u z / (1 + r v)     C = sum u^2 v / (1 + r v)
    m = B / C     -2 log evidence = dof log(A - B^2 / C) + sum log(1 + r v) + the noise's determinant
"""

from dataclasses import dataclass
from threading import Lock

import numpy as np

from striate.analysis.models.runs import CANONICAL, FAMILY, Run
from striate.analysis.models.solver import Fit, Solver, Whitening, groups, noise_spectrum, squares
from striate.analysis.trials import Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

RHOS = (0.0, 0.2, 0.4, 0.6, 0.8)
_SIGNAL_TO_NOISE = np.array([0.03, 0.08, 0.2, 0.45, 1, 2.2, 5, 12, 40, 200, 3e3, 1e6])
"""The ratios r to try, times a typical regressor's sum of squares. The last is as good as no shrinkage."""
_PEAK_SD_S = 1.0
"""Of the prior, which decides only where the data cannot."""
_CANONICAL = FAMILY.index(CANONICAL)


@dataclass(frozen=True)
class BayesFit:
    runs: list[Fit]
    hrf: Integers
    """Each unit's index into `FAMILY`."""
    rho: Floats


class _Evidence:
    """The evidence for some of the response shapes and every ratio, at one autocorrelation."""

    def __init__(self, regressors: list[Singles], whitenings: list[Whitening], energy: float) -> None:
        self.solvers = [Solver(*run) for run in zip(regressors, whitenings, strict=True)]
        self.ratios = _SIGNAL_TO_NOISE / energy
        self.dof = sum(whitening.dof for whitening in whitenings)
        self.log_det = np.full((len(regressors[0]), len(self.ratios), 1), sum(w.log_det for w in whitenings))
        self.c, self.weights = np.zeros_like(self.log_det), []
        for solver in self.solvers:
            values, ones = solver.values[:, None], solver.vectors.sum(axis=1)[:, None]
            left = 1 / (1 + self.ratios[:, None] * values)
            self.log_det -= np.log(left).sum(axis=2, keepdims=True)
            self.c += (ones**2 * values * left).sum(axis=2, keepdims=True)
            self.weights.append(np.array([self.ratios[:, None] * left, ones * left], np.float32))

    def __call__(self, series: list[Singles]) -> tuple[Floats, Floats]:
        """-2 log evidence and the mean response, both (shapes, ratios, units)."""
        explained, b = np.zeros((2, *self.c.shape[:2], series[0].shape[1]), np.float32)
        total = np.zeros(series[0].shape[1])
        for solver, (to_a, to_b), run in zip(self.solvers, self.weights, series, strict=True):
            projected = solver.project(whitened := solver.whitening(run))
            total += squares(whitened)
            b += to_b @ projected
            explained += to_a @ np.square(projected, out=projected)
        mean = b / self.c
        left = np.maximum(total - explained - mean * b, 1e-6 * total + 1e-30)
        return self.dof * np.log(left) + self.log_det, mean


class Bayes:
    """The model of one participant's runs, whose noise spectra are AR(1) times their `factors`.

    Unless it may `shrink`, the ratio serves only to choose the shape, and betas are by least squares.
    """

    def __init__(self, runs: list[Run], factors: list[Floats], shrink: bool = True) -> None:
        self._shrink, self._lock = shrink, Lock()
        self._regressors = [np.array([run.regressors(hrf) for hrf in FAMILY], np.float32) for run in runs]
        self._whitenings = [
            [
                Whitening(run.detrend, factor * noise_spectrum(run.n_volumes, rho))
                for run, factor in zip(runs, factors, strict=True)
            ]
            for rho in RHOS
        ]
        canonical = [own[_CANONICAL, None] for own in self._regressors]
        self._energies = [
            float(np.median([squares(w(x[0])).mean() for w, x in zip(whitenings, canonical, strict=True)]))
            for whitenings in self._whitenings
        ]
        self._for_noise = [
            _Evidence(canonical, *rho) for rho in zip(self._whitenings, self._energies, strict=True)
        ]
        self._for_shape: dict[int, _Evidence] = {}
        peaks_s = np.array([hrf.peak_s for hrf in FAMILY])
        self._prior = ((peaks_s - CANONICAL.peak_s) / _PEAK_SD_S)[:, None, None] ** 2

    def _shapes(self, rho: int) -> _Evidence:
        with self._lock:
            if rho not in self._for_shape:
                self._for_shape[rho] = _Evidence(self._regressors, self._whitenings[rho], self._energies[rho])
            return self._for_shape[rho]

    def fit(self, series: list[Singles]) -> BayesFit:
        """Each run's series is (frequencies, units).

        The autocorrelation is chosen with the canonical response; then the shape and the ratio together.
        """
        n_units = series[0].shape[1]
        rhos = np.argmin([evidence(series)[0].min(axis=(0, 1)) for evidence in self._for_noise], axis=0)
        shapes = np.empty(n_units, np.intp)
        fits = [
            Fit(np.empty((own.shape[2], n_units), np.float32), *np.empty((3, n_units), np.float32))
            for own in self._regressors
        ]
        for rho, units in groups(rhos):
            evidence, own = self._shapes(rho), [run.take(units, axis=1) for run in series]
            costs, means = evidence(own)
            best = (costs + self._prior).reshape(-1, len(units)).argmin(axis=0)
            shapes[units], ratio = np.divmod(best, len(evidence.ratios))
            mean = means[shapes[units], ratio, np.arange(len(units))]
            penalty = 1 / evidence.ratios[ratio if self._shrink else np.full_like(ratio, -1)]
            by_shape = list(groups(shapes[units]))
            for fit, solver, run in zip(fits, evidence.solvers, own, strict=True):
                whitened = solver.whitening(run)
                for shape, some in by_shape:
                    part = solver.solve(whitened.take(some, axis=1), penalty[some], mean[some], shape)
                    for name, values in vars(part).items():
                        getattr(fit, name)[..., units[some]] = values
        return BayesFit(fits, shapes, np.take(RHOS, rhos))
