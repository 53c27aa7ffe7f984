"""A run as the estimators see it, and the family of haemodynamic responses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from striate.analysis.models.solver import cosines
from striate.protocols.geometry import Floats
from striate.protocols.regressors import drift_basis, trial_regressors

_PEAK_S = 5.0


class Hrf(NamedTuple):
    """The double gamma, moved to peak at `peak_s` and stretched about its peak. Its area stays 1."""

    peak_s: float = _PEAK_S
    stretch: float = 1.0


CANONICAL = Hrf()
FAMILY = [Hrf(thirds / 3, (thirds / 3 / _PEAK_S) ** 0.5) for thirds in range(9, 24)]
"""Peaks from 3 to 7.7 s. Later responses are wider."""


def polynomials(n_volumes: int, tr_s: float) -> Floats:
    """Drift to the degree of half the run's minutes, and at least a line: (frequencies, columns)."""
    degree = max(1, int(n_volumes * tr_s / 120 + 0.5))
    return cosines(np.linalg.qr(legvander(np.linspace(-1, 1, n_volumes), degree))[0])


@dataclass(frozen=True)
class Run:
    """A run's timing and nuisance. It holds no labels."""

    onset_s: Floats
    duration_s: Floats
    times_s: Floats
    """Of the volumes."""
    confounds: Floats
    """All nuisance but drift, which each estimator treats in its own way: (frequencies, columns)."""

    @property
    def n_volumes(self) -> int:
        return len(self.times_s)

    @property
    def tr_s(self) -> float:
        return float(self.times_s[1] - self.times_s[0])

    def regressors(self, hrf: Hrf = CANONICAL) -> Floats:
        """(frequencies, trials)"""
        start_s = self.onset_s + hrf.peak_s - hrf.stretch * _PEAK_S
        columns = trial_regressors(*(each / hrf.stretch for each in (start_s, self.duration_s, self.times_s)))
        return cosines(columns / np.where(self.duration_s > 0, 1, hrf.stretch))

    @cached_property
    def high_pass(self) -> Floats:
        """The confounds, a linear trend and the cosines up to 0.01 Hz."""
        return np.hstack([cosines(drift_basis(self.n_volumes, self.tr_s)), self.confounds])

    @cached_property
    def detrend(self) -> Floats:
        """The confounds and `polynomials`."""
        return np.hstack([polynomials(self.n_volumes, self.tr_s), self.confounds])

    def without(self, columns: Floats) -> "Run":
        """The run with `columns`, (frequencies, columns), added to its confounds."""
        return replace(self, confounds=np.hstack([self.confounds, columns / np.linalg.norm(columns, axis=0)]))
