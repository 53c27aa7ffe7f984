"""All measures of one region or one layer, from arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from striate.analysis.geometry import readouts
from striate.analysis.geometry.classifying import TESTS, class_folds, odd_accuracy
from striate.analysis.geometry.distances import correlation, crossnobis, mean_present, pearson, ratio
from striate.analysis.geometry.lineups import Lineup
from striate.analysis.geometry.measures import BIASED
from striate.analysis.geometry.scores import (
    Measured,
    Score,
    add_accuracies,
    add_distances,
    add_relabelled,
    labellings,
    number,
    relabelled,
)
from striate.analysis.geometry.splits import (
    MIN_RUNS,
    Split,
    choose_units,
    halves,
    halvings,
    make_split,
    pooled_sd,
    reliability,
    run_splits,
    trial_split,
)
from striate.analysis.trials import Flags, Integers
from striate.protocols.analyses.geometry import GeometrySettings
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats
from striate.protocols.ordering import seeded

MIN_UNITS = 3
_DEFAULTS = GeometrySettings()
_NOISE_RATIO = 1.15
_NOISE_ERRORS = 3


@dataclass(frozen=True)
class Divided:
    """A region's splits, for each use."""

    distances: list[Split]
    general: list[Split]
    """For the image-general readout and the support vector machine."""
    specific: list[Split]

    @property
    def patterns(self) -> Floats:
        """(images, units): the means of the first two scored halves side by side, which use each run once."""
        return np.hstack([split.test_mean for split in self.distances[:2]])


def divide(
    responses: Floats,
    settings: GeometrySettings = _DEFAULTS,
    noise_sd: Floats | None = None,
    trials: tuple[Floats, Integers] | None = None,
    seed: int = 0,
) -> Divided:
    """Halve the runs and choose units.

    `responses` is (runs, images, units), NaN where a run lacks an image, and `noise_sd` (runs, units).
    `trials`, for `hold_out="trials"`, holds betas (trials, units) and the image of each.
    """
    n_runs, n_images, n_units = responses.shape
    if n_runs < MIN_RUNS or n_units < MIN_UNITS:
        raise StriateError(f"That is {n_runs} runs of {n_units} units; it takes {MIN_RUNS} of {MIN_UNITS}.")
    noise_sd, rng = np.ones((n_runs, n_units)) if noise_sd is None else noise_sd, seeded("halves", seed)
    trains = halvings(~np.isnan(responses[..., 0]), settings.n_splits, rng)
    distances = general = specific = run_splits(responses, noise_sd, trains, settings.n_units)
    if settings.choose_on == "all_runs":
        units = choose_units(responses, sd := pooled_sd(noise_sd), settings.n_units)
        distances = [make_split(responses, responses, sd, units)]
        general = run_splits(responses, noise_sd, trains, settings.n_units, units)
    if settings.hold_out == "trials":
        if trials is None:
            raise StriateError("Holding out trials takes the betas of single trials. Give --betas.")
        specific = [
            trial_split(*trials, n_images, settings.n_units, rng) for _ in range(2 * settings.n_splits)
        ]
    return Divided(distances, general, specific)


def measure_region(
    divided: Divided, lineup: Lineup, settings: GeometrySettings = _DEFAULTS, seed: int = 0
) -> Measured:
    """Distances, selectivity, readouts and classification, each averaged over the splits."""
    measured, rng, members = Measured(), seeded("geometry", seed), lineup.members
    splits = divided.distances
    plain = mean_present(np.array([pearson(split.test_mean) for split in splits]))
    crossed = mean_present(np.array([crossnobis(split.test / split.noise_sd) for split in splits]))
    add_distances(measured, plain, lineup, settings.permutations, rng)
    add_distances(measured, crossed, lineup, settings.permutations, rng, crossed=True)
    apart = mean_present(np.array([1 - correlation(*halves(split.test)) for split in splits]))
    measured.add("split_half", mean_present(apart[members], axis=1))
    held_out = mean_present(np.concatenate([reliability(split.test) for split in splits]))
    measured.scores["reliability"] = Score(value=number(held_out), chance=0.0)

    _add_readouts(measured, divided, lineup, settings, rng)
    odd = labellings(members, settings.svm_permutations, rng)

    def classify(split: Split, own: Flags) -> Floats:
        train, test = (
            mean[members[own].ravel()] / split.noise_sd for mean in (split.train_mean, split.test_mean)
        )
        products, categories = (train @ train.T, test @ train.T), np.asarray(lineup.categories)[own].tolist()
        folds = (class_folds(name, categories) for name in TESTS)
        return np.array([odd_accuracy(*products, odd[:, own], each) for each in folds])

    accuracies = _over_splits(divided.general, members, classify, (len(TESTS), len(odd)))
    add_accuracies(measured, dict(zip(TESTS, accuracies, strict=True)), lineup)

    noise, se = _noise_ratio(divided.general[0], members)
    measured.scores["noise_ratio"] = Score(value=number(noise), se=number(se), chance=1.0)
    if unequal_noise(noise, se):
        for name in BIASED:
            measured.scores[name] = measured.scores[name].model_copy(update={"p": None})
    return measured


def _add_readouts(
    measured: Measured, divided: Divided, lineup: Lineup, settings: GeometrySettings, rng: np.random.Generator
) -> None:
    members, penalty = lineup.members, settings.readout_penalty
    odd, n_members = labellings(members, settings.general_permutations, rng), members.shape[1]

    def general(split: Split, own: Flags) -> Floats:
        weights = readouts.general_weights(split.train_mean[members[own]], odd[:, own], penalty)
        return readouts.score_weights(split, members[own], weights, odd[:, own])

    def specific(split: Split, own: Flags) -> Floats:
        weights = readouts.specific_weights(split.train_mean[members[own]], penalty)
        return readouts.score_weights(split, members[own], weights, odd[:n_members, own])

    for prefix, of_general, of_specific in zip(
        ("", "cv_"),
        _over_splits(divided.general, members, general, (2, len(odd))),
        _over_splits(divided.specific, members, specific, (2, n_members)),
        strict=True,
    ):
        add_relabelled(measured, f"{prefix}general", of_general, lineup, 0.0)
        null = relabelled(of_specific.T, settings.permutations, rng)
        measured.add(f"{prefix}specific", of_specific[0], 0.0, of_specific[1:], null)


def _over_splits(
    splits: Sequence[Split],
    members: Integers,
    score: Callable[[Split, Flags], Floats],
    shape: tuple[int, int],
) -> Floats:
    """The mean of `score`, (*shape, classes), over the splits that hold a class on both sides."""
    values = np.full((len(splits), *shape, len(members)), np.nan)
    for split, into in zip(splits, values, strict=True):
        if (own := split.complete(members)).sum() >= 2:
            into[..., own] = score(split, own)
    return mean_present(values)


def _noise_ratio(split: Split, members: Integers) -> tuple[float, float]:
    """The noise variance of the natural images' means over that of their synths', and its error."""
    runs = np.concatenate([split.train, split.test])
    shown = (~np.isnan(runs[..., 0])).sum(axis=0)
    residuals = (runs - mean_present(runs)) / split.noise_sd
    squares = np.nansum(np.square(residuals - mean_present(residuals, axis=1)[:, None]), axis=(0, 2))
    variance = ratio(squares, shown * (shown - 1))[members]
    ratios = ratio(variance[:, 0], variance[:, 1:].mean(axis=1))
    if len(logs := np.log(ratios[ratios > 0])) < 2:
        return np.nan, np.nan
    # A few classes may agree by luck, so their spread is taken as at least that of independent units.
    spread = max(logs.std(ddof=1), np.sqrt(3 / (runs.shape[-1] * (len(runs) - 1))))
    return (centre := np.exp(logs.mean())), centre * spread / np.sqrt(len(logs))


def unequal_noise(value: Any, se: Any) -> Flags:
    """Whether a `noise_ratio` is far enough from 1 to bias plain selectivity."""
    value, se = np.asarray(value, float), np.asarray(se, float)
    return np.asarray(np.abs(np.log(value)) > np.maximum(np.log(_NOISE_RATIO), _NOISE_ERRORS * se / value))


def measure_layer(
    features: Floats, moved: Floats, lineup: Lineup, settings: GeometrySettings = _DEFAULTS, seed: int = 0
) -> Measured:
    """Distances, selectivity and classification of noiseless features, (images, features).

    `moved` are those of shifted copies, on which a classifier is tested within the classes that trained it.
    """
    measured, rng, images = Measured(), seeded("geometry", seed), lineup.members.ravel()
    add_distances(measured, pearson(features), lineup, settings.permutations, rng)
    train = features[images]
    train -= (centre := train.mean(axis=0))  # so that single precision is enough
    same, across = ((own @ train.T).astype(float) for own in (train, moved[images] - centre))
    odd = labellings(lineup.members, settings.svm_permutations, rng)
    accuracies = {
        test: odd_accuracy(
            same,
            across if test == "trained_classes" else same,
            odd,
            class_folds(test, lineup.categories),
        )
        for test in TESTS
    }
    add_accuracies(measured, accuracies, lineup)
    return measured
