"""An emulated scanner and participant. They type on a stand-in for Psychtoolbox's key queue."""

import heapq
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from striate.presentation.clock import Clock
from striate.protocols.plan import Plan
from striate.protocols.schedule import TASK_TRACK
from striate.protocols.stepping import Record

PULSE_CODE = 0
"""Key code of the pulse; a button's is its number."""


class EmulatedKeys:
    """Releases presses when their time comes, stamped by a wall clock that can step."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._pending: list[tuple[float, int]] = []
        self.step_at_s, self.step_s = math.inf, 0.0

    def wall_time(self, time_s: float | None = None) -> float:
        time_s = self._clock.now() if time_s is None else time_s
        return 1e9 + time_s + self.step_s * (time_s >= self.step_at_s)

    def press(self, time_s: float, code: int) -> None:
        heapq.heappush(self._pending, (time_s, code))

    def flush(self) -> float:
        return bool(self._pending) and self._pending[0][0] <= self._clock.now()

    def queue_get_event(self) -> tuple[Mapping[str, Any], float]:
        time_s, code = heapq.heappop(self._pending)
        return {"Time": self.wall_time(time_s), "Keycode": code, "Pressed": 1.0}, self.flush()

    def queue_stop(self) -> None:
        self._pending.clear()


class EmulatedScanner:
    """Starts soon after the run is ready, and is stopped if it is aborted."""

    def __init__(self, plan: Plan, keys: EmulatedKeys, rng: np.random.Generator) -> None:
        self._keys, self._emulation, n = keys, plan.rig.emulation, plan.n_volumes
        self.period_s = plan.protocol.tr_s * (1 + self._emulation.clock_error_ppm * 1e-6)
        self.first_volume_s = math.nan
        """The truth, on the run's clock, once it has started."""
        self._delay_s, self._duration_s = rng.uniform(0.3, 0.6), plan.duration_s
        times_s = np.arange(n) * self.period_s + rng.normal(0, self._emulation.pulse_jitter_ms / 1000, n)
        sent = rng.random(n) >= self._emulation.missed_pulses
        sent[-1], sent[0] = True, not self._emulation.miss_first_pulse
        bounces_s = (times_s + rng.uniform(0.002, 0.015, n))[
            sent & (rng.random(n) < self._emulation.doubled_pulses)
        ]
        self._times_s = np.concatenate([times_s[sent], bounces_s]).tolist()

    def watch(self, records: list[Record]) -> None:
        for record in records:
            if record["kind"] == "ready":
                self.first_volume_s = record["t"] + self._delay_s
                self._keys.step_at_s = self.first_volume_s + self._duration_s / 2
                self._keys.step_s = self._emulation.wall_clock_step_s
                for time_s in self._times_s:
                    self._keys.press(self.first_volume_s + time_s, PULSE_CODE)
            elif record["kind"] == "abort":
                self._keys.queue_stop()


class EmulatedParticipant:
    """Answers most task targets after about half a second, and now and then presses for nothing."""

    def __init__(self, plan: Plan, keys: EmulatedKeys, rng: np.random.Generator) -> None:
        self._plan, self._keys, self._rng = plan, keys, rng

    def watch(self, records: list[Record]) -> None:
        rng, emulation, duration_s = self._rng, self._plan.rig.emulation, self._plan.duration_s
        for record in records:
            if record["kind"] == "ready":
                for time_s in rng.uniform(
                    0, duration_s, rng.poisson(emulation.false_alarms_per_min * duration_s / 60)
                ):
                    self._keys.press(record["t"] + float(time_s), 1)
            elif (
                record["kind"] == "trial"
                and record["track"] == TASK_TRACK
                and rng.random() < emulation.hit_rate
            ):
                self._keys.press(record["t"] + 0.25 + rng.lognormal(math.log(0.22), 0.35), 1)
