"""A run to preprocess, with its image and sidecar checked against each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd

from striate.analysis.bids import RunFiles, companions, sidecar_values
from striate.analysis.confounds import ENDINGS, confounds_table
from striate.analysis.preprocessing.images import open_whole
from striate.analysis.preprocessing.options import PreprocessOptions
from striate.analysis.scans import log_of
from striate.analysis.timing import repetition_time, seconds
from striate.analysis.volumes import Header
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

_DIRECTIONS = ("i", "j", "k", "i-", "j-", "k-")


@dataclass(frozen=True)
class Slices:
    axis: int
    """Of the array, in the order (k, j, i)."""
    times_s: Floats
    """By index along that axis."""

    @property
    def middle_s(self) -> float:
        return float(self.times_s.min() + self.times_s.max()) / 2


@dataclass(frozen=True)
class Run:
    files: RunFiles
    header: Header
    sidecar: dict[str, Any]
    tr_s: float
    start_s: float
    retimed: bool
    """Whether slice timing was corrected before."""
    slices: Slices | None
    """None unless it is to be corrected now."""
    confounds: pd.DataFrame | None
    """The lab's own, from beside the image, to be passed on."""

    @property
    def name(self) -> str:
        return self.files.name


def direction(values: dict[str, Any], key: str, image: Path) -> tuple[int, int]:
    """The array axis and the sign of a direction such as `j-`."""
    if (text := values.get(key)) not in _DIRECTIONS:
        found = f"gives {key} as {text!r}" if key in values else f"gives no {key}"
        raise StriateError(f"The sidecar of {image} {found}. Write one of {', '.join(_DIRECTIONS)}.")
    return "kji".index(text[0]), -1 if text.endswith("-") else 1


def open_run(root: Path, files: RunFiles, options: PreprocessOptions) -> Run:
    if len(files.images) > 1:
        raise StriateError(
            f"{files.images[0]} and {files.images[1].name} are versions of one run. "
            "Keep one of them there; combine echoes first."
        )
    header, values = open_whole(files.images[0]), sidecar_values(root, files.images[0])
    if header.n_volumes < 2:
        raise StriateError(f"{header.path} has one volume, so it is no run. Skip it: --skip {files.name}")
    repetition_time(header, values, {}, log_of(files), False)
    tr_s = repetition_time(header, values, {}, None, False)  # the image's own; a fit consults the log again
    if not isinstance(retimed := values.get("SliceTimingCorrected", False), bool):
        raise StriateError(
            f"The sidecar of {header.path} gives SliceTimingCorrected as {retimed!r}. "
            "Write true or false, without quotes."
        )
    wanted = options.slice_timing and not retimed and values.get("SliceTiming") is not None
    slices = _slices(header, values, tr_s) if wanted else None
    tables = [confounds_table(path, header.n_volumes) for path in companions(header.path, ENDINGS)[:1]]
    start_s = seconds(values, "StartTime", header) or 0.0
    return Run(
        files,
        header,
        values,
        tr_s,
        start_s,
        retimed,
        slices,
        tables[0].reset_index(drop=True) if tables else None,
    )


def _slices(header: Header, values: dict[str, Any], tr_s: float) -> Slices:
    listed, where = values["SliceTiming"], f"The sidecar of {header.path}"
    if not isinstance(listed, list) or any(type(time) not in (int, float) for time in listed):
        raise StriateError(
            f"{where} gives SliceTiming as {str(listed)[:60]}. Write a list of seconds, without quotes."
        )
    if "SliceEncodingDirection" in values:
        axis, sign = direction(values, "SliceEncodingDirection", header.path)
    else:
        stored: Any = nib.load(header.path).header
        axis, sign = 0 if (stated := stored.get_dim_info()[2]) is None else 2 - stated, 1
    if len(listed) != (n_slices := header.grid.shape[2 - axis]):
        raise StriateError(
            f"{where} has {len(listed)} values of SliceTiming, but the image has {n_slices} slices along "
            f"{'kji'[axis]}. Give one time for each slice, and check SliceEncodingDirection."
        )
    times_s = np.array(listed[::sign], float)
    if times_s.min() < 0 or times_s.max() >= tr_s:
        in_ms = 10 * tr_s < times_s.max() < 1000 * tr_s
        raise StriateError(
            f"{where} has SliceTiming from {times_s.min():g} to {times_s.max():g}, but the TR is {tr_s:g} s. "
            + (
                "These look like milliseconds: divide them by 1000."
                if in_ms
                else "Write seconds within the TR."
            )
        )
    return Slices(axis, times_s)
