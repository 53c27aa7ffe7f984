"""The gaze gate, on a screen whose pixels are not square, with gaze off both axes."""

import math

import pytest

from striate.presentation.gate import Gate
from striate.protocols.loading import load_protocol
from striate.protocols.rig import Screen

SCREEN = Screen(size_px=(1920, 1080), size_cm=(48, 36), distance_cm=60)
FIXATION = load_protocol("occlusion-block").fixation  # 1.5 deg, grace 150 ms, steady after 300 ms
BLINK, SILENCE = [None] * 3, None


def eye(x_deg, y_deg):
    return [960 + 2400 * math.tan(math.radians(x_deg)), 540 - 1800 * math.tan(math.radians(y_deg)), 900]


def watch(*stretches, **changes):
    """Play stretches of (ms, eyes) at 500 Hz; return whether it ended steady, and whether it ever broke."""
    gate = Gate(FIXATION.model_copy(update=changes), SCREEN)
    eyes = [value for duration_ms, value in stretches for _ in range(duration_ms // 2)]
    verdicts = []
    for first in range(0, len(eyes), 5):
        batch = [[2 * i, *eyes[i]] for i in range(first, first + 5) if eyes[i] is not SILENCE]
        verdicts.append(gate.update(batch, 70.0, 70.0 + (first + 5) / 500))
    return verdicts[-1][0], any(broken for _, broken in verdicts)


@pytest.mark.parametrize("angle_deg", range(0, 360, 45))
@pytest.mark.parametrize(("distance_deg", "verdict"), [(1.45, (True, False)), (1.55, (False, True))])
def test_the_window_is_a_circle_in_degrees(angle_deg, distance_deg, verdict):
    angle = math.radians(angle_deg)
    assert watch((400, eye(distance_deg * math.cos(angle), distance_deg * math.sin(angle)))) == verdict


@pytest.mark.parametrize(("away_ms", "broken"), [(140, False), (160, True)])
def test_a_glance_breaks_fixation_only_past_the_grace(away_ms, broken):
    assert watch((400, eye(0, 0)), (away_ms, eye(3, -2)), (100, eye(0, 0))) == (False, broken)


@pytest.mark.parametrize(("held_ms", "steady"), [(290, False), (310, True)])
@pytest.mark.parametrize("gap", [BLINK, SILENCE])
def test_missing_or_stale_samples_are_never_fixation(gap, held_ms, steady):
    assert watch((400, eye(0, 0)), (100, gap)) == (False, False)
    assert watch((400, eye(0, 0)), (100, gap), (held_ms, eye(0, 0))) == (steady, False)


def test_the_swings_around_a_blink_do_not_add_up_to_a_break():
    assert watch((100, eye(0, -5)), (200, BLINK), (100, eye(0, -5)), (400, eye(0, 0))) == (True, False)


@pytest.mark.parametrize("gap", [BLINK, SILENCE])
@pytest.mark.parametrize(("gap_ms", "broken"), [(200, False), (400, True)])
def test_a_long_blink_breaks_fixation_if_the_protocol_says_so(gap, gap_ms, broken):
    assert watch((100, eye(0, 0)), (gap_ms, gap), (100, eye(0, 0)), blink_s=0.3)[1] == broken


def test_two_eyes_are_averaged_and_one_is_enough():
    assert watch((400, eye(-2, 1) + eye(2, -1))) == (True, False)
    assert watch((400, BLINK + eye(1, 0))) == (True, False)
    assert watch((400, eye(2, 0) + BLINK)) == (False, True)
