"""What a tracker's file holds, whatever its format."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from isal import igzip, isal_zlib

from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

MAX_BYTES = 1_000_000_000
_MISSING = [".", "n/a", "nan", "NaN"]


class Message(NamedTuple):
    time_s: float
    text: str


class Event(NamedTuple):
    """A fixation, saccade or blink as the tracker found it."""

    onset: float
    duration: float
    kind: str
    eye: str


class Extent(NamedTuple):
    """The screen, in the units of the samples."""

    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class Recording:
    """Times are seconds on the file's own clock, which for a BIDS file is the run's."""

    format: str
    time_s: Floats
    xy: Floats
    """(samples, eyes, 2), y down; NaN where an eye was not seen."""
    eyes: list[str]
    sampling_hz: float
    n_recordings: int = 1
    messages: list[Message] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    extent: Extent | None = None
    size_over_distance: tuple[float, float] | None = None
    """The screen's width and height, each over its distance from the eye."""
    emulated: bool = False
    warnings: list[str] = field(default_factory=list)


def check_size(path: Path) -> None:
    if not path.is_file():
        raise StriateError(f"{path} does not exist or is not a file.")
    if (size := path.stat().st_size) > MAX_BYTES:
        raise StriateError(f"{path} has {size:,} bytes; the limit is {MAX_BYTES:,}. Export a run at a time.")


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if its name ends in .gz."""
    check_size(path)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    try:
        with igzip.open(path) as file:
            content: bytes = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, isal_zlib.IsalError) as error:  # type: ignore[misc]
        raise StriateError(f"{path} cannot be unpacked ({error}). Copy or compress it again.") from error
    if len(content) > MAX_BYTES:
        raise StriateError(f"{path} unpacks to over {MAX_BYTES:,} bytes. Export a run at a time.")
    return content


def sample_columns(rows: bytes, columns: Sequence[int], path: Path, separator: str = "\t") -> Floats:
    """The numbers in `columns` of each line: (lines, columns). The first of them is a time."""
    try:
        table = pd.read_csv(
            io.BytesIO(rows),
            sep=separator,
            header=None,
            usecols=columns,
            dtype=float,
            na_values=_MISSING,
            keep_default_na=False,
            quoting=3,
            encoding="latin-1",
        )
    except ValueError as error:
        raise StriateError(
            f"{path} has a sample that is cut short or is not plain numbers with decimal points "
            f"({str(error)[:100]}). Export it again."
        ) from error
    values: Floats = table[list(columns)].to_numpy(copy=True)
    values[np.isinf(values)] = np.nan
    return values


def check_times(time_s: Floats, path: Path) -> None:
    if len(time_s) < 2:
        raise StriateError(f"{path} has {len(time_s)} samples of gaze. Export it again, with its samples.")
    if not (ordered := np.diff(time_s) >= 0).all():
        at = int(ordered.argmin())
        raise StriateError(
            f"{path}: sample {at + 2:,} is at {time_s[at + 1]:.3f} s, after one at {time_s[at]:.3f} s. "
            "If several files were joined, give one at a time."
        )
