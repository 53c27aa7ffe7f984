"""Commands that join functional images to the anatomy."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from striate.cli.terminal import Out, show, tell

app = typer.Typer()
T1w = Annotated[Path | None, Option("--t1w", help="The participant's anatomical image.")]
Transform = Annotated[
    Path | None, Option(help="A registration to use in place of striate's: ITK, LTA, register.dat or FSL.")
]
_FREESURFER = "The participant's FreeSurfer folder."


@app.command()
def register(
    reference: Annotated[Path, Argument(help="A functional image. A run is averaged.")],
    out: Out,
    t1w: T1w = None,
    freesurfer: Annotated[Path | None, Option(help=_FREESURFER)] = None,
    transform: Transform = None,
) -> None:
    """Register a functional image to the anatomy, or check a transform, and draw the overlay."""
    from striate.analysis.anatomy.images import bare_name
    from striate.analysis.anatomy.subject import open_anatomy

    stem = bare_name(reference)
    anatomy = open_anatomy(
        reference, out, stem, t1w=t1w, freesurfer=freesurfer, transform=transform, tell=tell
    )
    show(anatomy.section(out, stem, {}), out)


@app.command("to-surface")
def to_surface(
    maps: Annotated[list[Path], Argument(help="Volumes or stacks, all on one grid.")],
    freesurfer: Annotated[Path, Option(help=_FREESURFER)],
    out: Out,
    reference: Annotated[
        Path | None, Option(help="A functional image on the maps' grid, to register.")
    ] = None,
    transform: Transform = None,
    t1w: T1w = None,
    kind: Annotated[str, Option(help="auto, mean, degrees, radians, orientation or labels.")] = "auto",
) -> None:
    """Sample volume maps onto a participant's surface, as GIFTI files for freeview."""
    from striate.analysis.anatomy.projecting import to_surface as project

    section = project(
        maps, freesurfer, out, reference=reference, transform=transform, t1w=t1w, kind=kind, tell=tell
    )
    show(section, out)
