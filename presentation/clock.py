"""The one clock of a run. It is monotonic; every device's stamps are converted to it."""

import time
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float: ...

    def sleep_until(self, time_s: float) -> None: ...


class RealClock:
    now = staticmethod(time.perf_counter)

    def sleep_until(self, time_s: float) -> None:
        time.sleep(max(0.0, time_s - self.now()))


class VirtualClock:
    """Time that passes only when someone waits."""

    def __init__(self) -> None:
        self._now = 0.0

    def now(self) -> float:
        return self._now

    def sleep_until(self, time_s: float) -> None:
        self._now = max(self._now, time_s)
