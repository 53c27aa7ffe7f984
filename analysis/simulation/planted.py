"""The settings of a simulation."""

from pydantic import Field

from striate.protocols.settings import Settings


class Planted(Settings):
    """The sizes of what is planted. Signals are in percent signal change."""

    response_psc: float = Field(3.0, ge=0, le=20)
    """A typical voxel's response to full contrast over its whole receptive field."""
    context_psc: float = Field(0.25, ge=0, le=20)
    """The SD of the scene-specific pattern under the occluder, which has no mean."""
    spill: float = Field(0.0, ge=0, le=1)
    """The typical share of the response around a voxel's field that spills into it in occlusion runs."""
    texture_psc: float = Field(0.5, ge=0, le=20)
    """The SD of the pattern that a photograph shares with its synths."""
    arrangement_psc: float = Field(0.6, ge=0, le=20)
    """The SD of the pattern that arrangement-selective areas add for the photograph alone."""
    selectivity_psc: float = Field(1.5, ge=0, le=20)
    """What a face or place region adds for its own category."""
    exponent: float = Field(1.0, gt=0, le=1)
    """The power of the share of a receptive field that the bar covers. Under 1, it compresses."""
    noise_psc: float = Field(1.0, gt=0, le=20)
    """The SD of a typical voxel's own noise."""
    lag_s: float = Field(0.0, ge=-30, le=30)
    """How long after its logged onset each trial really began."""
    seed: int = Field(0, ge=0, lt=2**63)
