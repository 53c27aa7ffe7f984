"""Commands that decode trial types from betas."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.terminal import Out, given, progress_bar

app = typer.Typer()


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
