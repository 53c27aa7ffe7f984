"""Volumes as pictures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from nibabel import affines, orientations
from numpy.typing import NDArray

from striate.analysis.volumes import Grid


class View:
    """Axial slices in which left is left."""

    def __init__(self, grid: Grid) -> None:
        self._orientation = orientations.io_orientation(grid.affine)
        sizes_mm = affines.voxel_sizes(grid.affine)[np.argsort(self._orientation[:, 0])]
        self._aspect = sizes_mm[1] / sizes_mm[0]
        _, rows, columns = self.upright(np.empty(grid.shape, bool)).shape
        self.height_in = 2.2 * float(np.clip(self._aspect * rows / columns, 0.5, 1.4))

    def upright(self, volume: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(orientations.apply_orientation(volume, self._orientation)).T

    def show(self, axes: Axes, layer: NDArray[Any], **style: Any) -> Any:
        axes.set(xticks=[], yticks=[], frame_on=False)
        return axes.imshow(layer, origin="lower", aspect=self._aspect, interpolation="nearest", **style)

    def backdrop(self, axes: Axes, layer: NDArray[Any], brightest: float) -> None:
        self.show(axes, layer, cmap="gray", vmin=0, vmax=1.3 * max(brightest, 1e-9))
        axes.text(0.01, 0.98, "L", color="white", va="top", transform=axes.transAxes)
