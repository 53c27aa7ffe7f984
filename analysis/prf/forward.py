"""The series that a receptive field predicts, and its slopes along each parameter.

response(t) = (the frame at t, weighted by a Gaussian of volume 1) ^ exponent
prediction  = response * HRF, where the HRF is the double gamma, delayed and widened about its peak
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from striate.analysis.models.runs import CANONICAL
from striate.analysis.prf.overlaps import Overlaps, look_up
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats
from striate.protocols.regressors import step_response

X, Y, LOG_SIGMA, LOG_EXPONENT, DELAY, LOG_WIDTH = range(N_PARAMETERS := 6)
_PEAK_S = CANONICAL.peak_s
_TIMES_S, _RISE = step_response()
_RATE, _TICK_S, _HRF_S = np.gradient(_RISE, _TIMES_S), float(_TIMES_S[1]), float(_TIMES_S[-1])


@dataclass(frozen=True)
class Timing:
    """One run's."""

    tr_s: float
    start_s: float
    """The time that the first volume's values refer to: 0 or later."""
    nuisance: Floats
    """Orthonormal: (volumes, columns)."""


class Runs(NamedTuple):
    """Runs end to end, in arrays that compiled code can take."""

    starts: Integers
    """Each run's first volume, and last the number of volumes."""
    tr_s: Floats
    start_s: Floats
    n_steps: int
    first_share: Integers
    """With `frames` and `shares`, a compressed-row matrix: (volumes x n_steps, frames)."""
    frames: Integers
    shares: Singles
    nuisance: Singles
    """(columns, volumes), padded with zeros."""


def join_runs(timings: Sequence[Timing], shares: Sequence[sparse.csr_array], n_steps: int) -> Runs:
    joined, most = sparse.vstack(shares, format="csr"), max(own.nuisance.shape[1] for own in timings)
    padded = [np.pad(own.nuisance, ((0, 0), (0, most - own.nuisance.shape[1]))) for own in timings]
    return Runs(
        np.cumsum([0, *map(len, padded)], dtype=np.intp),
        np.array([own.tr_s for own in timings], float),
        np.array([own.start_s for own in timings], float),
        n_steps,
        joined.indptr.astype(np.intp),
        joined.indices.astype(np.intp),
        joined.data.astype(np.float32),
        np.ascontiguousarray(np.vstack(padded).T, np.float32),
    )


class Scratch(NamedTuple):
    by_frame: Singles
    """The response, and its slopes along the field's four parameters: (5, frames)."""
    by_volume: Singles
    """Likewise over time, in one run and between two margins of zeros."""
    taps: Singles
    """The HRF, and its slopes along delay and log width: (3, lags)."""
    columns: Singles
    """The prediction, and its slope along each parameter: (7, volumes)."""


def scratch(table: Overlaps, runs: Runs) -> Scratch:
    """Room for one thread's `predict`, with an HRF of up to twice the usual width."""
    n_taps, n_volumes = int((2 * _HRF_S + runs.start_s.max()) / runs.tr_s.min()) + 8, runs.starts[-1]
    shapes = (5, table.logs.shape[1]), (5, n_volumes + 2 * n_taps), (3, n_taps), (1 + N_PARAMETERS, n_volumes)
    return Scratch(*(np.zeros(shape, np.float32) for shape in shapes))


@njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def predict(table: Overlaps, runs: Runs, field: Floats, wanted: Flags, room: Scratch) -> None:
    """Fill `room.columns` with the prediction and the `wanted` slopes, all less their nuisance."""
    by_frame, by_volume, taps, columns = room
    look_up(table, field[X], field[Y], field[LOG_SIGMA], by_frame)
    exponent, margin = np.float32(math.exp(field[LOG_EXPONENT])), taps.shape[1]
    for frame in range(by_frame.shape[1]):
        log = by_frame[0, frame]
        by_frame[0, frame] = response = math.exp(exponent * log)
        for row in range(1, 4):
            by_frame[row, frame] *= exponent * response
        by_frame[4, frame] = exponent * response * log
    columns[:] = 0
    for run in range(len(runs.tr_s)):
        start, stop = runs.starts[run], runs.starts[run + 1]
        step_s, end = runs.tr_s[run] / runs.n_steps, margin + stop - start
        by_volume[:, end : end + margin] = 0
        for step in range(runs.n_steps):
            _spread(runs, start, stop, step, by_frame, by_volume, margin)
            lag, n_taps = _hrf(field, runs.start_s[run] - step * step_s, runs.tr_s[run], step_s, taps)
            for column in range(len(columns)):
                if column == 0 or wanted[column - 1]:
                    source, kernel = (column, 0) if column <= 4 else (0, column - 4)
                    _convolve(
                        by_volume[source], margin - lag, taps[kernel], n_taps, columns[column, start:stop]
                    )
        for column in range(len(columns)):
            if column == 0 or wanted[column - 1]:
                own = columns[column, start:stop]
                for index in range(len(runs.nuisance)):
                    basis = runs.nuisance[index, start:stop]
                    along = dot(basis, own)
                    for volume in range(len(own)):
                        own[volume] -= along * basis[volume]


@njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def dot(first: Singles, second: Singles) -> np.float32:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _spread(
    runs: Runs, start: int, stop: int, step: int, by_frame: Singles, out: Singles, margin: int
) -> None:
    """What `by_frame` comes to in one `step` of each volume."""
    first_share, frames, shares = runs.first_share, runs.frames, runs.shares
    for volume in range(start, stop):
        a = b = c = d = e = np.float32(0)
        row = np.uintp(volume * runs.n_steps + step)  # unsigned indices spare a test for negative ones
        for at in range(np.uintp(first_share[row]), np.uintp(first_share[row + np.uintp(1)])):
            frame, share = np.uintp(frames[at]), shares[at]
            a += share * by_frame[0, frame]
            b += share * by_frame[1, frame]
            c += share * by_frame[2, frame]
            d += share * by_frame[3, frame]
            e += share * by_frame[4, frame]
        to = np.uintp(margin + volume - start)
        out[0, to], out[1, to], out[2, to], out[3, to], out[4, to] = a, b, c, d, e


@njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _hrf(field: Floats, since_s: float, tr_s: float, step_s: float, taps: Singles) -> tuple[int, int]:
    """Fill `taps` with the response, volume by volume, to a step that began `since_s` before one.

    Returns the first tap's lag in volumes, and the number of taps, which is a multiple of four.
    """
    width = math.exp(field[LOG_WIDTH])
    from_peak_s = since_s - field[DELAY] - _PEAK_S
    lag = math.ceil((-_PEAK_S * width - from_peak_s) / tr_s)
    n_taps = 4 * math.ceil((_HRF_S * width + step_s) / tr_s / 4)
    taps[:, :n_taps] = 0
    for tap in range(n_taps):
        for edge in range(2):
            scaled_s = (from_peak_s + (lag + tap) * tr_s - edge * step_s) / width
            position = min(max((scaled_s + _PEAK_S) / _TICK_S, 0.0), len(_RISE) - 1.001)
            below, sign = int(position), 1 - 2 * edge
            taps[0, tap] += sign * (_RISE[below] + (position - below) * (_RISE[below + 1] - _RISE[below]))
            taps[1, tap] -= sign * _RATE[below] / width
            taps[2, tap] -= sign * _RATE[below] * scaled_s
    return lag, n_taps


@njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _convolve(source: Singles, at: int, taps: Singles, n_taps: int, out: Singles) -> None:
    """Add the sum over j of taps[j] source[at + t - j] to out[t]."""
    for tap in range(0, n_taps, 4):
        own = source[at - tap - 3 :]
        a, b, c, d = taps[tap + 3], taps[tap + 2], taps[tap + 1], taps[tap]
        for t in range(len(out)):
            out[t] += a * own[t] + b * own[t + 1] + c * own[t + 2] + d * own[t + 3]


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def predict_all(table: Overlaps, runs: Runs, fields: Floats, room: Scratch) -> Singles:
    """The predictions of `fields`, (fields, parameters), less their nuisance: (fields, volumes)."""
    predictions, none = np.empty((len(fields), runs.starts[-1]), np.float32), np.zeros(N_PARAMETERS, np.bool_)
    for index in range(len(fields)):
        predict(table, runs, fields[index], none, room)
        for volume in range(predictions.shape[1]):
            predictions[index, volume] = room.columns[0, volume]
    return predictions
