"""The scanner's clock, from its pulses: followed during a run, and fitted once all of them are known.

A pulse gets its volume number from its time, never from counting, so a missed or doubled one shifts
nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from striate.protocols.geometry import Floats

_WINDOW = 16
_CLOCK_ERROR = 1e-4
"""The usual disagreement of two quartz clocks."""
_OTHER_TR = 1e-3
"""A period further than this from the protocol's is another TR, not drift."""
_USB_JITTER_S = 1e-3


def _tolerance_s(period_s: float) -> float:
    return min(0.25 * period_s, 0.1)


class PulseTrain:
    """Numbers pulses as they come, and maps the computer's time to volumes.

    The map rests on medians, so one late pulse does not move it, and it runs on when pulses stop.
    """

    def __init__(self, first_s: float, period_s: float) -> None:
        self.volumes = [0]
        self.times_s = [first_s]
        self.n_doubled = 0
        self.n_stray = 0
        self._zero_s = first_s
        self._period_s = self._nominal_s = period_s

    def volume_at(self, time_s: float) -> float:
        return (time_s - self._zero_s) / self._period_s

    def add(self, time_s: float) -> bool:
        """Take in a pulse; False if it is a stray, which fits no volume."""
        position = self.volume_at(time_s)
        volume = round(position)
        if volume <= self.volumes[-1]:
            self.n_doubled += 1
            return True
        if abs(position - volume) * self._period_s > _tolerance_s(self._period_s):
            self.n_stray += 1
            return False
        self.volumes.append(volume)
        self.times_s.append(time_s)
        if len(self.volumes) >= _WINDOW:
            n = min(len(self.volumes) // 2, _WINDOW)
            (early, early_s), (late, late_s) = self._centre(slice(n)), self._centre(slice(-n, None))
            self._period_s = self._nominal_s + (late_s - early_s) / (late - early)
        recent = zip(self.volumes[-_WINDOW:], self.times_s[-_WINDOW:], strict=True)
        self._zero_s = median(t - volume * self._period_s for volume, t in recent)
        return True

    def _centre(self, part: slice) -> tuple[float, float]:
        """The middle volume of some pulses, and their typical time less what the nominal period explains."""
        volumes = self.volumes[part]
        return median(volumes), median(
            t - v * self._nominal_s for v, t in zip(volumes, self.times_s[part], strict=True)
        )


@dataclass(frozen=True)
class PulseFit:
    """Pulse time = `zero_s` + volume * `period_s`, on the computer's clock."""

    zero_s: float
    period_s: float
    tr_s: float
    """The same period on the scanner's clock."""
    volumes: list[int]
    residuals_s: Floats
    n_doubled: int
    n_stray: int
    n_before: int
    """Pulses before the first that the scanner can have sent."""

    @property
    def n_volumes(self) -> int:
        return self.volumes[-1] + 1 if self.volumes else 0

    def scanner_time(self, times_s: Floats) -> Floats:
        """Seconds since the first pulse on the scanner's clock."""
        return (times_s - self.zero_s) * (self.tr_s / self.period_s)


def usual_interval(times_s: Sequence[float], tr_s: float) -> float:
    """The scanner's period to within the jitter: near `tr_s` if a fair share of the intervals are."""
    intervals = np.diff(times_s)
    intervals = intervals[intervals > min(0.25 * tr_s, 0.02)]
    if len(intervals) < 4:
        return tr_s
    near = intervals[abs(intervals - tr_s) < _tolerance_s(tr_s)]
    return float(np.median(near if 5 * len(near) >= len(intervals) else intervals))


def _first_of_train(times_s: Floats, period_s: float) -> int:
    """The first pulse with which most of the next few line up; anything earlier was not the scanner."""
    for i, first_s in enumerate(times_s):
        positions = (times_s[i + 1 : i + 13] - first_s) / period_s
        positions = positions[positions > 0.5]
        lined_up = abs(positions - positions.round()) * period_s <= _tolerance_s(period_s)
        if lined_up.any() and 3 * lined_up.sum() >= len(positions):
            return i
    return 0


def fit_pulses(times_s: Sequence[float], tr_s: float) -> PulseFit:
    """Fit the times of at least one pulse against their volume numbers."""
    period_s = usual_interval(times_s, tr_s)
    first = _first_of_train(np.array(times_s), period_s)
    train = PulseTrain(times_s[first], period_s)
    for time_s in times_s[first + 1 :]:
        train.add(time_s)
    volumes, times = np.array(train.volumes), np.array(train.times_s)

    kept = np.ones(len(volumes), bool)
    zero_s, true_tr_s = times[0], tr_s
    for _ in range(8):
        centred = volumes[kept] - volumes[kept].mean()
        period_s = true_tr_s = tr_s
        if spread := centred @ centred:
            error_s = centred @ times[kept] / spread - tr_s
            uncertainty_s = max(np.std(times[kept] - centred * (tr_s + error_s)), _USB_JITTER_S) / np.sqrt(
                spread
            )
            if abs(error_s) > _OTHER_TR * tr_s + 5 * uncertainty_s:
                period_s = true_tr_s = tr_s + error_s
            else:
                # A few pulses say little about the rate, and an error in it grows over the run.
                period_s = tr_s + error_s / (1 + (uncertainty_s / (_CLOCK_ERROR * tr_s)) ** 2)
        zero_s = np.mean(times[kept] - volumes[kept] * period_s)
        residuals_s = times - zero_s - volumes * period_s
        distance_s = abs(residuals_s - np.median(residuals_s))
        # A busy computer stamps pulses late, never early, so a wide margin would let them pull the line.
        kept = distance_s <= max(3 * np.median(distance_s), _USB_JITTER_S)
    return PulseFit(
        float(zero_s),
        float(period_s),
        float(true_tr_s),
        train.volumes,
        residuals_s,
        train.n_doubled,
        train.n_stray,
        first,
    )
