"""The settings of the self-paced, gaze-gated tasks, after Jagadeesh and Gardner (2022)."""

from typing import Self

from pydantic import Field

from striate.protocols.designs.synths import Listed, Synths
from striate.protocols.protocol import Degrees, Offset, Pause, Protocol, Seconds
from striate.protocols.settings import Settings


class Choices(Settings):
    n_trials: int = Field(ge=1, le=2000)
    """In a block, which is one run."""
    n_practice: int = Field(ge=1, le=2000)
    """In a run with --practice."""
    break_every: int = Field(ge=0, le=2000)
    """Trials between breaks, which a button ends; 0 has none."""
    fixation_s: Seconds
    """From steady fixation to the images."""
    show_s: Seconds
    """How long the images stay, unless an answer ends them."""
    late_s: Pause = 0.0
    """Further time to answer once they have gone."""
    feedback_s: Pause
    """How long the mark turns green or red; 0 gives no feedback."""
    gap_s: Seconds
    """Between trials."""


class Gating(Settings):
    wait_s: Seconds = 5.0
    """A trial that gets no steady fixation in this time has failed."""
    pause_s: Seconds = 0.5
    """After a failed trial, which is queued again."""
    max_attempts: int = Field(5, ge=1, le=100)
    """A trial that fails this often is left for the next block."""
    recalibrate_after: int = Field(3, ge=1, le=100)
    """Failures in a row that bring a drift check. As many again bring a calibration, and as many again
    stop the block."""


class SelfPaced(Protocol):
    serial = True

    trials: Choices
    gate: Gating = Gating()

    def for_practice(self) -> Self:
        trials = self.trials.model_copy(update={"n_trials": self.trials.n_practice})
        return super().for_practice().model_copy(update={"trials": trials})


class Ring(Settings):
    eccentricity_deg: Degrees
    """Of each image's centre."""
    angles_deg: tuple[float, float, float]
    """Of the images that buttons 1, 2 and 3 pick; 0 is right and 90 is up."""


class Pairs(Settings):
    centre_deg: tuple[Offset, Offset]
    """Of the upper right image; the others mirror it. Button 1 picks the left pair and 2 the right."""


class Oddity(SelfPaced):
    images: Synths
    places: Ring


class CategoryOddity(SelfPaced):
    images: Listed
    places: Ring


class Dissimilarity(SelfPaced):
    images: Synths
    places: Pairs
