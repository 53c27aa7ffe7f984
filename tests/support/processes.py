"""striate and the trigger box as processes of their own."""

import json
import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
STRIATE = ("-m", "striate.cli")
PATIENCE_S = 90


class Process:
    def __init__(self, popen):
        self.popen, self.output = popen, ""

    def wait_for(self, text):
        """Read on until a line holds `text`, and return that line."""
        for line in self.popen.stdout:
            self.output += line
            if text in line:
                return line
        raise AssertionError(f"It ended without saying {text!r}:\n{self.output}")

    def finish(self):
        self.output += self.popen.stdout.read()
        return self.popen.wait()


@contextmanager
def python(*arguments, display="", **options):
    """A process that is killed on leaving the block, or when it has hung."""
    with subprocess.Popen(
        [sys.executable, "-u", *map(str, arguments)],
        env=os.environ | {"DISPLAY": display},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    ) as popen:
        watchdog = threading.Timer(PATIENCE_S, popen.kill)
        watchdog.start()
        try:
            yield Process(popen)
        finally:
            watchdog.cancel()
            popen.kill()


def striate_run(study, *options, display="", program=STRIATE):
    return python(*program, "run", "short", "--study", study.root, "--sub", "01", *options, display=display)


@contextmanager
def terminal():
    """A pseudo-terminal: the descriptor to write to, and the name of the serial port at its other end."""
    near, far = os.openpty()
    try:
        yield near, os.ttyname(far)
    finally:
        os.close(near)
        os.close(far)


def send(signals, display, descriptor=None):
    """Have another process send `signals`; return the times at which it did."""
    descriptors = [] if descriptor is None else [descriptor]
    with python(HERE / "sender.py", *descriptors, display=display, pass_fds=descriptors) as sender:
        sender.wait_for("ready")
        print(json.dumps(signals), file=sender.popen.stdin, flush=True)
        return np.array(json.loads(sender.wait_for("sent_s"))["sent_s"])


def escape_twice(display):
    send([(0.0, "key", "Escape"), (0.01, "key", "Escape")], display)
