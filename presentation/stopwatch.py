"""The time of a run that has no scanner."""

import math

LEAD_S = 1.0
"""Fixation between the press that starts the run and its first trial."""


class Stopwatch:
    def __init__(self) -> None:
        self.zero_s = math.inf

    @property
    def started(self) -> bool:
        return self.zero_s < math.inf

    def start(self, refresh_s: float, frame_s: float) -> None:
        """Zero falls on a refresh, so that durations of whole frames are exact."""
        self.zero_s = refresh_s + round(LEAD_S / frame_s) * frame_s

    def skip(self, paused_s: float) -> None:
        self.zero_s += paused_s

    def run_time(self, time_s: float) -> float:
        return time_s - self.zero_s

    def check_alive(self, now_s: float) -> None:
        """There are no pulses to miss."""

    def stopped(self, now_s: float) -> bool:
        return True
