"""The command that defines regions."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.analysis_commands import Subs
from striate.cli.terminal import given, show, tell
from striate.protocols.errors import StriateError

app = typer.Typer()
Texts = list[str] | None


@app.command()
def roi(
    study: Annotated[Path | None, Argument(help="A study. Without one, give --like and --out.")] = None,
    subs: Subs = None,
    like: Annotated[Path | None, Option(help="A functional image, whose grid or mesh the masks get.")] = None,
    out: Annotated[Path | None, Option(help="The folder for the table and masks.")] = None,
    label: Annotated[Texts, Option(help="A mask or label, as FILE or NAME=FILE; may repeat.")] = None,
    atlas: Annotated[list[Path] | None, Option(help="A file of parcels; may repeat.")] = None,
    name: Annotated[Texts, Option(help="Parcels or regions, as V1 or LO=LO1+LO2+LO3; may repeat.")] = None,
    stat: Annotated[Texts, Option(help="A t or z map, as FILE or NAME=FILE; may repeat.")] = None,
    within: Annotated[
        Texts, Option(help="Where to search the maps, written as --name is; may repeat.")
    ] = None,
    threshold: Annotated[float | None, Option(help="The t to exceed. By default p < .05, corrected.")] = None,
    dof: Annotated[
        float | None, Option(help="The maps' degrees of freedom. By default they are z maps.")
    ] = None,
    min_cluster: Annotated[int | None, Option(help="The units that a cluster needs; 5.")] = None,
    t1w: Annotated[Path | None, Option(help="The anatomy that the labels were drawn on.")] = None,
    freesurfer: Annotated[Path | None, Option(help="The participant's FreeSurfer folder.")] = None,
    transform: Annotated[Path | None, Option(help="A registration that you already have.")] = None,
    surface: Annotated[list[Path] | None, Option(help="A mesh of surface data; may repeat.")] = None,
) -> None:
    """Make the table and masks of regions, from labels, atlases and localizer contrasts."""
    options = given(
        like=like,
        out=out,
        labels=label,
        atlas=atlas,
        names=name,
        stats=stat,
        within=within,
        threshold=threshold,
        dof=dof,
        min_cluster=min_cluster,
        t1w=t1w,
        freesurfer=freesurfer,
        transform=transform,
        surfaces=surface,
    )
    if study and options:
        raise StriateError(
            f"The regions of {study} are set in [regions] of its study.toml. Give only --sub, or no study."
        )
    if not study and (subs or not (like and out)):
        raise StriateError("Give a study, with or without --sub; or --like and --out.")
    from striate.analysis.regions.files import define_from_files
    from striate.analysis.regions.study import define_study

    for result in (
        define_study(study, subs=subs or (), tell=tell)
        if study
        else [define_from_files(**options, tell=tell)]
    ):
        if not result.section.tables:
            echo(f"{result.out.name} has no regions. Draw masks, or fill in [regions] of study.toml.")
            continue
        table = result.section.tables[0]
        widths = [max(map(len, column)) for column in zip(table.columns, *table.rows, strict=True)]
        for row in (table.columns, *table.rows):
            echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
        show(result.section, result.out)
        if study:
            echo(f"Wrote {result.table} and, beside it, the masks")
