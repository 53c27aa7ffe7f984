"""Where a protocol's stimuli lie, to draw gaze over."""

import math
from typing import Literal, NamedTuple

from striate.protocols.designs.custom import Custom
from striate.protocols.designs.localizers import Floc, Retinotopy
from striate.protocols.designs.natural_images import NaturalImages
from striate.protocols.designs.natural_vs_synth import NaturalVsSynth
from striate.protocols.designs.occlusion import OcclusionBlock, OcclusionEvent, OcclusionMapping
from striate.protocols.designs.psychophysics import CategoryOddity, Dissimilarity, Oddity
from striate.protocols.geometry import Box
from striate.protocols.protocol import Protocol


class Outline(NamedTuple):
    box: Box
    kind: Literal["box", "disc", "occluder"] = "box"


def outlines(protocol: Protocol, screen_deg: float) -> list[Outline]:
    """`screen_deg` is the screen's shorter side, which a bar with no stated radius fills."""
    match protocol:
        case OcclusionBlock() | OcclusionEvent() | OcclusionMapping():
            scenes = protocol.scenes
            return [Outline(Box.centred(*scenes.size_deg)), Outline(scenes.occluder, "occluder")]
        case Retinotopy():
            return [Outline(Box.square(2 * (protocol.bar.radius_deg or screen_deg / 2)), "disc")]
        case NaturalImages() | Floc():
            return [
                Outline(Box.square(protocol.images.size_deg), "box" if isinstance(protocol, Floc) else "disc")
            ]
        case Custom():
            size_deg, conditions = protocol.trials.size_deg, protocol.conditions.values()
            return sorted(
                {Outline(Box.centred(*(own.size_deg or size_deg), own.centre_deg)) for own in conditions}
            )
        case NaturalVsSynth():
            centres = list(protocol.images.centres_deg)
        case Oddity() | CategoryOddity():
            radius, angles = protocol.places.eccentricity_deg, map(math.radians, protocol.places.angles_deg)
            centres = [(radius * math.cos(angle), radius * math.sin(angle)) for angle in angles]
        case Dissimilarity():
            x, y = protocol.places.centre_deg
            centres = [(-x, y), (-x, -y), (x, y), (x, -y)]
        case _:
            return []
    return [Outline(Box.square(protocol.images.size_deg, centre)) for centre in centres]
