"""Leave-one-run-out decoding of patterns, with a permutation test."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from striate.analysis.betas import Betas
from striate.analysis.lda import predict_lda
from striate.analysis.permutations import Relabelling
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Singles
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.geometry import Floats
from striate.protocols.ordering import seeded
from striate.protocols.study import Classifier

MAX_TRIALS = 10_000
MAX_CLASSES = 200
_CHUNK_VALUES = 2_000_000
_BATCH_VALUES = 20_000_000


class Decoding(BaseModel, frozen=True):
    classes: list[str]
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
    null_95: float | None
    """The accuracy that 95% of permutations did not exceed."""
    n_runs: int
    n_units: int
    centred_runs: bool
    scaling: str
    warnings: list[str]


@dataclass(frozen=True)
class Fold:
    train: Integers
    test: Integers
    products: Floats
    """Of the scaled training and test patterns, in that order, with the training ones."""


def decode_patterns(
    data: Betas,
    classes: Sequence[str] = (),
    *,
    classifier: Classifier = "lda",
    permutations: int = 1000,
    seed: int = 0,
    keep: Flags | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Decoding:
    """Tell `classes` (by default all) apart, among the trials to `keep`, holding out one run at a time."""
    names, labels = np.unique(np.asarray(data.trial_type, str), return_inverse=True)
    run_names, runs = np.unique(data.run, return_inverse=True)
    classes = list(dict.fromkeys(classes)) or names.tolist()
    chosen = np.isin(names, classes)[labels] & (True if keep is None else keep)
    _check(classes, names.tolist(), labels[chosen], runs[chosen])
    codes = np.array([classes.index(name) if name in classes else -1 for name in names])
    truth, n_classes = codes[labels[chosen]], len(classes)

    counts = np.zeros((len(run_names), n_classes), int)
    np.add.at(counts, (runs[chosen], truth), 1)
    # Centring a run removes its mean class too, which is harmless only if that is the same in every run.
    centre = bool((counts * counts.sum() == np.outer(counts.sum(axis=1), counts.sum(axis=0))).all())
    patterns, noise_sd = _usable(data, chosen, runs, centre)

    relabelling, rng = Relabelling(data, chosen), seeded("permutations", seed)
    permutations *= relabelling.possible

    null, step = [], max(1, _BATCH_VALUES // len(labels))
    for start in range(0, permutations + 1, step):
        size = min(step, permutations + 1 - start)
        labellings = codes[relabelling.draw(size, rng)]
        if not start:
            labellings[0] = truth
        predicted, mean_hits = np.empty_like(labellings), np.zeros(n_classes)
        for done, fold in enumerate(folds(patterns, runs[chosen], noise_sd), start=1):
            present = np.unique(truth[fold.test])
            members = truth[fold.test] == present[:, None]
            means = (members / members.sum(axis=1, keepdims=True)) @ fold.products[len(fold.train) :]
            products = np.vstack([fold.products, means])
            guesses = _predict(classifier, products, labellings[:, fold.train], n_classes, patterns.shape[1])
            predicted[:, fold.test] = guesses[:, : len(fold.test)]
            mean_hits[present] += guesses[0, len(fold.test) :] == present
            progress((start + size * done / counts.any(axis=1).sum()) / (permutations + 1))
        null.append(((predicted == labellings) / counts.sum(axis=0)[labellings]).sum(axis=1) / n_classes)
        if not start:
            confusion = np.bincount(truth * n_classes + predicted[0], minlength=n_classes**2)
            mean_pattern_accuracy = np.mean(mean_hits / (counts > 0).sum(axis=0))

    accuracy, *others = np.concatenate(null).round(12)  # so that ties count as ties
    return Decoding(
        classes=classes,
        accuracy=accuracy,
        chance=1 / n_classes,
        p=(np.sum(others >= accuracy) + 1) / (permutations + 1) if permutations else None,
        n_trials=len(truth),
        n_correct=confusion[:: n_classes + 1].sum(),
        confusion=confusion.reshape(n_classes, n_classes).tolist(),
        mean_pattern_accuracy=mean_pattern_accuracy,
        null_95=np.quantile(others, 0.95, method="inverted_cdf") if permutations else None,
        n_runs=counts.any(axis=1).sum(),
        n_units=patterns.shape[1],
        centred_runs=centre,
        scaling="SD over trials" if noise_sd is None else "noise SD",
        warnings=relabelling.warnings,
    )


def _check(classes: list[str], names: list[str], labels: Integers, runs: Integers) -> None:
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise StriateError(f"Decoding takes 2 to {MAX_CLASSES} classes, not {len(classes)}. Use --classes.")
    if len(labels) > MAX_TRIALS:
        raise StriateError(f"There are {len(labels):,} trials; the limit is {MAX_TRIALS:,}. Use --classes.")
    for name in classes:
        if name not in names:
            raise StriateError(f"No trial is of the class {name!r}. {suggestion(name, names)}")
        if (n_runs := len(np.unique(runs[labels == names.index(name)]))) < 2:
            raise StriateError(
                f"The class {name!r} occurs in {n_runs} run, and holding a run out takes at least 2. "
                "Add runs, or leave the class out."
            )


def _usable(data: Betas, chosen: Flags, runs: Integers, centre: bool) -> tuple[Singles, Singles | None]:
    """The chosen trials' patterns and the runs' noise, without units that are constant or not finite."""
    patterns = np.asarray(data.betas)[chosen].astype(np.float32, copy=False)
    low, high = patterns.min(axis=0), patterns.max(axis=0)
    if not (units := np.isfinite(low) & np.isfinite(high) & (low < high)).any():
        raise StriateError("Every unit is constant or has a NaN. Leave out the trials that have no betas.")
    if not units.all():
        patterns = patterns[:, units]
    seen: dict[int, object] = {}
    for run in np.unique(runs[chosen]):
        rows, name = runs[chosen] == run, data.run[runs == run][0]
        if (twin := seen.setdefault(hash(patterns[rows].tobytes()), name)) != name:
            raise StriateError(f"Runs {twin} and {name} hold the same betas, so neither can test the other.")
        if centre:
            patterns[rows] -= patterns[rows].mean(axis=0)
    return patterns, None if data.noise_sd is None else data.noise_sd[:, units]


def folds(patterns: Singles, runs: Integers, noise_sd: Singles | None = None) -> Iterator[Fold]:
    """Hold out each run, centring and scaling every unit by what the other runs say of it.

    The scale is the unit's residual noise, `noise_sd[run]`, or else its SD over trials. The first is better,
    since the second shrinks the very units that tell the classes apart. Either way the mean variance is 1.
    """
    step = max(1, _CHUNK_VALUES // len(patterns))
    for run in np.unique(runs):
        train, test = np.flatnonzero(runs != run), np.flatnonzero(runs == run)
        order, products = np.concatenate([train, test]), np.zeros((len(patterns), len(patterns)))
        for start in range(0, patterns.shape[1], step):
            part = patterns[order, start : start + step].astype(float)
            part -= part[: len(train)].mean(axis=0)
            sample = (
                part[: len(train)]
                if noise_sd is None
                else noise_sd[np.unique(runs[train]), start : start + step]
            )
            scale = np.sqrt(np.einsum("tu,tu->u", sample, sample, dtype=float))
            part /= np.where(scale > 0, scale, np.inf)
            products += part @ part.T
        if not (total := products.diagonal()[: len(train)].sum()):
            raise StriateError(
                "The patterns of the training runs are all the same, so nothing can be learnt."
            )
        yield Fold(train, test, products[:, : len(train)] * (len(train) * patterns.shape[1] / total))


def _predict(
    classifier: Classifier, products: Floats, labellings: Integers, n_classes: int, n_units: int
) -> Integers:
    if classifier == "lda":
        return predict_lda(products, labellings, n_classes, n_units)
    from striate.analysis.svm import predict_svm  # numba is slow to load

    return predict_svm(products, labellings, n_classes)
