"""Input pins of a parallel port, watched by a thread. A pulse shorter than 2 ms can be missed."""

from collections import deque
from collections.abc import Sequence
from threading import Event, Thread
from typing import Any

from striate.presentation.clock import Clock
from striate.protocols.errors import StriateError, needs_extra

_POLL_S = 5e-4


def open_port(address: str) -> Any:
    with needs_extra("console"):
        from psychopy import parallel

    try:
        port = parallel.ParallelPort(address)
        port.readPin(10)
    except Exception as error:  # each system's driver has its own way of being absent
        raise StriateError(
            f"Parallel port {address} cannot be opened ({error}). Check the rig file and the port's driver."
        ) from error
    return port


class ParallelPort:
    """A signal is a pin's leaving the level that it rests at, high or low."""

    def __init__(self, port: Any, pins: Sequence[str], clock: Clock) -> None:
        self._port, self._clock, self._stop = port, clock, Event()
        self._arrived: deque[tuple[float, str]] = deque()
        self._fault: OSError | None = None
        self._resting = {pin: self._usual_level(pin) for pin in pins}
        self._thread = Thread(target=self._watch, daemon=True)
        self._thread.start()

    def _usual_level(self, pin: str) -> bool:
        """One reading could fall within a pulse of a scan that is still going."""
        levels = [bool(self._port.readPin(int(pin))) for _ in range(41) if not self._stop.wait(0.005)]
        return 2 * sum(levels) > len(levels)

    def _watch(self) -> None:
        active = dict.fromkeys(self._resting, True)
        try:
            while not self._stop.wait(_POLL_S):
                for pin, resting in self._resting.items():
                    was, active[pin] = active[pin], bool(self._port.readPin(int(pin))) != resting
                    if active[pin] and not was:
                        self._arrived.append((self._clock.now(), pin))
        except OSError as error:
            self._fault = error

    def poll(self) -> list[tuple[float, str]]:
        if self._fault and not self._arrived:
            raise self._fault
        return [self._arrived.popleft() for _ in range(len(self._arrived))]

    def close(self) -> None:
        self._stop.set()
        self._thread.join(1.0)
