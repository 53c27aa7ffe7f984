"""Images at their size on the screen, kept between runs so that none is decoded while a participant waits."""

import os
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs

from striate.protocols.files import replacing
from striate.protocols.images import Pixels, read_grey, read_image

MAX_BYTES = 4_000_000_000


def _folder() -> Path:
    return platformdirs.user_cache_path("striate") / "images"


def sized_image(path: Path, sha256: str, size_px: tuple[int, int], colour: bool, background: int) -> Pixels:
    """An entry is named by the file's content, so it cannot be out of date. The cache may fail in any way."""
    entry = (
        _folder() / f"{sha256}_{size_px[0]}x{size_px[1]}_{'colour' if colour else 'grey'}_{background}.npy"
    )
    with suppress(OSError, ValueError, EOFError):
        pixels: Pixels = np.load(entry)
        os.utime(entry)
        return pixels
    pixels = (
        read_image(path, size_px, background) if colour else np.array(read_grey(path, size_px, background))
    )
    with suppress(OSError), replacing(entry) as draft:
        np.save(draft, pixels)
    return pixels


def trim_cache() -> None:
    """Remove the entries that were used longest ago, down to the limit."""
    with suppress(OSError):
        total = 0
        for status, entry in sorted(
            ((p.stat(), p) for p in _folder().iterdir()), key=lambda e: -e[0].st_mtime
        ):
            if (total := total + status.st_size) > MAX_BYTES:
                entry.unlink()
