"""Protocols whose runs form one series: going on with it, and checking all that it will show."""

import pytest
from PIL import Image

from striate.cli.prepare import prepare_stimuli
from striate.localizers.planning import plan_run
from striate.presentation.run import run_protocol
from striate.protocols.errors import StriateError
from striate.protocols.stimuli import find_files, listed_images
from support.rehearsal import abort, rehearse
from support.studies import toml, with_samples

RIG = {"screen": {"size_px": [320, 240], "refresh_hz": 30}, "emulation": {"hit_rate": 0}}
BLOCK = {"extends": "oddity", "trials": {"n_trials": 6}}
IMAGES = {
    "extends": "natural-images",
    "images": {"training": ["own"], "validation": [], "n_training_showings": 1},
    "trials": {"n_slots": 8, "n_blanks": 4},
}


@pytest.fixture
def study(tmp_path):
    study = with_samples(tmp_path, RIG, block=BLOCK, images=IMAGES)
    (study.stimuli / "own").mkdir()
    for number in range(12):
        Image.new("L", (8, 8), number).save(study.stimuli / "own" / f"{number}.{'JPG' if number else 'jpg'}")
    return study


def test_a_block_that_is_half_done_counts_and_the_next_takes_over_the_rest(study):
    first = rehearse(study, "block", at={13.0: abort}, track=False)
    assert (first.log.status, first.log.repeat_because, len(first.log.unfinished)) == ("aborted", [], 3)
    done = first.events.series_trial[first.events.outcome == "done"]
    assert sorted([*done, *rehearse(study, "block", track=False).events.series_trial]) == list(range(12))


@pytest.mark.parametrize("protocol", ["block", "images"])
def test_a_series_that_has_changed_is_refused_only_for_those_who_began_it(study, protocol):
    rehearse(study, protocol, track=False)
    (study.stimuli / "own" / "0.jpg").unlink()
    (study.protocols / "block.toml").write_text(toml(BLOCK | {"trials": {"n_trials": 3}}))
    with pytest.raises(StriateError, match=f"changed since sub-01_task-{protocol}_run-01"):
        rehearse(study, protocol, track=False)
    assert rehearse(study, protocol, "02", track=False).log.complete


def test_an_image_of_a_later_run_is_checked_beforehand(study):
    assert len(prepare_stimuli("images", study.root)) == 12
    later = plan_run("images", study.root, run=3).events().stim_file.dropna().iloc[0]
    (study.stimuli / later).write_bytes(b"")
    with pytest.raises(StriateError, match=later):
        prepare_stimuli("images", study.root)


def test_a_pattern_finds_images_in_any_case(study):
    assert len(find_files(study.stimuli, ["own/*.jpg"])) == 12


def test_a_catalogue_needs_no_class_but_one_spelling_of_each_category(study):
    (table := study.stimuli / "own" / "images.tsv").write_text("file,category\n0.jpg,cats\n1.JPG,cats\n")
    assert [row["class"] for row in listed_images(study.stimuli, "own")] == ["0", "1"]
    table.write_text(table.read_text() + "2.JPG,Cats\n")
    with pytest.raises(StriateError, match="'cats' and also 'Cats'"):
        listed_images(study.stimuli, "own")


def test_a_gated_task_does_not_run_ungated_unasked(study):
    study.rig_file.write_text("emulated = false")
    with pytest.raises(StriateError, match=r"no tracker\.address.*--no-tracker"):
        run_protocol("block", study.root, "01")
