"""The settings of a fit."""

from typing import Literal

from pydantic import Field

from striate.protocols.settings import Settings


class GlmOptions(Settings):
    method: Literal["ols"] = "ols"
    duration_s: float | None = Field(None, ge=0, le=3600)
    """Replaces every trial's duration."""
    latency_s: float | None = Field(None, ge=-30, le=30)
    """Added to every onset. None estimates it."""
    condition_column: str = "trial_type"
    baseline: tuple[str, ...] = ("rest", "baseline", "fixation", "fix", "blank", "null", "iti")
    """Trial types, in any case, that are left unmodelled: fitting the gaps too would leave no baseline."""
    skip: tuple[str, ...] = ()
    """Runs to leave out, by name or by entities such as `run-03`."""
