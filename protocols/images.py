"""Stimulus images as labs have them."""

import hashlib
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from striate.protocols.errors import StriateError


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_grey(path: Path, size_px: tuple[int, int], background: int) -> Image.Image:
    """An image upright, in 8-bit grey over `background`, cropped about its centre and scaled to `size_px`."""
    if not path.is_file():
        raise StriateError(f"{path} does not exist. Put the image there, or correct the protocol.")
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(path) as file,
        ):
            image = ImageOps.exif_transpose(file)
            # Pillow widens a 16-bit PGM file to 32 bits.
            is_16_bit = file.mode.startswith("I;16") or (file.format, file.mode) == ("PPM", "I")
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise StriateError(f"{path} has over {Image.MAX_IMAGE_PIXELS:,} pixels. Scale it down.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise StriateError(f"{path} cannot be read as an image ({error}). Save it as PNG or JPEG.") from error
    if is_16_bit:  # Pillow would clip these at 255
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise StriateError(f"{path} has 32-bit values, whose range is ambiguous. Save it with 8 or 16 bits.")
    ground = Image.new("RGBA", image.size, (background, background, background))
    grey = Image.alpha_composite(ground, image.convert("RGBA")).convert("L")
    return ImageOps.fit(grey, size_px, Image.Resampling.LANCZOS)
