"""The occlusion experiment in blocks: scenes whole or with a quadrant hidden, and a red-frame task."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from striate.protocols.errors import StriateError
from striate.protocols.geometry import Box
from striate.protocols.ordering import balanced_orders, seeded
from striate.protocols.protocol import MAX_RUN_S, Protocol, Scenes
from striate.protocols.schedule import (
    STIMULUS_TRACK,
    TASK_TRACK,
    Checks,
    Phase,
    Photo,
    Picture,
    Scene,
    Schedule,
    Trial,
)


def occluder_box(scenes: Scenes) -> Box:
    """The hidden part of the lower-right quadrant."""
    whole = Box.centred(*scenes.size_deg)
    return whole._replace(left=scenes.occluder_from_deg[0], top=-scenes.occluder_from_deg[1])


def scene_photos(scenes: Scenes) -> dict[str, Photo]:
    """The picture of each trial type: all occluded scenes, then all full ones."""
    return {
        f"{name}_{version}": Photo(file, Box.centred(*scenes.size_deg), occluder)
        for version, occluder in (("occluded", occluder_box(scenes)), ("full", None))
        for name, file in zip(scenes.names, scenes.files, strict=True)
    }


def block_schedule(
    protocol: Protocol,
    series: tuple[object, ...],
    run: int,
    mapping_blocks: Sequence[Trial],
    mapping_pictures: Mapping[str, Picture],
) -> Schedule:
    """Run number `run` (from 1) of the series of runs that the keys in `series` seed.

    `mapping_blocks` make up one mapping sequence; their order alternates between sequences and runs.
    """
    blocks, scenes = protocol.blocks, protocol.scenes
    photos = scene_photos(scenes)
    types, n_scenes = list(photos), len(scenes.files)
    same_scene = np.tile(np.eye(n_scenes, dtype=bool), (2, 2))
    first = (run - 1) * blocks.n_sequences
    orders = islice(balanced_orders(same_scene, seeded(*series)), first, first + blocks.n_sequences)
    flashing = {
        name: Trial(
            name,
            (Phase(blocks.block_s, (Scene((name,)), Scene()), (scenes.on_s, scenes.off_s), gaze="mark"),),
            columns={"stim_file": photo.file},
        )
        for name, photo in photos.items()
    }
    # A sequence is its trials and the fixation after each of them.
    sequences = [([flashing[types[i]] for i in order], 0.0) for order in orders]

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
    if time_s > MAX_RUN_S:
        raise StriateError(f"Protocol {protocol.name} would last {time_s:g} s; the limit is {MAX_RUN_S} s.")

    size_deg = protocol.fixation.size_deg
    return Schedule(
        tracks={STIMULUS_TRACK: tuple(trials), TASK_TRACK: _red_frames(protocol, trials, types, rng)},
        pictures={
            **photos,
            **{f"{name}_red": replace(photo, red=True) for name, photo in photos.items()},
            **(mapping_pictures if n_mapping else {}),
            "fixation": Checks((Box.centred(size_deg, size_deg),), size_deg / 2),
        },
        rest=Scene(fixation=("fixation",)),
        duration_s=round(time_s, 9),
        class_sets={"occluded": tuple(types[:n_scenes]), "full": tuple(types[n_scenes:])},
        never_adjacent=tuple(zip(types[:n_scenes], types[n_scenes:], strict=True)),
    )


def _red_frames(
    protocol: Protocol, trials: list[Trial], types: list[str], rng: np.random.Generator
) -> tuple[Trial, ...]:
    """Red flashes whose response windows lie apart and within their block, never on its first flash."""
    scenes, task, n_blocks = protocol.scenes, protocol.task, protocol.blocks.n_sequences
    cycle_s = scenes.on_s + scenes.off_s
    spacing = math.ceil(task.response_s / cycle_s - 1e-9)
    n_free = round(protocol.blocks.block_s / cycle_s) - 1
    total = round(task.per_block * n_blocks)
    counts = np.bincount(np.arange(total) % n_blocks, minlength=n_blocks)
    if counts[0] * spacing > n_free:
        raise StriateError(
            f"Protocol {protocol.name}: a block has room for {n_free // spacing} red frames, but "
            f"task.per_block is {task.per_block:g}. Lower it or task.response_s."
        )
    # Moving a few keeps participants from relaxing once they have seen a block's red frame.
    if counts.min() > 0 and (counts[0] + 1) * spacing <= n_free and (n_moved := n_blocks // 3):
        counts[:n_moved] += 1
        counts[-n_moved:] -= 1

    probes = []
    for name in types:
        phases = (
            Phase(scenes.on_s, (Scene((f"{name}_red",)),)),
            Phase(task.response_s - scenes.on_s, response="accept"),
        )
        onsets_s = [trial.onset_s or 0.0 for trial in trials if trial.trial_type == name]
        for onset_s, count in zip(onsets_s, rng.permutation(counts), strict=True):
            slots = np.sort(rng.choice(n_free - count * (spacing - 1), count, replace=False))
            for flash in 1 + slots + np.arange(count) * (spacing - 1):
                probes.append(Trial("red_frame", phases, round(onset_s + int(flash) * cycle_s, 9)))
    return tuple(sorted(probes, key=lambda probe: probe.onset_s or 0.0))
