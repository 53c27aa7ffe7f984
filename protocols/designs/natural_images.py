"""Natural images for estimating receptive-field models, after Kay and others (2008)."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
from pydantic import Field

from striate.protocols.designs.common import Occasion
from striate.protocols.designs.slots import Slots, fill_slots
from striate.protocols.designs.tasks import scanner_schedule
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Box
from striate.protocols.ordering import digest
from striate.protocols.pictures import Photo
from striate.protocols.protocol import Degrees, Scanned
from striate.protocols.schedule import Schedule, Trial
from striate.protocols.settings import Settings
from striate.protocols.stimuli import InStimuli, find_files


class ImageSets(Settings):
    training: tuple[InStimuli, ...] = Field(min_length=1)
    """Files, folders or patterns such as "training/*.png", in stimuli/."""
    validation: tuple[InStimuli, ...]
    """Likewise. No image may be in both."""
    n_training_showings: int = Field(ge=1, le=100)
    """Of each training image, over the whole series of runs."""
    n_validation_showings: int = Field(ge=1, le=100)
    """Of each validation image."""
    size_deg: Degrees
    """Diameter of the circle through which an image is seen."""
    colour: bool = False
    """Keep the images' colours."""


class NaturalImages(Scanned):
    serial = True
    tasks = ("none", "staircase", "colour-change")

    images: ImageSets
    trials: Slots


def series_of_runs(protocol: NaturalImages, occasion: Occasion) -> list[list[tuple[str, str]]]:
    """The set and file of each run's trials. Both sets, and each image's showings, are spread evenly."""
    images, rng, timed = protocol.images, occasion.series_rng(protocol), []
    sets = {
        "training": (find_files(occasion.stimuli, images.training), images.n_training_showings),
        "validation": (find_files(occasion.stimuli, images.validation), images.n_validation_showings),
    }
    for file in sorted({*sets["training"][0]} & {*sets["validation"][0]}):
        raise StriateError(
            f"Protocol {protocol.name} has {file} for training and for validation. Choose one."
        )
    for name, (files, n_showings) in sets.items():
        order = [files[i] for _ in range(n_showings) for i in rng.permutation(len(files))]
        timed += [((i + 0.5) / len(order), name, file) for i, file in enumerate(order)]
    trials = [(name, file) for _, name, file in sorted(timed)]
    n_runs = math.ceil(len(trials) / protocol.trials.n_trials)
    return [trials[len(trials) * i // n_runs : len(trials) * (i + 1) // n_runs] for i in range(n_runs)]


def natural_images_schedule(protocol: NaturalImages, occasion: Occasion) -> Schedule:
    runs, rng = series_of_runs(protocol, occasion), occasion.rng(protocol)
    if occasion.run > len(runs):
        raise StriateError(
            f"Protocol {protocol.name} shows all its images in {len(runs)} runs; there is no more."
        )
    counts, box = Counter(runs[occasion.run - 1]), Box.square(protocol.images.size_deg)
    pictures = {
        file: Photo(file, box, colour=protocol.images.colour, round=True) for run in runs for _, file in run
    }
    kinds = [
        Trial(file, protocol.trials.phases((file,)), columns={"stim_file": file, "set": name})
        for name, file in counts
    ]
    trials, duration_s = fill_slots(protocol, protocol.trials, kinds, np.array(list(counts.values())), rng)
    return replace(scanner_schedule(protocol, trials, pictures, duration_s, rng), series=digest(runs))
