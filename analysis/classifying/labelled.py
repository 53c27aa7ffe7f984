"""The trials of a betas file as sets of classes, checked and ready for classifiers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from striate.analysis.betas import Betas
from striate.analysis.classifying.tally import Codes
from striate.analysis.permutations import Relabelling
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Singles
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.ordering import seeded

MAX_TRIALS = 10_000
MAX_CLASSES = 200
_BATCH_VALUES = 20_000_000


@dataclass(frozen=True)
class Labelled:
    """The trials of one set of classes."""

    classes: list[str]
    patterns: Singles
    """(trials, usable units)"""
    runs: Integers
    labellings: Codes
    """The true one, and then the permutations."""
    noise_sd: Singles | None
    """(runs, usable units)"""
    units: Integers
    """The columns of the betas that are usable."""
    centred: bool
    warnings: list[str]

    @property
    def counts(self) -> Integers:
        """Of trials: (runs that have any, classes)."""
        return _counts(self.runs, self.labellings[0], len(self.classes))

    def permuted(self, n: int) -> Self:
        """With no more than the first `n` permutations."""
        return replace(self, labellings=self.labellings[: n + 1])

    def most_plain_units(self) -> int:
        """Beyond this many, the within-class covariance of some fold is singular."""
        by_run = self.counts.sum(axis=1)
        n_means = len(self.classes) + (len(by_run) - 2) * self.centred
        return int(by_run.sum() - by_run.max() - n_means)


def label_sets(
    data: Betas,
    class_sets: Sequence[Sequence[str]],
    permutations: int = 0,
    seed: int = 0,
    *,
    keep: Flags | None = None,
    centre_runs: bool = True,
) -> list[Labelled]:
    """Each of `class_sets` among the trials to `keep`, on the same units and centred alike.

    Units that are constant or not finite in any set are left out. Runs are centred, each set by itself, only
    if all have the same class proportions: centring takes off a run's mean class too.
    """
    names, labels = np.unique(np.asarray(data.trial_type, str), return_inverse=True)
    runs, usable = np.unique(data.run, return_inverse=True)[1], np.ones(data.betas.shape[1], bool)
    sets = []
    for wanted in class_sets:
        classes = list(dict.fromkeys(wanted)) or names.tolist()
        chosen = np.isin(names, classes)[labels] & (True if keep is None else keep)
        _check(classes, names.tolist(), labels[chosen], runs[chosen])
        codes = np.array([classes.index(name) if name in classes else 0 for name in names], np.uint8)
        relabelling, rng = Relabelling(data, chosen), seeded("permutations", seed)
        n, step = permutations * relabelling.possible + 1, max(1, _BATCH_VALUES // len(labels))
        drawn = np.empty((n, chosen.sum()), np.uint8)
        for at in range(0, n if n > 1 else 0, step):
            drawn[at : at + step] = codes[relabelling.draw(min(step, n - at), rng)]
        drawn[0] = codes[labels[chosen]]

        patterns = np.asarray(data.betas)[chosen].astype(np.float32, copy=False)
        low, high = patterns.min(axis=0), patterns.max(axis=0)
        usable &= np.isfinite(low) & np.isfinite(high) & (low < high)
        counts = _counts(runs[chosen], drawn[0], len(classes))
        centre_runs &= bool((counts * counts.sum() == np.outer(counts.sum(axis=1), counts.sum(axis=0))).all())
        sets.append((classes, patterns, runs[chosen], drawn, relabelling.warnings))
    if not usable.any():
        raise StriateError("Every unit is constant or has a NaN. Leave out the trials that have no betas.")

    found, noise_sd = [], None if data.noise_sd is None else data.noise_sd[:, usable]
    for classes, patterns, own_runs, drawn, warnings in sets:
        patterns = np.ascontiguousarray(patterns if usable.all() else patterns.compress(usable, axis=1))
        seen: dict[int, object] = {}
        for run in np.unique(own_runs):
            rows, name = own_runs == run, data.run[runs == run][0]
            if (twin := seen.setdefault(hash(patterns[rows].tobytes()), name)) != name:
                raise StriateError(
                    f"Runs {twin} and {name} hold the same betas, so neither can test the other."
                )
            if centre_runs:
                patterns[rows] -= patterns[rows].mean(axis=0)
        units = np.flatnonzero(usable)
        found.append(Labelled(classes, patterns, own_runs, drawn, noise_sd, units, centre_runs, warnings))
    return found


def _counts(runs: Integers, truth: Codes, n_classes: int) -> Integers:
    counts = np.zeros((runs.max() + 1, n_classes), np.intp)
    np.add.at(counts, (runs, truth), 1)
    return counts[np.unique(runs)]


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
