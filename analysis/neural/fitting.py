"""Choosing a layer and a number of components, and scoring that choice on images that it never saw."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from striate.analysis.encoding.scores import held_out_r
from striate.analysis.encoding.splits import Split, deal, make_splits
from striate.analysis.neural.pls import fit_pls, inner_products
from striate.analysis.trials import Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_INNER_FOLDS = 4


@dataclass(frozen=True)
class Linear:
    """Responses = `mean` + (features - `centre`) @ `weights` @ `loadings`."""

    centre: Floats
    weights: Floats
    """(features, components)."""
    loadings: Floats
    """(components, sites)."""
    mean: Floats
    scale: Floats
    """Each site's standard deviation over the recorded images."""

    def predict(self, features: Singles) -> Floats:
        scores = (features - self.centre.astype(np.float32)) @ self.weights.astype(np.float32)
        predicted: Floats = self.mean + scores @ self.loadings
        return predicted


@dataclass(frozen=True)
class ModelIt:
    layer: str
    n_components: int
    linear: Linear
    """Fitted to all the images, with that layer and number."""
    predicted: Floats
    """(images, sites), each image from the fold that left it out, with that fold's own choice of both."""
    r: Floats
    """Of `predicted`, for each site."""
    r2: float
    """The share of the sites' variance that `predicted` explains; about 0 or below for noise."""
    r_by_layer: dict[str, Floats]
    n_folds: int


def _errors(products: Floats, responses: Floats, training: Integers, scored: Integers, most: int) -> Floats:
    """The squared error on `scored` with 1 to `most` components, in each site's training variance."""
    fit = fit_pls(products[np.ix_(training, training)], responses[training], most)
    scale = responses[training].std(axis=0)
    scale[scale == 0] = np.inf
    left, errors = (responses[scored] - fit.mean) / scale, []
    for score, loading in zip(fit.scores(products[np.ix_(scored, training)]).T, fit.loadings, strict=True):
        left -= np.outer(score, loading / scale)
        errors.append(np.vdot(left, left))
    return np.array(errors)


def _tune(
    products: Floats, responses: Floats, rows: Integers, folds: Integers, most: int
) -> tuple[float, int]:
    """The least error over `folds` of `rows`, and the number of components that gives it."""
    parts = [_errors(products, responses, rows[folds != own], rows[folds == own], most) for own in set(folds)]
    errors = np.sum(parts, axis=0)
    return float(errors.min()), int(errors.argmin()) + 1


def fit_model(
    layers: Mapping[str, Singles],
    responses: Floats,
    *,
    groups: Integers | None = None,
    max_components: int = 25,
    n_folds: int = 5,
    seed: int = 0,
    progress: Callable[[float], None] = lambda share: None,
) -> ModelIt:
    """Predict `responses` (images, sites) from the best of `layers`, each (images, features).

    Each fold chooses its layer and number of components by a further cross-validation within its training
    images. Images of one of `groups` are always held out together.
    """
    rng, n = np.random.default_rng(seed), len(responses)
    groups = np.arange(n) if groups is None else groups
    splits = make_splits(groups, np.zeros(n, bool), n_folds, rng)
    inner = [_inner_folds(groups[split.training], rng) for split in splits]
    predicted, tuned = {name: np.empty((n, responses.shape[1])) for name in layers}, {}
    duals = {}
    for i, (name, features) in enumerate(layers.items()):
        products = inner_products(features)
        for j, (split, folds) in enumerate(zip(splits, inner, strict=True)):
            tuned[name, j] = _tune(products, responses, split.training, folds, max_components)
            n_components, training = tuned[name, j][1], split.training
            fit = fit_pls(products[np.ix_(training, training)], responses[training], n_components)
            predicted[name][split.scored] = fit.predict(
                products[np.ix_(split.scored, training)], n_components
            )
            progress((i * len(splits) + j + 1) / (len(layers) * len(splits)))
        duals[name] = fit  # the last split trains on everything
    *chosen, layer = (min(layers, key=lambda name: tuned[name, j]) for j in range(len(splits)))
    overall, baseline = np.empty((2, n, responses.shape[1]))
    for name, split in zip(chosen, splits, strict=False):
        overall[split.scored] = predicted[name][split.scored]
        baseline[split.scored] = responses[split.training].mean(axis=0)
    fit, centre = duals[layer], layers[layer].mean(axis=0, dtype=float)
    weights = (layers[layer] - centre.astype(np.float32)).T @ fit.dual.astype(np.float32)
    shares = np.square(responses - overall).sum(axis=0) / np.square(responses - baseline).sum(axis=0)
    return ModelIt(
        layer,
        len(fit.loadings),
        Linear(centre, weights, fit.loadings, fit.mean, responses.std(axis=0)),
        overall,
        _r(overall, responses, splits),
        float(1 - shares.mean()),
        {name: _r(own, responses, splits) for name, own in predicted.items()},
        len(chosen),
    )


def _inner_folds(groups: Integers, rng: np.random.Generator) -> Integers:
    return deal(groups if len(set(groups)) > 1 else np.arange(len(groups)), _INNER_FOLDS, rng)


def _r(predicted: Floats, responses: Floats, splits: list[Split]) -> Floats:
    mean, scale = responses.mean(axis=0), responses.std(axis=0)
    first, second = (((own - mean) / scale).astype(np.float32) for own in (predicted, responses))
    return held_out_r(first, second, splits)
