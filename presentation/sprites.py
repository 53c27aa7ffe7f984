"""A plan's pictures as 8-bit arrays at exactly their size on the screen."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, assert_never

import numpy as np
from numpy.typing import NDArray

from striate.localizers.mapping import aperture, white_checks
from striate.localizers.retinotopy import check_phase, in_bar
from striate.presentation.gamma import correction
from striate.presentation.image_cache import sized_image, trim_cache
from striate.presentation.lettering import lettered
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats, photodiode_box, pixel_edges, text_box, to_deg
from striate.protocols.images import Pixels, file_hash
from striate.protocols.pictures import Bar, Checks, Cross, Photo, Picture, Words
from striate.protocols.plan import Plan
from striate.protocols.rig import Screen

INSTRUCTIONS = "instructions"
PHOTODIODE = ("photodiode_black", "photodiode_white")
_ARM = 0.16
"""Thickness of a cross's arms, as a share of its width."""
_THREADS = 4


class Sprite(NamedTuple):
    pixels: Pixels
    """(rows, columns, channels): grey, grey and opacity, colour, or colour and opacity."""
    left_px: int
    top_px: int
    cycles_per_s: float | None = None
    """If given, the greys are phases that advance at this rate, white for half a cycle and then black."""


def screen_pictures(plan: Plan) -> dict[str, Picture]:
    """The schedule's, and those that the frame loop adds."""
    screen, pictures = plan.rig.screen, dict(plan.schedule.pictures)
    if text := (plan.protocol.instructions + "\nPress a button to begin." * (not plan.scanned)).strip():
        pictures[INSTRUCTIONS] = Words(text, text_box(screen))
    for name, black in zip(PHOTODIODE, (True, False), strict=True) if screen.photodiode else ():
        pictures[name] = Checks((photodiode_box(screen),), check_deg=180, inverted=black)
    return pictures


def render_sprites(plan: Plan, stimuli: Path, hashes: Mapping[str, str]) -> dict[str, Sprite]:
    """Read every image and draw every pattern. `hashes` holds each image file's."""
    screen, pictures = plan.rig.screen, screen_pictures(plan)
    _check_sizes(screen, pictures)
    painter = _Painter(screen, plan.protocol.background, stimuli, hashes)
    with ThreadPoolExecutor(_THREADS) as pool:
        sprites = dict(zip(pictures, pool.map(painter.sprite, pictures.values()), strict=True))
    trim_cache()
    return sprites


def cache_photos(plan: Plan, stimuli: Path, photos: Sequence[Photo]) -> dict[str, str]:
    """Read each into the cache without keeping it in memory, and return their hashes by file."""

    def cache(photo: Photo) -> tuple[str, str]:
        left, top, right, bottom = pixel_edges(plan.rig.screen, photo.box)
        sha256 = file_hash(path := stimuli / photo.file)
        sized_image(path, sha256, (right - left, bottom - top), photo.colour, plan.protocol.background)
        return photo.file, sha256

    with ThreadPoolExecutor(_THREADS) as pool:
        return dict(pool.map(cache, photos))


def _check_sizes(screen: Screen, pictures: Mapping[str, Picture]) -> None:
    n_bytes = 0
    for name, picture in pictures.items():
        left, top, right, bottom = pixel_edges(screen, picture.box)
        if min(right - left, bottom - top) < 2:
            raise StriateError(
                f"On this rig {name} is only {right - left} x {bottom - top} pixels. Make it larger."
            )
        grey = isinstance(picture, Photo) and not (picture.colour or picture.red)
        n_bytes += (right - left) * (bottom - top) * (1 if grey else 2 if isinstance(picture, Bar) else 4)
    if n_bytes > screen.texture_mb * 1e6:
        raise StriateError(
            f"This run's pictures need {n_bytes / 1e6:.0f} MB of graphics memory, and the rig's "
            f"screen.texture_mb is {screen.texture_mb}. Raise that if the card has more, or shorten the run."
        )


class _Painter:
    def __init__(self, screen: Screen, background: int, stimuli: Path, hashes: Mapping[str, str]) -> None:
        self._screen, self._background, self._stimuli, self._hashes = screen, background, stimuli, hashes
        self._levels = correction(screen)

    def sprite(self, picture: Picture) -> Sprite:
        left, top, right, bottom = pixel_edges(self._screen, picture.box)
        x, y = to_deg(self._screen, np.arange(left, right)[None] + 0.5, np.arange(top, bottom)[:, None] + 0.5)
        inside: NDArray[np.bool_] | None = None
        values: Pixels
        match picture:
            case Bar():
                phase = (256 * check_phase(picture, x, y)).astype(int).astype(np.uint8)
                pixels = np.dstack([phase, in_bar(picture, x, y) * np.uint8(255)])
                return Sprite(pixels, left, top, picture.speed_deg_s / (2 * picture.check_deg))
            case Photo():
                values = self._photo(picture, x, y, left, top)
            case Words():
                values = np.array(lettered(picture.text, (x.size, y.size), self._background))
            case Checks():
                values = np.where(white_checks(picture, x, y)[..., None], picture.colour, 0).astype(np.uint8)
                inside = aperture(picture.boxes, x, y)
            case Cross():
                values, inside = self._cross(picture, x, y), np.hypot(x, y) <= picture.box.right
            case _:
                assert_never(picture)
        values = np.atleast_3d(self._levels[values] if self._screen.luminance else values)
        return Sprite(values if inside is None else np.dstack([values, inside * np.uint8(255)]), left, top)

    def _photo(self, photo: Photo, x_deg: Floats, y_deg: Floats, left: int, top: int) -> Pixels:
        path, size_px = self._stimuli / photo.file, (x_deg.size, y_deg.size)
        values = sized_image(path, self._hashes[photo.file], size_px, photo.colour, self._background)
        if photo.red:
            grey = values.astype(int)
            values = np.dstack([90 + grey * 165 // 255, grey * 2 // 5, grey * 2 // 5]).astype(np.uint8)
        if photo.occluder:
            x0, y0, x1, y1 = pixel_edges(self._screen, photo.occluder)
            values[y0 - top : y1 - top, x0 - left : x1 - left] = 255
        if photo.round:
            box = photo.box
            distance = np.hypot(x_deg - (box.left + box.right) / 2, y_deg - (box.top + box.bottom) / 2)
            values[distance > min(box.right - box.left, box.top - box.bottom) / 2] = self._background
        return values

    def _cross(self, cross: Cross, x_deg: Floats, y_deg: Floats) -> Pixels:
        half_deg = max(_ARM * cross.box.right, np.abs(x_deg).min(), np.abs(y_deg).min())
        arms = np.minimum(np.abs(x_deg), np.abs(y_deg)) <= half_deg + 1e-9
        return np.where(arms[..., None], cross.colour, self._background).astype(np.uint8)
