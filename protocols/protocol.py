"""The settings that all protocols share. Each design adds its own; the built-in files hold the numbers."""

import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from striate.protocols.settings import Settings

BUILTIN = Path(__file__).parent / "builtin"
MAX_RUN_S = 4 * 3600
Seconds = Annotated[float, Field(ge=0.01, le=3600)]
Pause = Annotated[float, Field(ge=0, le=3600)]
Degrees = Annotated[float, Field(gt=0, le=160)]
Offset = Annotated[float, Field(ge=-80, le=80)]
TaskKind = Literal["none", "staircase", "colour-change", "red-frame", "one-back", "two-back", "oddball"]


class Fixation(Settings):
    shape: Literal["checks", "cross"] = "checks"
    """A small checkerboard, or a cross on a disc of the background's grey."""
    size_deg: Degrees = 0.4
    """Width of the mark."""
    radius_deg: float = Field(1.5, gt=0, le=45)
    """Gaze further than this from fixation is away."""
    grace_s: Seconds = 0.15
    """Gaze that stays away this long is a fixation break."""
    blink_s: Seconds | None = None
    """Time without fixation, blinks included, that is also a break. Unset, a blink never is."""
    steady_s: Seconds = 0.3
    """Unbroken fixation that counts as steady."""
    hold_start_s: Pause = 10.0
    """Wait up to this long for steady fixation before asking the operator to start the scanner."""


class Task(Settings):
    kind: TaskKind | None = None
    """What the participant does. Each design allows some kinds; unset, it has the first of them."""
    per_block: float = Field(1.0, ge=0, le=10)
    """Mean number of targets in a block, or in a trial of an event design. Trial types share them evenly."""
    every_s: Seconds = 12.0
    """Mean time between colour changes, outside the occlusion designs."""
    change_s: Seconds = 0.3
    """How long a colour change lasts."""
    response_s: Seconds = 1.5
    """A press until this long after a target's onset is a hit."""


class Stairs(Settings):
    start: float = Field(0.5, gt=0, le=1)
    """How much darker one interval is, as a share, in a participant's first run. Later runs go on from the
    last."""
    step: float = Field(0.05, ge=0.005, le=0.5)
    """The change in that share, and its least value."""
    n_down: int = Field(2, ge=1, le=10)
    """Right answers in a row that make it harder. One wrong answer makes it easier."""
    interval_s: Seconds = 0.4
    """Length of each interval."""
    gap_s: Seconds = 0.8
    """Time before, between and after the intervals."""
    response_s: Seconds = 1.0
    """Further time to answer, with a yellow mark."""


class Protocol(Settings):
    """One experiment, with every setting resolved."""

    serial: ClassVar[bool] = False
    """Whether a participant's runs form one series, numbered across visits."""

    name: str = Field(pattern=r"[A-Za-z0-9]")
    """The file's name. Its letters and digits are the BIDS task label."""
    design: str
    """Which builder turns these settings into a schedule."""
    n_runs: int = Field(4, ge=1, le=100)
    """Runs in a visit, unless the visit's list gives another number."""
    practice: bool = False
    """Practice runs are logged and reported, but never analysed."""
    background: int = Field(128, ge=0, le=255)
    """Grey level of the screen."""
    instructions: str = Field("", max_length=600)
    """Shown above fixation until the run starts or a button is pressed."""
    alarm_after_misses: int = Field(5, ge=1, le=1000)
    """The operator is told when this many targets or trials in a row go unanswered."""
    fixation: Fixation = Fixation()

    @property
    def task_label(self) -> str:
        return task_label(self.name)

    def for_practice(self) -> Self:
        """The version to practise with. It has its own name, so it uses up none of the real runs."""
        return self.model_copy(update={"name": f"{self.name}-practice", "practice": True})


class Scanned(Protocol):
    """An experiment that is locked to the scanner."""

    tasks: ClassVar[tuple[TaskKind, ...]] = ("staircase", "colour-change", "none")

    tr_s: float = Field(1.0, ge=0.01, le=30)
    """The scanner's repetition time."""
    practice_s: Seconds = 60.0
    """How much of a run --practice shows."""
    task: Task = Task()
    staircase: Stairs = Stairs()

    @property
    def task_kind(self) -> TaskKind:
        return self.task.kind or self.tasks[0]

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if self.task_kind not in self.tasks:
            raise ValueError(f"task.kind is {self.task_kind!r}, but this design has {', '.join(self.tasks)}.")
        if self.task_kind == "colour-change" and self.task.response_s <= self.task.change_s:
            raise ValueError(f"task.response_s must be longer than task.change_s ({self.task.change_s:g} s).")
        return self


def task_label(name: str) -> str:
    """The BIDS task label of a protocol name: `occlusion-block` gives `occlusionblock`."""
    return re.sub(r"[^A-Za-z0-9]", "", name)
