"""BIDS eye-tracking recordings, as striate writes them: a file for each eye, beside the run's events."""

import glob
import re
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from striate.analysis.gaze.recording import Recording, check_times, read_bytes, sample_columns
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, read_json
from striate.protocols.geometry import Floats
from striate.protocols.settings import validate

ENDING = "_physio.tsv.gz"
_MAX_SLIP_S = 0.05
_COLUMNS = ("timestamp", "x_coordinate", "y_coordinate")


class _InPixels(BaseModel):
    Units: Literal["pixel"]


class _Sidecar(BaseModel, allow_inf_nan=False):
    SamplingFrequency: float = Field(gt=0)
    StartTime: float
    Columns: list[str]
    RecordedEye: str
    SampleCoordinateSystem: Literal["gaze-on-screen"]
    x_coordinate: _InPixels
    Manufacturer: str = ""
    StriateFormatVersion: int = FORMAT_VERSION


def events_beside(physio: Path) -> Path:
    return physio.with_name(re.sub(rf"(recording-[^_]*_)?{ENDING[1:]}$", "events.tsv", physio.name))


def gaze_files(events: Path) -> list[Path]:
    """The recordings of each eye in the run that `events` describes."""
    start = glob.escape(events.name.removesuffix("events.tsv"))
    return sorted(events.parent.glob(f"{start}recording-eye[0-9]{ENDING}"))


def read_physio(paths: list[Path], tracker_clock: bool = False) -> Recording:
    """The eyes of one run, on the run's clock or on the tracker's. The screen is in the events' sidecar."""
    sidecars, eyes = zip(*map(_read_eye, paths), strict=True)
    first = sidecars[0]
    grids = {
        (len(own), sidecar.StartTime, sidecar.SamplingFrequency)
        for sidecar, own in zip(sidecars, eyes, strict=True)
    }
    if len(grids) > 1:
        raise StriateError(
            f"{paths[0]} and {paths[-1].name} differ in length, start or rate. Move one out of the folder."
        )
    run_s = first.StartTime + np.arange(len(eyes[0])) / first.SamplingFrequency
    check_times(time_s := eyes[0][:, 0] / 1000 if tracker_clock else run_s, paths[0])
    xy = np.stack([own[:, 1:] for own in eyes], axis=1)
    xy[np.isnan(xy[..., 0] + xy[..., 1])] = np.nan
    return Recording(
        "BIDS",
        time_s,
        xy,
        [sidecar.RecordedEye for sidecar in sidecars],
        first.SamplingFrequency,
        emulated=first.Manufacturer == "emulated",
    )


def _read_eye(path: Path) -> tuple[_Sidecar, Floats]:
    source = path.with_name(path.name.removesuffix(".tsv.gz") + ".json")
    sidecar = validate(_Sidecar, read_json(source), source)
    check_format(sidecar.StriateFormatVersion, source)
    if missing := [name for name in _COLUMNS if name not in sidecar.Columns]:
        raise StriateError(f"{source}: Columns lacks {missing[0]!r}. Give a recording of gaze.")
    values = sample_columns(read_bytes(path), [sidecar.Columns.index(own) for own in _COLUMNS], path)
    _check_regular(values[:, 0], sidecar.SamplingFrequency, path)
    return sidecar, values


def _check_regular(stamps: Floats, sampling_hz: float, path: Path) -> None:
    """Rows are timed by their number, so a pause that has none would shift all that follows it."""
    rows = np.flatnonzero(~np.isnan(stamps))
    if len(rows) < 2 or not (span := np.ptp(stamps[rows])):
        return
    expected = rows[0] + (stamps[rows] - stamps[rows[0]]) * np.ptp(rows) / span  # in any unit of time
    if abs(expected - rows).max() > max(_MAX_SLIP_S * sampling_hz, 1):
        at = abs(np.diff(expected - rows)).argmax()
        raise StriateError(
            f"{path}: timestamp jumps from {stamps[rows[at]]:.10g} to {stamps[rows[at + 1]]:.10g} at line "
            f"{rows[at + 1] + 1:,}. Fill pauses with rows of n/a, or give the tracker's own file."
        )
