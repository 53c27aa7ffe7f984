"""Slice-timing correction: every slice's series is resampled at one moment of the TR."""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import i0

from striate.analysis.volumes import Singles
from striate.protocols.geometry import Floats

_HALF_WIDTH = 8
_KAISER_BETA = 6.0


def shift_slices(series: Singles, axis: int, later: Floats) -> None:
    """Give each slice along `axis` (0 to 2) of `series` (volumes, k, j, i), in place, its values `later`
    volumes on. The kernel is a Kaiser-windowed sinc, and the first and last values hold beyond the run."""
    n, taps = len(series), np.arange(-_HALF_WIDTH, _HALF_WIDTH + 1)
    rows = np.repeat(np.arange(n), len(taps))
    columns = np.clip(rows + np.tile(taps, n), 0, n - 1)
    for one, by in zip(np.moveaxis(series, axis + 1, 0), later, strict=True):
        if by:
            window = i0(_KAISER_BETA * np.sqrt(1 - ((taps - by) / (_HALF_WIDTH + 1)) ** 2))
            kernel = np.sinc(taps - by) * window
            matrix = csr_array(
                (np.tile(kernel / kernel.sum(), n).astype(np.float32), (rows, columns)), (n, n)
            )
            # Without the baseline, a constant voxel stays exactly constant.
            one[:] = one[0] + (matrix @ (one - one[0]).reshape(n, -1)).reshape(one.shape)
