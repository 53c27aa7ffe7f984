"""Picking out each volume's first pulse when the scanner sends one for every slice."""

from collections import deque
from collections.abc import Callable

_RECENT = 6


class Slices:
    """By time, so that a missed or doubled pulse shifts nothing. Counts only raise an alarm."""

    def __init__(self, n_per_volume: int, tr_s: float, alarm: Callable[[str], None]) -> None:
        self._n, self._tr_s, self._alarm = n_per_volume, tr_s, alarm
        self._first_s: float | None = None
        self._since_first = 0
        self._counts: deque[float] = deque(maxlen=_RECENT)
        self._alarmed = False

    def starts_volume(self, time_s: float) -> bool:
        self._since_first += 1
        if self._first_s is None:
            self._first_s, self._since_first = time_s, 0
            return True
        position = (time_s - self._first_s) / self._tr_s
        n_volumes = round(position)
        if n_volumes < 1 or abs(position - n_volumes) > 0.3 / self._n:
            if position > _RECENT:
                self._complain("do not repeat every")
            return False
        self._counts.append(self._since_first / n_volumes)
        self._first_s, self._since_first = time_s, 0
        if len(self._counts) == _RECENT and not min(self._counts) <= self._n <= max(self._counts):
            self._complain(f"number about {sum(self._counts) / _RECENT:.0f}, not {self._n}, in each")
        return True

    def _complain(self, what: str) -> None:
        if not self._alarmed:
            self._alarmed = True
            self._alarm(
                f"The slice pulses {what} {self._tr_s:g} s. Check the TR and scanner.pulses_per_volume."
            )
