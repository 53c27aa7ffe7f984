"""Rooms that differ: display lag, a photodiode, and the ways in which scanners signal."""

import os
import select
import time
from contextlib import closing

import numpy as np
import pytest

from striate.localizers.planning import plan_run
from striate.presentation import image_cache
from striate.presentation.clock import RealClock
from striate.presentation.materials import gather
from striate.presentation.parallel_port import ParallelPort
from striate.protocols.errors import StriateError
from striate.protocols.runlog import read_runlog
from support.processes import HERE, STRIATE, escape_twice, python, send, striate_run, terminal
from support.rehearsal import rehearse
from support.studies import card, make_study, records, stamps

FRAME_S = 1 / 60
SMALL = {"size_px": [320, 240], "vsync": False}
MINUTE = {"tr_s": 1.0, "blocks": {"n_sequences": 1, "block_s": 6, "rest_s": 2}}


def true_onsets(seen, tr_s=1.0):
    return seen.true_onsets(seen.events.trial_type, seen.events.onset, tr_s)


def test_frames_are_sent_early_by_the_lag_and_logged_when_they_appear(tmp_path):
    seen = rehearse(make_study(tmp_path, {"screen": {"lag_ms": 45}}, **MINUTE))
    appeared_s = true_onsets(seen) + 0.045
    assert abs(seen.events.onset - appeared_s).max() < 0.001
    assert abs(seen.events.planned_onset - appeared_s).max() < FRAME_S / 2 + 0.001


def test_the_photodiode_patch_is_white_for_50_ms_from_each_onset(tmp_path):
    study = make_study(tmp_path, {"screen": {"photodiode": "bottom-right"}}, **MINUTE)
    seen = rehearse(study)
    times_s = seen.scanner_time([time_s for time_s, _ in seen.fixations], 1.0)
    assert [shown[-1] for _, shown in seen.fixations] == (["photodiode_black", "photodiode_white"] * 9)[:17]
    assert times_s[1::2] == pytest.approx(seen.events.onset, abs=0.001)
    assert np.diff(times_s)[1::2] == pytest.approx(0.05, abs=0.001)
    sprites = gather(plan_run("short", study.root), study.stimuli, True).sprites
    for name, level in (("photodiode_black", 0), ("photodiode_white", 255)):
        assert (*sprites[name][1:3], *sprites[name].pixels.shape) == (976, 720, 48, 48, 4)
        assert (sprites[name].pixels == (level, level, level, 255)).all()


@pytest.mark.parametrize(
    "scanner",
    [
        {"pulses_per_volume": 20},
        {"volumes_per_pulse": 2, "skip_pulses": 3, "discarded_volumes": 1},
        {"start_port": "COM4", "start_delay_s": 3},
    ],
)
def test_onsets_are_true_however_the_scanner_signals(tmp_path, scanner):
    emulation = {"missed_pulses": 0.03, "doubled_pulses": 0.03, "clock_error_ppm": 200}
    study = make_study(tmp_path, {"scanner": scanner, "emulation": emulation}, **MINUTE)
    seen, plan, discarded = (
        rehearse(study),
        plan_run("short", study.root),
        scanner.get("discarded_volumes", 0),
    )
    true_s = seen.true_onsets(seen.events.trial_type, seen.events.onset + discarded, 1.0) - discarded
    assert abs(seen.events.onset - true_s).max() < 0.001
    assert abs(plan.events().onset - true_s).max() < FRAME_S
    assert (seen.log.timing.n_volumes, seen.log.timing.tr_s) == (plan.n_stored_volumes, 1)
    assert (seen.alarms, seen.log.repeat_because) == ([], [])


@pytest.mark.parametrize("ppm", [50_000, 500_000, -100_000])
def test_slice_pulses_at_another_tr_are_noticed(tmp_path, ppm):
    rig = {"scanner": {"pulses_per_volume": 20}, "emulation": {"clock_error_ppm": ppm}}
    seen = rehearse(make_study(tmp_path, rig, **MINUTE))
    assert seen.alarms
    assert seen.log.repeat_because


def test_a_scanner_that_sends_nothing_back_is_timed_from_its_start_signal(tmp_path):
    scanner = {"source": "none", "start_port": "COM4", "start_delay_s": 4}
    seen = rehearse(make_study(tmp_path, {"scanner": scanner}, **MINUTE))
    assert abs(seen.events.onset - true_onsets(seen)).max() < 0.002  # the clocks drift 20 ppm apart
    assert (seen.log.timing.verified, seen.alarms, seen.log.repeat_because) == (False, [], [])


def test_the_space_bar_writes_the_start_signal_to_a_real_port(tmp_path, screen):
    with terminal() as (descriptor, port):
        scanner = {"source": "serial", "port": port, "start_port": port}
        study = make_study(tmp_path, {"emulated": False, "screen": SMALL, "scanner": scanner})
        with striate_run(study, display=screen) as run:
            run.wait_for("Press the space bar")
            assert not select.select([descriptor], [], [], 0.1)[0]
            send([(0, "key", "space")], screen)
            run.wait_for("signal was sent")
            assert os.read(descriptor, 100) == b"[t]"
            send([(0.25 * i, "byte", "5") for i in range(3)] + [(0.6, "key", "space")], screen, descriptor)
            escape_twice(screen)
            run.finish()
            assert not select.select([descriptor], [], [], 0)[0]
    assert read_runlog(study.attempts()[0].sidecar).timing.n_pulses == 3


def test_keys_are_heard_again_after_the_real_pylink_recalibrates(tmp_path, screen):
    pytest.importorskip("pylink")
    rig = {"emulated": False, "screen": SMALL, "tracker": {"address": "127.0.0.1"}}
    study = make_study(tmp_path, rig, fixation={"hold_start_s": 0})
    with striate_run(study, display=screen, program=[HERE / "dummy_tracker.py", "--never-lost"]) as run:
        for _ in range(2):
            run.wait_for("set-up screen is listening")
            send([(0, "key", "5"), (0.1, "finger", "Escape")], screen)
            run.wait_for("Ready")
            if not (requests := study.attempts()[0].requests).exists():
                requests.write_text("calibrate\n")
        send([(0.25 * i, "key", "5") for i in range(4)], screen)
        escape_twice(screen)
        run.finish()
    (attempt,) = study.attempts()
    assert (len(records(attempt, "tracker")), len(stamps(attempt, "pulse"))) == (2, 4), run.output


@pytest.mark.parametrize("resting", [False, True])
def test_a_parallel_pin_gives_one_signal_each_time_it_leaves_its_resting_level(resting):
    class Port:
        level = resting

        def readPin(self, pin):
            self.n_reads += 1
            return self.level if pin == 10 else True

        def hold(self, level):
            self.level, self.n_reads = level, 0
            while self.n_reads < 8:
                time.sleep(0.001)

    Port.n_reads = 0
    with closing(ParallelPort(port := Port(), ["10", "11"], RealClock())) as source:
        for level in [resting, not resting] * 5:
            port.hold(level)
        assert [pin for _, pin in source.poll()] == ["10"] * 5


def test_check_hears_buttons_and_pulses_and_fails_on_a_wrong_tr_or_a_changed_image(tmp_path, screen):
    study = make_study(tmp_path, {"emulated": False, "screen": SMALL})
    (study.stimuli / "images.tsv").write_text("file,sha256\ncoffee.png,0123\n")
    with python(
        *STRIATE, "check", "--study", study.root, "short", "floc", "--seconds", 60, display=screen
    ) as run:
        run.wait_for("press each button")
        send([(0.2 * i, "key", "5") for i in range(6)] + [(0.1, "key", "1"), (0.3, "key", "3")], screen)
        escape_twice(screen)
        assert run.finish() == 1
    for expected in (
        "coffee.png has changed since it was listed",
        "FAILED floc: floc would show stand-ins",
        "OK     disk",
        "LOOK   buttons: not pressed: 2, 4",
        "FAILED pulses: 6 came, for a TR of 0.2",
        "320 x 240 px",
    ):
        assert expected in run.output


def test_the_image_cache_follows_content_survives_damage_and_is_trimmed(tmp_path, monkeypatch):
    monkeypatch.setattr(image_cache, "_folder", lambda: tmp_path / "cache")
    study = make_study(tmp_path / "study")

    def astronaut():
        return gather(plan_run("short", study.root), study.stimuli, True).sprites["astronaut_full"].pixels

    first = astronaut()
    with monkeypatch.context() as patch:
        patch.setattr(image_cache, "read_grey", None)
        np.testing.assert_array_equal(astronaut(), first)
    for entry, length in zip((tmp_path / "cache").iterdir(), (0, 60, 5000), strict=True):
        entry.write_bytes(entry.read_bytes()[:length])
    np.testing.assert_array_equal(astronaut(), first)
    card().rotate(180).save(study.stimuli / "astronaut.png")
    monkeypatch.setattr(image_cache, "MAX_BYTES", 1_200_000)
    assert astronaut()[0, 0] == first[-1, -1] != first[0, 0]
    assert len(list((tmp_path / "cache").iterdir())) == 2


@pytest.mark.parametrize(
    ("rig", "message"),
    [
        ({"buttons": {"keys": ["1", "F8"]}}, "'f8' has two meanings"),
        ({"buttons": {"keys": ["space"]}, "scanner": {"start_port": "COM1"}}, "'space' has two meanings"),
        ({"scanner": {"source": "none"}}, "Set start_port"),
        ({"scanner": {"source": "parallel", "port": "0x378"}}, "'5' is no input pin"),
        ({"screen": {"luminance": [[0, 1], [128, 60], [255, 50]]}}, "level 255 reads 50"),
        ({"screen": {"luminance": [[0, 1], [128, 60]]}}, "levels 0 and 255"),
        ({"screen": {"photodiode": "top-left", "photodiode_px": 200}}, "patch would hide"),
        ({"screen": {"texture_mb": 5}}, "MB of graphics memory"),
    ],
)
def test_a_rig_that_cannot_work_is_refused(tmp_path, rig, message):
    with pytest.raises(StriateError, match=message):
        rehearse(make_study(tmp_path, rig))
