"""Reading what `encode` is given: arrays, labels, and the choice of validation images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.analysis.betas import Betas
from striate.analysis.encoding.pictures import Pictures
from striate.analysis.trials import Flags, Integers, Labels
from striate.protocols.errors import StriateError
from striate.protocols.files import read_text
from striate.protocols.settings import Settings, validate
from striate.protocols.stimuli import InStimuli, find_files, read_catalogue

_MADE_FROM_A_PHOTOGRAPH = ("synth", "matched")


@dataclass(frozen=True)
class Stimuli:
    """The images, and what is known of how they were shown. See `fit_encoding`."""

    pictures: Pictures
    shown: Integers | None = None
    validation: Flags | None = None
    groups: NDArray[Any] | None = None
    size_deg: float | None = None
    warnings: list[str] = field(default_factory=list)


class _Name(Settings):
    trial_type: InStimuli


def read_array(path: Path) -> NDArray[Any]:
    """A .npy file, mapped rather than read, and never unpickled."""
    if not path.is_file():
        raise StriateError(f"{path} does not exist or is not a file.")
    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))  # type: ignore[no-untyped-call]
    except (ValueError, OSError, OverflowError) as error:
        raise StriateError(
            f"{path} is cut short, or is not a .npy file of numbers or text ({str(error)[:80]}). "
            "Save one plain array with numpy.save."
        ) from error


def read_labels(path: Path, n: int, of: str) -> Labels:
    """One label for each of `n` things, from a .npy file or from a text file with one a line."""
    if path.suffix == ".npy":
        labels = read_array(path).astype(str)
    else:
        labels = np.array([line.strip() for line in read_text(path).splitlines() if line.strip()], str)
    if labels.shape != (n,):
        raise StriateError(
            f"{path} has the shape {labels.shape}, but there are {n:,} {of}. Give each a label; no header."
        )
    return labels


def given_stimuli(images: Path, round: bool) -> Stimuli:
    """An array of images, or a folder's in the order of their names, with numbers taken by value."""
    if not images.is_dir():
        return Stimuli(Pictures.from_array(read_array(images), images, round))
    names, warnings = find_files(images, ["."]), []
    if names != sorted(names):
        early, late = next(pair for pair in pairwise(names) if pair[0] > pair[1])
        warnings.append(f"Images are in the order of their numbers: {early} comes before {late}.")
    return Stimuli(
        Pictures.from_files(images, names, round=round), groups=sources(images, names), warnings=warnings
    )


def named_images(data: Betas, source: Path) -> tuple[list[str], Integers]:
    """The files that the trial types name, and which of them each trial showed."""
    names, shown = np.unique(data.trial_type, return_inverse=True)
    return [validate(_Name, {"trial_type": name}, source).trial_type for name in names.tolist()], shown


def sources(folder: Path, names: Sequence[str]) -> Labels:
    """For each image, the photograph behind it if the catalogues list synths of it, or else its own name."""
    paths = [PurePosixPath(name) for name in names]
    catalogues = {parent: read_catalogue(folder / parent) for parent in {path.parent for path in paths}}
    copied = {
        row.get("class")
        for rows in catalogues.values()
        for row in rows.values()
        if row.get("set", "").lower() in _MADE_FROM_A_PHOTOGRAPH
    } - {None, "n/a"}
    classes = [catalogues[path.parent].get(path.name, {}).get("class") for path in paths]
    return np.array([f"/{own}" if own in copied else name for own, name in zip(classes, names, strict=True)])


def chosen_images(choices: Sequence[str], pictures: Pictures) -> Flags:
    """Each choice is rows such as `1750:`, a .npy file of flags or of rows, or a pattern of file names."""
    chosen = np.zeros(pictures.n, bool)
    for choice in choices:
        if match := re.fullmatch(r"(-?[0-9]{1,9})?:(-?[0-9]{1,9})?", choice):
            start, stop = (int(part) if part else None for part in match.groups())
            if max(abs(start or 0), abs(stop or 0)) > pictures.n:
                raise StriateError(f"--validation is {choice!r}, but there are only {pictures.n:,} images.")
            rows = np.arange(pictures.n)[start:stop]
        elif choice.endswith(".npy"):
            rows = _rows(Path(choice), pictures.n)
        else:
            rows = np.flatnonzero(
                [
                    fnmatch(name, choice) or name.startswith(f"{choice.rstrip('/')}/")
                    for name in pictures.names
                ]
            )
        if not len(rows):
            raise StriateError(
                f"--validation is {choice!r}, which names none of the {pictures.n:,} images. Give rows "
                "from 0 such as 1750:1870, a .npy file of flags or rows, or file names such as 'val*'."
            )
        chosen[rows] = True
    return chosen


def _rows(path: Path, n_images: int) -> Integers:
    values = read_array(path)
    if values.shape == (n_images,) and values.dtype.kind in "biuf" and np.isin(values, (0, 1)).all():
        return np.flatnonzero(values)
    if values.ndim != 1 or values.dtype.kind not in "iu" or ((values < 0) | (values >= n_images)).any():
        raise StriateError(
            f"{path} is {values.shape} {values.dtype}. It must hold a flag for each of the {n_images:,} "
            f"images, or whole numbers from 0 to {n_images - 1}."
        )
    return np.array(values, np.intp)
