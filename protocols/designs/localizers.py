"""The settings of the localizers. Their builders are in `striate.localizers`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from striate.protocols.protocol import Degrees, Pause, Scanned, Seconds
from striate.protocols.schedule import BLANK, BREAK
from striate.protocols.settings import Settings
from striate.protocols.stimuli import InStimuli

Name = Annotated[str, Field(pattern=r"^[^\W_][\w -]{0,59}$")]
"""Letters, digits, spaces, hyphens and underscores, so that it can name a file and fill a cell."""


def check_names(table: str, names: list[str]) -> None:
    if taken := {BLANK, BREAK} & {name.lower() for name in names}:
        raise ValueError(f"{table} has {taken.pop()!r}, which is striate's own trial type. Rename it.")


class BarSettings(Settings):
    width_deg: Degrees
    """Width of the bar."""
    radius_deg: Degrees | None = None
    """Of the circle in which it moves. Unset, the largest that the rig shows."""
    check_deg: Degrees
    """Side of one check."""
    speed_deg_s: float = Field(ge=0, le=100)
    """How fast the checks slide along the bar. Neighbouring rows go opposite ways."""


class Sweeps(Settings):
    directions_deg: tuple[Annotated[float, Field(ge=0, lt=360)], ...] = Field(min_length=1, max_length=64)
    """One sweep in each, in random order; 0 moves right and 90 up."""
    sweep_s: Seconds
    """Length of a sweep."""
    n_steps: int = Field(ge=2, le=200)
    """Places of the bar in a sweep."""
    n_blanks: int = Field(ge=0, le=65)
    """One comes first, one last and the rest between sweeps, never together."""
    blank_s: Seconds
    """Length of a blank."""

    @model_validator(mode="after")
    def _check_blanks(self) -> Self:
        if self.n_blanks > len(self.directions_deg) + 1:
            raise ValueError(f"there is room for {len(self.directions_deg) + 1} blanks. Lower n_blanks.")
        return self


class Retinotopy(Scanned):
    bar: BarSettings
    sweeps: Sweeps


class FlocImages(Settings):
    folder: InStimuli
    """In stimuli/. It holds a folder for each subcategory, or for each category. If it is absent, a rehearsal
    shows generated stand-ins and a real run is refused."""
    size_deg: Degrees
    """Side of an image."""
    colour: bool = False
    """Keep the images' colours."""
    subcategories: Literal["by-block", "by-run"] = "by-block"
    """Whether a category's subcategories take turns from block to block, or from run to run."""
    oddballs: Name = "scrambled"
    """The folder from which the oddball task takes its targets."""


class FlocBlocks(Settings):
    n_blocks: int = Field(ge=3, le=1000)
    """Blanks included. The first and the last are blank."""
    n_extra_blanks: int = Field(0, ge=0, le=100)
    """Of those, blanks beyond an even share with the categories."""
    n_images: int = Field(ge=1, le=100)
    """Images in a block."""
    on_s: Seconds
    """How long each image stays."""
    off_s: Pause
    """The gap after it."""


class Floc(Scanned):
    tasks = ("one-back", "two-back", "oddball", "staircase", "colour-change", "none")

    images: FlocImages
    categories: dict[Name, tuple[Name, ...]] = Field(max_length=30)
    """Each category's subcategories. An empty list leaves the category out."""
    blocks: FlocBlocks

    @property
    def shown(self) -> dict[str, tuple[str, ...]]:
        return {name: parts for name, parts in self.categories.items() if parts}

    @model_validator(mode="after")
    def _check_blocks(self) -> Self:
        check_names("categories", list(self.shown))
        if not self.shown:
            raise ValueError("categories has none to show.")
        if self.blocks.n_blocks < (least := len(self.shown) + max(self.blocks.n_extra_blanks + 1, 2)):
            raise ValueError(f"blocks.n_blocks leaves a category out. Use at least {least}.")
        if self.task_kind == "one-back" and not self.blocks.off_s:
            raise ValueError("a repeat cannot be seen without a gap. Set blocks.off_s.")
        if self.task_kind == "oddball" and any(self.images.oddballs in own for own in self.shown.values()):
            raise ValueError(f"the oddball task cannot have blocks of {self.images.oddballs} images too.")
        return self
