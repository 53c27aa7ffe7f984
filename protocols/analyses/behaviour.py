"""The settings of the analysis of behaviour."""

from striate.protocols.settings import Settings


class BehaviourSettings(Settings):
    pass
