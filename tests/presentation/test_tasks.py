"""The staircase, the alarm for a participant who stops answering, practice and verdicts."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate.presentation.recover import recover
from striate.protocols.schedule import Staircase
from support.rehearsal import abort, rehearse
from support.studies import make_study, records, with_samples

QUICK = {"screen": {"size_px": [320, 240], "refresh_hz": 30}}
STAIRS = {"task": {"kind": "staircase"}, "blocks": {"n_sequences": 1, "block_s": 12, "rest_s": 6}}


def task_rows(seen):
    return pd.read_csv(seen.result.attempt.folder / "task.tsv", sep="\t")


@given(st.lists(st.booleans(), max_size=60))
def test_two_right_answers_step_down_and_one_wrong_steps_up(answers):
    staircase, level, run = Staircase(tuple(range(8)), 2).at(4), 4, 0
    for correct in answers:
        run = (run + 1) * correct
        level = np.clip(level + (not correct) - (run > 0 and run % 2 == 0), 0, 7)
        assert (staircase := staircase.after(correct)).level == level


def test_the_screen_follows_the_staircase_which_settles_near_71_percent(tmp_path):
    long = STAIRS | {"blocks": {"n_sequences": 8, "block_s": 24, "rest_s": 6}}
    seen = rehearse(make_study(tmp_path, QUICK | {"emulation": {"hit_rate": 1}}, **long), track=False)
    rows = task_rows(seen)
    dimmed = [float(n.split("_")[1]) for _, (n,) in seen.fixations if n[-1].isdigit()]
    intervals = np.reshape(dimmed, (-1, 2))
    assert intervals.max(axis=1).tolist() == rows.difference.tolist()
    assert (rows.correct == (rows.response == intervals.argmax(axis=1) + 1)).all()
    assert abs((intervals.argmax(axis=1) == 0).sum() - len(rows) / 2) <= 0.5
    assert len(rows) > 300
    assert rows.correct[20:].mean() == pytest.approx(0.707, abs=0.06)
    feedback = [n for _, (n,) in seen.fixations if n in ("fixation_green", "fixation_red")]
    assert feedback == [f"fixation_{'green' if correct else 'red'}" for correct in rows.correct]


def test_the_staircase_goes_on_across_runs_visits_aborts_and_kills(tmp_path):
    study = make_study(tmp_path, QUICK | {"emulation": {"hit_rate": 1}}, **STAIRS)
    runs = [rehearse(study, track=False), rehearse(study, at={30: abort}, track=False)]
    runs.append(rehearse(study, ses="later", track=False))
    steps = [records(seen.result.attempt, "staircase") for seen in runs]

    killed = runs[-1].result.attempt
    content = killed.journal.read_bytes()
    for path in [*killed.folder.glob("*.*"), *study.root.glob("sub-01/ses-later/func/*")]:
        path.unlink()
    killed.journal.write_bytes(content[: len(content) // 2])
    steps[-1] = records(killed, "staircase")
    steps.append(records(rehearse(study, ses="later", track=False).result.attempt, "staircase"))

    assert steps[0][0]["shown"] == 0.5
    assert all(before[-1]["next"] == after[0]["shown"] != 0.5 for before, after in pairwise(steps))
    assert records(rehearse(study, sub="02", track=False).result.attempt, "staircase")[0]["shown"] == 0.5
    assert recover(study.root) == []


def test_a_participant_who_stops_answering_raises_an_alarm_and_a_reason_to_repeat(tmp_path):
    study = make_study(tmp_path, QUICK | {"emulation": {"asleep_at_s": 42, "hit_rate": 1}}, **STAIRS)
    seen = rehearse(study, track=False)
    assert seen.alarms == ["ALARM: The participant stopped answering: 5 missed in a row by 63 s."]
    assert seen.log.complete
    assert any("stopped answering" in reason for reason in seen.log.repeat_because)


@pytest.mark.parametrize(
    ("emulation", "reason"),
    [
        ({}, None),
        ({"miss_first_pulse": True}, None),
        ({"tracker_lost_at_s": 3}, None),
        ({"clock_error_ppm": 200_000}, "TR of 0.3"),
        ({"dropped_frames": 0.2}, "frames were dropped"),
        ({"glances_per_min": 60}, "Fixation was broken in"),
    ],
)
def test_only_what_cannot_be_mended_is_reason_to_repeat(tmp_path, emulation, reason):
    log = rehearse(make_study(tmp_path, {"emulation": emulation})).log
    assert any(reason in own for own in log.repeat_because) if reason else not log.repeat_because
    assert bool(log.warnings) == bool(emulation)


def test_practice_needs_no_scanner_and_uses_up_no_run(tmp_path):
    study = make_study(tmp_path, practice_s=4.2)
    seen = rehearse(study, practice=True)
    assert (
        seen.result.events.relative_to(study.root).as_posix()
        == "sub-01/beh/sub-01_task-shortpractice_run-01_events.tsv"
    )
    assert (seen.log.practice, seen.log.timing.n_pulses, seen.log.warnings) == (True, 0, [])
    assert seen.events.onset.tolist() == pytest.approx([0.5, 1.7, 2.9], abs=1e-4)
    assert seen.changes[0][1] == ("instructions",)
    assert rehearse(study).result.attempt.run.number == 1


CUSTOM = """design = "custom"
task = {{kind = "{}", every_s = 4.0, per_block = 0.2}}
trials = {{n_each = 10, on_s = 0.5, gaps_s = [2.0], n_blanks = {}, size_deg = [4.0, 4.0]}}
conditions = {{a.files = ["coffee.png"], b.files = ["rocket.png"]}}
"""


def test_a_quick_answer_is_a_hit_and_targets_between_stimuli_are_in_the_events(tmp_path):
    rig = {"emulation": {"hit_rate": 0, "false_alarms_per_min": 0}}
    study = with_samples(tmp_path, rig, own=CUSTOM.format("colour-change", 0))
    onsets_s = task_rows(rehearse(study, "own", track=False)).onset
    at = {at_s + 0.2: lambda seen: seen.keys.press(seen.clock.now(), 1) for at_s in onsets_s}
    seen = rehearse(study, "own", run=1, at=at, track=False)
    assert task_rows(seen).response_time.between(0.15, 0.25).all()
    totals = seen.events[["n_probes", "n_hits", "n_false_alarms"]].sum().tolist()
    assert totals == [len(onsets_s), len(onsets_s), 0]


def test_a_repeat_across_a_blank_is_a_target(tmp_path):
    seen = rehearse(with_samples(tmp_path, own=CUSTOM.format("one-back", 15)), "own", track=False)
    shown = seen.events[seen.events.trial_type != "blank"]
    repeats = shown[shown.stim_file == shown.stim_file.shift()]
    assert len(repeats) > 4
    assert task_rows(seen).onset.tolist() == pytest.approx(repeats.onset.tolist(), abs=1e-3)


@pytest.mark.parametrize(
    ("protocol", "emulation", "reason"),
    [
        ("short", {"hit_rate": 0, "false_alarms_per_min": 300}, "answered no target"),
        ("oddity", {"accuracy": 0}, "Check the buttons"),
    ],
)
def test_meaningless_answers_are_reason_to_repeat(tmp_path, protocol, emulation, reason):
    seen = rehearse(with_samples(tmp_path, QUICK | {"emulation": emulation}), protocol, track=False)
    assert reason in " ".join(seen.log.repeat_because)
