"""Telling the odd image of each class from the others, with a linear support vector machine."""

from collections.abc import Sequence

import numpy as np

from striate.analysis.trials import Integers
from striate.protocols.geometry import Floats
from striate.protocols.tables import MISSING

TESTS = ("trained_classes", "new_classes", "within_category")
type Folds = list[tuple[Integers, Integers]]
"""The classes that train, and those that are tested."""


def class_folds(test: str, categories: Sequence[str]) -> Folds:
    """`categories` has one for each class. A class with nothing to learn from is not tested."""
    classes, named = np.arange(len(categories)), np.asarray(categories)
    if test == "trained_classes":
        return [(classes, classes)]
    teaches = classes[:, None] != classes
    if test == "within_category":
        teaches &= (named[:, None] == named) & (named != MISSING)
    return [(classes[row], classes[[own]]) for own, row in enumerate(teaches) if row.any()]


def odd_accuracy(train: Floats, test: Floats, odd: Integers, folds: Folds) -> Floats:
    """Balanced accuracy, (labellings, classes), NaN for a class that no fold tests.

    `train` holds the inner products of the training patterns, and `test` those of the test patterns (down)
    with them (across). Both are (images, images), in order of class and then member. `odd` is (labellings,
    classes). Products are scaled so that the centred training patterns have a mean squared length of 1,
    whatever the number of units. C is 1, weighted so that the odd images count as much as the rest.
    """
    from striate.analysis.svm import predict_svm  # numba is slow to load

    images = np.arange(len(train)).reshape(odd.shape[1], -1)
    is_odd = odd[..., None] == np.arange(images.shape[1])
    worth = np.where(is_odd, 0.5, 0.5 / (images.shape[1] - 1))
    accuracy = np.full(odd.shape, np.nan)
    for taught, tested in folds:
        rows = images[taught].ravel()
        products = np.vstack([train[rows], test[images[tested].ravel()]])[:, rows]
        products -= products[: len(rows)].mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
        if (spread := products.diagonal().mean()) > 0:
            labels = is_odd[:, taught].reshape(len(odd), -1).astype(np.intp)
            # Few classes allow few labellings.
            _, first, which = np.unique(_keys(labels), return_index=True, return_inverse=True)
            called = predict_svm(products / spread, labels[first], 2)[which]
            right = called.reshape(len(odd), len(tested), -1) == is_odd[:, tested]
            accuracy[:, tested] = (right * worth[:, tested]).sum(axis=-1)
    return accuracy


def _keys(labels: Integers) -> Integers:
    """Each row of zeros and ones as a single value that can be sorted."""
    packed = np.ascontiguousarray(np.packbits(labels, axis=1))
    return packed.view(f"V{packed.shape[1]}")[:, 0]
