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
    selectivity: Annotated[
        float | None, Option(help="What face and place regions add for their category; 1.5.")
    ] = None,
    exponent: Annotated[float | None, Option(help="Under 1, responses to the bar are compressive.")] = None,
    noise: Annotated[float | None, Option(help="SD of a voxel's noise, in percent; 1.")] = None,
    lag: Annotated[float | None, Option(help="Seconds from logged to real onsets; 0.")] = None,
    seed: Annotated[int | None, Option(help="Another seed gives another brain.")] = None,
) -> None:
    """Make BOLD with a known truth for a study's emulated runs."""
    from striate.analysis import simulate as simulation

    planted = given(response_psc=response, context_psc=context, noise_psc=noise, lag_s=lag, seed=seed)
    planted |= given(selectivity_psc=selectivity, exponent=exponent)
    for image in simulation.simulate(study, subs=subs or (), tell=tell, **planted):
        echo(f"Wrote {image}")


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
