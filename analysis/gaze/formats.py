"""Choosing the reader for a tracker's file."""

import re
from dataclasses import replace
from pathlib import Path

from striate.analysis.gaze import physio
from striate.analysis.gaze.asc import parse_asc, read_messages, screen_extent
from striate.analysis.gaze.edf import edf_as_asc
from striate.analysis.gaze.recording import Recording, check_size, read_bytes
from striate.analysis.gaze.viewpoint import parse_viewpoint
from striate.protocols.errors import StriateError

_EMULATED = b"** Emulated tracker"
_FIRST_TELLING_LINE = re.compile(rb"^(?:(?P<eyelink>(?:MSG|START)\s+[0-9])|5\t|10\t)", re.MULTILINE)


def read_gaze(path: Path | str) -> Recording:
    """Read an EyeLink ASC or EDF file, a ViewPoint export, or a BIDS recording with the run's other eye."""
    check_size(path := Path(path))
    if path.name.endswith(physio.ENDING):
        both = physio.gaze_files(physio.events_beside(path))
        return physio.read_physio(both if path in both else [path])
    if path.suffix.lower() == ".edf":
        return replace(parse_asc(edf_as_asc(path), path), format="EyeLink EDF")
    content = read_bytes(path)
    if content.startswith(_EMULATED):
        return _rehearsal(content, path)
    if not (line := _FIRST_TELLING_LINE.search(content)):
        raise StriateError(
            f"{path} has neither EyeLink's START and MSG lines nor ViewPoint's rows. Give an .asc or .edf "
            f"file, a ViewPoint export or a BIDS *{physio.ENDING}, as it was written."
        )
    return (parse_asc if line["eyelink"] else parse_viewpoint)(content, path)


def _rehearsal(content: bytes, path: Path) -> Recording:
    """The emulated tracker's file holds only messages; its samples lie beside it."""
    if not (files := physio.gaze_files(path.with_name("events.tsv"))):
        raise StriateError(f"{path} holds an emulated tracker's messages only. Keep it in its run's folder.")
    messages = read_messages(content, path)
    samples = physio.read_physio(files, tracker_clock=True)
    return replace(samples, format="emulated EyeLink", messages=messages, extent=screen_extent(messages))
