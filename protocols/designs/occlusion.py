"""The settings and pictures of the occlusion experiments, after Smith and Muckli (2010)."""

import hashlib
from pathlib import Path, PurePosixPath
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from striate.protocols.geometry import Box
from striate.protocols.images import file_hash
from striate.protocols.pictures import Photo
from striate.protocols.protocol import Degrees, Pause, Scanned, Seconds
from striate.protocols.settings import Settings
from striate.protocols.stimuli import InStimuli, is_plain

Version = Literal["occluded", "full"]
NORMALIZED = "normalized"


class Layout(Settings):
    size_deg: tuple[Degrees, Degrees]
    """Width and height of a scene. An image of another shape is cropped about its centre."""
    occluder_from_deg: tuple[Degrees, Degrees]
    """The occluder's corner, right of and down from fixation."""

    @property
    def occluder(self) -> Box:
        """The hidden part of the lower-right quadrant."""
        right, down = self.occluder_from_deg
        return Box.centred(*self.size_deg)._replace(left=right, top=-down)

    @model_validator(mode="after")
    def _check_occluder(self) -> Self:
        for from_deg, size_deg in zip(self.occluder_from_deg, self.size_deg, strict=True):
            if from_deg >= size_deg / 2:
                raise ValueError(f"occluder_from_deg must be inside the scene (under {size_deg / 2:g}).")
        return self


class Scenes(Layout):
    files: tuple[InStimuli, ...] = Field(min_length=2, max_length=12)
    """Images in the study's stimuli folder. Each file's name, less its suffix, names the scene."""
    versions: tuple[Version, Version] = ("occluded", "full")
    """The two showings of each scene in a sequence."""
    normalize: bool = False
    """Give each whole scene the scenes' mean amplitude spectrum before it is occluded."""
    on_s: Seconds
    """How long each flash lasts."""
    off_s: Seconds
    """The gap between flashes."""

    @property
    def names(self) -> list[str]:
        return [PurePosixPath(file).stem for file in self.files]

    @field_validator("files")
    @classmethod
    def _check_files(cls, files: tuple[str, ...]) -> tuple[str, ...]:
        names = [PurePosixPath(file).stem for file in files]
        for file, name in zip(files, names, strict=True):
            if not (is_plain(file) and is_plain(name)):
                raise ValueError(f"{file!r} must be printable and start with a letter or digit. Rename it.")
            if names.count(name) > 1:
                raise ValueError(f"two scenes are named {name!r}. Rename one.")
        return files

    def shown_files(self, stimuli: Path) -> list[str]:
        """Normalized scenes lie in a folder named for their sources, so that they cannot be out of date."""
        if not self.normalize:
            return list(self.files)
        sources = [file_hash(path) for file in self.files if (path := stimuli / file).is_file()]
        key = hashlib.sha256(repr((sources, self.size_deg)).encode()).hexdigest()[:12]
        return [f"{NORMALIZED}/{key}/{name}_{NORMALIZED}.png" for name in self.names]

    def photos(self, stimuli: Path) -> dict[str, Photo]:
        """The picture of each trial type, whether or not `versions` has it."""
        files, box = self.shown_files(stimuli), Box.centred(*self.size_deg)
        return {
            f"{name}_{version}": Photo(file, box, occluder)
            for version, occluder in (("occluded", self.occluder), ("full", None))
            for name, file in zip(self.names, files, strict=True)
        }


class Blocks(Settings):
    n_sequences: int = Field(ge=1, le=100)
    """Sequences in a run. Each shows every trial type once."""
    block_s: Seconds
    """Length of a block."""
    rest_s: Seconds
    """Fixation at each end of a sequence, and around mapping blocks."""


class Checkerboards(Settings):
    flicker_hz: float = Field(gt=0, le=60)
    """Full cycles a second; there are two reversals in each."""
    check_deg: Degrees
    """Side of one check."""
    surround_width_deg: Degrees
    """Width of the L along the occluder's inner edges."""
    target_from_deg: tuple[Degrees, Degrees]
    """The target's corner, right of and down from fixation."""
    target_size_deg: tuple[Degrees, Degrees]
    """The target's width and height."""

    def check_within(self, layout: Layout) -> None:
        for axis, size_deg in enumerate(layout.size_deg):
            inner = layout.occluder_from_deg[axis] + self.surround_width_deg
            room = size_deg / 2 - self.target_from_deg[axis]
            if self.target_from_deg[axis] < inner - 1e-6:
                raise ValueError(f"mapping.target_from_deg overlaps the surround. Use at least {inner:g}.")
            if self.target_size_deg[axis] > room + 1e-6:
                raise ValueError(
                    f"mapping.target_size_deg has {self.target_size_deg[axis]:g}, which reaches past "
                    f"the occluder. Use at most {room:g}."
                )


class Mapping(Checkerboards):
    n_sequences: int = Field(ge=0, le=100)
    """Target and surround sequences in a run; 0 turns mapping off."""


class Events(Settings):
    n_each: int = Field(ge=2, le=200)
    """Trials of each type."""
    n_flashes: int = Field(ge=1, le=100)
    """Flashes in a trial."""
    trial_s: Seconds
    """From one trial's onset to the next."""
    rest_s: Pause
    """Fixation at each end of the run."""


class OcclusionBlock(Scanned):
    tasks = ("red-frame", "colour-change", "staircase", "none")

    scenes: Scenes
    blocks: Blocks
    mapping: Mapping

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        cycle_s = self.scenes.on_s + self.scenes.off_s
        n_flashes = self.blocks.block_s / cycle_s
        if abs(n_flashes - round(n_flashes)) > 1e-6:
            raise ValueError(
                f"blocks.block_s is {self.blocks.block_s:g}, not a whole number of {cycle_s:g} s flashes. "
                f"Use {max(1, round(n_flashes)) * cycle_s:g}."
            )
        if self.task_kind == "red-frame" and self.task.response_s <= self.scenes.on_s:
            raise ValueError(f"task.response_s must be longer than a flash ({self.scenes.on_s:g} s).")
        if self.mapping.n_sequences:
            self.mapping.check_within(self.scenes)
        return self


class OcclusionEvent(Scanned):
    tasks = ("one-back", "colour-change", "staircase", "none")

    scenes: Scenes
    trials: Events

    @property
    def flashing_s(self) -> float:
        return round(self.trials.n_flashes * (self.scenes.on_s + self.scenes.off_s), 9)

    @model_validator(mode="after")
    def _check_timing(self) -> Self:
        if self.flashing_s > self.trials.trial_s:
            raise ValueError(f"trials.trial_s must hold the flashes. Use at least {self.flashing_s:g}.")
        return self


class OcclusionMapping(Scanned):
    tasks = ("colour-change", "staircase", "none")

    scenes: Layout
    blocks: Blocks
    mapping: Checkerboards

    @model_validator(mode="after")
    def _check_layout(self) -> Self:
        self.mapping.check_within(self.scenes)
        return self
