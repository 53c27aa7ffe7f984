"""The command that corrects raw BOLD images."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.analysis_commands import Subs
from striate.cli.terminal import given, tell
from striate.protocols.errors import StriateError

app = typer.Typer()


@app.command()
def preprocess(
    bids: Annotated[Path, Argument(help="A study, or any raw BIDS dataset.")],
    out: Annotated[Path | None, Option(help="By default BIDS/derivatives/preprocessed.")] = None,
    subs: Subs = None,
    slice_timing: Annotated[bool, Option(help="Where the sidecar gives SliceTiming.")] = True,
    motion: Annotated[bool, Option(help="Align every volume to one reference.")] = True,
    unwarp: Annotated[bool, Option(help="Where there are images with reversed phase encoding.")] = True,
    reference: Annotated[str | None, Option(help="The run to align to. By default the first.")] = None,
    skip: Annotated[list[str] | None, Option(help="A run to leave out, such as run-03; may repeat.")] = None,
) -> None:
    """Correct slice timing, head motion and distortion."""
    from striate.analysis.preprocessing import preprocess as preprocessing

    options = given(slice_timing=slice_timing, motion=motion, unwarp=unwarp, reference=reference, skip=skip)
    results = preprocessing.preprocess(bids, out, subs=subs or (), tell=tell, **options)
    if not results:
        raise StriateError(
            f"{bids} has no image to preprocess. Put each run's _bold.nii.gz beside its events."
        )
    for result in results:
        echo(f"{'Up to date:' if result.reused else 'Wrote'} {result.image}")
    for warning in dict.fromkeys(warning for result in results for warning in result.warnings):
        names = [result.name for result in results if warning in result.warnings]
        echo(f"Warning: {'every run' if len(names) == len(results) > 1 else ', '.join(names)}: {warning}")
