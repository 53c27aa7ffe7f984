"""The common lag of the response behind the listed onsets, estimated without condition labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel
from scipy.special import bdtrc, stdtr

from striate.analysis.trials import Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats
from striate.protocols.regressors import remove, trial_regressors

_REACH_S = 12.0
LAGS_S = np.linspace(-_REACH_S, _REACH_S, 97)
PHYSIOLOGICAL_S = 3.0
"""Haemodynamic responses peak within about this much of the double gamma's peak."""
MAX_UNITS = 10_000
_ZERO = len(LAGS_S) // 2
_DISTANT_S = 4.0
_COLLINEAR = 0.9
_MIN_UNITS = 50
_CLEAR = 6
_ALPHA = 0.05
_TILED = 0.97
_STRONG_R = 0.15
_ODD_SHARE = 0.3


class Latency(BaseModel, frozen=True):
    used_s: float
    """Added to every onset."""
    status: Literal["estimated", "given", "unsupported", "unidentifiable", "one run"]
    best_s: float | None = None
    """The lag that fits best, whether or not it was used."""
    p: float | None = None
    """That held-out runs are fitted no better with a lag than without."""
    fit: list[float] = []
    """At each of `LAGS_S`, the share of variance explained in the most responsive units."""
    held_out_r: list[float] = []
    """In each run, the mean correlation with the regressor, for the lag and units that the others chose."""

    @property
    def strong(self) -> bool:
        return bool(self.held_out_r and np.median(self.held_out_r) > _STRONG_R)

    @property
    def odd_runs(self) -> list[int]:
        """The positions of runs that lack a response which is strong in the rest."""
        if not self.strong:
            return []
        return [i for i, r in enumerate(self.held_out_r) if r < _ODD_SHARE * np.median(self.held_out_r)]

    @property
    def suspicious(self) -> bool:
        return (self.status == "estimated" or self.strong) and abs(self.best_s or 0) > PHYSIOLOGICAL_S

    def describe(self) -> str:
        if self.suspicious and not self.used_s:
            return (
                f"The responses fit best with {self.best_s:+g} s added to the onsets, probably a logging "
                "fault, but the runs disagree, so onsets were used as listed. Check them, or give --latency."
            )
        if self.suspicious:
            return (
                f"The listed onsets appear {'at least ' * (abs(self.used_s) == _REACH_S)}"
                f"{abs(self.used_s):g} s {'late' if self.used_s < 0 else 'early'}: "
                "too much for physiology, so probably a logging fault. "
                f"They were shifted by {self.used_s:+g} s; check how they were recorded."
            )
        return {
            "estimated": f"Onsets were shifted by {self.used_s:+g} s, the lag that held-out runs support.",
            "given": f"Onsets were shifted by {self.used_s:+g} s, as asked.",
            "unsupported": "Onsets were used as listed: held-out runs support no other lag.",
            "unidentifiable": "Onsets were used as listed: in this design the lag is not identifiable.",
            "one run": "Onsets were used as listed: a lag cannot be checked with one run.",
        }[self.status]


@dataclass(frozen=True)
class LagProducts:
    """All that the estimate needs of one run, with x the all-trials regressor and y a unit, of length 1."""

    xy: Singles
    """(lags, units)"""
    xx: Floats
    """(lags, lags)"""
    covered: float
    """The share of the run that trials fill."""


def lag_products(
    series: Singles, onset_s: Floats, duration_s: Floats, times_s: Floats, drift: Floats
) -> LagProducts:
    """`series` is (volumes, units) and `drift` an orthonormal basis, (volumes, columns)."""
    # One finely sampled regressor serves every lag.
    fine_s = np.arange(times_s[0] + LAGS_S[0], times_s[-1] + LAGS_S[-1] + 0.125, 0.125)
    fine = sum(
        trial_regressors(onset_s[start : start + 64], duration_s[start : start + 64], fine_s).sum(axis=1)
        for start in range(0, len(onset_s), 64)
    )
    x = remove(drift, np.interp(times_s[:, None] - LAGS_S, fine_s, fine))
    y = remove(drift.astype(np.float32), series)
    lengths = np.sqrt(np.einsum("tu,tu->u", y, y))
    xy = x.T.astype(np.float32) @ y / np.where(lengths > 0, lengths, np.inf)
    in_trial = (onset_s <= times_s[:, None]) & (times_s[:, None] < onset_s + duration_s)
    return LagProducts(xy, x.T @ x, float(in_trial.any(axis=1).mean()))


def estimate_latency(runs: Sequence[LagProducts]) -> Latency:
    """The lag at which the all-trials regressor best fits the units that respond most, positively.

    It is used only if distant lags can be told apart, and if a lag, units and amplitudes chosen without
    each run in turn predict that run better than no lag does.
    """
    xy = np.zeros(runs[0].xy.shape)
    for run in runs:
        xy += run.xy
    xx = np.sum([run.xx for run in runs], axis=0)
    energy = xx.diagonal() + 1e-12
    best, units, _, explained = _best_lag(xy, energy)
    found = Latency(used_s=0, status="one run", best_s=LAGS_S[best], fit=(explained / len(runs)).round(5))
    distant = np.abs(LAGS_S - LAGS_S[best]) >= _DISTANT_S
    aliased = (xx[best] / np.sqrt(energy[best] * energy))[distant].max() > _COLLINEAR
    # A dip that is on time can look like a response in the gaps between trials.
    dips = (np.minimum(xy[:, units], 0) ** 2).mean(axis=1) / energy
    on_time = np.abs(LAGS_S) <= PHYSIOLOGICAL_S
    inverted = not on_time[best] and dips[on_time].max() > _COLLINEAR**2 * explained[best]
    if aliased or inverted or min(run.covered for run in runs) > _TILED:
        return found.model_copy(update={"status": "unidentifiable"})
    if len(runs) < 2:
        return found

    gains, held_out_r = np.empty((len(runs), 2)), []
    for gain, run in zip(gains, runs, strict=True):
        lag, units, amplitudes, _ = _best_lag(xy - run.xy, np.maximum(energy - run.xx.diagonal(), 1e-12))
        held_out_r.append(round(float(run.xy[lag, units].mean() / np.sqrt(run.xx[lag, lag] + 1e-12)), 3))
        for i, at in enumerate((lag, _ZERO)):
            gain[i] = np.sum(amplitudes[at] * (2 * run.xy[at, units] - amplitudes[at] * run.xx[at, at]))
    # Beating a misplaced regressor is not enough: it must also beat predicting no response at all.
    p = max(_p_positive(gains[:, 0] - gains[:, 1]), _p_positive(gains[:, 0]))
    supported = {"status": "estimated", "used_s": found.best_s} if p < _ALPHA else {"status": "unsupported"}
    return found.model_copy(update={"p": p, "held_out_r": held_out_r, **supported})


def _best_lag(xy: Floats, energy: Floats) -> tuple[int, Integers, Floats, Floats]:
    """The best lag's index, the units that chose it, their amplitudes by lag, and mean variance explained."""
    explained = np.maximum(xy, 0) ** 2 / energy[:, None]
    # The very best units lean to early, narrow responses, so take all that stand well clear of the median.
    peaks = explained.max(axis=0)
    units = np.argsort(-peaks)[: max(_MIN_UNITS, np.sum(peaks > _CLEAR * np.median(peaks)))]
    curve = explained[:, units].mean(axis=1)
    return int(curve.argmax()), units, np.maximum(xy[:, units], 0) / energy[:, None], curve


def _p_positive(values: Floats) -> float:
    """One-tailed, by the t test or, since a few mistimed runs would spoil that, by the sign test."""
    by_sign = float(bdtrc(int(np.sum(values > 0)) - 1, len(values), 0.5))
    error = values.std(ddof=1) / np.sqrt(len(values))
    return min(by_sign, float(stdtr(len(values) - 1, -values.mean() / error))) if error else by_sign
