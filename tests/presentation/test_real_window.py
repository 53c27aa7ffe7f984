"""The striate command in a real PsychoPy window, with signals sent by another process."""

import math
import os
import time

import numpy as np
import pytest
from PIL import Image, ImageGrab

from striate.presentation.recover import recover
from striate.protocols.runlog import read_runlog
from support.processes import HERE, escape_twice, send, striate_run, terminal
from support.studies import CARD_GREYS, make_study, read_events, records, stamps

WIDTH_PX, HEIGHT_PX, PX_PER_CM, DISTANCE_CM = 1280, 1024, 32, 80
SCREEN = {"size_px": [WIDTH_PX, HEIGHT_PX], "size_cm": [40, 32], "fullscreen": True, "vsync": False}
SMALL_SCREEN = {"size_px": [320, 240], "vsync": False}
# Each picture stays for minutes, so the run is in its first block until it is aborted.
STEADY = {"scenes": {"on_s": 300, "off_s": 1}, "blocks": {"block_s": 301, "rest_s": 0.05, "n_sequences": 1}}
STEADY |= {"task": {"per_block": 0, "response_s": 301}}


def real_study(folder, rig, **changes):
    return make_study(folder, {"emulated": False, "screen": SMALL_SCREEN} | rig, **changes)


def abort(run, screen):
    escape_twice(screen)
    assert run.finish() == 1, run.output
    assert "Traceback" not in run.output


@pytest.mark.parametrize(("pulses_by", "buttons_by"), [("key", "byte"), ("byte", "key")])
def test_1000_of_1000_short_pulses_and_presses_are_logged(tmp_path, screen, pulses_by, buttons_by):
    with terminal() as (descriptor, port):
        ways = {"key": {}, "byte": {"source": "serial", "port": port}}
        rig = {"scanner": ways[pulses_by], "buttons": ways[buttons_by]}
        study = real_study(tmp_path, rig, tr_s=0.01, **STEADY)
        os.write(descriptor, b"515")  # left over from an earlier scan
        with striate_run(study, display=screen) as run:
            run.wait_for("Ready")
            signals = [(0.01 * i, pulses_by, "5") for i in range(1000)]
            signals += [(0.01 * i + 0.005, buttons_by, "1234"[i % 4]) for i in range(1000)]
            sent_s = send([*signals, (1.004, "key", "q")], screen, descriptor)
            abort(run, screen)

    (attempt,) = study.attempts()
    assert len(records(attempt, "pulse")) == 1000
    assert [record["button"] for record in records(attempt, "button")] == [1, 2, 3, 4] * 250
    assert b'"q"' not in attempt.journal.read_bytes()
    for kind, own_s in (("pulse", sent_s[:1000]), ("button", sent_s[1000:2000])):
        # Load only makes a stamp late, so the earliest of 1,000 shows the error in converting clocks.
        assert abs((stamps(attempt, kind) - own_s).min()) < 0.001


@pytest.fixture(scope="module")
def seen(tmp_path_factory, screen):
    """The screenshots of a full-screen run, and what the X server itself showed in its first block."""
    study = real_study(tmp_path_factory.mktemp("seen"), {"screen": SCREEN}, **STEADY)
    with striate_run(study, display=screen) as run:
        run.wait_for("Ready")
        send([(0, "key", "5")], screen)
        (attempt,) = study.attempts()
        run.wait_for("No pulse since")
        grabbed = np.asarray(ImageGrab.grab(xdisplay=screen))
        abort(run, screen)
    shots = {path.stem: np.asarray(Image.open(path)) for path in attempt.folder.glob("screenshots/*.png")}
    return shots | {"grabbed": grabbed, "first": shots[records(attempt, "trial")[0]["trial_type"]]}


def extent_deg(mask):
    """Left, bottom, right and top of the marked pixels, by trigonometry of this test's own."""
    rows, columns = np.nonzero(mask)
    x_px = np.array([columns.min(), columns.max() + 1]) - WIDTH_PX / 2
    y_px = HEIGHT_PX / 2 - np.array([rows.max() + 1, rows.min()])
    left, right, bottom, top = np.degrees(np.arctan(np.r_[x_px, y_px] / PX_PER_CM / DISTANCE_CM))
    return left, bottom, right, top


def within_half_a_pixel(edges_deg):
    return pytest.approx(edges_deg, abs=math.degrees(0.5 / PX_PER_CM / DISTANCE_CM))


def without_fixation(shot):
    shot = shot[..., 0].copy()
    shot[HEIGHT_PX // 2 - 10 : HEIGHT_PX // 2 + 10, WIDTH_PX // 2 - 10 : WIDTH_PX // 2 + 10] = 128
    return shot


def test_a_screenshot_is_what_the_screen_showed(seen):
    np.testing.assert_array_equal(seen["grabbed"], seen["first"])


def test_images_are_upright_and_keep_their_greys(seen):
    shot = seen["astronaut_full"]
    places = {"top": 300, "bottom": 700, "left": 400, "right": 900}
    for quadrant, grey in CARD_GREYS.items():
        row, column = (places[word] for word in quadrant.split())
        assert shot[row, column].tolist() == [grey] * 3
    assert shot[0, 0].tolist() == [128] * 3


def test_the_scene_spans_its_degrees(seen):
    assert extent_deg(seen["astronaut_full"][..., 0] != 128) == within_half_a_pixel((-11.25, -9, 11.25, 9))


@pytest.mark.parametrize("scene", ["astronaut", "coffee", "rocket"])
def test_the_occluder_is_white_over_the_lower_right_and_changes_nothing_else(seen, scene):
    occluded = seen[f"{scene}_occluded"]
    changed = (occluded != seen[f"{scene}_full"]).any(axis=2)
    assert extent_deg(changed) == within_half_a_pixel((0.35, -9, 11.25, -0.35))
    rows, columns = np.nonzero(changed)
    assert (occluded[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] == 255).all()


def test_target_and_surround_lie_where_the_protocol_says(seen):
    target, surround = (without_fixation(seen[name]) for name in ("target", "surround"))
    assert set(np.unique(target)) == set(np.unique(surround)) == {0, 128, 255}
    assert extent_deg(target != 128) == within_half_a_pixel((1.65, -9, 11.25, -1.5))
    assert extent_deg(surround != 128) == within_half_a_pixel((0.35, -9, 11.25, -0.35))
    hidden = (seen["coffee_occluded"] != seen["coffee_full"]).any(axis=2)
    assert extent_deg(hidden & (surround == 128)) == within_half_a_pixel((1.06, -9, 11.25, -1.06))


def test_the_real_pylink_calibrates_records_and_may_fall_silent(tmp_path, screen):
    """Dummy mode sends no samples and no file, which is what a lost tracker looks like."""
    pytest.importorskip("pylink")
    study = real_study(
        tmp_path, {"tracker": {"address": "127.0.0.1"}}, fixation={"hold_start_s": 0.1}, **STEADY
    )
    with striate_run(study, display=screen, program=[HERE / "dummy_tracker.py"]) as run:
        run.wait_for("set-up screen is listening")
        send([(0, "key", "5"), (0.1, "finger", "Escape")], screen)
        run.wait_for("Ready")
        send([(0.25 * i, "key", "5") for i in range(6)], screen)
        abort(run, screen)

    (attempt,) = study.attempts()
    assert "ALARM: The eye tracker was lost" in run.output
    assert f"It is on the host as {records(attempt, 'tracker')[0]['edf']}" in run.output
    log = read_runlog(attempt.sidecar)
    assert (log.status, log.timing.n_pulses, log.behaviour.gaze_valid) == ("aborted", 6, None)
    assert {"psychopy", "psychtoolbox", "pylink"} <= set(log.software)
    # Calibration left nothing on the screen, and did not change its colour.
    shot = np.asarray(Image.open(attempt.folder / "screenshots" / "target.png"))
    assert (shot[:110] == 128).all()


def test_a_killed_run_keeps_the_pulses_that_were_sent(tmp_path, screen):
    study = real_study(tmp_path, {})
    with striate_run(study, display=screen) as run:
        run.wait_for("Ready")
        send([(0.25 * i, "key", "5") for i in range(10)], screen)
        (attempt,) = study.attempts()
        while len(records(attempt, "pulse")) < 10 and run.popen.poll() is None:
            time.sleep(0.05)
        assert recover(study.root) == []  # it is still going
        run.popen.kill()
        run.finish()

    (found,) = recover(study.root)
    assert (found.log.status, found.log.counts, found.log.timing.n_pulses) == ("interrupted", False, 10)
    assert read_events(found.events).planned_onset.tolist()[:2] == [0.5, 1.7]


def test_a_rehearsal_in_a_window_completes_with_screenshots(tmp_path, screen):
    blocks = {"n_sequences": 1, "block_s": 0.8, "rest_s": 0.1}
    rig = {"screen": {"size_px": [321, 241]}}
    study = make_study(tmp_path, rig, blocks=blocks, mapping={"n_sequences": 0}, task={"response_s": 0.4})
    with striate_run(study, "--emulate", display=screen) as run:
        assert run.finish() == 0, run.output
    (attempt,) = study.attempts()
    assert len(read_events(attempt.folder / "events.tsv")) == 6
    red = np.asarray(Image.open(attempt.folder / "screenshots" / "red_frame.png"))[60, 100].astype(int)
    assert red[0] > red[1] + 80


@pytest.mark.parametrize(
    ("rig", "message"),
    [
        ({"screen": {"size_px": [320, 240]}}, "does not keep to the rig's screen.refresh_hz of 60"),
        ({"screen": SMALL_SCREEN | {"number": 1}}, "screen.number is 1, but this computer has 1 screen"),
        ({"screen": SMALL_SCREEN | {"fullscreen": True}}, "The window has 1280 x 1024 pixels"),
        ({"scanner": {"pulse": "equals"}}, "Did you mean 'equal'?"),
        ({"scanner": {"source": "serial", "port": "no-such-port"}}, "no-such-port cannot be opened"),
    ],
)
def test_a_wrong_rig_is_refused_before_anything_is_written(tmp_path, screen, rig, message):
    study = real_study(tmp_path, rig)
    with striate_run(study, display=screen) as run:
        assert run.finish() == 1
    assert message in run.output
    assert "Traceback" not in run.output
    assert study.attempts() == []
