"""The settings of a fit."""

from typing import Annotated

from pydantic import BeforeValidator, Field, field_validator

from striate.protocols.settings import Settings
from striate.protocols.study import Method, Shrink

Several = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class InputOptions(Settings):
    """Which runs, events and confounds to take."""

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
    confounds: Several | None = None
    """Column names or globs, or `none`. None takes motion and unsteady volumes, if there is a file."""
    smooth_mm: float | None = Field(None, ge=0, le=30)
    """The full width at half maximum of a Gaussian that smooths volumes within the mask."""

    @field_validator("confounds")
    @classmethod
    def _none_stands_alone(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if names is None or (names and "none" not in map(str.lower, names)):
            return names
        if len(names) > 1:
            raise ValueError(f"{', '.join(names)} contradict each other. Give none, or columns.")
        return ("none",)


class GlmOptions(InputOptions):
    method: Method = "bayes"
    shrink: Shrink = "auto"
    """For `bayes`. Auto shrinks unless the order of trials follows a rule."""
    denoise: bool = True
    """For `bayes` and `glmdenoise`: whether to remove the noise pool's components."""
    contrasts: Several = ()
    """Each like `faces - houses` or `animate = (cat + dog) / 2 - chair`."""
