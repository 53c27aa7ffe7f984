"""What can be put on the screen, described in degrees. Presentation turns each into pixels."""

import math
from dataclasses import dataclass

from striate.protocols.geometry import Box

Colour = tuple[int, int, int]
WHITE: Colour = (255, 255, 255)


@dataclass(frozen=True)
class Photo:
    """An image from the stimuli folder, perhaps tinted red, then partly covered in white."""

    file: str
    box: Box
    occluder: Box | None = None
    red: bool = False
    colour: bool = False
    round: bool = False
    """Seen through the largest circle that fits the box."""


@dataclass(frozen=True)
class Checks:
    """A checkerboard that fills `boxes`, with a corner of a check at their top left."""

    boxes: tuple[Box, ...]
    check_deg: float
    inverted: bool = False
    colour: Colour = WHITE

    @property
    def box(self) -> Box:
        return Box.around(self.boxes)


@dataclass(frozen=True)
class Cross:
    """On a disc of the background's grey."""

    box: Box
    colour: Colour


@dataclass(frozen=True)
class Words:
    """Text, wrapped and scaled to fit."""

    text: str
    box: Box


@dataclass(frozen=True)
class Bar:
    """The part of a circle within `width_deg` / 2 of a line, filled with rows of checks that slide along it.

    The line lies `offset_deg` from fixation, towards `direction_deg` (0 is right, 90 is up).
    """

    direction_deg: float
    offset_deg: float
    width_deg: float
    radius_deg: float
    check_deg: float = 1.0
    speed_deg_s: float = 0.0

    @property
    def axis(self) -> tuple[float, float]:
        return math.cos(math.radians(self.direction_deg)), math.sin(math.radians(self.direction_deg))

    @property
    def box(self) -> Box:
        nearest_deg = max(abs(self.offset_deg) - self.width_deg / 2, 0)
        half_deg, (x, y) = math.sqrt(self.radius_deg**2 - nearest_deg**2), self.axis
        reach_x = abs(x) * self.width_deg / 2 + abs(y) * half_deg
        reach_y = abs(y) * self.width_deg / 2 + abs(x) * half_deg
        x, y = x * self.offset_deg, y * self.offset_deg
        edges = (x - reach_x, y - reach_y, x + reach_x, y + reach_y)
        return Box(*(min(max(edge, -self.radius_deg), self.radius_deg) for edge in edges))


Picture = Photo | Checks | Cross | Words | Bar
