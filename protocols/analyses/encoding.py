"""The settings of encoding models."""

from striate.protocols.settings import Settings


class EncodingSettings(Settings):
    pass
