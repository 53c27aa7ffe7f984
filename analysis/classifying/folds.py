"""One split into training and test trials, and the classifiers that it makes on sets of units.

Sets of units are (sets, units) arrays of columns of `Labelled.patterns`. Shorter sets are padded with -1.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from striate.analysis.classifying.labelled import Labelled
from striate.analysis.lda import DirectLda, Lda
from striate.analysis.svm import Svm
from striate.analysis.trials import Integers
from striate.protocols.analyses.decoding import Variant
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats
from striate.protocols.study import Classifier

CHUNK_VALUES = 2_000_000
_FEW_LABELLINGS = 4
type Model = Lda | DirectLda | Svm
type Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


@dataclass(frozen=True)
class Method:
    classifier: Classifier
    variant: Variant

    @property
    def plain(self) -> bool:
        return self.classifier == "lda" and self.variant.shrinkage == 0

    @property
    def separate(self) -> bool:
        return self.classifier == "svm" and self.variant.scaling == "separate"

    def scaling(self, train: Labelled) -> str:
        if self.separate:
            return "training and test sets each to -1..1"
        return "SD over trials" if train.noise_sd is None else "noise SD"

    def check(self, train: Labelled, n_units: int) -> None:
        if self.plain and n_units > (most := train.most_plain_units()):
            raise StriateError(
                f"Plain LDA can take {max(most, 0):,} units with these {len(train.runs):,} trials, not "
                f"{n_units:,}. Use fewer units, or leave shrinkage unset."
            )


@dataclass(frozen=True)
class Fold:
    train: Labelled
    tests: Sequence[Labelled]
    run: int | None
    """That is held out; None trains and tests on all."""

    @cached_property
    def rows(self) -> list[Integers]:
        """Of the training set, and then of each test set."""
        tested = [np.flatnonzero((own.runs == self.run) | (self.run is None)) for own in self.tests]
        return [np.flatnonzero(self.train.runs != self.run), *tested]

    def scaled(self, units: Integers, method: Method) -> Floats:
        """(sets, patterns, units) in the order of `rows`, centred and scaled by the training patterns.

        The scale is the unit's residual noise, or else its SD over trials. The first is better, since the
        second shrinks the very units that tell the classes apart.
        """
        parts = [
            own.patterns.take(units.ravel(), axis=1)[rows]
            for own, rows in zip([self.train, *self.tests], self.rows, strict=True)
            if len(rows)
        ]
        values = np.vstack(
            [_to_range(part.astype(float)) for part in parts] if method.separate else parts, dtype=float
        )
        values -= values[: len(parts[0])].mean(axis=0)
        sample = values[: len(parts[0])]
        if self.train.noise_sd is not None:
            sample = self.train.noise_sd[np.unique(self.train.runs[self.rows[0]])[:, None], units.ravel()]
        scale = np.ones(1) if method.separate else np.sqrt(np.einsum("tu,tu->u", sample, sample, dtype=float))
        values *= 1 / np.where((scale > 0) & (units.ravel() >= 0), scale, np.inf)
        return values.reshape(-1, *units.shape).transpose(1, 0, 2)

    def classifiers(self, units: Integers, method: Method, mapper: Mapper = map) -> Model:
        if units.shape[1] < len(self.rows[0]):
            return self.of_patterns(self.scaled(units, method), units, method)

        def products(start: int) -> Floats:
            part = self.scaled(units[:, start : start + step], method)
            return part @ part[:, : len(self.rows[0])].transpose(0, 2, 1)

        step = max(1, CHUNK_VALUES // (len(units) * sum(map(len, self.rows))))
        total = reduce(np.add, mapper(products, range(0, units.shape[1], step)))
        return self._of_products(total, units, method)

    def of_patterns(self, patterns: Floats, units: Integers, method: Method) -> Model:
        """`patterns` begin with the scaled training ones; any may follow."""
        n_train = len(self.rows[0])
        if method.classifier == "lda" and units.shape[1] < n_train:
            shape = n_train, (units >= 0).sum(axis=1), method.variant.shrinkage
            return (
                DirectLda(patterns, *shape, False) if self._few(method) else Lda.of_patterns(patterns, *shape)
            )
        return self._of_products(patterns @ patterns[:, :n_train].transpose(0, 2, 1), units, method)

    def _few(self, method: Method) -> bool:
        return len(self.train.labellings) <= _FEW_LABELLINGS and not method.plain

    def _of_products(self, products: Floats, units: Integers, method: Method) -> Model:
        n_units, totals = (units >= 0).sum(axis=1), np.trace(products, axis1=1, axis2=2)
        if units.shape[1] > 1 and not totals.any():
            raise StriateError(
                "The patterns of the training runs are all the same, so nothing can be learnt."
            )
        if method.classifier == "lda" and self._few(method):
            return DirectLda(products, products.shape[2], n_units, method.variant.shrinkage, True)
        if method.classifier == "lda":
            return Lda.of_products(products, n_units, method.variant.shrinkage)
        if not method.separate:  # C means the same whatever the data's units once the mean variance is 1
            products *= (products.shape[2] * n_units / np.where(totals > 0, totals, 1))[:, None, None]
        return Svm(products)


def make_folds(train: Labelled, tests: Sequence[Labelled], hold_out: bool = True) -> list[Fold]:
    runs = np.unique(np.concatenate([own.runs for own in tests])).tolist() if hold_out else [None]
    return [Fold(train, tests, run) for run in runs]


def _to_range(patterns: Floats) -> Floats:
    low, high = patterns.min(axis=0), patterns.max(axis=0)
    return np.asarray((2 * patterns - low - high) / np.where(high > low, high - low, np.inf))
