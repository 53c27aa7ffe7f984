"""The events table of a journal: one row for each stimulus, with what the participant did during it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd

from striate.presentation.gaze_files import Gaze
from striate.presentation.timeline import Timeline
from striate.protocols.schedule import STIMULUS_TRACK, TASK_TRACK
from striate.protocols.stepping import Record
from striate.protocols.tables import MISSING

COLUMNS: dict[str, Record] = {
    "onset": {
        "Description": "Measured flip, on the scanner's clock, from the first stored volume",
        "Units": "s",
    },
    "duration": {
        "Description": "Measured, up to the flip that ended the trial or the end of the record",
        "Units": "s",
    },
    "trial_type": {"Description": "SCENE_occluded, SCENE_full, or the target or surround checkerboard"},
    "stim_file": {"Description": "The image, in the stimuli folder"},
    "sequence": {"Description": "Number of the sequence of blocks within the run"},
    "planned_onset": {"Description": "The onset that the schedule asked for", "Units": "s"},
    "n_probes": {"Description": "Task targets shown during the trial"},
    "n_hits": {"Description": "Task targets answered in time"},
    "n_false_alarms": {"Description": "Presses during the trial that answered no target"},
    "probe_onsets": {"Description": "Measured onset of each task target in seconds, joined by commas"},
    "probe_response_times": {
        "Description": "Seconds from each task target to its answer, or 'miss', joined by commas"
    },
    "fixation_break": {
        "Description": "1 if gaze left fixation, 0 if not; n/a if under half of the trial was tracked"
    },
    "gaze_valid": {"Description": "Share of the trial in which an eye was seen"},
}


@dataclass
class Showing:
    """One trial as it was shown, in onset seconds."""

    record: Record
    onset_s: float
    end_s: float
    response_s: float | None = None
    """From its onset."""
    marked: bool = False
    ended: bool = False
    """False if the record stops first."""


def showings(timeline: Timeline, track: str) -> list[Showing]:
    """The trials of a track that reached the screen."""
    shown, current = [], None
    end_s = float(timeline.onset(timeline.end))
    for record in timeline.journal.records:
        if record.get("track") != track:
            continue
        kind = record["kind"]
        time_s = float(timeline.onset(record["pressed" if kind == "response" else "t"]))
        if kind == "trial":
            current = Showing(record, time_s, end_s)
            if record["shown"]:
                shown.append(current)
        elif current is None or record["trial"] != current.record["trial"]:
            continue
        elif kind == "trial_end":
            current.end_s, current.ended = time_s, True
        elif kind == "response":
            current.response_s = time_s - current.onset_s
        elif kind == "fixation_break":
            current.marked = True
    return shown


def scored_probes(timeline: Timeline) -> list[Showing]:
    """The task targets, less one whose time to answer was cut short: that is neither hit nor miss."""
    return [probe for probe in showings(timeline, TASK_TRACK) if probe.ended or probe.response_s is not None]


def _joined(values: Iterable[float | None]) -> str:
    return ",".join("miss" if value is None else f"{value:.4f}" for value in values) or MISSING


def events_table(timeline: Timeline, gaze: Gaze | None) -> pd.DataFrame:
    probes = scored_probes(timeline)
    false_alarms_s = timeline.onset([record["pressed"] for record in timeline.journal.of("false_alarm")])
    rows = []
    for trial in showings(timeline, STIMULUS_TRACK):
        own = [probe for probe in probes if trial.onset_s <= probe.onset_s < trial.end_s]
        valid = gaze.valid_share(trial.onset_s, trial.end_s) if gaze else math.nan
        rows.append(
            {
                "onset": trial.onset_s,
                "duration": trial.end_s - trial.onset_s,
                "trial_type": trial.record["trial_type"],
                **trial.record["columns"],
                "planned_onset": float(timeline.planned_onset(trial.record["planned_s"])),
                "n_probes": len(own),
                "n_hits": sum(probe.response_s is not None for probe in own),
                "n_false_alarms": ((trial.onset_s <= false_alarms_s) & (false_alarms_s < trial.end_s)).sum(),
                "probe_onsets": _joined(probe.onset_s for probe in own),
                "probe_response_times": _joined(probe.response_s for probe in own),
                "fixation_break": int(trial.marked) if trial.marked or valid >= 0.5 else None,
                "gaze_valid": valid,
            }
        )
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype({"fixation_break": "Int64"}).round(5)
