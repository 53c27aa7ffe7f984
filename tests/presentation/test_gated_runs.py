"""Self-paced blocks, with scripted and recorded gaze going through the pylink adapter."""

import gzip
from itertools import count, pairwise

import numpy as np
import pytest

from striate.presentation import devices
from striate.presentation.emulated_eyelink import EyeSample
from striate.presentation.eyelink import MISSING_DATA
from striate.presentation.recover import amend
from support.rehearsal import abort, rehearse
from support.studies import records, stamps, with_samples

FRAME_S, GRACE_S, BLINK_S = 1 / 60, 0.05, 0.2
PX_PER_DEG = 80 * np.tan(np.radians(1)) * 1024 / 40
CLOSED = (MISSING_DATA, MISSING_DATA, 0)
# The participant starts the block and never answers, so the first images are up from 1.7 s to 3.7 s.
SILENT = {"emulation": {"gaze_hz": 500, "hit_rate": 0}}


def block(folder, rig=SILENT, n_trials=3, **changes):
    trials = {"n_trials": n_trials, "break_every": 0}
    return with_samples(folder, rig, block={"extends": "oddity", "trials": trials} | changes)


def at_deg(x_deg, y_deg=0.0):
    return 512 + x_deg * PX_PER_DEG, 384 - y_deg * PX_PER_DEG, 900


def gaze(monkeypatch, during, other=lambda ms: at_deg(0)):
    """`during` maps (from, to) in ms to a sample, or to None for no samples at all."""

    def sample(ms):
        return next((value for (a, b), value in during.items() if a <= ms < b), other(ms))

    samples = (EyeSample(ms, *own) for ms in count(0, 2) if (own := sample(ms)))
    monkeypatch.setattr(devices, "restless_eye", lambda *_: samples)


def showings(seen):
    """When each set of images came and went."""
    return [(a[0], b[0]) for a, b in pairwise(seen.changes) if len(a[1]) == 3]


@pytest.mark.parametrize("place", [(1.05, 0), (0, -1.05), (-0.8, 0.8)])
@pytest.mark.parametrize("from_ms", [2500, 2508])
def test_a_break_removes_the_images_within_two_frames_and_the_trial_returns(
    tmp_path, monkeypatch, place, from_ms
):
    gaze(monkeypatch, {(from_ms, 2800): at_deg(*place)})
    seen = rehearse(block(tmp_path), "block")
    assert 0 <= showings(seen)[0][1] - (from_ms / 1000 + GRACE_S) <= 2 * FRAME_S
    events = seen.events
    assert events.outcome.tolist() == ["requeued", "done", "done", "done"]
    assert events.iloc[0].filter(like="file_").equals(events.iloc[3].filter(like="file_"))
    assert events.duration[1:].tolist() == pytest.approx([2] * 3, abs=1e-4)
    assert np.diff(events.onset) == pytest.approx(np.diff([on for on, _ in showings(seen)]), abs=1e-4)
    assert (seen.log.behaviour.n_probes, seen.log.behaviour.n_fixation_breaks, seen.log.unfinished) == (
        3,
        1,
        [],
    )


@pytest.mark.parametrize(
    ("during", "gone_s"),
    [
        ({(2000, 3500): at_deg(0.95)}, None),
        ({(2500, 2540): at_deg(5)}, None),
        ({(2500, 2680): CLOSED}, None),
        ({(2500, 2680): None}, None),
        ({(2500, 3000): CLOSED}, 2.5 + BLINK_S),
        ({(2500, 3000): None}, 2.498 + BLINK_S),
    ],
)
def test_brief_noise_and_blinks_pass_but_a_closed_eye_or_stale_samples_do_not(
    tmp_path, monkeypatch, during, gone_s
):
    gaze(monkeypatch, during)
    seen = rehearse(block(tmp_path), "block")
    assert seen.events.outcome[0] == ("requeued" if gone_s else "done")
    assert gone_s is None or 0 <= showings(seen)[0][1] - gone_s <= 2 * FRAME_S


@pytest.mark.parametrize("sample", [at_deg(3), CLOSED, None])
def test_a_trial_starts_only_after_steady_fixation(tmp_path, monkeypatch, sample):
    gaze(monkeypatch, {(1000, 3000): sample})
    first_s, _ = showings(rehearse(block(tmp_path), "block"))[0]
    assert 0 <= first_s - (3 + 0.2 + 0.2) <= 2 * FRAME_S + 1e-6


def test_repeated_failures_bring_a_drift_check_and_the_block_goes_on(tmp_path, monkeypatch):
    gaze(monkeypatch, {(0, 4300): at_deg(2)})
    seen = rehearse(block(tmp_path, gate={"wait_s": 0.5}), "block", calibrate=False)
    host = (seen.result.attempt.folder / "tracker-emulated.txt").read_text()
    assert (host.count("DRIFTCORRECT"), host.count("!CAL"), host.count("ONSET")) == (1, 0, 3)
    assert (seen.log.complete, seen.events.outcome.tolist()) == (True, ["done"] * 3)


@pytest.mark.parametrize("lost", [False, True])
def test_a_hopeless_block_stops_and_the_next_takes_over_its_trials(tmp_path, monkeypatch, lost):
    gaze(monkeypatch, {(3800, 10**9): at_deg(2)})
    rig = {"emulation": SILENT["emulation"] | ({"tracker_lost_at_s": 3.8} if lost else {})}
    study = block(tmp_path, rig, 6, gate={"wait_s": 0.5})
    seen = rehearse(study, "block")
    assert (seen.log.status, len(showings(seen)), len(seen.log.unfinished)) == ("aborted", 1, 5)
    assert any("no steady fixation, so the block was stopped" in alarm for alarm in seen.alarms)
    assert any("tracker was lost" in alarm for alarm in seen.alarms) == lost
    assert [record["full"] for record in records(seen.result.attempt, "calibrated")] == [False, True] * (
        not lost
    )

    amend(study.root, seen.result.attempt.run.stem, keep=1)
    following = rehearse(study, "block", ses="tomorrow", track=False)
    assert following.result.events.name == "sub-01_ses-tomorrow_task-block_run-02_events.tsv"
    assert sorted([*seen.events.series_trial, *following.events.series_trial]) == list(range(12))
    assert "There was no tracker, so gaze was not checked." in following.log.warnings


def test_answers_end_the_images_and_get_their_feedback(tmp_path):
    trials = {"n_trials": 40, "break_every": 15}
    seen = rehearse(block(tmp_path, {"emulation": {"hit_rate": 0.8}}, trials=trials), "block", track=False)
    events, answered = seen.events, seen.events.dropna(subset="response")
    assert (len(events), [shown for _, shown in seen.changes].count(("break",))) == (40, 2)
    assert (answered.correct == (answered.response == answered.odd_place)).all()
    assert 0 < answered.correct.sum() < len(answered) < 40
    assert (answered.duration - answered.response_time).between(0, 2 * FRAME_S).all()
    pressed_s = np.array([on for on, _ in showings(seen)])[answered.index] + answered.response_time
    assert abs(pressed_s.to_numpy()[:, None] - stamps(seen.result.attempt, "button")).min(axis=1).max() < 1e-4
    feedback = [(a[1], b[0] - a[0]) for a, b in pairwise(seen.fixations) if a[1] != ("fixation",)]
    assert [shown for (shown,), _ in feedback] == [
        f"fixation_{'green' if c == 1 else 'red'}" for c in events.correct
    ]
    assert [length_s for _, length_s in feedback] == pytest.approx([0.2] * 40)


def test_the_operator_can_have_it_calibrate_between_trials_and_an_aborted_block_starts_again(tmp_path):
    study = block(tmp_path, {"emulation": {"hit_rate": 0, "blinks_per_min": 0}})
    seen = rehearse(study, "block", at={2.0: lambda seen: seen.controls.request("calibrate"), 6.0: abort})
    (calibrated_s,), (first, second) = stamps(seen.result.attempt, "calibrated"), showings(seen)
    assert first[1] < calibrated_s < second[0]
    assert seen.events.outcome.tolist() == ["done", "cut_short"]
    again = rehearse(study, "block").result.attempt
    assert (again.run.number, again.number) == (1, 2)


@pytest.mark.parametrize("name", ["monoRemote500", "binoRemote500"])
def test_recorded_gaze_aborts_just_the_trials_in_which_it_strays(shared_data, tmp_path, monkeypatch, name):
    with gzip.open(shared_data / "eyelink" / f"{name}.asc.gz", "rt") as file:
        rows = [line.split()[:4] for line in file if line[0].isdigit()]
    samples = np.array([[np.nan if cell == "." else float(cell) for cell in row] for row in rows])
    samples[:, 0] = np.r_[0, np.cumsum(np.minimum(np.diff(samples[:, 0]), 300))]
    # They looked about freely; drawn in, their gaze is within 1 deg four fifths of the time.
    offsets = samples[:, 1:3] - np.nanmedian(samples[:, 1:3], axis=0)
    offsets_deg = offsets / np.nanquantile(np.hypot(*offsets.T), 0.8)
    samples[:, 1:3] = np.nan_to_num((512, 384) + offsets_deg * PX_PER_DEG, nan=MISSING_DATA)
    monkeypatch.setattr(devices, "restless_eye", lambda *_: map(EyeSample._make, samples.tolist()))
    grace_s = 0.049  # between two samples, so that rounding decides nothing
    study = block(tmp_path, n_trials=30, gate={"recalibrate_after": 20}, fixation={"grace_s": grace_s})
    seen = rehearse(study, "block")

    times_s, distance = samples[:, 0] / 1000, np.where(samples[:, 3] > 0, np.hypot(*offsets_deg.T), np.nan)
    due_s, away_s, lost_s = [], np.inf, np.inf
    for time_s, next_s, own in zip(times_s, [*times_s[1:], np.inf], distance, strict=True):
        away_s, lost_s = (
            min(away_s, time_s) if own > 1 else np.inf,
            np.inf if own <= 1 else min(lost_s, time_s),
        )
        due_s += [time_s] * bool(time_s - away_s >= grace_s or time_s - lost_s >= BLINK_S)
        if next_s - time_s > BLINK_S:
            due_s.append(max(min(lost_s, time_s) + BLINK_S, time_s))
            away_s = np.inf
    assert min(seen.events.outcome.value_counts()[["done", "requeued"]]) >= 5
    for (on_s, off_s), outcome in zip(showings(seen), seen.events.outcome, strict=True):
        first_s = next(time_s for time_s in due_s if time_s > on_s - FRAME_S)
        if outcome == "done":
            assert first_s > off_s - 2 * FRAME_S
        else:
            assert 0 <= off_s - first_s <= 2 * FRAME_S + 0.002
