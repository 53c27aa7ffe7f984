"""A run's design: what its trials and conditions predict, checked for whether they can be told apart."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import orth

from striate.analysis.models.runs import Run
from striate.analysis.models.solver import cosines, variance_inflation
from striate.analysis.scans import Recording, Scan
from striate.analysis.trials import Integers, Labels, Trials
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats
from striate.protocols.regressors import drift_basis, trial_regressors

MAX_TRIALS = 2000
"""In one run."""
_RISE_S = 4.0
_MIN_DOF = 3
_MAX_INFLATION = 1e6
_JOIN = "List each block as one row, as striate import-events --join-gap does."


@dataclass(frozen=True)
class Design:
    trials: Trials
    """Those whose response falls within the run."""
    run: Run
    inflation: float
    """The median factor by which overlap, drift and confounds raise the variance of an unshrunk beta."""
    trial_fault: str | None
    """Why the data alone cannot determine each trial's response, if they cannot."""
    condition_fault: str | None
    """Likewise, each condition's."""
    most_spikes: int
    """How many volumes the fit can do without."""

    @property
    def conditions(self) -> Labels:
        """In the order in which they first occur."""
        return np.array(list(dict.fromkeys(self.trials.trial_type)))

    def as_one_condition(self) -> "Design":
        return replace(self, trials=replace(self.trials, trial_type=np.full(len(self.trials), "all")))


def _unit_confounds(scan: Recording) -> Floats:
    """Each of length 1, as the drift's columns are, so that one tolerance of rank suits all."""
    return np.asarray(scan.confounds / np.sqrt(scan.n_volumes))


def nuisance_basis(scan: Recording, *further: Floats) -> Floats:
    """Orthonormal columns that span drift, the confounds and any `further` ones: (volumes, rank)."""
    columns = [drift_basis(scan.n_volumes, scan.tr_s), _unit_confounds(scan), *further]
    return np.asarray(orth(np.hstack(columns), rcond=1e-6))


def timed_run(scan: Scan, lag_s: float) -> Run:
    """Every trial of `scan`, with `lag_s` added to its onset."""
    confounds = cosines(_unit_confounds(scan))
    return Run(scan.trials.onset_s + lag_s, scan.trials.duration_s, scan.times_s, confounds)


def make_design(scan: Scan, lag_s: float) -> Design:
    """The design with `lag_s` added to every onset."""
    if len(scan.trials) > MAX_TRIALS:
        raise StriateError(
            f"{scan.events} has {len(scan.trials):,} trials; the limit is {MAX_TRIALS:,} in a run. {_JOIN}"
        )
    times_s, onset_s, duration_s = scan.times_s, scan.trials.onset_s + lag_s, scan.trials.duration_s
    regressors = trial_regressors(onset_s, duration_s, times_s)
    seen = (onset_s + _RISE_S <= times_s[-1]) & (onset_s + duration_s + _RISE_S >= times_s[0])
    trials, edges = scan.trials[seen], regressors[:, ~seen]
    if not len(trials):
        raise StriateError(f"{scan.events} has no trial within the {times_s[-1]:g} s of {scan.header.path}.")
    _, twins, counts = np.unique(np.c_[trials.onset_s, trials.duration_s], False, True, True, axis=0)
    if counts.max() > 1:
        raise StriateError(
            f"{_alike(scan, trials.line[counts[twins] > 1])} each other. Delete repeated rows."
        )
    # What little of the other trials' responses the run holds must not be credited to their neighbours.
    edges = edges[:, np.abs(edges).max(axis=0) > 0.01 * np.abs(regressors).max()]
    nuisance, regressors = nuisance_basis(scan, edges), regressors[:, seen]
    room = scan.n_volumes - nuisance.shape[1] - _MIN_DOF
    fewer = f" Or take fewer than these {len(scan.confound_names)} confounds." * bool(scan.confound_names)

    def check(members: Floats, kind: str) -> tuple[float, str | None]:
        if members.shape[1] > room:
            return _MAX_INFLATION, (
                f"{scan.events} has {members.shape[1]} {kind}, too many to fit one by one to "
                f"{scan.n_volumes} volumes with {nuisance.shape[1]} nuisance terms. {_JOIN}{fewer}"
            )
        inflation = members @ variance_inflation(regressors @ members, nuisance)
        typical = min(float(np.median(inflation)), _MAX_INFLATION)
        if inflation.max() > _MAX_INFLATION:
            worst = trials.line[inflation >= inflation.max() / 10]
            return typical, f"{_alike(scan, worst)} each other or from drift. {_JOIN}{fewer}"
        return typical, None

    if fault := check(np.ones((len(trials), 1)), "trial types")[1]:
        raise StriateError(fault)
    by_condition = trials.members(np.unique(trials.trial_type))
    confounds = cosines(np.hstack([_unit_confounds(scan), edges]))
    return Design(
        trials,
        Run(onset_s[seen], trials.duration_s, times_s, confounds),
        *check(np.eye(len(trials)), "trials"),
        check(by_condition, "conditions")[1],
        min(scan.n_volumes // 10, (room - len(trials) if room >= len(trials) else room // 4) // 2),
    )


def _alike(scan: Scan, lines: Integers) -> str:
    listed = ", ".join(map(str, sorted(lines)[:6]))
    return f"{scan.events}: the responses to the trials on lines {listed} cannot be told from"
