"""From a BIDS dataset to a betas file and maps for each participant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import h5py
import numpy as np
from pydantic import Field

from striate.analysis.betas import Provenance, RunFit, write_labels
from striate.analysis.bids import RunFiles, select_runs
from striate.analysis.contrasts import fit_contrasts
from striate.analysis.design import Contrasts, Design, make_design
from striate.analysis.latency import Latency, estimate_latency
from striate.analysis.ols import fit_trials
from striate.analysis.scans import Scan, check_skips, open_scans, why_left_out
from striate.analysis.series import Series, load_series
from striate.analysis.volumes import write_image
from striate.localizers.mapping import SURROUND, TARGET
from striate.protocols.errors import StriateError
from striate.protocols.files import replacing, software_versions
from striate.protocols.geometry import Floats
from striate.protocols.regressors import HIGH_PASS_HZ
from striate.protocols.settings import Settings, validate

TARGET_MINUS_SURROUND = "targetMinusSurround"
_CONTRASTS: Contrasts = {
    "all": {},
    TARGET: {TARGET: 1},
    SURROUND: {SURROUND: 1},
    TARGET_MINUS_SURROUND: {TARGET: 1, SURROUND: -1},
}
_HIGH_INFLATION = 20


class GlmOptions(Settings):
    method: Literal["ols"] = "ols"
    duration_s: float | None = Field(None, ge=0, le=3600)
    """Replaces every trial's duration."""
    latency_s: float | None = Field(None, ge=-30, le=30)
    """Added to every onset. None estimates it."""
    condition_column: str = "trial_type"
    skip: tuple[str, ...] = ()
    """Runs to leave out, by name or by entities such as `run-03`."""


@dataclass(frozen=True)
class GlmResult:
    betas: Path
    maps: dict[str, Path]
    """`mask`, `mean`, `r2`, and a t map under each contrast's name."""
    provenance: Provenance
    dof: dict[str, int]
    """Of each t map."""


@dataclass(frozen=True)
class Job:
    """One participant's runs of one task, checked as far as headers and events allow."""

    sub: str
    task: str
    scans: list[Scan]
    notes: list[str]


def fit_glm(
    bids: Path | str,
    task: str,
    out: Path | str,
    *,
    subs: Sequence[str] = (),
    mask: Path | str | None = None,
    tell: Callable[[str], None] = lambda message: None,
    **options: object,
) -> list[GlmResult]:
    """Fit `task` for each of `subs`, or for everyone, writing into `out`. `options` are `GlmOptions`.

    The images are fitted as they are: nothing corrects motion or slice timing.
    """
    root, settings = Path(bids), validate(GlmOptions, options, "glm")
    found = select_runs(root, task, subs)
    check_skips([run for runs in found.values() for run in runs], settings.skip)
    jobs = [prepare(root, sub, name, runs, settings) for (sub, name), runs in found.items()]
    if not any(job.scans for job in jobs):
        raise StriateError(f"{root} has no run of {task} to fit. {' '.join(jobs[0].notes)}")
    results = []
    for job in jobs:
        if job.scans:
            results.append(fit_job(job, Path(out), Path(mask) if mask else None, settings, tell))
        else:
            tell(f"sub-{job.sub} has no run to fit. {' '.join(job.notes)}")
    return results


def prepare(root: Path, sub: str, task: str, runs: Sequence[RunFiles], options: GlmOptions) -> Job:
    reasons = [why_left_out(run, options.skip) for run in runs]
    notes = [f"{run.name} is left out: {why}." for run, why in zip(runs, reasons, strict=True) if why]
    kept = [run for run, why in zip(runs, reasons, strict=True) if not why]
    scans = open_scans(root, kept, options.condition_column, options.duration_s) if kept else []
    for scan in scans:
        make_design(scan, options.latency_s or 0.0, {})
    return Job(sub, task, scans, notes)


def fit_job(
    job: Job, out: Path, mask: Path | None, options: GlmOptions, tell: Callable[[str], None]
) -> GlmResult:
    stem, grid = f"sub-{job.sub}_task-{job.task}", job.scans[0].header.grid
    out.mkdir(parents=True, exist_ok=True)
    tell(f"sub-{job.sub}: reading {len(job.scans)} runs")
    with load_series(job.scans, mask) as series, replacing(betas := out / f"{stem}_betas.h5") as draft:
        if options.latency_s is None:
            latency = estimate_latency([run.lags for run in series.runs])
        else:
            latency = Latency(used_s=options.latency_s, status="given")
        designs = [make_design(scan, latency.used_s, _CONTRASTS) for scan in job.scans]
        provenance = _provenance(job, series, designs, latency, mask, options)
        tell(f"sub-{job.sub}: fitting {provenance.n_units:,} voxels")
        with h5py.File(draft, "w") as file:
            values, dof = _fit(series, designs, file)
            trials = [design.trials for design in designs]
            write_labels(
                file,
                grid,
                provenance,
                voxels=series.voxels,
                run=np.repeat([run.number for run in provenance.runs], [len(own) for own in trials]),
                onset=np.concatenate([own.onset_s for own in trials]),
                duration=np.concatenate([own.duration_s for own in trials]),
                trial_type=np.concatenate([own.trial_type for own in trials]),
                sequence=np.concatenate([own.sequence for own in trials]),
                fixation_break=np.concatenate([own.fixation_break for own in trials]),
            )
        names = {"mask": "desc-fitted_mask", "mean": "stat-mean_boldmap", "r2": "stat-r2_statmap"}
        maps = {}
        for name, map_values in {
            "mask": np.ones(provenance.n_units, bool),
            "mean": series.mean,
            **values,
        }.items():
            maps[name] = out / f"{stem}_{names.get(name, f'contrast-{name}_stat-t_statmap')}.nii.gz"
            as_stored = map_values if name == "mask" else map_values.astype(np.float32)
            write_image(maps[name], grid, grid.fill(series.voxels, as_stored))
    return GlmResult(betas, maps, provenance, dof)


def _fit(series: Series, designs: list[Design], file: h5py.File) -> tuple[dict[str, Floats], dict[str, int]]:
    """Write each run's betas and noise to `file`; return the R2 and t maps, and the degrees of freedom.

    A contrast is summed over the runs that have its conditions, as a fixed effect.
    """
    n_units, order = len(series.voxels), list(_CONTRASTS)
    stored = file.create_dataset(
        "betas", (sum(len(design.trials) for design in designs), n_units), np.float32
    )
    noise_sd = file.create_dataset("noise_sd", (len(designs), n_units), np.float32)
    explained, total = np.zeros((2, n_units))
    effects, variances = np.zeros((2, len(order), n_units))
    dof: dict[str, int] = {}
    first = 0
    for run, design in enumerate(designs):
        rows = [order.index(name) for name in design.contrasts]
        betas, residual = np.empty((len(design.trials), n_units), np.float32), np.empty(n_units, np.float32)
        for units, change in series.chunks(run):
            fit = fit_trials(design.trial_model, change)
            betas[:, units], residual[units] = fit.betas, fit.residual
            explained[units] += fit.explained
            total[units] += fit.explained + fit.residual
            effect, variance = fit_contrasts(design.contrast_model, change)
            effects[rows, units] += effect
            variances[rows, units] += variance
        stored[first : first + len(betas)] = betas
        first += len(betas)
        noise_sd[run] = np.sqrt(residual / design.trial_model.dof)
        for name in design.contrasts:
            dof[name] = dof.get(name, 0) + design.contrast_model.dof
    maps = {name: effects[row] / np.sqrt(variances[row]) for row, name in enumerate(order) if name in dof}
    return {"r2": explained / np.maximum(total, 1e-30), **maps}, dof


def _provenance(
    job: Job, series: Series, designs: list[Design], latency: Latency, mask: Path | None, options: GlmOptions
) -> Provenance:
    numbers = [scan.number for scan in job.scans]
    if numbers != sorted(set(numbers)):  # visits each count their runs from 1
        numbers = list(range(1, len(numbers) + 1))
    runs = [
        RunFit(
            name=scan.name,
            number=number,
            n_volumes=scan.n_volumes,
            tr_s=scan.tr_s,
            start_s=scan.start_s,
            n_trials=len(design.trials),
            inflation=round(design.inflation, 2),
        )
        for scan, number, design in zip(job.scans, numbers, designs, strict=True)
    ]
    warnings = [latency.describe()] * latency.suspicious + job.notes
    if n_unnamed := sum(scan.n_unnamed for scan in job.scans):
        warnings.append(
            f"{n_unnamed} rows of the events have no {options.condition_column} and are not modelled."
        )
    if n_outside := sum(len(scan.trials) for scan in job.scans) - sum(run.n_trials for run in runs):
        warnings.append(f"{n_outside} trials have no betas, because their responses fall outside their runs.")
    if series.n_dropped:
        warnings.append(f"{series.n_dropped:,} voxels are constant, NaN or not above zero, and are left out.")
    if (inflation := max(run.inflation for run in runs)) > _HIGH_INFLATION:
        warnings.append(
            f"Trials overlap so much that the variance of a beta is raised {inflation:,.0f} times."
        )

    logs = [scan.log for scan in job.scans if scan.log and options.condition_column == "trial_type"]
    class_sets: dict[str, list[str]] = {}
    for log in logs:
        for name, classes in log.class_sets.items():
            class_sets[name] = list(dict.fromkeys([*class_sets.get(name, []), *classes]))
    return Provenance(
        sub=job.sub,
        task=job.task,
        method=options.method,
        high_pass_hz=HIGH_PASS_HZ,
        duration_s=options.duration_s,
        condition_column=options.condition_column,
        mask=mask.name if mask else None,
        units="the image's own" if series.centred else "percent signal change",
        n_units=len(series.voxels),
        n_dropped_units=series.n_dropped,
        latency=latency,
        runs=runs,
        simulated=job.scans[0].simulated,
        class_sets=class_sets,
        never_adjacent=list(dict.fromkeys(pair for log in logs for pair in log.never_adjacent)),
        warnings=warnings,
        software=software_versions("scipy", "nibabel"),
    )
