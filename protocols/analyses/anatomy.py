"""The settings of the anatomy."""

from striate.protocols.settings import Settings


class AnatomySettings(Settings):
    pass
