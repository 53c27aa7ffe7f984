"""Counts, lengths and order rules of the scanner designs, over many seeds."""

import json
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from striate.localizers.planning import plan_run, save_plan
from striate.protocols import ordering
from striate.protocols.designs.image_trials import Deck
from striate.protocols.efficiency import Design
from striate.protocols.errors import StriateError
from striate.protocols.loading import load_protocol, parse_protocol
from striate.protocols.ordering import even_orders, seeded
from support.studies import make_study

seeds = st.integers(0, 2**63 - 1)
few = settings(max_examples=12)


def changed(name, **tables):
    values = load_protocol(name).model_dump()
    return parse_protocol(values | {key: values[key] | own for key, own in tables.items()}, name)


def targets_s(plan):
    return [probe.onset_s for probe in plan.schedule.tracks["task"]]


def spread(counts):
    return max(counts.values()) - min(counts.values())


@few
@given(seeds, st.sampled_from(["occlusion-only", "occlusion-normalized"]))
def test_occluded_only_runs_show_each_scene_twice_a_sequence_never_twice_running(seed, name):
    plan = plan_run(name, seed=seed)
    events = plan.events()
    scenes = events[events.stim_file.notna()]
    assert (plan.duration_s, len(scenes), len(events)) == (696, 36, 40)
    for _, sequence in scenes.groupby("sequence"):
        assert list(Counter(sequence.trial_type).values()) == [2, 2, 2]
        assert all(a != b and a.endswith("_occluded") for a, b in pairwise(sequence.trial_type))
    during = Counter(events.trial_type[events.onset <= time_s].iloc[-1] for time_s in targets_s(plan))
    assert sorted(during.values()) == [2, 2, 12, 12, 12]
    assert not any(
        name.endswith(("_full", "_red")) for name in plan.schedule.pictures if name != "fixation_red"
    )


@few
@given(seeds)
def test_an_event_run_has_its_counts_its_adjacency_rule_and_balanced_repeats(seed):
    plan = plan_run("occlusion-event", seed=seed)
    events = plan.events()
    assert (plan.duration_s, events.onset.tolist()) == (520, list(range(20, 500, 4)))
    assert (set(events.duration), list(Counter(events.trial_type).values())) == ({1.2}, [20] * 6)
    pairs = list(pairwise(events.trial_type))
    assert all(a == b or a.split("_")[0] != b.split("_")[0] for a, b in pairs)
    assert list(Counter(a for a, b in pairs if a == b).values()) == [3] * 6
    assert spread(others := Counter(pair for pair in pairs if pair[0] != pair[1])) <= 1
    assert len(others) == 24
    assert targets_s(plan) == events.onset[events.trial_type == events.trial_type.shift()].tolist()


@few
@given(seeds)
def test_a_mapping_run_has_six_blocks_of_each_region_each_after_fixation(seed):
    plan = plan_run("occlusion-mapping", seed=seed)
    events, pictures = plan.events(), plan.schedule.pictures
    assert (plan.duration_s, events.onset.tolist()) == (588, list(range(12, 588, 24)))
    assert Counter(events.trial_type) == dict.fromkeys(
        ["target", "surround", "target_left", "surround_left"], 6
    )
    assert pictures["target_left"].box == pytest.approx((-11.25, -9, -1.65, -1.5))
    assert len(targets_s(plan)) == 24


@settings(max_examples=3)
@given(seeds)
def test_eight_runs_show_each_natural_and_synth_21_or_22_times(seed):
    plans = [plan_run("natural-vs-synth", seed=seed, run=run) for run in range(1, 9)]
    for plan in plans:
        events = plan.events()
        blank = events.trial_type == "blank"
        assert (plan.duration_s, events.onset.tolist()) == (360, list(range(0, 360, 4)))
        assert (blank.sum(), blank[-3:].all(), set(events.duration)) == (10, True, {4})
        assert all(a != b for a, b in pairwise(events.trial_type[:-2]))
        assert plan.collinearity()["single_trials"]["median"] < 8
    shown = pd.concat([plan.events() for plan in plans]).dropna(subset="stim_file")
    assert Counter(Counter(shown.stim_file).values()) == {21: 20, 22: 10}
    assert shown.groupby("class").stim_file.nunique().tolist() == [3] * 10
    boxes = {picture.box for picture in plans[0].schedule.pictures.values() if hasattr(picture, "file")}
    assert boxes == {(-13, -6, -1, 6), (1, -6, 13, 6)}


def test_without_blanks_single_trials_are_nearly_collinear_with_drift():
    plan = plan_run(changed("natural-vs-synth", trials={"n_blanks": 0}))
    assert plan.collinearity()["single_trials"]["median"] > 200


def test_efficiency_and_inflation_equal_plain_least_squares():
    from striate.protocols.regressors import drift_basis, trial_regressors

    plan = plan_run("occlusion-event")
    events, drift = plan.events(), drift_basis(520, 1.0)
    members = pd.get_dummies(events.trial_type, dtype=float)
    columns = (
        trial_regressors(events.onset.to_numpy(), events.duration.to_numpy(), np.arange(520.0)) @ members
    )
    weights = dict(zip(members, np.linalg.pinv(np.c_[columns, drift]), strict=False))
    a, b, c = (weights[name] for name in plan.schedule.class_sets["occluded"])
    variance = np.mean([np.sum(difference**2) for difference in (a - b, a - c, b - c)])
    assert plan.efficiency()["occluded"] == pytest.approx(1 / variance, rel=1e-6)
    factors = []
    for name in members:
        residual = np.linalg.lstsq(np.c_[columns.drop(columns=name), drift], columns[name])[1][0]
        factors.append(np.sum((columns[name] - columns[name].mean()) ** 2) / residual)
    assert plan.collinearity()["trial_types"]["worst"] == pytest.approx(max(factors), rel=1e-6)


def test_the_chosen_order_is_the_most_efficient_of_many(monkeypatch):
    scores, efficiency = [], Design.efficiency
    with monkeypatch.context() as patch:
        patch.setattr(Design, "efficiency", lambda *given: scores.append(efficiency(*given)) or scores[-1])
        plan = plan_run("floc")
    assert len(scores) == 50
    assert plan.efficiency()["categories"] == max(scores) > 1.05 * np.median(scores)


def test_a_series_of_the_papers_size_shows_every_image_as_often_as_it_should(tmp_path, monkeypatch):
    study = make_study(tmp_path)
    for folder, n in (("training", 1750), ("validation", 120)):
        (study.stimuli / folder).mkdir()
        for i in range(n):
            (study.stimuli / folder / f"{i}.png").touch()
    protocol = changed(
        "natural-images", images={"training": ["training"], "validation": ["validation/*.png"]}
    )
    monkeypatch.setattr(ordering, "N_ORDERS", 1)
    runs = [plan_run(protocol, tmp_path, run=run, ses=str(run // 5)).events() for run in range(1, 65)]
    counts = pd.concat(runs).dropna().groupby("set").stim_file.value_counts()
    assert (Counter(counts["training"]), Counter(counts["validation"])) == ({2: 1750}, {13: 120})
    assert {(len(run), run.onset.iloc[-1]) for run in runs} == {(90, 356)}
    assert np.ptp([(run.set == "validation").sum() for run in runs]) <= 1
    with pytest.raises(StriateError, match="all its images in 64 runs"):
        plan_run(protocol, tmp_path, run=65)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    study = make_study(tmp_path_factory.mktemp("lab"))
    for name in "abc":
        (study.stimuli / name).mkdir()
        for i in range(7):
            Image.new("L", (4, 4), 30 * i).save(study.stimuli / name / f"{i}.png")
    return study.root


def custom(trials, task=None, counts=(None, None, None)):
    conditions = {name: {"files": [name], "n_trials": n} for name, n in zip("abc", counts, strict=True)}
    trials = {"n_each": 8, "on_s": 0.5, "size_deg": [8, 8]} | trials
    values = {
        "name": "own",
        "design": "custom",
        "trials": trials,
        "conditions": conditions,
        "task": task or {},
    }
    return parse_protocol(values, "own.toml")


@few
@given(seeds, st.booleans(), st.integers(0, 5), st.sampled_from([(None, None, None), (10, 5, 5), (3, 0, 4)]))
def test_a_labs_event_design_keeps_its_counts_gaps_and_rule(lab, seed, may_repeat, n_blanks, counts):
    trials = {"gaps_s": [1, 2, 4], "n_blanks": n_blanks, "may_repeat": may_repeat}
    plan = plan_run(custom(trials, counts=counts), lab, seed=seed)
    events = plan.events()
    expected = {name: 8 if n is None else n for name, n in zip("abc", counts, strict=True)} | {
        "blank": n_blanks
    }
    assert Counter(events.trial_type) == +Counter(expected)
    assert spread(gaps := Counter((events.onset.diff().dropna() - 0.5).round(6))) <= 1
    assert set(gaps) == {1, 2, 4}
    assert (events.onset[0], plan.duration_s) == (12, events.onset.iloc[-1] + 12.5)
    assert may_repeat or all(a != b or a == "blank" for a, b in pairwise(events.trial_type))
    assert all(spread(Counter(own)) <= 1 for _, own in events.dropna().groupby("trial_type").stim_file)
    assert all(b - a >= 1.5 - 1e-9 for a, b in pairwise([0, *targets_s(plan), plan.duration_s]))


@few
@given(seeds, st.sampled_from([("one-back", 1, 1), ("one-back", 1, 8), ("two-back", 2, 8)]))
def test_the_targets_of_a_labs_design_are_exactly_its_repeats(lab, seed, case):
    kind, n_back, n_images = case
    trials = {"n_images": n_images, "off_s": 0.25, "gaps_s": [2]}
    plan = plan_run(custom(trials, {"kind": kind, "per_block": 0.25}), lab, seed=seed)
    shown = [
        (row.onset + 0.75 * i, file)
        for row in plan.events().itertuples()
        for i, file in enumerate((row.stim_files if n_images > 1 else row.stim_file).split("|"))
    ]
    repeats = [now for before, now in zip(shown, shown[n_back:], strict=False) if before[1] == now[1]]
    assert targets_s(plan) == pytest.approx([time_s for time_s, _ in repeats])
    assert Counter(file[0] for _, file in repeats) == dict.fromkeys("abc", 2)


@given(st.integers(1, 12), seeds)
def test_a_deck_deals_every_image_before_any_returns(n, seed):
    deck = Deck(list(map(str, range(n))), seeded(seed))
    dealt = [deck.deal() for _ in range(5 * n)]
    assert all(len(set(dealt[i : i + n])) == n for i in range(0, 5 * n, n))
    assert all(len(set(dealt[i : i + min(4, n // 2 + 1)])) == min(4, n // 2 + 1) for i in range(5 * n - 4))


@few
@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), seeds)
def test_an_order_without_repeats_is_found_whenever_one_exists(counts, seed):
    forbidden = np.eye(len(counts), dtype=bool)
    if 2 * max(counts) > sum(counts) + 1:
        with pytest.raises(StriateError, match="over half"):
            even_orders(counts, forbidden, seeded(seed))
        return
    for order in even_orders(counts, forbidden, seeded(seed)):
        assert np.bincount(order).tolist() == counts
        assert np.diff(order).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: custom({}, {"kind": "one-back", "per_block": 0.2}), "cannot be seen without a gap"),
        (lambda: custom({"gaps_s": [1]}, {"kind": "one-back"}), "at most half of the trials"),
        (lambda: custom({}, {"kind": "red-frame"}), "this design has colour-change"),
        (lambda: custom({"size_deg": [40, 8]}), "largest that fits is 28"),
        (lambda: custom({"on_s": 3000}), "the limit is 14400"),
        (
            lambda: changed("natural-images", images={"training": ["a"], "validation": ["a/1.png"]}),
            "Choose one",
        ),
        (lambda: changed("natural-images", images={"training": ["a/*.jpg"]}), "names 0 images"),
        (lambda: changed("natural-images", images={"training": ["../a"]}), "outside the stimuli folder"),
        (lambda: load_protocol("natural-vs-synth"), "images.tsv is missing"),
    ],
)
def test_a_design_that_cannot_work_is_refused(lab, make, message):
    with pytest.raises(StriateError, match=message):
        plan_run(make(), lab)


def test_a_saved_plan_has_its_totals_its_time_line_and_its_apertures(tmp_path):
    save_plan(plan_run("retinotopy"), tmp_path / "plan.tsv")
    totals = json.loads((tmp_path / "plan.json").read_text())
    assert (totals["n_volumes"], list(totals["variance_inflation"])) == (240, ["trial_types"])
    assert np.load(tmp_path / "plan_apertures.npy").any(axis=(1, 2)).sum() == 192
    assert np.asarray(Image.open(tmp_path / "plan.png")).std() > 10
