"""Spatially pooled Gram matrices, and the error between two sets of them.

For activations F (units, maps) and a region's weights w, which sum to one over units, G = F' diag(w) F.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from striate.protocols.geometry import Floats


@dataclass(frozen=True)
class Pooling:
    """One layer's regions, each reduced to the units that count in it (padded to one length with zeros)."""

    units: Tensor
    """Positions in row-major order: (regions * support,)."""
    roots: Tensor
    """The square roots of their weights, relative to the largest: (regions, support, 1)."""
    scale: Tensor
    """What makes those weights sum to one: (regions, 1, 1)."""

    @classmethod
    def from_axis(cls, along: Floats, like: Tensor) -> "Pooling":
        """From `unit_weights`, for activations with the device and type of `like`."""
        weights = np.einsum("ay,bx->abyx", along, along).reshape(len(along) ** 2, -1)
        units = np.argsort(weights == 0, axis=1, kind="stable")[:, : np.count_nonzero(weights, axis=1).max()]
        roots = torch.tensor(np.sqrt(np.take_along_axis(weights, units, axis=1)), dtype=torch.float32)
        scale = torch.tensor(1 / weights.sum(axis=1), dtype=torch.float32, device=like.device)
        return cls(
            torch.tensor(units.ravel(), device=like.device), roots[..., None].to(like), scale[:, None, None]
        )

    def weighted(self, activations: Tensor) -> Tensor:
        """From (1, maps, rows, columns) to (regions, support, maps)."""
        flat = activations.permute(0, 2, 3, 1).flatten(1, 2)
        if len(self.roots) == 1:
            return flat
        return flat[0].index_select(0, self.units).view(*self.roots.shape[:2], -1).mul_(self.roots)

    def grams(self, weighted: Tensor) -> Tensor:
        """(regions, maps, maps), in float32."""
        return (weighted.mT @ weighted).float().mul_(self.scale)


class _SquaredError(torch.autograd.Function):
    """|G - T|^2. G - T is symmetric, so the gradient, 4 diag(w) F (G - T), takes one product, not two."""

    @staticmethod
    def forward(ctx: Any, activations: Tensor, pooling: Pooling, target: Tensor) -> Tensor:
        weighted = pooling.weighted(activations)
        difference = pooling.grams(weighted).sub_(target)
        ctx.kept = pooling, weighted, difference, activations.shape
        return difference.view(-1) @ difference.view(-1)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        pooling, weighted, difference, (_, n_maps, n_rows, n_columns) = ctx.kept
        gradient = weighted @ difference.mul_(4 * upstream * pooling.scale).to(weighted.dtype)
        if len(pooling.roots) > 1:
            parts = gradient.mul_(pooling.roots).view(-1, n_maps)
            gradient = parts.new_zeros(n_rows * n_columns, n_maps).index_add_(0, pooling.units, parts)
        return gradient.view(1, n_rows, n_columns, n_maps).permute(0, 3, 1, 2), None, None


def squared_error(activations: Tensor, pooling: Pooling, target: Tensor) -> Tensor:
    """The summed squared difference between the Grams of `activations` and `target`."""
    error: Tensor = _SquaredError.apply(activations, pooling, target)
    return error
