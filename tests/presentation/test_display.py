"""Telling a screen that keeps the rig's refresh rate from one that does not."""

import math

import pytest

from striate.presentation.clock import VirtualClock
from striate.presentation.display import Display
from striate.protocols.schedule import Scene


class Monitor(Display):
    """Expected at 60 Hz. With vsync a flip waits for the refresh; without, it just takes that long."""

    def __init__(self, hz, vsync):
        super().__init__(VirtualClock(), 1 / 60)
        self.hz, self.vsync = hz, vsync

    def show(self, scene):
        frames = self._clock.now() * self.hz + 1
        self._clock.sleep_until((math.floor(frames + 1e-6) if self.vsync else frames) / self.hz)
        return self._clock.now()


def test_a_screen_near_the_rigs_rate_times_the_frames_at_its_own():
    monitor = Monitor(59.94, vsync=True)
    assert monitor.lock_to_refresh(Scene()) == pytest.approx(59.94)
    assert not monitor.paced
    assert monitor.frame_s == pytest.approx(1 / 59.94)


@pytest.mark.parametrize(
    ("hz", "vsync"), [(75, True), (120, True), (30, True), (500, False), (60, False), (68.6, False)]
)
def test_another_rate_or_no_vsync_is_noticed(hz, vsync):
    monitor = Monitor(hz, vsync)
    monitor.lock_to_refresh(Scene())
    assert monitor.paced
    assert monitor.frame_s == 1 / 60
