import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate.protocols.geometry import Box, pixel_edges, scale_to_fit, to_deg, to_px, visible_box
from striate.protocols.rig import Screen

screens = st.builds(
    Screen,
    size_px=st.tuples(st.integers(64, 4000), st.integers(64, 4000)),
    size_cm=st.tuples(st.floats(10, 100), st.floats(10, 100)),
    distance_cm=st.floats(20, 300),
)
angles = st.floats(-60, 60)


def test_45_degrees_lies_one_viewing_distance_right_and_up():
    screen = Screen(size_px=(1000, 400), size_cm=(100, 80), distance_cm=30)
    assert to_px(screen, 45, 45) == pytest.approx((800, 50))


@given(screens, angles, angles)
def test_degrees_survive_the_trip_through_pixels(screen, x_deg, y_deg):
    assert to_deg(screen, *map(np.array, to_px(screen, x_deg, y_deg))) == pytest.approx(
        (x_deg, y_deg), abs=1e-9
    )


@given(screens)
def test_the_visible_box_is_the_whole_screen(screen):
    assert pixel_edges(screen, visible_box(screen)) == (0, 0, *screen.size_px)


def test_the_bore_limits_what_fits():
    screen = Screen(visible_cm=(20, 50))
    assert scale_to_fit(screen, Box.centred(20, 2)) == pytest.approx(math.degrees(math.atan(10 / 80)) / 10)
    assert scale_to_fit(screen, Box(0, -20, 1, 0)) == pytest.approx(math.degrees(math.atan(15 / 80)) / 20)
