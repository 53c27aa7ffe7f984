"""Commands that fit responses to images."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.analysis_commands import Subs
from striate.cli.terminal import Out, given, progress_bar, tell

app = typer.Typer()
Bids = Annotated[Path, Argument(help="A study, any BIDS dataset, or its fMRIPrep folder.")]
Task = Annotated[str, Option(help="The task's label.")]
Derivatives = Annotated[Path | None, Option(help="Take images and confounds from this folder.")]
Space = Annotated[str | None, Option(help="Which version, such as T1w or fsLR_den-91k.")]
Confound = Annotated[
    list[str] | None,
    Option(help="A column, a glob or none; may repeat. By default motion and unsteady volumes."),
]
ConditionColumn = Annotated[str | None, Option(help="Used in place of trial_type.")]
Baseline = Annotated[
    list[str] | None,
    Option(help="A trial type that is no stimulus; may repeat. By default rest and the like."),
]
Skip = Annotated[list[str] | None, Option(help="A run to leave out, such as run-03; may repeat.")]
Duration = Annotated[float | None, Option(help="Seconds; replaces every trial's duration.")]


@app.command()
def glm(
    bids: Bids,
    task: Task,
    out: Out,
    subs: Subs = None,
    method: Annotated[str | None, Option(help="bayes (the default), ols or glmdenoise.")] = None,
    contrast: Annotated[list[str] | None, Option(help="Such as 'faces - houses'; may repeat.")] = None,
    report: Annotated[bool, Option("--report", help="Also write a page of maps and checks.")] = False,
    derivatives: Derivatives = None,
    space: Space = None,
    mask: Annotated[
        Path | None, Option(help="Where the brain is. By default, fMRIPrep's masks or the bright voxels.")
    ] = None,
    protect: Annotated[
        list[Path] | None, Option(help="A region to keep out of the noise pool; may repeat.")
    ] = None,
    shrink: Annotated[str | None, Option(help="auto (if the order is shuffled), always or never.")] = None,
    denoise: Annotated[bool, Option(help="Remove noise that many units share.")] = True,
    confound: Confound = None,
    smooth_mm: Annotated[float | None, Option(help="Smooth volumes by this FWHM. By default not.")] = None,
    duration: Duration = None,
    latency: Annotated[float | None, Option(help="Seconds to add to onsets. By default estimated.")] = None,
    condition_column: ConditionColumn = None,
    baseline: Baseline = None,
    skip: Skip = None,
) -> None:
    """Fit a beta for every trial, and contrasts, to raw or prepared NIfTI, GIFTI or CIFTI images."""
    from striate.analysis.glm import fit_glm

    options = given(
        method=method,
        contrasts=contrast,
        shrink=shrink,
        denoise=denoise,
        protect=protect,
        duration_s=duration,
        latency_s=latency,
        condition_column=condition_column,
        baseline=baseline,
        skip=skip,
        derivatives=derivatives,
        space=space,
        confounds=confound,
        smooth_mm=smooth_mm,
    )
    with progress_bar() as advance:
        results = fit_glm(
            bids,
            task,
            out,
            subs=subs or (),
            mask=mask,
            tell=tell,
            progress=lambda share: advance("Fitting", share),
            **options,
        )
    for result in results:
        made = result.provenance
        echo(
            f"sub-{made.sub}{' (simulated)' * made.simulated}: {made.n_trials} trials x {made.n_units:,} "
            f"{'voxels' if made.space.endswith('nifti') else 'units'} from {len(made.runs)} runs by "
            f"{made.method}" + ("." if made.preprocessing else ", with no motion or slice-time correction.")
        )
        if made.why_unshrunk:
            echo(f"The betas are not shrunk, because {made.why_unshrunk}.")
        if not made.latency.suspicious:
            echo(made.latency.describe())
        for warning in made.warnings:
            echo(f"Warning: {warning}")
        echo(f"Wrote {result.betas} and, beside it, condition betas, {len(result.maps)} maps and the methods")
        if report:
            from striate.analysis.report import write_fit_report

            echo(f"Wrote {write_fit_report(result)}")


@app.command()
def timecourse(
    bids: Bids,
    task: Task,
    region: Annotated[list[Path], Option(help="A mask or surface label; may repeat.")],
    out: Out,
    subs: Subs = None,
    window: Annotated[float | None, Option(help="Seconds to follow; 20 beyond the longest trial.")] = None,
    step: Annotated[float | None, Option(help="Seconds between estimates; the TR.")] = None,
    derivatives: Derivatives = None,
    space: Space = None,
    confound: Confound = None,
    duration: Duration = None,
    latency: Annotated[float | None, Option(help="Seconds to add to onsets; 0.")] = None,
    condition_column: ConditionColumn = None,
    baseline: Baseline = None,
    skip: Skip = None,
) -> None:
    """Each condition's response over time in some regions: FIR deconvolution and event-related averages."""
    from striate.analysis.timecourse import fit_timecourses

    options = given(
        window_s=window,
        step_s=step,
        derivatives=derivatives,
        space=space,
        confounds=confound,
        duration_s=duration,
        latency_s=latency,
        condition_column=condition_column,
        baseline=baseline,
        skip=skip,
    )
    for result in fit_timecourses(bids, task, out, region, subs=subs or (), tell=tell, **options):
        for warning in result.warnings:
            echo(f"Warning: {warning}")
        echo(f"Wrote {result.file} and {result.figure}")
