"""Reading a participant's regions, as every analysis does."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from striate.analysis.layouts import Layout, read_region
from striate.analysis.regions.masks import Folder, on_surface
from striate.analysis.regions.paths import relative_text
from striate.analysis.surface_masks import both_sides
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, read_header
from striate.protocols.errors import StriateError
from striate.protocols.study import Study, label
from striate.protocols.tables import MISSING, read_table

_REBUILD = "Run striate roi to make the table again."
_STATUS_WORDS = {"undefined": "not defined"}


class Row(NamedTuple):
    """The columns that analyses need. Cells with n/a are empty."""

    name: str
    status: str
    source: str
    fits: str
    file: str
    note: str


@dataclass(frozen=True)
class Regions:
    """All by name, in the table's order."""

    masks: dict[str, Flags] = field(default_factory=dict)
    """Those that hold a unit, as arrays of the layout's shape."""
    files: dict[str, Path] = field(default_factory=dict)
    """Of those, for `read_betas` and `--mask`. A ? stands for both hemispheres."""
    rows: dict[str, Row] = field(default_factory=dict)
    """Of all regions, with or without a mask."""

    @property
    def warnings(self) -> list[str]:
        return row_warnings(self.rows.values())


def row_warnings(rows: Iterable[Row]) -> list[str]:
    """A sentence for each region that has a note, or for all that share one."""
    groups: dict[tuple[str, str], list[str]] = {}
    for row in rows:
        if row.note or row.status != "ok":
            groups.setdefault((row.status, row.note), []).append(row.name)
    warnings = []
    for (status, note), names in groups.items():
        state = (
            f" {'are' if names[1:] else 'is'} {_STATUS_WORDS.get(status, status)}." if status != "ok" else ":"
        )
        warnings.append(f"{', '.join(names)}{state} {note}".strip())
    return warnings


def region_folder(study: Study, sub: str) -> Folder:
    return Folder(study.region_mask(sub, "").parent, f"sub-{sub}")


def read_rows(folder: Folder) -> list[Row]:
    if not folder.table.exists():
        return []
    folder.read_sidecar()
    table = read_table(folder.table, Row._fields)[list(Row._fields)].replace(MISSING, "")
    for line, file in table.file.items():
        if {"/", "\\"} & set(file) or file == "..":
            raise StriateError(f"{folder.table}, line {line}: {file!r} is not a file beside it. {_REBUILD}")
    if (twice := table.name[table.name.duplicated()]).size:
        raise StriateError(
            f"{folder.table}, line {twice.index[0]}: {twice.iloc[0]!r} comes twice. {_REBUILD}"
        )
    return [Row(*cells) for cells in table.itertuples(index=False)]


def read_regions(study: Study, sub: str, layout: Layout, owner: object) -> Regions:
    """The participant's regions for the data in `owner`: those of the table, and drawn masks.

    A table that was made for other data is refused. A drawn mask that does not fit gets a warning.
    """
    return read_folder(region_folder(study, label("sub", sub)), layout, owner)


def read_folder(folder: Folder, layout: Layout, owner: object) -> Regions:
    rows, drawn, found = {row.name: row for row in read_rows(folder)}, folder.drawn(layout), Regions()
    for name in dict.fromkeys([*rows, *drawn]):
        row, mask = rows.get(name), None
        if name in drawn and (drawn[name].suits(layout) or not row):
            listed, row = row, Row(name, "ok", "drawn", "", drawn[name].paths[0].name, "")
            try:
                mask = drawn[name].read(layout, owner)
            except StriateError as error:
                row = row._replace(
                    status="undefined", note=relative_text(str(error), folder.path.parents[2:3])
                )
            if mask is not None and listed and listed.file == row.file and listed.status != "empty":
                row = listed
            elif mask is not None and listed:
                row = row._replace(note=f"The drawn mask is newer than the table. {_REBUILD}")
        elif row and row.file and row.status != "empty":
            try:
                mask = read_region(folder.path / row.file, layout, owner)
            except StriateError as error:
                raise StriateError(
                    f"{folder.table} is out of date: its mask {row.file} is gone, damaged, or not on the "
                    f"grid or mesh of {owner}. {_REBUILD}"
                ) from error
        if row and mask is not None and mask.any():
            found.masks[name], found.files[name] = mask, folder.path / row.file
        if row:
            found.rows[name] = row if mask is None or mask.any() else row._replace(status="empty")
    return found


def protected_regions(study: Study, sub: str, task: str, layout: Layout) -> tuple[list[str], Flags]:
    """The units that a fit of `task` keeps out of its noise pool, and the files that say so.

    The fit of a localizer ignores the regions that rest on such fits. They do not exist when it first runs,
    so a second analysis would otherwise differ from the first.
    """
    folder = region_folder(study, sub)
    localizer, drawn = task in folder.read_sidecar().localizers, folder.drawn(layout)
    sources = {path: path.name for own in drawn.values() for path in own.paths}
    for row in read_rows(folder):
        if row.file and not (localizer and row.fits):
            sources.setdefault(folder.path / row.file, folder.table.name)
    masks = {path: mask for path in sources if (mask := _if_on(layout, path)) is not None}
    inside = np.zeros(layout.shape, bool)
    for mask in masks.values():
        inside |= mask
    return list(dict.fromkeys(sources[path] for path in masks)), inside


def _if_on(layout: Layout, path: Path) -> Flags | None:
    """A mask, unless it is for other data: any dataset may be fitted in several spaces."""
    if on_surface(path) == isinstance(layout, Grid) or not both_sides(path)[0].exists():
        return None
    if isinstance(layout, Grid):
        return read_region(path, layout, "the images") if layout.same(read_header(path).grid) else None
    try:
        return read_region(path, layout, "the images")
    except StriateError:
        return None
