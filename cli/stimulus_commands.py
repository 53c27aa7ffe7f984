"""Commands that make and measure images."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.terminal import Out, given, progress_bar

app = typer.Typer()
Images = Annotated[list[Path], Argument(help="Image files, or folders of them.")]
Shape = Annotated[tuple[int, int] | None, Option("--size", help="Crop and scale to this width and height.")]
Weights = Annotated[Path | None, Option(help="A safetensors file, in place of the download.")]
Device = Annotated[str | None, Option(help="cpu, cuda or mps. By default a GPU, if there is one.")]
Seed = Annotated[int, Option(help="Another seed gives other images.", min=0, max=2**63 - 1)]


@app.command()
def synth(
    images: Images,
    out: Out,
    layer: Annotated[list[str] | None, Option(help="pool1 to pool5; may repeat. By default pool4.")] = None,
    grid: Annotated[list[str] | None, Option(help="Regions a side; may repeat. By default 1.")] = None,
    samples: Annotated[int, Option(help="Synths of each image in each condition.")] = 3,
    size: Annotated[int, Option(help="Pixels a side, a multiple of 32.")] = 256,
    network: Annotated[str, Option(help="vgg19, vgg16, vgg13 or vgg11.")] = "vgg19",
    match: Annotated[
        bool, Option("--match", help="Add copies with the image's spectrum and histogram.")
    ] = False,
    course: Annotated[bool, Option("--course", help="Add a picture of each optimisation.")] = False,
    preset: Annotated[str, Option(help="fast, or paper for the published recipe.")] = "fast",
    steps: Annotated[int | None, Option(help="A fixed number. By default it stops on convergence.")] = None,
    seed: Seed = 0,
    weights: Weights = None,
    device: Device = None,
    precision: Annotated[str | None, Option(help="float32 or bfloat16. By default the faster.")] = None,
) -> None:
    """Synthesise images that share an image's pooled network features. Run it again to resume."""
    from striate.synthesis.batch import MANIFEST, synthesise_images

    options = given(
        layers=layer, grids=grid, steps=steps, weights=weights, device=device, precision=precision
    )
    options |= given(samples=samples, size_px=size, network=network, preset=preset, seed=seed)
    with progress_bar() as advance:
        made = synthesise_images(images, out, match=match, course=course, progress=advance, **options)
    for (name, regions, matched), rows in made.groupby(["layer", "grid", "matched"]):
        echo(
            f"{name} {regions}{' matched' * bool(matched)}: {len(rows)} images, "
            f"median loss {rows.loss.median():.2g}, luminance SD {rows.luminance_sd.mean():.1f} "
            f"against the naturals' {rows.natural_luminance_sd.mean():.1f}"
        )
    echo(f"Wrote {out / MANIFEST}; the contact sheets are in {out / 'sheets'}")


@app.command()
def match(
    images: Images,
    to: Annotated[Path, Option(help="The image whose spectrum and histogram they get.")],
    out: Out,
    size: Shape = None,
) -> None:
    """Give images another's Fourier amplitudes and luminance histogram."""
    from striate.synthesis.transform import match_images

    echo(match_images(images, to, out, size_px=size).to_string(index=False))


@app.command()
def mean_spectrum(images: Images, out: Out, size: Shape = None) -> None:
    """Give a set of scenes their mean amplitude spectrum."""
    from striate.synthesis.transform import normalise_scenes

    echo(normalise_scenes(images, out, size_px=size).to_string(index=False))


@app.command()
def scramble(
    images: Images,
    out: Out,
    coherence: Annotated[list[float] | None, Option(help="Of the phases, 0 to 1; may repeat.")] = None,
    grid: Annotated[list[int] | None, Option(help="Tiles a side to shuffle; may repeat.")] = None,
    size: Shape = None,
    seed: Seed = 0,
) -> None:
    """Scramble images' phases (by default, wholly) or tiles."""
    from striate.synthesis.transform import scramble_images

    made = scramble_images(images, out, coherences=coherence or (), grids=grid or (), size_px=size, seed=seed)
    echo(f"Wrote {len(made)} images and {out / 'scrambled.tsv'}")


@app.command()
def stats(
    out: Out,
    folders: Annotated[list[Path] | None, Argument(help="Each is a set of images.")] = None,
    by: Annotated[
        list[str] | None, Option(help="A column of images.tsv that splits a folder; may repeat.")
    ] = None,
    classic: Annotated[bool, Option("--classic", help="Add the classic kinds of stimulus.")] = False,
) -> None:
    """Measure how sets of images vary, and warn where they differ from the first."""
    from striate.synthesis.survey import survey_images

    survey = survey_images(folders or (), out, by=by or (), classic=classic)
    echo(survey.variation.to_string(index=False))
    for warning in survey.warnings:
        echo(f"Warning: {warning}")
    echo(f"Wrote variation.tsv, differences.tsv and variation.png in {out}")


@app.command()
def generate(
    kind: Annotated[str, Argument(help="Such as gratings or dense-noise; a wrong name lists them.")],
    out: Out,
    size: Annotated[int, Option(help="Pixels a side.")] = 256,
    seed: Seed = 0,
) -> None:
    """Write a classic kind of stimulus as images."""
    from striate.synthesis.generators import generate_images

    echo(f"Wrote {len(generate_images(kind, out, size_px=size, seed=seed))} images in {out}")


@app.command()
def features(
    images: Images,
    network: Annotated[str, Option(help="A timm name, such as resnet50.")],
    layer: Annotated[list[str], Option(help="A module's name, last_conv, last_fc or poolN; may repeat.")],
    out: Annotated[Path, Option(help="The .h5 file to write.")],
    size: Annotated[int | None, Option(help="Pixels a side. By default the network's own.")] = None,
    pool: Annotated[int | None, Option(help="Average each map down to this many cells a side.")] = None,
    weights: Weights = None,
    device: Device = None,
) -> None:
    """Save a network's activations for each image."""
    from striate.synthesis.features import extract_features

    options = given(size_px=size, pool=pool, weights=weights, device=device)
    with progress_bar() as advance:
        shapes = extract_features(images, out, network, layer, progress=advance, **options)
    for name, (n_images, n_features) in shapes.items():
        echo(f"{name}: {n_images} images x {n_features:,} features")
    echo(f"Wrote {out}")
