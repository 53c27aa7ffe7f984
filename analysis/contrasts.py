"""Which contrasts a fit has, and each run's part in them."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from striate.analysis.design import Design
from striate.analysis.expressions import parse_contrast
from striate.analysis.models.conditions import ConditionRun, Conditions
from striate.analysis.models.run_noise import RunNoise
from striate.analysis.models.solver import Whitening
from striate.localizers.mapping import SURROUND, TARGET
from striate.protocols.errors import StriateError

type Contrasts = dict[str, dict[str, float]]
"""By name, the weight on each condition."""
TARGET_MINUS_SURROUND = "targetMinusSurround"
MAPPING: Contrasts = {
    TARGET: {TARGET: 1},
    SURROUND: {SURROUND: 1},
    TARGET_MINUS_SURROUND: {TARGET: 1, SURROUND: -1},
}
_TAKEN = ("all", "mask", "mean", "r2", "tsnr", "reliability", "peak")


def _conditions(designs: Sequence[Design]) -> list[str]:
    return sorted({str(name) for design in designs for name in design.conditions})


def usual_contrasts(designs: Sequence[Design]) -> Contrasts:
    """All trials as one, and those of target and surround mapping that the runs allow."""
    names = _conditions(designs)
    possible = {name: weights for name, weights in MAPPING.items() if set(weights) <= set(names)}
    return {"all": {}, **possible}


def typed_contrasts(texts: Sequence[str], designs: Sequence[Design]) -> Contrasts:
    names = _conditions(designs)
    contrasts: Contrasts = {}
    for text in texts:
        name, vector = parse_contrast(text, names)
        weights = {
            condition: float(weight) for condition, weight in zip(names, vector, strict=True) if weight
        }
        # Some file systems do not tell upper from lower case.
        taken = name.lower() in [other.lower() for other in (*_TAKEN, *contrasts)]
        if taken or MAPPING.get(name, weights) != weights:
            raise StriateError(
                f"The name {name!r} of the contrast {text!r} is taken. Begin it with 'other = '."
            )
        contrasts[name] = weights
    return contrasts


def condition_model(designs: Sequence[Design], noise: Sequence[RunNoise], contrasts: Contrasts) -> Conditions:
    """Contrasts of b = inv(sum P) sum P b_run, with P the precision of a run's betas in its typical noise.

    A condition thus counts for little in a run that is noisy or barely holds it. An empty contrast is the one
    response that fits all trials best.
    """
    names, regressors, precisions = _conditions(designs), [], []
    for design, own in zip(designs, noise, strict=True):
        regressors.append(design.run.regressors() @ design.trials.members(design.conditions))
        whitened = Whitening(own.run.high_pass, own.scale**2 * own.spectrum)(regressors[-1])
        precisions.append(whitened.T @ whitened)
    places = np.searchsorted(names, np.concatenate([design.conditions for design in designs]))
    to_rows = sparse.csr_array((np.ones(len(places)), (np.arange(len(places)), places)))
    pull = sparse.block_diag([sparse.coo_array(own) for own in precisions], format="csr") @ to_rows
    total = sparse.csc_array(to_rows.T @ pull)
    weights = pull @ np.column_stack(
        [
            spsolve(total, np.array([own.get(name, 0.0) for name in names]))
            if own
            else np.full(len(names), 1 / total.sum())
            for own in contrasts.values()
        ]
    )
    by_run = np.split(weights, np.cumsum([len(own) for own in precisions])[:-1])
    return Conditions(
        [
            ConditionRun(x, own.run.high_pass, part.T)
            for x, own, part in zip(regressors, noise, by_run, strict=True)
        ]
    )
