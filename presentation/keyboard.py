"""Keys from Psychtoolbox's event queue, which a thread outside Python fills and stamps.

PsychoPy's own `Keyboard` reads the same queue but drops presses shorter than a frame.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Protocol

from striate.presentation.clock import Clock
from striate.protocols.errors import StriateError, needs_extra, suggestion
from striate.protocols.rig import key_name

_STEP_S = 5e-4


class KeyQueue(Protocol):
    """The part of `psychtoolbox.hid.Keyboard` that is read."""

    def flush(self) -> float:
        """How many events wait; despite its name, this removes none."""

    def queue_get_event(self) -> tuple[Mapping[str, Any], float]: ...

    def queue_stop(self) -> None: ...


class Keyboard:
    """Key presses with their times on the run's clock."""

    def __init__(
        self,
        queues: Sequence[KeyQueue],
        names: Mapping[int, str],
        device_now: Callable[[], float],
        clock: Clock,
    ) -> None:
        self._queues, self._names, self._device_now, self._clock = queues, names, device_now, clock
        self._polled_s = clock.now()
        self._offset_s = self._offset_before_step_s = self._measure_offset()

    def _measure_offset(self) -> float:
        """The device's clock less ours, read again if this thread was interrupted in between."""
        for _ in range(5):
            before_s, device_s, after_s = self._clock.now(), self._device_now(), self._clock.now()
            if after_s - before_s < 1e-4:
                break
        return device_s - (before_s + after_s) / 2

    def poll(self) -> list[tuple[float, str]]:
        since_s, self._polled_s = self._polled_s, self._clock.now()
        events = []
        for queue in self._queues:
            while queue.flush():
                events.append(queue.queue_get_event()[0])
        if not events:
            return []
        offset_s = self._measure_offset()
        if abs(offset_s - self._offset_s) > _STEP_S:
            self._offset_before_step_s = self._offset_s
        self._offset_s = offset_s
        return [
            (self._convert(event["Time"], since_s), self._names.get(int(event["Keycode"]), ""))
            for event in events
            if event["Pressed"]
        ]

    def _convert(self, stamp_s: float, since_s: float) -> float:
        # On Linux the stamps are wall time, which can step between a press and our reading it. The press
        # came since the last poll, which tells on which side of the step it was stamped.
        now_s = self._clock.now()
        candidates = (stamp_s - self._offset_s, stamp_s - self._offset_before_step_s)
        return min(candidates, key=lambda time_s: max(since_s - _STEP_S - time_s, time_s - now_s, 0.0))

    def close(self) -> None:
        for queue in self._queues:
            queue.queue_stop()


def _key_names() -> dict[int, str]:
    with needs_extra("console"):
        from psychopy.hardware.keyboard import keyNames

    return {code: key_name(name) for code, name in keyNames.items()}


def check_keys(wanted: Iterable[str]) -> None:
    """Refuse a name that no key has."""
    names = set(_key_names().values())
    for key in wanted:
        if key not in names:
            raise StriateError(f"The rig file names a key {key!r}. {suggestion(key, names)}")


def open_keyboard(clock: Clock) -> Keyboard:
    """Listen to every keyboard, trigger boxes included."""
    with needs_extra("console"):
        from psychtoolbox import GetSecs, hid

    # Windows merges all keyboards; elsewhere the default queue hears only one of them.
    devices = [None] if sys.platform == "win32" else hid.get_keyboard_indices()[0]
    if not devices:
        raise StriateError("No keyboard was found. Plug in the keyboard and the trigger box.")
    queues = [hid.Keyboard(device) for device in devices]
    for queue in queues:
        queue.queue_start()
    return Keyboard(queues, _key_names(), GetSecs, clock)
