"""Seeded trial orders that obey an adjacency rule and stay balanced from run to run."""

import hashlib
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from striate.protocols.errors import StriateError

Order = NDArray[np.intp]
N_ORDERS = 50
"""Valid orders among which the most efficient is chosen."""
_N_CANDIDATES = 512
_MOST_WALKS, _MOST_CELLS = 4000, 2_000_000


def digest(*keys: object) -> str:
    return hashlib.sha256(repr(keys).encode()).hexdigest()


def seeded(*keys: object) -> np.random.Generator:
    """A generator that depends on `keys` alone, in any process on any machine."""
    return np.random.default_rng(int(digest(*keys), 16))


def balanced_orders(forbidden: NDArray[np.bool_], rng: np.random.Generator) -> Iterator[Order]:
    """An endless series of orders of n types, in which `b` never follows `a` if `forbidden[a, b]`.

    Each is the one, of many random valid orders, that adds least to the counts so far of which type
    follows which and of which type comes where. Without that, the tail of one type's response would
    fall on another more often than on the rest, and look like information about it.
    """
    n_types = len(forbidden)
    places = np.arange(n_types)
    follows, comes_at = np.zeros((2, n_types, n_types))
    while True:
        orders = rng.permuted(np.tile(places, (_N_CANDIDATES, 1)), axis=1)
        orders = orders[~forbidden[orders[:, :-1], orders[:, 1:]].any(axis=1)]
        cost = 2 * follows[orders[:, :-1], orders[:, 1:]].sum(axis=1) + comes_at[orders, places].sum(axis=1)
        order = orders[cost.argmin()]
        follows[order[:-1], order[1:]] += 1
        comes_at[order, places] += 1
        yield order


def shares(total: int, n: int, turn: int = 0) -> NDArray[np.intp]:
    """`total` split among `n` to within one. The odd ones pass on with each `turn`, so sums do too."""
    return np.bincount((turn * total + np.arange(total)) % n, minlength=n)


def even_orders(
    counts: Sequence[int] | Order,
    forbidden: NDArray[np.bool_],
    rng: np.random.Generator,
    ends: int | None = None,
) -> Order:
    """Up to `N_ORDERS` orders of `counts` of each type, where `b` never follows `a` if `forbidden[a, b]`.

    Many walks each take the transition that they have used least. Those are kept whose counts of transitions
    come nearest to what the types' counts predict. They start and finish on the type `ends`, if one is given.
    """
    counts, n_types = np.asarray(counts), len(counts)
    n_walks = min(_MOST_WALKS, max(N_ORDERS, _MOST_CELLS // (n_types * max(counts.sum(), n_types))))
    walks, orders = np.arange(n_walks), np.zeros((n_walks, counts.sum()), np.intp)
    left, follows = np.tile(counts, (n_walks, 1)), np.zeros((n_walks, n_types, n_types), np.int16)
    usual, valid = np.maximum(counts / counts[counts > 0].min(), 1), np.ones(n_walks, bool)
    if ends is not None:
        left[:, ends] -= 1
    for place, n_left in enumerate(range(counts.sum(), 0, -1)):
        cost = 1 - rng.random(left.shape) ** (1 / np.maximum(left, 1))
        cost[left <= 0] = np.inf
        if place:
            before = orders[:, place - 1]
            cost += np.where(forbidden[before], np.inf, np.floor(follows[walks, before] / usual + 0.25))
        # A type that may not repeat and has over half of the places left cannot wait.
        cost -= counts.sum() * (forbidden.diagonal() & (2 * left > n_left))
        if ends is not None and (place == 0 or n_left == 1):
            cost = np.where(np.arange(n_types) == ends, 0, np.full_like(cost, np.inf))
        orders[:, place] = chosen = cost.argmin(axis=1)
        valid &= np.isfinite(cost[walks, chosen])
        left[walks, chosen] -= 1
        if place:
            follows[walks, before, chosen] += 1
    valid &= ~forbidden[orders[:, :-1], orders[:, 1:]].any(axis=1)
    if not valid.any():
        raise StriateError("No order keeps repeats apart: one trial type has over half of the trials.")
    expected = np.outer(counts, counts) * ~forbidden
    expected = expected * (counts.sum() - 1) / max(expected.sum(), 1)
    excess = np.maximum(follows - np.ceil(expected), np.floor(expected) - follows).clip(0).sum(axis=(1, 2))
    return np.asarray(orders[valid & (excess == excess[valid].min())][:N_ORDERS])


def with_repeats(order: Order, n_repeats: Order, rng: np.random.Generator) -> Order:
    """`order` with `n_repeats` of each type's trials shown twice running."""
    times = np.ones(len(order), np.intp)
    for kind, n in enumerate(n_repeats):
        times[rng.choice(np.flatnonzero(order == kind), n, replace=False)] = 2
    return np.repeat(order, times)


def with_blanks(order: Order, n_blanks: int, rng: np.random.Generator) -> Order:
    """`order` with -1 for blanks: three at the end to record the last response, and one first.

    The rest are about evenly spaced, since a long stretch without any cannot be told from drift.
    """
    n_last = min(n_blanks, 3)
    n_inner = max(n_blanks - n_last - 1, 0)
    inner = (np.arange(1, n_inner + 1) + rng.uniform(-0.25, 0.25, n_inner)) * len(order) / (n_inner + 1)
    places = np.r_[[len(order)] * n_last, [0] * (n_blanks > n_last), inner.round()]
    return np.insert(order, places.astype(int), -1)
