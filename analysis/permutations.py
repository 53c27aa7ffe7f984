"""Relabellings that the design could have produced just as well as the real one."""

import itertools

import numpy as np
from scipy.special import gammaln

from striate.analysis.betas import Betas
from striate.analysis.trials import Flags, Integers

_SWEEPS = 6
_ENOUGH_ORDERS = 100


class Relabelling:
    """How the `chosen` trials of a data set may be relabelled. Labels index its sorted trial types."""

    def __init__(self, data: Betas, chosen: Flags) -> None:
        names, self.labels = np.unique(np.asarray(data.trial_type, str), return_inverse=True)
        runs = np.unique(data.run, return_inverse=True)[1]
        sequence = np.zeros_like(runs) if data.sequence is None else data.sequence
        self.groups = np.unique(np.column_stack([runs, sequence]), axis=0, return_inverse=True)[1].ravel()
        self.chosen, self.forbidden = chosen, np.zeros((len(names), len(names)), bool)
        for pair in data.never_adjacent:
            one, other = (names == name for name in pair)
            self.forbidden |= np.outer(one, other) | np.outer(other, one)

        self.warnings = []
        pairs = np.unique(np.column_stack([self.groups, self.labels])[chosen], axis=0)
        self.possible = len(pairs) > len(np.unique(pairs[:, 0]))
        if not self.possible:
            self.warnings.append(
                "No run holds two classes, so class and run are confounded and there is no p."
            )
        self.source = np.arange(len(runs))
        """The trial whose new label each takes."""
        if self.possible and data.onset is not None:  # without onsets, rows need not be in the order shown
            self._tie_repeats(runs)

    def _tie_repeats(self, runs: Integers) -> None:
        """Relabel runs that repeat one order alike, so that a trial's place in its run is no evidence."""
        by_order: dict[bytes, list[Integers]] = {}
        for run in np.unique(runs[self.chosen]):
            rows = np.flatnonzero((runs == run) & self.chosen)
            by_order.setdefault(self.labels[rows].tobytes(), []).append(rows)
        for first, *repeats in by_order.values():
            counts = np.unique(self.labels[first], return_counts=True)[1]
            # Orders that differ only by the classes' names decode equally well.
            log_orders = gammaln(len(first) + 1) - gammaln(counts + 1).sum() - gammaln(len(counts) + 1)
            if log_orders >= np.log(_ENOUGH_ORDERS):
                for rows in repeats:
                    self.source[rows] = first
            elif len(by_order) == 1:
                self.warnings.append(
                    "Every run has the same short order, so p cannot tell class from place in the run."
                )

    def draw(self, n: int, rng: np.random.Generator) -> Integers:
        """(n, chosen trials)"""
        labels = permuted_labels(self.labels, self.groups, self.chosen, self.forbidden, n, rng)
        return labels[:, self.source[self.chosen]]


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
