"""Levenberg-Marquardt descent from a first guess to each unit's most probable field.

It minimises dof log(RSS) + (field - mean)' precision (field - mean). The gain has a closed form at every
step.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from striate.analysis.prf.forward import N_PARAMETERS, Runs, Scratch, dot, predict
from striate.analysis.prf.overlaps import Overlaps
from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_MAX_STEPS = 40
_TOLERANCE = 0.04
"""A step that promises less than this is a fifth of a standard error."""
_LEAST_RESIDUAL = 1e-5
"""Of the total, since float32 resolves little less."""


class Prior(NamedTuple):
    """Over the parameters. One whose bounds are equal is fixed."""

    lower: Floats
    upper: Floats
    mean: Floats
    precision: Floats


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def descend(
    table: Overlaps, runs: Runs, prior: Prior, series: Singles, dof: int, fields: Floats, room: Scratch
) -> Floats:
    """Improve `fields` in place for `series`, (units, volumes), less their nuisance. Gives gain and R²."""
    scores, free = np.zeros((len(series), 2)), prior.lower < prior.upper
    # Each holds the curvature and, in its last column, the descent's direction.
    here, there, solved = np.zeros((3, N_PARAMETERS, N_PARAMETERS + 1))
    trial = np.empty(N_PARAMETERS)
    for unit in range(len(series)):
        field, own = fields[unit], series[unit]
        total, cost, damping = float(dot(own, own)), np.inf, 0.01
        for parameter in range(N_PARAMETERS):
            trial[parameter] = field[parameter]
        for _ in range(_MAX_STEPS if total > 0 else 0):
            predict(table, runs, trial, free, room)
            new_cost, gain, r2 = _linearise(room.columns, own, total, dof, trial, free, prior, there)
            if new_cost < cost:
                cost, damping, here, there = new_cost, damping / 4, there, here
                scores[unit, 0], scores[unit, 1] = gain, r2
                for parameter in range(N_PARAMETERS):
                    field[parameter] = trial[parameter]
            elif cost == np.inf:
                break
            else:
                damping = max(8 * damping, 0.05)
            if _step(here, damping, field, prior, solved, trial) < _TOLERANCE:
                break
    return scores


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _linearise(
    columns: Singles,
    series: Singles,
    total: float,
    dof: int,
    field: Floats,
    free: Flags,
    prior: Prior,
    out: Floats,
) -> tuple[float, float, float]:
    """Fill `out` with the normal equations at `field`. Returns its cost, gain and R²."""
    power, match = float(dot(columns[0], columns[0])), float(dot(columns[0], series))
    if not (match > 0 and power > 1e-20):
        return np.inf, 0.0, 0.0
    gain = match / power
    residual = max(total - gain * match, 0.0) + _LEAST_RESIDUAL * total
    cost, weight = dof * math.log(residual), gain * dof / residual
    for i in range(N_PARAMETERS):
        pull = 0.0
        for j in range(N_PARAMETERS):
            out[i, j] = prior.precision[i, j]
            pull += prior.precision[i, j] * (field[j] - prior.mean[j])
        cost += pull * (field[i] - prior.mean[i])
        out[i, N_PARAMETERS] = -pull
        if free[i]:
            # What a slope shares with the prediction is the gain's to fit.
            slope, shared = columns[i + 1], np.float32(dot(columns[i + 1], columns[0]) / power)
            for volume in range(len(slope)):
                slope[volume] -= shared * columns[0, volume]
            out[i, N_PARAMETERS] += weight * dot(slope, series)
            for j in range(i + 1):
                if free[j]:
                    out[j, i] = out[i, j] = out[i, j] + weight * gain * dot(slope, columns[j + 1])
    return cost, gain, gain * match / total


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _step(equations: Floats, damping: float, field: Floats, prior: Prior, work: Floats, out: Floats) -> float:
    """Put the next field to try in `out`, and return the fall in cost that it promises."""
    n = N_PARAMETERS
    for i in range(n):
        for j in range(n + 1):
            work[i, j] = equations[i, j]
        held = field[i] >= prior.upper[i] if equations[i, n] > 0 else field[i] <= prior.lower[i]
        work[i, i] = 1e30 if held or prior.lower[i] == prior.upper[i] else work[i, i] * (1 + damping)
    for i in range(n):  # Gauss-Jordan, since a call of LAPACK would cost more than the prediction
        for other in range(n):
            factor = 0.0 if other == i else work[other, i] / work[i, i]
            for j in range(i, n + 1):
                work[other, j] -= factor * work[i, j]
    promise = 0.0
    for i in range(n):
        change = work[i, n] / work[i, i]
        promise += change * equations[i, n]
        out[i] = min(max(field[i] + change, prior.lower[i]), prior.upper[i])
    return promise
