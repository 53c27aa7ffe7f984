"""Other programs' registrations as poses: matrices from functional to anatomical RAS mm."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nitransforms.io.fsl import FSLLinearTransform
from nitransforms.io.itk import ITKLinearTransform
from nitransforms.io.lta import FSLinearTransform, FSLinearTransformArray

from striate.analysis.anatomy.images import ANATOMY_SPACES, same_voxels, template_named, tkr_to_scanner
from striate.analysis.bids import entities
from striate.analysis.volumes import Grid, reading
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, read_text, write_bytes
from striate.protocols.geometry import Floats

_FROM_ANATOMY = re.compile(r"(?:highres|anat|struct|t1w?)(?:2|[-_]to[-_])", re.IGNORECASE)
_MAX_STRETCH = 1.25


@dataclass(frozen=True)
class Target:
    """An anatomical image that a transform may lead to."""

    path: Path
    grid: Grid
    freesurfer: bool


@dataclass(frozen=True)
class Reading:
    target: Target
    pose: Floats
    reverse: Floats
    """The pose, were the file made in the other direction."""


def read_transform(path: Path, functional: Grid, targets: Sequence[Target]) -> Reading:
    """An ITK, LTA, register.dat or FSL file between `functional` and a target, by default the first."""
    pairs = entities(path.name)
    ends = [pairs.get("from"), pairs.get("to")]
    if template := template_named(ends[0]) or template_named(ends[1]):
        raise StriateError(
            f"{path} leads to or from {template}. Give the transform between the functional image and the "
            "participant's own anatomy, such as *_from-boldref_to-T1w_mode-image_xfm.txt."
        )
    own = [target for target in targets if target.freesurfer]
    target = own[0] if own and "fsnative" in ends else targets[0]
    backwards = ends[0] in ANATOMY_SPACES or bool(_FROM_ANATOMY.search(path.name))
    with reading(path, "linear ITK, LTA, register.dat or FSL"):
        with path.open("rb") as file:
            binary = b"\0" in file.read(64)
        lines = [] if binary else [line.strip() for line in read_text(path).splitlines() if line.strip()]
        if not (binary or lines):
            raise StriateError(f"{path} is empty. Copy it again.")
        if path.suffix.lower() == ".lta":
            found = _lta(lines, functional, targets, path)
        elif path.suffix.lower() == ".dat":
            if not own:
                raise StriateError(f"{path} refers to a FreeSurfer subject. Give that folder too.")
            # The matrix leads from the anatomy to the functional image, each in FreeSurfer's own RAS.
            matrix, (ours, theirs) = _matrix(lines[4:8]), map(tkr_to_scanner, (functional, own[0].grid))
            poses = [theirs @ each @ np.linalg.inv(ours) for each in (np.linalg.inv(matrix), matrix)]
            found = Reading(own[0], *poses)
        else:
            poses = (
                _itk(path, lines)
                if binary or lines[0].startswith("#Insight")
                else _fsl(lines, functional, target)
            )
            found = Reading(target, *poses[:: -1 if backwards else 1])
        stretch = np.linalg.svd(found.pose[:3, :3], compute_uv=False)
    if not np.isfinite(found.pose).all() or np.abs(np.log(stretch)).max() > np.log(_MAX_STRETCH):
        raise StriateError(
            f"{path} scales the head by {', '.join(f'{own:.2f}' for own in stretch)}, so it does not join "
            "two images of one person. Give the rigid transform from the functional image to the anatomy."
        )
    return found


def _matrix(lines: Sequence[str]) -> Floats:
    matrix = np.loadtxt(lines)
    if matrix.shape != (4, 4) or not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4):
        raise ValueError("it needs four rows of four numbers, the last of them 0 0 0 1")
    return matrix


def _itk(path: Path, lines: Sequence[str]) -> list[Floats]:
    """ITK's matrix leads from the image that stays to the one that is moved."""
    kinds = [line.split()[-1] for line in lines if line.startswith("Transform:")]
    if lines and (len(kinds) != 1 or not kinds[0].startswith(("Affine", "MatrixOffset"))):
        raise StriateError(
            f"{path} holds {len(kinds)} transforms ({', '.join(dict.fromkeys(kinds))}). Give a file of one "
            "AffineTransform; ANTs' ConvertTransformFile --convertToAffineType makes it."
        )
    read = (
        ITKLinearTransform.from_string("\n".join(lines)) if lines else ITKLinearTransform.from_filename(path)
    )
    return [np.linalg.inv(read.to_ras()), read.to_ras()]


def _empty(grid: Grid) -> nib.Nifti1Image:
    return nib.Nifti1Image(np.broadcast_to(np.uint8(0), grid.shape), grid.affine)


def _fsl(lines: Sequence[str], functional: Grid, target: Target) -> list[Floats]:
    """FSL's matrix is in scaled voxels, so its meaning depends on both grids."""
    read, ours, theirs = FSLLinearTransform(_matrix(lines)), _empty(functional), _empty(target.grid)
    return [
        np.linalg.inv(read.to_ras(moving=ours, reference=theirs)),
        read.to_ras(moving=theirs, reference=ours),
    ]


def _lta(lines: Sequence[str], functional: Grid, targets: Sequence[Target], path: Path) -> Reading:
    """An LTA describes both its images, which tells its direction and which anatomy it was made for."""
    (read,) = FSLinearTransformArray.from_string("\n".join(lines))["xforms"]
    if (kind := int(read["type"])) not in (0, 1):
        raise StriateError(f"{path} is an LTA of type {kind}. Convert it with lta_convert --inlta --outlta.")
    source, destination = (Grid(tuple(read[end]["volume"]), read[end].as_affine()) for end in ("src", "dst"))
    poses = [np.linalg.inv(read.to_ras()), read.to_ras()]
    for step, end in ((1, destination), (-1, source)):
        for target in targets:
            if same_voxels(target.grid, end):
                return Reading(target, *poses[::step])
    return Reading(targets[0], *poses[:: -1 if same_voxels(functional, destination) else 1])


def write_lta(path: Path, pose: Floats, functional: tuple[Path, Grid], target: Target) -> None:
    """Write `pose` as bbregister would, with the functional image as the source."""
    images = {"reference": _empty(functional[1]), "moving": _empty(target.grid)}
    lta: Any = FSLinearTransform.from_ras(np.linalg.inv(pose), **images)
    lta.structarr["src"]["filename"], lta.structarr["dst"]["filename"] = functional[0].name, target.path.name
    write_bytes(path, f"# striate format {FORMAT_VERSION}\n{lta.to_string()}".encode())
