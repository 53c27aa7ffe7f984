"""Commands that measure the geometry of responses to natural images and their synths."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from striate.cli.terminal import Out, given, show, tell

app = typer.Typer()

Images = Annotated[Path, Option(help="The images.tsv that says what each image is.")]
SynthSet = Annotated[str | None, Option("--set", help="matched (the default, if there are any) or synth.")]
SynthLayer = Annotated[str | None, Option(help="Take only the synths of this layer, such as pool4.")]
Grid = Annotated[str | None, Option(help="Take only the synths of this grid, such as 1x1.")]
Permutations = Annotated[int | None, Option(help="Behind the p values of selectivity; 2000.")]
SvmPermutations = Annotated[int | None, Option(help="Behind those of the classifier; 400.")]
Seed = Annotated[int, Option(help="Seeds the splits and permutations.")]


@app.command()
def geometry(
    conditions: Annotated[Path, Argument(help="The _conditions.h5 of striate glm, or betas of your own.")],
    images: Images,
    out: Out,
    region: Annotated[
        list[Path] | None, Option(help="A mask; may repeat. By default, all responsive units.")
    ] = None,
    n_units: Annotated[int | None, Option(help="The most reliable units to use of each region; 100.")] = None,
    choose_on: Annotated[
        str | None, Option(help="other_runs (the default), or the paper's all_runs.")
    ] = None,
    n_splits: Annotated[int | None, Option(help="How often the runs are halved; 3.")] = None,
    hold_out: Annotated[
        str | None, Option(help="From the image-specific readout: runs (the default), or the paper's trials.")
    ] = None,
    betas: Annotated[Path | None, Option(help="Single-trial betas, for --hold-out trials.")] = None,
    readout_penalty: Annotated[float | None, Option(help="Holds weights towards equality; 0.3.")] = None,
    permutations: Permutations = None,
    svm_permutations: SvmPermutations = None,
    general_permutations: Annotated[
        int | None, Option(help="Behind that of the image-general readout, which is slow; 0.")
    ] = None,
    synth_set: SynthSet = None,
    synth_layer: SynthLayer = None,
    grid: Grid = None,
    seed: Seed = 0,
) -> None:
    """Measure how regions tell natural images from their synths."""
    from striate.analysis.geometry.participant import measure_geometry

    options = given(n_units=n_units, choose_on=choose_on, n_splits=n_splits, hold_out=hold_out, betas=betas)
    options |= given(readout_penalty=readout_penalty, general_permutations=general_permutations)
    options |= given(permutations=permutations, svm_permutations=svm_permutations, seed=seed)
    options |= given(synth_set=synth_set, synth_layer=synth_layer, grid=grid, regions=region)
    show(measure_geometry(conditions, images, out, tell=tell, **options), out)


@app.command()
def geometry_layers(
    images: Images,
    network: Annotated[str, Option(help="A timm name, such as vgg16.")],
    out: Out,
    layer: Annotated[
        list[str] | None,
        Option(help="As for striate features; may repeat. By default last_conv and last_fc."),
    ] = None,
    size: Annotated[int | None, Option(help="Pixels a side, if not the network's own.")] = None,
    pool: Annotated[int | None, Option(help="Cells a side to average each map down to.")] = None,
    weights: Annotated[Path | None, Option(help="A safetensors file, in place of the download.")] = None,
    device: Annotated[str | None, Option(help="Such as cpu or cuda.")] = None,
    permutations: Permutations = None,
    svm_permutations: SvmPermutations = None,
    synth_set: SynthSet = None,
    synth_layer: SynthLayer = None,
    grid: Grid = None,
    seed: Seed = 0,
) -> None:
    """Measure how a network's layers tell natural images from their synths."""
    from striate.analysis.geometry.layers import layer_geometry

    options = given(size_px=size, pool=pool, weights=weights, device=device, layers=layer, seed=seed)
    options |= given(synth_set=synth_set, synth_layer=synth_layer, grid=grid)
    options |= given(permutations=permutations, svm_permutations=svm_permutations)
    show(layer_geometry(images, out, network, tell=tell, **options), out)


@app.command()
def geometry_group(
    results: Annotated[list[Path], Argument(help="Participants' _geometry.json files, or folders of them.")],
    out: Out,
) -> None:
    """Test the results of striate geometry across participants."""
    from striate.analysis.geometry.group import combine_geometry

    show(combine_geometry(results, out), out)
