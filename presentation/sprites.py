"""A schedule's pictures as 8-bit images at exactly their size on the screen."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from striate.localizers.mapping import aperture, white_checks
from striate.protocols.errors import StriateError
from striate.protocols.geometry import pixel_edges, to_deg
from striate.protocols.images import read_grey
from striate.protocols.plan import Plan
from striate.protocols.rig import Screen
from striate.protocols.schedule import Checks, Photo


class Sprite(NamedTuple):
    image: Image.Image
    left_px: int
    top_px: int


def render_sprites(plan: Plan, stimuli: Path) -> dict[str, Sprite]:
    """Read and check every image, and draw every pattern, before anyone waits for them."""
    screen, sprites = plan.rig.screen, {}
    greys: dict[tuple[str, int, int], Image.Image] = {}
    for name, picture in plan.schedule.pictures.items():
        left, top, right, bottom = edges = pixel_edges(screen, picture.box)
        size_px = (right - left, bottom - top)
        if min(size_px) < 2:
            raise StriateError(
                f"On this rig {name} is only {size_px[0]} x {size_px[1]} pixels. Make it larger."
            )
        if isinstance(picture, Checks):
            image = _checks(picture, screen, edges)
        else:
            if (key := (picture.file, *size_px)) not in greys:
                greys[key] = read_grey(stimuli / picture.file, size_px, plan.protocol.background)
            image = _photo(picture, greys[key], screen, left, top)
        sprites[name] = Sprite(image, left, top)
    return sprites


def _photo(photo: Photo, grey: Image.Image, screen: Screen, left: int, top: int) -> Image.Image:
    red, others = (
        (grey.point(lambda v: 90 + v * 165 // 255), grey.point(lambda v: v * 2 // 5))
        if photo.red
        else (grey, grey)
    )
    image = Image.merge("RGB", (red, others, others))
    if photo.occluder:
        x0, y0, x1, y1 = pixel_edges(screen, photo.occluder)
        image.paste("white", (x0 - left, y0 - top, x1 - left, y1 - top))
    return image


def _checks(checks: Checks, screen: Screen, edges: tuple[int, int, int, int]) -> Image.Image:
    left, top, right, bottom = edges
    x_deg, y_deg = to_deg(screen, np.arange(left, right)[None] + 0.5, np.arange(top, bottom)[:, None] + 0.5)
    white, inside = white_checks(checks, x_deg, y_deg), aperture(checks.boxes, x_deg, y_deg)
    return Image.fromarray(np.dstack([white, white, white, inside]).astype(np.uint8) * 255)
