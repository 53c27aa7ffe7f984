"""Runs of occluded scenes, in blocks and as events."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from striate.protocols.designs.common import Occasion, checked_length, flashes, in_slots
from striate.protocols.designs.image_trials import repeats_for
from striate.protocols.designs.occlusion import OcclusionBlock, OcclusionEvent, OcclusionMapping, Scenes
from striate.protocols.designs.tasks import colour_change, image_targets, scanner_schedule, target
from striate.protocols.efficiency import Design
from striate.protocols.errors import StriateError
from striate.protocols.ordering import balanced_orders, even_orders, seeded, shares, with_repeats
from striate.protocols.pictures import Photo, Picture
from striate.protocols.schedule import Scene, Schedule, Trial


def _types(scenes: Scenes) -> list[str]:
    """One for each showing in a sequence, so a type can come twice."""
    return [f"{name}_{version}" for version in scenes.versions for name in scenes.names]


def _same_scene(scenes: Scenes) -> NDArray[np.bool_]:
    return np.tile(np.eye(len(scenes.files), dtype=bool), (2, 2))


def _for_analysis(scenes: Scenes) -> dict[str, Any]:
    types, n = _types(scenes), len(scenes.files)
    return {
        "class_sets": {v: tuple(f"{name}_{v}" for name in scenes.names) for v in scenes.versions},
        "never_adjacent": tuple(zip(types[:n], types[n:], strict=True)),
    }


def _flashing(scenes: Scenes, photos: Mapping[str, Photo], duration_s: float) -> list[Trial]:
    return [
        Trial(
            name,
            (flashes([(name,)], scenes.on_s, scenes.off_s, duration_s),),
            columns={"stim_file": photos[name].file},
        )
        for name in _types(scenes)
    ]


def block_schedule(
    protocol: OcclusionBlock,
    occasion: Occasion,
    mapping_blocks: Sequence[Trial],
    mapping_pictures: Mapping[str, Picture],
) -> Schedule:
    """`mapping_blocks` make up one mapping sequence; their order alternates between sequences and runs."""
    blocks, scenes, run = protocol.blocks, protocol.scenes, occasion.run
    series = (occasion.seed, occasion.sub, occasion.ses, *[protocol.name] * (protocol.practice))
    photos = scenes.photos(occasion.stimuli)
    first = (run - 1) * blocks.n_sequences
    orders = islice(balanced_orders(_same_scene(scenes), seeded(*series)), first, first + blocks.n_sequences)
    flashing = _flashing(scenes, photos, blocks.block_s)
    # A sequence is its trials and the fixation after each of them.
    sequences = [([flashing[i] for i in order], 0.0) for order in orders]

    rng = seeded(*series, run)
    n_mapping, breaks = protocol.mapping.n_sequences, range(1, max(blocks.n_sequences, 2))
    places = sorted(rng.choice(breaks, n_mapping, replace=n_mapping > len(breaks)))
    for i, place in enumerate(places):
        direction = 1 if (run + i) % 2 else -1
        sequences.insert(place + i, (list(mapping_blocks[::direction]), blocks.rest_s))

    trials, time_s = [], 0.0
    for number, (members, gap_s) in enumerate(sequences, start=1):
        time_s += blocks.rest_s
        for trial in members:
            trials.append(
                replace(trial, onset_s=round(time_s, 9), columns={**trial.columns, "sequence": number})
            )
            time_s += trial.duration_s + gap_s
        time_s += blocks.rest_s - gap_s
    duration_s, cycle_s, probes = checked_length(protocol, time_s), scenes.on_s + scenes.off_s, []
    if protocol.task_kind == "red-frame":
        probes = [
            target("red_frame", onset_s, Scene((f"{name}_red",)), scenes.on_s, protocol.task.response_s)
            for name, onset_s in _target_times(protocol, trials, _types(scenes), cycle_s, rng)
        ]
    elif protocol.task_kind == "colour-change":
        probes = colour_changes(protocol, trials, cycle_s, rng)
    red = {f"{name}_red": replace(photo, red=True) for name, photo in photos.items()}
    pictures = {**photos, **red, **mapping_pictures}
    return scanner_schedule(protocol, trials, pictures, duration_s, rng, probes, **_for_analysis(scenes))


def colour_changes(
    protocol: OcclusionBlock | OcclusionMapping, trials: list[Trial], cycle_s: float, rng: np.random.Generator
) -> list[Trial]:
    types = sorted({trial.trial_type for trial in trials})
    return [
        colour_change(protocol, time_s) for _, time_s in _target_times(protocol, trials, types, cycle_s, rng)
    ]


def _target_times(
    protocol: OcclusionBlock | OcclusionMapping,
    trials: list[Trial],
    types: list[str],
    cycle_s: float,
    rng: np.random.Generator,
) -> Iterator[tuple[str, float]]:
    """Targets whose response windows lie apart and within their block, never on its first cycle."""
    task = protocol.task
    spacing = math.ceil(task.response_s / cycle_s - 1e-9)
    n_free = int(protocol.blocks.block_s / cycle_s + 1e-6) - 1
    for name in dict.fromkeys(types):
        onsets_s = [trial.onset_s or 0.0 for trial in trials if trial.trial_type == name]
        counts = shares(round(task.per_block * len(onsets_s)), len(onsets_s))
        if counts[0] * spacing > max(n_free, 0):
            raise StriateError(
                f"Protocol {protocol.name}: a block has room for {max(n_free, 0) // spacing} targets, but "
                f"task.per_block is {task.per_block:g}. Lower it or task.response_s."
            )
        # Moving a few keeps participants from relaxing once they have seen a block's target.
        if counts.min() > 0 and (counts[0] + 1) * spacing <= n_free and (n_moved := len(counts) // 3):
            counts[:n_moved] += 1
            counts[-n_moved:] -= 1
        for onset_s, count in zip(onsets_s, rng.permutation(counts), strict=True):
            slots = np.sort(rng.choice(max(n_free, 0) - count * (spacing - 1), count, replace=False))
            for cycle in 1 + slots + np.arange(count) * (spacing - 1):
                yield name, onset_s + int(cycle) * cycle_s


def event_schedule(protocol: OcclusionEvent, occasion: Occasion) -> Schedule:
    """A trial type follows itself only as a one-back target, and every type has as many of those."""
    scenes, events, rng = protocol.scenes, protocol.trials, occasion.rng(protocol)
    photos, analysis = scenes.photos(occasion.stimuli), _for_analysis(scenes)
    flashing = _flashing(scenes, photos, protocol.flashing_s)
    counts = np.full(len(flashing), events.n_each)
    duration_s = checked_length(protocol, 2 * events.rest_s + int(counts.sum()) * events.trial_s)
    n_repeats = repeats_for(protocol, counts)
    candidates = (
        in_slots((flashing[i] for i in with_repeats(order, n_repeats, rng)), events.trial_s, events.rest_s)
        for order in even_orders(counts - n_repeats, _same_scene(scenes), rng)
    )
    trials = Design(duration_s, protocol.tr_s).best(candidates, next(iter(analysis["class_sets"].values())))
    repeats_s = [b.onset_s or 0.0 for a, b in pairwise(trials) if a.trial_type == b.trial_type]
    probes = image_targets(protocol, repeats_s, duration_s) if protocol.task_kind == "one-back" else None
    if repeats_s and len(set(scenes.versions)) == 1:
        analysis["never_adjacent"] = ()
    return scanner_schedule(protocol, trials, photos, duration_s, rng, probes, **analysis)
