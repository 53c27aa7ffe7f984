"""How well two images' edges agree, whichever side of an edge is the brighter in each.

With slopes g scaled to n = g / sqrt(|g|^2 + typical |g|^2), a place agrees by (a . b)^2 - |a|^2 |b|^2 / 3,
where a and b are the two images' n. That averages zero for unrelated directions. It is also the dot
product of the traceless parts of a a' and b b', so its sum over places can be scaled to a correlation.

A pose is a 4 x 4 matrix from a place in the functional image, in RAS mm, to the same tissue in the anatomy.
"""

from copy import copy
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy import ndimage

from striate.analysis.anatomy.images import Volume
from striate.analysis.preprocessing.rigid import to_pose
from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_SHADING_MM = 15.0
_ASIDE_MM = 6.0
_CORNERS = np.array(list(product((0, 1), repeat=3)))


@dataclass(frozen=True, eq=False)
class Block:
    """An image in memory."""

    values: Singles
    affine: Floats

    @property
    def voxel_mm(self) -> Floats:
        return np.asarray(np.linalg.norm(self.affine[:3, :3], axis=0))

    def blurred(self, sigma_mm: float) -> "Block":
        sigma = sigma_mm / self.voxel_mm
        return Block(ndimage.gaussian_filter(self.values, sigma, mode="nearest", truncate=3), self.affine)

    def coarse(self, voxel_mm: float) -> "Block":
        """With voxels averaged in blocks up to about that size."""
        shape = np.array(self.values.shape)
        steps = np.clip((voxel_mm / self.voxel_mm + 0.2).astype(int), 1, np.maximum(shape // 6, 1))
        values = self.values[tuple(slice(n) for n in shape // steps * steps)]
        for axis, step in enumerate(steps.tolist()):
            layers = np.moveaxis(values, axis, 0)
            values = np.moveaxis(np.add.reduce([layers[i::step] for i in range(step)]) / step, 0, axis)
        scale = np.diag([*steps, 1.0])
        scale[:3, 3] = (steps - 1) / 2
        return Block(values, self.affine @ scale)

    def directions(self) -> Singles:
        """The scaled slopes in the world's axes: (3, x, y, z)."""
        to_world = np.linalg.inv(self.affine[:3, :3]).T.astype(np.float32)
        slopes = np.tensordot(to_world, np.array(np.gradient(self.values)), 1)
        squares = (slopes**2).sum(axis=0)
        typical = np.median(squares[self.values >= self.values.mean()]) + 1e-3 * squares.mean()
        return np.asarray(slopes / np.sqrt(squares + typical + np.float32(1e-30)), np.float32)

    def edge_points(self, limit: int | None = None) -> tuple[Floats, Singles]:
        """The places of up to `limit` clear edges, (4, points), and their directions, (3, points)."""
        directions = self.directions()
        voxels = np.argwhere((directions**2).sum(axis=0) > 0.2)
        voxels = voxels[np.sort(np.random.default_rng(0).permutation(len(voxels))[:limit])].T
        return self.affine @ np.vstack([voxels, np.ones(voxels.shape[1])]), directions[:, *voxels]


def evened(volume: Volume, voxel_mm: float) -> Block:
    """Coarsened to `voxel_mm`, without the coil's shading or the brightest outliers. Tissue is about 1."""
    values = np.nan_to_num(np.asarray(volume.values, np.float32), posinf=0, neginf=0).clip(0)
    block = Block(values, volume.grid.affine).coarse(voxel_mm)
    small = block.coarse(4.0)
    head = (small.values > 0.5 * small.values.mean()).astype(np.float32)
    level = Block(small.values * head, small.affine).blurred(_SHADING_MM).values
    level /= Block(head, small.affine).blurred(_SHADING_MM).values + 1e-6
    level = np.maximum(level, 0.2 * small.values[head > 0].mean() if head.any() else 1)
    to_small = np.linalg.inv(small.affine) @ block.affine
    for axis, n in enumerate(block.values.shape):
        nearest = (to_small[axis, axis] * np.arange(n) + to_small[axis, 3]).round().astype(int)
        level = level.take(nearest, axis, mode="clip")
    return Block((block.values / level).clip(0, 2.5), block.affine)


def tensors(directions: Singles | Floats) -> Floats:
    """Five numbers for each direction, whose dot products are the agreement."""
    x, y, z = directions
    crossed = [2**0.5 * a * b for a, b in combinations(directions, 2)]
    return np.array([*crossed, (x * x - y * y) / 2**0.5, (x * x + y * y - 2 * z * z) / 6**0.5])


class Edges:
    """Up to `n_points` of a functional image's edges, and an anatomy's, at the scale `size_mm`."""

    def __init__(self, functional: Block, anatomy: Block, size_mm: float, n_points: int) -> None:
        self.size_mm = size_mm
        self.points_mm, self._own = (
            functional.coarse(0.75 * size_mm).blurred(0.3 * size_mm).edge_points(n_points)
        )
        anatomy = anatomy.coarse(0.75 * size_mm).blurred(0.4 * size_mm)
        # A border of zeros stands for all that lies outside.
        field = np.pad(np.moveaxis(anatomy.directions(), 0, -1), [(2, 2)] * 3 + [(0, 0)])
        self._shape, self._field = np.array(field.shape[:3]), field.reshape(-1, 3)
        self._to_index = np.linalg.inv(anatomy.affine)[:3]
        self._to_index[:, 3] += 2

    def fewer(self, n_points: int) -> "Edges":
        """These, with about `n_points`."""
        thinned, step = copy(self), max(1, self._own.shape[1] // n_points)
        thinned.points_mm, thinned._own = self.points_mm[:, ::step], self._own[:, ::step]
        return thinned

    def _theirs(self, pose: Floats) -> tuple[Singles, list[Singles]]:
        """The anatomy's directions at the points, (3, points), and their change along each of its axes."""
        places = np.clip(self._to_index @ pose @ self.points_mm, 0, self._shape[:, None] - 2)
        below, strides = places.astype(np.intp), np.array([self._shape[1:].prod(), self._shape[2], 1])
        corners = self._field.take(strides @ below + (_CORNERS @ strides)[:, None], axis=0)
        values = np.ascontiguousarray(corners.transpose(0, 2, 1)).reshape(2, 2, 2, 3, -1)
        slopes: list[Singles] = []
        for share in (places - below).astype(np.float32):
            slopes = [own[0] + share * (own[1] - own[0]) for own in slopes] + [values[1] - values[0]]
            values = values[0] + share * slopes[-1]
        return values, slopes

    def agreement(self, pose: Floats) -> tuple[float, Floats]:
        """The edges' correlation at `pose`, and its derivative by the pose's entries: (3, 4)."""
        a, (b, slopes) = pose[:3, :3].astype(np.float32) @ self._own, self._theirs(pose)
        ab, aa, bb = (a * b).sum(axis=0), (a * a).sum(axis=0), (b * b).sum(axis=0)
        # With few of the points inside the anatomy, the floor keeps chance from looking like a match.
        ours = float(aa @ aa) + 1e-20
        theirs = float(bb @ bb) + 0.05 * ours
        total, scale = float(ab @ ab - aa @ bb / 3), 1.5 / (ours * theirs) ** 0.5
        by_b = 2 * (ab * a - (aa / 3 + total / theirs * bb) * b)
        by_place = self._to_index[:, :3].T @ [(by_b * slope).sum(axis=0) for slope in slopes]
        by_pose = by_place @ self.points_mm.T
        by_pose[:, :3] += 2 * (ab * b) @ self._own.T
        return scale * total, scale * by_pose

    def match(self, pose: Floats) -> float:
        """The agreement at `pose` less that 6 mm aside, which the outlines of any two heads would share."""
        shifts = to_pose(_ASIDE_MM * np.vstack([np.eye(3, 6), -np.eye(3, 6)]), np.zeros(3))
        return self.agreement(pose)[0] - float(np.mean([self.agreement(shift @ pose)[0] for shift in shifts]))
