"""Every analysis that a study's data support, and its report."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from striate.analysis import figures
from striate.analysis.bids import RunFiles, find_runs, select_runs
from striate.analysis.derivatives import describe_dataset
from striate.analysis.glm import fit_plan, plan_fit
from striate.analysis.jobs import open_job
from striate.analysis.occlusion import decode_patch, read_areas
from striate.analysis.options import GlmOptions
from striate.analysis.report import write_report
from striate.analysis.run_figures import design_figure, timing_figure
from striate.analysis.scans import check_skips, log_of, why_left_out
from striate.analysis.summary import Summary, read_summary, results_folder
from striate.analysis.volumes import Header
from striate.protocols.errors import StriateError
from striate.protocols.files import replacing, write_json
from striate.protocols.journal import read_journal
from striate.protocols.plotting import save_figure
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
    analysis, chosen = opened.settings.analysis, select_runs(opened.root, None, subs)
    options = GlmOptions(latency_s=analysis.latency_s, skip=analysis.skip_runs)
    everyone = find_runs(opened.root)
    check_skips([run for runs in everyone.values() for run in runs], options.skip)
    describe_dataset(results_folder(opened), "striate results")
    summaries = []
    for (sub, task), runs in chosen.items():
        summaries.append(summary := Summary(sub=sub, task=task))
        try:
            _describe_runs(opened, summary, runs)
            _analyse_images(opened, summary, runs, options, tell)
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
    job = open_job(study.root, summary.sub, summary.task, runs, options)
    image = job.scans[0].header
    assert isinstance(image, Header)  # select_runs finds only NIfTI
    occlusion = any(scan.log and "occluded" in scan.log.class_sets for scan in job.scans)
    areas = read_areas(study, summary, image) if occlusion else {}
    fit = fit_plan(plan_fit(job, options), summary.folder(study), None, tell)
    summary.glm = fit.provenance
    summary.files += [path.name for path in fit.files]
    if not occlusion:
        summary.notes.append(
            "No events.json names an occlusion protocol, so nothing is decoded; see striate decode."
        )
    if fit.provenance.latency.fit:
        _save(study, summary, "latency", figures.latency_figure(fit.provenance.latency))
    patch = decode_patch(study, summary, fit, image.grid, areas, tell) if areas else None
    _save(study, summary, "maps", figures.maps_figure(fit.maps, image.grid, areas, patch))
    if summary.decoding:
        _save(study, summary, "decoding", figures.decoding_figure(summary.decoding))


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
