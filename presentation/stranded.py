"""Fetching the tracker's files that killed runs, or a lost link, left on its host."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from filelock import Timeout

from striate.presentation import eyelink
from striate.presentation.attempts import holding
from striate.presentation.clock import VirtualClock
from striate.presentation.emulated_eyelink import EmulatedLink
from striate.protocols.errors import StriateError
from striate.protocols.journal import read_header
from striate.protocols.study import Attempt, Study, label


def stranded(study: Study, sub: str | None = None) -> Iterator[tuple[Attempt, str, bool]]:
    """Each attempt that lacks its tracker's file, the file's name on the host, and whether it is emulated."""
    for attempt in study.attempts():
        header = read_header(attempt.journal) if sub in (None, attempt.run.sub) else None
        if header and header.get("edf") and not attempt.tracker_file(header["emulated"]).exists():
            yield attempt, header["edf"], header["emulated"]


def fetch_stranded(study: Path | str, sub: str | None = None) -> tuple[list[Path], list[str]]:
    """The files fetched, and why any others were not. Refused during a run, which it would cut off."""
    opened = Study.open(study)
    waiting, fetched, failures = list(stranded(opened, sub and label("sub", sub))), [], []
    for attempt in opened.attempts() if waiting else ():
        try:
            with holding(attempt):
                pass
        except Timeout:
            raise StriateError(f"{attempt.run.stem} is still running. Fetch once it has ended.") from None
    for attempt, name, emulated in waiting:
        rig, clock = opened.rig, VirtualClock()
        if not emulated and (rig.emulated or not rig.tracker.address):
            raise StriateError(f"{opened.rig_file} names no real tracker, so {name} cannot be fetched.")
        link = EmulatedLink(iter(()), 0, clock) if emulated else eyelink.connect(rig.tracker.address or "")
        with closing(eyelink.EyeLink(link, rig, clock)) as tracker:
            try:
                tracker.fetch(attempt.tracker_file(emulated), name)
                fetched.append(attempt.tracker_file(emulated))
            except StriateError as error:
                failures.append(str(error))
    return fetched, failures
