"""What the frame loop knows of the scanner: the run's time, and what is wrong with the pulses."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from statistics import median

from striate.presentation.pulses import PulseTrain
from striate.presentation.slices import Slices
from striate.protocols.plan import Plan
from striate.protocols.stepping import Record

_RECENT = 8


class Scanner:
    """`note` takes the kind and the fields of a record for the journal."""

    def __init__(self, plan: Plan, note: Callable[..., None]) -> None:
        self._rig, self._note = plan.rig.scanner, note
        self._tr_s, self._n_volumes = plan.tr_s, plan.n_volumes
        self._period_s = plan.tr_s * self._rig.volumes_per_pulse
        self._slices = Slices(self._rig.pulses_per_volume, plan.tr_s, partial(self._alarm, repeat=True))
        self._train: PulseTrain | None = None
        self._recent_s: deque[float] = deque(maxlen=_RECENT)
        self._patience_s = max(3.5 * self._period_s, 0.5)
        self._strays_running = 0
        self._out_of_step = self._silent = False

    def _alarm(self, message: str, **more: object) -> None:
        self._note("alarm", message=message, **more)

    @property
    def started(self) -> bool:
        return self._train is not None

    def run_time(self, time_s: float) -> float:
        """Seconds since the start of the stimulus, on the scanner's clock; negative before it."""
        if self._train is None:
            return float("-inf")
        return self._train.volume_at(time_s) * self._period_s - self._rig.skip_pulses * self._tr_s

    def start(self, send: Callable[[], None], now_s: float) -> None:
        """Start the scanner. If it sends nothing back, its first volume is taken to come on time."""
        if not self._rig.start_port:
            return
        try:
            send()
        except OSError as error:
            self._alarm("The start signal could not be sent.", detail=str(error))
            return
        self._note("start_signal", t=now_s, message="The start signal was sent.")
        if self._rig.source == "none":
            self._note("pulse", t=now_s + self._rig.start_delay_s, assumed=True)
            self._pulse(now_s + self._rig.start_delay_s)
            self._silent = True

    def hear(self, record: Record) -> None:
        if record["kind"] == "slice":
            if not self._slices.starts_volume(record["t"]):
                return
            self._note("pulse", t=record["t"])
        self._pulse(record["t"])

    def _pulse(self, time_s: float) -> None:
        self._silent = False
        if not self._recent_s or time_s - self._recent_s[-1] > min(0.25 * self._period_s, 0.02):
            self._recent_s.append(time_s)
        if self._train is None:
            self._train = PulseTrain(time_s, self._period_s)
        elif not self._out_of_step:
            self._strays_running = 0 if self._train.add(time_s) else self._strays_running + 1
            self._check_step()

    def _check_step(self) -> None:
        """Once the pulses are known not to fit, stop following them: the stimulus keeps its own time."""
        if len(self._recent_s) < _RECENT:
            return
        intervals = [later - earlier for earlier, later in pairwise(self._recent_s)]
        if min(abs(interval - self._period_s) for interval in intervals) > max(0.01 * self._period_s, 0.005):
            self._out_of_step = True
            self._patience_s = max(self._patience_s, 3.5 * median(intervals))
            self._alarm(
                f"Pulses come every {median(intervals):.3f} s, but the protocol's TR is {self._tr_s:g} s."
            )
        elif self._strays_running >= _RECENT - 1:
            self._out_of_step = True
            self._alarm("The pulses do not line up with the one that started the run. Was it a false start?")

    def stopped(self, now_s: float) -> bool:
        """Whether the pulses have ceased, or never came."""
        return not self._recent_s or now_s - self._recent_s[-1] > self._patience_s

    def check_alive(self, now_s: float) -> None:
        """Raise the alarm, once for each gap, if the pulses cease before the last volume."""
        if self._train is None or self._silent or not self.stopped(now_s):
            return
        self._silent = True
        n_pulses = round(self._train.volume_at(self._recent_s[-1])) + 1
        if (last := n_pulses * self._rig.volumes_per_pulse) < self._n_volumes:
            self._alarm(f"No pulse since volume {last} of {self._n_volumes}. The stimulus keeps its time.")
