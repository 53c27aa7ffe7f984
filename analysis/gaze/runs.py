"""One run's gaze, measured: the steps that a single file and a study's runs share."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from striate.analysis.gaze.conditions import trial_table
from striate.analysis.gaze.movements import Trace, losses, make_trace, segment_edges
from striate.analysis.gaze.outlines import Outline, outlines
from striate.analysis.gaze.recording import Event, Recording
from striate.analysis.gaze.screens import View, in_degrees, what_is_missing
from striate.analysis.trials import Trials, read_trials
from striate.protocols.analyses.gaze import GazeSettings
from striate.protocols.loading import parse_protocol
from striate.protocols.runlog import RunLog, read_runlog
from striate.protocols.schedule import BLANK


@dataclass(frozen=True)
class Shown:
    """What a run's events and their log say."""

    trials: Trials
    log: RunLog | None

    @classmethod
    def read(cls, events: Path, column: str = "trial_type", duration_s: float | None = None) -> "Shown":
        log = read_runlog(events.with_suffix(".json"))
        trials, _ = read_trials(events, column=column, duration_s=duration_s, baseline=[BLANK], own=bool(log))
        return cls(trials, log)


@dataclass(frozen=True)
class RunGaze:
    name: str
    recording: Recording
    view: View
    shown: Shown | None
    trace: Trace | None = None
    """None without the screen's geometry."""
    trials: pd.DataFrame | None = None

    @property
    def log(self) -> RunLog | None:
        return self.shown.log if self.shown else None

    @property
    def emulated(self) -> bool:
        return self.recording.emulated or bool(self.log and self.log.emulated)

    def outlines(self) -> list[Outline]:
        if not self.log or not self.view.size_over_distance:
            return []
        screen_deg = 2 * math.degrees(math.atan(min(self.view.size_over_distance) / 2))
        return outlines(parse_protocol(self.log.protocol, f"The log of {self.name}"), screen_deg)

    def events(self) -> pd.DataFrame:
        """The tracker's own events, and striate's: `loss` of an eye, and `movement`."""
        recording, found = self.recording, []
        for i, eye in enumerate(recording.eyes):
            spans = losses(recording.time_s, np.isfinite(recording.xy[:, i, 0]), 1 / recording.sampling_hz)
            found += [Event(start, end - start, "loss", eye) for start, end in zip(*spans, strict=True)]
        rows = [own._asdict() | {"source": "tracker"} for own in recording.events]
        rows += [own._asdict() | {"source": "striate"} for own in found]
        if self.trace:
            rows += self.trace.movements.assign(kind="movement", source="striate").to_dict("records")
        table = pd.DataFrame(rows, columns=[*Event._fields, "source", "x_deg", "y_deg"])
        return table.sort_values("onset", kind="stable").assign(run=self.name)


def measure_run(
    name: str, recording: Recording, view: View, shown: Shown | None, settings: GazeSettings
) -> RunGaze:
    """`recording` is on the clock of `shown`."""
    if what_is_missing(view):
        return RunGaze(name, recording, view, shown)
    edges_s = segment_edges(recording.time_s, settings.segment_s, shown.trials if shown else None)
    degrees = in_degrees(recording, view)
    trace = make_trace(recording.time_s, degrees, recording.sampling_hz, edges_s, settings)
    trials = trial_table(trace, shown.trials, edges_s).assign(run=name) if shown else None
    return RunGaze(name, recording, view, shown, trace, trials)
