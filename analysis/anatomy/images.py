"""Single volumes in NIfTI or FreeSurfer's format, and the space that they lie in."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from striate.analysis.bids import entities
from striate.analysis.volumes import MAX_VOXELS, Grid, all_voxels, read_header, read_series, reading
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

VOLUME_ENDINGS = (".nii", ".nii.gz", ".mgz", ".mgh")
ANATOMY_SPACES = ("T1w", "anat", "fsnative", "individual")
_FUNCTIONAL_SPACES = ("run", "orig", "boldref", "func", "bold", "sbref", "scanner", "native")
_TEMPLATE_CODES = {3: "Talairach", 4: "MNI", 5: "template"}
_ENDING = re.compile(r"(?:\.(?:label|func|shape|dlabel|dscalar))?\.(?:nii(?:\.gz)?|mg[hz]|gii|label|annot)$")
_N_AVERAGED = 40


@dataclass(frozen=True, eq=False)
class Volume:
    path: Path
    grid: Grid
    values: NDArray[Any]


def bare_name(path: Path) -> str:
    return _ENDING.sub("", path.name)


def voxel_sizes_mm(grid: Grid) -> Floats:
    return np.asarray(np.linalg.norm(grid.affine[:3, :3], axis=0))


def same_voxels(first: Grid, second: Grid) -> bool:
    """Whether two grids hold the same voxels, in whatever order of axes."""
    turn = np.linalg.solve(first.affine, second.affine)
    axes = turn[:3, :3].round()
    if not np.array_equal(axes @ axes.T, np.eye(3)) or (np.abs(axes) @ second.shape != first.shape).any():
        return False
    ends = np.array([[0, 0, 0, 1], [*np.subtract(second.shape, 1), 1]]) @ turn[:3].T
    expected = np.outer([0, 1], np.subtract(first.shape, 1))
    return np.allclose(turn[:3, :3], axes, atol=1e-3) and np.allclose(np.sort(ends, 0), expected, atol=0.05)


def tkr_to_scanner(grid: Grid) -> Floats:
    """From FreeSurfer's own RAS for a volume, which ignores how it lay in the scanner, to the scanner's."""
    header = nib.MGHImage.header_class()
    header.set_data_shape(grid.shape)
    header.set_zooms(voxel_sizes_mm(grid))
    return np.asarray(grid.affine @ np.linalg.inv(header.get_vox2ras_tkr()))


def read_grid(path: Path) -> tuple[Grid, int]:
    """A NIfTI or MGH file's grid, and its number of volumes."""
    if path.suffix in (".mgz", ".mgh"):
        with reading(path, "MGH"):
            image: Any = nib.load(path)
        shape = (*map(int, image.shape), 1)
        if np.prod(shape, dtype=float) > 4 * MAX_VOXELS:
            raise StriateError(f"{path} has the shape {shape[:-1]}, which is too large. Convert it to NIfTI.")
        grid, n_volumes = Grid(shape[:3], np.asarray(image.affine, float)), shape[3]
    else:
        header = read_header(path)
        grid, n_volumes = header.grid, header.n_volumes
    if not np.isfinite(grid.affine).all() or abs(np.linalg.det(grid.affine)) < 1e-6:
        raise StriateError(
            f"{path} has the affine {grid.affine[:3].round(2).tolist()}, which places no voxels. "
            "Convert it again."
        )
    return grid, n_volumes


def read_volumes(path: Path, limit: int | None = None) -> tuple[Grid, NDArray[Any]]:
    """The grid, and the first `limit` volumes (by default all): (volumes, x, y, z)."""
    grid, n_volumes = read_grid(path)
    n_volumes = min(n_volumes, limit or n_volumes)
    if n_volumes > 1 and path.suffix not in (".mgz", ".mgh"):
        return grid, read_series(read_header(path), all_voxels(grid.shape), n_volumes).reshape(
            -1, *grid.shape
        )
    with reading(path, "NIfTI or MGH"):
        image: Any = nib.load(path, mmap=False)
        values = np.asanyarray(image.dataobj).reshape(*grid.shape, -1)
    return grid, np.moveaxis(values, -1, 0)[:n_volumes]


def read_anatomical(path: Path) -> Volume:
    """An image of one volume, in its stored type."""
    if (n_volumes := read_grid(path)[1]) > 1:
        raise StriateError(f"{path} has {n_volumes} volumes; an anatomy or atlas has one.")
    grid, values = read_volumes(path)
    return Volume(path, grid, values[0])


def read_mean(path: Path) -> Volume:
    """The mean of an image's first volumes, with zero for NaN and infinity."""
    grid, values = read_volumes(path, _N_AVERAGED)
    mean = np.nan_to_num(values.mean(axis=0, dtype=np.float32), posinf=0, neginf=0)
    if not np.ptp(mean):
        raise StriateError(f"{path} has the value {mean.flat[0]:g} everywhere. Give an image of the head.")
    return Volume(path, grid, mean)


def template_named(space: str | None) -> str:
    """`space` if it is a template's, or nothing."""
    return "" if space is None or space in ANATOMY_SPACES + _FUNCTIONAL_SPACES else space


def template_of(path: Path, grid: Grid | None = None) -> str:
    """The template that a file's name or else its header says it is aligned to, or nothing."""
    pairs = entities(path.name)
    if space := pairs.get("space") or pairs.get("tpl"):
        return template_named(space)
    if re.search(r"(?<![a-z])mni(?![a-z])|mni152", path.name.lower()) or "MNI" in path.name:
        return "MNI"
    return _TEMPLATE_CODES.get(grid.space_code, "") if grid else ""
