"""Target and surround checkerboards, which find the cortex that sees only the occluder."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from striate.protocols.designs.common import Occasion, checked_length, flashes, in_slots
from striate.protocols.designs.occlusion import OcclusionBlock, OcclusionMapping
from striate.protocols.designs.occlusion_runs import block_schedule, colour_changes
from striate.protocols.designs.tasks import scanner_schedule
from striate.protocols.geometry import Box, Floats
from striate.protocols.ordering import balanced_orders
from striate.protocols.pictures import Checks, Picture
from striate.protocols.schedule import Schedule, Trial

TARGET = "target"
SURROUND = "surround"
Mapped = OcclusionBlock | OcclusionMapping


def mapping_regions(protocol: Mapped) -> dict[str, tuple[Box, ...]]:
    """The boxes that make up the target, and the L of the surround along the occluder's inner edges.

    A mapping run also has their mirror images in the left field.
    """
    mapping, hidden = protocol.mapping, protocol.scenes.occluder
    (right, down), (width, height) = mapping.target_from_deg, mapping.target_size_deg
    regions: dict[str, tuple[Box, ...]] = {
        TARGET: (Box(right, -down - height, right + width, -down),),
        SURROUND: (
            hidden._replace(bottom=hidden.top - mapping.surround_width_deg),
            hidden._replace(right=hidden.left + mapping.surround_width_deg),
        ),
    }
    mirrored = {
        f"{name}_left": tuple(box._replace(left=-box.right, right=-box.left) for box in boxes)
        for name, boxes in regions.items()
    }
    return regions | mirrored if isinstance(protocol, OcclusionMapping) else regions


def aperture(boxes: tuple[Box, ...], x_deg: Floats, y_deg: Floats) -> NDArray[np.bool_]:
    """Which points lie in any of `boxes`."""
    return np.asarray(np.any([box.contains(x_deg, y_deg) for box in boxes], axis=0))


def white_checks(checks: Checks, x_deg: Floats, y_deg: Floats) -> NDArray[np.bool_]:
    """Which points fall on a white check."""
    box = checks.box
    steps = (x_deg - box.left) // checks.check_deg + (box.top - y_deg) // checks.check_deg
    return np.asarray(steps % 2 == checks.inverted)


def mapping_blocks(protocol: Mapped) -> tuple[list[Trial], Mapping[str, Picture]]:
    """One contrast-reversing block for each region, and their pictures."""
    mapping, trials, pictures = protocol.mapping, [], {}
    for name, boxes in mapping_regions(protocol).items():
        pictures[name] = Checks(boxes, mapping.check_deg)
        pictures[f"{name}_inverted"] = Checks(boxes, mapping.check_deg, inverted=True)
        frames = [(name,), (f"{name}_inverted",)]
        trials.append(Trial(name, (flashes(frames, 0.5 / mapping.flicker_hz, 0, protocol.blocks.block_s),)))
    return trials, pictures


def occlusion_block_schedule(protocol: OcclusionBlock, occasion: Occasion) -> Schedule:
    return block_schedule(protocol, occasion, *mapping_blocks(protocol))


def mapping_schedule(protocol: OcclusionMapping, occasion: Occasion) -> Schedule:
    """A run of nothing but mapping blocks, each after fixation."""
    blocks, rng = protocol.blocks, occasion.rng(protocol)
    kinds, pictures = mapping_blocks(protocol)
    orders = islice(balanced_orders(np.eye(len(kinds), dtype=bool), rng), blocks.n_sequences)
    numbered = (
        [replace(kinds[i], columns={"sequence": number}) for i in order]
        for number, order in enumerate(orders, 1)
    )
    trials = in_slots(chain.from_iterable(numbered), blocks.rest_s + blocks.block_s, blocks.rest_s)
    duration_s = checked_length(protocol, len(trials) * (blocks.rest_s + blocks.block_s) + blocks.rest_s)
    changes = protocol.task_kind == "colour-change"
    probes = colour_changes(protocol, trials, protocol.task.change_s, rng) if changes else None
    return scanner_schedule(protocol, trials, pictures, duration_s, rng, probes)
