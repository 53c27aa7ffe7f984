"""Perceptual distances between a natural image and its synths, from which of two pairs looked less alike.

`P(first pair) = Phi((D12 - D34) / sigma)` is unchanged if all distances and sigma are scaled, or if a
constant is added to the distances of one class, layer and grid. So sigma is 1, and the mean distance between
synths is set to an anchor. The gap, natural-synth less synth-synth, is measured; a ratio of distances is not.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import softmax

from striate.analysis.behaviour.accuracy import stacked, way
from striate.analysis.behaviour.intervals import Codes, Z
from striate.analysis.behaviour.probit import Comparisons, Posterior
from striate.analysis.behaviour.trials import DISSIMILARITY, FILES, Choices, refuse
from striate.protocols.analyses.behaviour import BehaviourSettings
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats
from striate.protocols.tables import MISSING

CELL = ["class", "layer", "grid"]
MAX_SYNTHS = 12
_SPREADS = (0.08, 0.2, 0.45, 1.0)
"""Standard deviations, in sigma, by which classes and pairs may differ; equally likely beforehand."""


@dataclass(frozen=True)
class Distances:
    """In units of sigma, with 95% posterior intervals.

    `distance` and `gap` rest on a class's own trials. `pooled` also draws on the other classes of its layer
    and grid, as far as they prove alike.
    """

    pairs: pd.DataFrame
    """A row for each pair of images of a class, layer and grid."""
    gaps: pd.DataFrame
    """A row for each class, layer and grid, and one for the mean class of each layer and grid."""


def _numbered(choices: Choices, cells: Codes, n_cells: int) -> tuple[Codes, np.ndarray]:
    """Each image's number in its cell, (trials, 4), with 0 the natural one; and names, (cells, images)."""
    trials, files = choices.trials, choices.files()
    refuse(trials, trials["class"] == MISSING, "class", "Name the class of every trial.")
    natural = trials["natural_place"].to_numpy()[:, None] == np.arange(1, 5)
    classes, holds = trials["class"].to_numpy(object), natural.any(axis=1)
    naturals = dict(zip(classes[holds][::-1], files[natural][::-1], strict=True))
    is_first = files == trials["class"].map(naturals).to_numpy(object)[:, None]
    for place, column in enumerate(FILES):
        fix = "By natural_place, a class must have one natural image, which is never a synth."
        refuse(trials, pd.Series(is_first[:, place] != natural[:, place]), column, fix)
    numbers, names = pd.factorize(files.ravel(), sort=True)
    keys = cells[:, None] * (len(names) + 1) + np.where(natural, 0, numbers.reshape(files.shape) + 1)
    synths = np.unique(keys[~natural])
    owners, which = np.divmod(synths, len(names) + 1)
    starts, counts = np.searchsorted(owners, np.arange(n_cells)), np.bincount(owners)
    if counts.max() > MAX_SYNTHS:
        name = " ".join(trials[CELL].iloc[int(np.argmax(cells == counts.argmax()))])
        raise StriateError(
            f"{choices.source} has {counts.max()} synths of {name}; the limit is {MAX_SYNTHS}. "
            "Tell conditions apart by the columns layer and grid."
        )
    images = np.full((n_cells, counts.max() + 1), MISSING, object)
    images[owners, np.arange(len(synths)) - starts[owners] + 1] = names[which - 1]
    images[cells[holds], 0] = files[natural]
    return np.where(natural, 0, np.searchsorted(synths, keys) - starts[cells, None] + 1), images


def _interval(name: str, moments: Floats) -> dict[str, Floats]:
    mean, variance = moments
    half = Z * np.sqrt(np.maximum(variance, 0))
    return {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half}


def _contrasted(fit: Posterior, contrasts: Floats) -> Floats:
    """The means and the variances, (2, cells, contrasts), of `contrasts` (cells, contrasts, pairs)."""
    means = np.einsum("cki,ci->ck", contrasts, fit.distances)
    return np.array([means, (contrasts @ fit.covariance * contrasts).sum(axis=2)])


def _mixture(moments: Floats, weights: Floats) -> Floats:
    """The mean and the variance, (2, ...), of a mixture whose parts have `moments` (parts, 2, ...)."""
    mean = (weights * moments[:, 0]).sum(axis=0)
    return np.array([mean, (weights * (moments[:, 1] + (moments[:, 0] - mean) ** 2)).sum(axis=0)])


def _pooled(
    comparisons: Comparisons, conditions: Codes, contrasts: Floats, prior_sd: float
) -> tuple[Floats, Floats]:
    """Fit each condition's classes together: the moments of `contrasts`, and of each mean class's gap.

    Averaging the classes' own gaps would keep the bias of their prior.
    """
    cells, means, evidence = [], [], []
    for number, pair_sd in enumerate(_SPREADS):
        for own_sd in _SPREADS[:: (-1) ** number]:  # back and forth, so that each fit starts near its end
            fit = comparisons.posterior(conditions, prior_sd, own_sd, pair_sd)
            cells.append(_contrasted(fit, contrasts))
            means.append([fit.mean, fit.mean_variance])
            evidence.append(fit.log_evidence)
    weights = softmax(evidence, axis=0)
    return _mixture(np.array(cells), weights[:, conditions, None]), _mixture(np.array(means), weights)


def _contrasts(exists: NDArray[np.bool_], natural: NDArray[np.bool_]) -> Floats:
    """(cells, pairs + 1, pairs): each pair, and then the natural pairs' mean, less the synths' mean."""
    among, across = (
        own / np.maximum(own.sum(axis=1, keepdims=True), 1) for own in (exists & ~natural, exists & natural)
    )
    each = np.broadcast_to(np.eye(len(natural)), (*exists.shape, len(natural)))
    return np.asarray(np.concatenate([each, across[:, None]], axis=1) - among[:, None])


def fit_distances(choices: Choices, settings: BehaviourSettings | None = None) -> Distances:
    """One set of distances for all participants in `choices`."""
    settings = settings or BehaviourSettings()
    if choices.design != DISSIMILARITY or not choices.trials["answered"].any():
        raise StriateError(f"{choices.source} has no answered dissimilarity trial, which distances need.")
    trials, grouped = choices.trials, choices.trials.groupby(CELL)
    cells, labels = grouped.ngroup().to_numpy(np.intp), grouped.size().index.to_frame(index=False)
    shown, images = _numbered(choices, cells, len(labels))
    first, second = np.triu_indices(images.shape[1], 1)
    pair_of = np.zeros((images.shape[1],) * 2, np.intp)
    pair_of[first, second] = pair_of[second, first] = np.arange(len(first))
    answered = trials["answered"].to_numpy(bool)
    sides, cells = pair_of[shown[:, ::2], shown[:, 1::2]][answered], cells[answered]
    larger, smaller = np.where(trials["response"].to_numpy()[answered] == 1, sides.T, sides.T[::-1])
    n_shown = np.zeros((len(labels), len(first)), int)
    np.add.at(n_shown, (cells[:, None], sides), 1)

    natural, exists = first == 0, (images != MISSING)[:, first] & (images != MISSING)[:, second]
    comparisons = Comparisons(cells, larger, smaller, natural.astype(float), len(labels))
    contrasts, conditions = _contrasts(exists, natural), labels.groupby(CELL[1:]).ngroup().to_numpy(np.intp)
    fit = comparisons.posterior(np.arange(len(labels)), settings.gap_prior_sd, 0, settings.pair_prior_sd)
    alone = _contrasted(fit, contrasts)
    pooled, mean_gaps = _pooled(comparisons, conditions, contrasts, settings.gap_prior_sd)

    cell, pair = np.nonzero(exists)
    anchor = np.array([[settings.anchor], [0]])
    pairs = labels.iloc[cell].assign(
        file_a=images[cell, first[pair]],
        file_b=images[cell, second[pair]],
        kind=np.where(natural[pair], "natural-synth", "synth-synth"),
        n_trials=n_shown[cell, pair],
        **_interval("distance", alone[:, cell, pair] + anchor),
        **_interval("pooled", pooled[:, cell, pair] + anchor),
    )
    counts = {"n_trials": n_shown.sum(axis=1) // 2, "n_natural": n_shown[:, natural].sum(axis=1)}
    values = _interval("gap", alone[..., -1]) | _interval("pooled", pooled[..., -1])
    own = labels.assign(by=way(CELL), **counts, **values)
    means = own.groupby(CELL[1:])[list(counts)].sum().reset_index()
    gaps = stacked([means.assign(by=way(CELL[1:]), **_interval("gap", mean_gaps)), own], CELL)
    gaps.loc[gaps["n_natural"] == 0, list(values)] = np.nan  # that would be the prior alone
    return Distances(pairs.reset_index(drop=True), gaps)
