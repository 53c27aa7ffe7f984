"""What is matched in a synth, and how."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator

from striate.protocols.errors import StriateError
from striate.protocols.settings import Settings

Layer = Literal["pool1", "pool2", "pool3", "pool4", "pool5"]
PAPER_LAYERS = ("pool1", "pool2", "pool4")
PAPER_GRIDS = (1, 2, 3, 4)
RAMP_PX = 20
"""At 256 px; it grows with the image."""
MAX_GRID = 8


@dataclass(frozen=True)
class Condition:
    layer: str = "pool4"
    grid: int = 1

    @classmethod
    def parse(cls, layer: str, grid: int | str) -> Self:
        """`grid` may be written 4 or 4x4."""
        if layer not in get_args(Layer):
            raise StriateError(f"--layer is {layer!r}. Use {', '.join(get_args(Layer))}.")
        match = re.fullmatch(r"([0-9]{1,3})(?:x\1)?", str(grid).lower())
        if not match or not 1 <= int(match[1]) <= MAX_GRID:
            raise StriateError(f"--grid is {grid!r}. Use 1 to {MAX_GRID}, for that many regions a side.")
        return cls(layer, int(match[1]))

    @property
    def name(self) -> str:
        return f"{self.layer}_{self.grid}x{self.grid}"

    @property
    def layers(self) -> list[str]:
        """Conditions are cumulative: the paper's shallower layers are matched too."""
        return [*(layer for layer in PAPER_LAYERS if layer < self.layer), self.layer]


class Recipe(Settings):
    """Everything, besides the image, condition and sample, that makes one synth differ from another."""

    network: str = Field("vgg19", validate_default=True)
    size_px: int = Field(256, ge=32, le=1024, multiple_of=32)
    preset: Literal["fast", "paper"] = "fast"
    steps: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """None stops on convergence or, with the paper's preset, after 10,000."""
    seed: int = Field(0, ge=0, lt=2**63)

    @field_validator("network")
    @classmethod
    def _name_weights(cls, network: str) -> str:
        return f"{network}.tv_in1k" if re.fullmatch(r"vgg\d+", network) else network

    @property
    def ramp_px(self) -> float:
        return RAMP_PX * self.size_px / 256
