"""The dual problem of a two-class SVM: max y'w - w'Kw / 2, with sum(w) = 0 and each w from 0 to its bound.

Sequential minimal optimisation (SMO) is quick at first but takes thousands of steps when the classes can
barely be separated, as under most permutations. There an active-set method takes over, and SMO has the last
word: it alone decides that the optimum has been reached.

The kernel's n rows are padded to `width`. So are the five in `work`: the errors y - Kw, the kernel's
diagonal, the places, and bars that rule out the weights that cannot rise, or cannot fall.
"""

import numpy as np
from numba import njit

from striate.analysis.classifying.lanes import (
    WIDTH,
    greatest,
    load,
    spread,
    spread_double,
    store,
    where_above,
)
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_TOLERANCE = 2e-4
"""A fifth of LIBSVM's, so that the two differ by little more than its own error."""
_NEARLY = 0.05
"""SMO that gets this close in its first steps will finish sooner than the active set."""
_MAX_STEPS = 10_000_000
_FAR = 1e30
_compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})


@_compiled  # type: ignore[untyped-decorator]
def solve(kernel: Singles, n: int, width: int, bounds: Floats, weights: Floats, work: Singles) -> float:
    """Set `weights` to the optimum, and return the bias. `bounds` are y times C."""
    for i in range(width):
        sign = 0.0 if i >= n else 1.0 if bounds[i] > 0 else -1.0
        work[i], work[width + i], work[2 * width + i] = sign, kernel[i * width + i] if i < n else 0.0, i
        work[3 * width + i], work[4 * width + i] = _FAR * (sign <= 0), _FAR * (sign >= 0)
    for i in range(n):
        weights[i] = 0.0
    top, gap = _move_pairs(kernel, width, bounds, weights, work, max(n, n * n // 60))
    if _TOLERANCE <= gap < _NEARLY:
        top, gap = _move_pairs(kernel, width, bounds, weights, work, 10 * n)
    if gap >= _TOLERANCE:
        _move_sets(kernel, n, width, bounds, weights, work)
        for i in range(n):
            _place(i, weights[i], width, bounds, weights, work)
        top, gap = _move_pairs(kernel, width, bounds, weights, work, _MAX_STEPS)
    total, n_free = 0.0, 0
    for i in range(n):
        if weights[i] != 0 and weights[i] != bounds[i]:
            total, n_free = total + work[i], n_free + 1
    return total / n_free if n_free else top - gap / 2


@njit(cache=True, nogil=True, inline="always")  # type: ignore[untyped-decorator]
def _place(i: int, weight: float, width: int, bounds: Floats, weights: Floats, work: Singles) -> None:
    """Set a weight. One that rounding has left a hair from a bound is put on it."""
    low, high, hair = min(bounds[i], 0.0), max(bounds[i], 0.0), 1e-13 * abs(bounds[i])
    highest, lowest = weight > high - hair, weight < low + hair
    weights[i] = high if highest else low if lowest else weight
    work[3 * width + i], work[4 * width + i] = _FAR * highest, _FAR * lowest


@_compiled  # type: ignore[untyped-decorator]
def _move_pairs(
    kernel: Singles, width: int, bounds: Floats, weights: Floats, work: Singles, n_steps: int
) -> tuple[float, float]:
    """SMO with a second-order choice of pair. Returns the largest error that can rise, and the gap."""
    own, place, no_rise, no_fall = width, 2 * width, 3 * width, 4 * width
    zero, none, least_curve = spread(0.0), spread(-_FAR), spread(1e-12)
    up = down = 0
    step = 0.0
    while True:
        best, at, moved = none, zero, spread(step)
        for i in range(0, width, WIDTH):
            errors = load(work, i) - moved * (load(kernel, up * width + i) - load(kernel, down * width + i))
            store(work, i, errors)
            errors = errors - load(work, no_rise + i)
            at = where_above(best, errors, at, load(work, place + i))
            best = where_above(best, errors, best, errors)
        top = greatest(best)
        up = int(greatest(where_above(spread(top), best, zero, at)))

        best, at, widest, tops, own_up = none, zero, none, spread(top), spread(work[own + up])
        for i in range(0, width, WIDTH):
            slope, shared = tops - load(work, i) - load(work, no_fall + i), load(kernel, up * width + i)
            curve = (own_up - shared) + (load(work, own + i) - shared)
            widest, rise = where_above(widest, slope, widest, slope), where_above(slope, zero, slope, zero)
            gain = rise * rise / where_above(curve, least_curve, curve, least_curve)
            best, at = where_above(best, gain, best, gain), where_above(best, gain, at, load(work, place + i))
        gap, n_steps = greatest(widest), n_steps - 1
        if gap < _TOLERANCE or n_steps < 0:
            return top, gap
        down = int(greatest(where_above(spread(greatest(best)), best, zero, at)))

        room = min(max(bounds[up], 0.0) - weights[up], weights[down] - min(bounds[down], 0.0))
        bend = max(work[own + up] + work[own + down] - 2 * kernel[up * width + down], 1e-12)
        step = min((top - work[down]) / bend, room)
        _place(up, weights[up] + step, width, bounds, weights, work)
        _place(down, weights[down] - step, width, bounds, weights, work)


@_compiled  # type: ignore[untyped-decorator]
def _move_sets(kernel: Singles, n: int, width: int, bounds: Floats, weights: Floats, work: Singles) -> None:
    """Move the worst weight until its error equals those of a free set, which moves to keep them equal.

    `inverse` is that of the set's kernel, bordered in row 0 by the constraint sum(w) = 0. A weight joins when
    its error gets there, and leaves when it meets a bound. A weight that the set already spans has no
    curvature and always meets a bound, so the matrix stays regular.
    """
    side = width + WIDTH
    inverse, free = np.zeros((side, side)), np.zeros(side, np.uint32)
    rates, shifts, pivot = np.zeros(side), np.zeros(side), np.zeros(side)
    outside = np.ones(width, np.float32)
    for i in range(n):
        if weights[i] != 0 and weights[i] != bounds[i]:
            free[1] = i
    size, outside[free[1]] = 2, 0
    inverse[0, 0], inverse[0, 1], inverse[1, 0], inverse[1, 1] = -work[width + free[1]], 1, 1, 0
    for _ in range(10 * n):
        zero, bias = spread(0.0), spread(work[free[1]])
        best = at = zero
        for i in range(0, width, WIDTH):
            excess = load(work, i) - bias
            rise, fall = excess - load(work, 3 * width + i), zero - excess - load(work, 4 * width + i)
            fault = where_above(rise, fall, rise, fall) * load(outside, i)
            at = where_above(best, fault, at, load(work, 2 * width + i))
            best = where_above(best, fault, best, fault)
        if greatest(best) < _TOLERANCE / 4:
            return
        new = int(greatest(where_above(spread(greatest(best)), best, zero, at)))
        left, before = np.float64(work[new] - work[free[1]]), weights[new]
        sign = 1.0 if left > 0 else -1.0

        pivot[0] = 1.0
        for k in range(1, size):
            pivot[k] = kernel[new * width + free[k]]
        for k in range(0, size, WIDTH):
            total = spread_double(0.0)
            for m in range(size):
                total = total - spread_double(pivot[m]) * load(inverse, m * side + k)
            store(rates, k, total)
            store(shifts, k, spread_double(0.0))
        curve = np.float64(work[width + new])
        for k in range(size):
            curve += rates[k] * pivot[k]
        joins = False
        while True:
            reach = abs(left) / max(curve, 1e-6 * work[width + new] + 1e-30)
            room = max(sign * bounds[new], 0.0) - sign * weights[new]
            step, blocker = min(reach, room), 0
            for k in range(1, size):
                rate, own = sign * rates[k], free[k]
                space = (
                    max(bounds[own], 0.0) - weights[own] if rate > 0 else weights[own] - min(bounds[own], 0.0)
                )
                if space < step * abs(rate):
                    step, blocker = max(space, 0.0) / abs(rate), k
            for k in range(1, size):
                shifts[k] += sign * step * rates[k]
                weights[free[k]] += sign * step * rates[k]
            weights[new] += sign * step
            left -= sign * step * curve
            if not blocker:
                joins = reach < room
                break
            gone = free[blocker]
            _shift(kernel, width, gone, shifts[blocker], work)
            _place(gone, weights[gone], width, bounds, weights, work)
            outside[gone] = 1
            if size == 2:
                free[1], outside[new], shifts[1], inverse[0, 0] = new, 0, 0.0, -work[width + new]
                inverse[0, 1], inverse[1, 0], inverse[1, 1] = 1, 1, 0
                break
            size -= 1
            own, ratio = inverse[blocker, blocker], rates[blocker] / inverse[blocker, blocker]
            curve += ratio * rates[blocker]
            for k in range(size + 1):
                pivot[k] = inverse[blocker, k]
                rates[k] -= ratio * pivot[k]
                inverse[blocker, k] = inverse[size, k]
            for k in range(size):
                inverse[k, blocker] = inverse[k, size]
            pivot[blocker], rates[blocker], shifts[blocker] = pivot[size], rates[size], shifts[size]
            free[blocker] = free[size]
            _add_outer(inverse, pivot, -1 / own, size)
        _shift(kernel, width, new, weights[new] - before, work)
        _place(new, weights[new], width, bounds, weights, work)
        for i in range(0, width, WIDTH):
            change = zero
            for k in range(1, size):
                change = change + spread(shifts[k]) * load(kernel, free[k] * width + i)
            store(work, i, load(work, i) - change)
        if joins:
            for k in range(size + 1):
                inverse[size, k] = inverse[k, size] = 0.0
            rates[size], free[size], outside[new] = 1.0, new, 0
            size += 1
            _add_outer(inverse, rates, 1 / max(curve, 1e-6 * work[width + new] + 1e-30), size)


@njit(cache=True, nogil=True, inline="always")  # type: ignore[untyped-decorator]
def _shift(kernel: Singles, width: int, row: int, change: float, work: Singles) -> None:
    """Let the errors follow a change of one weight."""
    for i in range(0, width, WIDTH):
        store(work, i, load(work, i) - spread(change) * load(kernel, row * width + i))


@njit(cache=True, nogil=True, inline="always")  # type: ignore[untyped-decorator]
def _add_outer(matrix: Floats, vector: Floats, factor: float, size: int) -> None:
    for row in range(size):
        scale, start = spread_double(factor * vector[row]), row * len(vector)
        for column in range(0, size, WIDTH):
            store(matrix, start + column, load(matrix, start + column) + scale * load(vector, column))
