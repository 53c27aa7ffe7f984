"""Rehearsals in a real window on a virtual clock, keeping the frame buffer from the middle of each volume.

python filmed_window.py STUDY PROTOCOL[:practice]...
"""

import sys

import numpy as np

from striate.presentation import devices
from striate.presentation.clock import VirtualClock
from striate.presentation.run import run_protocol

scanners, film = [], []


class Filmed(devices.Window):
    def show(self, scene):
        if (
            scanners
            and self.next_refresh() >= scanners[-1].first_volume_s + (len(film) + 0.5) * scanners[-1].period_s
        ):
            flip = self.psychopy.flip
            self.psychopy.flip = lambda: (
                film.append(np.array(self.psychopy._getFrame(buffer="back"))[..., 0]),
                flip(),
            )
        try:
            return super().show(scene)
        finally:
            vars(self.psychopy).pop("flip", None)


class Tapped(devices.EmulatedScanner):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        scanners.append(self)


if __name__ == "__main__":
    devices.RealClock, devices.Window, devices.EmulatedScanner = VirtualClock, Filmed, Tapped
    for entry in sys.argv[2:]:
        name, _, practice = entry.partition(":")
        scanners.clear()
        film.clear()
        result = run_protocol(name, sys.argv[1], "window", emulate=True, practice=bool(practice))
        assert result.log.complete
        if film:
            np.save(result.attempt.folder / "film.npy", film)
