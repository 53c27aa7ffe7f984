"""A stand-in for Psychtoolbox's key queue, and an emulated scanner that types on it."""

import heapq
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from striate.presentation.clock import Clock
from striate.protocols.plan import Plan
from striate.protocols.stepping import Record

PULSE_CODE, START_CODE = 0, -1
"""Key codes of the pulse and of the operator's start key; a button's is its number."""
_BUSY = 0.9
"""The share of each TR in which slices are acquired."""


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
    """Starts soon after the run is ready, or on its start signal, and is stopped if the run is aborted."""

    def __init__(self, plan: Plan, keys: EmulatedKeys, rng: np.random.Generator) -> None:
        self._keys, self._emulation, self._rig = keys, plan.rig.emulation, plan.rig.scanner
        self.period_s = plan.tr_s * (1 + self._emulation.clock_error_ppm * 1e-6)
        self.first_volume_s = math.nan
        """The truth, on the run's clock, once it has started."""
        self._delay_s, self._duration_s = rng.uniform(0.3, 0.6), plan.duration_s
        slices = np.arange(self._rig.pulses_per_volume) * _BUSY / self._rig.pulses_per_volume
        n = len(
            volumes := np.add.outer(np.arange(0, plan.n_volumes, self._rig.volumes_per_pulse), slices).ravel()
        )
        times_s = volumes * self.period_s + rng.normal(0, self._emulation.pulse_jitter_ms / 1000, n)
        sent = rng.random(n) >= self._emulation.missed_pulses
        sent[-len(slices)], sent[0] = True, not self._emulation.miss_first_pulse
        bounces_s = (times_s + rng.uniform(0.002, 0.015, n))[
            sent & (rng.random(n) < self._emulation.doubled_pulses)
        ]
        self._times_s = np.concatenate([times_s[sent], bounces_s]).tolist() * (self._rig.source != "none")

    def watch(self, records: list[Record]) -> None:
        for record in records:
            if (kind := record["kind"]) == "ready" and self._rig.start_port:
                self._keys.press(record["t"] + self._delay_s, START_CODE)
            elif kind in ("ready", "start_signal"):
                self._start(
                    record["t"] + (self._rig.start_delay_s if self._rig.start_port else self._delay_s)
                )
            elif kind in ("abort", "calibrating"):
                self._keys.queue_stop()

    def _start(self, time_s: float) -> None:
        self.first_volume_s = time_s
        self._keys.step_at_s, self._keys.step_s = (
            time_s + self._duration_s / 2,
            self._emulation.wall_clock_step_s,
        )
        for after_s in self._times_s:
            self._keys.press(time_s + after_s, PULSE_CODE)
