"""Stimulus images as labs have them."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from striate.protocols.errors import StriateError

Pixels = NDArray[np.uint8]
"""(rows, columns) if grey, otherwise (rows, columns, 3)."""


def file_hash(path: Path) -> str:
    """The SHA-256 of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if not path.is_file():
        raise StriateError(f"{path} does not exist. Put the image there, or correct its name.")
    try:
        with (
            warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning),
            Image.open(path) as file,
        ):
            yield file
    except (Image.DecompressionBombWarning, Image.DecompressionBombError) as error:
        raise StriateError(f"{path} has over {Image.MAX_IMAGE_PIXELS:,} pixels. Scale it down.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise StriateError(f"{path} cannot be read as an image ({error}). Save it as PNG or JPEG.") from error


def check_image(path: Path) -> None:
    """Refuse a file that is missing, huge or no image, without the cost of decoding it."""
    with _opened(path) as file:
        file.verify()


def _open(path: Path, background: int) -> Image.Image:
    """An image upright and over `background`, in 8-bit grey or colour."""
    with _opened(path) as file:
        image = ImageOps.exif_transpose(file)
        # Pillow widens a 16-bit PGM file to 32 bits.
        is_16_bit = file.mode.startswith("I;16") or (file.format, file.mode) == ("PPM", "I")
    if is_16_bit:  # Pillow would clip these at 255
        image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise StriateError(f"{path} has 32-bit values, whose range is ambiguous. Save it with 8 or 16 bits.")
    if image.has_transparency_data:
        ground = Image.new("RGBA", image.size, (background, background, background))
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def read_grey(path: Path, size_px: tuple[int, int], background: int) -> Image.Image:
    """An image upright, in 8-bit grey over `background`, cropped about its centre and scaled to `size_px`."""
    return ImageOps.fit(_open(path, background).convert("L"), size_px, Image.Resampling.LANCZOS)


def read_image(path: Path, size_px: tuple[int, int] | None = None, background: int = 128) -> Pixels:
    """As `read_grey`, but in colour if it has any, and at its own size unless one is given."""
    image = _open(path, background)
    pixels = np.array(ImageOps.fit(image, size_px, Image.Resampling.LANCZOS) if size_px else image)
    return pixels[..., 0].copy() if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels
