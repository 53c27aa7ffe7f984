"""Runs of equal slots, each an image or a blank."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from striate.protocols.designs.common import blank, checked_length, flashes, in_slots
from striate.protocols.efficiency import Design
from striate.protocols.ordering import Order, even_orders, with_blanks
from striate.protocols.protocol import Pause, Scanned, Seconds
from striate.protocols.schedule import Phase, Trial
from striate.protocols.settings import Settings


class Slots(Settings):
    n_slots: int = Field(ge=2, le=1000)
    """In a run, blanks included."""
    n_blanks: int = Field(ge=0, le=1000)
    """Three come last, one first and the rest apart. Without them, responses cannot be told from drift."""
    slot_s: Seconds
    """From one onset to the next."""
    n_flashes: int = Field(ge=1, le=100)
    """Flashes of the image at the start of its slot."""
    on_s: Seconds
    """How long each flash lasts."""
    off_s: Pause
    """The gap between flashes."""

    @property
    def n_trials(self) -> int:
        return self.n_slots - self.n_blanks

    @property
    def shown_s(self) -> float:
        return round(self.n_flashes * (self.on_s + self.off_s) - self.off_s, 9)

    def phases(self, pictures: tuple[str, ...]) -> tuple[Phase]:
        return (flashes([pictures], self.on_s, self.off_s, self.shown_s),)

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        if self.n_trials < 2:
            raise ValueError(f"n_blanks leaves no room for trials. Use at most {self.n_slots - 2}.")
        if self.shown_s > self.slot_s:
            raise ValueError(f"the flashes last {self.shown_s:g} s, longer than slot_s. Shorten on_s.")
        return self


def fill_slots(
    protocol: Scanned, slots: Slots, kinds: Sequence[Trial], counts: Order, rng: np.random.Generator
) -> tuple[list[Trial], float]:
    """The most efficient of many orders in which no image follows itself, and the run's length."""
    duration_s = checked_length(protocol, slots.n_slots * slots.slot_s)
    kinds, counts = [kind for kind, n in zip(kinds, counts, strict=True) if n], counts[counts > 0]
    choices, n_blanks = [*kinds, blank(slots.slot_s)], slots.n_slots - int(counts.sum())
    candidates = (
        in_slots((choices[i] for i in with_blanks(order, n_blanks, rng)), slots.slot_s)
        for order in even_orders(counts, np.eye(len(counts), dtype=bool), rng)
    )
    return Design(duration_s, protocol.tr_s).best(candidates), duration_s
