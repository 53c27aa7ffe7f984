"""The category localizer, after the fLoc of Stigliani, Weiner and Grill-Spector (2015)."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from striate.localizers.stand_ins import stand_in_files
from striate.protocols.designs.common import Occasion, blank, checked_length, flashes, in_slots
from striate.protocols.designs.image_trials import SEPARATOR, Deck, check_enough, deal_block, probed_blocks
from striate.protocols.designs.localizers import Floc
from striate.protocols.designs.tasks import image_targets, scanner_schedule
from striate.protocols.efficiency import Design
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Box
from striate.protocols.ordering import even_orders, shares
from striate.protocols.pictures import Photo
from striate.protocols.schedule import BLANK, Phase, Schedule, Trial
from striate.protocols.stimuli import find_files


def _image_sets(protocol: Floc, stimuli: Path, name: str, parts: tuple[str, ...]) -> dict[str, list[str]]:
    """A category's images by subcategory, or as one set if the folder is laid out by category."""
    folder = protocol.images.folder
    if not (stimuli / folder).exists():
        return {part: stand_in_files(part) for part in parts}
    for own in (parts, (name,)):
        if all((stimuli / folder / part).is_dir() for part in own):
            return {part: find_files(stimuli, [f"{folder}/{part}"]) for part in own}
    raise StriateError(f"{stimuli / folder} needs the folders {' and '.join(parts)}, or one named {name}.")


def _block_order(protocol: Floc, occasion: Occasion, block_s: float, rng: np.random.Generator) -> list[Trial]:
    """Counts of blocks, and of what follows what, differ by at most one. Odd blocks pass on between runs."""
    blocks, names = protocol.blocks, list(protocol.shown)
    n_blanks = max(2, blocks.n_extra_blanks - (blocks.n_extra_blanks - blocks.n_blocks) // (len(names) + 1))
    turns = occasion.series_rng(protocol).permutation(len(names))
    counts = np.r_[shares(blocks.n_blocks - n_blanks, len(names), occasion.run - 1)[turns], n_blanks]
    kinds = [*(Trial(name, (Phase(block_s),)) for name in names), blank(block_s)]
    orders = even_orders(counts, np.zeros((len(counts),) * 2, bool), rng, ends=len(names))
    candidates = (in_slots((kinds[i] for i in order), block_s) for order in orders)
    return Design(blocks.n_blocks * block_s, protocol.tr_s).best(candidates, names)


def floc_schedule(protocol: Floc, occasion: Occasion) -> Schedule:
    images, blocks, rng = protocol.images, protocol.blocks, occasion.rng(protocol)
    cycle_s, decks, odd, pool = blocks.on_s + blocks.off_s, {}, None, []
    block_s = round(blocks.n_images * cycle_s, 9)
    duration_s = checked_length(protocol, blocks.n_blocks * block_s)
    for name, parts in protocol.shown.items():
        sets = _image_sets(protocol, occasion.stimuli, name, parts)
        for part, files in sets.items():
            check_enough(protocol, part, files)
            pool += files
        decks[name] = [(part, Deck(files, rng)) for part, files in sets.items()]
    if protocol.task_kind == "oddball":
        (files,) = _image_sets(protocol, occasion.stimuli, images.oddballs, (images.oddballs,)).values()
        odd = Deck(files, rng)
        pool += files

    trials, targets_s = _block_order(protocol, occasion, block_s, rng), []
    pictures = {file: Photo(file, Box.square(images.size_deg), colour=images.colour) for file in pool}
    places = [i for i, trial in enumerate(trials) if trial.trial_type != BLANK]
    types = [trials[i].trial_type for i in places]
    probed = probed_blocks(protocol, types, occasion.run, rng)
    for number, (i, name) in enumerate(zip(places, types, strict=True)):
        turn = occasion.run - 1 + types[:number].count(name) * (images.subcategories == "by-block")
        part, deck = decks[name][turn % len(decks[name])]
        dealt, place = deal_block(protocol, deck, blocks.n_images, number in probed, rng, odd)
        if place is not None:
            targets_s.append((trials[i].onset_s or 0.0) + place * cycle_s)
        phase = flashes([(file,) for file in dealt], blocks.on_s, blocks.off_s, block_s)
        columns = {"subcategory": part, "stim_files": SEPARATOR.join(dealt)}
        trials[i] = replace(trials[i], phases=(phase,), columns=columns)
    probes = image_targets(protocol, targets_s, duration_s) if probed else None
    return scanner_schedule(protocol, trials, pictures, duration_s, rng, probes, {"categories": tuple(decks)})
