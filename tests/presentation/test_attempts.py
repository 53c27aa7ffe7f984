"""Repeating a run, choosing the attempt that counts, and keeping real and emulated data apart."""

import json
import platform
import shutil

import numpy as np
import pytest

from striate.presentation.recover import amend, recover
from striate.presentation.run import run_protocol
from striate.protocols.errors import StriateError
from striate.protocols.runlog import read_runlog
from striate.protocols.study import Run
from support.processes import STRIATE, python
from support.rehearsal import abort, rehearse
from support.studies import contents, make_study

FIRST = Run("01", None, "short", 1)


@pytest.fixture
def study(tmp_path):
    return make_study(tmp_path)


def published(study):
    log = read_runlog(study.bids_file(FIRST, "events.json"))
    own = study.attempt(FIRST, log.attempt).folder / "events.tsv"
    assert study.bids_file(FIRST, "events.tsv").read_bytes() == own.read_bytes()
    return log.attempt, log.counts


def test_a_repeated_run_overwrites_nothing(study):
    rehearse(study)
    source, bids = contents(study.sourcedata), contents(study.root / "sub-01")
    rehearse(study, run=1, seed=np.int64(7))
    after = contents(study.sourcedata)
    assert source.items() <= after.items()
    assert set(bids.values()) <= set(after.values())
    assert published(study) == (2, True)
    assert not list(study.sourcedata.rglob("replaced"))


def test_the_labs_edits_outlive_a_recovery_and_are_kept_when_a_repeat_replaces_them(study):
    events = rehearse(study).result.events
    events.write_bytes(edited := events.read_bytes().replace(b"coffee_full", b"sneezed"))
    assert recover(study.root) == []
    assert events.read_bytes() == edited
    rehearse(study, run=1)
    assert edited in contents(study.sourcedata).values()


def test_an_aborted_run_is_tried_again_and_counts_only_by_choice(study):
    assert rehearse(study, at={5: abort}).log.status == "aborted"
    assert published(study) == (1, False)
    rehearse(study)
    assert published(study) == (2, True)
    rehearse(study, run=1, at={3: abort})
    assert published(study) == (2, True)
    amend(study.root, FIRST.stem, keep=1)
    assert published(study) == (1, True)
    rehearse(study, run=1)
    assert published(study) == (4, True)
    assert rehearse(study).result.attempt.run.number == 2
    with pytest.raises(StriateError, match="has the attempts 1, 2, 3, 4"):
        amend(study.root, FIRST.stem, keep=9)


def test_a_repeat_without_gaze_does_not_inherit_the_earlier_gaze_files(study):
    rehearse(study)
    rehearse(study, run=1, track=False)
    assert not list((study.root / "sub-01").rglob("*physio*"))


def test_an_abort_before_the_first_pulse_leaves_no_events(study):
    seen = rehearse(study, at={-0.2: abort})
    assert (seen.log, seen.result.events, recover(study.root)) == (None, None, [])
    assert rehearse(study).result.attempt == study.attempt(FIRST, 2)


def test_everything_is_rebuilt_from_the_journal_alone(study):
    attempt = rehearse(study).result.attempt
    before = contents(study.root / "sub-01")
    shutil.rmtree(study.root / "sub-01")
    for path in attempt.folder.iterdir():
        if path != attempt.journal:
            path.unlink()
    assert len(recover(study.root)) == 1
    assert contents(study.root / "sub-01") == before


def test_shared_files_name_no_folder_date_or_computer(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "node", lambda: "console-in-room-7")
    study = make_study(tmp_path, {"spare_folder": "code/rig.toml/spare"})
    header = json.loads(rehearse(study).result.attempt.journal.read_text().splitlines()[0])
    shared = b"".join(contents(study.root / "sub-01").values())
    for private in (tmp_path.name, header["date"][:10], header["host"]):
        assert private.encode() not in shared


def test_real_and_emulated_runs_never_share_a_participant(tmp_path):
    study = make_study(tmp_path, {"emulated": False})
    rehearse(study)
    with pytest.raises(StriateError, match="sub-01 has emulated data"):
        run_protocol("short", study.root, "01")
    (study.root / "sub-02" / "anat").mkdir(parents=True)
    (study.root / "sub-02" / "anat" / "sub-02_T1w.nii.gz").touch()
    with pytest.raises(StriateError, match="sub-02 has real data"):
        rehearse(study, sub="02")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "describes an emulated rig"),
        ({"headless": True}, "Add --emulate"),
        ({"emulate": True, "sub": "../01"}, "letters and digits"),
        ({"emulate": True, "run": 0}, "--run is 0"),
        ({"emulate": True, "seed": 2**64}, "The seed is"),
        ({"emulate": True, "protocol": "shrot"}, "Did you mean 'short'"),
    ],
)
def test_a_refused_run_writes_nothing(study, options, message):
    before = set(study.root.rglob("*"))
    with pytest.raises(StriateError, match=message):
        run_protocol(**{"protocol": "short", "study": study.root, "sub": "01"} | options)
    assert set(study.root.rglob("*")) == before


def test_a_headless_run_loads_no_psychopy(study):
    command = ["run", "short", "--study", study.root, "--sub", "01", "--emulate", "--headless"]
    with python("-X", "importtime", *STRIATE, *command) as process:
        assert process.finish() == 0
    assert "numpy" in process.output
    assert not [name for name in ("psychopy", "pyglet", "pylink", "torch") if f" {name}\n" in process.output]
