"""The screen as the frame loop sees it, and the one that a headless run uses."""

import math
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from striate.presentation.clock import Clock
from striate.protocols.schedule import Scene


class Display(ABC):
    def __init__(self, clock: Clock, frame_s: float) -> None:
        self.frame_s = frame_s
        self.paced = True
        """Whether the clock, and not the screen's own refresh, times the frames."""
        self._clock = clock
        self._refreshed_s = clock.now()

    def next_refresh(self) -> float:
        """When a scene that is shown now will appear."""
        passed = math.floor((self._clock.now() - self._refreshed_s) / self.frame_s + 1e-6)
        return self._refreshed_s + (passed + 1) * self.frame_s

    @abstractmethod
    def show(self, scene: Scene) -> float:
        """Put `scene` up at the next refresh, and return the time at which it appeared."""

    def lock_to_refresh(self, scene: Scene) -> float:
        """Measure the refresh rate and return it. If it is the expected one, the screen times the frames."""
        self.paced, flips_s = False, []
        for i in range(60):
            # Dawdling over every other frame shows up a screen that only happens to draw at the right rate.
            self._clock.sleep_until(self._clock.now() + (i % 2) * self.frame_s / 4)
            flips_s.append(self.show(scene))
        intervals_s = np.diff(flips_s[19:]).reshape(-1, 2)
        typical_s = np.median(intervals_s, axis=0)
        frame_s = float(np.median(intervals_s.mean(axis=1)))
        self.paced = bool(abs(frame_s / self.frame_s - 1) > 0.02 or np.ptp(typical_s) > self.frame_s / 8)
        if not self.paced:
            self.frame_s = frame_s
        return 1 / frame_s

    def software(self) -> dict[str, str]:
        """Versions of the libraries that draw."""
        return {}

    def priority(self) -> AbstractContextManager[None]:
        """A block in which this thread comes before other programs, as far as the system allows."""
        return nullcontext()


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
