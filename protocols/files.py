"""Reading text, and writing files so that none is ever left half-written."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson

from striate.protocols.errors import StriateError

FORMAT_VERSION = 1
MAX_TEXT_BYTES = 20_000_000


def check_format(found: object, source: Path) -> None:
    """Refuse a file that a later release wrote."""
    if not isinstance(found, int) or found > FORMAT_VERSION:
        raise StriateError(
            f"{source} has format version {found}; this striate reads up to {FORMAT_VERSION}. "
            "Upgrade striate."
        )


def software_versions(*packages: str) -> dict[str, str]:
    """Installed versions of striate, numpy and `packages`."""
    return {name: version(name) for name in ("striate", "numpy", *packages)}


def read_text(path: Path) -> str:
    """A settings file or table as text."""
    if not path.is_file():
        raise StriateError(f"{path} does not exist or is not a file.")
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise StriateError(f"{path} has {size:,} bytes; the limit for text files is {MAX_TEXT_BYTES:,}.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise StriateError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_json(path: Path) -> dict[str, Any]:
    """A JSON file that holds one object."""
    try:
        content = orjson.loads(read_text(path))
    except orjson.JSONDecodeError as error:
        raise StriateError(f"{path} is not valid JSON: {error}.") from error
    if not isinstance(content, dict):
        raise StriateError(f"{path} must hold one JSON object, in braces.")
    return content


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path beside `path`, with the same suffix, that takes its place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(4)}.{path.name}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Write a whole file or nothing."""
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_json(path: Path, content: object) -> None:
    """Write indented JSON; NaN becomes null."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
    write_bytes(path, orjson.dumps(content, option=options))
