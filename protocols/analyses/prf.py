"""The settings of receptive-field fits."""

from typing import Literal

from pydantic import Field

from striate.protocols.settings import Settings


class PrfSettings(Settings):
    model: Literal["gaussian", "compressive"] = "gaussian"
    """The receptive field: "gaussian", or "compressive", which raises its response to a fitted power."""
    hrf: Literal["fitted", "delay", "canonical"] = "fitted"
    """What of the HRF is fitted: its delay and width ("fitted"), its "delay", or nothing ("canonical")."""
    min_r2: float | None = Field(None, ge=0, lt=1, examples=[0.2])
    """What a field must reach to be drawn. Left out: 0.05 on held-out runs, or 0.3 with one run."""
