"""A rehearsal in real time without a window, which prints each flip the moment that it happens."""

import json

from striate.cli.main import main
from striate.presentation import devices
from striate.presentation.clock import RealClock


class Announced(devices.HeadlessDisplay):
    def show(self, scene):
        flip_s = super().show(scene)
        print("\nflip", json.dumps([flip_s, scene.stimulus]) + "\n", end="")
        return flip_s


if __name__ == "__main__":
    devices.VirtualClock, devices.HeadlessDisplay = RealClock, Announced
    main()
