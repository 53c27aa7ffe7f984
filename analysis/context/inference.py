"""Tests across participants."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from striate.protocols.geometry import Floats


def t_test(values: Floats, expected: float, tails: int) -> dict[str, float]:
    """One-sample; with one tail, for a mean above `expected`. NaN unless there are two values that differ."""
    n = len(values)
    sem = float(np.std(values, ddof=1) / np.sqrt(n)) if n > 1 else np.nan
    t = float(values.mean() - expected) / sem if sem > 1e-9 else np.nan
    return {"sem": sem, "t": t, "dof": n - 1, "p": float(tails * stdtr(n - 1, -t if tails == 1 else -abs(t)))}


def group_null(
    observed: Sequence[float], nulls: Sequence[Sequence[float]], n_draws: int, rng: np.random.Generator
) -> Floats:
    """Means of one value per participant, drawn from their permutations and their observed value.

    Empty if anyone has no permutations.
    """
    if not all(map(len, nulls)):
        return np.empty(0)
    draws = [rng.choice([value, *null], n_draws) for value, null in zip(observed, nulls, strict=True)]
    return np.asarray(np.mean(draws, axis=0))
