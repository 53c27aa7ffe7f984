"""The settings of the analysis of gaze."""

from striate.protocols.settings import Settings


class GazeSettings(Settings):
    pass
