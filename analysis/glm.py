"""From a BIDS dataset to betas files and maps for each participant."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from striate.analysis import estimators
from striate.analysis.betas import Provenance, drafting
from striate.analysis.blocks import fit_blocks
from striate.analysis.brain import brain_voxels
from striate.analysis.contrasts import typed_contrasts, usual_contrasts
from striate.analysis.design import Design, make_design
from striate.analysis.estimators import Estimator
from striate.analysis.glm_files import condition_rows, pooled_rows, trial_rows, write_maps, write_noise
from striate.analysis.jobs import Job, open_jobs
from striate.analysis.layouts import Layout, read_region
from striate.analysis.methods import methods_paragraph
from striate.analysis.options import GlmOptions
from striate.analysis.provenance import describe_fit, run_numbers
from striate.analysis.series import Series, load_series, threads
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, Voxels, read_header
from striate.protocols.files import write_bytes
from striate.protocols.settings import validate
from striate.protocols.study import Study


@dataclass(frozen=True)
class GlmResult:
    betas: Path
    maps: dict[str, Path]
    """Of a GIFTI pair, the left file. A t map has its contrast's name; see docs/glm.md for the rest."""
    provenance: Provenance
    dof: dict[str, int]
    """Of each t map."""
    conditions: Path
    """A betas file with a row for each condition in each run."""
    noise: Path | None
    """A table of each volume's motion and noise components, if there are any."""
    files: list[Path]
    """All that were written."""
    layout: Layout
    voxels: Voxels


@dataclass(frozen=True)
class Plan:
    """A job that passed every check that needs no image."""

    job: Job
    options: GlmOptions
    unshrunk: str | None
    """Why `bayes` will not shrink."""
    regions: dict[str, Flags]
    """By file name, those that stay out of the noise pool."""

    def designs(self, lag_s: float) -> list[Design]:
        one_by_one = self.options.method == "ols" or bool(self.unshrunk)
        return [make_design(scan, lag_s, one_by_one) for scan in self.job.scans]


def fit_glm(
    bids: Path | str,
    task: str,
    out: Path | str,
    *,
    subs: Sequence[str] = (),
    mask: Path | str | None = None,
    derivatives: Path | str | None = None,
    protect: Sequence[Path | str] = (),
    tell: Callable[[str], None] = lambda message: None,
    progress: Callable[[float], None] = lambda share: None,
    **options: object,
) -> list[GlmResult]:
    """Fit `task` for each of `subs`, or for everyone, writing into `out`. `options` are `GlmOptions`.

    With `derivatives`, the images and confounds come from that folder, and the events from `bids`.
    The masks in `protect` stay out of the noise pool. Nothing here corrects motion or slice timing.
    """
    settings = validate(GlmOptions, options, "glm")
    masks = [Path(path) for path in ([protect] if isinstance(protect, str | Path) else protect)]
    plans = [
        plan_fit(job, settings, masks) for job in open_jobs(bids, task, subs, derivatives, settings, tell)
    ]
    results: list[GlmResult] = []
    for plan in plans:
        results.append(
            fit_plan(
                plan,
                Path(out),
                Path(mask) if mask else None,
                tell,
                lambda share: progress((len(results) + share) / len(plans)),
            )
        )
    return results


def plan_fit(job: Job, options: GlmOptions, protect: Sequence[Path] = ()) -> Plan:
    image = job.scans[0].header
    estimators.check_method(job.scans, options)
    unshrunk = estimators.why_unshrunk(job.scans, options) if options.method == "bayes" else None
    masks = [*protect, *_study_regions(job)] if options.method != "ols" else []
    plan = Plan(
        job, options, unshrunk, {path.name: read_region(path, image.grid, image.path) for path in masks}
    )
    typed_contrasts(options.contrasts, plan.designs(options.latency_s or 0.0))
    return plan


def _study_regions(job: Job) -> list[Path]:
    """The participant's masks in derivatives/regions that lie on the grid of these images."""
    pattern, layout = Study(job.root).region_mask(job.sub, "*"), job.scans[0].header.grid
    if not isinstance(layout, Grid):
        return []
    return [path for path in sorted(pattern.parent.glob(pattern.name)) if layout.same(read_header(path).grid)]


def fit_plan(
    plan: Plan,
    out: Path,
    mask: Path | None,
    tell: Callable[[str], None],
    progress: Callable[[float], None] = lambda share: None,
) -> GlmResult:
    job, options, layout = plan.job, plan.options, plan.job.scans[0].header.grid
    out.mkdir(parents=True, exist_ok=True)
    tell(f"sub-{job.sub}: reading {len(job.scans)} runs")
    paths = [out / f"{job.stem}_{kind}.h5" for kind in ("betas", "conditions")]
    with (
        threads() as workers,
        load_series(job.scans, brain_voxels(job.scans, mask), options.smooth_mm, workers) as series,
    ):
        latency = series.latency(options.latency_s)
        designs, numbers = plan.designs(latency.used_s), run_numbers(job.scans)
        typed = typed_contrasts(options.contrasts, designs)
        tell(f"sub-{job.sub}: fitting {len(series.voxels):,} units")
        estimator = _estimator(plan, designs, series, workers)
        by_run = condition_rows(designs, numbers)
        rows = pooled_rows(by_run) if options.method == "glmdenoise" else trial_rows(designs, numbers)
        with (
            drafting(paths[0], layout, series.voxels, rows) as betas,
            drafting(paths[1], layout, series.voxels, by_run) as conditions,
        ):
            contrasts = usual_contrasts(designs) | typed
            values, dof = fit_blocks(
                series, designs, estimator, contrasts, betas, conditions, workers, progress
            )
            provenance = describe_fit(job, series, designs, latency, mask, options, estimator).model_copy(
                update={"why_unshrunk": plan.unshrunk, "protected": list(plan.regions), "contrasts": typed}
            )
            betas.finish(provenance)
            conditions.finish(
                provenance.model_copy(update={"method": "conditions", "shrunk": False, "never_adjacent": []})
            )
        maps = write_maps(out / job.stem, layout, series, values, dof, list(typed))
    noise = write_noise(out / f"{job.stem}_noise.tsv", job.scans, numbers, estimator.noise)
    write_bytes(methods := out / f"{job.stem}_methods.txt", f"{methods_paragraph(provenance)}\n".encode())
    files = [*paths, *(path for own in maps.values() for path in own), methods, *filter(None, [noise])]
    return GlmResult(
        paths[0],
        {name: own[0] for name, own in maps.items()},
        provenance,
        dof,
        paths[1],
        noise,
        files,
        layout,
        series.voxels,
    )


def _estimator(plan: Plan, designs: list[Design], series: Series, workers: Executor) -> Estimator:
    if plan.options.method == "ols":
        return estimators.ols(designs)
    allowed = np.ones(len(series.sampled), bool)
    for region in plan.regions.values():
        allowed &= ~region[tuple(series.voxels[series.sampled].T)]
    if plan.options.method == "glmdenoise":
        return estimators.glmdenoise(designs, series, allowed)
    return estimators.bayes(designs, series, allowed, not plan.unshrunk, workers)
