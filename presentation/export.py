"""Everything that is derived from one attempt's journal, written beside it."""

import pandas as pd

from striate.presentation.events import COLUMNS, events_table
from striate.presentation.gaze_files import read_gaze, write_gaze
from striate.presentation.summary import flip_onsets, summarise
from striate.presentation.timeline import Timeline
from striate.protocols.files import write_json
from striate.protocols.journal import read_journal
from striate.protocols.runlog import SIDECAR_KEY, RunLog
from striate.protocols.study import Attempt
from striate.protocols.tables import write_table


def export(attempt: Attempt, offset_volumes: int | None = None) -> RunLog | None:
    """Write the attempt's events, gaze, pulse and frame files; None if no pulse ever came."""
    journal = read_journal(attempt.best_journal)
    if journal is None or not journal.of("pulse"):
        return None
    timeline, folder = Timeline(journal, offset_volumes), attempt.folder
    gaze = read_gaze(timeline)
    events = events_table(timeline, gaze)
    log = summarise(timeline, events, gaze, attempt.best_journal.stat().st_size)

    write_table(folder / "events.tsv", events)
    pulses = {"volume": timeline.fit.volumes, "residual_ms": (timeline.fit.residuals_s * 1000).round(4)}
    write_table(folder / "pulses.tsv", pd.DataFrame(pulses))
    write_table(folder / "frames.tsv.gz", pd.DataFrame({"onset": flip_onsets(timeline).round(5)}))
    if gaze:
        write_gaze(folder, gaze, log.emulated)
    screen = journal.header["rig"]["screen"]
    sidecar = {
        "TaskName": log.protocol["name"],
        "StimulusPresentation": {
            "OperatingSystem": log.software["system"],
            "SoftwareName": "striate",
            "SoftwareVersion": log.software["striate"],
            "ScreenDistance": screen["distance_cm"] / 100,
            "ScreenOrigin": ["top", "left"],
            "ScreenRefreshRate": log.timing.refresh_hz,
            "ScreenResolution": screen["size_px"],
            "ScreenSize": [size_cm / 100 for size_cm in screen["size_cm"]],
        },
    }
    # Last, so that it vouches for the rest.
    write_json(attempt.sidecar, sidecar | COLUMNS | {SIDECAR_KEY: log.model_dump()})
    return log
