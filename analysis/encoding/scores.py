"""How well responses are predicted, how well they could be, and which image a pattern came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from striate.analysis.encoding.splits import Split
from striate.analysis.trials import Integers
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

MIN_PATTERN = 3
_FEW_UNITS = 10


@dataclass(frozen=True)
class Averages:
    """Responses with the repeats of each image put together."""

    means: Singles
    """(images, units)."""
    counts: Integers
    noise: Floats
    """The variance of one showing about its image's mean, for each unit; NaN without repeats."""


def average_repeats(responses: Singles, image: Integers) -> Averages:
    """`image` numbers the image of each row of `responses`, from 0 and without gaps."""
    counts = np.bincount(image)
    shares = (1 / counts[image]).astype(np.float32)
    means = sparse.csr_array((shares, (image, np.arange(len(image))))) @ responses
    squares = np.zeros(responses.shape[1])
    for index in np.flatnonzero(counts > 1):
        squares += np.square(responses[image == index] - means[index], dtype=float).sum(axis=0)
    return Averages(means, counts, squares / (len(image) - len(counts) or np.nan))


def noise_ceiling(averages: Averages, scored: Integers) -> tuple[Floats, Floats]:
    """The r that a perfect model would reach on the `scored` images, and the signal-to-noise of one showing.

    The variance of the means is signal + noise mean(1 / repeats); the ceiling is sqrt(signal / that).
    """
    total = averages.means[scored].var(axis=0, ddof=1, dtype=float)
    signal = np.maximum(total - averages.noise * np.mean(1 / averages.counts[scored]), 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(signal / total), np.where(
            averages.noise > 1e-10 * total, signal / averages.noise, np.nan
        )


def explainable_percent(r: Floats, ceiling: Floats) -> Floats:
    """100 r^2 / ceiling^2, with the sign of r so that noise averages to zero. NaN with no ceiling."""
    percent: Floats = 100 * r * abs(r) / np.where(ceiling > 0, ceiling, np.nan) ** 2
    return percent


def _unit_length(values: Singles, axis: int = 0) -> Singles:
    unit: Singles = values / np.maximum(np.linalg.norm(values, axis=axis, keepdims=True), 1e-12)
    return unit


def _scored(values: Singles, splits: Sequence[Split]) -> Singles:
    """The scored rows, standardised so that a sum of products is the mean of the splits' correlations."""
    parts = [values[split.scored] - values[split.scored[0]] for split in splits if len(split.scored)]
    n_scored = sum(map(len, parts))
    return np.concatenate(
        [_unit_length(own - own.mean(axis=0)) * (len(own) / n_scored) ** 0.5 for own in parts]
    )


def held_out_r(predicted: Singles, measured: Singles, splits: Sequence[Split]) -> Floats:
    """Pearson's r for each unit, averaged over the splits by their sizes; 0 if the prediction is constant.

    One r over all folds would be below zero for noise, as a fold's intercept and gain come from the rest.
    """
    r: Floats = np.einsum("ij,ij->j", _scored(predicted, splits), _scored(measured, splits), dtype=float)
    return np.clip(r, -1, 1)


def validation_p(
    predicted: Singles, measured: Singles, split: Split, n_shuffles: int, rng: np.random.Generator
) -> Floats:
    """One-tailed, (b + 1) / (n + 1), from pairing the predictions with the wrong validation images."""
    predicted, measured = _scored(predicted, [split]), _scored(measured, [split])
    r, beaten = np.einsum("ij,ij->j", predicted, measured), np.zeros(measured.shape[1])
    for _ in range(n_shuffles):
        beaten += np.einsum("ij,ij->j", predicted[rng.permutation(len(predicted))], measured) >= r - 1e-6
    return (beaten + 1) / (n_shuffles + 1)


def shuffled_units(responses: Singles, n_shuffles: int, rng: np.random.Generator) -> Singles:
    """Copies of units drawn at random, each with its images in a new order: (images, shuffles).

    Under cross-validation each image both trains and scores, so shuffling finished predictions makes too
    narrow a null. These copies go through the whole fit instead.
    """
    return rng.permuted(responses[:, rng.integers(responses.shape[1], size=n_shuffles)], axis=0)


def null_p(r: Floats, null: Floats) -> Floats:
    """One-tailed, (b + 1) / (n + 1), against the r of `shuffled_units`."""
    return (len(null) - np.searchsorted(np.sort(null), r) + 1) / (len(null) + 1)


def accuracy_by_set_size(similarity: Singles) -> Floats:
    """For sets of 1, 2, ... images, the chance that a row's own column beats rivals drawn at random.

    With g of the n - 1 rivals at least as like, it is C(n - 1 - g, size - 1) / C(n - 1, size - 1).
    """
    n = len(similarity)
    beaten = (similarity < similarity.diagonal()[:, None]).sum(axis=1, keepdims=True)
    drawn = np.arange(n - 1)
    return np.append(1.0, np.cumprod(np.maximum(beaten - drawn, 0) / (n - 1 - drawn), axis=1).mean(axis=0))


def identify(
    predicted: Singles, measured: Singles, splits: Sequence[Split], error: Floats, max_units: int
) -> Floats:
    """Accuracy by set size, in matching each scored pattern to the prediction that correlates best with it.

    A split's units are those with the least `error` on its training images, and are z-scored on those images.
    The result is empty if there are too few units to make a pattern.
    """
    if measured.shape[1] < MIN_PATTERN:
        return np.empty(0)
    curves = []
    for split, own in zip(splits, error, strict=True):
        if not len(split.scored):
            continue
        training = measured[split.training]
        mean, variance = training.mean(axis=0), np.maximum(training.var(axis=0), 1e-12)
        explained = 1 - own / variance
        n_good = int((explained > 4 / len(training)).sum())
        units = np.argsort(-explained)[: min(max(n_good, _FEW_UNITS), max_units)]
        seen, expected = (
            (values[np.ix_(split.scored, units)] - mean[units]) / np.sqrt(variance[units])
            for values in (measured, predicted)
        )
        seen, expected = (_unit_length(z - z.mean(axis=1, keepdims=True), axis=1) for z in (seen, expected))
        curves.append(accuracy_by_set_size(seen @ expected.T))
    sizes = [len(curve) for curve in curves]
    accuracy: Floats = np.average([curve[: min(sizes)] for curve in curves], axis=0, weights=sizes)
    return accuracy
