"""Commands that turn logs and images into results."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.run_commands import StudyFolder
from striate.cli.terminal import Out, given, progress_bar, tell

app = typer.Typer()
Subs = Annotated[list[str] | None, Option("--sub", help="A participant; may repeat. By default everyone.")]


@app.command()
def simulate(
    study: StudyFolder,
    subs: Subs = None,
    response: Annotated[float | None, Option(help="Percent signal change at full contrast; 3.")] = None,
    context: Annotated[float | None, Option(help="SD of the pattern under the occluder; 0.25.")] = None,
    noise: Annotated[float | None, Option(help="SD of a voxel's noise, in percent; 1.")] = None,
    lag: Annotated[float | None, Option(help="Seconds from logged to real onsets; 0.")] = None,
    seed: Annotated[int | None, Option(help="Another seed gives another brain.")] = None,
) -> None:
    """Make BOLD with a known truth for a study's emulated runs."""
    from striate.analysis import simulate as simulation

    planted = given(response_psc=response, context_psc=context, noise_psc=noise, lag_s=lag, seed=seed)
    for image in simulation.simulate(study, subs=subs or (), tell=tell, **planted):
        echo(f"Wrote {image}")


@app.command()
def glm(
    bids: Annotated[Path, Argument(help="A study, any BIDS dataset, or its fMRIPrep folder.")],
    task: Annotated[str, Option(help="The task's label.")],
    out: Out,
    subs: Subs = None,
    derivatives: Annotated[Path | None, Option(help="Take images and confounds from this folder.")] = None,
    space: Annotated[str | None, Option(help="Which version, such as T1w or fsLR_den-91k.")] = None,
    mask: Annotated[
        Path | None, Option(help="Where the brain is. By default, fMRIPrep's masks or the bright voxels.")
    ] = None,
    confound: Annotated[
        list[str] | None,
        Option(help="A column, a glob or none; may repeat. By default motion and unsteady volumes."),
    ] = None,
    smooth_mm: Annotated[float | None, Option(help="Smooth volumes by this FWHM. By default not.")] = None,
    method: Annotated[str | None, Option(help="ols: one regressor for each trial.")] = None,
    duration: Annotated[float | None, Option(help="Seconds; replaces every trial's duration.")] = None,
    latency: Annotated[float | None, Option(help="Seconds to add to onsets. By default estimated.")] = None,
    condition_column: Annotated[str | None, Option(help="Used in place of trial_type.")] = None,
    baseline: Annotated[
        list[str] | None,
        Option(help="A trial type that is no stimulus; may repeat. By default rest and the like."),
    ] = None,
    skip: Annotated[list[str] | None, Option(help="A run to leave out, such as run-03; may repeat.")] = None,
) -> None:
    """Fit a beta for every trial, to raw or prepared NIfTI, GIFTI or CIFTI images."""
    from striate.analysis.glm import fit_glm

    options = given(
        method=method,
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
    for result in fit_glm(bids, task, out, subs=subs or (), mask=mask, tell=tell, **options):
        made = result.provenance
        echo(
            f"sub-{made.sub}{' (simulated)' * made.simulated}: {made.n_trials} trials x {made.n_units:,} "
            f"{'voxels' if made.space.endswith('nifti') else 'units'} from {len(made.runs)} runs"
            + ("." if made.preprocessing else ", with no motion or slice-time correction.")
        )
        for sentence in made.preprocessing:
            echo(sentence)
        if made.smooth_mm:
            echo(f"The images were smoothed by {made.smooth_mm:g} mm (FWHM) within the mask.")
        if confounds := dict.fromkeys(name for run in made.runs for name in run.confounds):
            echo(f"Confounds: {', '.join(confounds)}.")
        if not made.latency.suspicious:
            echo(made.latency.describe())
        for warning in made.warnings:
            echo(f"Warning: {warning}")
        echo(f"Wrote {result.betas} and {len(result.maps)} maps")


# Click gives an option one value, so the further values of --classes arrive as extra arguments.
@app.command(context_settings={"allow_extra_args": True})
def decode(
    context: typer.Context,
    betas: Annotated[Path, Argument(help="A betas file.")],
    out: Out,
    classes: Annotated[list[str] | None, Option(help="The trial types to tell apart.")] = None,
    mask: Annotated[
        Path | None, Option(help="The region to decode from: a volume, or a surface label.")
    ] = None,
    classifier: Annotated[str | None, Option(help="lda (the default) or svm.")] = None,
    permutations: Annotated[int | None, Option(help="Behind the p value; 1000.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the permutations.")] = None,
) -> None:
    """Decode trial types, holding out one run at a time."""
    from striate.analysis import decode as decoding

    if context.args and not classes:
        context.fail(f"Got unexpected extra argument ({context.args[0]})")
    with progress_bar() as advance:
        report = decoding.decode(
            betas,
            out,
            classes=[*(classes or ()), *context.args],
            mask=mask,
            progress=lambda share: advance("Decoding", share),
            **given(classifier=classifier, permutations=permutations, seed=seed),
        )
    steady = {f"{name}, without fixation breaks": result for name, result in report.steady_fixation.items()}
    for name, result in (report.sets | steady).items():
        echo(
            f"{name}{' (simulated)' * report.simulated}: {result.n_correct} of {result.n_trials} right "
            f"from {result.n_units:,} units; "
            f"accuracy {result.accuracy:.3f}, chance {result.chance:.3f}"
            + ("" if result.p is None else f", p = {result.p:.2g}")
        )
    for warning in report.warnings:
        echo(f"Warning: {warning}")
    echo(f"Wrote {out / 'decoding.json'}")


@app.command()
def analyze(study: StudyFolder, subs: Subs = None) -> None:
    """Run every analysis that a study's data support, and write its report."""
    from striate.analysis import analyze as analysis

    result = analysis.analyze(study, subs=subs or (), tell=tell)
    for failure in result.failures:
        tell(f"Error: {failure}")
    echo(result.report)
    if result.failures:
        raise typer.Exit(1)
