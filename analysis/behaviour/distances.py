"""Perceptual distances between a natural image and its synths, from which of two pairs looked less alike.

`P(first pair) = Phi((D12 - D34) / sigma)` is unchanged if all distances and sigma are scaled, or if a
constant is added to the distances of one class, layer and grid. So sigma is 1, and the mean distance between
synths is set to an anchor. The gap, natural-synth less synth-synth, is measured; a ratio of distances is not.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from striate.analysis.behaviour.accuracy import stacked, way
from striate.analysis.behaviour.intervals import Codes, Z
from striate.analysis.behaviour.probit import Comparisons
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
    """In units of sigma, with 95% posterior intervals."""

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


def _interval(name: str, mean: Floats, variance: Floats) -> dict[str, Floats]:
    half = Z * np.sqrt(np.maximum(variance, 0))
    return {name: mean, f"{name}_low": mean - half, f"{name}_high": mean + half}


def _mean_gaps(comparisons: Comparisons, conditions: Codes, prior_sd: float) -> dict[str, Floats]:
    """Averaging the classes' own gaps would keep their priors' bias, so classes are fitted together."""
    back_and_forth = sorted(
        product(range(len(_SPREADS)), repeat=2), key=lambda at: (-at[0], at[1] * (-1) ** at[0])
    )
    fits = [comparisons.posterior(conditions, prior_sd, _SPREADS[j], _SPREADS[i]) for i, j in back_and_forth]
    evidence, means = np.array([fit.log_evidence for fit in fits]), np.array([fit.mean for fit in fits])
    weights = np.exp(evidence - evidence.max(axis=0))
    mean = np.average(means, axis=0, weights=weights)
    spread = np.array([fit.mean_variance for fit in fits]) + (means - mean) ** 2
    return _interval("gap", mean, np.average(spread, axis=0, weights=weights))


def fit_distances(choices: Choices, settings: BehaviourSettings | None = None) -> Distances:
    """One set of distances for all participants in `choices`. Each class is fitted on its own trials."""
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

    natural = first == 0
    comparisons = Comparisons(cells, larger, smaller, natural.astype(float), len(labels))
    fit = comparisons.posterior(np.arange(len(labels)), settings.gap_prior_sd, 0, settings.pair_prior_sd)
    exists = (images != MISSING)[:, first] & (images != MISSING)[:, second]
    among, across = (
        own / np.maximum(own.sum(axis=1, keepdims=True), 1) for own in (exists & ~natural, exists & natural)
    )
    # Each pair, and then the natural pairs' mean, less the synths' mean.
    rows = np.concatenate(
        [np.broadcast_to(np.eye(len(first)), fit.covariance.shape), across[:, None]], axis=1
    )
    contrasts = rows - among[:, None]
    means = np.einsum("cki,ci->ck", contrasts, fit.distances)
    variances = (contrasts @ fit.covariance * contrasts).sum(axis=2)

    cell, pair = np.nonzero(exists)
    pairs = labels.iloc[cell].assign(
        file_a=images[cell, first[pair]],
        file_b=images[cell, second[pair]],
        kind=np.where(natural[pair], "natural-synth", "synth-synth"),
        n_trials=n_shown[cell, pair],
        **_interval("distance", means[cell, pair] + settings.anchor, variances[cell, pair]),
    )
    counts = {"n_trials": n_shown.sum(axis=1) // 2, "n_natural": n_shown[:, natural].sum(axis=1)}
    own = labels.assign(by=way(CELL), **counts, **_interval("gap", means[:, -1], variances[:, -1]))
    conditions = own.groupby(CELL[1:])
    mean_gaps = _mean_gaps(comparisons, conditions.ngroup().to_numpy(np.intp), settings.gap_prior_sd)
    pooled = conditions[list(counts)].sum().reset_index().assign(by=way(CELL[1:]), **mean_gaps)
    gaps = stacked([pooled, own], CELL)
    gaps.loc[gaps["n_natural"] == 0, list(mean_gaps)] = np.nan  # that would be the prior alone
    return Distances(pairs.reset_index(drop=True), gaps)
