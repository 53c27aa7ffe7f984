"""A run's design: what its trials and conditions predict, checked for whether they can be told apart."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from striate.analysis.contrasts import ContrastModel, contrast_model
from striate.analysis.ols import TrialModel, trial_model, variance_inflation
from striate.analysis.scans import Scan
from striate.analysis.trials import Trials
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats
from striate.protocols.regressors import drift_basis, trial_regressors

Contrasts = Mapping[str, Mapping[str, float]]
"""By name, the weight on each condition."""
_RISE_S = 4.0
_MIN_DOF = 3
_MAX_INFLATION = 1e6


@dataclass(frozen=True)
class Design:
    trials: Trials
    """Those whose response falls within the run."""
    trial_model: TrialModel
    contrast_model: ContrastModel
    contrasts: list[str]
    """Those whose conditions all occur in this run, in the order of `contrast_model`."""
    inflation: float
    """The median factor by which overlap, drift and confounds raise the variance of a trial's beta."""


def nuisance_basis(scan: Scan, *further: Floats) -> Floats:
    """Orthonormal columns that span drift, the confounds and any `further` ones: (volumes, rank)."""
    columns = [drift_basis(scan.n_volumes, scan.tr_s), scan.confounds / np.sqrt(scan.n_volumes), *further]
    return np.asarray(orth(np.hstack(columns), rcond=1e-6))


def make_design(scan: Scan, lag_s: float, contrasts: Contrasts) -> Design:
    """The design with `lag_s` added to every onset. An empty contrast is the mean of all conditions."""
    times_s, onset_s = scan.times_s, scan.trials.onset_s + lag_s
    regressors = trial_regressors(onset_s, scan.trials.duration_s, times_s)
    seen = (onset_s + _RISE_S <= times_s[-1]) & (onset_s + scan.trials.duration_s + _RISE_S >= times_s[0])
    trials, edges = scan.trials[seen], regressors[:, ~seen]
    # What little of the other trials' responses the run holds must not be credited to their neighbours.
    edges = edges[:, np.abs(edges).max(axis=0) > 0.01 * np.abs(regressors).max()]
    nuisance = nuisance_basis(scan, edges)
    regressors = regressors[:, seen]
    fewer = f" Or take fewer than these {len(scan.confound_names)} confounds." * bool(scan.confound_names)
    if not len(trials):
        raise StriateError(f"{scan.events} has no trial within the {times_s[-1]:g} s of {scan.header.path}.")
    if scan.n_volumes - len(trials) - nuisance.shape[1] < _MIN_DOF:
        raise StriateError(
            f"{scan.events} has {len(trials)} trials, too many to fit one by one to {scan.n_volumes} volumes "
            f"with {nuisance.shape[1]} nuisance terms. List each block as one row.{fewer}"
        )
    inflation = variance_inflation(regressors, nuisance)
    if inflation.max() > _MAX_INFLATION:
        lines = sorted(trials.line[inflation > inflation.max() / 10].tolist())
        raise StriateError(
            f"{scan.events}: the responses to the trials on lines {', '.join(map(str, lines[:6]))} cannot be "
            "told from each other or from drift. Delete repeated rows, and join trials that nearly coincide."
            + fewer
        )

    names = np.unique(trials.trial_type).tolist()
    weights = {
        name: [terms.get(condition, 0.0) if terms else 1 / len(names) for condition in names]
        for name, terms in contrasts.items()
        if set(terms) <= set(names)
    }
    by_condition = np.hstack([regressors @ (trials.trial_type[:, None] == names), nuisance])
    matrix = np.pad(np.reshape(list(weights.values()), (-1, len(names))), ((0, 0), (0, nuisance.shape[1])))
    return Design(
        trials,
        trial_model(regressors, nuisance),
        contrast_model(by_condition, matrix),
        list(weights),
        float(np.median(inflation)),
    )
