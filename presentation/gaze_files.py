"""The journal's gaze samples as BIDS eye-tracking recordings."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from striate.presentation.timeline import Timeline
from striate.protocols.files import FORMAT_VERSION, write_json
from striate.protocols.geometry import Floats
from striate.protocols.journal import Journal
from striate.protocols.tables import write_table

_COLUMNS = {
    "timestamp": {"Description": "The tracker's clock", "Units": "ms"},
    "x_coordinate": {"Description": "Gaze, from the left edge of the screen", "Units": "pixel"},
    "y_coordinate": {"Description": "Gaze, from the top edge of the screen", "Units": "pixel"},
    "pupil_size": {"Description": "Pupil area or diameter, as set on the tracker", "Units": "arbitrary"},
}


@dataclass(frozen=True)
class Gaze:
    """Samples on a regular grid, with NaN where one is missing."""

    eyes: list[str]
    tracker_ms: Floats
    values: Floats
    """(samples, eyes, 3): x, y and pupil."""
    start_s: float
    sampling_hz: float
    """Samples per second of the scanner's, so that the last sample lines up as well as the first."""

    def valid_share(self, from_s: float, to_s: float) -> float:
        """The share of a stretch of the run in which an eye was seen."""
        first, last = (round((time_s - self.start_s) * self.sampling_hz) for time_s in (from_s, to_s))
        seen = np.isfinite(self.values[max(first, 0) : max(last, 0), :, 0]).any(axis=1)
        return float(seen.sum() / max(last - first, 1))


def _rows(journal: Journal, eyes: list[str]) -> Floats:
    """Time, then x, y and pupil for each of `eyes`. A calibration can change which of them are recorded."""
    stretches: list[tuple[list[str], list[list[float | None]]]] = []
    for record in journal.records:
        if record["kind"] == "tracker":
            stretches.append((record["eyes"], []))
        elif record["kind"] == "gaze" and stretches:
            stretches[-1][1].extend(record["samples"])
    parts = []
    for recorded, samples in stretches:
        columns = [0, *(1 + 3 * eyes.index(eye) + i for eye in recorded for i in range(3))]
        parts.append(np.full((len(samples), 1 + 3 * len(eyes)), np.nan))
        parts[-1][:, columns] = np.array(samples, float).reshape(-1, len(columns))
    return np.concatenate(parts)


def read_gaze(timeline: Timeline) -> Gaze | None:
    """None if the run has no gaze samples."""
    batches, trackers = timeline.journal.of("gaze"), timeline.journal.of("tracker")
    if len(batches) < 2 or not trackers:
        return None
    eyes, rate_hz = (
        sorted({eye for t in trackers for eye in t["eyes"]}),
        max(t["sampling_hz"] for t in trackers),
    )
    rows = _rows(timeline.journal, eyes)
    times_ms, step_ms = rows[:, 0], 1000 / rate_hz
    if step_ms < 1:  # at 2000 Hz each whole millisecond can come twice
        times_ms[1:] += step_ms * (np.diff(times_ms) == 0)
    index = np.round((times_ms - times_ms[0]) / step_ms).astype(int)
    # A host that restarts begins its clock anew; what follows cannot be placed, and stays in the journal.
    stamps = np.array([batch["t"] for batch in batches])
    usable = (index >= np.maximum.accumulate(index)) & (
        index * step_ms < (stamps[-1] - stamps[0] + 60) * 1000
    )
    values = np.full((index[usable].max() + 1, rows.shape[1] - 1), np.nan)
    values[index[usable]] = rows[usable, 1:]

    # Each batch says where the tracker's zero lay on the run's clock; its creep is the two clocks' drift.
    zeros = np.array([batch["zero"] for batch in batches])
    sound = abs(zeros - np.quantile(zeros[:99], 0.5, method="lower")) < 2.0
    drift, zero = (
        np.polyfit(stamps[sound] - stamps[0], zeros[sound], 1)
        if np.ptp(stamps[sound]) > 10
        else (0.0, np.median(zeros[sound]))
    )
    start = zero + times_ms[0] / 1000
    start_s, second_later_s = timeline.onset([start, start + 1 + drift])
    return Gaze(
        eyes,
        times_ms[0] + np.arange(len(values)) * step_ms,
        values.reshape(len(values), -1, 3),
        float(start_s),
        float(rate_hz / (second_later_s - start_s)),
    )


def write_gaze(folder: Path, gaze: Gaze, emulated: bool) -> None:
    """One recording for each eye, named by what follows the run's name in BIDS."""
    for i, eye in enumerate(gaze.eyes):
        table = pd.DataFrame(np.column_stack([gaze.tracker_ms, gaze.values[:, i].round(2)]))
        write_table(folder / f"recording-eye{i + 1}_physio.tsv.gz", table, header=False)
        sidecar = {
            "SamplingFrequency": round(gaze.sampling_hz, 6),
            "StartTime": round(gaze.start_s, 5),
            "Columns": list(_COLUMNS),
            "PhysioType": "eyetrack",
            "RecordedEye": eye,
            "SampleCoordinateSystem": "gaze-on-screen",
            "Manufacturer": "emulated" if emulated else "SR Research",
            "StriateFormatVersion": FORMAT_VERSION,
        }
        write_json(folder / f"recording-eye{i + 1}_physio.json", sidecar | _COLUMNS)
