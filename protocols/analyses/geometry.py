"""The settings of the analysis of geometry."""

from striate.protocols.settings import Settings


class GeometrySettings(Settings):
    pass
