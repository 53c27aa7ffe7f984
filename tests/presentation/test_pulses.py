"""Numbering and fitting pulses, and reading them from their devices."""

import os
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate.presentation.clock import RealClock, VirtualClock
from striate.presentation.controls import Controls, rig_meanings
from striate.presentation.emulated_keys import EmulatedKeys
from striate.presentation.keyboard import Keyboard
from striate.presentation.pulses import fit_pulses
from striate.presentation.serial_port import SerialPort
from striate.protocols.rig import Rig


@given(st.integers(0, 2**32), st.sampled_from([0.5, 1.0, 2.0, 3.0]), st.floats(-300, 300), st.floats(0, 0.3))
def test_missed_doubled_late_and_stray_pulses_move_no_volume(seed, tr_s, ppm, missed):
    rng = np.random.default_rng(seed)
    volumes = np.unique(np.r_[0, np.flatnonzero(rng.random(400) >= missed), 399])
    true_s = 5e4 + volumes * tr_s * (1 + ppm * 1e-6)
    arrived_s = true_s + rng.normal(0, 0.0005, len(true_s)) + 0.03 * (rng.random(len(true_s)) < 0.02)
    extra_s = np.r_[rng.choice(arrived_s, 20) + 0.005, rng.choice(true_s, 5) + 0.6 * tr_s]
    fit = fit_pulses(sorted([*arrived_s, *extra_s]), tr_s)
    assert fit.volumes == volumes.tolist()
    assert fit.n_doubled + fit.n_stray == 25
    assert abs(fit.scanner_time(true_s) - volumes * tr_s).max() < 0.0005


def test_a_clean_fit_is_the_least_squares_line():
    volumes = np.arange(600)
    times_s = 100 + volumes * 1.0002 + np.random.default_rng(0).uniform(-0.001, 0.001, 600)
    fit = fit_pulses(times_s.tolist(), 1.0)
    # The pull towards the nominal rate is a part in a million of the drift at this length.
    assert (fit.period_s, fit.zero_s) == pytest.approx(np.polyfit(volumes, times_s, 1), abs=1e-6)


def test_pulses_held_up_while_the_computer_is_busy_do_not_tilt_a_short_run():
    volumes, errors_s = np.arange(42), []
    for rng in np.random.default_rng(0).spawn(40):
        held_s = rng.exponential(0.003, 42) * (rng.random(42) < 0.6) * (volumes < 14)
        fit = fit_pulses((volumes * 1.0002 + rng.normal(0, 0.0005, 42) + held_s).tolist(), 1.0)
        errors_s.append(abs(fit.scanner_time(volumes * 1.0002) - volumes).max())
    assert np.percentile(errors_s, 90) < 0.001


def test_two_jittered_pulses_do_not_tilt_a_long_run():
    assert fit_pulses([10.0, 11.002], 1.0).scanner_time(np.array(706.0)) == pytest.approx(696, abs=0.01)


def test_numbering_resumes_after_a_long_gap():
    volumes = [*range(40), *range(500, 540)]
    assert fit_pulses([volume * 1.0002 for volume in volumes], 1.0).volumes == volumes


@given(st.sampled_from([-3600, -1, -0.05, 0.05, 1, 3600]), st.floats(0.1, 0.2))
def test_keys_keep_their_times_across_a_step_of_the_wall_clock(step_s, step_at_s):
    clock = VirtualClock()
    keys = EmulatedKeys(clock)
    keys.step_s, keys.step_at_s = step_s, step_at_s
    pressed_s = np.arange(0.001, 0.3, 0.002).tolist()
    for time_s in pressed_s:
        keys.press(time_s, 5)
    keyboard, heard_s = Keyboard([keys], {5: "5"}, keys.wall_time, clock), []
    for frame in range(20):
        clock.sleep_until(frame / 60)
        heard_s += [time_s for time_s, _ in keyboard.poll()]
    assert heard_s == pytest.approx(pressed_s, abs=1e-6)


class Typed:
    def __init__(self, *signals):
        self.signals = list(signals)

    def poll(self):
        signals, self.signals = self.signals, []
        return signals


def heard(*signals):
    return Controls({"keyboard": Typed(*signals)}, rig_meanings(Rig()), 2.0).poll()


@pytest.mark.parametrize(("gap_s", "second"), [(0.4, "abort"), (1.5, "notice")])
def test_only_a_quick_second_escape_aborts(gap_s, second):
    assert [record["kind"] for record in heard((0, "escape"), (gap_s, "escape"))] == ["notice", second]


def test_a_wrong_pulse_key_is_named_but_other_typing_is_not_logged():
    assert heard(*[(0.3 * i, key) for i, key in enumerate("password")]) == []
    (alarm,) = heard(*[(2.0 * i, "t") for i in range(8)])
    assert alarm["message"].startswith("'t' arrives once per TR")


def test_a_pulled_serial_cable_is_announced_once_and_the_keyboard_still_heard():
    pty = pytest.importorskip("pty")
    near, far = pty.openpty()
    port, keys = SerialPort(os.ttyname(far), 57600, RealClock()), Typed()
    controls = Controls({"port": port, "keyboard": keys}, rig_meanings(Rig()), 1.0)
    os.close(near)
    os.close(far)
    deadline_s = time.monotonic() + 30
    while not (found := controls.poll()) and time.monotonic() < deadline_s:
        time.sleep(0.01)
    keys.signals = [(3.0, "5")]
    assert [record["message"] for record in found] == ["An input device was lost."]
    assert controls.poll() == [{"kind": "pulse", "t": 3.0}]
    port.close()
