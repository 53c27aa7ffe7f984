"""The striate command with the real pylink in its dummy mode, whatever address the rig names."""

import math
import sys

import pylink

from striate.cli.main import main
from striate.presentation import eyelink


class Dummy(pylink.EyeLink):
    def __init__(self, address):
        super().__init__(None)

    def doTrackerSetup(self):
        print("The set-up screen is listening.")
        super().doTrackerSetup()


if __name__ == "__main__":
    pylink.EyeLink = Dummy
    if "--never-lost" in sys.argv:  # dummy mode sends no samples
        sys.argv.remove("--never-lost")
        eyelink._LOST_S = math.inf
    main()
