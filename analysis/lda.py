"""Linear discriminant analysis, shrunk or plain, for many labellings of the same patterns at once.

The within-class covariance is W = T - M'PM, with T the total covariance, M the class means and P their
shares of the trials. T needs no labels, so one eigendecomposition serves every labelling. Shrinking W
towards its mean variance adds a ridge g, and with A = T + gI, diagonal in T's eigenvectors,

    M (W + gI)^-1 = (I - M A^-1 M' P)^-1 M A^-1

leaves only a classes x classes system to solve for each labelling.
"""

from typing import Self

import numpy as np
from numba import njit

from striate.analysis.classifying.tally import Codes, as_codes, winners
from striate.analysis.trials import Integers
from striate.protocols.geometry import Floats

_SHRINKAGE = (0.1, 0.99)
_NEGLIGIBLE = 1e-7


def _ridge_ratios(lengths: Floats, squares: Floats, n_units: Integers, shrinkage: float | None) -> Floats:
    """Each set's ridge over the trace of W. Without a `shrinkage`, it is Ledoit and Wolf's for T.

    `lengths` are the training patterns' squared ones, and `squares` is the sum of T's squared entries.
    """
    error = (np.mean(lengths**2, axis=1) - squares) / lengths.shape[1]
    distance = squares - lengths.mean(axis=1) ** 2 / n_units
    share = np.clip(error / np.maximum(distance, 1e-300), *_SHRINKAGE) if shrinkage is None else shrinkage
    return np.asarray(share / (1 - share) / n_units)


class Lda:
    """Classifiers with equal priors on each of several sets of units, whose training patterns have mean 0."""

    pairwise = False

    def __init__(self, components: Floats, n_train: int, n_units: Integers, shrinkage: float | None) -> None:
        """`components` is (sets, patterns, principal components), the training patterns first."""
        train, test = components[:, :n_train], components[:, n_train:]
        self._train = np.ascontiguousarray(train)
        self._variances = np.einsum("stc,stc->sc", train, train) / n_train
        self._test = np.concatenate([test.transpose(0, 2, 1), np.ones((len(test), 1, test.shape[1]))], axis=1)
        lengths, squares = np.einsum("stc,stc->st", train, train), np.sum(self._variances**2, axis=1)
        self._ratios = _ridge_ratios(lengths, squares, n_units, shrinkage)

    @classmethod
    def of_patterns(cls, patterns: Floats, n_train: int, n_units: Integers, shrinkage: float | None) -> Self:
        """From (sets, patterns, units): the quicker way while there are fewer units than trials."""
        train = patterns[:, :n_train]
        values, vectors = np.linalg.eigh(train.transpose(0, 2, 1) @ train)
        vectors *= (values > _NEGLIGIBLE * values[:, -1:])[:, None]
        return cls(patterns @ vectors, n_train, n_units, shrinkage)

    @classmethod
    def of_products(cls, products: Floats, n_units: Integers, shrinkage: float | None) -> Self:
        """From (sets, patterns, training patterns)."""
        n_train = products.shape[2]
        values, vectors = np.linalg.eigh(products[:, :n_train])
        vectors /= np.sqrt(np.where(values > _NEGLIGIBLE * values[:, -1:], values, np.inf))[:, None]
        return cls(products @ vectors, n_train, n_units, shrinkage)

    def decide(self, labellings: Codes, n_classes: int) -> Floats:
        """Each class's discriminant: (sets, labellings, classes, test patterns)."""
        n_sets, n_terms, n_test = self._test.shape
        weights = np.empty((n_sets, len(labellings), n_classes, n_terms))
        _weigh(self._train, self._variances, self._ratios, labellings, weights)
        scores: Floats = weights.reshape(n_sets, -1, n_terms) @ self._test
        return scores.reshape(n_sets, -1, n_classes, n_test)


class DirectLda:
    """The same shrunk classifiers by one linear system for each labelling, which is quicker for a few.

    From inner products G, the weights are X'a with (R G / n + gI) a = E', where E averages the trials of
    each class and R takes those means off.
    """

    pairwise = False

    def __init__(
        self, rows: Floats, n_train: int, n_units: Integers, shrinkage: float | None, dual: bool
    ) -> None:
        """`rows` are the patterns or, if `dual`, their inner products, as for `Lda`."""
        self._train, self._test, self._dual = rows[:, :n_train], rows[:, n_train:], dual
        self._total = (self._train if dual else self._train.transpose(0, 2, 1) @ self._train) / n_train
        lengths = (
            np.einsum("stt->st", self._train) if dual else np.einsum("stu,stu->st", self._train, self._train)
        )
        squares = np.einsum("sij,sij->s", self._total, self._total)
        self._ratios, self._trace = _ridge_ratios(lengths, squares, n_units, shrinkage), lengths.mean(axis=1)

    def decide(self, labellings: Codes, n_classes: int) -> Floats:
        decisions = []
        for labels in labellings:
            members = np.equal.outer(labels, np.arange(n_classes)).astype(float)
            averaging = members / members.sum(axis=0)
            means = averaging.T @ self._train
            by_class = means.transpose(0, 2, 1)
            within = (members / -len(labels) if self._dual else by_class * -members.mean(axis=0)) @ means
            within += self._total
            diagonal = np.einsum("sii->si", within)
            diagonal += (self._ratios * np.maximum(diagonal.sum(axis=1), 1e-9 * self._trace) + 1e-100)[
                :, None
            ]
            weights = np.linalg.solve(within, averaging[None] if self._dual else by_class)
            scores = self._test @ weights - 0.5 * np.einsum("skc,sck->sk", means, weights)[:, None]
            decisions.append(scores.transpose(0, 2, 1))
        return np.ascontiguousarray(np.stack(decisions, axis=1))


def predict_lda(
    products: Floats, labellings: Integers, n_classes: int, n_units: int, shrinkage: float | None = None
) -> Integers:
    """Each test pattern's class under each labelling, with equal priors: (labellings, test patterns).

    `labellings` is (labellings, training patterns). `products` holds the inner products of all patterns,
    training ones first, with the training ones, whose mean is zero.
    """
    model = Lda.of_products(products[None], np.array([n_units]), shrinkage)
    return winners(model.decide(as_codes(labellings), n_classes)[0], n_classes, Lda.pairwise)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _weigh(train: Floats, variances: Floats, ratios: Floats, labellings: Codes, out: Floats) -> None:
    """Fill `out`, (sets, labellings, classes, components + 1), with weights and then the intercept.

    The ridge is the set's ratio times the trace of W. W^-1 is built up from A^-1 by taking off one class's
    term of M'PM at a time (Sherman and Morrison), which needs no pivoting since every step is definite.
    """
    (n_sets, n_train, n), n_classes = train.shape, out.shape[2]
    means, counts, inverse = np.empty((n_classes, n)), np.empty(n_classes), np.empty(n)
    solved, pivot = np.empty((n_classes, n)), np.empty(n)
    for units in range(n_sets):
        total = 0.0
        for c in range(n):
            total += variances[units, c]
        for labelling in range(len(labellings)):
            for label in range(n_classes):
                counts[label] = 0.0
                for c in range(n):
                    means[label, c] = 0.0
            for trial in range(n_train):
                own = labellings[labelling, trial]
                counts[own] += 1
                for c in range(n):
                    means[own, c] += train[units, trial, c]
            within = total
            for label in range(n_classes):
                scale, length = 1 / counts[label], 0.0
                for c in range(n):
                    means[label, c] *= scale
                    length += means[label, c] ** 2
                within -= length * counts[label] / n_train
            ridge = ratios[units] * max(within, 1e-9 * total) + 1e-100
            for c in range(n):
                inverse[c] = 1 / (variances[units, c] + ridge)
            for label in range(n_classes):
                for c in range(n):
                    solved[label, c] = means[label, c] * inverse[c]
            for label in range(n_classes):
                overlap = 0.0
                for c in range(n):
                    pivot[c] = solved[label, c]
                    overlap += pivot[c] * means[label, c]
                gain = 1 / max(n_train / counts[label] - overlap, 1e-12)
                for other in range(n_classes):
                    overlap = 0.0
                    for c in range(n):
                        overlap += pivot[c] * means[other, c]
                    for c in range(n):
                        solved[other, c] += gain * overlap * pivot[c]
            for label in range(n_classes):
                overlap = 0.0
                for c in range(n):
                    out[units, labelling, label, c] = solved[label, c]
                    overlap += solved[label, c] * means[label, c]
                out[units, labelling, label, n] = -0.5 * overlap
