"""How much of each functional voxel a piece of cortex, or a label on the anatomy, covers.

Both give a sparse matrix of shares, whose columns are the grid's voxels in C order.
"""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine
from scipy.sparse import csr_array

from striate.analysis.anatomy.freesurfer import Ribbon
from striate.analysis.anatomy.images import voxel_sizes_mm
from striate.analysis.surface_masks import Keys
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, Singles
from striate.protocols.geometry import Floats

_FINEST_MM = 0.4
_LEAST_SHARE = 1e-9
"""Gives a voxel to vertices whose two surfaces coincide, as on the medial wall."""


def _nearest(places: Singles, shape: tuple[int, ...]) -> tuple[Keys, Flags]:
    """The flat index of the voxel at each of `places`, (3, points), that lies inside, and which those are."""
    i, j, k = np.floor(places + np.float32(0.5)).astype(np.intp)
    inside = (i >= 0) & (i < shape[0]) & (j >= 0) & (j < shape[1]) & (k >= 0) & (k < shape[2])
    return ((i * shape[1] + j) * shape[2] + k)[inside], inside


def _triangle_points(n: int) -> Singles:
    """Evenly spread barycentric points: one for each corner of the n^2 parts of a triangle."""
    parts = [[(i, j), (i + 1, j), (i, j + 1)] for i in range(n) for j in range(n - i)]
    parts += [[(i + 1, j + 1), (i, j + 1), (i + 1, j)] for i in range(n) for j in range(n - i - 1)]
    # The third of a triangle that is nearest to a corner has its centroid at (22, 7, 7) / 36.
    points = ((7 + 15 * np.eye(3)) / 36 @ np.array(parts)).reshape(-1, 2) / n
    return np.column_stack([points, 1 - points.sum(axis=1)]).astype(np.float32)


def ribbon_shares(ribbon: Ribbon, grid: Grid, pose: Floats) -> csr_array:
    """(vertices, voxels): each vertex owns the grey matter above its third of the triangles around it.

    The prism on each triangle is filled with points, each weighted by the volume that it stands for.
    """
    to_index = np.linalg.inv(pose @ grid.affine)
    step_mm = max(_FINEST_MM, voxel_sizes_mm(grid).min() / 3)
    edges_mm = np.linalg.norm(np.subtract(*ribbon.pial_mm[ribbon.faces.T[:2]]), axis=1)
    thickness_mm = np.linalg.norm(ribbon.pial_mm - ribbon.white_mm, axis=1)
    n_across = int(np.clip(np.ceil(np.quantile(edges_mm, 0.75) / step_mm / 2), 1, 8))
    n_deep = int(np.clip(np.ceil(np.quantile(thickness_mm, 0.9) / step_mm), 3, 12))

    white, pial = (
        apply_affine(to_index, own).astype(np.float32) for own in (ribbon.white_mm, ribbon.pial_mm)
    )
    reach = 2 * max(edges_mm.max(), thickness_mm.max()) / voxel_sizes_mm(grid) + 1
    faces = ribbon.faces[((white > -reach) & (white < grid.shape + reach)).all(axis=1)[ribbon.faces[:, 0]]].T
    inner, rise = (np.ascontiguousarray(own[faces].transpose(0, 2, 1)) for own in (white, pial - white))
    layers = [inner + np.float32((depth + 0.5) / n_deep) * rise for depth in range(n_deep)]
    areas = [np.cross(own[1] - own[0], own[2] - own[0], axis=0) / 2 for own in layers]
    points = _triangle_points(n_across)
    shares = csr_array((len(white), int(np.prod(grid.shape))), dtype=np.float32)
    for point in points:
        up, rows, columns, volumes = np.tensordot(point, rise, 1), [], [], []
        for layer, area in zip(layers, areas, strict=True):
            voxels, inside = _nearest(np.tensordot(point, layer, 1), grid.shape)
            rows.append(faces[point.argmax()][inside])
            columns.append(voxels)
            volumes.append(np.abs((area * up).sum(axis=0))[inside] / (n_deep * len(points)) + _LEAST_SHARE)
        shares += csr_array((np.hstack(volumes), (np.hstack(rows), np.hstack(columns))), shares.shape)
    return shares


def volume_shares(keys: Keys, own: Grid, grid: Grid, pose: Floats) -> csr_array:
    """(keys, voxels): the share of each voxel of `grid` in each nonzero key of a volume on the grid `own`."""
    shares = csr_array((int(keys.max()) + 1, int(np.prod(grid.shape))), dtype=np.float32)
    if not keys.any():
        return shares
    to_own = np.linalg.inv(own.affine) @ pose @ grid.affine
    used = [np.flatnonzero(keys.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    centres = (to_own[:3, :3] @ np.indices(grid.shape).reshape(3, -1) + to_own[:3, 3:]).astype(np.float32)
    reach = np.abs(to_own[:3, :3]).sum(axis=1) / 2 + 0.5
    low, high = ([axis[end] for axis in used] + sign * reach for end, sign in ((0, -1), (-1, 1)))
    near = np.flatnonzero(((low <= centres.T) & (high >= centres.T)).all(axis=1))
    centres, flat = centres[:, near], keys.ravel()
    counts = np.clip(2 * np.ceil(np.linalg.norm(to_own[:3, :3], axis=0) - 0.01), 4, 6).astype(int)
    first, *rest = ((np.arange(n) + 0.5) / n - 0.5 for n in counts)
    for x in first:
        rows, columns = [], []
        for y, z in product(*rest):
            voxels, inside = _nearest(centres + (to_own[:3, :3] @ [[x], [y], [z]]).astype("f4"), own.shape)
            found = flat[voxels]
            rows.append(found[found > 0])
            columns.append(near[inside][found > 0])
        ones = np.ones(sum(map(len, rows)), np.float32)
        shares += csr_array((ones, (np.hstack(rows), np.hstack(columns))), shares.shape)
    return shares / counts.prod()


def largest(shares: csr_array) -> Keys:
    """For each column the row with the largest share, or 0 if it has none."""
    entries, rows = shares.tocoo(), np.zeros(shares.shape[1], np.intp)
    order = np.lexsort((-entries.data, entries.col))
    columns, first = np.unique(entries.col[order], return_index=True)
    rows[columns] = entries.row[order[first]]
    return rows
