"""The settings of regions."""

from striate.protocols.settings import Settings


class RegionSettings(Settings):
    pass
