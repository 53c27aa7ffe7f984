"""GIFTI and CIFTI files as time x units arrays, and values on units as such files again."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.cifti2.cifti2 import Cifti2MetaData
from nibabel.cifti2.cifti2_axes import BrainModelAxis, ScalarAxis, SeriesAxis
from nibabel.gifti.gifti import GiftiDataArray, GiftiMetaData
from numpy.typing import NDArray

from striate.analysis.volumes import CHUNK_VALUES, MAX_VOLUMES, Grid, Singles, Voxels, check_size, reading
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, write_bytes

CORTEX = {"L": "CORTEX_LEFT", "R": "CORTEX_RIGHT"}
CIFTI_ENDINGS = (".dtseries.nii", ".dscalar.nii", ".dlabel.nii")
_GIFTI_NAMES = {"CORTEX_LEFT": "CortexLeft", "CORTEX_RIGHT": "CortexRight"}
_STRUCTURE_KEY = "AnatomicalStructurePrimary"
_DESCRIPTION = {"Description": f"striate format {FORMAT_VERSION}"}
_HEMISPHERE = re.compile(r"(?:^|[._-])(?:hemi-([LR])|([lr])h|([LR]))(?=[._-])")


@dataclass(frozen=True)
class Part:
    """The rows of a file that lie in one structure."""

    structure: str
    """As CIFTI names it, less the prefix. Empty if a GIFTI file does not say."""
    indices: NDArray[np.intp]
    """Vertex numbers, (rows,), or below the cortex voxel indices, (rows, 3)."""
    n_vertices: int
    """Of the whole surface, which may have more than there are rows; 0 for voxels."""


@dataclass(frozen=True)
class Mesh:
    """Where the rows of a CIFTI file lie, or those of GIFTI hemispheres laid end to end, left first.

    It stands in for a `Grid` of one dimension, so its `voxels` are row numbers: (units, 1).
    """

    parts: tuple[Part, ...]
    cifti: bool
    volume: Grid | None = None
    """The grid of the parts that are voxels."""

    @property
    def shape(self) -> tuple[int, ...]:
        return (sum(len(part.indices) for part in self.parts),)

    def __str__(self) -> str:
        sizes = [f"{len(part.indices):,} in {part.structure or 'one surface'}" for part in self.parts[:2]]
        return f"{self.shape[0]:,} {'CIFTI rows' if self.cifti else 'vertices'} ({', '.join(sizes)})"

    def check(self, other: object, name: object, other_name: object) -> None:
        """Refuse `other` unless its rows are these."""
        if not isinstance(other, Mesh) or str(other) != str(self) or len(other.parts) != len(self.parts):
            found = f"{other_name} has {other if isinstance(other, Mesh) else 'a grid'}"
            raise StriateError(f"{found}, but {name} has {self}. Give files of one mesh and form.")
        for ours, theirs in zip(self.parts, other.parts, strict=True):
            alike = (ours.structure, ours.n_vertices) == (theirs.structure, theirs.n_vertices)
            if not (alike and np.array_equal(ours.indices, theirs.indices)):
                raise StriateError(
                    f"{other_name} and {name} hold different places in {ours.structure}. "
                    "Give files of one mesh and form."
                )
        if self.volume and other.volume:
            self.volume.check(other.volume, name, other_name)

    def fill(self, voxels: Voxels, values: NDArray[Any]) -> NDArray[Any]:
        """All rows, with `values` at `voxels` and zero elsewhere."""
        rows = np.zeros(self.shape, values.dtype)
        rows[voxels[:, 0]] = values
        return rows

    def split(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """`values`, (..., rows), for each part."""
        return np.split(values, np.cumsum([len(part.indices) for part in self.parts])[:-1], axis=-1)


@dataclass(frozen=True)
class SurfaceHeader:
    """What a CIFTI file, or the GIFTI files of one run, say of themselves."""

    paths: tuple[Path, ...]
    grid: Mesh
    n_volumes: int
    tr_s: float | None
    """Always None for GIFTI, whose TimeStep is variously seconds, milliseconds or 0."""

    @property
    def path(self) -> Path:
        return self.paths[0]


def structure_in_name(path: Path) -> str:
    """The hemisphere that a name such as lh.V1.label, x_hemi-L_y.gii or x.L.y.gii states, or nothing."""
    sides = {"".join(groups).upper() for groups in _HEMISPHERE.findall(path.name)}
    return CORTEX[sides.pop()] if len(sides) == 1 else ""


def both_hemispheres(paths: Sequence[Path]) -> list[list[Path]]:
    """The files of each run, in order: two GIFTI files whose names differ only in their side, or any one."""
    runs: dict[object, list[Path]] = {}
    for index, path in enumerate(paths):
        sided = path.suffix == ".gii" and structure_in_name(path)
        runs.setdefault(path.parent / _HEMISPHERE.sub("_", path.name) if sided else index, []).append(path)
    return list(runs.values())


def load_gifti(path: Path) -> tuple[Part, list[NDArray[Any]], Any]:
    """A GIFTI file's surface, its volumes or maps, each (vertices,), and the nibabel image."""
    with reading(path, "GIFTI"):
        image: Any = nib.load(path)
        intents = {nib.nifti1.intent_codes.label[array.intent] for array in image.darrays}
        volumes = [row for array in image.darrays for row in array.data.reshape(len(array.data), -1).T]
    if intents & {"pointset", "triangle", "node index"} or len({len(row) for row in volumes}) != 1:
        raise StriateError(
            f"{path} does not hold one value for every vertex in each of its arrays. "
            "Give a .func.gii or .label.gii file of the whole surface."
        )
    stated = image.meta.get(_STRUCTURE_KEY) or image.darrays[0].meta.get(_STRUCTURE_KEY)
    inside = next((structure for structure, name in _GIFTI_NAMES.items() if name == stated), "")
    if (named := structure_in_name(path)) and inside and named != inside:
        raise StriateError(f"{path} is named as {named}, but says that it is {stated}. Copy the right file.")
    return Part(named or inside, np.arange(len(volumes[0])), len(volumes[0])), volumes, image


def load_cifti(path: Path) -> tuple[Mesh, Any, Any]:
    """A dense CIFTI file's mesh, its other axis, and its values, (volumes or maps, rows), still on disk."""
    with reading(path, "CIFTI"):
        image: Any = nib.load(path, mmap=False)
        axes = [image.header.get_axis(i) for i in range(image.ndim)] if type(image) is nib.Cifti2Image else []
        if len(axes) != 2 or not isinstance(models := axes[1], BrainModelAxis):
            raise StriateError(f"{path} is not a dense CIFTI-2 file. Give a dtseries, dscalar or dlabel.")
        stored = image.dataobj
        if stored.shape != (described := (len(axes[0]), len(models))):
            raise StriateError(
                f"{path} holds {stored.shape} values but describes {described}. Make it again."
            )
        stored[:, -1]  # a file that is cut short fails here, before any long work
    parts = []
    for name, rows, _ in models.iter_structures():
        n_vertices = models.nvertices.get(name, 0)
        indices = models.vertex[rows] if n_vertices else models.voxel[rows]
        if (indices >= (n_vertices or models.volume_shape)).any():
            raise StriateError(f"{path} lists places beyond the end of {name}. Make it again.")
        parts.append(Part(str(name).removeprefix("CIFTI_STRUCTURE_"), indices, n_vertices))
    volume = None if models.affine is None else Grid(tuple(models.volume_shape), models.affine)
    return Mesh(tuple(parts), True, volume), axes[0], stored


def read_surface_header(paths: Sequence[Path]) -> SurfaceHeader:
    """Of one CIFTI file, or of one or both GIFTI hemispheres."""
    if paths[0].suffix == ".gii":
        header = _gifti_header(paths)
    else:
        mesh, axis, _ = load_cifti(paths[0])
        timed = isinstance(axis, SeriesAxis) and axis.unit == "SECOND" and axis.step > 0
        header = SurfaceHeader((paths[0],), mesh, len(axis), float(axis.step) if timed else None)
    if header.n_volumes > MAX_VOLUMES:
        raise StriateError(f"{header.path} has {header.n_volumes:,} volumes; the limit is {MAX_VOLUMES:,}.")
    return header


def _gifti_header(paths: Sequence[Path]) -> SurfaceHeader:
    def describe(path: Path) -> tuple[Part, int, Path]:
        part, volumes, _ = load_gifti(path)
        return part, len(volumes), path

    parts, counts, ordered = zip(*sorted(map(describe, paths), key=lambda own: own[0].structure), strict=True)
    if len(paths) > 1 and [part.structure for part in parts] != list(CORTEX.values()):
        raise StriateError(
            f"{paths[0]} and {paths[1].name} are not two hemispheres. Name them hemi-L, hemi-R."
        )
    if counts[0] != counts[-1]:
        raise StriateError(
            f"{ordered[0]} has {counts[0]} volumes, but {ordered[1].name} has {counts[1]}. "
            "Copy both hemispheres of the run again."
        )
    return SurfaceHeader(ordered, Mesh(parts, False), counts[0], None)


def read_surface_series(header: SurfaceHeader, voxels: Voxels, n_volumes: int | None = None) -> Singles:
    """The first `n_volumes` (by default all) at `voxels`: (volumes, units).

    CIFTI streams past a few rows at a time. GIFTI is XML, and is read a hemisphere at a time.
    """
    n_volumes, rows = n_volumes or header.n_volumes, voxels[:, 0]
    check_size(header.path, n_volumes, len(rows))
    series = np.empty((n_volumes, len(rows)), np.float32)
    if header.grid.cifti:
        stored, step = load_cifti(header.path)[2], max(1, CHUNK_VALUES // header.n_volumes)
        for start in range(0, header.grid.shape[0], step):
            if (units := np.flatnonzero((rows >= start) & (rows < start + step))).size:
                series[:, units] = stored[:, start : start + step][:n_volumes, rows[units] - start]
        return series
    start = 0
    for path, part in zip(header.paths, header.grid.parts, strict=True):
        if (units := np.flatnonzero((rows >= start) & (rows < start + part.n_vertices))).size:
            vertices = rows[units] - start
            for index, volume in enumerate(load_gifti(path)[1][:n_volumes]):
                series[index, units] = volume[vertices]
        start += part.n_vertices
    return series


def write_gifti(path: Path, part: Part, values: Singles, names: Sequence[str]) -> None:
    """Write one hemisphere's maps, (names, vertices)."""
    arrays = [GiftiDataArray(row, meta={"Name": n}) for row, n in zip(values, names, strict=True)]
    side = {_STRUCTURE_KEY: _GIFTI_NAMES[part.structure]} if part.structure else {}
    meta = GiftiMetaData(_DESCRIPTION | side)
    write_bytes(path, nib.GiftiImage(darrays=arrays, meta=meta).to_bytes())


def write_cifti(path: Path, mesh: Mesh, values: Singles, names: Sequence[str]) -> None:
    """Write maps, (names, rows), as a dscalar file."""
    space = {"affine": mesh.volume.affine, "volume_shape": mesh.volume.shape} if mesh.volume else {}
    models = [
        BrainModelAxis.from_surface(part.indices, part.n_vertices, f"CIFTI_STRUCTURE_{part.structure}")
        if part.n_vertices
        else BrainModelAxis(f"CIFTI_STRUCTURE_{part.structure}", voxel=part.indices, **space)
        for part in mesh.parts
    ]
    image = nib.Cifti2Image(values, (ScalarAxis(names), reduce(add, models)))
    image.header.matrix.metadata = Cifti2MetaData(_DESCRIPTION)
    image.nifti_header.set_intent("ConnDenseScalar", name="ConnDenseScalar")
    write_bytes(path, image.to_bytes())
