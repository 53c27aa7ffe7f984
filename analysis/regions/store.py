"""Writing the region table, and the masks that striate made."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from striate.analysis.layouts import write_map
from striate.analysis.regions.builder import Region
from striate.analysis.regions.masks import MADE, Folder, Sidecar, as_one
from striate.analysis.regions.paths import relative_text
from striate.analysis.regions.space import SIDES, Space
from striate.analysis.volumes import Grid
from striate.protocols.files import write_json
from striate.protocols.images import file_hash
from striate.protocols.tables import write_table

_COUNTS = ["n_units", "n_left", "n_right"]
_MEASURES = ["volume_mm3", *(f"{side}_{axis}_mm" for side in SIDES for axis in "xyz")]
COLUMNS = ["name", "status", "source", *_COUNTS, *_MEASURES, "fits", "file", "definition", "note"]


def _measure(region: Region, space: Space, min_units: int) -> dict[str, object]:
    if (sides := region.sides) is None:
        return {"status": "undefined"}
    n_units = np.count_nonzero(sides)
    row: dict[str, object] = {"status": "ok" if n_units else "empty", "n_units": n_units}
    if 0 < n_units < min_units:
        row |= {
            "status": "small",
            "note": f"It has {n_units} {space.unit}, fewer than {min_units}. {region.note}",
        }
    if isinstance(space.layout, Grid):
        row["volume_mm3"] = round(n_units * abs(np.linalg.det(space.layout.affine)), 1)
    for side, code in SIDES.items():
        row[f"n_{side}"] = len(xyz_mm := space.xyz_mm(sides == code))
        if len(xyz_mm):
            centre = xyz_mm.mean(axis=0).round(1) + 0.0
            row |= {f"{side}_{axis}_mm": value for axis, value in zip("xyz", centre, strict=True)}
    return row


def store_regions(
    folder: Folder,
    regions: Mapping[str, Region],
    space: Space,
    min_units: int,
    homes: Sequence[Path],
    localizers: Sequence[str] = (),
) -> pd.DataFrame:
    """Replace the table and striate's own masks, and return the table. Notes name files from `homes`."""
    folder.path.mkdir(parents=True, exist_ok=True)
    earlier, rows, drafts = {path.name: [file_hash(path)] for path in folder.untouched()}, [], []
    with TemporaryDirectory(prefix=".", dir=folder.path) as scratch:
        for name, region in regions.items():
            file = region.file
            if not file and region.sides is not None and len(units := np.argwhere(region.sides)):
                base = Path(scratch, f"{folder.stem}_label-{name}{MADE}_mask")
                drafts += (paths := write_map(space.layout, base, units, np.ones(len(units), bool)))
                (file,) = as_one(paths)
            row = {"name": name, "source": region.source, "fits": "+".join(region.fits), "note": region.note}
            row |= {"file": file.name if file else "", "definition": region.definition}
            rows.append(row | _measure(region, space, min_units))
        table = pd.DataFrame(rows, columns=COLUMNS).astype(dict.fromkeys(_COUNTS, "Int64"))
        table["note"] = [relative_text(note, homes).strip() for note in table.note]
        made = {path.name: [file_hash(path)] for path in drafts}
        # Both versions are owned up to first, so that an interruption leaves none that looks edited.
        either = {name: earlier.get(name, []) + made.get(name, []) for name in earlier | made}
        write_json(folder.sidecar, Sidecar(made=either, localizers=list(localizers)).model_dump())
        for name in earlier.keys() - made.keys():
            (folder.path / name).unlink()
        for path in drafts:
            path.replace(folder.path / path.name)
    write_table(folder.table, table.mask(table.eq("").fillna(False).astype(bool)))
    write_json(folder.sidecar, Sidecar(made=made, localizers=list(localizers)).model_dump())
    return table
