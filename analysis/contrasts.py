"""Which contrasts a fit has, and each run's part in them."""

from collections.abc import Sequence

import numpy as np

from striate.analysis.design import Design
from striate.analysis.expressions import parse_contrast
from striate.analysis.models.conditions import ConditionRun, Conditions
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
    """The mean of all conditions, and those of target and surround mapping that the runs allow."""
    names = _conditions(designs)
    possible = {name: weights for name, weights in MAPPING.items() if set(weights) <= set(names)}
    return {"all": dict.fromkeys(names, 1 / len(names)), **possible}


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


def condition_model(designs: Sequence[Design], contrasts: Contrasts) -> Conditions:
    """A condition enters a contrast as its mean over the runs that have it."""
    names = _conditions(designs)
    places = [np.searchsorted(names, design.conditions) for design in designs]
    weights = np.array([[own.get(name, 0.0) for name in names] for own in contrasts.values()])
    weights /= np.bincount(np.concatenate(places))
    return Conditions(
        [
            ConditionRun(
                design.run.regressors() @ design.members(design.conditions),
                design.run.high_pass,
                weights[:, own],
            )
            for design, own in zip(designs, places, strict=True)
        ]
    )
