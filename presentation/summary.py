"""A run's timing, behaviour and faults, from its journal."""

from itertools import chain
from statistics import median

import numpy as np
import pandas as pd

from striate.presentation.events import scored
from striate.presentation.gaze_files import Gaze
from striate.presentation.timeline import Timeline
from striate.presentation.verdict import findings, half_done
from striate.protocols.designs.psychophysics_runs import SERIES_COLUMN
from striate.protocols.geometry import Floats
from striate.protocols.runlog import Behaviour, RunLog, Timing
from striate.protocols.schedule import BLANK


def flip_onsets(timeline: Timeline) -> Floats:
    return timeline.onset(
        list(chain.from_iterable(record["flips"] for record in timeline.journal.of("frames")))
    )


def count_dropped(intervals_s: Floats, refresh_hz: float) -> int:
    return int(np.maximum(np.round(intervals_s * refresh_hz) - 1, 0).sum())


def summarise(timeline: Timeline, events: pd.DataFrame, gaze: Gaze | None, journal_bytes: int) -> RunLog:
    header, timing = timeline.journal.header, _timing(timeline, events)
    behaviour = _behaviour(timeline, gaze, timing.recorded_s)
    found = list(findings(timeline, timing, behaviour))
    finished = {trial.record["columns"].get(SERIES_COLUMN) for trial in scored(timeline)}
    return RunLog(
        status=timeline.status,
        complete=timeline.status == "complete",
        counts=timeline.status == "complete" or half_done(timeline, behaviour),
        practice=header["protocol"]["practice"],
        timing=timing,
        behaviour=behaviour,
        warnings=[finding.text for finding in found],
        repeat_because=[finding.text for finding in found if finding.repeat],
        unfinished=sorted(set(header.get("series_trials", ())) - finished),
        journal_bytes=journal_bytes,
        **{key: header[key] for key in RunLog.model_fields if key in header},
    )


def _behaviour(timeline: Timeline, gaze: Gaze | None, recorded_s: float) -> Behaviour:
    journal, asked = timeline.journal, scored(timeline)
    times_s = [own.response_s for own in asked if own.response_s is not None]
    n_aborted = sum(record["outcome"] != "done" for record in journal.of("trial_end"))
    return Behaviour(
        n_probes=len(asked),
        n_answered=len(times_s),
        n_hits=sum(own.hit for own in asked),
        n_false_alarms=len(journal.of("false_alarm")),
        median_response_s=round(median(times_s), 4) if times_s else None,
        n_fixation_breaks=len(journal.of("fixation_break")) + n_aborted,
        gaze_valid=round(gaze.valid_share(float(timeline.planned_onset(0)), recorded_s), 4) if gaze else None,
        staircase=next(((last["next"], last["n_right"]) for last in journal.of("staircase")[-1:]), None),
    )


def _timing(timeline: Timeline, events: pd.DataFrame) -> Timing:
    fit, journal = timeline.fit, timeline.journal
    refresh_hz = next(
        (record["refresh_hz"] for record in journal.of("display")),
        journal.header["rig"]["screen"]["refresh_hz"],
    )
    flips_s = flip_onsets(timeline)
    # The tracker's own screens are no dropped frames.
    paused = (
        np.searchsorted(flips_s, timeline.onset([record["t"] for record in journal.of("calibrating")])) - 1
    )
    intervals_s = np.diff(flips_s)[~np.isin(np.arange(max(len(flips_s) - 1, 0)), paused)]
    shown = events[events.trial_type != BLANK]
    errors_s = (shown.onset - shown.get("planned_onset", shown.onset)).to_numpy(float)
    return Timing(
        tr_s=round(timeline.tr_s, 7),
        n_volumes=timeline.n_volumes - timeline.n_discarded,
        verified=len(fit.volumes) >= 2 or not timeline.scanned,
        offset_volumes=timeline.offset_volumes,
        recorded_s=round(float(timeline.onset(timeline.end)), 5),
        n_pulses=len(journal.of("pulse")),
        n_missed=fit.n_volumes - len(fit.volumes),
        n_doubled=fit.n_doubled,
        n_stray=fit.n_stray + fit.n_before,
        drift_ppm=round((fit.period_s / fit.tr_s - 1) * 1e6, 2),
        jitter_ms=round(float(np.std(fit.residuals_s)) * 1000, 3) if fit.volumes else 0.0,
        n_frames=len(flips_s),
        n_dropped=count_dropped(intervals_s, refresh_hz),
        worst_interval_ms=round(intervals_s.max(initial=0) * 1000, 3),
        worst_onset_error_ms=round(np.abs(errors_s).max(initial=0) * 1000, 3),
        refresh_hz=round(refresh_hz, 3),
    )
