"""What the timing benchmarks share: a study with a real rig, a virtual screen and a trigger box (Linux)."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from striate.cli.new_study import init_study
from striate.cli.xvfb import virtual_screen
from striate.protocols.study import Study

SENDER = Path(__file__).parents[1] / "tests" / "support" / "sender.py"
Signal = tuple[float, str, str]
"""Seconds from "Ready", "key" or "byte", and the symbol."""


@dataclass(frozen=True)
class Room:
    study: Study
    environment: dict[str, str]
    terminal: int

    def striate(self, *arguments: str) -> None:
        command = [sys.executable, "-m", "striate.cli", *arguments, "--study", self.study.root]
        subprocess.run(command, env=self.environment, stdout=subprocess.DEVNULL, check=True)

    def drive(
        self, arguments: Sequence[object], signals: Sequence[Signal], **environment: str
    ) -> tuple[str, dict]:
        """Run Python, sending `signals` once it says "Ready". Returns its later output and the sender's."""
        piped = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        sending = [sys.executable, SENDER, str(self.terminal)]
        showing = [sys.executable, "-u", *map(str, arguments)]
        with (
            subprocess.Popen(sending, env=self.environment, pass_fds=[self.terminal], **piped) as sender,
            subprocess.Popen(showing, env=self.environment | environment, **piped) as presenter,
        ):
            sender.stdout.readline()
            if not any(line.startswith("Ready") for line in presenter.stdout):
                sender.kill()
                sys.exit("The presenting process ended before it was ready.")
            print(json.dumps(signals), file=sender.stdin, flush=True)
            output, sent = presenter.stdout.read(), json.loads(sender.stdout.readline())
        if presenter.returncode:
            sys.exit(f"The presenting process failed:\n{output}")
        return output, sent


@contextmanager
def scanner_room(protocol: str, serial: str, rig: str = "") -> Iterator[Room]:
    """`protocol` holds the changes to occlusion-block that make `bench`; `serial` is the part on the port."""
    near, far = os.openpty()
    with tempfile.TemporaryDirectory() as folder, virtual_screen("1920x1200") as display:
        study = init_study(Path(folder, "study"))
        (study.protocols / "bench.toml").write_text(f'extends = "occlusion-block"\n{protocol}')
        study.rig_file.write_text(
            'emulated = false\nspare_folder = "../spare"\nscreen.vsync = false\n'
            f'{serial} = {{source = "serial", port = "{os.ttyname(far)}"}}\n{rig}'
        )
        yield Room(study, os.environ | {"DISPLAY": display, "HOME": folder}, near)
    os.close(near)
    os.close(far)
