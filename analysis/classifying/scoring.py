"""Cross-validated accuracy of many sets of units, under the true labels and every permutation."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from striate.analysis.classifying.folds import CHUNK_VALUES, Fold, Mapper, Method, make_folds
from striate.analysis.classifying.labelled import Labelled
from striate.analysis.classifying.tally import as_codes, tally, winners
from striate.analysis.trials import Integers
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

_BATCH_VALUES = 300_000
_MOST_AT_ONCE = 128


@dataclass(frozen=True)
class Scores:
    accuracy: Floats
    """Balanced: (sets of units, labellings, 2), on single trials and on each class's mean test pattern."""
    confusion: Integers
    """Trials under the true labels, summed over the sets of units; true classes down, predicted across."""


def score(
    train: Labelled,
    tests: Sequence[Labelled],
    units: Integers,
    method: Method,
    workers: Executor,
    hold_out: bool = True,
    progress: Callable[[float], None] = lambda share: None,
) -> list[Scores]:
    """Train on `train` and test on each of `tests`, whose classes match by their order.

    A set with only its true labelling keeps it throughout, so permuting only a test set needs no new fits.
    """
    n_classes, folds = len(train.classes), make_folds(train, tests, hold_out)
    method.check(train, int((units >= 0).sum(axis=1).max()))
    for test in tests:
        if len(test.classes) != n_classes:
            raise StriateError(
                f"{n_classes} classes are trained on, but {len(test.classes)} are tested "
                f"({', '.join(test.classes)}). Name as many, in the same order."
            )
    found, worths = [], []
    for test in tests:
        accuracy = np.zeros((len(units), max(len(train.labellings), len(test.labellings)), 2))
        found.append(Scores(accuracy, np.zeros((n_classes, n_classes), np.intp)))
        n_means = (test.counts > 0).sum(axis=0) if hold_out else np.ones(n_classes)
        worths.append(1 / (n_classes * np.array([test.counts.sum(axis=0), n_means], float)))

    # Threads share the labellings of a single set of units, and otherwise the folds and sets.
    outer, inner = (map, workers.map) if len(units) == 1 else (workers.map, map)
    n_trials = sum(map(len, folds[0].rows))
    widest = n_trials if method.classifier == "svm" else min(n_trials, units.shape[1])
    step = max(1, min(_BATCH_VALUES // (n_trials * widest), _MOST_AT_ONCE))
    jobs = [(fold, slice(at, at + step)) for fold in folds for at in range(0, len(units), step)]
    parts = outer(lambda job: _score_fold(job[0], units[job[1]], method, worths, inner), jobs)
    for done, ((_, some), part) in enumerate(zip(jobs, parts, strict=True), start=1):
        for index, own in part.items():
            found[index].accuracy[some] += own.accuracy
            found[index].confusion[...] += own.confusion
        progress(done / len(jobs))
    return found


def _score_fold(
    fold: Fold, units: Integers, method: Method, worths: list[Floats], mapper: Mapper
) -> dict[int, Scores]:
    """By the number of each test set that has trials in this fold."""
    model, n_classes = fold.classifiers(units, method, mapper), len(fold.train.classes)
    trained, *tested = (
        as_codes(own.labellings[:, rows])
        for own, rows in zip([fold.train, *fold.tests], fold.rows, strict=True)
    )
    starts = np.cumsum([0, *(labels.shape[1] for labels in tested)]).tolist()
    present = [index for index, labels in enumerate(tested) if labels.size]
    n_decisions = n_classes * (n_classes - 1) // 2 if model.pairwise else n_classes
    step = max(1, min(_BATCH_VALUES // (len(units) * n_decisions * trained.shape[1]), _MOST_AT_ONCE))
    confusions = {}

    def some(at: int) -> list[Floats]:
        decisions, scores = model.decide(trained[at : at + step], n_classes), []
        for index in present:
            labels, start = tested[index], starts[index]
            if not at:
                guesses = winners(decisions[:, 0, :, start : starts[index + 1]], n_classes, model.pairwise)
                cells = labels[0].astype(np.intp) * n_classes + guesses
                confusions[index] = np.bincount(cells.ravel(), minlength=n_classes**2).reshape(n_classes, -1)
            if len(trained) > 1:
                labels = (
                    labels[at : at + step] if len(labels) > 1 else labels.repeat(decisions.shape[1], axis=0)
                )
            scores.append(tally(decisions, start, labels, model.pairwise, worths[index]))
        return scores

    by_test = zip(present, zip(*mapper(some, range(0, len(trained), step)), strict=True), strict=True)
    return {index: Scores(np.concatenate(parts, axis=1), confusions[index]) for index, parts in by_test}


def pair_weights(train: Labelled, units: Integers, method: Method) -> Floats:
    """On the scaled units, for a pair's first class against its second: (folds, sets, pairs, units).

    A classifier is linear, so a weight is its decision on one unit alone less that on no pattern at all.
    """
    n_classes, n_units = len(train.classes), units.shape[1]
    method.check(train, n_units)
    probes, (first, second) = np.eye(n_units + 1, n_units), np.triu_indices(n_classes, 1)
    step, weights = max(1, CHUNK_VALUES // (n_units + len(train.runs)) ** 2), []
    for fold in make_folds(train.permuted(0), [train]):
        for some in np.split(units, range(step, len(units), step)):
            patterns = fold.scaled(some, method)[:, : len(fold.rows[0])]
            patterns = np.concatenate([patterns, np.broadcast_to(probes, (len(some), *probes.shape))], axis=1)
            model = fold.of_patterns(patterns, some, method)
            own = model.decide(as_codes(train.labellings[:1, fold.rows[0]]), n_classes)[:, 0]
            own = own if model.pairwise else own[:, first] - own[:, second]
            weights.append(own[..., :-1] - own[..., -1:])
    return np.concatenate(weights).reshape(-1, len(units), len(first), n_units)
