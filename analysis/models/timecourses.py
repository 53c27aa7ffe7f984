"""Response time courses that assume no shape: FIR deconvolution and event-related averages."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import idct

from striate.analysis.models.pooled import Bootstrap, Pooled
from striate.analysis.models.runs import Run
from striate.analysis.models.solver import Whitening, cosines
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats
from striate.protocols.ordering import seeded


@dataclass(frozen=True)
class Timecourses:
    """Both are (conditions, lags, units), and NaN where the design does not determine them."""

    response: Floats
    standard_error: Floats


def _tents(run: Run, members: Floats, lags_s: Floats) -> Floats:
    """Regressors whose betas, joined by lines, are each condition's response. Onsets need no grid."""
    since_s, step_s = run.times_s[:, None] - run.onset_s, lags_s[1] - lags_s[0]
    tents = [np.maximum(1 - np.abs(since_s - lag_s) / step_s, 0) @ members for lag_s in lags_s]
    return cosines(np.stack(tents, axis=2).reshape(run.n_volumes, -1))


def fit_fir(runs: list[Run], members: list[Floats], series: list[Singles], lags_s: Floats) -> Timecourses:
    """Overlapping responses pulled apart by least squares, with errors from resampling the runs.

    For each run, `members` is (trials, all conditions) and `series` (frequencies, units). Lags are evenly
    spaced.
    """
    regressors = [_tents(run, own, lags_s) for run, own in zip(runs, members, strict=True)]
    model = Bootstrap(Pooled(regressors, [Whitening(run.high_pass) for run in runs]), seeded("fir"))
    shape = (-1, len(lags_s), series[0].shape[1])
    return Timecourses(
        *(np.where(model.whole.known.T, own, np.nan).reshape(shape) for own in model.fit(series))
    )


def event_averages(
    runs: list[Run], members: list[Floats], series: list[Singles], lags_s: Floats
) -> Timecourses:
    """The mean over trials of the detrended series, less its mean at the lags up to 0. Overlap stays in."""
    n, total, power = np.zeros((3, members[0].shape[1], len(lags_s), series[0].shape[1]))
    for run, member, own in zip(runs, members, series, strict=True):
        values = idct(Whitening(run.detrend)(own), axis=0, norm="ortho")
        at_s = run.onset_s[:, None] + lags_s
        epochs = np.stack([np.interp(at_s, run.times_s, unit, np.nan, np.nan) for unit in values.T], axis=2)
        before = epochs[:, lags_s <= 0]
        with np.errstate(invalid="ignore"):
            epochs -= np.nansum(before, axis=1, keepdims=True) / np.isfinite(before).sum(
                axis=1, keepdims=True
            )
        for sums, term in ((n, np.isfinite(epochs)), (total, epochs), (power, epochs**2)):
            sums += np.tensordot(member.T, np.nan_to_num(term), 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = total / n
        return Timecourses(mean, np.sqrt(np.maximum(power / n - mean**2, 0) / np.where(n > 1, n - 1, np.nan)))
