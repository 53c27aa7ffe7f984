"""Natural images and their synths in the scanner, after Jagadeesh and Gardner (2022)."""

from pydantic import Field

from striate.protocols.designs.common import Occasion
from striate.protocols.designs.slots import Slots, fill_slots
from striate.protocols.designs.synths import Synths
from striate.protocols.designs.tasks import scanner_schedule
from striate.protocols.geometry import Box
from striate.protocols.ordering import shares
from striate.protocols.pictures import Photo
from striate.protocols.protocol import Offset, Scanned
from striate.protocols.schedule import Schedule, Trial


class Placed(Synths):
    n_synths: int = Field(ge=1, le=100)
    """Synths of each class and condition."""
    centres_deg: tuple[tuple[Offset, Offset], ...] = Field(min_length=1, max_length=8)
    """The image is shown at each of these places at once; right and up are positive."""


class NaturalVsSynth(Scanned):
    images: Placed
    trials: Slots


def natural_vs_synth_schedule(protocol: NaturalVsSynth, occasion: Occasion) -> Schedule:
    """The images that get an extra showing change from run to run, so totals differ by at most one."""
    images, slots, rng = protocol.images, protocol.trials, occasion.rng(protocol)
    families = images.families(occasion.stimuli, images.n_synths)
    several = len({(family.layer, family.grid) for family in families}) > 1
    described: dict[str, dict[str, str]] = {}
    for name, layer, grid, natural, synths in families:
        described[f"{name}_natural"] = {"stim_file": natural, "class": name, "set": "natural"}
        for number, file in enumerate(synths[: images.n_synths], start=1):
            columns = {"stim_file": file, "class": name, "set": images.set, "layer": layer, "grid": grid}
            described[f"{name}{f'_{layer}_{grid}' * several}_synth{number}"] = columns
    pictures, kinds = dict[str, Photo](), []
    for name, columns in described.items():
        own = {
            f"{name}@{i}": Photo(columns["stim_file"], Box.square(images.size_deg, at), colour=images.colour)
            for i, at in enumerate(images.centres_deg)
        }
        pictures |= own
        kinds.append(Trial(name, slots.phases(tuple(own)), columns=columns))
    turns = occasion.series_rng(protocol).permutation(len(kinds))
    counts = shares(slots.n_trials, len(kinds), occasion.run - 1)[turns]
    trials, duration_s = fill_slots(protocol, slots, kinds, counts, rng)
    return scanner_schedule(
        protocol, trials, pictures, duration_s, rng, class_sets={"images": tuple(described)}
    )
