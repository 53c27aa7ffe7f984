"""Dividing the data, so that units are chosen and weights fitted on other runs than those scored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from striate.analysis.geometry.distances import correlation, mean_present
from striate.analysis.trials import Flags, Integers
from striate.protocols.geometry import Floats

MIN_RUNS = 3
_CANDIDATES = 200
_HELD_OUT_TRIALS = 0.1


@dataclass(frozen=True)
class Split:
    """Responses of the chosen units. Both sides are (runs, images, units), NaN where an image is missing."""

    train: Floats
    test: Floats
    units: Integers
    """Which of the region's they are."""
    noise_sd: Floats
    """Of each, in the training runs; ones if it is unknown."""

    @cached_property
    def train_mean(self) -> Floats:
        return mean_present(self.train)

    @cached_property
    def test_mean(self) -> Floats:
        return mean_present(self.test)

    def complete(self, members: Integers) -> Flags:
        """Which of the classes, (classes, members), have all their images on both sides."""
        return np.asarray(~np.isnan(self.train_mean[members, 0] + self.test_mean[members, 0]).any(axis=1))


def halvings(shown: Flags, n_splits: int, rng: np.random.Generator) -> Flags:
    """Which runs train, (2 x up to `n_splits`, runs): each halving and then its reverse.

    `shown` is (runs, images). Halvings that put every image twice on both sides come first, and among
    those the ones least like the earlier ones, so that many different pairs of runs are scored together.
    """
    n_runs = len(shown)
    drawn = rng.permuted(np.tile(np.arange(n_runs) % 2 == 0, (_CANDIDATES, 1)), axis=1)
    drawn = np.unique(drawn == drawn[:, :1], axis=0)
    counts = np.stack([drawn, ~drawn]) @ shown.astype(int)
    lacking = (shown.size * (counts == 0) + (counts == 1)).sum(axis=(0, 2))
    signs, likeness, chosen = np.where(drawn, 1, -1), np.zeros(len(drawn)), list[int]()
    for _ in range(min(n_splits, len(drawn))):
        chosen.append(next(int(own) for own in np.lexsort([likeness, lacking]) if own not in chosen))
        likeness += (signs @ signs[chosen[-1]]) ** 2
    return np.stack([drawn[chosen], ~drawn[chosen]], axis=1).reshape(-1, n_runs)


def halves(responses: Floats) -> tuple[Floats, Floats]:
    """Each image's mean over every other run that holds it, and over the rest: (images, units) each."""
    shown = ~np.isnan(responses[..., 0])
    first = shown.cumsum(axis=0) % 2 == 1
    means = []
    for side in (shown & first, shown & ~first):
        total = responses.sum(axis=0, where=side[..., None], dtype=float)
        means.append(total / np.where(side.any(axis=0), side.sum(axis=0), np.nan)[:, None])
    return means[0], means[1]


def reliability(responses: Floats) -> Floats:
    """Each unit's correlation over images between two halves of the runs; NaN if they share under three."""
    if np.isnan(responses[..., 0]).any():
        # A run's baseline then falls into different halves for different images, and would lower r.
        responses = responses - mean_present(responses, axis=1)[:, None]
    one, other = halves(responses)
    if (both := ~np.isnan(other[:, 0])).sum() < 3:
        return np.full(responses.shape[-1], np.nan)
    return correlation(one[both].T, other[both].T)


def choose_units(responses: Floats, noise_sd: Floats, n_units: int) -> Integers:
    """The most reliable units, in order of place.

    A single run has no halves, so there it is those that vary most over images, for their noise.
    """
    if responses.shape[-1] <= n_units:
        return np.arange(responses.shape[-1])
    if np.isnan(merit := reliability(responses)).all():
        means = mean_present(responses)
        merit = means[~np.isnan(means[:, 0])].std(axis=0) / noise_sd
    return np.sort(np.argsort(-merit, kind="stable")[:n_units])


def make_split(train: Floats, test: Floats, noise_sd: Floats, units: Integers) -> Split:
    return Split(train[..., units].astype(float), test[..., units].astype(float), units, noise_sd[units])


def pooled_sd(noise_sd: Floats) -> Floats:
    """From (runs, units) to (units,)."""
    return np.asarray(np.sqrt(np.mean(np.square(noise_sd, dtype=float), axis=0)))


def run_splits(
    responses: Floats, noise_sd: Floats, trains: Flags, n_units: int, fixed: Integers | None = None
) -> list[Split]:
    """One for each row of `trains`, with units chosen on its training runs unless they are `fixed`."""
    splits = []
    for runs in trains:
        train, sd = responses[runs], pooled_sd(noise_sd[runs])
        units = choose_units(train, sd, n_units) if fixed is None else fixed
        splits.append(make_split(train, responses[~runs], sd, units))
    return splits


def trial_split(
    betas: Floats, image: Integers, n_images: int, n_units: int, rng: np.random.Generator
) -> Split:
    """Hold out a random tenth of each image's trials, and at least two.

    `betas` is (trials, units). The means of two halves of each side stand in for its runs.
    """
    sides = np.full((2, 2, n_images, betas.shape[1]), np.nan)
    for own in range(n_images):
        trials = rng.permutation(np.flatnonzero(image == own))
        n_test = max(2, round(_HELD_OUT_TRIALS * len(trials)))
        if len(trials) >= n_test + 2:
            for side, part in zip(sides, (trials[n_test:], trials[:n_test]), strict=True):
                side[:, own] = [betas[part[half::2]].mean(axis=0) for half in (0, 1)]
    sd = np.ones(betas.shape[1])
    return make_split(sides[0], sides[1], sd, choose_units(sides[0], sd, n_units))
