"""From values for each class to one score with its error, its control and its permutation test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from pydantic import BaseModel
from scipy.special import stdtrit

from striate.analysis.classifying.points import p_value
from striate.analysis.geometry.distances import mean_present, odd_distances, selectivity, triangle
from striate.analysis.geometry.lineups import Lineup
from striate.analysis.trials import Integers
from striate.protocols.geometry import Floats
from striate.protocols.tables import MISSING

_BATCH_VALUES = 2_000_000


class Score(BaseModel, frozen=True):
    value: float | None
    se: float | None = None
    """Over classes."""
    n_classes: int = 0
    chance: float | None = None
    """What noise alone gives, where that is known."""
    control: float | None = None
    """The same with a synth as the odd image."""
    null_low: float | None = None
    null_high: float | None = None
    """The middle 95% of the permutations."""
    p: float | None = None


class Triangle(BaseModel, frozen=True):
    """A natural image and two of its synths, which are numbered from 1."""

    name: str
    first: int
    second: int
    to_first: float | None
    to_second: float | None
    apart: float | None
    is_triangle: bool


@dataclass
class Measured:
    """What one region or layer gives for one lineup."""

    scores: dict[str, Score] = field(default_factory=dict)
    """By measure. That of one category has its name after a colon."""
    by_class: dict[str, Floats] = field(default_factory=dict)
    triangles: list[Triangle] = field(default_factory=list)

    def add(
        self,
        measure: str,
        values: Floats,
        chance: float | None = None,
        control: Floats | None = None,
        null: Floats | None = None,
    ) -> None:
        """`values` is (classes,), `control` (synths, classes), and `null` the mean of each permutation."""
        self.by_class[measure], known = values, values[~np.isnan(values)]
        if not known.size:
            self.scores[measure] = Score(value=None, chance=chance)
            return
        tested = {}
        if null is not None and null.size:
            scale = np.abs(known).max() or 1  # so that what counts as a tie does not depend on the units
            low, high = np.quantile(null, [0.025, 0.975])
            tested = {
                "null_low": low,
                "null_high": high,
                "p": float(p_value(known.mean() / scale, null / scale)),
            }
        self.scores[measure] = Score(
            value=known.mean(),
            se=standard_error(known),
            n_classes=len(known),
            chance=chance,
            control=None if control is None else number(mean_present(control.ravel())),
            **tested,
        )


def number(value: Floats | float) -> float | None:
    return float(value) if np.isfinite(value) else None


def standard_error(values: Floats) -> float | None:
    return float(values.std(ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None


def labellings(members: Integers, n_permutations: int, rng: np.random.Generator) -> Integers:
    """Which member of each class is odd, (members + permutations, classes).

    First it is the natural image, then each synth in turn, and then one at random for each class.
    """
    n_classes, n_members = members.shape
    in_turn = np.tile(np.arange(n_members)[:, None], n_classes)
    return np.vstack([in_turn, rng.integers(n_members, size=(n_permutations, n_classes))])


def relabelled(by_odd: Floats, n_permutations: int, rng: np.random.Generator) -> Floats:
    """The mean over classes of `by_odd`, (classes, members), with a random member of each called natural."""
    odd = rng.integers(by_odd.shape[1], size=(n_permutations, len(by_odd)))
    return mean_present(by_odd[np.arange(len(by_odd)), odd], axis=1)


def add_relabelled(measured: Measured, measure: str, values: Floats, lineup: Lineup, chance: float) -> None:
    """Score `values`, (labellings, classes), whose rows are those of `labellings`."""
    n_members = lineup.members.shape[1]
    measured.add(measure, values[0], chance, values[1:n_members], mean_present(values[n_members:], axis=1))


def add_accuracies(measured: Measured, accuracies: Mapping[str, Floats], lineup: Lineup) -> None:
    """Each test of the support vector machine, and that within category for each category by itself."""
    for test, accuracy in accuracies.items():
        add_relabelled(measured, test, accuracy, lineup, 0.5)
    for category in sorted(set(lineup.categories) - {MISSING}):
        own = np.where(np.asarray(lineup.categories) == category, accuracies["within_category"], np.nan)
        add_relabelled(measured, f"within_category:{category}", own, lineup, 0.5)


def add_distances(
    measured: Measured,
    distances: Floats,
    lineup: Lineup,
    n_permutations: int,
    rng: np.random.Generator,
    crossed: bool = False,
) -> None:
    """Distances and selectivities from a matrix (images, images) of Pearson or of `crossed` distances."""
    members, prefix, chance = lineup.members, "cv_" * crossed, 0.0 if crossed else None
    within, synths = distances[members[:, :, None], members[:, None]], members[:, 1:]
    far, near = odd_distances(within)
    among = distances[np.ix_(synths.ravel(), synths.ravel())]
    owner = np.repeat(np.arange(len(members)), synths.shape[1])
    between = mean_present(np.where(owner[:, None] == owner, np.nan, among).reshape(len(members), -1), axis=1)
    for name, values in {"natural_synth": far[:, 0], "synth_synth": near[:, 0]}.items():
        measured.add(prefix + name, values, chance)
    measured.add(f"{prefix}between_classes", between, chance)

    measured.add(f"{prefix}category", between - near[:, 0], 0.0)
    if n_permutations and (category := measured.scores[f"{prefix}category"]).value is not None:
        null = _regrouped(among, synths.shape[1], n_permutations, rng)
        # The same sum for the real classes, so that missing distances weigh alike in it and in the null.
        null += category.value - _separation(among, np.arange(len(among)).reshape(1, *synths.shape))
        measured.add(f"{prefix}category", between - near[:, 0], 0.0, null=null[~np.isnan(null)])
    by_odd = far - near if crossed else selectivity(far, near)
    null = relabelled(by_odd, n_permutations, rng)
    measured.add(f"{prefix}arrangement", by_odd[:, 0], 0.0, by_odd[:, 1:].T, null)
    if crossed:
        measured.scores["cv_arrangement_index"] = _index(far[:, 0], near[:, 0])
    else:
        measured.triangles = _triangles(within, lineup)


def _separation(among: Floats, groups: Integers) -> Floats:
    """The mean distance between groups less that within them. `groups` is (groupings, groups, size)."""
    first, second = np.triu_indices(groups.shape[-1], 1)
    inside = mean_present(among[groups[..., first], groups[..., second]].reshape(len(groups), -1), axis=1)
    everywhere = among[np.triu_indices(len(among), 1)]
    n_inside = groups.shape[1] * len(first)
    return np.asarray((mean_present(everywhere) - inside) * len(everywhere) / (len(everywhere) - n_inside))


def _regrouped(among: Floats, size: int, n_permutations: int, rng: np.random.Generator) -> Floats:
    """Category selectivity with the synths dealt at random into classes."""
    step, parts = max(1, _BATCH_VALUES // (len(among) * size)), []
    for start in range(0, n_permutations, step):
        orders = rng.permuted(np.tile(np.arange(len(among)), (min(step, n_permutations - start), 1)), axis=1)
        parts.append(_separation(among, orders.reshape(len(orders), -1, size)))
    return np.concatenate(parts)


def _index(far: Floats, near: Floats) -> Score:
    """Selectivity of the mean cross-validated distances. Unless their sum is clearly above 0 it is 0 / 0."""
    far, near = (own[~np.isnan(far + near)] for own in (far, near))
    if (se := standard_error(total := far + near)) is None or total.mean() <= stdtrit(
        len(far) - 1, 0.995
    ) * se:
        return Score(value=None, chance=0.0)
    index = float(selectivity(far.mean(), near.mean()))
    se = standard_error((far - near - index * total) / total.mean())
    return Score(value=index, se=se, n_classes=len(far), chance=0.0)


def _triangles(within: Floats, lineup: Lineup) -> list[Triangle]:
    triangles = []
    for first, second in combinations(range(1, within.shape[-1]), 2):
        sides = np.column_stack([within[:, 0, first], within[:, 0, second], within[:, first, second]])
        closes = ~np.isnan(triangle(*sides.T)[:, 0, 0])
        for name, own, closed in zip(lineup.classes, sides, closes.tolist(), strict=True):
            lengths = dict(zip(("to_first", "to_second", "apart"), map(number, own), strict=True))
            triangles.append(Triangle(name=name, first=first, second=second, is_triangle=closed, **lengths))
    return triangles
