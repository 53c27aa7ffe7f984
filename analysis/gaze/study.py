"""Gaze within `analyze`: one participant's runs of a task, and the group."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from striate.analysis.bids import RunFiles
from striate.analysis.gaze import physio
from striate.analysis.gaze.conditions import ALL, MEASURES, compare_conditions, verdict
from striate.analysis.gaze.figures import gaze_figure
from striate.analysis.gaze.results import EMULATED, TITLE, Stored, counts, write_all, write_results
from striate.analysis.gaze.runs import Shown, measure_run
from striate.analysis.gaze.screens import choose_view, logged_view
from striate.analysis.scans import why_left_out
from striate.analysis.sections import Section
from striate.protocols.errors import StriateError
from striate.protocols.files import check_format, read_json
from striate.protocols.geometry import Floats
from striate.protocols.settings import validate
from striate.protocols.study import Study
from striate.protocols.tables import numbers, read_table


def analyse_gaze(study: Study, runs: Sequence[RunFiles], out: Path, stem: str) -> Section | None:
    """Write `stem`_gaze.json, its tables and its figure into `out`. None if no run that counts has gaze."""
    settings, measured, without = study.settings.gaze, [], []
    for run in runs:
        if not run.events or why_left_out(run, study.settings.analysis.skip_runs):
            continue
        if not (files := physio.gaze_files(run.events)):
            without.append(run.name)
            continue
        recording = physio.read_physio(files)
        view = choose_view(recording, logged_view(run.events), files[0])
        measured.append(measure_run(run.name, recording, view, Shown.read(run.events), settings))
    if not measured:
        return None
    about = {"runs": {run.name: counts(run) for run in measured}}
    section = write_results(measured, settings, out, f"{stem}_gaze", about)
    section.warnings += [f"{name} has no gaze." for name in without]
    return section


def repeated_measures(values: Floats) -> tuple[float, str, float]:
    """F, its degrees of freedom and p for the conditions of `values`, (participants, conditions)."""
    n, k = values.shape
    within = values - values.mean(axis=1, keepdims=True)
    effect = within.mean(axis=0)
    df = k - 1, (k - 1) * (n - 1)
    error = np.square(within - effect).sum() / df[1]
    f = float(n * effect @ effect / df[0] / error) if error > 0 else np.nan
    return f, f"{df[0]}, {df[1]}", float(stats.f.sf(f, *df))


def group_gaze(study: Study, stems_and_folders: Sequence[tuple[Path, str]], out: Path, stem: str) -> Section:
    """Test the conditions across participants, from what `analyse_gaze` stored in each (folder, stem).

    Participants without gaze are passed over. With under two, or no shared condition, nothing is written.
    """
    found = {own: kept for folder, own in stems_and_folders if (kept := _read_participant(folder, own))}
    if len(found) < 2:
        return Section(title=TITLE, headline="Fewer than two participants have gaze.")
    summaries = [summary for summary, _ in found.values()]
    if len({summary.emulated for summary in summaries}) > 1:
        emulated = next(own for own, (summary, _) in found.items() if summary.emulated)
        raise StriateError(f"The gaze of {emulated} is emulated and that of others is not. Group them apart.")
    everyone = pd.concat(
        [table.assign(participant=own) for own, (_, table) in found.items()], ignore_index=True
    )
    shared = everyone[everyone.groupby("trial_type").participant.transform("size") == len(found)]
    if shared.empty:
        return Section(title=TITLE, headline=f"No condition has gaze from all {len(found)} participants.")

    settings, sets = study.settings.gaze, summaries[0].class_sets
    units = shared.assign(stratum=shared.groupby("participant").ngroup(), weight=1.0)
    tests = compare_conditions(units, sets, settings.permutations)
    wide = shared.pivot(index="participant", columns="trial_type", values=list(MEASURES))
    classic = [
        repeated_measures((own if name == ALL else own.filter(sets[name])).to_numpy())
        for name, own in zip(tests.conditions, (wide[measure] for measure in tests.measure), strict=True)
    ]
    tests = tests.join(pd.DataFrame(classic, columns=["f", "df", "p_f"]))
    by_condition = shared.groupby("trial_type")[list(MEASURES)]
    means = by_condition.mean().join(by_condition.sem().add_suffix("_se")).assign(n_participants=len(found))

    stored = summaries[0].model_copy(update={"settings": settings, "conditions_differ": None})
    headline = f"{EMULATED * stored.emulated}{len(found)} participants. {verdict(tests)}"
    section = Section(title=TITLE, headline=headline, methods=_methods(settings.permutations))
    if differing := [own for own, (summary, _) in found.items() if summary.conditions_differ]:
        section.warnings.append(
            f"Gaze differs between conditions within {', '.join(differing)}. The group's tests see only "
            "shifts that participants share."
        )
    if outdated := [
        own
        for own, (summary, _) in found.items()
        if summary.settings.model_copy(update={"permutations": settings.permutations}) != settings
    ]:
        section.warnings.append(
            f"The gaze of {', '.join(outdated)} was measured with other settings. Analyse them again."
        )
    if n_unshared := everyone.trial_type.nunique() - len(means):
        section.warnings.append(f"{n_unshared} conditions are left out, as not everyone has gaze in them.")
    tables = {"conditions": means.reset_index(), "tests": tests, "participants": everyone}
    summary = {"participants": list(found), **stored.model_dump(exclude={"conditions_differ"})}
    write_all(section, out, f"{stem}_gaze", summary, tables)
    title = "Emulated gaze" * stored.emulated
    figure = gaze_figure(tables["conditions"], [], stored.outlines, settings.radius_deg, title, shared)
    section.add_figure(out, f"{stem}_gaze", figure, "Mean gaze by condition. Faint points are participants.")
    return section


def _read_participant(folder: Path, stem: str) -> tuple[Stored, pd.DataFrame] | None:
    source, path = folder / f"{stem}_gaze.json", folder / f"{stem}_gaze_conditions.tsv"
    if not source.is_file() or not path.is_file():
        return None
    values = read_json(source)
    check_format(values.get("format_version"), source)
    if (table := read_table(path, ["trial_type", *MEASURES])).empty:
        return None
    means = table[["trial_type"]].assign(**{name: numbers(table, name, path) for name in MEASURES})
    return validate(Stored, values, source), means


def _methods(permutations: int) -> str:
    return (
        "Each participant's mean gaze position and rate of eye movements were compared between conditions by "
        f"{permutations:,} permutations of the conditions within participants, with Holm's correction, "
        "and by a repeated-measures analysis of variance."
    )
