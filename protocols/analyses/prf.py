"""The settings of receptive-field fits."""

from striate.protocols.settings import Settings


class PrfSettings(Settings):
    pass
