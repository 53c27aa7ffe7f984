"""A small study rehearsed from start to finish."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext
from itertools import count
from pathlib import Path

from striate.analysis.analyze import analyze
from striate.analysis.simulate import simulate
from striate.cli.new_study import init_study
from striate.cli.xvfb import virtual_screen
from striate.presentation.run import run_protocol
from striate.protocols.errors import StriateError
from striate.protocols.files import write_bytes
from striate.protocols.study import Study

_SUB = "01"
_RUNS = {
    "occlusion-block": 4,
    "retinotopy": 2,
    "floc": 2,
    "natural-vs-synth": 4,
    "natural-images": 3,
    "oddity": 1,
}
_PREVIEW = """\
# Every trial type of occlusion-block once, in 19 s.
extends = "occlusion-block"
practice = true

[blocks]
n_sequences = 1
block_s = 2.0
rest_s = 0.6

[mapping]
n_sequences = 1
"""


def run_demo(out: Path | str | None = None, *, tell: Callable[[str], None] = lambda message: None) -> Path:
    """Make a study in `out`, run, simulate and analyse it, and return its report."""
    names = (Path("striate-demo" + (f"-{number}" if number > 1 else "")) for number in count(1))
    study = init_study(out or next(name for name in names if not name.exists()))
    write_bytes(study.protocols / "preview.toml", _PREVIEW.encode())
    tell("A short run in a real window, with an emulated scanner, participant and eye tracker")
    _run_in_window(study, "preview")
    for protocol, n_runs in _RUNS.items():
        for number in range(1, n_runs + 1):
            tell(f"{protocol}, run {number} of {n_runs}, on a virtual clock")
            run_protocol(protocol, study.root, _SUB, emulate=True, headless=True, tell=lambda message: None)
    simulate(study.root, tell=tell)
    analysed = analyze(study.root, tell=tell)
    if analysed.failures:
        raise StriateError(analysed.failures[0])
    return analysed.report.resolve()


def _run_in_window(study: Study, protocol: str) -> None:
    """In a process of its own, as on scan day. -P keeps the user's folder from shadowing any module."""
    command = [sys.executable, "-P", "-m", "striate.cli", "run", protocol, f"--study={study.root}"]
    no_screen = sys.platform == "linux" and not os.environ.get("DISPLAY")
    with virtual_screen() if no_screen else nullcontext() as display:
        environment = os.environ | ({"DISPLAY": display} if display else {})
        done = subprocess.run(
            [*command, f"--sub={_SUB}", "--emulate"],
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if done.returncode:
        said = done.stderr.strip().splitlines() or done.stdout.strip().splitlines() or ["no message"]
        raise StriateError(f"The run in a window did not finish: {said[-1].removeprefix('Error: ')}")
