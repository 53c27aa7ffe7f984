"""How well a run's timing lets its trial types be told apart, under the plain response model."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from striate.protocols.geometry import Floats
from striate.protocols.schedule import BLANK, Trial

_RIDGE = 1e-9
"""Lets a design that cannot be fitted score next to nothing, and not fail."""


class Design:
    """Trials as regressors at each volume, less the drift that an analysis removes."""

    def __init__(self, duration_s: float, tr_s: float) -> None:
        from striate.protocols.regressors import drift_basis  # SciPy is slow to load

        self._times_s = np.arange(math.ceil(duration_s / tr_s - 1e-6)) * tr_s
        self._drift = drift_basis(len(self._times_s), tr_s)

    def _regressors(self, trials: Sequence[Trial], each: bool = False) -> tuple[list[str], Floats]:
        from striate.protocols.regressors import trial_regressors

        shown = [trial for trial in trials if trial.trial_type != BLANK]
        onset_s, duration_s = np.array([(trial.onset_s, trial.duration_s) for trial in shown], float).T
        names, members = np.unique([trial.trial_type for trial in shown], return_inverse=True)
        columns = trial_regressors(onset_s, duration_s, self._times_s)
        return names.tolist(), columns if each else columns @ np.eye(len(names))[members]

    def _covariance(self, columns: Floats) -> Floats:
        slow = self._drift.T @ columns
        products = columns.T @ columns - slow.T @ slow
        return np.asarray(np.linalg.inv(products + _RIDGE * np.eye(len(products))), float)

    def efficiency(self, trials: Sequence[Trial], classes: Sequence[str] = ()) -> float:
        """1 / the mean variance, at unit white noise, of the differences among `classes`.

        Without two classes, it is of each trial type's response against fixation.
        """
        names, columns = self._regressors(trials)
        covariance = self._covariance(columns)
        if (n := len(chosen := [names.index(name) for name in classes if name in names])) < 2:
            return float(1 / covariance.diagonal().mean())
        part = covariance[np.ix_(chosen, chosen)]
        return float(n * (n - 1) / max(2 * (n * part.trace() - part.sum()), _RIDGE))

    def inflation(self, trials: Sequence[Trial], each: bool = False) -> Floats:
        """The variance inflation of each trial type, or of `each` trial, by the others and by drift."""
        _, columns = self._regressors(trials, each)
        return np.asarray(self._covariance(columns).diagonal() * columns.var(axis=0) * len(columns))

    def best(self, candidates: Iterable[list[Trial]], classes: Sequence[str] = ()) -> list[Trial]:
        """The most efficient. Rounding keeps the choice the same on every machine."""
        return max(candidates, key=lambda trials: float(f"{self.efficiency(trials, classes):.6g}"))
