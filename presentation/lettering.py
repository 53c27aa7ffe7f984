"""Text as pixels, so that it is mirrored and corrected like every other picture."""

import textwrap
from functools import cache
from importlib.metadata import distribution

from PIL import Image, ImageDraw, ImageFont

_FONT = "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf"
_LINES_AT_LARGEST = 7


@cache
def font(size_px: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which is the same on every computer and has most alphabets."""
    return ImageFont.truetype(str(distribution("matplotlib").locate_file(_FONT)), max(size_px, 1))


def lettered(text: str, size_px: tuple[int, int], background: int) -> Image.Image:
    """`text`, wrapped and centred, as large as fits."""
    (width, height), image = size_px, Image.new("L", size_px, background)
    pen = ImageDraw.Draw(image)
    for size in range(max(height // _LINES_AT_LARGEST, 1), 0, -1):
        wrapped = "\n".join(textwrap.fill(line, int(1.7 * width / size) + 1) for line in text.splitlines())
        left, top, right, bottom = pen.textbbox((0, 0), wrapped, font(size), spacing=size / 3)
        if right - left <= width and bottom - top <= height:
            break
    ink = 255 if background < 160 else 0
    pen.text((width / 2, height / 2), wrapped, ink, font(size), "mm", size / 3, "center")
    return image
