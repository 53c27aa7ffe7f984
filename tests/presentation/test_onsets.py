"""Logged onsets against what an emulated screen showed and an emulated scanner did."""

import numpy as np
import pytest

from striate.localizers.planning import plan_run
from striate.presentation.emulated_keys import PULSE_CODE
from striate.presentation.recover import amend
from support.rehearsal import rehearse
from support.studies import make_study, read_events, stamps

FRAME_S = 1 / 60
TR_S = 0.25
UNRULY = {"pulse_jitter_ms": 1, "missed_pulses": 0.05, "doubled_pulses": 0.05, "gaze_hz": 0}


def run_with(folder, scanner=None, at=None, **emulation):
    study = make_study(folder, {"scanner": scanner or {}, "emulation": {"gaze_hz": 0} | emulation})
    return study, rehearse(study, at=at)


def truth(seen, events, tr_s=TR_S, first_stored_s=0.0):
    return seen.true_onsets(events.trial_type, events.onset + first_stored_s, tr_s) - first_stored_s


@pytest.mark.parametrize(
    ("ppm", "step_s", "skip", "discard", "refresh_hz"), [(200, 1, 0, 0, 60), (-200, -1, 5, 2, 59.94)]
)
def test_a_whole_run_keeps_to_an_unruly_scanner(tmp_path, ppm, step_s, skip, discard, refresh_hz):
    rig = {
        "screen": {"refresh_hz": refresh_hz},
        "scanner": {"skip_pulses": skip, "discarded_volumes": discard},
        "emulation": UNRULY | {"clock_error_ppm": ppm, "wall_clock_step_s": step_s},
    }
    study = make_study(tmp_path, rig)
    seen = rehearse(study, "occlusion-block")
    events, timing, plan = seen.events, seen.log.timing, plan_run("occlusion-block", study.root)

    true_s = truth(seen, events, 1.0, discard)
    assert events.trial_type.tolist() == plan.events().trial_type.tolist()
    assert events.onset[0] == pytest.approx(12 + skip - discard, abs=FRAME_S)
    assert abs(true_s - plan.events().onset).max() < FRAME_S
    assert abs(events.onset - true_s).max() < 0.001
    assert abs(events.duration - 12).max() < 1.5 * FRAME_S

    # Every flash, blank and reversal is within a frame of its plan too.
    changes_s = (
        seen.scanner_time([time_s for time_s, _ in seen.changes[2:]], 1.0) - skip
    )  # after the instructions
    steps_s = np.where(events.stim_file.isna(), 0.125, 0.2)
    onsets_s = plan.events().onset + discard - skip
    planned_s = np.concatenate([a + np.arange(0, 12.01, s) for a, s in zip(onsets_s, steps_s, strict=True)])
    assert len(changes_s) == 36 * 60 + 4 * 97
    assert abs(changes_s[:, None] - planned_s).min(axis=1).max() < FRAME_S

    red_s = np.array(",".join(events.probe_onsets.dropna()).split(","), float)
    true_red_s = [t for t, shown in seen.changes if shown and shown[0].endswith("_red")]
    assert abs(red_s + discard - seen.scanner_time(true_red_s, 1.0)).max() < 0.001

    assert timing.n_volumes == 696 + skip - discard
    assert timing.drift_ppm == pytest.approx(ppm, abs=1)
    assert min(timing.n_missed, timing.n_doubled) > 15
    assert (timing.n_stray, timing.verified, seen.alarms) == (0, True, [])


def test_late_frames_are_logged_when_they_came_and_do_not_add_up(tmp_path):
    _, seen = run_with(tmp_path, dropped_frames=0.3)
    events = seen.events
    assert abs(events.onset - truth(seen, events)).max() < 0.001
    # Half a frame of rounding, and at worst both the flip before and the flip itself are late.
    assert FRAME_S / 2 < abs(events.onset - events.planned_onset).max() < 2.6 * FRAME_S
    assert seen.log.timing.n_dropped == pytest.approx(0.3 * seen.log.timing.n_frames, rel=0.2)
    assert any("frames were dropped" in warning for warning in seen.log.warnings)


def test_a_trial_that_passes_during_a_stall_is_left_out_and_reported(tmp_path):
    _, seen = run_with(tmp_path, at={1.5: lambda seen: seen.clock.sleep_until(seen.clock.now() + 1.45)})
    events = seen.events
    assert events.planned_onset.tolist() == [0.5, 2.9, 4.1, 5.3, 6.5, 8.7, 10.4]
    assert abs(events.onset - truth(seen, events)).max() < 0.001
    assert any("while the screen was stalled" in warning for warning in seen.log.warnings)


def test_a_missed_first_pulse_is_reported_and_the_stated_offset_mends_it(tmp_path):
    study, seen = run_with(tmp_path, miss_first_pulse=True)
    true_s = truth(seen, seen.events)
    assert "The pulses span 48 volumes; 49 were planned." in seen.log.warnings
    assert abs(seen.events.onset + TR_S - true_s).max() < 0.001
    amended = read_events(amend(study.root, seen.result.attempt.run.stem, offset_volumes=1))
    assert abs(amended.onset - true_s).max() < 0.001


def test_a_false_start_is_announced_and_onsets_count_from_the_real_first_pulse(tmp_path):
    _, seen = run_with(tmp_path, at={-0.13: lambda seen: seen.keys.press(seen.clock.now(), PULSE_CODE)})
    assert any("false start" in alarm for alarm in seen.alarms)
    assert abs(seen.events.onset - truth(seen, seen.events)).max() < 0.001
    assert seen.log.timing.n_volumes == 49


@pytest.mark.parametrize("factor", [0.8, 1.03, 2])
def test_another_tr_at_the_scanner_is_announced_and_onsets_stay_true(tmp_path, factor):
    study = make_study(tmp_path, {"emulation": {"gaze_hz": 0, "pulse_jitter_ms": 0.1}})
    seen = rehearse(study, at={-0.2: lambda seen: restart_scanner(seen, TR_S * factor)})
    assert any("but the protocol's TR is 0.25 s" in alarm for alarm in seen.alarms)
    assert seen.log.timing.tr_s == pytest.approx(TR_S * factor, abs=1e-5)
    assert abs(seen.events.onset - truth(seen, seen.events, TR_S * factor)).max() < 0.001


def restart_scanner(seen, period_s, n_volumes=49):
    seen.keys.queue_stop()
    seen.scanner.period_s = period_s
    for volume in range(n_volumes):
        seen.keys.press(seen.scanner.first_volume_s + volume * period_s, PULSE_CODE)


@pytest.mark.parametrize("n_pulses", [1, 20])
def test_the_stimulus_goes_on_when_the_pulses_stop(tmp_path, n_pulses):
    _, seen = run_with(tmp_path, at={-0.2: lambda seen: restart_scanner(seen, TR_S, n_pulses)})
    assert seen.alarms == [f"ALARM: No pulse since volume {n_pulses} of 49. The stimulus keeps its time."]
    assert (seen.log.status, seen.log.timing.verified) == ("complete", n_pulses > 1)
    assert abs(truth(seen, seen.events) - seen.events.planned_onset).max() < FRAME_S


def test_pulses_are_logged_for_as_long_as_the_scanner_runs_on(tmp_path):
    _, seen = run_with(tmp_path, at={-0.2: lambda seen: restart_scanner(seen, TR_S, 70)})
    assert len(stamps(seen.result.attempt, "pulse")) == 70
    assert seen.log.warnings == ["The pulses span 70 volumes; 49 were planned."]


def test_response_times_run_from_the_red_flash_to_the_press(tmp_path):
    study = make_study(tmp_path, {"emulation": {"hit_rate": 0, "false_alarms_per_min": 0}})
    first, second, *_ = plan_run("short", study.root).schedule.tracks["task"]
    pressed_s = []

    def press(seen):
        pressed_s.append(seen.clock.now() + 0.003)
        seen.keys.press(pressed_s[-1], 2)

    seen = rehearse(study, at={first.onset_s + 0.5: press, second.onset_s + 0.05: press, 9.0: press})
    red_s = next(time_s for time_s, shown in seen.changes if shown and shown[0].endswith("_red"))
    events = seen.events
    assert float(events.probe_response_times[0]) == pytest.approx(pressed_s[0] - red_s, abs=2e-4)
    assert events.probe_response_times[1] == "miss"  # too soon to be an answer
    assert events.n_hits.tolist() == [1, 0, 0, 0, 0, 0, 0, 0]
    assert events.n_false_alarms.tolist() == [0, 1, 0, 0, 0, 0, 1, 0]
