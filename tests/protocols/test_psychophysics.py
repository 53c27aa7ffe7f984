"""The balance of the self-paced tasks, within a block and over a participant's series."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from striate.localizers.planning import plan_run
from striate.protocols.errors import StriateError
from striate.protocols.protocol import BUILTIN
from striate.protocols.stimuli import listed_images
from support.studies import make_study, with_samples

seeds = st.integers(0, 2**63 - 1)
few = settings(max_examples=6)
LISTED = {row["file"]: row for row in listed_images(BUILTIN / "stimuli", "synths")}


def series(name, seed, n_blocks):
    """Each block on a day of its own."""
    plans = [plan_run(name, seed=seed, run=run, ses=f"day{run}") for run in range(1, n_blocks + 1)]
    return pd.concat([plan.events().assign(block=i) for i, plan in enumerate(plans)]), plans[0]


def rows(trial, n):
    return [LISTED[trial[f"file_{place}"]] for place in range(1, n + 1)]


@few
@given(seeds)
def test_oddity_pits_a_natural_image_against_two_of_its_synths_in_balanced_places(seed):
    events, plan = series("oddity", seed, 5)
    for trial in events.to_dict("records"):
        synths = rows(trial, 3)
        natural = synths.pop(trial["odd_place"] - 1)
        assert (natural["set"], natural["class"]) == ("natural", trial["class"])
        assert synths[0] != synths[1]
        assert {(r["class"], r["layer"], r["grid"]) for r in synths} == {
            (trial["class"], trial["layer"], trial["grid"])
        }
    assert sorted(events.series_trial) == list(range(500))
    assert all(sorted(Counter(own).values()) == [33, 33, 34] for _, own in events.groupby("block").odd_place)
    for keys in (["class", "layer", "grid"], ["class", "layer", "grid", "odd_place"]):
        assert np.ptp(events.groupby(keys).size().to_numpy()) <= 1
    first = plan.trials[0]
    assert [phase.duration_s for phase in first.phases[1:4]] == [0.2, 2, 0.2]
    boxes = np.array([plan.schedule.pictures[name].box for name in first.phases[2].frames[0].stimulus])
    centres = (boxes[:, :2] + boxes[:, 2:]) @ [0.5, 0.5j]
    assert centres == pytest.approx(6 * np.exp(1j * np.radians([210, 90, 330])))
    assert boxes[:, 2:] - boxes[:, :2] == pytest.approx(8)


@few
@given(seeds)
def test_category_oddity_has_two_images_of_one_category_and_one_of_another(seed):
    events, _ = series("category-oddity", seed, 2)
    for trial in events.to_dict("records"):
        usual = rows(trial, 3)
        odd = usual.pop(trial["odd_place"] - 1)
        assert usual[0] != usual[1]
        assert usual[0]["category"] == usual[1]["category"] != odd["category"]
    assert np.ptp(events.groupby(["category", "odd_category", "odd_place"]).size().to_numpy()) <= 1


@few
@given(seeds)
def test_half_of_the_dissimilarity_trials_hold_the_natural_image(seed):
    events, plan = series("dissimilarity", seed, 2)
    for trial in events.to_dict("records"):
        shown = rows(trial, 4)
        assert len({row["file"] for row in shown}) == 4
        assert {row["class"] for row in shown} == {trial["class"]}
        assert {(r["layer"], r["grid"]) for r in shown if r["set"] == "synth"} == {
            (trial["layer"], trial["grid"])
        }
        places = [place for place, row in enumerate(shown, start=1) if row["set"] == "natural"]
        assert places == ([trial["natural_place"]] if trial["trial_type"] == "natural" else [])
    assert events.groupby(["block", "trial_type"]).size().tolist() == [50] * 4
    assert events.natural_place.value_counts().tolist() == [25] * 4
    assert not {"fixation_green", "fixation_red"} & set(plan.schedule.pictures)


def test_a_block_has_a_break_and_practice_is_short_and_apart():
    block, practice = plan_run("oddity"), plan_run("oddity", practice=True)
    assert [i for i, trial in enumerate(block.trials) if trial.trial_type == "break"] == [50]
    assert (practice.n_trials, practice.protocol.task_label) == (10, "odditypractice")


@pytest.mark.parametrize(
    ("rig", "changes", "message"),
    [
        ({"buttons": {"keys": ["1", "2"]}}, {}, "needs 3 buttons, but the rig has 2"),
        ({}, {"images": {"size_deg": 10}}, "the images overlap"),
        ({}, {"images": {"classes": ["camrea"]}}, "Did you mean 'camera'"),
        ({}, {"images": {"layers": ["pool3"]}}, "has no layer 'pool3'"),
        ({}, {"images": {"classes": ["brick"], "layers": ["pool1"]}}, "has no layer 'pool1'"),
        (
            {},
            {"extends": "dissimilarity", "images": {"classes": []}},
            "2 pool4 1x1 synths of astronaut, not 4",
        ),
        ({}, {"extends": "category-oddity", "images": {"classes": ["camera", "coins"]}}, "people has 1"),
    ],
)
def test_a_task_that_the_images_or_rig_cannot_carry_is_refused(tmp_path, rig, changes, message):
    study = with_samples(tmp_path, rig, own={"extends": "oddity"} | changes)
    with pytest.raises(StriateError, match=message):
        plan_run("own", study.root)


@pytest.mark.parametrize("row", ["../../x.png\tcat", "x.png\t=cmd()"])
def test_a_catalogue_can_neither_leave_the_folder_nor_hold_a_formula(tmp_path, row):
    study = make_study(tmp_path)
    (study.stimuli / "synths").mkdir()
    (study.stimuli / "synths" / "images.tsv").write_text(f"file\tclass\n{row}\n")
    with pytest.raises(StriateError, match=r"images\.tsv"):
        plan_run("oddity", study.root)
