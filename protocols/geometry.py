"""Exact visual angle on a flat screen that faces the eye at fixation.

Degrees are measured from fixation, right and up positive. On each axis a point at angle `a` lies
`distance * tan(a)` from the centre, so a box in degrees is a rectangle on the screen. Pixels are
measured from the top left corner, y down, as in images and on the EyeLink.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from striate.protocols.rig import Screen

Floats = NDArray[np.float64]


class Box(NamedTuple):
    """A rectangle, by its edges in degrees."""

    left: float
    bottom: float
    right: float
    top: float

    @classmethod
    def centred(cls, width_deg: float, height_deg: float, at: tuple[float, float] = (0.0, 0.0)) -> "Box":
        x, y = at
        return cls(x - width_deg / 2, y - height_deg / 2, x + width_deg / 2, y + height_deg / 2)

    @classmethod
    def square(cls, size_deg: float, at: tuple[float, float] = (0.0, 0.0)) -> "Box":
        return cls.centred(size_deg, size_deg, at)

    @classmethod
    def around(cls, boxes: "tuple[Box, ...]") -> "Box":
        lefts, bottoms, rights, tops = zip(*boxes, strict=True)
        return cls(min(lefts), min(bottoms), max(rights), max(tops))

    def overlaps(self, other: "Box") -> bool:
        width = min(self.right, other.right) - max(self.left, other.left)
        return min(width, min(self.top, other.top) - max(self.bottom, other.bottom)) > 1e-9

    def contains(self, x_deg: Floats, y_deg: Floats) -> NDArray[np.bool_]:
        return (self.left <= x_deg) & (x_deg < self.right) & (self.bottom < y_deg) & (y_deg <= self.top)


def _distance_px(screen: Screen, axis: int) -> float:
    return screen.distance_cm * screen.size_px[axis] / screen.size_cm[axis]


def to_px(screen: Screen, x_deg: float, y_deg: float) -> tuple[float, float]:
    """The pixel position of a point in the visual field."""
    return (
        screen.size_px[0] / 2 + _distance_px(screen, 0) * math.tan(math.radians(x_deg)),
        screen.size_px[1] / 2 - _distance_px(screen, 1) * math.tan(math.radians(y_deg)),
    )


def to_deg(screen: Screen, x_px: Floats, y_px: Floats) -> tuple[Floats, Floats]:
    """The inverse of `to_px`, on arrays."""
    return (
        np.degrees(np.arctan((x_px - screen.size_px[0] / 2) / _distance_px(screen, 0))),
        np.degrees(np.arctan((screen.size_px[1] / 2 - y_px) / _distance_px(screen, 1))),
    )


def pixel_edges(screen: Screen, box: Box) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the pixels whose centres lie in `box`."""
    left, top = to_px(screen, box.left, box.top)
    right, bottom = to_px(screen, box.right, box.bottom)
    return round(left), round(top), round(right), round(bottom)


def visible_box(screen: Screen) -> Box:
    """What the participant can see of the screen."""
    width_deg, height_deg = (
        2 * math.degrees(math.atan(min(whole, seen) / 2 / screen.distance_cm))
        for whole, seen in zip(screen.size_cm, screen.visible_cm or screen.size_cm, strict=True)
    )
    return Box.centred(width_deg, height_deg)


def text_box(screen: Screen) -> Box:
    """Where words for the participant go: above fixation, and near enough to be read."""
    seen = visible_box(screen)
    right, top = min(0.9 * seen.right, 12.0), min(0.9 * seen.top, 9.0)
    return Box(-right, 0.15 * top, right, top)


def photodiode_box(screen: Screen) -> Box:
    (width, height), side, corner = screen.size_px, screen.photodiode_px, screen.photodiode or ""
    left, top = (width - side) * ("right" in corner), (height - side) * ("bottom" in corner)
    x_deg, y_deg = to_deg(screen, np.array([left, left + side], float), np.array([top + side, top], float))
    return Box(*(float(edge) for edge in (x_deg[0], y_deg[0], x_deg[1], y_deg[1])))


def scale_to_fit(screen: Screen, box: Box) -> float:
    """The factor by which `box` can grow about fixation and still be seen whole; under 1, it must shrink."""
    seen = visible_box(screen)
    return min(seen.right / max(-box.left, box.right), seen.top / max(-box.bottom, box.top))
