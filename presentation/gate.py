"""The gaze gate: is fixation steady, and has it been broken?"""

import math
from collections.abc import Sequence

from striate.protocols.geometry import to_px
from striate.protocols.protocol import Fixation
from striate.protocols.rig import Screen

Sample = list[float | None]
"""The tracker's time in ms, then x, y (pixels) and pupil size of each recorded eye; None where missing."""
STALE_S = 0.05


class Gate:
    """Missing and stale samples never count as fixation. Both eyes, where both are seen, are averaged."""

    def __init__(self, fixation: Fixation, screen: Screen) -> None:
        self._fixation = fixation
        self._x, self._y = to_px(screen, 0, 0)
        right, top = to_px(screen, fixation.radius_deg, fixation.radius_deg)
        self._radius_x, self._radius_y = right - self._x, self._y - top
        self._newest_s = -math.inf
        self._fixating_since_s = self._away_since_s = self._lost_since_s = math.inf

    def update(self, samples: Sequence[Sample], zero_s: float, now_s: float) -> tuple[bool, bool]:
        """Take in samples whose time 0 is `zero_s` on the run's clock; return (steady, broken)."""
        fixation, broken = self._fixation, False
        for sample in samples:
            time_s = zero_s + (sample[0] or 0.0) / 1000
            if time_s - self._newest_s > STALE_S:
                self._fixating_since_s = self._away_since_s = math.inf
            self._newest_s = time_s
            fixating = self._is_fixating(sample)
            if fixating:
                if time_s < self._fixating_since_s:
                    self._fixating_since_s = time_s
                self._away_since_s = self._lost_since_s = math.inf
                continue
            self._fixating_since_s = math.inf
            self._lost_since_s = min(self._lost_since_s, time_s)
            # A blink ends a look away, so the false swings on either side of one do not add up to a break.
            self._away_since_s = math.inf if fixating is None else min(self._away_since_s, time_s)
            broken = broken or time_s - self._away_since_s >= fixation.grace_s
        fresh = now_s - self._newest_s <= STALE_S
        if fixation.blink_s is not None:
            lost_since_s = self._lost_since_s if fresh else min(self._lost_since_s, self._newest_s)
            broken = broken or now_s - lost_since_s >= fixation.blink_s
        return fresh and self._newest_s - self._fixating_since_s >= fixation.steady_s, broken

    def _is_fixating(self, sample: Sample) -> bool | None:
        """None if no eye is seen."""
        x, y = sample[1], sample[2]
        if len(sample) > 4 and (x2 := sample[4]) is not None and (y2 := sample[5]) is not None:
            x, y = (x2, y2) if x is None or y is None else ((x + x2) / 2, (y + y2) / 2)
        if x is None or y is None:
            return None
        x, y = (x - self._x) / self._radius_x, (y - self._y) / self._radius_y
        return x * x + y * y <= 1
