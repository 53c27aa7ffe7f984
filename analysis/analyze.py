"""Every analysis that a study's data support, and its report."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from striate.analysis.bids import RunFiles, find_runs, narrow_runs
from striate.analysis.confounds import NONE
from striate.analysis.decoding_figures import decoding_figure
from striate.analysis.derivatives import describe_dataset
from striate.analysis.fit_figures import describe
from striate.analysis.fmriprep import with_derivatives
from striate.analysis.glm import fit_plan
from striate.analysis.jobs import open_job
from striate.analysis.occlusion import decode_patch, read_areas
from striate.analysis.options import GlmOptions
from striate.analysis.plans import plan_fit
from striate.analysis.preprocessing.preprocess import preprocess
from striate.analysis.report import write_report
from striate.analysis.run_figures import design_figure, timing_figure
from striate.analysis.scans import check_skips, log_of, why_left_out
from striate.analysis.summary import Summary, read_summary, results_folder
from striate.analysis.volumes import Header
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import replacing, write_json
from striate.protocols.journal import read_journal
from striate.protocols.plotting import save_figure
from striate.protocols.protocol import task_label
from striate.protocols.settings import validate
from striate.protocols.study import Run, Study

_SCREENSHOT_PX = 512


@dataclass(frozen=True)
class Analysed:
    report: Path
    summaries: list[Summary]
    """Of the participants and tasks that were analysed in this call."""

    @property
    def failures(self) -> list[str]:
        return [summary.failure for summary in self.summaries if summary.failure]


def analyze(
    study: Path | str, *, subs: Sequence[str] = (), tell: Callable[[str], None] = lambda message: None
) -> Analysed:
    """Analyse `subs`, or everyone, into derivatives/striate. The report covers the whole study.

    Bad input stops only the participant and task that it belongs to; see `Analysed.failures`.
    """
    opened = Study.open(study)
    analysis, everyone = opened.settings.analysis, find_runs(opened.root)
    if analysis.derivatives:
        everyone = with_derivatives(everyone, opened.root / analysis.derivatives)
    chosen = narrow_runs(everyone, opened.root, None, subs)
    check_skips([run for runs in everyone.values() for run in runs], analysis.skip_runs)
    options = _options(opened, {task for _, task in everyone})
    describe_dataset(results_folder(opened), "striate results")
    summaries = []
    for (sub, task), runs in chosen.items():
        summaries.append(summary := Summary(sub=sub, task=task))
        try:
            _describe_runs(opened, summary, runs)
            _analyse_images(opened, summary, runs, options[task], tell)
        except StriateError as error:
            # Results are shared, so they name files from the study's folder.
            summary.failure = (
                str(error).replace(f"{opened.root}{os.sep}", "").replace(f" {opened.root} ", " STUDY ")
            )
        for outdated in read_summary(opened, sub, task).paths(opened) - summary.paths(opened):
            outdated.unlink(missing_ok=True)
        write_json(summary.file(opened), summary.model_dump())
    report = write_report(opened, [read_summary(opened, *key) for key in everyone], _unrecovered(opened))
    return Analysed(report, summaries)


def _options(study: Study, tasks: set[str]) -> dict[str, GlmOptions]:
    """Those of each task."""
    analysis = study.settings.analysis
    contrasts: dict[str, list[str]] = {task: [] for task in tasks}
    for text in analysis.contrasts:
        task, colon, formula = text.partition(":")
        if not colon or (label := task_label(task.strip())) not in tasks:
            raise StriateError(
                f"{study.settings_file}: the contrast {text!r} must begin with a task that has runs, and a "
                f"colon. {suggestion(task, tasks)}"
            )
        contrasts[label].append(formula.strip())
    shared = analysis.model_dump(include=set(GlmOptions.model_fields)) | {"skip": analysis.skip_runs}
    return {
        task: validate(GlmOptions, shared | {"contrasts": own}, study.settings_file)
        for task, own in contrasts.items()
    }


def _describe_runs(study: Study, summary: Summary, runs: list[RunFiles]) -> None:
    summary.logs = {run.name: log for run in runs if (log := log_of(run))}
    logged = {run.name: run.events for run in runs if run.name in summary.logs and run.events}
    if not logged:
        return
    # The lab may have added entities, such as acq, to the names under which the runs were logged.
    folders = {
        run.name: study.attempt(
            Run(summary.sub, run.entities.get("ses"), summary.task, run.number), log.attempt
        ).folder
        for run in runs
        if (log := summary.logs.get(run.name))
    }
    _save(study, summary, "timing", timing_figure(logged, folders, summary.logs))
    _save(study, summary, "design", design_figure(logged))
    shots = {
        path.stem: path for folder in folders.values() for path in sorted(folder.glob("screenshots/*.png"))
    }
    for number, (name, path) in enumerate(shots.items(), start=1):
        summary.screenshots[name] = f"{summary.stem}_screenshot-{number}.png"
        with (
            Image.open(path) as image,
            replacing(summary.figure_file(study, summary.screenshots[name])) as draft,
        ):
            image.thumbnail((_SCREENSHOT_PX, _SCREENSHOT_PX), Image.Resampling.LANCZOS)
            image.save(draft)


def _analyse_images(
    study: Study, summary: Summary, runs: list[RunFiles], options: GlmOptions, tell: Callable[[str], None]
) -> None:
    counting = [run for run in runs if not why_left_out(run, options.skip)]
    if not any(run.images for run in counting):
        if counting:
            summary.notes.append("There are no BOLD images yet, so only the logs are shown.")
        elif not all(log.practice for log in summary.logs.values()) or not summary.logs:
            summary.notes += open_job(study.root, summary.sub, summary.task, runs, options).notes
        return
    if not any(run.events for run in counting):
        summary.notes.append("These images have no events, so there is nothing to fit.")
        return
    if study.settings.analysis.preprocess and not study.settings.analysis.derivatives:
        runs = _preprocessed(study, summary, runs, options, tell)
    plan = plan_fit(open_job(study.root, summary.sub, summary.task, runs, options), options)
    image, areas, patch = plan.job.scans[0].header, {}, None
    if not any(scan.log and "occluded" in scan.log.class_sets for scan in plan.job.scans):
        summary.notes.append(
            "No events.json names an occlusion protocol, so nothing is decoded; see striate decode."
        )
    elif isinstance(image, Header):
        areas = read_areas(study, summary, image)
    else:
        summary.notes.append("The occluded patch is looked for only in volumes, so nothing is decoded.")
    fit = fit_plan(plan, summary.folder(study), None, tell)
    summary.glm = fit.provenance
    summary.files += [path.name for path in fit.files]
    if areas and isinstance(image, Header):
        patch = decode_patch(study, summary, fit, image.grid, areas, tell)
    summary.quality, by_topic = describe(fit, areas, patch)
    for topic, figure in by_topic.items():
        _save(study, summary, topic, figure)
    if summary.decoding:
        _save(study, summary, "decoding", decoding_figure(summary.decoding))


def _preprocessed(
    study: Study, summary: Summary, runs: list[RunFiles], options: GlmOptions, tell: Callable[[str], None]
) -> list[RunFiles]:
    """`runs` with corrected images. Faults in the raw files are refused first, by their own names."""
    key, folder = (summary.sub, summary.task), study.derivatives / "preprocessed"
    raw = options.model_copy(update={"confounds": (NONE,)})
    # One at a time, since raw visits may lie on different grids.
    left_out = [run.name for run in runs if not open_job(study.root, *key, [run], raw).scans]
    preprocess(study.root, folder, subs=[summary.sub], task=summary.task, skip=left_out, tell=tell)
    # The folder may still hold a run that the lab has since removed.
    return [
        run for run in with_derivatives({key: runs}, folder)[key] if run.name in {own.name for own in runs}
    ]


def _save(study: Study, summary: Summary, topic: str, figure: Figure) -> None:
    summary.figures[topic] = f"{summary.stem}_{topic}.png"
    save_figure(summary.figure_file(study, summary.figures[topic]), figure)


def _unrecovered(study: Study) -> list[str]:
    """Attempts that got as far as a pulse, but whose files were never written."""
    return [
        f"{attempt.run.stem}, attempt {attempt.number}"
        for attempt in study.attempts()
        if not attempt.sidecar.exists()
        and attempt.best_journal.exists()
        and (journal := read_journal(attempt.best_journal))
        and journal.started
    ]
