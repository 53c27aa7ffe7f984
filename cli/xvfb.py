"""A virtual screen, for rehearsing in a real window on a Linux machine that has no screen."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from striate.protocols.errors import StriateError


@contextmanager
def virtual_screen(size: str = "1280x1024") -> Iterator[str]:
    """Start Xvfb on a free display, and yield the value for DISPLAY."""
    if not shutil.which("Xvfb"):
        raise StriateError(
            "There is no screen and no Xvfb. In the striate folder, run: python bootstrap.py install"
        )
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{size}x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout is not None
            if not (number := server.stdout.readline().strip()):
                raise StriateError("Xvfb did not start. Run it by hand to see why.")
            yield f":{number}"
        finally:
            server.terminate()
