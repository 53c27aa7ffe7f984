"""Made-up responses to photographs and their synths.

A texture-like voxel tells classes apart, and treats a photograph as one more synth of its class. An
arrangement-selective one adds a pattern for the photograph alone.
"""

import numpy as np

from striate.analysis.simulation.higher import ATLAS_NAMES, atlas
from striate.analysis.simulation.participant import Participant
from striate.protocols.geometry import Floats
from striate.protocols.ordering import seeded

SELECTIVE = ("VVC", "VMV1", "VMV2", "VMV3")
"""The parcels that are arrangement-selective. The other higher ones are texture-like."""
_OWN_SHARE = 0.5
"""The SD of an image's own pattern, as a share of its class's."""
_COMMON_SHARE = 0.6
"""Of the amplitude of a photograph's added pattern, which is the same for every class."""


def _pattern(who: Participant, n_voxels: int, *what: str) -> Floats:
    return seeded("texture", who.planted.seed, who.sub, *what).standard_normal(n_voxels)


def early_pattern(who: Participant, file: str) -> Floats:
    """In V1 and V2 every image is as unlike its own class as any other."""
    return who.planted.texture_psc * _pattern(who, len(who.cortex.gain), "early", file)


def higher_pattern(who: Participant, file: str, name: str, natural: bool) -> Floats:
    """What the image `file`, of the class `name`, adds to each voxel of the higher areas."""
    n_voxels, planted = len(who.higher.gain), who.planted
    texture = _pattern(who, n_voxels, "class", name) + _OWN_SHARE * _pattern(who, n_voxels, "image", file)
    arrangement = _COMMON_SHARE * _pattern(who, n_voxels, "natural")
    arrangement += np.sqrt(1 - _COMMON_SHARE**2) * _pattern(who, n_voxels, "natural", name)
    selective = np.array([parcel.split("_")[1] in SELECTIVE for parcel in ATLAS_NAMES])
    selective = selective[atlas(who.cortex, who.higher)[who.higher.parcel > 0] - 1]
    return np.asarray(
        planted.texture_psc * texture + planted.arrangement_psc * natural * selective * arrangement
    )
