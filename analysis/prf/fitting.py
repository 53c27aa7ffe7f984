"""Fields of many units: a grid of candidates, descent from the best, and a test on held-out runs."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyvander2d
from scipy.fft import dct

from striate.analysis.prf.descent import Prior, descend
from striate.analysis.prf.forward import (
    DELAY,
    LOG_EXPONENT,
    LOG_SIGMA,
    LOG_WIDTH,
    N_PARAMETERS,
    Timing,
    X,
    Y,
    join_runs,
    predict_all,
    scratch,
)
from striate.analysis.prf.overlaps import REACH, SIGMA_RANGE, Overlaps, tabulate
from striate.analysis.prf.stimulus import Stimulus
from striate.analysis.volumes import Singles
from striate.protocols.analyses.prf import PrfSettings
from striate.protocols.geometry import Floats
from striate.protocols.regressors import remove

MAX_DELAY_S = 8.0
_WIDTHS = (0.6, 1.5)
_EXPONENTS = (0.1, 1.5)
_GRID = ((0.025, 0.035), (0.05, 0.04), (0.1, 0.06), (0.2, 0.1), (0.4, 0.2))
"""The candidates' sizes and the spacing of their centres, as shares of the frames' longer side."""
_N_GUIDES = 300
_CLEAR = 0.7
"""A guide's correlation is at least this share of the tenth best."""
_FAR_DELAYS_S = (-7.0, -3.5, 3.5, 7.0)
_FAR_RATIO, _FAR_EVIDENCE = 1.25, 15.0
"""What a start at one of those must gain: as a ratio of R², and as a fall in cost."""
_TRIAL_STEP = 0.1
_DELAY_SD_S = 1.0
_COMMON_WIDTH_SD = 0.1
_WIDTH_SD = 0.03
_KEPT_POWER = 0.999


class _Fitter:
    """Fits some of the runs, and has seen no others."""

    def __init__(self, model: "Model", chosen: Sequence[int], sample: Sequence[Singles]) -> None:
        stimulus, self._table, self.chosen = model.stimulus, model.table, chosen
        timings = [model.timings[run] for run in chosen]
        self._runs = join_runs(timings, [stimulus.shares[run] for run in chosen], stimulus.n_steps)
        self._dof = sum(len(own.nuisance) - own.nuisance.shape[1] for own in timings)
        self.prior = _first_prior(stimulus.extent_deg, model.settings)
        self._make_grid(stimulus.extent_deg)
        if model.settings.hrf != "canonical":
            series = self.series(sample)
            if delay_s := self._far_delay(series[:: len(series) // 2000 + 1], timings[0].tr_s):
                self.prior.mean[DELAY] = delay_s
                self._make_grid(stimulus.extent_deg)
            self._learn_hrf(series)
            self._make_grid(stimulus.extent_deg)

    def series(self, cleaned: Sequence[Singles]) -> Singles:
        """(units, volumes)"""
        return np.ascontiguousarray(np.hstack([cleaned[run].T for run in self.chosen]))

    def predict(self, fields: Floats) -> Singles:
        return np.asarray(predict_all(self._table, self._runs, fields, scratch(self._table, self._runs)))

    def fit(self, series: Singles) -> tuple[Floats, Floats, Floats]:
        """Each unit's parameters, gain and R²."""
        return self._descend(series, self._candidates[self._matches(series).argmax(axis=1)], self.prior)

    def _descend(self, series: Singles, fields: Floats, prior: Prior) -> tuple[Floats, Floats, Floats]:
        fields, room = fields.clip(prior.lower, prior.upper), scratch(self._table, self._runs)
        gain, r2 = descend(self._table, self._runs, prior, series, self._dof, fields, room).T
        return fields, gain, r2

    def _matches(self, series: Singles) -> Singles:
        return np.asarray(dct(series, norm="ortho").take(self._frequencies, axis=1) @ self._templates)

    def _best_r(self, series: Singles) -> Singles:
        return np.asarray(self._matches(series).max(axis=1) / np.linalg.norm(series, axis=1).clip(1e-20))

    def _make_grid(self, extent_deg: tuple[float, float]) -> None:
        """Predictions are smooth, so they are matched at the few frequencies that carry them."""
        points = []
        for sigma_deg, step_deg in np.multiply(_GRID, max(extent_deg)):
            x_deg, y_deg = (
                step_deg * np.arange(-(n := side // (2 * step_deg)), n + 1) for side in extent_deg
            )
            points.append(np.reshape(np.meshgrid(x_deg, y_deg, np.log(sigma_deg)), (3, -1)).T)
        fields = np.tile(self.prior.mean, (sum(map(len, points)), 1))
        fields[:, [X, Y, LOG_SIGMA]] = np.vstack(points)
        spectra = dct(self.predict(fields), norm="ortho")
        norms = np.linalg.norm(spectra, axis=1)
        seen = norms >= 1e-3 * norms.max()
        self._candidates, spectra = fields[seen], spectra[seen] / np.maximum(norms[seen, None], 1e-20)
        order = np.argsort(-(power := np.mean(spectra**2, axis=0)))
        self._frequencies = np.sort(order[: np.searchsorted(power[order].cumsum(), _KEPT_POWER) + 1])
        self._templates = np.ascontiguousarray(spectra[:, self._frequencies].T)

    def _far_delay(self, series: Singles, tr_s: float) -> float:
        """Where to start if that is clearly not 0, from which descent reaches only about 4 s."""
        guides = series[np.argsort(-self._best_r(series))[:_N_GUIDES]]
        shifts = [0, *(round(delay_s / tr_s) for delay_s in _FAR_DELAYS_S)]
        r2 = [np.mean(np.sort(self._best_r(np.roll(guides, -own, axis=1)))[-10:] ** 2) for own in shifts]
        best = int(np.argmax(r2))
        evidence = self._dof * np.log(max(1 - r2[0], 1e-6) / max(1 - r2[best], 1e-6))
        return shifts[best] * tr_s if r2[best] > _FAR_RATIO * r2[0] and evidence > _FAR_EVIDENCE else 0.0

    def _learn_hrf(self, series: Singles) -> None:
        """Centre the HRF's prior on the clearest units.

        One unit cannot tell a wide HRF from a large field, so they share a width, and a rate at which it
        grows with the delay. Those are taken from a paraboloid through the joint misfit at nine trials.
        """
        r = self._best_r(series)
        best = np.argsort(-r)[:_N_GUIDES]
        guides = series[best[r[best] >= _CLEAR * r[best[:10]].min()]]
        precision = self.prior.precision.copy()
        precision[LOG_WIDTH, LOG_WIDTH] += _COMMON_WIDTH_SD**-2 / len(guides)
        self.prior = self.prior._replace(precision=precision)
        fields = self.fit(guides)[0]
        delay_s, log_width = np.median(fields[:, DELAY:], axis=0)
        slope = 0.0
        if self.prior.lower[LOG_WIDTH] < self.prior.upper[LOG_WIDTH]:
            trials, misfits = np.mgrid[-1:2, -1:2].reshape(2, -1), []
            for own_width, own_slope in (_TRIAL_STEP * trials.T + [log_width, _TRIAL_STEP]).tolist():
                fields[:, LOG_WIDTH] = own_width + own_slope * (fields[:, DELAY] - delay_s)
                r2 = self._descend(guides, fields, _tied(self.prior, delay_s, own_width, own_slope, 0.005))[2]
                misfits.append(1 - r2)
            joint = np.sum(misfits / np.maximum(np.mean(misfits, axis=0), 1e-6), axis=1)
            fine = np.mgrid[-1:1:41j, -1:1:41j].reshape(2, -1)
            smooth = polyvander2d(fine[0], fine[1], (2, 2)) @ np.linalg.solve(
                polyvander2d(trials[0], trials[1], (2, 2)), joint
            )
            lines = _TRIAL_STEP * fine.T + [log_width, _TRIAL_STEP]
            log_width, slope = lines[
                np.argmin(self._dof * smooth + (lines**2).sum(axis=1) / _COMMON_WIDTH_SD**2)
            ]
            log_width = np.clip(log_width, *np.log(_WIDTHS))
        self.prior = _tied(self.prior, delay_s, log_width, slope, _WIDTH_SD)


def _tied(prior: Prior, delay_s: float, log_width: float, slope: float, sd: float) -> Prior:
    """`prior` with delays about `delay_s`, and log widths within `sd` of a line over them."""
    mean, precision, across = prior.mean.copy(), prior.precision.copy(), np.array([-slope, 1.0]) / sd
    mean[DELAY:] = delay_s, log_width
    precision[DELAY:, DELAY:] = np.diag([_DELAY_SD_S**-2, 0.0]) + np.outer(across, across)
    return prior._replace(mean=mean, precision=precision)


def _first_prior(extent_deg: tuple[float, float], settings: PrfSettings) -> Prior:
    """So wide that it matters only where the data say next to nothing."""
    side_deg, compressive = max(extent_deg), settings.model == "compressive"
    rows = np.zeros((N_PARAMETERS, 4))  # lower, upper, mean, SD
    rows[X] = -REACH * extent_deg[0], REACH * extent_deg[0], 0, side_deg / 2
    rows[Y] = -REACH * extent_deg[1], REACH * extent_deg[1], 0, side_deg / 2
    rows[LOG_SIGMA] = *np.log(np.multiply([*SIGMA_RANGE, 0.03], side_deg)), 1.2
    rows[LOG_EXPONENT] = *np.log([*_EXPONENTS, 0.5] if compressive else [1, 1, 1]), 1.0
    rows[DELAY] = *np.multiply([-1, 1, 0], MAX_DELAY_S * (settings.hrf != "canonical")), 4.0
    rows[LOG_WIDTH] = *np.log([*_WIDTHS, 1] if settings.hrf == "fitted" else [1, 1, 1]), 0.5
    lower, upper, mean, sd = rows.T.copy()
    return Prior(lower, upper, mean, np.diag(sd**-2))


class Model:
    """What units share. `sample` is each run's series at some units, from which to learn the HRF."""

    def __init__(
        self, stimulus: Stimulus, timings: Sequence[Timing], settings: PrfSettings, sample: Sequence[Singles]
    ) -> None:
        self.stimulus, self.timings, self.settings = stimulus, timings, settings
        runs, cleaned = range(len(timings)), self._cleaned(sample)
        self._all = _Fitter(self, runs, cleaned)
        self._halves = [_Fitter(self, runs[half::2], cleaned) for half in range(2 * (len(runs) > 1))]
        self.delay_s, self.width = (
            float(self._all.prior.mean[DELAY]),
            float(np.exp(self._all.prior.mean[LOG_WIDTH])),
        )

    @cached_property
    def table(self) -> Overlaps:
        return tabulate(self.stimulus)

    def _cleaned(self, runs: Sequence[Singles]) -> list[Singles]:
        return [
            remove(own.nuisance.astype(np.float32), run) for own, run in zip(self.timings, runs, strict=True)
        ]

    def fit(self, runs: Sequence[Singles]) -> pd.DataFrame:
        """The columns of prf.tsv for `runs`, each (volumes, units). Threads may call this at once."""
        cleaned = self._cleaned(runs)
        fields, gain, r2 = self._all.fit(series := self._all.series(cleaned))
        x_deg, y_deg, log_sigma, log_exponent, delay_s, log_width = np.where(gain > 0, fields.T, np.nan)
        columns = {
            "x_deg": x_deg,
            "y_deg": y_deg,
            "sigma_deg": np.exp(log_sigma),
            "r2": r2,
            "r2_held_out": self._held_out(cleaned, series),
            "angle_deg": np.degrees(np.arctan2(y_deg, x_deg)),
            "eccentricity_deg": np.hypot(x_deg, y_deg),
            "size_deg": np.exp(log_sigma - log_exponent / 2),
            "exponent": np.exp(log_exponent),
            "gain": gain,
            "delay_s": delay_s,
            "hrf_width": np.exp(log_width),
        }
        return pd.DataFrame(columns)

    def _held_out(self, cleaned: Sequence[Singles], series: Singles) -> Floats:
        """R² of the odd runs as the even ones predict them, and the reverse, together."""
        residual = np.full(len(series), 0.0 if self._halves else np.nan)
        for training, test in zip(self._halves, self._halves[::-1], strict=True):
            fields, gain, _ = training.fit(training.series(cleaned))
            errors = test.series(cleaned) - gain[:, None].astype(np.float32) * test.predict(fields)
            residual += np.einsum("ut,ut->u", errors, errors, dtype=float)
        return np.asarray(1 - residual / np.maximum(np.einsum("ut,ut->u", series, series), 1e-30))

    def traces(self, runs: Sequence[Singles]) -> tuple[Singles, Singles]:
        """The series less their nuisance, and the fits to them: each (units, volumes of all runs)."""
        fields, gain, _ = self._all.fit(series := self._all.series(self._cleaned(runs)))
        return series, gain[:, None].astype(np.float32) * self._all.predict(fields)
