"""A schedule is pure data: trials of timed phases on parallel tracks, and the pictures they show."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from striate.protocols.pictures import Photo, Picture

STIMULUS_TRACK = "stimulus"
TASK_TRACK = "task"
BLANK = "blank"
"""The trial type of a slot that shows only fixation."""
BREAK = "break"
"""The trial type of a rest between self-paced trials. It has no row in the events."""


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
    if_wrong: Scene | None = None
    by_level: bool = False
    """Show the one of `frames` that the staircase has reached, and let the answer move the staircase."""


@dataclass(frozen=True)
class Trial:
    trial_type: str
    phases: tuple[Phase, ...]
    onset_s: float | None = None
    """Time from the start of the run; None follows the trial before."""
    correct: tuple[int, ...] | None = None
    """The buttons that are right, from 1. None accepts any, or with `n_choices` has no right answer."""
    columns: Mapping[str, str | float] = field(default_factory=dict)
    """Further columns of the events file."""
    n_choices: int | None = None
    """Only this many buttons answer it."""
    onset_phase: int = 0
    """The phase that shows the stimulus, and so has the logged onset."""

    @property
    def duration_s(self) -> float:
        return sum(phase.duration_s for phase in self.phases)


class Staircase(NamedTuple):
    """One step harder after `n_down` right answers in a row, and one easier after a wrong one."""

    differences: tuple[float, ...]
    """Of each level, the hardest first."""
    n_down: int
    level: int = 0
    n_right: int = 0

    @property
    def difference(self) -> float:
        return self.differences[self.level]

    def at(self, difference: float, n_right: int = 0) -> "Staircase":
        """On the level nearest to `difference`."""
        distances = [abs(own - difference) for own in self.differences]
        return self._replace(level=distances.index(min(distances)), n_right=n_right)

    def after(self, correct: bool) -> "Staircase":
        if correct and self.n_right + 1 < self.n_down:
            return self._replace(n_right=self.n_right + 1)
        level = max(self.level - 1, 0) if correct else min(self.level + 1, len(self.differences) - 1)
        return self._replace(level=level, n_right=0)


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
    staircase: Staircase | None = None
    """As it stands at the start."""
    pool: tuple[Photo, ...] = ()
    """The images that this or any other run of the protocol can show."""
    series: str | None = None
    """A digest of what must stay the same for a participant's runs to be balanced as a whole."""

    @property
    def trials(self) -> list[Trial]:
        return [trial for trials in self.tracks.values() for trial in trials]
