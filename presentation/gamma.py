"""Gamma correction from a photometer's readings. It is applied to the pictures, never to the graphics card,
whose table would outlast a crash."""

import numpy as np

from striate.protocols.images import Pixels
from striate.protocols.rig import Screen


def correction(screen: Screen) -> Pixels:
    """For each value from 0 to 255, the level whose luminance lies that share of the way from black to white.

    Between readings it follows the power law that fits them best.
    """
    if screen.luminance is None:
        return np.arange(256, dtype=np.uint8)
    levels, readings = np.array(screen.luminance, float).T
    shares = (readings - readings[0]) / (readings[-1] - readings[0])
    gamma = np.median(np.log(shares[1:-1]) / np.log(levels[1:-1] / 255))
    wanted = np.linspace(0, 1, 256)
    return np.asarray(np.interp(wanted ** (1 / gamma), shares ** (1 / gamma), levels).round(), np.uint8)
