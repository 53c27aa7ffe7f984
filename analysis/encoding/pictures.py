"""The images that were seen, from an array or from files, as squares of one size."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from striate.analysis.encoding.filters import centres
from striate.analysis.volumes import Singles
from striate.protocols.errors import StriateError
from striate.protocols.images import Pixels, check_image, read_image
from striate.protocols.stimuli import MAX_IMAGES

MIN_SIDE_PX = 8
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Pictures:
    """Images that are read one at a time, so that large ones need not fit in memory together."""

    n: int
    read: Callable[[int], Singles]
    """One image, from 0 for black to 1 for white: (rows, columns), or (rows, columns, 3)."""
    background: float
    names: Sequence[str] = ()
    round: bool = False
    """Whether each was cropped to a square and seen through a circle. If not, all of it was seen."""
    colour: bool = True

    @classmethod
    def from_array(cls, array: NDArray[Any], source: object = "images", round: bool = False) -> "Pictures":
        """`array` is images x rows x columns, with any colours on a further axis, in any range of values."""
        shape = array.shape
        if array.ndim == 4 and shape[3] not in _CHANNELS and shape[1] in _CHANNELS:
            array = np.moveaxis(array, 1, 3)
        shaped = array.ndim == 3 or (array.ndim == 4 and array.shape[3] in _CHANNELS)
        if not shaped or array.dtype.kind not in "biuf" or min(array.shape[1:3]) < MIN_SIDE_PX:
            raise StriateError(
                f"{source} is {shape} {array.dtype}. It must be numbers, images x rows x columns "
                f"(x 3 for colour), at least {MIN_SIDE_PX} pixels a side."
            )
        if not 0 < len(array) <= MAX_IMAGES:
            raise StriateError(f"{source} has {len(array):,} images. Give 1 to {MAX_IMAGES:,}.")
        if array.ndim == 4:
            array = array[..., 0] if array.shape[3] == 1 else array[..., :3]
        low, high = float(array.min()), float(array.max())
        if not np.isfinite([low, high]).all():
            bad = next(i for i, image in enumerate(array) if not np.isfinite(image).all())
            raise StriateError(
                f"{source}: image {bad} has a NaN or infinite pixel. Set it to the background."
            )
        if low >= 0 and 0.5 < high <= 255:
            low, high = 0, 1 if high <= 1 else 255 if high > 32 else high
        span = high - low or 1

        def read(index: int) -> Singles:
            pixels: Singles = (np.subtract(array[index], low, dtype=float) / span).astype(np.float32)
            return pixels

        return cls(len(array), read, (float(array.mean(dtype=float)) - low) / span, round=round)

    @classmethod
    def from_files(
        cls,
        folder: Path,
        names: Sequence[str],
        background: int = 128,
        round: bool = False,
        colour: bool = True,
    ) -> "Pictures":
        for name in names:
            check_image(folder / name)

        def read(index: int) -> Singles:
            return np.asarray(read_image(folder / names[index], background=background) / 255, np.float32)

        return cls(len(names), read, background / 255, names, round, colour)

    def working_px(self) -> int:
        """32, 64 or 128: the nearest to the size of the largest of a few images."""
        side = min if self.round else max
        largest = max(side(self.read(i).shape[:2]) for i in range(0, self.n, max(1, self.n // 8)))
        return 128 if largest > 90 else 64 if largest > 45 else 32

    def greys(self, progress: Callable[[float], None]) -> tuple[Singles, list[int]]:
        """The different images, (images, size, size), in order of first use; and which of them each is."""
        size_px, seen, squares, which = self.working_px(), dict[bytes, int](), list[Singles](), []
        for index in range(self.n):
            square = self._square(_grey(pixels := self.read(index)), size_px)
            key = square if pixels.ndim == 2 or not self.colour else self._square(pixels, size_px)
            which.append(seen.setdefault(hashlib.sha256(key.tobytes()).digest(), len(seen)))
            if len(seen) > len(squares):
                squares.append(square)
            progress((index + 1) / self.n)
        return np.array(squares), which

    def shown(self, index: int, size_px: int) -> Pixels:
        """One image in 8 bits, in colour if it was seen so."""
        pixels = self.read(index)
        return eight_bits(self._square(pixels if self.colour else _grey(pixels), size_px))

    def _square(self, pixels: Singles, size_px: int) -> Singles:
        if pixels.ndim == 3:
            return np.dstack([self._square(pixels[..., channel], size_px) for channel in range(3)])
        rows, columns = pixels.shape
        if self.round:
            side = min(rows, columns)
            box = ((columns - side) / 2, (rows - side) / 2, (columns + side) / 2, (rows + side) / 2)
            square = np.array(Image.fromarray(pixels).resize((size_px,) * 2, Image.Resampling.LANCZOS, box))
            # A rim that is partly covered, as it is once the screen's pixels are averaged.
            radius = np.hypot(*np.meshgrid(centres(size_px), centres(size_px)))
            cover = np.clip((0.5 - radius) * size_px + 0.5, 0, 1).astype(np.float32)
            return np.asarray(cover * square + (1 - cover) * self.background, np.float32)
        height, width = (max(1, round(size_px * side / max(rows, columns))) for side in (rows, columns))
        square = np.full((size_px, size_px), self.background, np.float32)
        top, left = (size_px - height) // 2, (size_px - width) // 2
        square[top : top + height, left : left + width] = scaled(pixels, width, height)
        return square


def scaled(grey: Singles, width: int, height: int) -> Singles:
    return np.asarray(Image.fromarray(grey).resize((width, height), Image.Resampling.LANCZOS))


def eight_bits(pixels: Singles) -> Pixels:
    return np.clip(pixels * 255 + 0.5, 0, 255).astype(np.uint8)


def _grey(pixels: Singles) -> Singles:
    return pixels if pixels.ndim == 2 else pixels @ _LUMA
