"""The striate command with the real pylink in its dummy mode, whatever address the rig names."""

import pylink

from striate.cli.main import main


class Dummy(pylink.EyeLink):
    def __init__(self, address):
        super().__init__(None)

    def doTrackerSetup(self):
        print("The set-up screen is listening.")
        super().doTrackerSetup()


if __name__ == "__main__":
    pylink.EyeLink = Dummy
    main()
