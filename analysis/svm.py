"""The linear support vector machine, one class against one, for many labellings of the same patterns.

Each pair's dual problem, max sum(a) - a'Qa / 2 with 0 <= a <= C and y'a = 0, is solved on inner products
that all labellings share, by sequential minimal optimisation with second-order choice of the pair to move.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numba import njit

from striate.analysis.trials import Integers
from striate.protocols.geometry import Floats

C = 1.0
_TOLERANCE = 1e-3
_MAX_STEPS = 10_000_000


def predict_svm(products: Floats, labellings: Integers, n_classes: int) -> Integers:
    """Each test pattern's class by vote, under each labelling; arguments as for `predict_lda`.

    C is weighted so that every class, however rare, has the same total.
    """
    products = np.ascontiguousarray(products)
    parts = np.array_split(np.ascontiguousarray(labellings), min(os.cpu_count() or 1, len(labellings)))
    with ThreadPoolExecutor(len(parts)) as threads:
        return np.concatenate(list(threads.map(lambda part: _vote(products, part, n_classes), parts)))


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _vote(products: Floats, labellings: Integers, n_classes: int) -> Integers:
    n_train = labellings.shape[1]
    n_test = len(products) - n_train
    predictions = np.empty((len(labellings), n_test), np.intp)
    members, counts = np.empty((n_classes, n_train), np.intp), np.empty(n_classes, np.intp)
    rows, work = np.empty(n_train, np.intp), np.empty((5, n_train))
    space, votes = np.empty(n_train * n_train), np.empty((n_test, n_classes), np.intp)
    for labelling in range(len(labellings)):
        counts[:] = 0
        votes[:] = 0
        for trial in range(n_train):
            label = labellings[labelling, trial]
            members[label, counts[label]] = trial
            counts[label] += 1
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                n = counts[first] + counts[second]
                kernel = space[: n * n].reshape(n, n)
                weights, low, high = work[0, :n], work[1, :n], work[2, :n]
                errors, own = work[3, :n], work[4, :n]
                for i in range(n):
                    label, sign = (first, 1.0) if i < counts[first] else (second, -1.0)
                    rows[i] = members[label, i if sign > 0 else i - counts[first]]
                    bound = sign * C * n_train / (n_classes * counts[label])
                    weights[i], low[i], high[i], errors[i] = 0.0, min(bound, 0.0), max(bound, 0.0), sign
                for i in range(n):
                    for j in range(n):
                        kernel[i, j] = products[rows[i], rows[j]]
                    own[i] = kernel[i, i]
                bias = _solve(kernel, own, weights, low, high, errors)
                for trial in range(n_test):
                    decision = bias
                    for i in range(n):
                        decision += weights[i] * products[n_train + trial, rows[i]]
                    votes[trial, first if decision > 0 else second] += 1
        for trial in range(n_test):
            predictions[labelling, trial] = votes[trial].argmax()
    return predictions


@njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _solve(kernel: Floats, own: Floats, weights: Floats, low: Floats, high: Floats, errors: Floats) -> float:
    """Move `weights` (y * a, within `low` and `high`) to the optimum, and return the bias.

    `errors` is y - K weights throughout, and `own` is the kernel's diagonal.
    """
    n = len(weights)
    top = bottom = 0.0
    for _ in range(_MAX_STEPS):
        top, up = -np.inf, 0
        for i in range(n):
            if weights[i] < high[i] and errors[i] > top:
                top, up = errors[i], i
        bottom, down, best_gain, best_curve = np.inf, 0, -1.0, 1.0
        for j in range(n):
            if weights[j] > low[j]:
                bottom, slope = min(bottom, errors[j]), top - errors[j]
                curve = max(own[up] + own[j] - 2 * kernel[up, j], 1e-12)
                if slope > 0 and slope * slope * best_curve > best_gain * curve:
                    down, best_gain, best_curve = j, slope * slope, curve
        if top - bottom < _TOLERANCE:
            break
        room_up, room_down = high[up] - weights[up], weights[down] - low[down]
        step = min((top - errors[down]) / best_curve, room_up, room_down)
        weights[up] = high[up] if step == room_up else weights[up] + step
        weights[down] = low[down] if step == room_down else weights[down] - step
        for i in range(n):
            errors[i] -= step * (kernel[up, i] - kernel[down, i])
    total, n_free = 0.0, 0
    for i in range(n):
        if low[i] < weights[i] < high[i]:
            total, n_free = total + errors[i], n_free + 1
    return total / n_free if n_free else (top + bottom) / 2
