"""Everything that is derived from one attempt's journal, written beside it."""

import pandas as pd

from striate.localizers.retinotopy import write_apertures
from striate.presentation.columns import COLUMNS
from striate.presentation.events import events_table, task_table
from striate.presentation.gaze_files import read_gaze, write_gaze
from striate.presentation.summary import flip_onsets, summarise
from striate.presentation.timeline import Timeline
from striate.protocols.files import write_json
from striate.protocols.journal import read_journal
from striate.protocols.rig import Screen
from striate.protocols.runlog import SIDECAR_KEY, RunLog
from striate.protocols.study import Attempt
from striate.protocols.tables import write_table


def export(attempt: Attempt, offset_volumes: int | None = None) -> RunLog | None:
    """Write the attempt's events, gaze, pulse and frame files; None if the run never started."""
    journal = read_journal(attempt.best_journal)
    if journal is None or not journal.started:
        return None
    timeline, folder = Timeline(journal, offset_volumes), attempt.folder
    gaze = read_gaze(timeline)
    events = events_table(timeline, gaze)
    log = summarise(timeline, events, gaze, attempt.best_journal.stat().st_size)

    write_table(folder / "events.tsv", events)
    screen, timing = journal.header["rig"]["screen"], log.timing
    if not timeline.self_paced:
        write_table(folder / "task.tsv", task_table(timeline))
    if timeline.scanned:
        volumes = [volume * timeline.volumes_per_pulse for volume in timeline.fit.volumes]
        pulses = {"volume": volumes, "residual_ms": (timeline.fit.residuals_s * 1000).round(4)}
        write_table(folder / "pulses.tsv", pd.DataFrame(pulses))
        n_planned = journal.header["n_volumes"] - timeline.n_discarded
        n_volumes = timing.n_volumes + (offset_volumes or 0) if timing.verified else n_planned
        write_apertures(
            folder / "apertures.npy", events, Screen.model_validate(screen), n_volumes, timing.tr_s
        )
    write_table(folder / "frames.tsv.gz", pd.DataFrame({"onset": flip_onsets(timeline).round(5)}))
    if gaze:
        write_gaze(folder, gaze, log.emulated)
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
    write_json(
        attempt.sidecar, sidecar | {name: COLUMNS[name] for name in events} | {SIDECAR_KEY: log.model_dump()}
    )
    return log
