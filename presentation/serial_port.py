"""Bytes from a serial port, stamped as they arrive by a thread that otherwise only waits."""

from collections import deque
from threading import Thread

from striate.presentation.clock import Clock
from striate.protocols.errors import StriateError, needs_extra


class SerialPort:
    def __init__(self, port: str, baud: int, clock: Clock) -> None:
        with needs_extra("console"):
            import serial

        try:
            # Opening empties the input buffer, so an earlier scan's pulses cannot start this run.
            self._port = serial.Serial(port, baud, exclusive=True, write_timeout=0.1)
        except (OSError, ValueError) as error:
            raise StriateError(
                f"Serial port {port} cannot be opened ({error}). Check the rig file."
            ) from error
        self._clock = clock
        self._arrived: deque[tuple[float, str]] = deque()
        self._fault: OSError | None = None
        self._thread = Thread(target=self._read, daemon=True)
        self._thread.start()

    def _read(self) -> None:
        try:
            while byte := self._port.read(1):
                self._arrived.append((self._clock.now(), chr(byte[0])))
        except OSError as error:
            self._fault = error

    def poll(self) -> list[tuple[float, str]]:
        """The bytes since the last call. Raises once the port is lost and all that it gave is read."""
        if self._fault and not self._arrived:
            raise self._fault
        return [self._arrived.popleft() for _ in range(len(self._arrived))]

    def write(self, text: str) -> None:
        self._port.write(text.encode("latin-1"))

    def close(self) -> None:
        self._port.cancel_read()
        self._thread.join(1.0)
        self._port.close()
