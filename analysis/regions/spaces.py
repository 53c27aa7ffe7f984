"""The `Space` of an image: the midline of a volume, or the meshes of a surface."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.affines import apply_affine

from striate.analysis.anatomy.atlases import HEMISPHERES
from striate.analysis.anatomy.freesurfer import AVERAGES, read_surface
from striate.analysis.anatomy.images import read_volumes, template_of
from striate.analysis.layouts import Image
from striate.analysis.regions.space import Geometry, Space
from striate.analysis.surface_masks import both_sides
from striate.analysis.surfaces import CORTEX, Part, structure_in_name
from striate.analysis.volumes import Grid, reading
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

_BRIGHT = 0.15
"""Of the 98th percentile of the image."""


def open_space(image: Image, surfaces: Sequence[Path], freesurfer: Path | None) -> Space:
    """Meshes come from `surfaces` or, without any, from a FreeSurfer subject or template that fits."""
    layout = image.grid
    if isinstance(layout, Grid):
        return Space(layout, 0.0 if template_of(image.path, layout) else _midline_mm(image.path, layout))
    files = [side for path in surfaces for side in both_sides(path)]
    geometries = [
        (_given(part, files, image.path) if files else _found(part, freesurfer)) if part.n_vertices else None
        for part in layout.parts
    ]
    return Space(layout, geometries=geometries)


def first_volume(path: Path) -> Floats:
    return np.asarray(np.nan_to_num(read_volumes(path, 1)[1][0], posinf=0, neginf=0), float)


def _midline_mm(path: Path, grid: Grid) -> float:
    """The middle of the head, which is seldom that of the scanner."""
    values = np.abs(first_volume(path))
    head = np.argwhere(values >= _BRIGHT * np.percentile(values, 98))
    return float(apply_affine(grid.affine, head.mean(axis=0))[0])


def _read_geometry(path: Path) -> Geometry:
    with reading(path, "GIFTI or FreeSurfer surface"):
        image: Any = nib.load(path) if ".gii" in path.suffixes else None
        xyz_mm, triangles = image.agg_data(("pointset", "triangle")) if image else read_surface(path)
        if np.shape(xyz_mm)[1:] != (3,) or np.shape(triangles)[1:] != (3,) or triangles.max() >= len(xyz_mm):
            raise ValueError("it lacks vertices or triangles")
    return Geometry(np.asarray(xyz_mm, float), np.asarray(triangles, np.intp))


def _given(part: Part, files: Sequence[Path], owner: Path) -> Geometry:
    fitting = [path for path in files if not part.structure or structure_in_name(path) == part.structure]
    if len(fitting) != 1:
        raise StriateError(
            f"{len(fitting)} of the surfaces {', '.join(map(str, files))} are named as "
            f"{part.structure or 'its own'}, but {owner} needs one. Give a mesh for each hemisphere, with "
            "hemi-L or lh. in its name."
        )
    if len((geometry := _read_geometry(fitting[0])).xyz_mm) != part.n_vertices:
        raise StriateError(
            f"{fitting[0]} has {len(geometry.xyz_mm):,} vertices, but that hemisphere of {owner} has "
            f"{part.n_vertices:,}. Give the mesh that the data lie on."
        )
    return geometry


def _found(part: Part, freesurfer: Path | None) -> Geometry | None:
    if part.structure not in HEMISPHERES:
        return None
    return next((own for own in _candidates(part, freesurfer) if len(own.xyz_mm) == part.n_vertices), None)


def _candidates(part: Part, freesurfer: Path | None) -> Iterator[Geometry]:
    for subject in (freesurfer, *sorted(freesurfer.parent.glob("fsaverage*"))) if freesurfer else ():
        if (path := subject / "surf" / f"{HEMISPHERES[part.structure]}.white").is_file():
            yield _read_geometry(path)
    if part.n_vertices == AVERAGES["fsaverage5"]:
        # Slow to load. This mesh is installed with it, so nothing is fetched.
        from nilearn.datasets import fetch_surf_fsaverage  # type: ignore[import-untyped,unused-ignore]

        side = "left" if part.structure == CORTEX["L"] else "right"
        yield _read_geometry(Path(fetch_surf_fsaverage("fsaverage5")[f"white_{side}"]))
