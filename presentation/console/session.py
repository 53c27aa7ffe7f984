"""Opening the console on a participant's visit."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from striate.presentation.attempts import check_participant
from striate.presentation.console.desk import Desk
from striate.presentation.console.visit import Visit
from striate.presentation.run import check_mode
from striate.protocols.errors import StriateError
from striate.protocols.study import Study, label


def open_console(
    study: Path | str,
    sub: str,
    runs: Sequence[str] = (),
    *,
    ses: str | None = None,
    emulate: bool = False,
    headless: bool = False,
    track: bool = True,
    prepare: Callable[[str], object] = lambda protocol: None,
) -> Path:
    """Walk through `runs`, or the study's visit, in this terminal, and return the visit's log.

    An unfinished visit goes on where it was. For a new one, `prepare` is first called with each protocol.
    """
    from striate.presentation.console.terminal import Terminal

    opened, sub, ses = Study.open(study), label("sub", sub), None if ses is None else label("ses", ses)
    check_mode(opened, emulate, headless)
    check_participant(opened, sub, emulate)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise StriateError("The console needs a terminal. In a script, use striate run.")
    options = ["--emulate"] * emulate + ["--headless"] * headless + ["--no-tracker"] * (not track)
    opened.sourcedata.mkdir(exist_ok=True)
    try:
        with FileLock(opened.sourcedata / ".console.lock", timeout=0):
            visit = Visit.open(opened, sub, ses, runs, emulate)
            for protocol in dict.fromkeys(item.protocol for item in visit.items if not visit.latest):
                prepare(protocol)
            Terminal(Desk(visit, sub, ses, options)).run()
    except Timeout:
        raise StriateError(f"Another console is open on {opened.root}. Use that one, or close it.") from None
    return visit.path
