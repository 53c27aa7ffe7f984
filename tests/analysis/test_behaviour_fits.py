"""The estimators of behaviour, against SciPy and against the emulated participant's truth."""

import math
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from scipy.spatial.distance import cdist

from striate.analysis.behaviour.distances import fit_distances
from striate.analysis.behaviour.intervals import estimate
from striate.analysis.behaviour.observer import UnusableFeatures, oddity_observer
from striate.analysis.behaviour.possible import possible_trials
from striate.analysis.behaviour.probit import Comparisons
from striate.analysis.behaviour.softmax import choice_probabilities, fit_beta, oddness
from striate.analysis.behaviour.trials import Choices, checked_trials
from striate.presentation.emulated_perception import judge, planted_distance, planted_features
from striate.protocols.analyses.behaviour import BehaviourSettings
from striate.protocols.errors import StriateError
from striate.protocols.rig import Emulation

EMULATION = Emulation()
CLASSES, LAYERS = "abcdef", ("pool1", "pool4")
ROWS = [
    {"file": name, "class": name, "category": "xy"[i % 2], "layer": "n/a", "grid": "n/a", "set": "natural"}
    for i, name in enumerate(CLASSES)
] + [
    {"file": f"{name}{layer}s{i}", "class": name, "layer": layer, "grid": "2x2", "set": "synth"}
    for name, layer, i in product(CLASSES, LAYERS, range(4))
]
PLANTED = dict(zip((row["file"] for row in ROWS), planted_features(ROWS, EMULATION), strict=True))


def emulated(design, n_trials, seed, emulation=EMULATION):
    rng, rows, pairs = np.random.default_rng(seed), [], design == "dissimilarity"
    for trial in range(n_trials):
        name, layer = CLASSES[trial % 6], LAYERS[trial // 6 % 2]
        row = {"class": name, "layer": layer, "grid": "2x2"}
        files = [f"{name}{layer}s{i}" for i in rng.permutation(4)[: 3 + pairs]]
        if not pairs or trial // 12 % 2:
            files[place := rng.integers(len(files))] = name
            row["natural_place" if pairs else "odd_place"] = int(place) + 1
        row |= {f"file_{place}": file for place, file in enumerate(files, 1)}
        rows.append(
            {key: str(own) for key, own in (row | {"response": judge(row, emulation, rng)[0]}).items()}
        )
    return Choices(design, checked_trials({Path("t"): pd.DataFrame(rows)}, design)[0], "t", Path("nowhere"))


def softmax_choices(rng, n, beta):
    odd = rng.random((n, 3))
    shares = special.softmax(np.reshape(beta, (-1, 1)) * odd, axis=1)
    return odd, (shares.cumsum(axis=1) < rng.random((n, 1))).sum(axis=1)


def test_oddness_is_the_mean_correlation_distance_whatever_the_scale_and_offset():
    rng = np.random.default_rng(0)
    vectors, shown = rng.normal(size=(9, 40)), np.array([rng.permutation(9)[:3] for _ in range(30)])
    slow = [cdist(vectors[own], vectors[own], "correlation").sum(axis=1) / 2 for own in shown]
    moved = vectors * rng.uniform(1e-3, 1e3, (9, 1)) + 1e4
    assert oddness(moved, shown) == pytest.approx(np.array(slow), abs=1e-6)  # float32


@pytest.mark.parametrize("seed", range(4))
def test_beta_and_its_interval_agree_with_a_general_optimiser(seed):
    odd, chosen = softmax_choices(np.random.default_rng(seed), 150, 2 + 3 * seed)

    def cost(beta):
        return -special.log_softmax(beta * odd, axis=1)[np.arange(150), chosen].sum()

    best, fit = optimize.minimize_scalar(cost), fit_beta(odd, chosen)
    assert fit.value == pytest.approx(best.x, rel=1e-5)
    assert 2 * (np.array([cost(fit.low), cost(fit.high)]) - best.fun) == pytest.approx(
        stats.chi2.ppf(0.95, 1)
    )
    assert fit_beta(odd / 100, chosen).value == pytest.approx(100 * fit.value, rel=1e-3)


def test_the_interval_of_beta_covers_the_truth_also_when_participants_differ():
    rng, subs = np.random.default_rng(1), np.repeat(np.arange(10), 100)
    alike = [fit_beta(*softmax_choices(rng, 100, 3)) for _ in range(150)]
    assert 0.9 < np.mean([fit.low < 3 < fit.high for fit in alike]) < 0.99
    truth = fit_beta(*softmax_choices(rng, 50_000, rng.uniform(0, 8, 50_000))).value
    groups = [softmax_choices(rng, 1000, rng.uniform(0, 8, 10)[subs]) for _ in range(50)]
    plain, robust = (
        np.mean([fit.low < truth < fit.high for fit in (fit_beta(*own, by) for own in groups)])
        for by in (None, subs)
    )
    assert plain < 0.75 < 0.87 < robust


def test_beta_is_unbounded_zero_or_undefined_where_the_choices_say_so():
    odd = np.random.default_rng(2).random((40, 3))
    perfect, contrary = fit_beta(odd, odd.argmax(axis=1)), fit_beta(odd, odd.argmin(axis=1))
    assert (perfect.value, perfect.high, perfect.bits) == (math.inf, math.inf, pytest.approx(math.log2(3)))
    assert np.log(choice_probabilities(odd, perfect.low).max(axis=1)).sum() == pytest.approx(-1.92, abs=0.01)
    assert (contrary.value, contrary.low) == (0, 0)
    assert math.isnan(fit_beta(np.ones((5, 3)), np.zeros(5, int)).value)
    assert choice_probabilities(np.array([[1.0, 1.0, 0.0]]), math.inf).tolist() == [[0.5, 0.5, 0]]


def test_intervals_are_wilsons_and_students_or_those_of_the_participants_means():
    rng, one = np.random.default_rng(3), np.zeros(60, int)
    hits, times, subs = (rng.random(60) < 0.8) * 1.0, rng.lognormal(size=60), np.arange(60) // 10

    def ends(values, clusters, proportion):
        found = estimate(values, one, clusters, proportion=proportion)
        return pytest.approx((found.low[0], found.high[0]))

    for own in (hits, np.ones(60)):
        assert tuple(stats.binomtest(int(own.sum()), 60).proportion_ci(method="wilson")) == ends(
            own, one, True
        )
    assert tuple(stats.ttest_1samp(times, 0).confidence_interval()) == ends(times, one, False)
    means = (times + subs).reshape(6, 10).mean(axis=1)
    assert tuple(stats.ttest_1samp(means, 0).confidence_interval()) == ends(times + subs, subs, False)


def test_a_groups_accuracy_is_covered_when_participants_differ():
    rng, shape = np.random.default_rng(4), (400, 8, 50)
    hits = rng.random(shape) < rng.uniform(0.4, 1, (400, 8, 1))
    groups, subs, _ = np.indices(shape).reshape(3, -1)
    found = estimate(hits.ravel() * 1.0, groups, subs, proportion=True)
    assert 0.92 < np.mean((found.low < 0.7) & (found.high > 0.7)) < 0.99


def test_the_posterior_of_distances_is_that_of_importance_sampling_even_if_one_side_always_wins():
    rng, natural = np.random.default_rng(5), np.array([1.0, 1, 0, 0])
    cells, larger, smaller = np.array(
        [[0, 0, 0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 2, 0, 3, 2], [2, 2, 3, 2, 3, 3, 1, 3]]
    )
    fit = Comparisons(cells, larger, smaller, natural, 2).posterior(np.zeros(2, int), 2.0, 0.7, 0.5)
    means = rng.normal(0, 2, n := 200_000)
    draws = (means[:, None, None] + rng.normal(0, 0.7, (n, 2, 1))) * natural + rng.normal(0, 0.5, (n, 2, 4))
    weights = special.ndtr(draws[:, cells, larger] - draws[:, cells, smaller]).prod(axis=1)
    assert fit.distances == pytest.approx(np.average(draws, 0, weights), abs=0.02)  # sampling error
    assert fit.covariance[0] == pytest.approx(np.cov(draws[:, 0].T, aweights=weights), abs=0.05)
    assert fit.mean[0] == pytest.approx(np.average(means, weights=weights), abs=0.02)
    assert fit.log_evidence[0] == pytest.approx(np.log(weights.mean()), abs=0.05)  # and approximation


def test_with_many_trials_distances_are_the_maximum_likelihood_ones_and_the_planted_ones():
    choices = emulated("dissimilarity", 1200, 6)
    one = choices.trials.query("`class` == 'a' and layer == 'pool4'")
    rng, many = np.random.default_rng(6), pd.concat([one] * 200)
    names = list(combinations(["a", *(f"apool4s{i}" for i in range(4))], 2))
    left, right = (
        np.array([names.index(tuple(sorted(own))) for own in many[columns].to_numpy().tolist()])
        for columns in (["file_1", "file_2"], ["file_3", "file_4"])
    )
    truth = np.array([1 - PLANTED[a] @ PLANTED[b] for a, b in names], float) / EMULATION.pair_noise
    sign = np.sign(truth[left] - truth[right] + rng.normal(size=len(many)))
    best = optimize.minimize(lambda d: -special.log_ndtr(sign * (d[left] - d[right])).mean(), np.zeros(10)).x
    given = Choices("dissimilarity", many.assign(response=np.where(sign > 0, 1, 2)), "t", Path())
    pairs = fit_distances(given, BehaviourSettings(anchor=2)).pairs
    assert list(zip(pairs.file_a, pairs.file_b, strict=True)) == names
    assert pairs.distance.to_numpy() == pytest.approx(best - best[4:].mean() + 2, abs=0.01)
    assert pairs.distance.to_numpy() == pytest.approx(truth - truth[4:].mean() + 2, abs=0.1)


@pytest.mark.parametrize("natural_gap", [0, 0.6])
def test_gaps_are_covered_at_twenty_trials_a_class(natural_gap):
    emulation, covered = Emulation(natural_gap=natural_gap), []
    vectors = dict(zip(PLANTED, planted_features(ROWS, emulation), strict=True))
    for seed in range(4):
        found = fit_distances(emulated("dissimilarity", 288, seed, emulation))
        pairs = found.pairs.assign(
            truth=[
                (1 - vectors[a] @ vectors[b]) / 0.2 for a, b in found.pairs[["file_a", "file_b"]].to_numpy()
            ]
        )
        means = pairs.pivot_table("truth", ["class", "layer"], "kind")
        gaps = means["natural-synth"] - means["synth-synth"]
        truth = np.r_[gaps.groupby("layer").mean(), gaps]
        covered += list((found.gaps.gap_low < truth) & (truth < found.gaps.gap_high))
        alone, pooled = (np.mean((found.gaps[own][2:] - truth[2:]) ** 2) for own in ("gap", "pooled"))
        assert pooled < alone
        assert found.gaps.gap[:2].to_numpy() == pytest.approx(truth[:2], abs=0.7)
    assert np.mean(covered) > 0.87


def test_distances_do_not_depend_on_the_order_of_trials_or_the_side_of_a_pair():
    choices = emulated("dissimilarity", 120, 7)
    trials = choices.trials.sample(frac=1, random_state=0)
    mirrored = trials.rename(columns={f"file_{i}": f"file_{5 - i}" for i in range(1, 5)}).assign(
        response=3 - trials.response, natural_place=(5 - trials.natural_place) % 5
    )
    again = fit_distances(Choices("dissimilarity", mirrored, "t", Path()))
    pd.testing.assert_frame_equal(again.pairs, fit_distances(choices).pairs)


def test_a_class_whose_natural_image_was_never_shown_has_no_gap():
    found = fit_distances(emulated("dissimilarity", 13, 8))
    assert found.gaps.dropna(subset="gap")[["class", "layer"]].to_numpy().tolist() == [
        ["n/a", "pool1"],
        ["a", "pool1"],
    ]
    assert (found.pairs.kind == "natural-synth").sum() == 4


@pytest.mark.parametrize("design", ["oddity", "category-oddity"])
def test_the_planted_features_have_the_distances_that_the_participant_uses(design):
    trials = possible_trials(ROWS, design, Path()).trials
    assert len(trials) == {"oddity": 6 * 2 * 6, "category-oddity": 2 * 3 * 3}[design]
    for row, (a, b) in product(trials.to_dict("records"), [(1, 2), (2, 3)]):
        columns = {key: own for key, own in row.items() if own != "n/a"}
        distance = 1 - np.corrcoef(PLANTED[row[f"file_{a}"]], PLANTED[row[f"file_{b}"]])[0, 1]
        assert planted_distance(columns, a, b, EMULATION) == pytest.approx(distance, abs=1e-6)


def test_the_planted_beta_is_recovered_and_unrelated_features_explain_nothing():
    choices, rng = emulated("oddity", 2400, 9, Emulation(oddity_beta=15)), np.random.default_rng(9)
    found = oddity_observer(choices, PLANTED)
    assert 13 < found.beta.low < 15 < found.beta.high < 17
    rows = found.accuracy.query("by == 'layer+grid'")
    assert rows.fitted.to_numpy() == pytest.approx(rows.participants, abs=0.03)
    assert rows.participants.iloc[0] > rows.participants.iloc[1] + 0.1
    assert rows.n_distinct.tolist() == [36, 36]
    assert oddity_observer(choices, {file: rng.normal(size=50) for file in PLANTED}).beta.bits < 0.02


def test_features_of_some_images_are_scored_on_their_trials_and_useless_ones_refused():
    choices = emulated("oddity", 60, 10)
    found = oddity_observer(choices, {f"deep/{file}": own for file, own in PLANTED.items() if file[0] == "a"})
    assert found.accuracy.participants[0] == choices.trials.query("`class` == 'a'").hit.mean()
    assert "10 of 60 trials" in found.notes[0]
    size = len(PLANTED["a"])
    for vector, reason in (
        (np.ones(size), "same value"),
        (np.full(size, np.nan), "NaN"),
        ([1, 2], "2 features"),
    ):
        with pytest.raises(UnusableFeatures, match=f"b has .*{reason}"):
            oddity_observer(choices, PLANTED | {"b": vector})
    with pytest.raises(StriateError, match="names like 'other'"):
        oddity_observer(choices, {"other": [1, 2, 3]})
