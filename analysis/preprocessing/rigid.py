"""Rigid registration of one volume to another of like contrast.

A pose is a 4 x 4 matrix from a place in the target, in mm, to the same tissue in the moving volume. Each
Gauss-Newton step regresses the moving volume's values on the target's values and slopes,

    moving(pose x) = gain (target(x) + slope(x) . step(x)),

and takes the step back off the pose, so the regressors are computed only once.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy.ndimage import center_of_mass
from scipy.spatial.transform import Rotation

from striate.analysis.preprocessing.splines import Volume, along_axes, sample, smooth, soft_spline
from striate.analysis.trials import Flags
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

MIN_SLICES = 8
"""Across fewer, motion out of the slab cannot be told from activation."""
MIN_MATCH = 0.3
"""Below this a fit has failed."""
_HEAD_RADIUS_MM = 50.0
_MAX_POINTS = 16_000
_TOLERANCE_MM = 0.01
_TILT_MM = 15.0
_SURE_MATCH = 0.97
_OUTLIER_MEDIANS = 4.0
_MIN_GAIN = 0.1
"""A volume this much darker than its target is blank."""


@dataclass(frozen=True)
class Target:
    """A volume at the points where it is steepest, ready to have others aligned to it."""

    points_mm: Singles
    """(4, points), with a last row of ones."""
    design: Singles
    """(regressors, points): the slope along each of `moves`, the values, and any for shading."""
    moves: Floats
    """See `free_moves`."""
    centre_mm: Floats
    sigma_mm: float

    def step(self, weights: Floats) -> Floats:
        """The matrices, (..., 4, 4), that take off the motion which `weights` on the design stand for."""
        n = len(self.moves)
        gain = np.where(weights[..., n, None] > _MIN_GAIN, weights[..., n, None], np.inf)
        return to_pose(-(weights[..., :n] / gain) @ self.moves, self.centre_mm)


@dataclass(frozen=True)
class Fit:
    pose: Floats
    residual: Singles
    """At each of the target's points; 0 where the moving volume does not reach."""
    match: float
    """The correlation of the two volumes at those points, allowing for any shading."""
    converged: bool


def to_pose(motion: Floats, centre_mm: Floats) -> Floats:
    """Matrices (..., 4, 4) from shifts in mm and rotation vectors about `centre_mm`, (..., 6)."""
    pose = np.zeros((*motion.shape[:-1], 4, 4))
    pose[..., :3, :3] = turn = Rotation.from_rotvec(motion[..., 3:]).as_matrix()
    pose[..., :3, 3], pose[..., 3, 3] = motion[..., :3] + centre_mm - turn @ centre_mm, 1
    return pose


def to_parameters(poses: Floats, centre_mm: Floats) -> Floats:
    """(poses, 6): how far `centre_mm` is moved, and the turns in radians about x, then y, then z."""
    shift_mm = poses[:, :3] @ [*centre_mm, 1] - centre_mm
    return np.hstack([shift_mm, Rotation.from_matrix(poses[:, :3, :3]).as_euler("xyz")])


def distance_mm(poses: Floats, centre_mm: Floats) -> Floats:
    """How far each of `poses` moves the surface of a head about `centre_mm`, as a root mean square."""
    squares = to_parameters(poses, centre_mm) ** 2
    return np.asarray(np.sqrt(squares @ np.repeat([1, 2 / 3 * _HEAD_RADIUS_MM**2], 3)))


def is_thin(shape: tuple[int, ...]) -> bool:
    return min(shape) < MIN_SLICES


def free_moves(volume: Volume) -> Floats:
    """The shifts and turns that `volume` can reveal, each of about 1 mm: (6, 6), or (3, 6) in a thin slab."""
    shape, moves = volume.values.shape, np.eye(6)
    if is_thin(shape):
        first, second = np.delete((volume.affine[:3, :3] / volume.voxel_mm).T, np.argmin(shape), axis=0)
        moves = np.array([[*first, 0, 0, 0], [*second, 0, 0, 0], [0, 0, 0, *np.cross(first, second)]])
    return np.asarray(moves / np.repeat([1, _HEAD_RADIUS_MM], 3))


def slopes_along(moves: Floats, slopes: Singles, offsets_mm: Floats) -> Singles:
    """How values change with each move, (moves, points), from their slopes per mm and their offsets
    from the centre, both (3, points)."""
    return np.asarray(moves @ np.vstack([slopes, np.cross(offsets_mm, slopes, axis=0)]), np.float32)


def smooth_terms(offsets_mm: Floats) -> Singles:
    """The linear and quadratic terms, (9, points), of offsets (3, points): a coil's shading, roughly."""
    place = (offsets_mm / _HEAD_RADIUS_MM).astype(np.float32)
    return np.array([*place, *(a * b for a, b in combinations_with_replacement(place, 2))])


def spline_for(volume: Volume, sigma_mm: float) -> Singles:
    """What `align` needs of a moving volume."""
    thick = np.array(volume.values.shape) >= MIN_SLICES
    return soft_spline(smooth(volume.values, sigma_mm / volume.voxel_mm * thick))


def make_target(volume: Volume, sigma_mm: float, shading: bool = False) -> Target:
    """With `shading`, the moving volume may differ by a smooth gain and in contrast, as on another day."""
    shape, spline = volume.values.shape, spline_for(volume, sigma_mm)
    strides = [
        max(1, min(int(sigma_mm / mm), n // MIN_SLICES)) for n, mm in zip(shape, volume.voxel_mm, strict=True)
    ]
    # The outer voxels' slopes rest on tissue that was not imaged.
    kept = [
        np.arange(n >= MIN_SLICES, n - (n >= MIN_SLICES), step)
        for n, step in zip(shape, strides, strict=True)
    ]
    taps = [
        np.eye(n + 3, dtype=np.float32)[own + np.arange(3)[:, None]]
        for n, own in zip(shape, kept, strict=True)
    ]
    level = [(before + 4 * here + after) / 6 for before, here, after in taps]
    rise = [(after - before) / 2 for before, _, after in taps]
    rises = [along_axes(spline, [*level[:a], rise[a], *level[a + 1 :]]).ravel() for a in range(3)]
    slopes = np.linalg.inv(volume.affine[:3, :3]).T.astype(np.float32) @ np.array(rises)
    steepness = (slopes**2).sum(axis=0)
    n_points = min(_MAX_POINTS // (4 if sigma_mm > 3 else 1), (len(steepness) + 1) // 2)
    chosen = np.sort(np.argpartition(-steepness, n_points - 1)[:n_points])

    indices = [
        own[at] for own, at in zip(kept, np.unravel_index(chosen, [len(own) for own in kept]), strict=True)
    ]
    points_mm = volume.affine @ np.vstack([*indices, np.ones(n_points)])
    moves, values = free_moves(volume), along_axes(spline, level).ravel()[chosen]
    rows = [*slopes_along(moves, slopes[:, chosen], points_mm[:3] - volume.centre_mm[:, None]), values]
    if shading:
        terms = smooth_terms(points_mm[:3] - points_mm[:3].mean(axis=1, keepdims=True))
        scale = np.abs(values).mean() + 1e-30
        rows += [values * (term - term.mean()) for term in (*terms, values / scale)]
        rows.append(np.full(n_points, scale))
    return Target(points_mm.astype(np.float32), np.array(rows, np.float32), moves, volume.centre_mm, sigma_mm)


def regress(design: Singles, weights: Singles, values: Singles) -> Floats:
    """Weighted least squares of `values` (..., points) on `design` (regressors, points)."""
    weighted = design * weights
    normal = (weighted @ design.T).astype(float)
    # The ridge keeps a move that the image says nothing about at zero.
    normal += np.diag(1e-6 * normal.diagonal() + 1e-9 * normal.diagonal().max() + 1e-30)
    return np.asarray(np.linalg.solve(normal, weighted @ values.T).T)


def align(target: Target, moving: Volume, pose: Floats, n_steps: int = 30, robust: bool = False) -> Fit:
    """Refine `pose`. If `robust`, points that fit much worse than most count for little."""
    spline, to_index = spline_for(moving, target.sigma_mm), np.linalg.inv(moving.affine)[:3]
    shape, n_moves = np.array(moving.values.shape, np.float32)[:, None], len(target.moves)
    middle, reach = (shape - 1) / 2, shape / 2 - np.float32(0.5) * (shape >= MIN_SLICES)
    values, trust = np.ones((2, target.design.shape[1]), np.float32)
    for _ in range(n_steps):
        places = (to_index @ pose).astype(np.float32) @ target.points_mm
        sample(spline, places, values)
        # Points fade towards the edge, since dropping them at once would make the fit jump.
        seen = np.clip((reach - np.abs(places - middle)).min(axis=0), 0, 1)
        weights = regress(target.design, seen * trust, values)
        residual = values - weights.astype(np.float32) @ target.design
        pose = pose @ target.step(weights)
        if robust and seen.any():
            typical = _OUTLIER_MEDIANS * np.median(np.abs(residual[seen > 0])) + 1e-4 * np.abs(values).mean()
            trust = 1 / (1 + (residual / (typical + np.float32(1e-30))) ** 2)
        tolerance = max(1, target.sigma_mm) * _TOLERANCE_MM * abs(weights[n_moves])
        if converged := bool(np.linalg.norm(weights[:n_moves]) <= tolerance):
            break
    shaded = weights[n_moves:].astype(np.float32) @ target.design[n_moves:]
    match = correlation(values, shaded, seen) if weights[n_moves] > _MIN_GAIN else 0.0
    return Fit(pose, residual * seen, match, converged)


def correlation(first: Singles, second: Singles, weights: Singles | Flags) -> float:
    """The weighted correlation; 0 if hardly any points have weight."""
    if (total := weights.sum()) < 0.05 * len(weights):
        return 0.0
    first, second = (values - values @ weights / total for values in (first, second))
    spread = float(first**2 @ weights) * float(second**2 @ weights)
    return float(first * second @ weights / spread**0.5) if spread else 0.0


def register(fixed: Volume, moving: Volume, near: Floats | None = None) -> Fit:
    """Align volumes of different runs or visits, coarse to fine unless the pose is known to be `near` one."""
    brightness = [np.abs(volume.values).mean() + np.float32(1e-30) for volume in (fixed, moving)]
    moving = Volume(moving.values * (brightness[0] / brightness[1]), moving.affine)
    if near is None:
        near = _search(fixed, moving)
    sigma_mm = 0.6 * float(max(fixed.voxel_mm.min(), moving.voxel_mm.min()))
    return align(make_target(fixed, sigma_mm, shading=True), moving, near, robust=True)


def _search(fixed: Volume, moving: Volume) -> Floats:
    """A rough pose: from where the headers put the head, or with the centres of mass together and tilted."""
    coarse, medium = make_target(fixed, 8.0), make_target(fixed, 4.0, shading=True)
    centre_mm, turns = _centre_of_mass(fixed), _TILT_MM * coarse.moves[coarse.moves[:, 3:].any(axis=1)]
    apart = np.array([*_centre_of_mass(moving) - centre_mm, 0, 0, 0])
    best, best_match = np.eye(4), -1.0
    for start in (np.zeros(6), apart, *(apart + turns), *(apart - turns)):
        fit = align(medium, moving, align(coarse, moving, to_pose(start, centre_mm)).pose, robust=True)
        # On a tie the headers win: in a thin slab nothing would undo a false shift across it.
        if fit.match > best_match + 0.01:
            best, best_match = fit.pose, fit.match
        if best_match > _SURE_MATCH:
            break
    return best


def _centre_of_mass(volume: Volume) -> Floats:
    return np.asarray(volume.affine[:3] @ [*center_of_mass(np.abs(volume.values) + 1e-20), 1])
