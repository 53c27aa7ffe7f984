"""Drawings that stand in for the fLoc images, which cannot be shipped. They are for rehearsal only."""

import string
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from striate.protocols.files import replacing
from striate.protocols.ordering import seeded

FOLDER = "stand-ins"
_N_EACH = 16
_SIZE_PX = 256


def stand_in_files(subcategory: str) -> list[str]:
    return [f"{FOLDER}/{subcategory}/{subcategory}-{number}.png" for number in range(1, _N_EACH + 1)]


def is_stand_in(file: str) -> bool:
    return file.startswith(f"{FOLDER}/")


def write_stand_ins(stimuli: Path, files: Iterable[str]) -> None:
    """Draw those of `files` that are stand-ins and do not exist yet."""
    for file in files:
        if is_stand_in(file) and not (stimuli / file).exists():
            with replacing(stimuli / file) as draft:
                _drawing(PurePosixPath(file).parent.name, seeded(file)).save(draft)


def _drawing(subcategory: str, rng: np.random.Generator) -> Image.Image:
    """Its name, a shape and a letter of its own, on clouds: enough to follow the blocks and spot a repeat."""
    clouds = Image.fromarray(rng.integers(70, 186, (8, 8), np.uint8))
    image = clouds.resize((_SIZE_PX, _SIZE_PX), Image.Resampling.BICUBIC)
    pen, (x, y) = ImageDraw.Draw(image), rng.uniform(0.35, 0.65, 2) * _SIZE_PX
    shade = int(rng.choice([20, 235]))
    pen.regular_polygon((x, y, _SIZE_PX / 4), int(rng.integers(3, 8)), int(rng.integers(360)), fill=shade)
    letter = str(rng.choice(list(string.ascii_uppercase)))
    pen.text((x, y), letter, 255 - shade, ImageFont.load_default(_SIZE_PX / 5), anchor="mm")
    pen.text((_SIZE_PX / 2, 8), f"stand-in: {subcategory}", 255, ImageFont.load_default(22), anchor="mt")
    return image
