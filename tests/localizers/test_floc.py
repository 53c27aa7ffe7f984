from collections import Counter
from itertools import pairwise, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from striate.localizers.planning import plan_run
from striate.presentation.materials import gather
from striate.protocols.errors import StriateError
from striate.protocols.loading import load_protocol
from support.studies import make_study

seeds = st.integers(0, 2**63 - 1)
CLASSIC = load_protocol("floc-classic")


def images(plan):
    """The onset, the place in its block and the file of every image."""
    blocks = plan.events().dropna()
    return [
        (row.onset + 0.5 * place, place, file)
        for row in blocks.itertuples()
        for place, file in enumerate(row.stim_files.split("|"))
    ]


@settings(max_examples=25)
@given(seeds, st.integers(1, 4))
def test_block_counts_and_transition_counts_differ_by_at_most_one(seed, run):
    plan = plan_run("floc", seed=seed, run=run)
    events = plan.events()
    counts, follows = Counter(events.trial_type), Counter(pairwise(events.trial_type))
    assert (plan.duration_s, events.onset.tolist()) == (300, list(range(0, 300, 4)))
    assert (len(counts), set(counts.values())) == (7, {10, 11})
    assert {follows[pair] for pair in product(counts, repeat=2)} == {1, 2}
    shown = images(plan)
    assert len(shown) == 8 * (75 - counts["blank"])
    repeats_s = [now[0] for before, now in pairwise(shown) if before[2] == now[2]]
    assert [probe.onset_s for probe in plan.schedule.tracks["task"]] == repeats_s
    assert plan.trials[events.dropna().index[0]].phases[0].frame_s == (0.4, 0.1) * 8


def test_the_odd_blocks_pass_on_from_run_to_run():
    totals = Counter(name for run in range(1, 5) for name in plan_run("floc", run=run).events().trial_type)
    assert {totals[name] for name in totals if name != "blank"} == {42, 43}


@settings(max_examples=20)
@given(seeds, st.integers(1, 4), st.sampled_from(["one-back", "two-back", "oddball"]))
def test_the_classic_run_has_its_blocks_its_set_and_18_probes(seed, run, kind):
    protocol = CLASSIC.model_copy(update={"task": CLASSIC.task.model_copy(update={"kind": kind})})
    plan = plan_run(protocol, seed=seed, run=run)
    events, shown = plan.events(), images(plan)
    assert (plan.duration_s, len(events), len(shown)) == (228, 38, 360)
    assert events.trial_type.iloc[[0, -1]].tolist() == ["blank"] * 2
    assert list(Counter(events.trial_type[1:-1]).values()) == [6] * 6
    assert set(events.subcategory.dropna()) == {parts[(run - 1) % 2] for parts in CLASSIC.shown.values()}
    if kind == "oddball":
        targets = [image for image in shown if "scrambled" in image[2]]
    else:
        later = shown[2 if kind == "two-back" else 1 :]
        targets = [now for before, now in zip(shown, later, strict=False) if before[2] == now[2]]
    assert [probe.onset_s for probe in plan.schedule.tracks["task"]] == [time_s for time_s, *_ in targets]
    blocks = [int(time_s // 6) for time_s, *_ in targets]
    assert len(set(blocks)) == len(blocks) == 18
    assert all(0 < place < 11 for _, place, _ in targets)
    assert set(Counter(events.trial_type[blocks]).values()) == {3, 4}


@pytest.mark.parametrize("by_category", [False, True])
def test_a_labs_folder_is_read_in_either_layout(tmp_path, by_category):
    study = make_study(tmp_path, {"screen": {"size_px": [160, 120]}})
    for part in CLASSIC.shown if by_category else sum(CLASSIC.shown.values(), ()):
        (folder := study.stimuli / "floc" / part).mkdir(parents=True)
        (folder / "Thumbs.db").touch()
        (folder / f"._{part}-1.jpg").touch()
        for number in (1, 2, 10):
            Image.new("L", (8, 8), number).save(folder / f"{part}-{number}.jpg")
    hashes = gather(plan_run("floc-classic", study.root), study.stimuli, emulated=False).hashes
    assert len(hashes) == 15
    assert ("floc/faces/faces-10.jpg" if by_category else "floc/adult/adult-10.jpg") in hashes
    with pytest.raises(StriateError, match="needs the folders scrambled"):
        plan_run("floc", study.root)


def test_a_real_run_refuses_stand_ins(tmp_path):
    study = make_study(tmp_path)
    with pytest.raises(StriateError, match=r"stand-ins, which only rehearse.*floc"):
        gather(plan_run("floc", study.root), study.stimuli, emulated=False)
