"""Messages to the operator, passed on by a thread so that a paused or closed terminal stops no frame."""

from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread

from striate.protocols.stepping import Record


class Operator:
    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._messages: SimpleQueue[str | None] = SimpleQueue()
        self._thread = Thread(target=self._pass_on, daemon=True)
        self._thread.start()

    def _pass_on(self) -> None:
        while (message := self._messages.get()) is not None:
            with suppress(OSError):
                self._tell(message)

    def tell(self, message: str) -> None:
        self._messages.put(message)

    def watch(self, records: list[Record]) -> None:
        for record in records:
            if "message" in record:
                lead = "ALARM: " if record["kind"] == "alarm" else ""
                self.tell(f"{lead}{record['message']} {record.get('detail', '')}".rstrip())

    def close(self) -> None:
        self._messages.put(None)
        self._thread.join(2.0)
