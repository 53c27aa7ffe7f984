"""From a BIDS dataset to betas files and maps for each participant."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from striate.analysis import estimators
from striate.analysis.betas import Provenance, drafting, stored_contrasts
from striate.analysis.blocks import fit_blocks
from striate.analysis.brain import brain_voxels
from striate.analysis.contrasts import condition_model, typed_contrasts, usual_contrasts
from striate.analysis.design import Design
from striate.analysis.estimators import Estimator
from striate.analysis.glm_files import (
    condition_rows,
    pooled_rows,
    report_file,
    trial_rows,
    write_maps,
    write_noise,
)
from striate.analysis.jobs import open_jobs
from striate.analysis.layouts import Layout
from striate.analysis.methods import methods_paragraph
from striate.analysis.models.run_noise import RunNoise, survey
from striate.analysis.options import GlmOptions
from striate.analysis.plans import Plan, plan_fit
from striate.analysis.provenance import describe_fit, run_numbers
from striate.analysis.quality import TemporalSnr, pool_warnings
from striate.analysis.series import Series, load_series, threads
from striate.analysis.volumes import Voxels
from striate.protocols.files import write_bytes
from striate.protocols.settings import validate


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
    noise: Path
    """A table of each volume's motion and noise."""
    files: list[Path]
    """All that were written."""
    layout: Layout
    voxels: Voxels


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
        runs = [design.run for design in designs]
        surveys = survey(runs, map(series.sample, range(len(runs))), [own.most_spikes for own in designs])
        estimator = _estimator(plan, designs, surveys, series, workers)
        provenance = describe_fit(plan, series, designs, surveys, estimator, latency, mask, typed)
        merged = any(design.condition_fault for design in designs)
        grouped = [design.as_one_condition() if merged else design for design in designs]
        contrasts, by_run = usual_contrasts(grouped) | typed, condition_rows(grouped, numbers)
        model = condition_model(grouped, surveys, contrasts)
        dof, earlier = dict(zip(contrasts, model.dof.tolist(), strict=True)), stored_contrasts(paths[0])
        rows = pooled_rows(by_run) if options.method == "glmdenoise" else trial_rows(designs, numbers)
        with (
            drafting(paths[0], layout, series.voxels, rows) as betas,
            drafting(paths[1], layout, series.voxels, by_run) as conditions,
        ):
            values = fit_blocks(
                series, estimator, model, TemporalSnr(runs), betas, conditions, workers, progress
            )
            conditions.finish(
                provenance.model_copy(update={"method": "conditions", "shrunk": False, "never_adjacent": []})
            )
            if (agreement := values.get("reliability", values.get("agreement"))) is not None:
                warnings = provenance.warnings + pool_warnings(agreement[estimator.pool])
                provenance = provenance.model_copy(update={"warnings": warnings})
            betas.finish(provenance)
        maps = write_maps(out / job.stem, layout, series, values, dof, list(typed), earlier)
    report_file(paths[0]).unlink(missing_ok=True)
    noise = write_noise(out / f"{job.stem}_noise.tsv", job.scans, numbers, surveys, estimator.noise)
    write_bytes(methods := out / f"{job.stem}_methods.txt", f"{methods_paragraph(provenance)}\n".encode())
    files = [*paths, *(path for own in maps.values() for path in own), methods, noise]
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


def _estimator(
    plan: Plan, designs: list[Design], surveys: list[RunNoise], series: Series, workers: Executor
) -> Estimator:
    if plan.options.method == "ols":
        return estimators.ols(designs)
    allowed = plan.outside[tuple(series.voxels[series.sampled].T)] & plan.options.denoise
    if plan.options.method == "glmdenoise":
        return estimators.glmdenoise(designs, series, allowed)
    return estimators.bayes(surveys, series, allowed, not plan.unshrunk, workers)
