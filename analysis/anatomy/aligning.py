"""Finding or reading a registration, and deciding whether it can be trusted."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field

from striate.analysis.anatomy.images import Volume, read_anatomical, voxel_sizes_mm
from striate.analysis.anatomy.registration import ELSEWHERE_MM, Fit, Pair
from striate.analysis.anatomy.transforms import Reading, Target
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Floats

FAILED_MATCH, WEAK_MATCH = 0.05, 0.07
MIN_SLICES = 5
_CLEARLY = 1.4
"""One pose is clearly better than another if it matches this many times as well."""
_NEAR_MM = 2.0
_SAME_MM = 0.3
_FIX = "Check that both are of one person, or register them with bbregister and give its transform."


class Alignment(BaseModel):
    """Where one image lies in another."""

    pose: list[tuple[float, float, float, float]] = Field(min_length=4, max_length=4)
    """From RAS mm in the first to RAS mm in the second."""
    match: float | None = None
    """See `Edges.match`. None if the images could not be compared."""
    method: str
    warnings: list[str] = []

    @property
    def matrix(self) -> Floats:
        return np.array(self.pose)


def _alignment(pose: Floats, match: float | None, method: str, warnings: Sequence[str] = ()) -> Alignment:
    match = None if match is None else round(match, 3)
    return Alignment(pose=pose.round(8).tolist(), match=match, method=method, warnings=list(warnings))


def read_head(path: Path) -> Volume:
    head = read_anatomical(path)
    if min(head.grid.shape) < MIN_SLICES or not (head.values > 0).any():
        raise StriateError(
            f"{path} is blank or too thin (its shape is {head.grid.shape}). Give an image of the whole head."
        )
    return head


def _trusted(fit: Fit) -> bool:
    return fit.match >= WEAK_MATCH and fit.match > _CLEARLY * fit.rival


def register(functional: Volume, anatomy: Volume) -> Alignment:
    """Register, and refuse or flag a result that is probably wrong."""
    if min(functional.grid.shape) < MIN_SLICES:
        raise StriateError(
            f"{functional.path} has the shape {functional.grid.shape}; registration needs {MIN_SLICES} "
            "slices. Give a transform, made with the help of a whole-brain image of the same visit."
        )
    fit = Pair(functional, anatomy).register()
    # A brain is nearly symmetric, so a mirrored image finds a pose too, with its hemispheres swapped.
    across = int(np.abs(functional.grid.affine[0, :3] / voxel_sizes_mm(functional.grid)).argmax())
    mirrored = Pair(replace(functional, values=np.flip(functional.values, across)), anatomy).register()
    if _trusted(mirrored) and mirrored.match > _CLEARLY * fit.match:
        raise StriateError(
            f"{functional.path} fits {anatomy.path} far better when mirrored ({mirrored.match:.3f} against "
            f"{fit.match:.3f}), so left and right are swapped in one header. Convert it again."
        )
    if fit.match < (FAILED_MATCH if fit.match > _CLEARLY * fit.rival else WEAK_MATCH):
        extent_mm = " x ".join(f"{mm:.0f}" for mm in voxel_sizes_mm(functional.grid) * functional.grid.shape)
        raise StriateError(
            f"{functional.path} ({extent_mm} mm) could not be registered to {anatomy.path}: their edges "
            f"match by {fit.match:z.3f} (a good match exceeds {WEAK_MATCH}), and elsewhere by "
            f"{fit.rival:z.3f}. {_FIX}"
        )
    doubt = (
        f"The registration of {functional.path.name} to {anatomy.path.name} MAY HAVE FAILED: it matches by "
        f"{fit.match:.3f} (a good one exceeds {WEAK_MATCH}), and another pose by {fit.rival:z.3f}. "
        f"Look at the overlay. {_FIX}"
    )
    method = "by a rigid registration that maximised the agreement of the two images' edge directions"
    return _alignment(fit.pose, fit.match, method, [] if _trusted(fit) else [doubt])


def adopt(functional: Volume | None, given: Reading, source: str) -> Alignment:
    """Check the pose that `source` gives against the images. It is never adjusted."""
    method = f"by {source}"
    if functional is None or min(functional.grid.shape) < MIN_SLICES:
        lacking = "a reference image" if functional is None else f"{MIN_SLICES} slices"
        return _alignment(given.pose, None, method, [f"Without {lacking}, {source} could not be checked."])
    pair, pose, warnings = Pair(functional, read_head(given.target.path)), given.pose, []
    match, names = pair.match(pose), f"{functional.path.name} and {given.target.path.name}"
    reverse = pair.match(given.reverse)
    if reverse >= WEAK_MATCH and reverse > 2 * match:
        pose, match, method = given.reverse, reverse, f"by the inverse of {source}"
        warnings.append(f"{names} fit only with the inverse of {source}, so that is used.")
    nearby = pair.refine(pose)
    best = Fit(nearby, pair.match(nearby), 0.0)
    if match < WEAK_MATCH or best.match > _CLEARLY * match:
        best = pair.register()
    gap_mm = pair.apart_mm(pose, best.pose)
    if _trusted(best) and best.match > _CLEARLY * match and gap_mm > _NEAR_MM:
        found = f"fit far better {gap_mm:.1f} mm from where {source} puts them"
        found += f" ({best.match:.3f} against {match:z.3f})"
        if gap_mm > ELSEWHERE_MM:
            raise StriateError(
                f"{functional.path} and {given.target.path} {found}. Give the anatomy that was used for it, "
                "or an image in its own space and no transform, for striate to register."
            )
        warnings.append(f"{names} {found}. Look at the overlay.")
    elif match < FAILED_MATCH:
        warnings.append(
            f"{names} MAY NOT BE ALIGNED by {source}: their edges match by {match:z.3f}, where a good "
            f"registration exceeds {WEAK_MATCH}. Look at the overlay."
        )
    return _alignment(pose, match, method, warnings)


def join(first: Target, second: Target) -> Alignment:
    """Where one anatomy lies in another. They differ if FreeSurfer had another scan, or averaged several."""
    pair, still = Pair(read_head(first.path), read_head(second.path)), np.eye(4)
    if pair.apart_mm(pair.refine(still), still) < _SAME_MM and (match := pair.match(still)) >= WEAK_MATCH:
        return _alignment(still, match, "by their headers")
    if not _trusted(fit := pair.register()):
        raise StriateError(
            f"{first.path} and {second.path} do not show one head: their edges match by {fit.match:z.3f}. "
            "Give the T1w image and the FreeSurfer folder of one participant."
        )
    return _alignment(fit.pose, fit.match, "by a rigid registration")
