"""What each key or byte means: a pulse, a button, or a request from the operator."""

from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Protocol

from striate.presentation.channel import Request
from striate.protocols.rig import ABORT_KEY, START_KEY, Rig
from striate.protocols.stepping import Record

_CONFIRM_S = 1.0
Meanings = Mapping[tuple[str, str], Record]


class Source(Protocol):
    def poll(self) -> list[tuple[float, str]]:
        """The time and name of every signal since the last call."""

    def close(self) -> None: ...


def rig_meanings(rig: Rig, scanned: bool = True) -> dict[tuple[str, str], Record]:
    """The record that each (device, signal) of the rig gives."""
    scanner, buttons = rig.scanner, enumerate(rig.buttons.keys, start=1)
    meanings: dict[tuple[str, str], Record] = {
        rig.buttons.signal(key): {"kind": "button", "button": number} for number, key in buttons
    }
    if scanned:
        meanings[scanner.signal(scanner.pulse)] = {
            "kind": "slice" if scanner.pulses_per_volume > 1 else "pulse"
        }
    if scanned and scanner.start_port:
        meanings["keyboard", START_KEY] = {"kind": "start"}
    return {signal: meaning for signal, meaning in meanings.items() if signal[0] != "none"}


class Controls:
    """Merges the sources. Keys with no meaning are never logged: the queue hears other programs' typing."""

    def __init__(self, sources: Mapping[str, Source], meanings: Meanings, tr_s: float) -> None:
        self._sources, self._meanings, self._tr_s = dict(sources), meanings, tr_s
        self._abort_key_s = float("-inf")
        self._requests: deque[Request] = deque()
        self._beats: dict[tuple[str, str], tuple[float, int]] = {}

    def request(self, request: Request) -> None:
        """Safe to call from a signal handler or another thread."""
        self._requests.append(request)

    def start_afresh(self, device: str, source: Source) -> None:
        """Listen to `source` as `device`, and forget what has arrived from the others."""
        self._sources[device] = source
        for own in self._sources.values():
            with suppress(OSError):  # the next poll reports it
                own.poll()

    def poll(self) -> list[Record]:
        records: list[Record] = []
        for device, source in tuple(self._sources.items()):
            try:
                signals = source.poll()
            except OSError as error:
                del self._sources[device]
                records.append(
                    {"kind": "alarm", "message": "An input device was lost.", "detail": f"{device}: {error}"}
                )
                continue
            for time_s, name in signals:
                if meaning := self._meanings.get((device, name)):
                    records.append({**meaning, "t": time_s})
                elif (device, name) == ("keyboard", ABORT_KEY):
                    # The queue also hears an Escape meant for another program, so one press is not enough.
                    if time_s - self._abort_key_s < _CONFIRM_S:
                        self._abort_key_s = float("-inf")
                        self.request("abort")
                    else:
                        self._abort_key_s = time_s
                        records.append(
                            {"kind": "notice", "message": "Press Escape twice in a second to abort."}
                        )
                elif self._tr_s and self._beats_like_pulse((device, name), time_s):
                    message = f"{name!r} arrives once per TR, but is not the rig's scanner.pulse."
                    records.append({"kind": "alarm", "message": message})
        if self._requests:
            records.append({"kind": self._requests.popleft()})
        return records

    def _beats_like_pulse(self, signal: tuple[str, str], time_s: float) -> bool:
        last_s, count = self._beats.get(signal, (time_s, 0))
        count = count + 1 if abs(time_s - last_s - self._tr_s) < 0.01 else 0
        self._beats[signal] = (time_s, count)
        return count == 3
