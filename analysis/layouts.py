"""Series, masks and maps in whichever form the input has: NIfTI, GIFTI or CIFTI."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from striate.analysis.surface_masks import SURFACE_ENDINGS, read_surface_mask
from striate.analysis.surfaces import (
    CIFTI_ENDINGS,
    CORTEX,
    Mesh,
    Part,
    SurfaceHeader,
    read_surface_header,
    read_surface_series,
    write_cifti,
    write_gifti,
)
from striate.analysis.trials import Flags
from striate.analysis.volumes import (
    Grid,
    Header,
    Singles,
    Voxels,
    read_header,
    read_mask,
    read_series,
    write_image,
)
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, write_json

type Layout = Grid | Mesh
"""Where units lie. Both have `shape`, `check` and `fill`, and `voxels` index an array of that shape."""
type Image = Header | SurfaceHeader
"""Both have `path`, `grid`, `n_volumes` and `tr_s`."""
_SIDES = {structure: f"_hemi-{side}" for side, structure in CORTEX.items()}
_BEFORE_HEMI = re.compile(r"(?:_?(?:sub|ses|task|acq|ce|rec|dir|run)-[^_]+)+|.*")


def open_image(paths: Sequence[Path]) -> Image:
    """The header of one NIfTI or CIFTI file, or of one or both GIFTI hemispheres."""
    if paths[0].name.endswith((".gii", *CIFTI_ENDINGS)):
        return read_surface_header(paths)
    return read_header(paths[0])


def read_units(image: Image, voxels: Voxels, n_volumes: int | None = None) -> NDArray[Any]:
    """The first `n_volumes` (by default all) at `voxels`: (volumes, units), as 16-bit integers or float32."""
    if isinstance(image, Header):
        return read_series(image, voxels, n_volumes)
    return read_surface_series(image, voxels, n_volumes)


def read_region(path: Path, layout: Layout, owner: object) -> Flags:
    """A mask for the data in `owner`, as an array of `layout.shape`."""
    if isinstance(layout, Mesh):
        return read_surface_mask(path, layout, owner)
    if path.name.endswith(SURFACE_ENDINGS):
        raise StriateError(f"{path} lies on a surface, but {owner} is a volume. Give a NIfTI mask.")
    return read_mask(path, layout, owner)


def map_files(layout: Layout, base: Path) -> list[Path]:
    """The files of the map `base`, a path with no extension: one, or for GIFTI one for each hemisphere."""
    if isinstance(layout, Grid) or layout.cifti:
        return [base.with_name(base.name + (".nii.gz" if isinstance(layout, Grid) else ".dscalar.nii"))]
    at = len(_BEFORE_HEMI.findall(base.name)[0])
    return [
        base.with_name(f"{base.name[:at]}{_SIDES.get(part.structure, '')}{base.name[at:]}.func.gii")
        for part in layout.parts
    ]


def write_map(layout: Layout, base: Path, voxels: Voxels, values: NDArray[Any]) -> list[Path]:
    """Write `values`, (units,), to `map_files`, with zero outside `voxels`."""
    if isinstance(layout, Mesh):
        return write_maps(layout, base, voxels, {base.name: values})
    (path,) = map_files(layout, base)
    write_image(path, layout, layout.fill(voxels, values if values.dtype == bool else values.astype("f4")))
    return [path]


def write_maps(layout: Layout, base: Path, voxels: Voxels, maps: Mapping[str, NDArray[Any]]) -> list[Path]:
    """Write named maps, each (units,), as one stack. NIfTI cannot name them, so `base`.json does."""
    paths, names = map_files(layout, base), list(maps)
    stack = np.stack([layout.fill(voxels, np.asarray(values, np.float32)) for values in maps.values()])
    if isinstance(layout, Grid):
        write_image(paths[0], layout, np.moveaxis(stack, 0, -1))
        write_json(base.with_name(f"{base.name}.json"), {"format_version": FORMAT_VERSION, "maps": names})
    elif layout.cifti:
        write_cifti(paths[0], layout, stack, names)
    else:
        for path, part, values in zip(paths, layout.parts, layout.split(stack), strict=True):
            write_gifti(path, part, values, names)
    return paths


def read_maps(layout: Layout, path: Path, voxels: Voxels) -> Singles:
    """A written map or stack at `voxels`: (maps, units). `path` is the first of its files."""
    paths = [path]
    if isinstance(layout, Mesh) and not layout.cifti and len(layout.parts) > 1:
        paths.append(path.with_name(path.name.replace("_hemi-L", "_hemi-R", 1)))
    image = open_image(paths)
    layout.check(image.grid, "the fit", path)
    return np.asarray(read_units(image, voxels), np.float32)


def store_layout(file: h5py.File, layout: Layout) -> None:
    """Say what the dataset `voxels` of a betas file indexes."""
    file["voxels"].attrs["shape"] = layout.shape
    if isinstance(layout, Grid):
        file["voxels"].attrs.update(affine=layout.affine, space_code=layout.space_code)
        return
    group = file.create_group("mesh")
    group.attrs.update(cifti=layout.cifti)
    if layout.volume:
        group.attrs.update(shape=layout.volume.shape, affine=layout.volume.affine)
    for number, part in enumerate(layout.parts):
        stored = group.create_dataset(str(number), data=part.indices.astype(np.int32))
        stored.attrs.update(structure=part.structure, n_vertices=part.n_vertices)


def stored_layout(file: h5py.File) -> Layout:
    if (group := file.get("mesh")) is None:
        return _stored_grid(file["voxels"].attrs)
    datasets = [group[str(number)] for number in range(len(group))]
    parts = [Part(own.attrs["structure"], own[:], int(own.attrs["n_vertices"])) for own in datasets]
    volume = _stored_grid(group.attrs) if "affine" in group.attrs else None
    return Mesh(tuple(parts), bool(group.attrs["cifti"]), volume)


def _stored_grid(attrs: Mapping[str, Any]) -> Grid:
    return Grid(tuple(attrs["shape"].tolist()), attrs["affine"], int(attrs.get("space_code", 1)))
