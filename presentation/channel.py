"""The control channel: words that the console appends to a file, and that a thread of the run passes on.

A file outlives either process, and needs no address.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Literal, get_args

Request = Literal["abort", "calibrate", "start"]
_POLL_S = 0.1


def send(path: Path, request: Request) -> None:
    with path.open("a", encoding="ascii") as file:
        file.write(f"{request}\n")


@contextmanager
def listening(path: Path, pass_on: Callable[[Request], None]) -> Iterator[None]:
    stop = Event()

    def listen() -> None:
        n_heard = 0
        while not stop.wait(_POLL_S):
            with suppress(OSError):
                *lines, _ = path.read_text("ascii", "replace").split("\n")
                for line in lines[n_heard:]:
                    for request in get_args(Request):
                        if line == request:
                            pass_on(request)
                n_heard = len(lines)

    Thread(target=listen, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
