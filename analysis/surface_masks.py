"""Regions on a surface, from FreeSurfer, GIFTI and CIFTI files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.cifti2.cifti2_axes import LabelAxis
from nibabel.freesurfer.io import read_annot, read_label
from numpy.typing import NDArray

from striate.analysis.surfaces import CIFTI_ENDINGS, Mesh, Part, load_cifti, load_gifti, structure_in_name
from striate.analysis.trials import Flags
from striate.analysis.volumes import marked, reading
from striate.protocols.errors import StriateError
from striate.protocols.files import read_text

SURFACE_ENDINGS = (".label", ".annot", ".gii", *CIFTI_ENDINGS)
_NO_REGION = ("???", "unknown", "medial_wall", "background")


def read_surface_mask(path: Path, mesh: Mesh, owner: object) -> Flags:
    """Which rows of `owner`'s mesh are nonzero or labelled. A file of one hemisphere leaves out the other.

    A `?` in the name, as in `?h.V1.label`, joins the files that fit it.
    """
    if "?" in path.name and (sides := sorted(path.parent.glob(path.name))):
        return np.asarray(np.any([_read(side, mesh, owner) for side in sides], axis=0))
    return _read(path, mesh, owner)


def _read(path: Path, mesh: Mesh, owner: object) -> Flags:
    if not path.name.endswith(SURFACE_ENDINGS):
        raise StriateError(
            f"{owner} lies on a surface, so its mask cannot be {path}. "
            "Give a .label, .annot, .label.gii, .func.gii, .dlabel.nii or .dscalar.nii file."
        )
    inside = np.zeros(mesh.shape, bool)
    if path.name.endswith(CIFTI_ENDINGS):
        _mark_cifti(inside, path, mesh, owner)
    elif path.suffix == ".label":
        _mark(inside, mesh, Part(structure_in_name(path), _label_vertices(path), 0), path, owner)
    else:
        structure, flags = _annotation(path) if path.suffix == ".annot" else _gifti(path)
        _mark(inside, mesh, Part(structure, np.flatnonzero(flags), len(flags)), path, owner)
    return inside


def _mark(inside: Flags, mesh: Mesh, region: Part, path: Path, owner: object) -> None:
    """Set the rows at `region`'s vertices. Its `n_vertices` is 0 if the file does not state one."""
    surfaces = [pair for pair in zip(mesh.parts, mesh.split(inside), strict=True) if pair[0].n_vertices]
    if region.structure:
        surfaces = [pair for pair in surfaces if pair[0].structure in (region.structure, "")]
    if len(surfaces) > 1:
        raise StriateError(f"{path} does not say which hemisphere it is. Begin its name with lh. or rh.")
    if not surfaces:
        raise StriateError(f"{path} lies in {region.structure}, but {owner} has only {mesh}.")
    ((part, rows),) = surfaces
    if region.n_vertices not in (0, part.n_vertices):
        found = f"{path} has {region.n_vertices:,} vertices"
    elif region.indices.max(initial=0) >= part.n_vertices:
        found = f"{path} lists the vertex {region.indices.max():,}"
    else:
        rows |= np.isin(part.indices, region.indices)
        return
    raise StriateError(
        f"{found}, but that surface of {owner} has {part.n_vertices:,}. Resample the mask to this mesh "
        "(mri_label2label, mri_surf2surf or wb_command -label-resample)."
    )


def _mark_cifti(inside: Flags, path: Path, mesh: Mesh, owner: object) -> None:
    """Match by vertex and voxel, since atlases seldom list the very rows that the series do."""
    own, axis, stored = load_cifti(path)
    _check_one(len(axis), path)
    if isinstance(axis, LabelAxis):
        flags = _labelled(stored[0], {key: name for key, (name, _) in axis.label[0].items()})
    else:
        flags = marked(stored[0], path)
    structures = {part.structure for part in mesh.parts}
    for part, chosen in zip(own.parts, own.split(flags), strict=True):
        if part.n_vertices and part.structure in structures:
            _mark(inside, mesh, Part(part.structure, part.indices[chosen], part.n_vertices), path, owner)
        elif not part.n_vertices and own.volume and mesh.volume:
            mesh.volume.check(own.volume, owner, path)
            volume = own.volume.fill(part.indices, chosen)
            for target, rows in zip(mesh.parts, mesh.split(inside), strict=True):
                if not target.n_vertices:
                    rows |= volume[tuple(target.indices.T)]


def _label_vertices(path: Path) -> NDArray[np.intp]:
    lines = read_text(path).splitlines()
    with reading(path, "FreeSurfer label"):
        n_stated = int(lines[1])
        vertices = np.asarray(read_label(lines, read_scalars=True)[0] if n_stated else [], np.intp)
    if len(vertices) != n_stated:
        raise StriateError(f"{path} lists {len(vertices):,} of its {n_stated:,} vertices. Copy it again.")
    if (vertices < 0).any():
        raise StriateError(f"{path} has the vertex {vertices.min()}, so it was not drawn on a surface.")
    return vertices


def _annotation(path: Path) -> tuple[str, Flags]:
    with reading(path, "FreeSurfer annotation"):
        keys, colours, names = read_annot(path, orig_ids=True)
        # The table keeps a row for each number up to the highest, but a name only for those in use.
        used = colours[:, -1] if len(colours) == len(names) else colours[colours.any(axis=1), -1]
        table = dict(zip(used.tolist(), (name.decode() for name in names), strict=True))
    return structure_in_name(path), _labelled(keys, table) & np.isin(keys, used)


def _gifti(path: Path) -> tuple[str, Flags]:
    part, maps, image = load_gifti(path)
    _check_one(len(maps), path)
    table = {label.key: getattr(label, "label", None) or "" for label in image.labeltable.labels}
    return part.structure, _labelled(maps[0], table) if table else marked(maps[0], path)


def _labelled(keys: NDArray[Any], names: Mapping[int, str]) -> Flags:
    """Where the key is neither zero nor that of a name which atlases give to what they leave out."""
    blank = [key for key, name in names.items() if name.lower() in _NO_REGION]
    return np.asarray((keys > 0) & ~np.isin(keys, blank))


def _check_one(n_maps: int, path: Path) -> None:
    if n_maps != 1:
        raise StriateError(f"{path} has {n_maps} maps; a mask has one.")
