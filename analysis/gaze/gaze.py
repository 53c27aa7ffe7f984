"""The analysis of one tracker's file."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from striate.analysis.bids import entities, in_order
from striate.analysis.gaze import physio
from striate.analysis.gaze.alignment import Alignment, align, from_zero
from striate.analysis.gaze.formats import read_gaze
from striate.analysis.gaze.recording import Recording
from striate.analysis.gaze.results import counts, write_results
from striate.analysis.gaze.runs import Shown, measure_run
from striate.analysis.gaze.screens import View, choose_view, given_view, logged_view
from striate.analysis.sections import Section
from striate.analysis.trials import Trials
from striate.protocols.analyses.gaze import GazeSettings
from striate.protocols.errors import StriateError
from striate.protocols.settings import validate
from striate.protocols.study import Study


def analyse_file(
    file: Path | str,
    out: Path | str,
    *,
    events: Path | str | None = None,
    message: str | None = None,
    zero: str | None = None,
    condition_column: str = "trial_type",
    duration_s: float | None = None,
    study: Path | str | None = None,
    screen_cm: tuple[float, float] | None = None,
    distance_cm: float | None = None,
    screen_px: tuple[int, int] | None = None,
    **changes: Any,
) -> Section:
    """Count a file's samples and events, find eye movements and, given `events`, compare the conditions.

    `message` is how the message at each trial's onset starts, and `zero` how the one at time zero does;
    striate's own runs need neither. The screen's geometry is the first there is of the arguments, the
    events' sidecar, the rig of `study` and the file. `changes` replace fields of `GazeSettings`.
    """
    path, opened = Path(file), Study.open(study) if study else None
    usual = opened.settings.gaze if opened else GazeSettings()
    settings = validate(GazeSettings, usual.model_dump() | changes, "The options")
    views = [given_view(screen_cm, distance_cm, screen_px)]
    is_bids = path.name.endswith(physio.ENDING)
    beside = physio.events_beside(path) if is_bids else None
    table = Path(events) if events else beside if beside and beside.is_file() else None
    if sum(own is not None for own in (message, zero)) > bool(table and not is_bids):
        raise StriateError(
            "--message or --zero lines a tracker's own file up with --events. Give one, with those."
        )
    if duration_s is not None and not 0 <= duration_s < np.inf:
        raise StriateError(f"--duration is {duration_s}. Give seconds, 0 or more.")
    shown = Shown.read(table, condition_column, duration_s) if table else None
    views += [view for source in (table, beside) if source for view in logged_view(source)]
    views += [View.of(opened.rig.screen, "the study's rig")] if opened else []

    recording, fit = read_gaze(path), None
    if table and is_bids:
        _check_same_run(path, table)
    elif table:
        messages = recording.messages
        if zero is None:
            fit = align(messages, table, path, message, condition_column)
        else:
            fit = from_zero(messages, zero, path)
        recording = _on_run_clock(recording, fit)
    if table and shown:
        _check_overlap(recording, shown.trials, path, table)
    view = choose_view(recording, views, path)
    if opened and opened.rig.emulated and view.source == views[-1].source and not recording.emulated:
        recording.warnings.append(
            "The study's rig is marked as emulated. Check that its screen is the real one."
        )
    run = measure_run(path.name, recording, view, shown, settings)
    about = counts(run) | {"file": path.name, "clock": "run" if table or is_bids else "tracker"}
    section = write_results([run], settings, Path(out), "gaze", about | {"alignment": fit and asdict(fit)})
    if fit and fit.n_matched:
        section.headline += (
            f" {fit.n_matched} of {fit.n_trials} onsets fit their messages within {fit.worst_ms:.1f} ms."
        )
    return section


def _check_same_run(path: Path, events: Path) -> None:
    """By their names or, within an attempt's folder, by the folder's."""
    own, other = (
        entities(one.name if "sub-" in one.name else one.absolute().parent.name) for one in (path, events)
    )
    attempts = {pairs["attempt"] for pairs in (own, other) if "attempt" in pairs}
    if "sub" in own and "sub" in other and (in_order(own) != in_order(other) or len(attempts) > 1):
        raise StriateError(f"{path} is not of the run in {events}. Leave out --events to use its own.")


def _check_overlap(recording: Recording, trials: Trials, path: Path, events: Path) -> None:
    first_s, last_s = recording.time_s[[0, -1]]
    if not ((trials.onset_s <= last_s) & (trials.onset_s + trials.duration_s >= first_s)).any():
        raise StriateError(
            f"{path} runs from {first_s:.1f} to {last_s:.1f} s on the run's clock, but the onsets of "
            f"{events} from {trials.onset_s[0]:.1f} to {trials.onset_s[-1]:.1f}. "
            "Check time zero, and that they are seconds."
        )


def _on_run_clock(recording: Recording, fit: Alignment) -> Recording:
    onsets_s = fit.run_time(np.array([event.onset for event in recording.events])).tolist()
    warnings = list(recording.warnings)
    if not fit.n_matched:
        warnings.append("One message gave time zero, so neither the run nor the clocks' drift was checked.")
    elif fit.n_matched < 0.9 * fit.n_trials:
        warnings.append(
            f"Only {fit.n_matched} of {fit.n_trials} trials have a message; the fit rests on those."
        )
    return replace(
        recording,
        time_s=fit.run_time(recording.time_s),
        events=[own._replace(onset=at_s) for own, at_s in zip(recording.events, onsets_s, strict=True)],
        warnings=warnings,
    )
