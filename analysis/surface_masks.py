"""Regions on a surface, from FreeSurfer, GIFTI and CIFTI files."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.cifti2.cifti2_axes import LabelAxis
from nibabel.freesurfer.io import read_annot, read_label
from numpy.typing import NDArray

from striate.analysis.surfaces import CIFTI_ENDINGS, Mesh, Part, load_cifti, load_gifti, structure_in_name
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, marked, reading
from striate.protocols.errors import StriateError
from striate.protocols.files import read_text
from striate.protocols.geometry import Floats

SURFACE_ENDINGS = (".label", ".annot", ".gii", *CIFTI_ENDINGS)
_NO_REGION = re.compile(
    r"(?:(?:ctx[-_])?[lr]h?[-_.]|background\+freesurfer_defined_)?(?:\?\?\?|unknown|medial_wall|background)",
    re.IGNORECASE,
)
Keys = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Labels:
    """What one file labels in one hemisphere or on one grid."""

    path: Path
    part: Part
    """Only the labelled places. Its `n_vertices` is 0 if the file does not state one."""
    keys: Keys
    """The label of each place."""
    names: Mapping[int, str]
    """By key. Empty if the file has only numbers."""
    grid: Grid | None = None
    """If the places are voxels."""
    subject: str = ""
    """Whose surface a .label file says it was drawn on."""
    places_mm: Floats | None = None
    """Where a .label file says its vertices lie: (places, 3)."""


def read_surface_mask(path: Path, mesh: Mesh, owner: object) -> Flags:
    """Which rows of `owner`'s mesh are nonzero or labelled. A file of one hemisphere leaves out the other.

    A `?` in the name, as in `?h.V1.label`, joins the files that fit it.
    """
    if not path.name.endswith(SURFACE_ENDINGS):
        raise StriateError(
            f"{owner} lies on a surface, so its mask cannot be {path}. "
            "Give a .label, .annot, .label.gii, .func.gii, .dlabel.nii or .dscalar.nii file."
        )
    inside = np.zeros(mesh.shape, bool)
    for labels in (labels for side in both_sides(path) for labels in read_surface_labels(side)):
        inside |= keys_on_mesh(labels, mesh, owner) > 0
    return inside


def both_sides(path: Path) -> list[Path]:
    """The files that fit a name with a `?`, or else `path` itself."""
    return ("?" in path.name and sorted(path.parent.glob(path.name))) or [path]


def read_surface_labels(path: Path) -> list[Labels]:
    """A file's labels: for CIFTI those of each structure."""
    if path.name.endswith(CIFTI_ENDINGS):
        return _cifti(path)
    if path.suffix == ".label":
        return [_label(path)]
    return [_annotation(path) if path.suffix == ".annot" else _gifti(path)]


def keys_on_mesh(labels: Labels, mesh: Mesh, owner: object) -> Keys:
    """The key at each row of `owner`'s mesh, or 0.

    Rows are matched by vertex and voxel, since atlases seldom list the very rows that the series do.
    """
    keys, region, path = np.zeros(mesh.shape, np.intp), labels.part, labels.path
    pairs = list(zip(mesh.parts, mesh.split(keys), strict=True))
    if labels.grid:
        if mesh.volume:
            mesh.volume.check(labels.grid, owner, path)
            volume = labels.grid.fill(region.indices, labels.keys)
            for part, rows in (pair for pair in pairs if not pair[0].n_vertices):
                rows[:] = volume[tuple(part.indices.T)]
        return keys
    surfaces = [pair for pair in pairs if pair[0].n_vertices]
    if path.name.endswith(CIFTI_ENDINGS) and all(part.structure != region.structure for part, _ in surfaces):
        return keys
    if region.structure:
        surfaces = [pair for pair in surfaces if pair[0].structure in (region.structure, "")]
    if len(surfaces) > 1:
        raise no_hemisphere(path)
    if not surfaces:
        raise StriateError(f"{path} lies in {region.structure}, but {owner} has only {mesh}.")
    ((part, rows),) = surfaces
    rows[:] = keys_on_vertices(labels, part.n_vertices, owner)[part.indices]
    return keys


def no_hemisphere(path: Path) -> StriateError:
    return StriateError(f"{path} does not say which hemisphere it is. Begin its name with lh. or rh.")


def keys_on_vertices(labels: Labels, n_vertices: int, owner: object) -> Keys:
    """The key at each vertex of `owner`'s surface, or 0."""
    region = labels.part
    if region.n_vertices not in (0, n_vertices):
        found = f"{labels.path} has {region.n_vertices:,} vertices"
    elif region.indices.max(initial=0) >= n_vertices:
        found = f"{labels.path} lists the vertex {region.indices.max():,}"
    else:
        keys = np.zeros(n_vertices, np.intp)
        keys[region.indices] = labels.keys
        return keys
    raise StriateError(
        f"{found}, but that surface of {owner} has {n_vertices:,}. Resample the mask to this mesh "
        "(mri_label2label, mri_surf2surf or wb_command -label-resample)."
    )


def labelled(
    path: Path, part: Part, keys: Keys, names: Mapping[int, str], grid: Grid | None = None
) -> Labels:
    """The places whose key is neither zero nor that of a name which atlases give to what they leave out."""
    blank = [key for key, name in names.items() if _NO_REGION.fullmatch(name)]
    kept = (keys != 0) & ~np.isin(keys, blank)
    return Labels(path, Part(part.structure, part.indices[kept], part.n_vertices), keys[kept], names, grid)


def whole_keys(values: NDArray[Any], path: Path) -> Keys:
    """A mask or an atlas without names as integers. A mask's one value may be a fraction, which becomes 1."""
    inside = marked(values, path)
    whole = np.where(inside, values, 0).round().clip(-(2**31), 2**31).astype(np.intp)
    return np.where(inside & (whole == 0), 1, whole)


def _keys(values: NDArray[Any], names: Mapping[int, str], path: Path) -> Keys:
    return np.nan_to_num(values).round().clip(0).astype(np.intp) if names else whole_keys(values, path)


def _cifti(path: Path) -> list[Labels]:
    own, axis, stored = load_cifti(path)
    _check_one(len(axis), path)
    names = {key: name for key, (name, _) in axis.label[0].items()} if isinstance(axis, LabelAxis) else {}
    return [
        labelled(path, part, keys, names, None if part.n_vertices else own.volume)
        for part, keys in zip(own.parts, own.split(_keys(stored[0], names, path)), strict=True)
    ]


def _label(path: Path) -> Labels:
    lines = read_text(path).splitlines()
    with reading(path, "FreeSurfer label"):
        n_stated = int(lines[1])
        vertices = np.asarray(read_label(lines, read_scalars=True)[0] if n_stated else [], np.intp).ravel()
        places_mm = np.loadtxt(lines, skiprows=2, usecols=(1, 2, 3), ndmin=2) if n_stated else None
    if len(vertices) != n_stated:
        raise StriateError(f"{path} lists {len(vertices):,} of its {n_stated:,} vertices. Copy it again.")
    if (vertices < 0).any():
        raise StriateError(f"{path} has the vertex {vertices.min()}, so it was not drawn on a surface.")
    subject = re.search(r"from subject +(?!vox2ras)(\S+)", lines[0])
    part = Part(structure_in_name(path), vertices, 0)
    return Labels(path, part, np.ones_like(vertices), {}, None, subject[1] if subject else "", places_mm)


def _annotation(path: Path) -> Labels:
    with reading(path, "FreeSurfer annotation"):
        codes, colours, names = read_annot(path, orig_ids=True)
        # The table keeps a row for each number up to the highest, but a name only for those in use.
        used = colours[:, -1] if len(colours) == len(names) else colours[colours.any(axis=1), -1]
        table = dict(zip(used.tolist(), (name.decode() for name in names), strict=True))
    part = Part(structure_in_name(path), np.arange(len(codes)), len(codes))
    return labelled(path, part, np.where(np.isin(codes, used), codes, 0).astype(np.intp), table)


def _gifti(path: Path) -> Labels:
    part, maps, image = load_gifti(path)
    _check_one(len(maps), path)
    table = {label.key: getattr(label, "label", None) or "" for label in image.labeltable.labels}
    return labelled(path, part, _keys(maps[0], table, path), table)


def _check_one(n_maps: int, path: Path) -> None:
    if n_maps != 1:
        raise StriateError(f"{path} has {n_maps} maps; a mask has one.")
