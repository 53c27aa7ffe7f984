"""The settings of decoding curves and their tests."""

from striate.protocols.settings import Settings


class DecodingSettings(Settings):
    pass
