"""NIfTI images as time x units arrays, and values on units as images again."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip
from numpy.typing import NDArray

from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, write_bytes
from striate.protocols.geometry import Floats

MAX_VOXELS = 100_000_000
MAX_VOLUMES = 20_000
MAX_VALUES = 4_000_000_000
Voxels = NDArray[np.intp]
"""Array indices of units: (units, 3)."""
Singles = NDArray[np.float32]
CHUNK_VALUES = 2_000_000
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}


@dataclass(frozen=True)
class Grid:
    """Where an image's voxels lie."""

    shape: tuple[int, ...]
    affine: Floats
    space_code: int = 1
    """The NIfTI code of the affine's space: 1 for the scanner's."""

    def same(self, other: "Grid") -> bool:
        """Whether its voxels are these, to a hundredth of a millimetre."""
        return other.shape == self.shape and np.allclose(other.affine, self.affine, rtol=0, atol=0.01)

    def check(self, other: object, name: object, other_name: object) -> None:
        """Refuse `other` unless it is the `same`."""
        if not isinstance(other, Grid):
            raise StriateError(f"{other_name} lies on a surface, but {name} is a volume. Give one form.")
        if other.shape != self.shape:
            found = f"{other_name} has the shape {other.shape}, but {name} has {self.shape}"
        elif not self.same(other):
            theirs, ours = (grid.affine[:3].round(2).tolist() for grid in (other, self))
            found = f"{other_name} has the affine {theirs}, but {name} has {ours}"
        else:
            return
        raise StriateError(f"{found}. Resample them to one grid (a mask by nearest neighbour).")

    def fill(self, voxels: Voxels, values: NDArray[Any]) -> NDArray[Any]:
        """A volume with `values` at `voxels` and zero elsewhere."""
        volume = np.zeros(self.shape, values.dtype)
        volume[tuple(voxels.T)] = values
        return volume


@dataclass(frozen=True)
class Header:
    """What an image file says of itself."""

    path: Path
    grid: Grid
    n_volumes: int
    tr_s: float | None
    """None unless the file gives a time step and its unit."""


@contextmanager
def reading(path: Path, kind: str = "NIfTI") -> Iterator[None]:
    """Turn a failure to parse `path`, a file of that `kind`, into a message."""
    if not path.is_file():
        raise StriateError(f"{path} does not exist or is not a file.")
    try:
        yield
    except (StriateError, MemoryError):
        raise
    except Exception as error:  # nibabel's parsers fail with a dozen types, a bare Exception among them
        reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
        raise StriateError(
            f"{path} is cut short, damaged or not a {kind} file ({reason}). Copy or convert it again."
        ) from error


def _load(path: Path) -> nib.Nifti1Image:
    image = nib.load(path)
    if not isinstance(image, nib.Nifti1Image) or image.get_data_dtype().kind not in "iuf":
        raise StriateError(f"{path} is not a .nii or .nii.gz image of real numbers. Convert it to one.")
    return image


def read_header(path: Path) -> Header:
    with reading(path):
        image = _load(path)
    shape = (*image.shape, 1, 1, 1)
    if max(shape[4:], default=1) > 1 or min(shape) < 1:
        raise StriateError(f"{path} has the shape {image.shape}; it must be x, y, z and, at most, time.")
    if np.prod(shape[:3], dtype=float) > MAX_VOXELS or shape[3] > MAX_VOLUMES:
        raise StriateError(
            f"{path} has the shape {image.shape}; the limits are {MAX_VOXELS:,} voxels "
            f"and {MAX_VOLUMES:,} volumes."
        )
    header = image.header
    step_s = float(header["pixdim"][4]) * _SECONDS.get(header.get_xyzt_units()[1], 0.0)
    code = int(header["sform_code"] or header["qform_code"] or 1)
    grid = Grid(tuple(int(size) for size in shape[:3]), np.asarray(image.affine, float), code)
    return Header(path, grid, int(shape[3]), step_s if step_s > 0 else None)


def check_size(path: Path, n_volumes: int, n_units: int) -> None:
    if n_volumes * n_units > MAX_VALUES:
        raise StriateError(
            f"{path} has {n_volumes:,} volumes of {n_units:,} voxels; the limit is {MAX_VALUES:,} "
            "values in a run. Give a smaller mask."
        )


def read_series(header: Header, voxels: Voxels, n_volumes: int | None = None) -> NDArray[Any]:
    """The first `n_volumes` (by default all) at `voxels`: (volumes, units), as 16-bit integers or float32.

    The file streams past a few volumes at a time, so the whole image is never in memory.
    """
    path, n_volumes = header.path, n_volumes or header.n_volumes
    check_size(path, n_volumes, len(voxels))
    places = np.ravel_multi_index(tuple(voxels.T), header.grid.shape, order="F")
    size = int(np.prod(header.grid.shape))
    step = max(1, CHUNK_VALUES // size)
    with reading(path), igzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        proxy: Any = type(_load(path)).from_stream(file).dataobj
        stored = proxy.reshape((size, header.n_volumes))
        narrow = proxy.dtype.itemsize == 2 and (proxy.slope, proxy.inter) == (1, 0)
        series = np.empty((n_volumes, len(voxels)), proxy.dtype.newbyteorder("=") if narrow else np.float32)
        for start in range(0, n_volumes, step):
            stop = min(start + step, n_volumes)
            series[start:stop] = np.take(stored[:, start:stop].T, places, axis=1)
        file.read(1)  # gzip compares its checksum only on reaching the end
    return series


def all_voxels(shape: tuple[int, ...]) -> Voxels:
    """Of a grid or a mesh, in C order."""
    return np.argwhere(np.ones(shape, bool))


def read_volume(path: Path) -> Floats:
    """An image of one volume."""
    header = read_header(path)
    if header.n_volumes > 1:
        raise StriateError(f"{path} has {header.n_volumes} volumes; a mask or map has one.")
    return read_series(header, all_voxels(header.grid.shape)).reshape(header.grid.shape).astype(float)


def read_mask(path: Path, grid: Grid, owner: object) -> NDArray[np.bool_]:
    """Where an image on `owner`'s grid is `marked`."""
    grid.check(read_header(path).grid, owner, path)
    return marked(read_volume(path), path)


def marked(values: NDArray[Any], path: Path) -> NDArray[np.bool_]:
    """Where a mask is neither zero nor NaN. It must hold whole numbers, or one value."""
    values = np.nan_to_num(values.astype(float, copy=False)).round(3)  # scaled integers are seldom exact
    if len(np.unique(values[values != 0])) > 1 and (blurred := values[values != values.round()]).size:
        raise StriateError(
            f"{path} holds values such as {blurred[0]:g}, so it is unclear which voxels it means. "
            "Threshold it to 0 and 1; resample masks by nearest neighbour."
        )
    return np.asarray(values != 0)


def write_image(path: Path, grid: Grid, values: NDArray[Any], tr_s: float | None = None) -> None:
    """Write a compressed volume, or with `tr_s` a series."""
    image = nib.Nifti1Image(values.astype(np.uint8) if values.dtype == bool else values, grid.affine)
    image.set_sform(grid.affine, grid.space_code)
    image.set_qform(grid.affine, grid.space_code)
    image.header.set_xyzt_units("mm", "sec")
    image.header["descrip"] = f"striate format {FORMAT_VERSION}"
    if tr_s:
        image.header["pixdim"][4] = tr_s
    write_bytes(path, igzip.compress(image.to_bytes(), compresslevel=1, mtime=0))
