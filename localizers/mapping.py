"""Target and surround checkerboards, which find the cortex that sees only the occluder."""

import numpy as np
from numpy.typing import NDArray

from striate.protocols.geometry import Box, Floats
from striate.protocols.occlusion import occluder_box
from striate.protocols.protocol import Protocol
from striate.protocols.schedule import Checks, Phase, Picture, Scene, Trial

TARGET = "target"
SURROUND = "surround"


def mapping_regions(protocol: Protocol) -> dict[str, tuple[Box, ...]]:
    """The boxes that make up the target, and the L of the surround along the occluder's inner edges."""
    mapping, hidden = protocol.mapping, occluder_box(protocol.scenes)
    (right, down), (width, height) = mapping.target_from_deg, mapping.target_size_deg
    return {
        TARGET: (Box(right, -down - height, right + width, -down),),
        SURROUND: (
            hidden._replace(bottom=hidden.top - mapping.surround_width_deg),
            hidden._replace(right=hidden.left + mapping.surround_width_deg),
        ),
    }


def aperture(boxes: tuple[Box, ...], x_deg: Floats, y_deg: Floats) -> NDArray[np.bool_]:
    """Which points lie in any of `boxes`."""
    return np.asarray(np.any([box.contains(x_deg, y_deg) for box in boxes], axis=0))


def white_checks(checks: Checks, x_deg: Floats, y_deg: Floats) -> NDArray[np.bool_]:
    """Which points fall on a white check."""
    box = checks.box
    steps = (x_deg - box.left) // checks.check_deg + (box.top - y_deg) // checks.check_deg
    return np.asarray(steps % 2 == checks.inverted)


def mapping_blocks(protocol: Protocol) -> tuple[list[Trial], dict[str, Picture]]:
    """One contrast-reversing block for each region, and their pictures."""
    mapping = protocol.mapping
    trials: list[Trial] = []
    pictures: dict[str, Picture] = {}
    for name, boxes in mapping_regions(protocol).items():
        pictures[name] = Checks(boxes, mapping.check_deg)
        pictures[f"{name}_inverted"] = Checks(boxes, mapping.check_deg, inverted=True)
        frames = (Scene((name,)), Scene((f"{name}_inverted",)))
        phase = Phase(protocol.blocks.block_s, frames, (0.5 / mapping.flicker_hz,) * 2, gaze="mark")
        trials.append(Trial(name, (phase,)))
    return trials, pictures
