"""The console in a real pseudo-terminal, read through a terminal emulator."""

import os
import select
import subprocess
import sys
import termios
import time
from contextlib import contextmanager

import pyte

from support.processes import PATIENCE_S, STRIATE

KEYS = {"F2": "\x1bOQ", "F3": "\x1bOR", "F4": "\x1bOS", "F5": "\x1b[15~", "F6": "\x1b[17~", "F7": "\x1b[18~"}
KEYS |= {
    "F8": "\x1b[19~",
    "F9": "\x1b[20~",
    "Up": "\x1b[A",
    "Down": "\x1b[B",
    "Enter": "\r",
    "Ctrl-Q": "\x11",
}


class Console:
    def __init__(self, popen, descriptor):
        self.popen, self._descriptor, self.screen = popen, descriptor, pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self.screen)

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display)

    def press(self, *keys):
        for key in keys:
            os.write(self._descriptor, KEYS.get(key, key).encode())

    def wait_for(self, *texts):
        deadline = time.monotonic() + PATIENCE_S / 3
        while not all(text in self.text for text in texts):
            assert time.monotonic() < deadline, f"It never showed {texts}:\n{self.text}"
            if select.select([self._descriptor], [], [], 0.1)[0]:
                self._stream.feed(os.read(self._descriptor, 65536))


@contextmanager
def console(*arguments, display=""):
    near, far = os.openpty()
    termios.tcsetwinsize(far, (24, 80))
    environment = os.environ | {"DISPLAY": display, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = [sys.executable, *STRIATE, "session", *map(str, arguments)]
    with subprocess.Popen(
        command, stdin=far, stdout=far, stderr=far, env=environment, start_new_session=True
    ) as popen:
        try:
            yield Console(popen, near)
        finally:
            popen.kill()
            os.close(near)
            os.close(far)
