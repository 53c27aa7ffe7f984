"""The order, timing and task of the occlusion-block schedule."""

import json
from collections import Counter
from itertools import islice, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from striate.localizers.planning import plan_run
from striate.protocols.errors import StriateError
from striate.protocols.ordering import balanced_orders, seeded
from support.processes import STRIATE, python
from support.studies import make_study

seeds = st.integers(0, 2**63 - 1)


@settings(max_examples=40)
@given(seeds, st.integers(1, 8))
def test_every_run_has_the_published_structure(seed, run):
    plan = plan_run("occlusion-block", seed=seed, run=run)
    events = plan.events()
    assert (plan.duration_s, plan.n_volumes, set(events.duration)) == (696, 696, {12})
    start_s, mapping_orders = 0, []
    for number, sequence in events.groupby("sequence"):
        types, onsets_s = sequence.trial_type.tolist(), (sequence.onset - start_s).tolist()
        if "target" in types:
            assert onsets_s == [12, 36]
            assert 1 < number < 8
            mapping_orders.append(types)
            start_s += 60
        else:
            assert onsets_s == [12, 24, 36, 48, 60, 72]
            assert len(set(types)) == 6
            assert all(a.split("_")[0] != b.split("_")[0] for a, b in pairwise(types))
            start_s += 96
    assert sorted(mapping_orders) == [["surround", "target"], ["target", "surround"]]


@settings(max_examples=40)
@given(seeds)
def test_red_frames_are_balanced_and_each_tints_one_flash_of_its_block(seed):
    plan = plan_run("occlusion-block", seed=seed)
    events, probes = plan.events(), plan.schedule.tracks["task"]
    counts = Counter()
    for probe in probes:
        block = events[events.onset <= probe.onset_s].iloc[-1]
        flash = (probe.onset_s - block.onset) / 0.4
        assert flash == pytest.approx(max(round(flash), 1))
        assert probe.onset_s + probe.duration_s <= block.onset + 12
        assert probe.phases[0].frames[0].stimulus == (f"{block.trial_type}_red",)
        counts[block.trial_type] += 1
    assert list(counts.values()) == [6] * 6
    assert all(b.onset_s >= a.onset_s + a.duration_s for a, b in pairwise(probes))


@settings(max_examples=20)
@given(seeds)
def test_four_runs_spread_transitions_and_places_evenly(seed):
    forbidden = np.tile(np.eye(3, dtype=bool), (2, 2))
    orders = np.array(list(islice(balanced_orders(forbidden, seeded(seed)), 24)))
    follows, places = np.zeros((2, 6, 6))
    np.add.at(follows, (orders[:, :-1], orders[:, 1:]), 1)
    np.add.at(places, (orders, np.arange(6)), 1)
    assert not follows[forbidden].any()
    # Unbalanced random orders spread both over about seven counts.
    assert np.ptp(follows[~forbidden]) <= 2
    assert np.ptp(places) <= 4


def test_the_order_depends_on_participant_visit_run_and_seed():
    changes = [{}, {"sub": "02"}, {"ses": "2"}, {"run": 2}, {"seed": 1}]
    assert len({tuple(plan_run("occlusion-block", **change).events().trial_type) for change in changes}) == 5


def test_another_process_plans_the_same_run(tmp_path):
    with python(*STRIATE, "plan", "occlusion-block", "--seed", 3, "--out", tmp_path / "plan.tsv") as process:
        assert process.finish() == 0, process.output
    assert "696 volumes" in process.output
    saved, planned = (
        pd.read_csv(tmp_path / "plan.tsv", sep="\t"),
        plan_run("occlusion-block", seed=3).events(),
    )
    assert saved[["onset", "trial_type"]].equals(planned[["onset", "trial_type"]])
    totals = json.loads((tmp_path / "plan.json").read_text())
    assert (totals["duration_s"], totals["n_volumes"]) == (696, 696)


def test_without_mapping_a_run_lasts_576_s(tmp_path):
    (tmp_path / "plain.toml").write_text('extends = "occlusion-block"\nmapping.n_sequences = 0')
    assert plan_run(tmp_path / "plain.toml").duration_s == 576


def test_twice_the_blocks_are_about_twice_as_efficient(tmp_path):
    (tmp_path / "long.toml").write_text('extends = "occlusion-block"\nblocks.n_sequences = 12')
    usual, long = (
        plan_run(name).efficiency()["occluded"] for name in ("occlusion-block", tmp_path / "long.toml")
    )
    assert long / usual == pytest.approx(2, rel=0.2)


@pytest.mark.parametrize(
    ("rig", "changes", "message"),
    [
        ({"screen": {"distance_cm": 120}}, {}, "needs 22.5 x 18 deg.*largest that fits is 17.8 x 14.2"),
        ({}, {"mapping": {"flicker_hz": 40}}, "one frame at 60 Hz"),
        ({"scanner": {"discarded_volumes": 49}}, {}, "discards all 49 volumes"),
        ({}, {"task": {"per_block": 3, "response_s": 0.8}}, "room for 1 targets"),
        ({}, {"blocks": {"n_sequences": 100, "block_s": 60}}, "the limit is"),
    ],
)
def test_a_run_that_cannot_be_shown_is_refused(tmp_path, rig, changes, message):
    with pytest.raises(StriateError, match=message):
        plan_run("short", make_study(tmp_path, rig, **changes).root)
