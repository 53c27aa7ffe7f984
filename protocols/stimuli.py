"""A folder of stimuli: finding its images, and `images.tsv`, which says what each of them is."""

import re
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Annotated

from pydantic import AfterValidator

from striate.protocols.errors import StriateError
from striate.protocols.tables import MISSING, read_table

CATALOGUE = "images.tsv"
COLUMNS = ("file", "class", "category", "kind", "layer", "grid", "sample", "set", "sha256")
MAX_IMAGES = 100_000
_SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm"}


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def is_plain(text: str) -> bool:
    """Whether it can lead a table's cell. A spreadsheet would run one that starts with =, +, - or @."""
    return text.isprintable() and text[:1].isalnum()


def _within_stimuli(name: str) -> str:
    path = PureWindowsPath(name)  # reads both kinds of slash
    if path.anchor or ".." in path.parts:
        raise ValueError(f"{name!r} is outside the stimuli folder. Copy or link it there.")
    return path.as_posix()


InStimuli = Annotated[str, AfterValidator(_within_stimuli)]
"""A file, folder or pattern, relative to the stimuli folder."""


def _checked(stimuli: Path, name: str) -> str:
    if not is_plain(name):
        raise StriateError(f"{stimuli / name} needs a printable name that starts with a letter or digit.")
    return name


def find_files(stimuli: Path, patterns: Iterable[str]) -> list[str]:
    """The images that each of `patterns` names: a file, a folder, or a pattern such as `faces/*.jpg`."""
    found: list[str] = []
    for pattern in patterns:
        named = stimuli / pattern
        try:
            paths = (
                named.iterdir()
                if named.is_dir()
                else [named]
                if named.exists()
                else stimuli.glob(pattern, case_sensitive=False)
            )
            own = [path.relative_to(stimuli).as_posix() for path in paths if is_image(path)]
        except ValueError as error:
            raise StriateError(f"{pattern!r} is no pattern of files: {error}.") from error
        if not 0 < len(own) <= MAX_IMAGES:
            raise StriateError(f"{named} names {len(own):,} images. It must name 1 to {MAX_IMAGES:,}.")
        found += sorted(own, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(12), name), name))
    return [_checked(stimuli, name) for name in dict.fromkeys(found)]


def read_catalogue(folder: Path) -> dict[str, dict[str, str]]:
    """Each row by its file's name; nothing if the folder has no catalogue."""
    if not (folder / CATALOGUE).exists():
        return {}
    table = read_table(folder / CATALOGUE, ["file"], COLUMNS)
    return {row["file"]: row for row in table.to_dict("records")}


def listed_images(stimuli: Path, folder: str) -> list[dict[str, str]]:
    """The rows of a folder's catalogue in order of name, with every column, and files as from `stimuli`."""
    if not (rows := read_catalogue(stimuli / folder)):
        raise StriateError(
            f"{stimuli / folder / CATALOGUE} is missing or empty. Name the --out folder of striate synth."
        )
    listed, spellings = [], dict[tuple[str, str], str]()
    for name, row in sorted(rows.items()):
        try:
            file = _checked(stimuli, _within_stimuli(f"{folder}/{name}"))
        except ValueError as error:
            raise StriateError(f"{stimuli / folder / CATALOGUE}: {error}") from error
        row = dict.fromkeys(COLUMNS, MISSING) | row | {"file": file}
        if row["class"] == MISSING:
            row["class"] = Path(name).stem
        for column in ("class", "category"):
            if (other := spellings.setdefault((column, row[column].casefold()), row[column])) != row[column]:
                raise StriateError(
                    f"{stimuli / folder / CATALOGUE} has the {column} {other!r} and also {row[column]!r}. "
                    "Spell them alike."
                )
        for column in ("class", "category", "layer", "grid"):
            if not is_plain(row[column]):
                raise StriateError(
                    f"{stimuli / folder / CATALOGUE}: the {column} of {name} is {row[column]!r}. "
                    "Start it with a letter or digit."
                )
        listed.append(row | {column: row[column].lower() for column in ("set", "layer", "grid")})
    return listed
