"""How much of each receptive field a bar covers, in closed form and without a picture of it."""

import numpy as np
from scipy.special import ndtr

from striate.analysis.simulation.cortex import Cortex
from striate.protocols.geometry import Floats

_N_STRIPS = 16


def covered(
    cortex: Cortex, direction_deg: float, offset_deg: float, width_deg: float, radius_deg: float
) -> Floats:
    """The share of each voxel's Gaussian within a bar that a circle about fixation cuts off: (voxels,).

    The bar's middle lies `offset_deg` from fixation towards `direction_deg` (0 is right, 90 is up). It is
    split lengthwise into strips, over each of which a Gaussian's integral is a product of two differences.
    """
    turned = (cortex.x_deg + 1j * cortex.y_deg) * np.exp(-1j * np.radians(direction_deg))
    ends_deg = np.clip([offset_deg - width_deg / 2, offset_deg + width_deg / 2], -radius_deg, radius_deg)
    # Equal steps round the circle make the strips narrow where their length changes fastest.
    first, last = np.arcsin(ends_deg / radius_deg)
    angles = np.linspace(first, last, _N_STRIPS + 1)[:, None]
    edges_deg, halves_deg = radius_deg * np.sin(angles), radius_deg * np.cos((angles[1:] + angles[:-1]) / 2)
    across = np.diff(ndtr((edges_deg - turned.real) / cortex.sigma_deg), axis=0)
    far, near = (ndtr((end - np.abs(turned.imag)) / cortex.sigma_deg) for end in (halves_deg, -halves_deg))
    return np.asarray((across * (far - near)).sum(axis=0))
