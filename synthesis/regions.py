"""Pooling regions, receptive fields, and how much each unit of a layer counts in each region."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from striate.protocols.geometry import Floats


@dataclass(frozen=True)
class Field:
    """Along either axis, unit `i` of a layer sees the pixels from `start + i * stride`, `size` of them."""

    size: int = 1
    stride: int = 1
    start: int = 0


def receptive_field(steps: Iterable[tuple[int, int, int]]) -> Field:
    """The field after a chain of convolutions and poolings, each given as (kernel, stride, padding)."""
    field = Field()
    for kernel, stride, padding in steps:
        field = Field(
            field.size + (kernel - 1) * field.stride,
            field.stride * stride,
            field.start - padding * field.stride,
        )
    return field


def pixel_weights(size_px: int, grid: int, ramp_px: float) -> Floats:
    """Along one axis, each pixel's share in each of `grid` equal regions: (grid, pixels), summing to one.

    Across each inner border the shares trade places as cos^2 and sin^2, over `ramp_px`.
    """
    borders = np.arange(1, grid) * size_px / grid
    across = (np.arange(size_px) + 0.5 - borders[:, None]) / max(ramp_px, 1e-9) + 0.5
    beyond = np.sin(np.pi / 2 * np.clip(across, 0, 1)) ** 2
    return -np.diff(np.vstack([np.ones(size_px), beyond, np.zeros(size_px)]), axis=0)


def unit_weights(size_px: int, grid: int, ramp_px: float, field: Field) -> Floats:
    """Along one axis, the share of each unit's field that lies in each region: (grid, units), summing to one.

    Only the part of a field within the image counts. A region's weights in two dimensions are the outer
    product of a row for y and a row for x.
    """
    first = field.start + field.stride * np.arange(size_px // field.stride)
    sees = (first <= np.arange(size_px)[:, None]) & (np.arange(size_px)[:, None] < first + field.size)
    return np.asarray(pixel_weights(size_px, grid, ramp_px) @ sees / sees.sum(axis=0))
