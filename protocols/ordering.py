"""Seeded trial orders that obey an adjacency rule and stay balanced from run to run."""

import hashlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_N_CANDIDATES = 512


def seeded(*keys: object) -> np.random.Generator:
    """A generator that depends on `keys` alone, in any process on any machine."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr(keys).encode()).digest()))


def balanced_orders(forbidden: NDArray[np.bool_], rng: np.random.Generator) -> Iterator[NDArray[np.intp]]:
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
