"""From classifiers' decision values to predictions and scores."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from striate.analysis.trials import Integers
from striate.protocols.geometry import Floats

Codes = NDArray[np.uint8]
"""The class of each trial under each labelling: (labellings, trials)."""


def as_codes(labellings: Integers | Codes) -> Codes:
    return np.ascontiguousarray(labellings, np.uint8)


def winners(decisions: Floats, n_classes: int, pairwise: bool) -> Integers:
    """From (..., classes or pairs of classes, patterns) to each pattern's class: (..., patterns)."""
    stacked = np.ascontiguousarray(np.moveaxis(decisions, -2, 0)).reshape(decisions.shape[-2], -1)
    found = np.empty(stacked.shape[1], np.intp)
    _choose(stacked, pairwise, np.empty((n_classes + 1, len(found))), found)
    return found.reshape(*decisions.shape[:-2], -1)


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _choose(decisions: Floats, pairwise: bool, votes: Floats, found: Integers) -> None:
    """The class with the highest score or the most votes; of equals, the first. `votes` has a spare row."""
    n_classes, n = len(votes) - 1, len(found)
    for label in range(n_classes):
        for i in range(n):
            votes[label, i] = 0.0 if pairwise else decisions[label, i]
    pair = 0
    for first in range(n_classes * pairwise):
        for second in range(first + 1, n_classes):
            for i in range(n):
                votes[first, i] += decisions[pair, i] > 0
            for i in range(n):
                votes[second, i] += decisions[pair, i] <= 0
            pair += 1
    for i in range(n):
        found[i], votes[n_classes, i] = 0, votes[0, i]
    for label in range(1, n_classes):
        for i in range(n):
            found[i] = label if votes[label, i] > votes[n_classes, i] else found[i]
            votes[n_classes, i] = max(votes[label, i], votes[n_classes, i])


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def tally(decisions: Floats, start: int, labels: Codes, pairwise: bool, worth: Floats) -> Floats:
    """What one fold's right answers are worth: (sets, labellings, 2), on single trials and on mean patterns.

    `decisions` is (sets, labellings or 1, classes or pairs, patterns), and `labels` are those of the
    patterns from `start` on. `worth` is (2, classes). The classifiers are linear, so the decision on a
    class's mean pattern is the mean of the decisions on its trials.
    """
    n_sets, n_fits, n_decisions, _ = decisions.shape
    (n_labellings, n), n_classes = labels.shape, worth.shape[1]
    scores, own = np.empty((n_sets, n_labellings, 2)), np.empty((n_decisions, n + n_classes))
    votes, found = np.empty((n_classes + 1, n + n_classes)), np.empty(n + n_classes, np.intp)
    present = np.zeros(n_classes)
    for i in range(n):
        present[labels[0, i]] = 1.0  # labels move only within a run
    for units in range(n_sets):
        for labelling in range(n_labellings):
            fit = labelling if n_fits > 1 else 0
            for row in range(n_decisions):
                for i in range(n):
                    own[row, i] = decisions[units, fit, row, np.uintp(start + i)]
                for label in range(n_classes):
                    own[row, np.uintp(n + label)] = 0.0
            for i in range(n):
                for row in range(n_decisions):
                    own[row, np.uintp(n + labels[labelling, i])] += own[row, i]
            _choose(own, pairwise, votes, found)
            trials = means = 0.0
            for i in range(n):
                trials += worth[0, labels[labelling, i]] * (found[i] == labels[labelling, i])
            for label in range(n_classes):
                means += worth[1, label] * present[label] * (found[n + label] == label)
            scores[units, labelling, 0], scores[units, labelling, 1] = trials, means
    return scores
