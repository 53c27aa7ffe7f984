"""Which images a model is fitted to, and which it is scored on."""

from dataclasses import dataclass

import numpy as np

from striate.analysis.trials import Flags, Integers
from striate.protocols.errors import StriateError

MIN_TRAINING, MIN_SCORED = 10, 5
_STOPPING_SHARE = 0.2


class TooFewImages(StriateError):
    """The data are sound, but there are not enough of them yet."""


@dataclass(frozen=True)
class Split:
    training: Integers
    scored: Integers
    stopping: Flags
    """Of the training images, those that gradient descent only watches."""


def deal(groups: Integers, n_parts: int, rng: np.random.Generator) -> Integers:
    """For each image, one of `n_parts` of about equal size. A group stays in one part."""
    _, member, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    parts, filled = np.empty(len(sizes), np.intp), np.zeros(n_parts, int)
    for group in np.lexsort((rng.random(len(sizes)), -sizes)):
        parts[group] = filled.argmin()
        filled[parts[group]] += sizes[group]
    return parts[member]


def make_splits(groups: Integers, validation: Flags, n_folds: int, rng: np.random.Generator) -> list[Split]:
    """One split if there are `validation` images; otherwise the folds, and last a fit to all the images.

    Either way the last is the model whose fields and tuning are reported.
    """
    if validation.any():
        held = [validation]
        if validation.sum() < MIN_SCORED or (~validation).sum() < MIN_TRAINING:
            raise TooFewImages(
                f"There are {(~validation).sum()} training and {validation.sum()} validation images; "
                f"a model needs at least {MIN_TRAINING} and {MIN_SCORED}."
            )
    else:
        n_folds = max(2, min(n_folds, len(set(groups)), len(groups) // MIN_SCORED))
        folds = deal(groups, n_folds, rng)
        held = [folds == fold for fold in range(n_folds)]
        if any((~own).sum() < MIN_TRAINING or own.sum() < 2 for own in held):
            raise TooFewImages(
                f"There are {len(groups)} different images, of {len(set(groups))} unrelated sources. "
                f"Every fold of cross-validation needs {MIN_TRAINING} to fit and others to score."
            )
        held.append(validation)
    return [Split(np.flatnonzero(~own), np.flatnonzero(own), _stopping(groups[~own], rng)) for own in held]


def _stopping(groups: Integers, rng: np.random.Generator) -> Flags:
    n_parts = round(1 / _STOPPING_SHARE)
    parts = deal(groups if len(set(groups)) >= n_parts else np.arange(len(groups)), n_parts, rng)
    return np.equal(parts, n_parts - 1)
