"""Whether an order of trials is as good as shuffled.

Shrinkage blends each trial with its neighbours. In a shuffled order that blurs every condition alike. Where a
rule keeps some conditions together or apart, it plants one condition's pattern in another's betas.
"""

import numpy as np

from striate.analysis.trials import Integers, Labels
from striate.protocols.geometry import Floats
from striate.protocols.ordering import seeded

_N_SHUFFLES = 1000
_NOTICEABLE = 1.1


def _concentration(orders: list[Integers], shares: Floats) -> float:
    """1 + chi-squared / n for the table of which condition follows which other, up to a constant factor."""
    before, after = (np.concatenate([order[part] for order in orders]) for part in (np.s_[:-1], np.s_[1:]))
    pairs, counts = np.unique((before * len(shares) + after)[before != after], return_counts=True)
    expected = shares[pairs // len(shares)] * shares[pairs % len(shares)]
    return float((counts**2 / expected).sum() / max(counts.sum(), 1) ** 2)


def is_shuffled(runs: list[Labels]) -> bool:
    """False if conditions follow each other less evenly than in every shuffle, and by a tenth on average.

    Repeats of one condition count as one trial, since blending those does no harm.
    """
    names = np.unique(np.concatenate(runs))
    orders = [np.searchsorted(names, run[np.r_[True, run[1:] != run[:-1]]]) for run in runs]
    shares = np.bincount(every := np.concatenate(orders)) / len(every)
    rng, observed, null = seeded("orders"), _concentration(orders, shares), []
    for _ in range(_N_SHUFFLES):
        null.append(_concentration([rng.permutation(order) for order in orders], shares))
        if null[-1] >= observed:
            return True
    return bool(observed < _NOTICEABLE * np.mean(null))
