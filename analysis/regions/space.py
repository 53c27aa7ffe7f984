"""Where the units of functional data lie: their hemisphere, position and neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from nibabel.affines import apply_affine
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from striate.analysis.layouts import Layout
from striate.analysis.surfaces import Mesh, Part
from striate.analysis.trials import Flags, Integers
from striate.analysis.volumes import Grid
from striate.protocols.geometry import Floats

LEFT, RIGHT, UNSIDED = 1, 2, 3
SIDES = {"left": LEFT, "right": RIGHT}
Sides = NDArray[np.int8]
"""A region, as an array of the layout's shape: 0 outside, and inside LEFT, RIGHT or UNSIDED."""
NO_GEOMETRY = "Set surfaces in [regions], or give --surface."


@dataclass(frozen=True, eq=False)
class Geometry:
    """The shape of one whole hemisphere."""

    xyz_mm: Floats
    """(vertices, 3), with y to the front."""
    triangles: Integers
    """(triangles, 3)"""


def voxel_clusters(inside: Flags) -> Integers:
    """Numbers from 1 for the clusters of a volume, whose voxels may touch at a corner; 0 outside."""
    return np.asarray(ndimage.label(inside, np.ones((3, 3, 3)))[0], np.intp)


def large(clusters: Integers, min_size: int) -> Flags:
    return np.asarray((clusters > 0) & (np.bincount(clusters.ravel())[clusters] >= min_size))


@dataclass(frozen=True, eq=False)
class Space:
    layout: Layout
    midline_mm: float = 0.0
    """Of a volume: the x that parts left from right."""
    geometries: Sequence[Geometry | None] = ()
    """Of a surface: one for each of its parts, or none at all."""

    @property
    def unit(self) -> str:
        return "voxels" if isinstance(self.layout, Grid) else "vertices"

    @property
    def _parts(self) -> list[tuple[Part, Geometry | None]]:
        parts = self.layout.parts if isinstance(self.layout, Mesh) else ()
        return list(zip(parts, self.geometries or [None] * len(parts), strict=True))

    @property
    def has_geometry(self) -> bool:
        return all(geometry or not part.n_vertices for part, geometry in self._parts)

    @cached_property
    def sides(self) -> Sides:
        """Of every unit."""
        if isinstance(self.layout, Grid):
            row, indices = self.layout.affine[0], np.indices(self.layout.shape, sparse=True)
            x_mm = row[3] + sum(step * index for step, index in zip(row, indices, strict=False))
            return np.where(x_mm < self.midline_mm, LEFT, RIGHT).astype(np.int8)
        parts = self.layout.parts
        codes = [SIDES.get(part.structure.rpartition("_")[2].lower(), UNSIDED) for part in parts]
        return np.repeat(codes, [len(part.indices) for part in parts]).astype(np.int8)

    def xyz_mm(self, inside: Flags) -> Floats:
        """(units `inside`, 3), in C order. NaN on a surface of unknown shape."""
        if isinstance(self.layout, Grid):
            return np.asarray(apply_affine(self.layout.affine, np.argwhere(inside)))
        found = []
        for (part, geometry), own in zip(self._parts, self.layout.split(inside), strict=True):
            if geometry:
                found.append(geometry.xyz_mm[part.indices[own]])
            elif not part.n_vertices and self.layout.volume:
                found.append(apply_affine(self.layout.volume.affine, part.indices[own]))
            else:
                found.append(np.full((own.sum(), 3), np.nan))
        return np.concatenate(found)

    def clusters(self, inside: Flags) -> Integers:
        """A number above 0 for each cluster, and 0 outside. A surface of unknown shape is one cluster."""
        if isinstance(self.layout, Grid):
            return voxel_clusters(inside)
        found, last = [], 0
        for (part, geometry), own in zip(self._parts, self.layout.split(inside), strict=True):
            numbers = np.ones(len(own), np.intp)
            if geometry:
                numbers = _vertex_clusters(geometry, part.indices[own])[part.indices]
            elif not part.n_vertices and self.layout.volume:
                numbers = voxel_clusters(self.layout.volume.fill(part.indices, own))[tuple(part.indices.T)]
            found.append(np.where(own, numbers + last, 0))
            last = max(last, found[-1].max())
        return np.concatenate(found)


def _vertex_clusters(geometry: Geometry, vertices: Integers) -> Integers:
    """A number for every vertex, which those of `vertices` share if edges among them join them."""
    n_vertices = len(geometry.xyz_mm)
    edges = geometry.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    edges = edges[np.isin(edges, vertices).all(axis=1)]
    graph = sparse.coo_array((np.ones(len(edges)), tuple(edges.T)), (n_vertices, n_vertices))
    return np.asarray(connected_components(graph, directed=False)[1] + 1, np.intp)
