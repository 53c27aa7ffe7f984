"""The screen as the frame loop sees it, and the one that a headless run uses."""

import math
from abc import ABC, abstractmethod

import numpy as np

from striate.presentation.clock import Clock
from striate.protocols.schedule import Scene


class Display(ABC):
    def __init__(self, clock: Clock, frame_s: float) -> None:
        self.frame_s = frame_s
        self._clock = clock
        self._refreshed_s = clock.now()

    def next_refresh(self) -> float:
        """When a scene that is shown now will appear."""
        passed = math.floor((self._clock.now() - self._refreshed_s) / self.frame_s + 1e-6)
        return self._refreshed_s + (passed + 1) * self.frame_s

    @abstractmethod
    def show(self, scene: Scene) -> float:
        """Put `scene` up at the next refresh, and return the time at which it appeared."""


class HeadlessDisplay(Display):
    """Draws nothing; a share of its frames come one refresh late."""

    def __init__(self, clock: Clock, frame_s: float, dropped: float, rng: np.random.Generator) -> None:
        super().__init__(clock, frame_s)
        self._dropped, self._rng = dropped, rng

    def show(self, scene: Scene) -> float:
        late = bool(self._dropped) and self._rng.random() < self._dropped
        self._refreshed_s = self.next_refresh() + late * self.frame_s
        self._clock.sleep_until(self._refreshed_s)
        return self._refreshed_s
