"""Each participant's runs of a task, opened and checked before any is read whole."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from striate.analysis.bids import RunFiles
from striate.analysis.confounds import check_patterns
from striate.analysis.fmriprep import find_input
from striate.analysis.options import InputOptions
from striate.analysis.scans import Scan, check_skips, open_scans, why_left_out
from striate.protocols.errors import StriateError


@dataclass(frozen=True)
class Job:
    """One participant's runs of one task, checked as far as headers and events allow."""

    root: Path
    sub: str
    task: str
    scans: list[Scan]
    notes: list[str]

    @property
    def stem(self) -> str:
        return f"sub-{self.sub}_task-{self.task}"


def open_job(root: Path, sub: str, task: str, runs: Sequence[RunFiles], options: InputOptions) -> Job:
    reasons = [why_left_out(run, options.skip) for run in runs]
    notes = [f"{run.name} is left out: {why}." for run, why in zip(runs, reasons, strict=True) if why]
    kept = [run for run, why in zip(runs, reasons, strict=True) if not why]
    if scans := open_scans(root, kept, options) if kept else []:
        notes += check_patterns(
            {scan.name: scan.confounds_file.available for scan in scans}, options.confounds
        )
    return Job(root, sub, task, scans, notes)


def open_jobs(
    bids: Path | str,
    task: str,
    subs: Sequence[str],
    derivatives: Path | str | None,
    options: InputOptions,
    tell: Callable[[str], None],
) -> list[Job]:
    """Those of `subs`, or of everyone, who have a run to fit."""
    root, found = find_input(Path(bids), task, subs, Path(derivatives) if derivatives else None)
    check_skips([run for runs in found.values() for run in runs], options.skip)
    jobs = [open_job(root, sub, name, runs, options) for (sub, name), runs in found.items()]
    if not any(job.scans for job in jobs):
        raise StriateError(f"{root} has no run of {task} to fit. {' '.join(jobs[0].notes)}")
    for job in jobs:
        if not job.scans:
            tell(f"sub-{job.sub} has no run to fit. {' '.join(job.notes)}")
    return [job for job in jobs if job.scans]
