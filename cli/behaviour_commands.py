"""The commands for oddity and dissimilarity trials."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option, echo

from striate.cli.analysis_commands import Subs
from striate.cli.stimulus_commands import Device, Weights
from striate.cli.terminal import Out, given, progress_bar, show

app = typer.Typer()
Trials = Annotated[Path, Argument(help="A study, or a table of trials.")]
Task = Annotated[str | None, Option(help="One task of a study. By default each.")]


@app.command()
def behaviour(
    source: Trials,
    out: Out,
    task: Task = None,
    subs: Subs = None,
    unanswered: Annotated[str | None, Option(help="omit (the default) or wrong.")] = None,
) -> None:
    """Accuracy and response time in oddity and dissimilarity tasks, by layer, grid and class."""
    from striate.analysis.behaviour.behaviour import score_behaviour

    for section in score_behaviour(source, out, **given(task=task, subs=subs, unanswered=unanswered)):
        show(section, out)


@app.command()
def observer(
    context: typer.Context,
    source: Annotated[Path, Argument(help="A study, a table of trials, or a folder with an images.tsv.")],
    out: Out,
    features: Annotated[list[Path] | None, Option(help="A .npz, .npy or .h5 file; may repeat.")] = None,
    names: Annotated[Path | None, Option(help="The image of each row of a .npy file, one a line.")] = None,
    network: Annotated[list[str] | None, Option(help="A timm name, such as resnet50; may repeat.")] = None,
    layer: Annotated[list[str] | None, Option(help="May repeat. By default last_conv and last_fc.")] = None,
    beta: Annotated[float | None, Option(help="By default fitted to the choices.")] = None,
    task: Task = None,
    subs: Subs = None,
    stimuli: Annotated[
        Path | None, Option(help="The folder of a table's images. By default its own.")
    ] = None,
    size: Annotated[int | None, Option(help="Pixels a side. By default the network's own.")] = None,
    pool: Annotated[int | None, Option(help="Average each map down to this many cells a side.")] = None,
    weights: Weights = None,
    device: Device = None,
) -> None:
    """Let features or networks do the oddity tasks, beside the participants."""
    from striate.analysis.behaviour.behaviour import run_observers

    extractor = given(size_px=size, pool=pool, weights=weights, device=device)
    if features and not network and (layer or extractor):
        context.fail("--layer, --size, --pool, --weights and --device are for a --network. Name one.")
    if weights and len(network or ()) != 1:
        context.fail("--weights are those of one --network. Name just that.")
    options = given(networks=network, layers=layer, beta=beta, task=task, subs=subs, stimuli=stimuli)
    with progress_bar() as advance:
        sections = run_observers(
            source, out, features or (), names=names, extractor=extractor, progress=advance, **options
        )
    for section in sections:
        show(section, out)


@app.command()
def perceptual_distances(
    source: Trials,
    out: Out,
    task: Task = None,
    subs: Subs = None,
    anchor: Annotated[float | None, Option(help="The mean distance between synths; 0 by default.")] = None,
    pair_prior_sd: Annotated[float | None, Option(help="Of each distance; 1 by default.")] = None,
    gap_prior_sd: Annotated[float | None, Option(help="Of the natural image's gap; 3 by default.")] = None,
) -> None:
    """Fit the distances between natural images and synths to dissimilarity judgements."""
    from striate.analysis.behaviour.behaviour import perceptual_distances

    options = given(
        task=task, subs=subs, anchor=anchor, pair_prior_sd=pair_prior_sd, gap_prior_sd=gap_prior_sd
    )
    for section in perceptual_distances(source, out, **options):
        show(section, out)


@app.command()
def planted_features(
    study: Annotated[Path, Argument(help="The study's folder.")],
    out: Annotated[Path, Option(help="The .npz file to write.")],
    folder: Annotated[str, Option(help="The folder of images, within stimuli/.")] = "synths",
) -> None:
    """Save the features by which the emulated participant tells images apart."""
    from striate.presentation.emulated_perception import write_planted_features

    echo(f"Wrote {out}, with {write_planted_features(study, out, folder):,} images")
