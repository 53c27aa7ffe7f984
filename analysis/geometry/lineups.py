"""Which image each trial type is, and which images make up a class."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from striate.analysis.trials import Integers
from striate.protocols.errors import StriateError, suggestion
from striate.protocols.stimuli import CATALOGUE, COLUMNS
from striate.protocols.tables import MISSING, read_table

MAX_CLASSES = 200
MAX_SYNTHS = 10
_SETS = ("natural", "synth", "matched")
type Row = dict[str, str]


@dataclass(frozen=True)
class Lineup:
    """Classes that each have a natural image, and equally many synths of one layer and grid."""

    members: Integers
    """Indices of images: (classes, 1 + synths), the natural one first."""
    classes: Sequence[str]
    categories: Sequence[str]
    """Of each class; `n/a` for none."""
    synths: str = MISSING
    """Their layer and grid, such as `pool4 1x1`."""


def catalogue_file(images: Path | str) -> Path:
    return Path(images) / CATALOGUE if Path(images).is_dir() else Path(images)


def read_images(path: Path) -> list[Row]:
    """The rows of a table such as images.tsv, in order of file."""
    table = read_table(path, ["file", "class", "set"], [*COLUMNS, "trial_type"])
    rows, spellings = dict[str, Row](), dict[tuple[str, str], str]()
    for line, cells in table.to_dict("index").items():
        row = dict.fromkeys([*COLUMNS, "trial_type"], MISSING) | cells
        row |= {column: row[column].lower() for column in ("set", "layer", "grid")}
        if MISSING in (row["file"], row["class"]) and row["set"] in _SETS:
            raise StriateError(f"{path}, line {line} has no file or no class. Give it both.")
        if rows.setdefault(row["file"], row) != row:
            raise StriateError(f"{path}, line {line} lists {row['file']} again. Remove one of its rows.")
        for column in ("class", "category"):
            if (other := spellings.setdefault((column, row[column].casefold()), row[column])) != row[column]:
                raise StriateError(f"{path}, line {line}: {row[column]!r} is also spelt {other!r}. Use one.")
    return [row for _, row in sorted(rows.items()) if row["set"] in _SETS]


def narrow(rows: list[Row], source: Path, wanted: Mapping[str, str | None]) -> list[Row]:
    """The natural images, and the synths that have the `wanted` set, layer and grid, where one is given."""
    synths = [row for row in rows if row["set"] != "natural"]
    for column, value in wanted.items():
        if value and value.lower() not in (present := {row[column] for row in synths}):
            raise StriateError(
                f"{source} has no synths of the {column} {value!r}. {suggestion(value, present)}"
            )
        synths = [row for row in synths if not value or row[column] == value.lower()]
    return [row for row in rows if row["set"] == "natural"] + synths


def one_set(rows: list[Row]) -> list[Row]:
    """Without the raw synths, if there are matched ones."""
    matched = any(row["set"] == "matched" for row in rows)
    return [row for row in rows if not (matched and row["set"] == "synth")]


def _by_family(rows: Sequence[Row]) -> dict[tuple[str, str, str], list[int]]:
    families = defaultdict(list)
    for index, row in enumerate(rows):
        if row["set"] != "natural":
            families[row["class"], row["layer"], row["grid"]].append(index)
    return dict(sorted(families.items()))


def match_images(rows: list[Row], trial_types: Collection[str], source: Path) -> dict[str, Row]:
    """The image of each trial type that names one.

    It may be in the column `trial_type`, be the file's name with or without its ending, or be what
    `natural-vs-synth` calls it: CLASS_natural, CLASS_synth1 or CLASS_LAYER_GRID_synth1.
    """
    named: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        file = PurePosixPath(row["file"])
        natural = [f"{row['class']}_natural"] * (row["set"] == "natural")
        for name in {row["trial_type"], row["file"], file.name, file.stem, *natural} - {MISSING}:
            named[name].append(row)
    shown, by_protocol = one_set(rows), defaultdict(list)
    for (name, layer, grid), synths in _by_family(shown).items():
        for number, index in enumerate(synths, start=1):
            for prefix in (name, f"{name}_{layer}_{grid}"):
                by_protocol[f"{prefix}_synth{number}"].append(shown[index])
    matched: dict[str, Row] = {}
    for name in sorted(trial_types):
        if len(found := named.get(name) or by_protocol.get(name, [])) > 1:
            raise StriateError(
                f"{source}: the trial type {name!r} could be {found[0]['file']} or {found[1]['file']}. "
                "Give --synth-layer and --grid, or list only the images that were shown."
            )
        if found:
            matched[name] = found[0]
    if not matched:
        raise StriateError(
            f"{source} lists no image for any trial type, such as {min(trial_types)!r}. "
            "Name trial types after the files, or add a column trial_type to it."
        )
    return matched


def make_lineups(rows: Sequence[Row], source: Path) -> tuple[list[Lineup], list[str]]:
    """One for each layer and grid, with members that index `rows`; and warnings of what was left out."""
    naturals: dict[str, int] = {}
    for index, row in enumerate(rows):
        if row["set"] == "natural" and naturals.setdefault(row["class"], index) != index:
            raise StriateError(f"{source} has two natural images of the class {row['class']}. It needs one.")
    kinds: dict[str, dict[str, list[int]]] = defaultdict(dict)
    for (name, *made), synths in _by_family(rows).items():
        if name in naturals and len(synths) >= 2:
            kind = " ".join(own for own in made if own != MISSING) or MISSING
            kinds[kind][name] = [naturals[name], *synths[:MAX_SYNTHS]]
    lineups = []
    for kind, classes in sorted(kinds.items()):
        if len(classes) > MAX_CLASSES:
            raise StriateError(f"{source} has {len(classes)} classes; the limit is {MAX_CLASSES}.")
        if len(classes) >= 2:
            size = min(map(len, classes.values()))
            members = np.array([own[:size] for own in classes.values()])
            lineups.append(Lineup(members, list(classes), [rows[i]["category"] for i in members[:, 0]], kind))
    used = {index for lineup in lineups for index in lineup.members.flat}
    unused = [row["file"] for index, row in enumerate(rows) if index not in used]
    rule = "Every class needs a natural image and equally many synths, at least two, of one layer and grid"
    return lineups, [f"Left out: {some(unused)}. {rule}."] * bool(unused)


def some(names: Sequence[str], limit: int = 6) -> str:
    """A list for a message."""
    return ", ".join(names[:limit]) + f" and {len(names) - limit} more" * (len(names) > limit)
