"""What a task's logs show without any image: timing, design, screenshots and gaze."""

from PIL import Image

from striate.analysis.bids import RunFiles
from striate.analysis.gaze.study import analyse_gaze
from striate.analysis.run_figures import design_figure, timing_figure
from striate.analysis.scans import log_of
from striate.analysis.summary import Summary
from striate.protocols.files import replacing
from striate.protocols.study import Run, Study

_SCREENSHOT_PX = 512


def describe_runs(study: Study, summary: Summary, runs: list[RunFiles]) -> None:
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
    summary.add_figure(study, "timing", timing_figure(logged, folders, summary.logs))
    summary.add_figure(study, "design", design_figure(logged))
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


def describe_gaze(study: Study, summary: Summary, runs: list[RunFiles]) -> None:
    if section := analyse_gaze(study, runs, summary.folder(study), summary.stem):
        summary.sections["gaze"] = section
