"""Model IT: recorded sites as weighted sums of a network's features, and their responses to new images."""

import hashlib
from dataclasses import asdict, fields, replace
from pathlib import Path

import numpy as np
import orjson
import pandas as pd
from pydantic import BaseModel, Field

from striate.analysis.encoding.scores import explainable_percent
from striate.analysis.neural.arrays import keys, read_named, write_arrays
from striate.analysis.neural.figures import model_figure
from striate.analysis.neural.fitting import Linear, ModelIt, fit_model
from striate.analysis.neural.layers import Advance, Choice, Images, Recipe
from striate.analysis.neural.recordings import Recordings, read_recordings
from striate.analysis.sections import Section
from striate.analysis.volumes import Singles
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, software_versions, write_json
from striate.protocols.settings import Settings, validate
from striate.protocols.tables import write_table

TITLE = "Model IT"


class Options(Settings):
    max_components: int = Field(25, ge=1, le=200)
    n_folds: int = Field(5, ge=2, le=20)
    seed: int = Field(0, ge=0)


class _About(BaseModel):
    recipe: Recipe
    r2: float


def fit_model_it(
    responses: Path | str,
    images: Path | str,
    out: Path | str,
    choice: Choice | None = None,
    *,
    progress: Advance = lambda name, share: None,
    **options: int,
) -> Section:
    """Fit and score the model, and write it as `model_it.npz`. `options` are the fields of `Options`."""
    settings, opened, out = validate(Options, options, "The options"), Images.open(images), Path(out)
    data = read_recordings(Path(responses), opened)
    features = opened.features(choice or Choice(), data.rows, progress)
    _refuse_copies(features, data, opened)
    layers = {recipe.name: own for recipe, own in features.items()}
    model = fit_model(
        layers,
        data.means,
        groups=data.groups,
        progress=lambda share: progress("Fitting", share),
        **dict(settings),
    )
    sites = pd.DataFrame({"site": data.sites, "r": model.r, "noise_ceiling": data.ceiling})
    sites["explainable_percent"] = explainable_percent(model.r, data.ceiling)
    by_layer = (
        pd.DataFrame(model.r_by_layer).assign(site=data.sites).melt("site", var_name="layer", value_name="r")
    )
    about = {
        "format_version": FORMAT_VERSION,
        "recipe": next(recipe for recipe in features if recipe.name == model.layer).model_dump(),
        "n_components": model.n_components,
        "n_images": len(data.means),
        "n_sites": len(sites),
        "median_r": float(np.median(model.r)),
        "r2": model.r2,
        "settings": settings.model_dump() | {"layers": list(layers)},
        "software": software_versions("scipy"),
    }
    section = _describe(model, data, sites, settings)
    paths = [out / f"model_it{ending}" for ending in (".npz", "_sites.tsv", "_layers.tsv", ".json")]
    stored = {"format_version": FORMAT_VERSION, "about": orjson.dumps(about).decode(), "sites": data.sites}
    write_arrays(paths[0], asdict(model.linear) | stored)
    write_table(paths[1], sites.round(5))
    write_table(paths[2], by_layer.round(5))
    write_json(paths[3], about)
    section.add_files(out, *paths)
    section.add_figure(out, "model_it", model_figure(model, data), "Accuracy on held-out images.")
    return section


def _refuse_copies(features: dict[Recipe, Singles], data: Recordings, images: Images) -> None:
    """A copy of a held-out image among the training images would be predicted from memory."""
    seen: dict[bytes, int] = {}
    for i, row in enumerate(data.rows):
        first = seen.setdefault(
            hashlib.sha256(b"".join(own[i].tobytes() for own in features.values())).digest(), i
        )
        if data.groups[first] != data.groups[i]:
            raise StriateError(
                f"{images.path}: {images.label(data.rows[first])} and {images.label(row)} are the same. "
                "Put an image's repeats on the responses' third axis, or in one of their `groups`."
            )


def _describe(model: ModelIt, data: Recordings, sites: pd.DataFrame, settings: Options) -> Section:
    headline = (
        f"{len(sites):,} sites on {len(data.means):,} images: median held-out r = {sites.r.median():z.2f}, "
        f"from {model.layer} with {model.n_components} component{'s' * (model.n_components > 1)}."
    )
    if sites.explainable_percent.notna().any():
        headline += f" That is {sites.explainable_percent.median():z.0f}% of the explainable variance."
    methods = (
        "Each site's mean responses, standardised, were predicted from a layer's features by partial least "
        f"squares, and scored by {model.n_folds}-fold cross-validation over images. The layer and the "
        f"number of components (at most {settings.max_components}) were chosen by cross-validation within "
        "the training images."
    )
    section = Section(title=TITLE, headline=headline, methods=methods, warnings=_no_better(model.r2))
    if n_flat := data.n_sites - len(sites):
        section.warnings.append(f"{n_flat} sites are left out, as they are empty or never vary.")
    if model.n_components == settings.max_components:
        section.warnings.append(
            "The model uses every component allowed; a higher --max-components may do better."
        )
    quartiles = [[name, *np.quantile(r, [0.5, 0.25, 0.75])] for name, r in model.r_by_layer.items()]
    columns = ["Layer", "Median r", "Lower quartile", "Upper quartile"]
    section.add_table("Held-out accuracy over sites", pd.DataFrame(quartiles, columns=columns))
    return section


def _no_better(r2: float) -> list[str]:
    return ["The model predicts held-out images no better than each site's mean does. Do not use it."] * (
        r2 <= 0
    )


def predict_model_it(
    model: Path | str,
    images: Path | str,
    out: Path | str,
    *,
    standardise: bool = False,
    weights: Path | str | None = None,
    device: str | None = None,
    progress: Advance = lambda name, share: None,
) -> Section:
    """Write the .npz file `out`, with `names` and `features`: each site's response to each image.

    Responses are in the recordings' units or, with `standardise`, in each site's SDs from its recorded mean.
    """
    path, out, opened = Path(model), Path(out), Images.open(images)
    if out.suffix != ".npz" or out.resolve() in (path.resolve(), opened.path.resolve()):
        raise StriateError(f"--out is {out}. Name a .npz file other than the model and the images.")
    about, linear = _read_model(path)
    recipe = about.recipe
    choice = Choice(layers=[recipe.layer])
    if not opened.are_features:
        if not recipe.network:
            raise StriateError(f"{path} was fitted to a file of features. Give the new images' features too.")
        if recipe.own_weights != bool(weights):
            raise StriateError(f"{path} was fitted with{'out' * bool(weights)} --weights. Do the same here.")
        choice = Choice([recipe.network], [recipe.layer], recipe.size_px, recipe.pool, weights, device)
    ((made, features),) = opened.features(choice, range(opened.n), progress).items()
    other = (
        made.network
        and recipe.network
        and made != recipe.model_copy(update={"own_weights": made.own_weights})
    )
    if other or features.shape[1] != len(linear.centre):
        raise StriateError(
            f"{opened.path} gives {features.shape[1]:,} features ({made}), but {path} takes "
            f"{len(linear.centre):,} ({recipe}). Make them as the model's were made."
        )
    if standardise:
        linear = replace(linear, mean=0 * linear.mean, loadings=linear.loadings / linear.scale)
    arrays = {
        "names": opened.names or [str(row) for row in range(opened.n)],
        "features": linear.predict(features).astype(np.float32),
        "standardised": standardise,
        "emulated": recipe.emulated or made.emulated,
    }
    write_arrays(out, arrays | {key: read_named(path, key) for key in ("format_version", "about", "sites")})
    headline = f"Predicted {len(linear.mean):,} sites' responses to {opened.n:,} images, from {recipe.name}."
    return Section(title=TITLE, headline=headline, warnings=_no_better(about.r2), files=[out.name])


def _read_model(path: Path) -> tuple[_About, Linear]:
    if not {"format_version", "about", "weights"} <= set(keys(path)):
        raise StriateError(f"{path} is not a model. Give the model_it.npz that striate model-it wrote.")
    check_format(read_named(path, "format_version").item(), path)
    about = validate(_About, orjson.loads(read_named(path, "about").item()), path)
    return about, Linear(**{own.name: read_named(path, own.name) for own in fields(Linear)})
