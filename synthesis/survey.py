"""Stimulus statistics of folders and of their conditions, as tables and a figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from striate.protocols.errors import StriateError, suggestion
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.geometry import Floats
from striate.protocols.images import read_grey
from striate.protocols.ordering import seeded
from striate.protocols.plotting import new_figure, save_figure
from striate.protocols.stimuli import CATALOGUE, read_catalogue
from striate.protocols.tables import MISSING, column_name, write_table
from striate.synthesis.catalogue import Sources, as_paths, find_images
from striate.synthesis.generators import GENERATORS
from striate.synthesis.statistics import MEASURES, SIZE_PX, describe, difference, variation

MAX_IMAGES = 20_000
MAX_SETS = 50
ALPHA = 0.05


@dataclass(frozen=True)
class Survey:
    variation: pd.DataFrame
    """One row for each set: its size, mean luminance and contrast, and its variation in each measure."""
    differences: pd.DataFrame
    """One row for each further set and measure: distance from the first set, p, and `confound`."""

    @property
    def warnings(self) -> list[str]:
        confounds = self.differences[self.differences.confound]
        return [
            f"{name} differs from {first} in {', '.join(rows.measure).replace('_', ' ')}."
            for (name, first), rows in confounds.groupby(["set", "against"], sort=False)
        ]


def survey_images(
    folders: Sources, out: Path | str, *, by: Sequence[str] = (), classic: bool = False
) -> Survey:
    """Measure each folder as a set or, with `by`, each combination of those columns of its images.tsv.

    Every set is compared with the first. `classic` adds the generated sets, and is implied by no folders.
    """
    sets = _read_sets(as_paths(folders), [column_name(name) for name in by])
    images = {name: _load(list(files)) for name, files in sets.items()}
    first, *others = list(sets) or [""]
    rows = [row for name in others for row in _compare(first, name, images, sets)]
    if classic or not sets:
        images |= {f"({name})": generator(SIZE_PX, seeded(name)) for name, generator in GENERATORS.items()}
    result = Survey(
        pd.DataFrame(_summarise(name, values) for name, values in images.items()),
        pd.DataFrame(rows, columns=["set", "against", "measure", "distance", "p", "confound"]).astype(
            {"confound": bool}
        ),
    )
    write_table(Path(out, "variation.tsv"), result.variation)
    write_table(Path(out, "differences.tsv"), result.differences)
    write_json(
        Path(out, "variation.json"),
        {"format_version": FORMAT_VERSION, "by": list(by), "software": software_versions()},
    )
    save_figure(Path(out, "variation.png"), variation_figure(result.variation))
    return result


def _read_sets(folders: list[Path], by: list[str]) -> dict[str, dict[Path, str]]:
    """By set, the class of each file."""
    sets: dict[str, dict[Path, str]] = {}
    names = [folder.resolve().name for folder in folders]
    for number, (folder, name) in enumerate(zip(folders, names, strict=True), start=1):
        if not folder.is_dir():
            raise StriateError(f"{folder} is not a folder. Put each set of images in one.")
        listed = read_catalogue(folder)
        own = [f"{name} {number}" if names.count(name) > 1 else name] * (len(folders) > 1 or not by)
        # The catalogue's order decides which set comes first.
        places = {file: place for place, file in enumerate(listed)}
        for path in sorted(find_images(folder), key=lambda path: places.get(path.name, len(places))):
            row = listed.get(path.name, {})
            for column in by:
                if column not in row:
                    hint = suggestion(column, row) if row else "List it there."
                    raise StriateError(f"{folder / CATALOGUE} gives no {column!r} for {path.name}. {hint}")
            label = " ".join([*own, *(row[column] for column in by if row[column] != MISSING)]) or MISSING
            sets.setdefault(label, {})[path] = row.get("class", MISSING)
    if len(sets) > MAX_SETS or sum(map(len, sets.values())) > MAX_IMAGES:
        raise StriateError(
            f"The limits are {MAX_SETS} sets and {MAX_IMAGES:,} images. Measure fewer at once."
        )
    return sets


def _load(paths: list[Path]) -> Floats:
    return np.array([np.asarray(read_grey(path, (SIZE_PX, SIZE_PX), 128)) / 255 for path in paths])


def _summarise(name: str, images: Floats) -> dict[str, object]:
    points = describe(images)
    means = {f"mean_{measure}": round(points[measure].mean(), 4) for measure in MEASURES[:2]}
    spread = {measure: float(f"{variation(points[measure]):.4g}") for measure in MEASURES}
    return {"set": name, "n_images": len(images), **means, **spread}


def _compare(
    first: str, second: str, images: dict[str, Floats], sets: dict[str, dict[Path, str]]
) -> list[tuple[object, ...]]:
    classes = [list(sets[name].values()) for name in (first, second)]
    # Where one set's images were made from the other's, each is compared with its own source.
    paired = set(classes[1]) <= set(classes[0]) or set(classes[0]) <= set(classes[1])
    strata = np.unique(classes[0] + classes[1], return_inverse=True)[1].astype(float) * paired
    is_second = np.repeat([0.0, 1.0], [len(own) for own in classes])
    rows: list[tuple[object, ...]] = []
    for measure, points in describe(np.concatenate([images[first], images[second]])).items():
        found = difference(points, is_second, strata, seeded(first, second))
        rows.append(
            (
                second,
                first,
                measure,
                float(f"{found.distance:.4g}"),
                found.p,
                found.p <= ALPHA / len(MEASURES),
            )
        )
    return rows


def variation_figure(table: pd.DataFrame) -> Figure:
    """Squares whose areas show each set's variation, relative to the largest in each measure."""
    values = table[list(MEASURES)].to_numpy(float)
    sides = 0.86 * np.sqrt(values / np.maximum(values.max(axis=0), 1e-12))
    with new_figure(1.5 + 0.42 * len(table), 5.5) as figure:
        axes = figure.subplots()
        for (row, column), side in np.ndenumerate(sides):
            axes.bar(column, side, side, row - side / 2, color="#26374a")
        axes.set_xticks(
            range(len(MEASURES)), [name.replace("_", " ") for name in MEASURES], rotation=45, ha="left"
        )
        axes.set_yticks(range(len(table)), table["set"])
        axes.set(xlim=(-0.5, len(MEASURES) - 0.5), ylim=(len(table) - 0.5, -0.5), aspect=1, frame_on=False)
        axes.tick_params(length=0, labeltop=True, labelbottom=False, top=True, bottom=False)
        axes.set_xlabel("Area: variation from image to image")
    return figure
