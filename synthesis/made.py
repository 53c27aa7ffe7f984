"""Images that striate makes. Each is a PNG that carries the record of its making, and none is overwritten."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, check_format, replacing
from striate.protocols.images import Pixels

Record = dict[str, Any]
_KEY = "striate"


def save_png(path: Path, pixels: Pixels, record: Mapping[str, object]) -> None:
    notes = PngInfo()
    notes.add_itxt(_KEY, orjson.dumps({"format_version": FORMAT_VERSION, **record}).decode())
    with replacing(path) as draft:
        Image.fromarray(pixels).save(draft, pnginfo=notes)


def read_record(path: Path) -> Record | None:
    """The record in a PNG that striate made; None for any other file."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            record: Record = orjson.loads(str(image.info[_KEY]))
    except (OSError, KeyError, ValueError, Image.DecompressionBombError):
        return None
    check_format(record.get("format_version"), path)
    return record


def already_made(path: Path, identity: Mapping[str, object]) -> bool:
    """Whether `path` is the image that `identity` describes. Any other file there is refused.

    A participant may have seen it, and a seed does not bring an image back.
    """
    if not path.exists():
        return False
    if (record := read_record(path)) is None:
        raise StriateError(f"{path} exists and is not an image that striate made. Choose another --out.")
    for name, value in identity.items():
        if record.get(name) != value:
            raise StriateError(
                f"{path} was made with {name} = {record.get(name)}, not {value}. "
                "Choose another --out, or delete it."
            )
    return True
