"""NumPy files that users supply. Nothing is unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.analysis.encoding.inputs import read_array
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import replacing

MAX_VALUES = 500_000_000
_MAX_BYTES = 8 * MAX_VALUES


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    if not path.is_file():
        raise StriateError(f"{path} does not exist or is not a file.")
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise StriateError(
            f"{path} is cut short, or is not a .npz file of numbers and text ({str(error)[:80]}). "
            "Save plain arrays with numpy.savez."
        ) from error


def keys(path: Path) -> list[str]:
    """The arrays of a .npz file; none for a .npy file."""
    if path.suffix == ".npy":
        return []
    with _archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


def read_named(path: Path, key: str) -> NDArray[Any]:
    """The array `key` of a .npz file, or the one array of a .npy file."""
    if path.suffix == ".npy":
        return read_array(path)
    if key not in (known := keys(path)):
        raise StriateError(f"{path} has no array {key!r}. {suggestion(key, known)}")
    with _archive(path) as archive:
        if (size := max(member.file_size for member in archive.infolist())) > _MAX_BYTES:
            raise StriateError(f"{path} has an array of {size:,} bytes; the limit is {_MAX_BYTES:,}.")
        with np.load(path, allow_pickle=False) as arrays:
            return np.asarray(arrays[key])


def read_names(path: Path, n: int, key: str = "names") -> list[str] | None:
    if key not in keys(path):
        return None
    if (names := read_named(path, key)).shape != (n,):
        raise StriateError(
            f"{path}: {key} has the shape {names.shape}. Give one for each of its {n:,} images."
        )
    return [str(name) for name in names.astype(str)]


def check_numbers(shape: tuple[int, ...], kind: str, what: str, layout: str, *n_axes: int) -> None:
    if len(shape) not in n_axes or kind not in "biuf" or 0 in shape:
        raise StriateError(f"{what} has the shape {shape}. It must be real numbers, {layout}.")
    if math.prod(shape) > MAX_VALUES:
        raise StriateError(f"{what} has {math.prod(shape):,} values; the limit is {MAX_VALUES:,}.")


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)
