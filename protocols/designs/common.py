"""What every builder is given, and the parts from which it puts a schedule together."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from striate.protocols.errors import StriateError
from striate.protocols.geometry import Box
from striate.protocols.ordering import seeded
from striate.protocols.pictures import WHITE, Checks, Colour, Cross, Picture
from striate.protocols.protocol import MAX_RUN_S, Fixation, Protocol
from striate.protocols.rig import Screen
from striate.protocols.schedule import BLANK, Phase, Scene, Trial

REST = Scene(fixation=("fixation",))
RIGHT, WRONG = Scene(fixation=("fixation_green",)), Scene(fixation=("fixation_red",))
_GREEN: Colour = (0, 204, 0)
_RED: Colour = (230, 0, 0)


@dataclass(frozen=True)
class Occasion:
    """Everything besides the protocol that a run's schedule depends on."""

    seed: int
    sub: str
    ses: str | None
    run: int
    stimuli: Path
    screen: Screen
    left_over: tuple[int, ...] = ()
    """Trials of a self-paced series that the block before did not finish."""

    def series_rng(self, protocol: Protocol, *keys: object) -> np.random.Generator:
        """The same for all of a visit's runs or, if the protocol is a series, for all of a participant's."""
        return seeded(self.seed, self.sub, None if protocol.serial else self.ses, protocol.name, *keys)

    def rng(self, protocol: Protocol) -> np.random.Generator:
        return self.series_rng(protocol, "run", self.run)


def mark(fixation: Fixation, colour: Colour = WHITE) -> Picture:
    box = Box.centred(fixation.size_deg, fixation.size_deg)
    if fixation.shape == "cross":
        return Cross(box, colour)
    return Checks((box,), fixation.size_deg / 2, colour=colour)


def marks(fixation: Fixation, colour: Colour = WHITE) -> dict[str, Picture]:
    """The pictures of `REST`, `RIGHT` and `WRONG`."""
    colours = {REST: colour, RIGHT: _GREEN, WRONG: _RED}
    return {scene.fixation[0]: mark(fixation, own) for scene, own in colours.items()}


def flashes(pictures: Sequence[tuple[str, ...]], on_s: float, off_s: float, duration_s: float) -> Phase:
    """Each of `pictures` in turn, over and over, with a gap after each unless `off_s` is 0."""
    scenes = [Scene(names) for names in pictures]
    if off_s:
        frames = tuple(frame for scene in scenes for frame in (scene, Scene()))
        return Phase(duration_s, frames, (on_s, off_s) * len(scenes), gaze="mark")
    return Phase(duration_s, tuple(scenes), (on_s,) * len(scenes) * (len(scenes) > 1), gaze="mark")


def blank(duration_s: float) -> Trial:
    return Trial(BLANK, (Phase(duration_s, gaze="mark"),))


def in_slots(trials: Iterable[Trial], slot_s: float, first_s: float = 0.0) -> list[Trial]:
    return [replace(trial, onset_s=round(first_s + i * slot_s, 9)) for i, trial in enumerate(trials)]


def checked_length(protocol: Protocol, duration_s: float) -> float:
    if duration_s > MAX_RUN_S:
        raise StriateError(
            f"Protocol {protocol.name} would last {duration_s:g} s; the limit is {MAX_RUN_S} s."
        )
    return round(duration_s, 9)


def shown(pictures: Mapping[str, Picture], trials: Iterable[Trial]) -> dict[str, Picture]:
    """Those of `pictures` that `trials`, or the rest between them, show."""
    scenes = [
        scene
        for trial in trials
        for phase in trial.phases
        for scene in (*phase.frames, phase.if_correct, phase.if_wrong)
        if scene
    ]
    names = {name for scene in (REST, *scenes) for name in scene.stimulus + scene.fixation}
    return {name: picture for name, picture in pictures.items() if name in names}
