"""A schedule is pure data: trials of timed phases on parallel tracks, and the pictures they show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from striate.protocols.geometry import Box

STIMULUS_TRACK = "stimulus"
TASK_TRACK = "task"


@dataclass(frozen=True)
class Photo:
    """An image from the stimuli folder in greyscale, perhaps tinted red, then partly covered in white."""

    file: str
    box: Box
    occluder: Box | None = None
    red: bool = False


@dataclass(frozen=True)
class Checks:
    """A checkerboard that fills `boxes`, with a corner of a check at their top left."""

    boxes: tuple[Box, ...]
    check_deg: float
    inverted: bool = False

    @property
    def box(self) -> Box:
        return Box.around(self.boxes)


Picture = Photo | Checks


class Scene(NamedTuple):
    """The pictures on the screen, by name. A layer left empty shows what the tracks before it put there."""

    stimulus: tuple[str, ...] = ()
    fixation: tuple[str, ...] = ()


@dataclass(frozen=True)
class Phase:
    """A stretch of a trial."""

    duration_s: float
    frames: tuple[Scene, ...] = (Scene(),)
    frame_s: tuple[float, ...] = ()
    """How long each of `frames` stays before the next; they repeat. Empty for a steady phase."""
    response: Literal["ignore", "accept", "end"] = "ignore"
    """Whether a press answers the trial. With "end" it also skips the phases that wait for one."""
    gaze: Literal["free", "mark", "acquire", "hold"] = "free"
    """A break marks the trial ("mark") or aborts it ("hold"). "acquire" ends on steady fixation, and
    aborts the trial if `duration_s` passes first."""
    if_correct: Scene | None = None
    """Feedback: shown in place of `frames` after a right answer."""


@dataclass(frozen=True)
class Trial:
    trial_type: str
    phases: tuple[Phase, ...]
    onset_s: float | None = None
    """Time from the start of the run; None follows the trial before."""
    correct: tuple[int, ...] | None = None
    """The buttons that are right, from 1; None accepts any."""
    columns: Mapping[str, str | int] = field(default_factory=dict)
    """Further columns of the events file."""

    @property
    def duration_s(self) -> float:
        return sum(phase.duration_s for phase in self.phases)


@dataclass(frozen=True)
class Retries:
    """What follows a trial that the gaze gate aborts."""

    pause_s: float = 0.5
    max_attempts: int = 5
    """A trial that fails this often is given up, so that a block always ends."""
    recalibrate_after: int = 3
    """Failures in a row that call for a recalibration."""


@dataclass(frozen=True)
class Schedule:
    tracks: Mapping[str, tuple[Trial, ...]]
    pictures: Mapping[str, Picture]
    rest: Scene
    """What is shown where no track shows anything."""
    duration_s: float | None
    """None is self-paced: the run ends with the last trial of the first track."""
    retries: Retries = Retries()
    class_sets: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Trial types that are decoded against each other, the main question first."""
    never_adjacent: tuple[tuple[str, str], ...] = ()
    """Trial types that do not follow each other within a sequence."""
