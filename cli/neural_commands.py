"""The commands that set networks beside recordings: model IT, and the comparison of geometries."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from striate.cli.terminal import Out, given, progress_bar, show

app = typer.Typer()

_IMAGES = "A folder, a .npy of images, a .npz with images or features, or a .h5 from striate features."
Networks = Annotated[list[str] | None, Option(help="A timm name; may repeat. By default vgg16.")]
Size = Annotated[int | None, Option(help="Pixels a side. By default the network's own.")]
Pool = Annotated[int | None, Option(help="Average each map down to this many cells a side.")]
Weights = Annotated[Path | None, Option(help="A safetensors file, in place of the network's own weights.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda. By default a GPU if there is one.")]
Seed = Annotated[int | None, Option(help="By default 0.")]


@app.command("model-it")
def model_it(
    responses: Annotated[Path, Argument(help=".npy or .npz: images x sites, or images x sites x repeats.")],
    images: Annotated[Path, Option(help=_IMAGES)],
    out: Out,
    network: Networks = None,
    layer: Annotated[
        list[str] | None, Option(help="May repeat; the best is kept. By default last_conv.")
    ] = None,
    max_components: Annotated[int | None, Option(help="By default 25.")] = None,
    folds: Annotated[int | None, Option(help="Of the cross-validation; by default 5.")] = None,
    size: Size = None,
    pool: Pool = None,
    weights: Weights = None,
    device: Device = None,
    seed: Seed = None,
) -> None:
    """Fit recorded sites to a network's layers by partial least squares."""
    from striate.analysis.neural.layers import Choice
    from striate.analysis.neural.model_it import fit_model_it

    choice = Choice(network or (), layer or (), size, pool, weights, device)
    options = given(max_components=max_components, n_folds=folds, seed=seed)
    with progress_bar() as advance:
        section = fit_model_it(responses, images, out, choice, progress=advance, **options)
    show(section, out)


@app.command("predict-it")
def predict_it(
    model: Annotated[Path, Argument(help="The model_it.npz from striate model-it.")],
    images: Annotated[Path, Option(help=_IMAGES)],
    out: Annotated[Path, Option(help="The .npz file for the responses.")],
    standardise: Annotated[bool, Option(help="In each site's standard deviations from its mean.")] = False,
    weights: Weights = None,
    device: Device = None,
) -> None:
    """Predict the responses of model IT to new images."""
    from striate.analysis.neural.model_it import predict_model_it

    with progress_bar() as advance:
        options = given(standardise=standardise, weights=weights, device=device, progress=advance)
        section = predict_model_it(model, images, out, **options)
    show(section, out.parent)


@app.command("compare-rdm")
def compare_rdm(
    matrix: Annotated[Path, Argument(help=".npy or .npz: dissimilarities, of one subject or of each.")],
    out: Out,
    images: Annotated[Path | None, Option(help=_IMAGES)] = None,
    key: Annotated[str | None, Option(help="Which array of a .npz file.")] = None,
    versus: Annotated[list[str] | None, Option(help="Another of its arrays to compare; may repeat.")] = None,
    network: Networks = None,
    layer: Annotated[list[str] | None, Option(help="May repeat. By default last_conv and last_fc.")] = None,
    resamples: Annotated[
        int | None, Option(help="Of the images, for the intervals; by default 1000.")
    ] = None,
    size: Size = None,
    pool: Pool = None,
    weights: Weights = None,
    device: Device = None,
    seed: Seed = None,
) -> None:
    """Compare the geometry of network layers with a measured dissimilarity matrix."""
    from striate.analysis.neural.compare import compare_geometry
    from striate.analysis.neural.layers import Choice

    choice = Choice(network or (), layer or (), size, pool, weights, device)
    options = given(key=key, versus=versus, resamples=resamples, seed=seed)
    with progress_bar() as advance:
        section = compare_geometry(matrix, images, out, choice, progress=advance, **options)
    show(section, out)
