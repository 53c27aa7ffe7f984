"""From a BIDS dataset to a betas file and maps for each participant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from striate.analysis.betas import Provenance, write_labels
from striate.analysis.bids import RunFiles
from striate.analysis.confounds import check_patterns
from striate.analysis.contrasts import fit_contrasts
from striate.analysis.design import Contrasts, Design, make_design
from striate.analysis.fmriprep import find_input
from striate.analysis.latency import Latency, estimate_latency
from striate.analysis.layouts import Layout, map_files, write_map
from striate.analysis.ols import fit_trials
from striate.analysis.options import GlmOptions
from striate.analysis.provenance import describe_fit
from striate.analysis.scans import Job, check_skips, open_scans, why_left_out
from striate.analysis.series import Series, load_series
from striate.localizers.mapping import SURROUND, TARGET
from striate.protocols.errors import StriateError
from striate.protocols.files import replacing
from striate.protocols.geometry import Floats
from striate.protocols.settings import validate

TARGET_MINUS_SURROUND = "targetMinusSurround"
_CONTRASTS: Contrasts = {
    "all": {},
    TARGET: {TARGET: 1},
    SURROUND: {SURROUND: 1},
    TARGET_MINUS_SURROUND: {TARGET: 1, SURROUND: -1},
}


@dataclass(frozen=True)
class GlmResult:
    betas: Path
    maps: dict[str, Path]
    """`mask`, `mean`, `r2`, and a t map under each contrast's name. Of a GIFTI pair, the left file."""
    provenance: Provenance
    dof: dict[str, int]
    """Of each t map."""


def fit_glm(
    bids: Path | str,
    task: str,
    out: Path | str,
    *,
    subs: Sequence[str] = (),
    mask: Path | str | None = None,
    derivatives: Path | str | None = None,
    tell: Callable[[str], None] = lambda message: None,
    **options: object,
) -> list[GlmResult]:
    """Fit `task` for each of `subs`, or for everyone, writing into `out`. `options` are `GlmOptions`.

    With `derivatives`, the images and confounds come from that folder, and the events from `bids`.
    Nothing here corrects motion or slice timing.
    """
    settings = validate(GlmOptions, options, "glm")
    root, found = find_input(Path(bids), task, subs, Path(derivatives) if derivatives else None)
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
    scans = open_scans(root, kept, options) if kept else []
    for scan in scans:
        make_design(scan, options.latency_s or 0.0, {})
    if scans:
        notes += check_patterns(
            {scan.name: scan.confounds_file.available for scan in scans}, options.confounds
        )
    return Job(sub, task, scans, notes)


def fit_job(
    job: Job, out: Path, mask: Path | None, options: GlmOptions, tell: Callable[[str], None]
) -> GlmResult:
    stem, grid = f"sub-{job.sub}_task-{job.task}", job.scans[0].header.grid
    out.mkdir(parents=True, exist_ok=True)
    tell(f"sub-{job.sub}: reading {len(job.scans)} runs")
    betas = out / f"{stem}_betas.h5"
    with load_series(job.scans, mask, options.smooth_mm) as series, replacing(betas) as draft:
        if options.latency_s is None:
            latency = estimate_latency([run.lags for run in series.runs])
        else:
            latency = Latency(used_s=options.latency_s, status="given")
        designs = [make_design(scan, latency.used_s, _CONTRASTS) for scan in job.scans]
        provenance = describe_fit(job, series, designs, latency, mask, options)
        tell(f"sub-{job.sub}: fitting {provenance.n_units:,} units")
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
        maps = _write_maps(out, stem, grid, series, values)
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


def _write_maps(
    out: Path, stem: str, layout: Layout, series: Series, values: dict[str, Floats]
) -> dict[str, Path]:
    suffixes = {"mask": "desc-fitted_mask", "mean": "stat-mean_boldmap", "r2": "stat-r2_statmap"}
    suffixes |= {name: f"contrast-{name}_stat-t_statmap" for name in _CONTRASTS}
    bases = {name: out / f"{stem}_{suffix}" for name, suffix in suffixes.items()}
    for name in _CONTRASTS.keys() - values.keys():  # an earlier fit's, which these betas would contradict
        for path in map_files(layout, bases[name]):
            path.unlink(missing_ok=True)
    maps = {"mask": np.ones(len(series.voxels), bool), "mean": series.mean, **values}
    return {name: write_map(layout, bases[name], series.voxels, own)[0] for name, own in maps.items()}
