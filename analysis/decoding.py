"""Leave-one-run-out decoding of patterns, with a permutation test."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import BaseModel

from striate.analysis.betas import Betas
from striate.analysis.classifying.points import against_null
from striate.analysis.series import threads
from striate.analysis.trials import Flags
from striate.protocols.analyses.decoding import Variant
from striate.protocols.errors import StriateError
from striate.protocols.settings import validate
from striate.protocols.study import Classifier

if TYPE_CHECKING:
    from striate.analysis.classifying.labelled import Labelled


class Decoding(BaseModel, frozen=True):
    classes: list[str]
    test_classes: list[str] | None = None
    """What was tested, if not the classes that were trained on."""
    accuracy: float
    """The mean over classes of the share of their trials labelled rightly."""
    chance: float
    p: float | None
    """(b + 1) / (n + 1), where b of n permutations did as well; None without permutations."""
    n_trials: int
    n_correct: int
    confusion: list[list[int]]
    """Trials, with true classes down and predicted ones across."""
    mean_pattern_accuracy: float
    """On each class's mean pattern in each held-out run."""
    null_mean: float | None = None
    """Of the permutations: what the design alone gives, which an order rule can move from chance."""
    null_95: float | None
    """The accuracy that 95% of permutations did not exceed."""
    n_runs: int
    n_units: int
    centred_runs: bool
    scaling: str
    warnings: list[str]


def train_and_test(
    data: Betas,
    classes: Sequence[str],
    test_classes: Sequence[str],
    permutations: int,
    seed: int,
    variant: Variant,
    keep: Flags | None = None,
) -> tuple["Labelled", "Labelled"]:
    """Without `test_classes` these are one set. With them, only the training labels are permuted."""
    from striate.analysis.classifying.labelled import label_sets  # numba is slow to load

    if shared := [name for name in test_classes if name in classes or not classes]:
        raise StriateError(f"{shared[0]!r} is both trained on and tested. Name others with --classes.")
    wanted = [classes, test_classes] if test_classes else [classes]
    train, *other = label_sets(data, wanted, permutations, seed, keep=keep, centre_runs=variant.centre_runs)
    return train, other[0].permuted(0) if other else train


def decode_patterns(
    data: Betas,
    classes: Sequence[str] = (),
    *,
    test_classes: Sequence[str] = (),
    classifier: Classifier = "lda",
    permutations: int = 1000,
    seed: int = 0,
    keep: Flags | None = None,
    progress: Callable[[float], None] = lambda share: None,
    **variant: object,
) -> Decoding:
    """Tell `classes` (by default all) apart, among the trials to `keep`, holding out one run at a time.

    `test_classes`, in the same order, are tested in their place. `variant` takes the fields of `Variant`.
    """
    from striate.analysis.classifying.folds import Method
    from striate.analysis.classifying.scoring import score

    method = Method(classifier, validate(Variant, variant, "decode"))
    train, test = train_and_test(data, classes, test_classes, permutations, seed, method.variant, keep)
    with threads() as workers:
        (found,) = score(train, [test], np.arange(len(train.units))[None], method, workers, progress=progress)
    (accuracy, mean_pattern_accuracy), null = found.accuracy[0, 0].round(12), found.accuracy[0, 1:, 0]
    return Decoding(
        classes=train.classes,
        test_classes=test.classes if test_classes else None,
        accuracy=accuracy,
        chance=1 / len(train.classes),
        n_trials=len(test.runs),
        n_correct=found.confusion.trace(),
        confusion=found.confusion.tolist(),
        mean_pattern_accuracy=mean_pattern_accuracy,
        n_runs=len(test.counts),
        n_units=len(train.units),
        centred_runs=train.centred,
        scaling=method.scaling(train),
        warnings=train.warnings,
        **against_null(accuracy, null),
    )
