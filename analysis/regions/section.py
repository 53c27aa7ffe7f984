"""A region table as commands print it and the report shows it."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from striate.analysis.anatomy.subject import Anatomy
from striate.analysis.regions.builder import Region
from striate.analysis.regions.figure import region_figure
from striate.analysis.regions.search import ALPHA, MAX_P
from striate.analysis.regions.space import SIDES, Space
from striate.analysis.regions.table import Row, row_warnings
from striate.analysis.sections import Section
from striate.protocols.errors import StriateError
from striate.protocols.tables import write_table

_N_CLUSTERS = 30
_METHODS = {
    "drawn": "{} came from masks that were supplied on the functional data.",
    "edited": "{} came from masks that were edited after they had been made.",
    "files": "{} came from imported masks or labels.",
    "atlas": "{} came from parcels of an atlas.",
    "union": "{} combined other regions.",
    "contrast": "{} held the clusters of a t map within a search region, as the table lists. "
    f"Unless a threshold was set, it was that of one-tailed p < {ALPHA}, Bonferroni-corrected for the search "
    f"region, and p < {MAX_P}.",
    "patch": "{} followed the rule of Smith and Muckli (2010) for the cortex that sees only the occluder.",
}


def region_section(
    regions: Mapping[str, Region], table: pd.DataFrame, space: Space, reference: Path, out: Path, stem: str
) -> Section:
    """Write the figure and the list of clusters into `out`."""
    counts = table.status.value_counts()
    faults = [f"{counts[word]} {word}" for word in ("small", "empty", "undefined") if word in counts]
    section = Section(
        title="Regions",
        headline=f"{len(table)} region{'s' * (len(table) != 1)}"
        + f" ({', '.join(faults)})" * bool(faults)
        + ".",
        warnings=row_warnings(Row(*cells) for cells in table[list(Row._fields)].itertuples(index=False)),
    )
    shown = {"name": "Region", "status": "Status", "n_units": space.unit.capitalize(), "n_left": "Left"}
    shown |= {"n_right": "Right", "volume_mm3": "mm³", "source": "Source", "definition": "Definition"}
    listed = table[list(shown)].astype(object).rename(columns=shown)
    section.add_table("Regions", listed.drop(columns=["mm³"] * bool(table.volume_mm3.isna().all())))
    defined = table[table.status != "undefined"]
    section.methods = " ".join(
        sentence.format(", ".join(names))
        for source, sentence in _METHODS.items()
        if (names := defined.name[defined.source == source].tolist())
    )
    if figure := region_figure(regions, space, reference):
        caption = "Regions by anatomy and by response. Where they overlap, the smaller lies on top"
        section.add_figure(out, f"{stem}_regions", figure, caption)
    else:
        _remove_figure(out, f"{stem}_regions")
    _add_clusters(section, regions, space, out, out / f"{stem}_clusters.tsv")
    return section


def _remove_figure(out: Path, name: str) -> None:
    for ending in ("png", "svg"):
        (out / "figures" / f"{name}.{ending}").unlink(missing_ok=True)


def _add_clusters(
    section: Section, regions: Mapping[str, Region], space: Space, out: Path, path: Path
) -> None:
    sides = {code: side for side, code in SIDES.items()}
    rows = [
        (name, sides.get(own.side), own.n_units, round(own.peak_t, 2), *(own.peak_mm.round(1) + 0.0))
        for name, region in regions.items()
        for own in region.clusters
    ]
    if not rows:
        path.unlink(missing_ok=True)
        return
    table = pd.DataFrame(rows, columns=["region", "side", "n_units", "peak_t", "x_mm", "y_mm", "z_mm"])
    write_table(path, table)
    section.add_files(out, path)
    table.columns = ["Region", "Side", space.unit.capitalize(), "Peak t", "x (mm)", "y (mm)", "z (mm)"]
    largest = table.nlargest(_N_CLUSTERS, table.columns[2]).sort_index()
    section.add_table(
        "Clusters" if len(largest) == len(table) else f"The {_N_CLUSTERS} largest clusters", largest
    )


def add_anatomy(
    section: Section, anatomy: Anatomy | None, regions: Mapping[str, Region], out: Path, stem: str
) -> None:
    """Join to `section` the anatomy's own, which shows how well labels can have landed."""
    _remove_figure(out, f"{stem}_anatomy")
    if anatomy:
        imported = {name: own for name, own in regions.items() if own.source in ("atlas", "files")}
        masks = {name: own.sides > 0 for name, own in imported.items() if own.sides is not None}
        try:
            more = anatomy.section(out, stem, masks)
        except StriateError as error:  # such as surfaces that recon-all has yet to make
            more = Section(title="Anatomy", warnings=[*anatomy.warnings, f"There is no overlay. {error}"])
        section.methods = f"{more.methods} {section.methods}".strip()
        section.headline = f"{section.headline} {more.headline}".strip()
        section.warnings += more.warnings
        section.tables += more.tables
        section.figures |= more.figures
        section.files += more.files
