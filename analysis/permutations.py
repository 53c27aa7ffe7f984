"""Relabellings that the design could have produced just as well as the real one."""

import itertools

import numpy as np

from striate.analysis.trials import Flags, Integers

_SWEEPS = 6


def permuted_labels(
    labels: Integers, groups: Integers, movable: Flags, forbidden: Flags, n: int, rng: np.random.Generator
) -> Integers:
    """`n` relabellings of the trials, which are in the order shown: (n, trials).

    Only `movable` trials trade labels, and only within a group (a run, or a sequence within one). Within a
    group, label a is never put next to label b if `forbidden[a, b]`. Plain shuffles would break that rule,
    and then call significant what a trial merely picks up from its neighbours' responses.
    """
    result = np.tile(labels, (n, 1))
    for group in np.unique(groups[movable]):
        members = np.flatnonzero(groups == group)
        free = np.flatnonzero(movable[members])
        if forbidden[np.ix_(labels[members[free]], labels[members])].any():
            result[:, members] = _walk(result[:, members], free, forbidden, rng)
        else:
            result[:, members[free]] = rng.permuted(result[:, members[free]], axis=1)
    return result


def _walk(orders: Integers, free: Integers, forbidden: Flags, rng: np.random.Generator) -> Integers:
    """Redraw three `free` places at a time from their valid arrangements, so valid orders even out.

    Pairs would not do: two valid orders of three trials can differ by a rotation alone.
    """
    forbidden = np.pad(forbidden, (0, 1))  # the extra label stands beyond both ends
    orders = np.pad(orders, ((0, 0), (1, 1)), constant_values=len(forbidden) - 1)
    size = min(3, len(free))
    arrangements = np.array(list(itertools.permutations(range(size))))
    for _ in range(1 if size == len(free) else _SWEEPS * len(free)):
        places = 1 + rng.choice(free, size, replace=False)
        before, lots = orders[:, places], rng.random((len(arrangements), len(orders)))
        for lot, arrangement in zip(lots, arrangements, strict=True):
            after = orders[:, places] = before[:, arrangement]
            broken = forbidden[orders[:, places - 1], after] | forbidden[after, orders[:, places + 1]]
            lot -= broken.sum(axis=1)
        orders[:, places] = np.take_along_axis(before, arrangements[lots.argmax(axis=0)], axis=1)
    return orders[:, 1:-1]
