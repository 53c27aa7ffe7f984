"""When to slow a synthesis down, and when to stop it."""

from statistics import fmean

_WINDOW = 50
_LEVEL = 0.03
"""A fall in the loss from one window to the next, as a share, below which it has levelled off."""
_SEARCH_SHARE = 0.3
_USUAL_STEPS = 800
_MOST_STEPS = 1500


class Annealing:
    """Search at the full rate until the loss levels off, then cool to zero over a time in proportion.

    Given `steps`, the search takes the same share of them whatever the loss does.
    """

    def __init__(self, steps: int | None = None) -> None:
        self._steps = steps
        self._losses: list[float] = []

    @property
    def expected(self) -> int:
        return self._steps or max(_USUAL_STEPS, round(len(self._losses) / _SEARCH_SHARE))

    @property
    def finished(self) -> bool:
        return len(self._losses) == self._steps

    def rate(self, loss: float) -> float:
        """The share of the full rate for the step that starts from `loss`."""
        self._losses.append(loss)
        done = len(self._losses)
        if self._steps is None and done >= 2 * _WINDOW:
            before, now = fmean(self._losses[-2 * _WINDOW : -_WINDOW]), fmean(self._losses[-_WINDOW:])
            if now > (1 - _LEVEL) * before or done >= _SEARCH_SHARE * _MOST_STEPS:
                self._steps = round(done / _SEARCH_SHARE)
        if self._steps is None:
            return 1.0
        return min(1.0, (self._steps + 1 - done) / (self._steps * (1 - _SEARCH_SHARE)))
