"""Trials and blocks of images, dealt from a deck, with the repeats that a one-back task needs."""

from collections.abc import Sequence

import numpy as np

from striate.protocols.errors import StriateError
from striate.protocols.ordering import Order, shares
from striate.protocols.protocol import Scanned

N_BACK = {"one-back": 1, "two-back": 2}
SEPARATOR = "|"
"""Between the files of one trial, in the events. Windows allows it in no name."""


class Deck:
    """Deals every image once before any comes again. With six or more, none comes within three places."""

    def __init__(self, files: Sequence[str], rng: np.random.Generator) -> None:
        self._files, self._rng = files, rng
        self._left: list[str] = []
        self._last: list[str] = []

    def deal(self) -> str:
        if not self._left:
            shuffled = [self._files[i] for i in self._rng.permutation(len(self._files))]
            self._left = [file for file in shuffled if file not in self._last]
            for least, file in enumerate(self._last, start=1):
                self._left.insert(int(self._rng.integers(least, len(self._left) + 1)), file)
            self._last = self._left[len(self._left) - min(3, len(self._left) // 2) :]
        return self._left.pop(0)


def check_enough(protocol: Scanned, name: str, files: Sequence[str]) -> None:
    """With too few images, a block would hold repeats that are no target."""
    if len(files) < (least := {"one-back": 2, "two-back": 6}.get(protocol.task_kind, 1)):
        raise StriateError(f"Protocol {protocol.name}: its task needs {least} or more images of {name}.")


def repeats_for(protocol: Scanned, counts: Order) -> Order:
    """How many of each type's trials repeat the one before, in an event design."""
    n_repeats = np.round(counts * protocol.task.per_block * (protocol.task_kind == "one-back")).astype(int)
    if (2 * n_repeats > counts).any():
        raise StriateError(
            f"Protocol {protocol.name}: at most half of the trials can be repeats, but task.per_block is "
            f"{protocol.task.per_block:g}. Use 0.2, for example."
        )
    return np.asarray(n_repeats, np.intp)


def probed_blocks(protocol: Scanned, types: Sequence[str], turn: int, rng: np.random.Generator) -> set[int]:
    """Which blocks hold a target. Types get shares that differ by at most one, as far as they have blocks."""
    if protocol.task_kind not in (*N_BACK, "oddball"):
        return set()
    if protocol.task.per_block > 1:
        raise StriateError(
            f"Protocol {protocol.name}: a block holds one target at most. Lower task.per_block."
        )
    names, members = np.unique(types, return_inverse=True)
    total = round(protocol.task.per_block * len(types))
    favoured = shares(total, len(names), turn) > total // len(names)
    rank = np.zeros(len(types))
    for i in range(len(names)):
        rank[members == i] = rng.permutation(int((members == i).sum())) - 0.5 * favoured[i]
    return set(np.argsort(rank, kind="stable")[:total].tolist())


def deal_block(
    protocol: Scanned,
    deck: Deck,
    n_images: int,
    probed: bool,
    rng: np.random.Generator,
    odd: Deck | None = None,
) -> tuple[list[str], int | None]:
    """A block's images, and the place of its target, which is never the first or the last."""
    if not probed:
        return [deck.deal() for _ in range(n_images)], None
    n_back = N_BACK.get(protocol.task_kind, 1)
    if n_images < n_back + 2:
        raise StriateError(f"Protocol {protocol.name}: this task needs {n_back + 2} or more images a block.")
    files, place = [deck.deal() for _ in range(n_images - 1)], int(rng.integers(n_back, n_images - 1))
    files.insert(place, odd.deal() if odd else files[place - n_back])
    return files, place
