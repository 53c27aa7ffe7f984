"""One made-up participant: everything about them that does not depend on what they were shown."""

from dataclasses import dataclass, replace

import numpy as np

from striate.analysis.simulation.bold_model import Vessels, make_vessels
from striate.analysis.simulation.cortex import Cortex, make_cortex
from striate.analysis.simulation.energy import Preferences, make_preferences
from striate.analysis.simulation.higher import Higher, make_higher
from striate.analysis.simulation.planted import Planted
from striate.analysis.trials import Integers
from striate.protocols.ordering import seeded


@dataclass(frozen=True)
class Participant:
    sub: str
    planted: Planted
    cortex: Cortex
    preferences: Preferences
    higher: Higher
    vessels: Vessels
    """Its responding voxels are `responding`."""

    @property
    def responding(self) -> Integers:
        """Places in the flattened volume: the voxels of V1 and V2, then those of the higher areas."""
        return np.concatenate([np.flatnonzero(self.cortex.area), np.flatnonzero(self.higher.parcel)])


def make_participant(sub: str, planted: Planted) -> Participant:
    """Each part has its own stream of random numbers, so that adding one leaves the others as they were."""
    rng = seeded("cortex", planted.seed, sub)
    cortex = make_cortex(rng)
    n_early = len(cortex.gain)
    vessels = make_vessels(cortex.brain, n_early, planted.noise_psc, rng)
    preferences = make_preferences(cortex, seeded("preferences", planted.seed, sub))

    rng = seeded("higher", planted.seed, sub)
    higher = make_higher(cortex, rng)
    like = np.concatenate([np.arange(n_early), rng.integers(n_early, size=len(higher.gain))])
    vessels = replace(vessels, shape=vessels.shape[like], peak_s=vessels.peak_s[like])
    return Participant(sub, planted, cortex, preferences, higher, vessels)
