"""A run's timing, behaviour and faults, from its journal."""

from collections.abc import Iterator
from itertools import chain
from statistics import median

import numpy as np
import pandas as pd

from striate.presentation.events import scored_probes
from striate.presentation.gaze_files import Gaze
from striate.presentation.timeline import Timeline
from striate.protocols.geometry import Floats
from striate.protocols.runlog import Behaviour, RunLog, Timing


def flip_onsets(timeline: Timeline) -> Floats:
    return timeline.onset(
        list(chain.from_iterable(record["flips"] for record in timeline.journal.of("frames")))
    )


def summarise(timeline: Timeline, events: pd.DataFrame, gaze: Gaze | None, journal_bytes: int) -> RunLog:
    header, timing = timeline.journal.header, _timing(timeline, events)
    probes = scored_probes(timeline)
    times_s = [probe.response_s for probe in probes if probe.response_s is not None]
    behaviour = Behaviour(
        n_probes=len(probes),
        n_hits=len(times_s),
        n_false_alarms=len(timeline.journal.of("false_alarm")),
        median_response_s=round(median(times_s), 4) if times_s else None,
        n_fixation_breaks=len(timeline.journal.of("fixation_break")),
        gaze_valid=round(gaze.valid_share(float(timeline.planned_onset(0)), timing.recorded_s), 4)
        if gaze
        else None,
    )
    return RunLog(
        status=timeline.status,
        complete=timeline.status == "complete",
        counts=timeline.status == "complete",
        practice=header["protocol"]["practice"],
        timing=timing,
        behaviour=behaviour,
        warnings=list(_warnings(timeline, timing, behaviour)),
        journal_bytes=journal_bytes,
        **{key: header[key] for key in RunLog.model_fields if key in header},
    )


def _timing(timeline: Timeline, events: pd.DataFrame) -> Timing:
    fit, journal = timeline.fit, timeline.journal
    refresh_hz = next(
        (record["refresh_hz"] for record in journal.of("display")),
        journal.header["rig"]["screen"]["refresh_hz"],
    )
    flips_s = flip_onsets(timeline)
    intervals_s = np.diff(flips_s)
    errors_s = (events.onset - events.planned_onset).to_numpy(float)
    return Timing(
        tr_s=round(fit.tr_s, 7),
        n_volumes=fit.n_volumes - timeline.n_discarded,
        verified=len(fit.volumes) >= 2,
        offset_volumes=timeline.offset_volumes,
        recorded_s=round(float(timeline.onset(timeline.end)), 5),
        n_pulses=len(journal.of("pulse")),
        n_missed=fit.n_volumes - len(fit.volumes),
        n_doubled=fit.n_doubled,
        n_stray=fit.n_stray + fit.n_before,
        drift_ppm=round((fit.period_s / fit.tr_s - 1) * 1e6, 2),
        jitter_ms=round(float(np.std(fit.residuals_s)) * 1000, 3),
        n_frames=len(flips_s),
        n_dropped=int(np.maximum(np.round(intervals_s * refresh_hz) - 1, 0).sum()),
        worst_interval_ms=round(intervals_s.max(initial=0) * 1000, 3),
        worst_onset_error_ms=round(np.abs(errors_s).max(initial=0) * 1000, 3),
        refresh_hz=round(refresh_hz, 3),
    )


def _pulse_warnings(timeline: Timeline, timing: Timing) -> Iterator[str]:
    journal, fit = timeline.journal, timeline.fit
    planned_tr_s, n_planned = journal.header["protocol"]["tr_s"], journal.header["n_volumes"]
    if not timing.verified:
        yield (
            "Onsets are unverified: with fewer than two pulses they rest on the start signal and the "
            "nominal TR."
        )
    if fit.tr_s != planned_tr_s:
        yield f"The pulses show a TR of {timing.tr_s:.4f} s, not the protocol's {planned_tr_s:g} s."
    if fit.n_before:
        yield "A signal that was not the scanner's started the run; onsets count from the first real pulse."
    if timing.n_missed + fit.n_stray > 0.02 * fit.n_volumes:
        yield f"{timing.n_missed} pulses were missed and {fit.n_stray} fitted no volume."
    if timeline.status != "complete":
        return
    if timing.verified and fit.n_volumes != n_planned:
        yield f"The pulses span {fit.n_volumes} volumes; {n_planned} were planned."
    if not any(record["pulses_stopped"] for record in journal.of("end")):
        yield "Logging ended before the pulses did."


def _screen_warnings(timeline: Timeline, timing: Timing) -> Iterator[str]:
    if timing.n_dropped > 0.01 * timing.n_frames:
        yield f"{timing.n_dropped} of {timing.n_frames} frames were dropped."
    if (error_ms := timing.worst_onset_error_ms) > 2 * 1000 / timing.refresh_hz:
        yield f"An onset was {error_ms:.0f} ms from its plan (events hold the measured times)."
    if n_unshown := sum(not record["shown"] for record in timeline.journal.of("trial")):
        yield f"{n_unshown} trials passed while the screen was stalled, and are not in the events."


def _warnings(timeline: Timeline, timing: Timing, behaviour: Behaviour) -> Iterator[str]:
    """What someone should look at. Alarms come without their detail, which can name paths."""
    journal = timeline.journal
    if timeline.status != "complete":
        yield f"The run is incomplete: {timeline.status} at {timing.recorded_s:.1f} s."
    if timeline.status == "interrupted" and not journal.header["emulated"]:
        for record in journal.of("tracker"):
            yield f"The EyeLink's own file was not fetched. It is on the host as {record['edf']}."
    yield from _pulse_warnings(timeline, timing)
    yield from _screen_warnings(timeline, timing)
    if behaviour.n_probes >= 10 and behaviour.n_hits < 0.6 * behaviour.n_probes:
        yield f"Only {behaviour.n_hits} of {behaviour.n_probes} task targets were answered."
    if journal.n_damaged:
        yield f"{journal.n_damaged} lines of the journal are damaged."
    yield from dict.fromkeys(record["message"] for record in journal.of("alarm"))
