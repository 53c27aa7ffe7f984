"""A stand-in for pylink's `EyeLink` object: the calls that the adapter makes, and a scripted eye."""

import math
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from striate.presentation.clock import Clock
from striate.presentation.eyelink import MISSING_DATA, SAMPLE_TYPE
from striate.protocols.geometry import to_px
from striate.protocols.rig import Rig

_UPTIME_MS = 1_000_000


class EyeSample(NamedTuple):
    """Plays both pylink's `Sample`, of the right eye only, and its `SampleData`."""

    time_ms: float
    x: float
    y: float
    pupil: float

    def getTime(self) -> float:
        return self.time_ms

    def getLeftEye(self) -> None:
        return None

    def getRightEye(self) -> "EyeSample":
        return self

    def getGaze(self) -> tuple[float, float]:
        return self.x, self.y

    def getPupilSize(self) -> float:
        return self.pupil


def restless_eye(rig: Rig, rng: np.random.Generator) -> Iterator[EyeSample]:
    """Fixation with drift and noise, blinks and glances, timed in ms from the start of recording."""
    emulation, n = rig.emulation, rig.emulation.gaze_hz // 5
    centre = np.array(to_px(rig.screen, 0, 0))
    px_per_deg = to_px(rig.screen, 1, 0)[0] - centre[0]
    drift_deg, glance_deg, glance_left = np.zeros(2), np.zeros(2), 0
    for chunk in count():  # 200 ms at a time
        drift_deg = 0.9 * drift_deg + rng.normal(0, 0.06, 2)
        if not glance_left and rng.random() < emulation.glances_per_min / 300:
            angle, glance_left = rng.uniform(0, 2 * math.pi), 2
            glance_deg = rng.uniform(3, 6) * np.array([math.cos(angle), math.sin(angle)])
        gaze_deg = drift_deg + bool(glance_left) * glance_deg + rng.normal(0, 0.03, (n, 2))
        times_ms = 200 * (chunk + np.arange(n) / n)
        rows = np.column_stack([times_ms, (centre + px_per_deg * gaze_deg).round(1), np.full(n, 900.0)])
        if not glance_left and rng.random() < emulation.blinks_per_min / 300:
            rows[: 3 * n // 4, 1:] = MISSING_DATA, MISSING_DATA, 0
        glance_left = max(glance_left - 1, 0)
        yield from map(EyeSample._make, rows.tolist())


class EmulatedLink:
    """Hands out `samples` as their time comes. Once its link is cut, it raises as pylink does."""

    def __init__(
        self, samples: Iterator[EyeSample], rate_hz: int, clock: Clock, lost_at_s: float | None = None
    ) -> None:
        self._samples, self._rate_hz, self._clock = samples, rate_hz, clock
        self._lost_at_s = math.inf if lost_at_s is None else lost_at_s
        self._started_s = clock.now()
        self._arrived_ms = -math.inf
        self._recording = False
        self._current: EyeSample | None = None
        self._next = next(samples, None)
        self.lines: list[str] = []
        """The commands and messages received; what `receiveDataFile` delivers."""

    def _elapsed_ms(self) -> float:
        elapsed_s = self._clock.now() - self._started_s
        if self._recording and elapsed_s >= self._lost_at_s:
            raise RuntimeError("link terminated")
        return elapsed_s * 1000

    def trackerTimeUsec(self) -> float:
        return (_UPTIME_MS + self._elapsed_ms()) * 1000

    def sendCommand(self, command: str) -> int:
        self.lines.append(f"COMMAND\t{command}")
        return 0

    def sendMessage(self, text: str) -> int:
        self.lines.append(f"MSG\t{_UPTIME_MS + self._elapsed_ms():.0f} {text}")
        return 0

    def openDataFile(self, name: str) -> int:
        return self.sendCommand(f"open_data_file {name}")

    def closeDataFile(self) -> int:
        return self.sendCommand("close_data_file")

    def setOfflineMode(self) -> None:
        self._recording = False

    def startRecording(self, file_samples: int, file_events: int, link_samples: int, link_events: int) -> int:
        if self._current is None:
            self._started_s = self._clock.now()
        self._recording, resumed_ms = bool(link_samples), (self._clock.now() - self._started_s) * 1000
        while self._current and self._next and self._next.time_ms < resumed_ms:
            self._next = next(self._samples, None)
        return 0

    def doTrackerSetup(self) -> None:
        self.sendMessage("!CAL emulated")

    def doDriftCorrect(self, x: int, y: int, draw: int, allow_setup: int) -> int:
        return self.sendMessage("DRIFTCORRECT emulated")

    def stopRecording(self) -> None:
        self._elapsed_ms()
        self._recording = False

    def waitForBlockStart(self, timeout_ms: int, samples: int, events: int) -> int:
        return self._recording

    def eyeAvailable(self) -> int:
        return 1 if self._recording else -1

    def getSampleRate(self) -> int:
        return self._rate_hz

    def getNextData(self) -> int:
        if not self._recording or self._next is None:
            return 0
        time_ms, x, y, pupil = self._next
        if time_ms > self._arrived_ms:
            self._arrived_ms = self._elapsed_ms()
            if time_ms > self._arrived_ms:
                return 0
        self._current = EyeSample(_UPTIME_MS + time_ms, x, y, pupil)
        self._next = next(self._samples, None)
        return SAMPLE_TYPE

    def getFloatData(self) -> EyeSample | None:
        return self._current

    def receiveDataFile(self, name: str, destination: str) -> int:
        return Path(destination).write_bytes(
            "\n".join([f"** Emulated tracker, {name}", *self.lines, ""]).encode()
        )

    def close(self) -> None:
        self._recording = False
