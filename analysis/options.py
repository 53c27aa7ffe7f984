"""The settings of a fit."""

from typing import Literal

from pydantic import Field, field_validator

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
    space: str | None = None
    """Which version of the images to fit, such as `T1w`, `MNI152NLin6Asym_res-2` or `fsLR_cifti`."""
    confounds: tuple[str, ...] | None = None
    """Column names or globs, or `none`. None takes motion and unsteady volumes, if there is a file."""
    smooth_mm: float | None = Field(None, ge=0, le=30)
    """The full width at half maximum of a Gaussian that smooths volumes within the mask."""

    @field_validator("confounds", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("confounds")
    @classmethod
    def _none_stands_alone(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names is None or (names and "none" not in map(str.lower, names)):
            return names
        if len(names) > 1:
            raise ValueError(f"{', '.join(names)} contradict each other. Give none, or columns.")
        return ("none",)
