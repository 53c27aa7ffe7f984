"""The striate command as a process that outlives the console, and that a later console can find again."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Process(NamedTuple):
    pid: int
    born: float
    """Seconds after the computer started. It tells this process from a later one with the same number."""

    @classmethod
    def start(cls, arguments: Sequence[str], output: Path) -> "Process":
        """-P keeps the user's folder from shadowing any module."""
        apart = getattr(subprocess, "DETACHED_PROCESS", 0) | getattr(
            subprocess, "CREATE_NEW_PROCESS_GROUP", 0
        )
        with output.open("ab") as file:
            child = psutil.Popen(
                [sys.executable, "-P", "-X", "utf8", "-m", "striate.cli", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                creationflags=apart,
            )
        return cls(child.pid, child.create_time() - psutil.boot_time())

    def _found(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            found = psutil.Process(self.pid)
            if abs(found.create_time() - psutil.boot_time() - self.born) < 2:
                return None if found.status() == psutil.STATUS_ZOMBIE else found
        return None

    @property
    def alive(self) -> bool:
        return self._found() is not None

    def kill(self) -> None:
        if found := self._found():
            with suppress(psutil.Error):
                found.kill()


def last_words(output: Path) -> str:
    with suppress(OSError):
        *_, last = ["", *filter(str.strip, output.read_text("utf-8", "replace").splitlines())]
        return last.removeprefix("Error: ")
    return ""
