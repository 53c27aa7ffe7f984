"""Measured gaze as tables, a figure and a section of the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from striate.analysis.gaze import conditions
from striate.analysis.gaze.figures import MAX_NAMED, gaze_figure
from striate.analysis.gaze.outlines import Outline
from striate.analysis.gaze.runs import RunGaze
from striate.analysis.gaze.screens import what_is_missing
from striate.analysis.sections import Section
from striate.protocols.analyses.gaze import GazeSettings
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.tables import write_table

TITLE = "Gaze"
EMULATED = "Emulated gaze. "
_TABLES = ("events", "trials", "conditions", "tests")
_RESTLESS = 0.25
_HEADINGS = {
    "trial_type": "Condition",
    "n_trials": "Trials",
    "n_participants": "Participants",
    "x_deg": "x (deg)",
    "y_deg": "y (deg)",
    "n_movements": "Movements",
    "movements_per_min": "Per minute",
    "conditions": "Conditions",
    "measure": "Measure",
    "range": "Range of means (deg, or per minute)",
    "p": "p",
    "p_holm": "Corrected p",
    "f": "F",
    "df": "df",
    "p_f": "p of F",
}


class Stored(BaseModel):
    """What gaze.json holds besides the counts, and all that a group's analysis needs of it."""

    format_version: int = FORMAT_VERSION
    emulated: bool
    settings: GazeSettings
    class_sets: dict[str, list[str]]
    outlines: list[Outline]
    conditions_differ: bool | None
    """None if nothing could be tested."""


def counts(run: RunGaze) -> dict[str, Any]:
    recording, trace = run.recording, run.trace
    kinds = [event.kind for event in recording.events]
    return {
        "format": recording.format,
        "n_samples": len(recording.time_s),
        "sampling_hz": recording.sampling_hz,
        "eyes": recording.eyes,
        "n_recordings": recording.n_recordings,
        "n_missing": dict(
            zip(recording.eyes, np.isnan(recording.xy[..., 0]).sum(axis=0).tolist(), strict=True)
        ),
        **{f"n_{kind}s": kinds.count(kind) for kind in ("fixation", "saccade", "blink")},
        "n_messages": len(recording.messages),
        "geometry_from": run.view.source if trace else None,
        "screen_size_over_distance": run.view.size_over_distance,
        "usable_s": len(trace.time_s) * trace.step_s if trace else None,
        "offset_deg": trace.offset_deg if trace else None,
        "n_movements": len(trace.movements) if trace else None,
    }


def write_results(
    runs: Sequence[RunGaze], settings: GazeSettings, out: Path, name: str, about: Mapping[str, object]
) -> Section:
    """Write `name`.json, which begins with `about`, the tables `name`_*.tsv and the figure."""
    traces = [run.trace for run in runs if run.trace]
    sets = {key: own for run in runs if run.log for key, own in run.log.class_sets.items()}
    tables = {"events": pd.concat([run.events() for run in runs])}
    if measured := [run.trials for run in runs if run.trials is not None]:
        trials = pd.concat(measured, ignore_index=True)
        tests = conditions.compare_conditions(conditions.stretches(trials), sets, settings.permutations)
        tables |= {"trials": trials, "conditions": conditions.condition_table(trials), "tests": tests}
    tested = "tests" in tables and len(tables["tests"]) > 0
    stored = Stored(
        emulated=any(run.emulated for run in runs),
        settings=settings,
        class_sets=sets,
        outlines=runs[0].outlines(),
        conditions_differ=bool((tables["tests"].p_holm < conditions.ALPHA).any()) if tested else None,
    )
    section = Section(title=TITLE, headline=EMULATED * stored.emulated + _headline(runs, tables))
    for run in runs:
        section.warnings += [f"{run.name}: " * (len(runs) > 1) + own for own in _warnings(run, settings)]
    if stored.conditions_differ:
        section.warnings.append("Gaze differs between conditions, so differences in the brain may follow it.")
    write_all(section, out, name, {**about, **stored.model_dump()}, tables)
    if traces:
        section.methods = _methods(settings, runs[0].view.source, tested)
        title = "Emulated gaze" * stored.emulated
        figure = gaze_figure(tables.get("conditions"), traces, stored.outlines, settings.radius_deg, title)
        caption = f"Crosses are eye movements; the circle and dashes are {settings.radius_deg:g} deg out."
        section.add_figure(out, name, figure, caption)
    else:
        for ending in ("png", "svg"):
            (out / "figures" / f"{name}.{ending}").unlink(missing_ok=True)
    return section


def write_all(
    section: Section, out: Path, name: str, summary: dict[str, object], tables: Mapping[str, pd.DataFrame]
) -> None:
    """Write the tables, remove any others that an earlier call left, and show the short ones."""
    paths = {kind: out / f"{name}_{kind}.tsv" for kind in (*_TABLES, *tables)}
    for kind, path in paths.items():
        write_table(path, tables[kind].round(5)) if kind in tables else path.unlink(missing_ok=True)
    # Last, so that it vouches for the rest.
    write_json(out / f"{name}.json", summary | {"software": software_versions()})
    section.add_files(out, out / f"{name}.json", *(paths[kind] for kind in tables))
    for kind, caption in [("conditions", "Gaze by condition"), ("tests", "Tests across conditions")]:
        if kind in tables and 0 < len(table := tables[kind]) <= MAX_NAMED:
            shown = table[[column for column in _HEADINGS if column in table]].round({"x_deg": 3, "y_deg": 3})
            section.add_table(
                caption, shown.replace({"measure": conditions.MEASURES}).rename(columns=_HEADINGS)
            )


def _headline(runs: Sequence[RunGaze], tables: Mapping[str, pd.DataFrame]) -> str:
    first, traces = runs[0].recording, [run.trace for run in runs if run.trace]
    n_samples = sum(len(run.recording.time_s) for run in runs)
    text = f"{n_samples:,} samples at {first.sampling_hz:.4g} Hz (eyes: {', '.join(first.eyes)})."
    if traces:
        n_movements = sum(len(trace.movements) for trace in traces)
        minutes = sum(len(trace.time_s) * trace.step_s for trace in traces) / 60
        length = f"{minutes:.3g} minutes" if minutes >= 2 else f"{60 * minutes:.3g} s"
        text += f" {n_movements:,} eye movement{'s' * (n_movements != 1)} in {length} of usable gaze."
    return f"{text} {conditions.verdict(tables['tests'])}" if "tests" in tables else text


def _warnings(run: RunGaze, settings: GazeSettings) -> list[str]:
    found = list(run.recording.warnings)
    if missing := what_is_missing(run.view):
        found.append(missing)
    if trace := run.trace:
        if len(trace.time_s) < conditions.MIN_SEEN * len(run.recording.time_s):
            found.append(
                f"Only {len(trace.time_s) / len(run.recording.time_s):.0%} of the samples are usable."
            )
        elif (away := np.mean(np.hypot(*trace.xy_deg.T) > settings.radius_deg)) > _RESTLESS:
            found.append(
                f"Gaze is away from fixation {away:.0%} of the time; these measures assume a fixation task."
            )
        elif settings.detrend and trace.offset_deg > settings.radius_deg:
            found.append(
                f"Gaze lay {trace.offset_deg:.1f} deg from the screen's centre before detrending: the "
                "calibration had slipped, or the participant fixated elsewhere."
            )
    if run.trials is not None and (unused := int((run.trials.used == 0).sum())) > 0.2 * len(run.trials):
        found.append(
            f"{unused} of {len(run.trials)} trials are left out, as the eye was seen for under half."
        )
    return found


def _methods(settings: GazeSettings, source: str, tested: bool) -> str:
    drift = (
        "A line through the samples at fixation was removed from each sequence of trials or, without "
        f"sequences, from stretches of about {settings.segment_s:g} s."
        if settings.detrend
        else "Fixation was taken as the screen's centre."
    )
    tests = (
        f" Mean position and movement rate were compared between conditions by {settings.permutations:,} "
        "permutations of the trials' labels within each such stretch, consecutive trials of one condition "
        "counting as one, with Holm's correction."
    )
    return (
        f"Gaze was converted to degrees with the screen's geometry from {source}. Blinks and "
        f"{settings.blink_margin_s * 1000:g} ms either side were left out. {drift} An eye movement was gaze "
        f"beyond {settings.radius_deg:g} deg for at least {settings.min_duration_s * 1000:g} ms."
        + tests
        * tested
    )
