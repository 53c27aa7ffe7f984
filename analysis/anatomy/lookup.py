"""The names of a volume atlas's numbers, from the table that comes with it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from striate.analysis.anatomy.images import bare_name
from striate.analysis.bids import entities
from striate.protocols.errors import StriateError
from striate.protocols.files import read_text
from striate.protocols.tables import MISSING, read_table

_TABLES = (".tsv", ".csv")
_LISTS = (".ctab", ".lut", ".txt", "_LUT.txt", "LUT.txt", ".nii.txt")
_FREESURFER_TABLE = "FreeSurferColorLUT.txt"
_FREESURFER_ATLAS = re.compile(r"aseg|aparc|wmparc")


def names_beside(path: Path, keys: Sequence[int]) -> dict[int, str]:
    """By number, the names for the atlas at `path`, which uses `keys`. Empty if it has no table."""
    table = next((own for own in _candidates(path, len(keys) > 1) if own.is_file()), None)
    if table is None:
        return {}
    names: dict[int, str] = {}
    for line, number, name in _table(table) if table.suffix in _TABLES else _list(table):
        if not re.fullmatch(r"-?[0-9]{1,10}(?:\.0*)?", number):
            raise StriateError(
                f"{table}, line {line}: {number!r} is not a whole number. Give each parcel's number and name."
            )
        if names.setdefault(key := int(float(number)), name) != name:
            raise StriateError(f"{table}, line {line}: {key} is both {names[key]!r} and {name!r}. Keep one.")
    if keys and not names.keys() & set(keys):
        raise StriateError(
            f"{table} names none of the numbers in {path}, such as {keys[0]}. Correct or remove it."
        )
    return names


def _candidates(path: Path, several: bool) -> list[Path]:
    name, pairs = bare_name(path), entities(path.name).items()
    found = [path.with_name(name + ending) for ending in (*_TABLES, *_LISTS)]
    if name.endswith("dseg"):  # BIDS lets a table in a folder above serve many images
        for folder in list(path.absolute().parents)[:4]:
            tables = [own for own in folder.glob("*dseg.tsv") if entities(own.name).items() <= pairs]
            found += sorted(tables, key=lambda own: (-len(entities(own.name)), own.name))
            if (folder / "dataset_description.json").is_file():
                break
    if several:
        found.append(path.with_name(_FREESURFER_TABLE))
    if _FREESURFER_ATLAS.search(name) and (home := os.environ.get("FREESURFER_HOME")):
        found.append(Path(home, _FREESURFER_TABLE))
    return found


def _table(path: Path) -> list[tuple[int, str, str]]:
    table = read_table(path, ["index", "name"])
    rows = zip(table.index, table["index"], table["name"], strict=True)
    return [(line, number, "" if name == MISSING else name) for line, number, name in rows]


def _list(path: Path) -> list[tuple[int, str, str]]:
    """Lines of a number and a name, with FreeSurfer's colours after it or ITK-SNAP's before it."""
    rows = []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        number, *words = text.partition("#")[0].split() or [""]
        if quoted := re.search(r'"(.*)"', text):
            words = [quoted[1]]
        elif len(words) > 3 and all(word.replace(".", "").isdecimal() for word in words[-3:]):
            words = words[: -4 if len(words) > 4 and words[-4].replace(".", "").isdecimal() else -3]
        elif len(words) == 2 and words[1].isdecimal() and len(words[1]) == 4:  # AAL's own codes
            words = words[:1]
        if number:
            rows.append((line, number, " ".join(words)))
    return rows
