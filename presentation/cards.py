"""Test cards for setting up a screen."""

import math

import numpy as np
from PIL import Image, ImageDraw

from striate.presentation.lettering import font
from striate.presentation.sprites import Sprite
from striate.protocols.geometry import pixel_edges, to_px, visible_box
from striate.protocols.rig import Screen

LEVELS = (*range(0, 255, 16), 255)


def ruler_card(screen: Screen) -> Sprite:
    """Degrees along both axes, the edge of what should be visible, and words that show any flip."""
    image, seen = Image.new("L", screen.size_px, 128), visible_box(screen)
    pen, unit = ImageDraw.Draw(image), max(screen.size_px[1] // 45, 6)
    (left, top, right, bottom), (x0, y0) = pixel_edges(screen, seen), to_px(screen, 0, 0)
    pen.rectangle((left, top, right - 1, bottom - 1), outline=255, width=2)
    pen.line([(left, y0), (right, y0), (x0, y0), (x0, top), (x0, bottom)], 0)
    for deg in range(-math.floor(max(seen)), math.floor(max(seen)) + 1):
        (x, y), tick = to_px(screen, deg, deg), unit / (3 if deg % 5 else 1.5)
        pen.line([(x, y0 - tick), (x, y0 + tick)], 0)
        pen.line([(x0 - tick, y), (x0 + tick, y)], 0)
        if deg and not deg % 5:
            pen.text((x, y0 + unit), str(deg), 255, font(unit), "mt")
            pen.text((x0 + unit, y), str(deg), 255, font(unit), "lm")
    pen.text((left + unit, top + unit), "Top left", 255, font(2 * unit), "lt")
    pen.text((right - unit, bottom - unit), "Bottom right", 255, font(2 * unit), "rd")
    span_cm = 2 * screen.distance_cm * math.tan(math.radians(5))
    advice = f"Ticks are degrees.\n-5 to 5 is {span_cm:.1f} cm.\nThe white frame\nmust be in view."
    pen.text((left + unit, y0 + 4 * unit), advice, 255, font(unit))
    return Sprite(np.array(image)[..., None], 0, 0)


def grey_card(screen: Screen, level: int) -> Sprite:
    """One uncorrected level, with its number in a corner."""
    image, unit = Image.new("L", screen.size_px, level), max(screen.size_px[1] // 30, 6)
    left, top, _, _ = pixel_edges(screen, visible_box(screen))
    ImageDraw.Draw(image).text((left + unit, top + unit), f"Level {level}", (level + 128) % 256, font(unit))
    return Sprite(np.array(image)[..., None], 0, 0)
