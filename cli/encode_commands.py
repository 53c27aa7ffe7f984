"""The command that fits encoding models."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from striate.cli.terminal import Out, given, progress_bar, show

app = typer.Typer()


@app.command()
def encode(
    responses: Annotated[
        Path, Argument(help="A .npy file of images x units (or images x repeats x units), or a betas file.")
    ],
    out: Out,
    images: Annotated[
        Path | None, Option(help="A .npy file or a folder. Not needed for betas that lie in their study.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            help="gabor (the default), pixel, gaussian, fourier, energy, all five, or network; may repeat."
        ),
    ] = None,
    validation: Annotated[
        list[str] | None,
        Option(help="Images to score on: rows such as 1750:, a .npy file, or a pattern. By default folds."),
    ] = None,
    groups: Annotated[Path | None, Option(help="A label for each image; a group shares a fold.")] = None,
    size_deg: Annotated[
        float | None, Option(help="The images' longer side, or the circle's diameter.")
    ] = None,
    round: Annotated[bool, Option("--round", help="They were cropped and seen through a circle.")] = False,
    mask: Annotated[Path | None, Option(help="For betas: fit only these units.")] = None,
    region: Annotated[list[Path] | None, Option(help="For betas: an area to sum up; may repeat.")] = None,
    areas: Annotated[Path | None, Option(help="A label for each unit, to sum up by.")] = None,
    fit: Annotated[str | None, Option(help="ridge (the default), or descent with early stopping.")] = None,
    output: Annotated[str | None, Option(help="Of filters: energy (the default) or rectified.")] = None,
    exponent: Annotated[float | None, Option(help="Raise filter outputs to this power; 1.")] = None,
    locate: Annotated[bool, Option(help="Find each unit's field and refit within it.")] = True,
    folds: Annotated[int | None, Option(help="Of cross-validation; 5.")] = None,
    permutations: Annotated[int | None, Option(help="Shuffles behind p; 1,000.")] = None,
    network: Annotated[str | None, Option(help="For --model network: a timm name; vgg16.")] = None,
    layer: Annotated[list[str] | None, Option(help="Its layer; pool3. May repeat.")] = None,
    network_px: Annotated[int | None, Option(help="The size at which it sees the images; 128.")] = None,
    seed: Annotated[int | None, Option(help="Fixes the folds and the shuffles.")] = None,
) -> None:
    """Predict each unit's responses to images, and find its receptive field and tuning."""
    from striate.analysis.encoding.encode import encode

    options = given(
        models=[*(model or []), "network"] if network or layer else model,
        validation=validation,
        groups=groups,
        size_deg=size_deg,
        round=round,
        mask=mask,
        regions=region,
        areas=areas,
        fit=fit,
        output=output,
        exponent=exponent,
        locate=locate,
        folds=folds,
        permutations=permutations,
        network=network,
        layers=layer,
        network_px=network_px,
        seed=seed,
    )
    with progress_bar() as advance:
        section = encode(responses, images, out, progress=advance, **options)
    show(section, out)
