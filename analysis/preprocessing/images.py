"""Whole series in and out of NIfTI files, as (volumes, k, j, i) arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from scipy.ndimage import distance_transform_edt

from striate.analysis.preprocessing.motion import TEMPLATE_VOLUMES, make_template
from striate.analysis.preprocessing.splines import Volume, array_affine
from striate.analysis.trials import Flags
from striate.analysis.volumes import MAX_VALUES, Grid, Header, Singles, read_header, read_series, reading
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION


@dataclass(frozen=True)
class Loaded:
    values: Singles
    """(volumes, k, j, i), all finite."""
    usable: Flags
    """The voxels that ever hold a value other than zero: (k, j, i)."""
    n_gaps: int
    """How many voxels were NaN or infinite in some volumes but not in all."""


def open_whole(path: Path) -> Header:
    """The header of an image that is as long as it says, and has a place in space."""
    header = read_header(path)
    affine, size = header.grid.affine, int(np.prod(header.grid.shape))
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise StriateError(
            f"{path} has the affine {affine[:3].tolist()}, which is no grid. Convert it again."
        )
    if header.n_volumes * size > MAX_VALUES:
        raise StriateError(
            f"{path} has {header.n_volumes:,} volumes of {size:,} voxels; the limit is {MAX_VALUES:,} "
            "values in a run. Crop or split it."
        )
    with reading(path), path.open("rb") as file:
        image: Any = nib.load(path)
        expected = image.dataobj.offset + size * header.n_volumes * image.dataobj.dtype.itemsize
        length = file.seek(-4, 2) + 4
        # A gzip file ends with its content's length, so only a doubtful one need be read through.
        found = int.from_bytes(file.read(4), "little") if path.suffix == ".gz" else length
    if found != (expected % 2**32 if path.suffix == ".gz" else expected):
        read_series(header, np.zeros((1, 3), np.intp))
    return header


def load(header: Header, n_volumes: int | None = None) -> Loaded:
    """The first `n_volumes`, by default all, with stand-ins for NaN, which a spline would spread."""
    shape = header.grid.shape[::-1]
    voxels = np.indices(shape).reshape(3, -1)[::-1].T
    values = read_series(header, voxels, min(n_volumes or header.n_volumes, header.n_volumes))
    values = values.astype(np.float32, copy=False)
    lowest, highest = values.min(axis=0), values.max(axis=0)
    usable, empty = (lowest != 0) | (highest != 0), np.zeros(len(voxels), bool)
    spoilt = np.flatnonzero(~(np.isfinite(lowest) & np.isfinite(highest)))
    for some in np.array_split(spoilt, 1 + len(spoilt) // 10_000):
        own = values[:, some]
        counts = (finite := np.isfinite(own)).sum(axis=0)
        values[:, some] = np.where(finite, own, own.sum(axis=0, where=finite) / np.maximum(counts, 1))
        empty[some] = counts == 0
    if not (usable := usable & ~empty).any():
        raise StriateError(f"{header.path} is zero or NaN everywhere. Copy or convert it again.")
    if empty.any():
        nearest = distance_transform_edt(empty.reshape(shape), return_distances=False, return_indices=True)
        sources = np.ravel_multi_index(tuple(nearest), shape).ravel()[empty]
        for volume in values:
            volume[empty] = volume[sources]
    return Loaded(values.reshape(-1, *shape), usable.reshape(shape), len(spoilt) - int(empty.sum()))


def load_template(header: Header) -> Volume:
    return make_template(load(header, TEMPLATE_VOLUMES).values, array_affine(header.grid))


def write_series(path: Path, grid: Grid, series: Singles, tr_s: float) -> None:
    """Compress a volume at a time, where `write_image` would hold two more copies of the run."""
    header = nib.Nifti1Header()
    header.set_data_shape((*grid.shape, len(series)))
    header.set_data_dtype(np.float32)
    header.set_sform(grid.affine, grid.space_code)
    header.set_qform(grid.affine, grid.space_code)
    header.set_xyzt_units("mm", "sec")
    header["descrip"] = f"striate format {FORMAT_VERSION}"
    header["pixdim"][4] = tr_s
    with path.open("wb") as file, igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed:
        header.write_to(packed)
        for volume in series:
            packed.write(volume.data)
