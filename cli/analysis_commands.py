"""Commands that turn logs and images into results."""

from typing import Annotated

import typer
from typer import Option, echo

from striate.cli.run_commands import StudyFolder
from striate.cli.terminal import given, tell

app = typer.Typer()
Subs = Annotated[list[str] | None, Option("--sub", help="A participant; may repeat. By default everyone.")]


@app.command()
def simulate(
    study: StudyFolder,
    subs: Subs = None,
    response: Annotated[float | None, Option(help="Percent signal change at full contrast; 3.")] = None,
    context: Annotated[float | None, Option(help="SD of the pattern under the occluder; 0.25.")] = None,
    spill: Annotated[float | None, Option(help="Share of nearby responses that spills over; 0.")] = None,
    texture: Annotated[
        float | None, Option(help="SD of a photograph's and its synths' pattern; 0.5.")
    ] = None,
    arrangement: Annotated[float | None, Option(help="SD of the photograph's own pattern; 0.6.")] = None,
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
    planted |= given(selectivity_psc=selectivity, exponent=exponent, spill=spill)
    planted |= given(texture_psc=texture, arrangement_psc=arrangement)
    for image in simulation.simulate(study, subs=subs or (), tell=tell, **planted):
        echo(f"Wrote {image}")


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
