"""The linear support vector machine, one class against one, for many labellings of the same patterns.

Each pair's dual problem is solved on inner products that all labellings share.
"""

import numpy as np
from numba import njit

from striate.analysis.classifying.dual import solve
from striate.analysis.classifying.lanes import WIDTH
from striate.analysis.classifying.tally import Codes, as_codes, winners
from striate.analysis.trials import Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

C = 1.0


class Svm:
    """Classifiers on each of several sets of units. C is weighted so that every class has the same total."""

    pairwise = True

    def __init__(self, products: Floats) -> None:
        """Of all patterns, training ones first, with the training ones: (sets, patterns, training)."""
        n_train = products.shape[2]
        self._train = np.ascontiguousarray(products[:, :n_train], np.float32)
        self._test = np.ascontiguousarray(products[:, n_train:].transpose(0, 2, 1))

    def decide(self, labellings: Codes, n_classes: int) -> Floats:
        """(sets, labellings, pairs of classes, test patterns), positive for a pair's first class."""
        n_pairs = n_classes * (n_classes - 1) // 2
        decisions = np.empty((len(self._test), len(labellings), n_pairs, self._test.shape[2]))
        for train, test, out in zip(self._train, self._test, decisions, strict=True):
            _decide(train, test, labellings, n_classes, out)
        return decisions


def predict_svm(products: Floats, labellings: Integers, n_classes: int) -> Integers:
    """Each test pattern's class by vote, under each labelling; arguments as for `predict_lda`."""
    return winners(Svm(products[None]).decide(as_codes(labellings), n_classes)[0], n_classes, Svm.pairwise)


@njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _decide(train: Singles, test: Floats, labellings: Codes, n_classes: int, out: Floats) -> None:
    n_train, n_test = test.shape
    members, counts = np.empty((n_classes, n_train), np.uintp), np.empty(n_classes, np.intp)
    rows, bounds, weights = np.empty(n_train, np.uintp), np.empty(n_train), np.empty(n_train)
    most = n_train + WIDTH
    kernel, work = np.empty(most * most, np.float32), np.empty(5 * most, np.float32)
    for labelling in range(len(labellings)):
        for label in range(n_classes):
            counts[label] = 0
        for trial in range(n_train):
            label = labellings[labelling, trial]
            members[label, counts[label]] = trial
            counts[label] += 1
        pair = 0
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                n = 0
                for label, sign in ((first, 1.0), (second, -1.0)):
                    for i in range(counts[label]):
                        rows[n], bounds[n] = (
                            members[label, i],
                            sign * C * n_train / (n_classes * counts[label]),
                        )
                        n += 1
                width = (n + WIDTH - 1) // WIDTH * WIDTH
                for i in range(n):
                    start, row = np.uintp(i * width), rows[i]
                    for j in range(np.uintp(n)):
                        kernel[start + np.uintp(j)] = train[row, rows[j]]
                    for j in range(n, width):
                        kernel[i * width + j] = 0
                bias = solve(kernel, n, width, bounds, weights, work)
                for trial in range(n_test):
                    out[labelling, pair, trial] = bias
                for i in range(n):
                    weight, row = weights[i], rows[i]
                    if weight:
                        for trial in range(n_test):
                            out[labelling, pair, trial] += weight * test[row, trial]
                pair += 1
