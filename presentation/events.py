"""The events table of a journal: one row for each stimulus, with what the participant did during it."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import pandas as pd

from striate.presentation.columns import COLUMNS
from striate.presentation.gaze_files import Gaze
from striate.presentation.timeline import Timeline
from striate.protocols.schedule import BREAK, STIMULUS_TRACK, TASK_TRACK
from striate.protocols.stepping import Record, is_onset
from striate.protocols.tables import MISSING


@dataclass
class Showing:
    """One trial as it was shown, in onset seconds."""

    record: Record
    onset_s: float
    end_s: float | None = None
    """When the phase with the onset ended, if the record goes that far."""
    button: int | None = None
    response_s: float | None = None
    """From its onset."""
    correct: bool | None = None
    difference: float | None = None
    marked: bool = False
    outcome: str | None = None
    """None if the record stops first."""

    @property
    def hit(self) -> bool:
        return self.response_s is not None and self.correct is not False


def showings(timeline: Timeline, track: str) -> list[Showing]:
    """The trials of a track that reached the screen."""
    shown: list[Showing] = []
    trial, current = None, None
    for record in timeline.journal.records:
        if record.get("track") != track:
            continue
        if (kind := record["kind"]) == "trial":
            trial, current = record, None
        if trial is None or record["trial"] != trial["trial"] or trial["trial_type"] == BREAK:
            continue
        time_s = float(timeline.onset(record["pressed" if kind == "response" else "t"]))
        if is_onset(record):
            current = Showing(trial, time_s)
            shown += [current] * (kind == "phase" or trial["shown"])
        elif current is None:
            continue
        elif kind in ("phase", "trial_end"):
            current.end_s, current.outcome = current.end_s or time_s, record.get("outcome")
        elif kind == "response":
            current.button, current.correct = record["button"], record["correct"]
            current.response_s = time_s - current.onset_s
        elif kind == "staircase":
            current.difference = record["shown"]
        elif kind == "fixation_break":
            current.marked = True
    return shown


def scored(timeline: Timeline) -> list[Showing]:
    """The task's targets or the self-paced trials, less those whose time to answer was cut short."""
    asked = showings(timeline, STIMULUS_TRACK if timeline.self_paced else TASK_TRACK)
    return [own for own in asked if own.outcome == "done" or own.response_s is not None]


def _joined(values: Iterable[float | None]) -> str:
    return ",".join("miss" if value is None else f"{value:.4f}" for value in values) or MISSING


def _answer(trial: Showing) -> Record:
    return {
        "response": trial.button,
        "response_time": trial.response_s,
        "correct": None if trial.correct is None else int(trial.correct),
    }


def _table(rows: list[Record], least: Iterable[str]) -> pd.DataFrame:
    """With columns in their documented order, and whole numbers kept whole beside n/a."""
    present = {*least, *(name for row in rows for name in row)}
    rounded = [{k: round(v, 5) if isinstance(v, float) else v for k, v in row.items()} for row in rows]
    return pd.DataFrame(rounded, columns=[name for name in COLUMNS if name in present], dtype=object)


def events_table(timeline: Timeline, gaze: Gaze | None) -> pd.DataFrame:
    probes, last_s = scored(timeline), float(timeline.onset(timeline.end))
    probes_s = [probe.onset_s for probe in probes]
    false_alarms_s = timeline.onset([record["pressed"] for record in timeline.journal.of("false_alarm")])
    rows, trials = [], showings(timeline, STIMULUS_TRACK)
    bounds_s = [-math.inf, *(trial.onset_s for trial in trials[1:]), math.inf]
    for trial, (from_s, until_s) in zip(trials, pairwise(bounds_s), strict=False):
        onset_s, end_s = trial.onset_s, trial.end_s or last_s
        valid = gaze.valid_share(onset_s, end_s) if gaze else math.nan
        row = {"onset": onset_s, "duration": end_s - onset_s, "trial_type": trial.record["trial_type"]}
        row |= trial.record["columns"] | {"gaze_valid": valid}
        if timeline.self_paced:
            outcome = "done" if trial.response_s is not None else trial.outcome or "cut_short"
            rows.append(row | _answer(trial) | {"outcome": outcome})
            continue
        own = probes[bisect_left(probes_s, from_s) : bisect_left(probes_s, until_s)]
        rows.append(
            row
            | {
                "planned_onset": float(timeline.planned_onset(trial.record["planned_s"])),
                "n_probes": len(own),
                "n_hits": sum(probe.hit for probe in own),
                "n_false_alarms": int(((from_s <= false_alarms_s) & (false_alarms_s < until_s)).sum()),
                "probe_onsets": _joined(probe.onset_s for probe in own),
                "probe_response_times": _joined(probe.response_s for probe in own),
                "fixation_break": int(trial.marked) if trial.marked or valid >= 0.5 else None,
            }
        )
    return _table(rows, ["onset", "duration", "trial_type", *["planned_onset"] * (not timeline.self_paced)])


def task_table(timeline: Timeline) -> pd.DataFrame:
    """One row for each of the task's targets."""
    rows = [
        {"onset": probe.onset_s, "trial_type": probe.record["trial_type"], "difference": probe.difference}
        | _answer(probe)
        for probe in scored(timeline)
    ]
    return _table(rows, ["onset", "trial_type"])
