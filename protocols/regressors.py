"""The plain response model that design efficiency and the GLM share."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammainc

from striate.protocols.geometry import Floats

HIGH_PASS_HZ = 0.01
_HRF_S = 32.0
_IMPULSE_S = 1e-3


@cache
def step_response() -> tuple[Floats, Floats]:
    """Evenly spaced times from 0, and the response to a stimulus that stays on."""
    times_s = np.linspace(0, _HRF_S, 3201)
    area = gammainc(6, times_s) - gammainc(16, times_s) / 6
    return times_s, area / area[-1]


def trial_regressors(onset_s: Floats, duration_s: Floats, times_s: Floats) -> Floats:
    """Each trial's boxcar convolved with the double-gamma HRF, at `times_s`: (times, trials).

    With H the integral of gamma(6) - gamma(16) / 6, scaled to end at 1, a column is
    H(t - onset) - H(t - onset - duration), so onsets need no grid and a long block levels off at 1.
    A trial of no duration is an impulse with the area of a 1 s trial.
    """
    since_s = times_s[:, None] - onset_s
    width_s = np.where(duration_s > 0, duration_s, _IMPULSE_S)
    response = np.interp(since_s, *step_response()) - np.interp(since_s - width_s, *step_response())
    return np.asarray(response / np.where(duration_s > 0, 1.0, _IMPULSE_S))


def drift_basis(n_volumes: int, tr_s: float, high_pass_hz: float = HIGH_PASS_HZ) -> Floats:
    """Orthonormal columns that span the mean, a linear trend and the cosines up to `high_pass_hz`."""
    position = (np.arange(n_volumes) + 0.5) / n_volumes
    orders = np.arange(int(2 * n_volumes * tr_s * high_pass_hz) + 1)
    return np.linalg.qr(np.column_stack([np.cos(np.pi * np.outer(position, orders)), position]))[0]


def remove[Real: (np.float32, np.float64)](basis: NDArray[Real], columns: NDArray[Real]) -> NDArray[Real]:
    """`columns` less their projection on the orthonormal `basis`."""
    return np.asarray(columns - basis @ (basis.T @ columns))
