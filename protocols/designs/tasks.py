"""The tasks that run beside a scanner design's stimulus, and the schedule that holds both."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from striate.protocols.designs.common import REST, RIGHT, WRONG, mark, marks, shown
from striate.protocols.errors import StriateError
from striate.protocols.pictures import Photo, Picture
from striate.protocols.protocol import Scanned
from striate.protocols.schedule import STIMULUS_TRACK, TASK_TRACK, Phase, Scene, Schedule, Staircase, Trial

_SOONEST_S = 0.1
"""A press sooner than this after a target cannot be an answer to it."""
_DIMMED = 0.6
"""The brightness of the lighter interval."""


def scanner_schedule(
    protocol: Scanned,
    trials: Sequence[Trial],
    pictures: Mapping[str, Picture],
    duration_s: float,
    rng: np.random.Generator,
    probes: Sequence[Trial] | None = None,
    class_sets: Mapping[str, tuple[str, ...]] | None = None,
    never_adjacent: tuple[tuple[str, str], ...] = (),
) -> Schedule:
    """`probes` are the task's targets, where the design places them itself.

    `pictures` include those that only other runs show.
    """
    pictures, staircase = {**pictures, **marks(protocol.fixation)}, None
    if protocol.task_kind == "staircase":
        probes, own, staircase = _two_intervals(protocol, duration_s, rng)
        pictures |= own
    elif protocol.task_kind == "colour-change" and probes is None:
        probes = [colour_change(protocol, onset_s) for onset_s in _random_times(protocol, duration_s, rng)]
    elif not probes and protocol.task.per_block and protocol.task_kind != "none":
        raise StriateError(f"Protocol {protocol.name} is too short to hold a target. Raise task.per_block.")
    probes = sorted(probes or (), key=lambda probe: probe.onset_s or 0.0)
    return Schedule(
        {STIMULUS_TRACK: tuple(trials), TASK_TRACK: tuple(probes)},
        shown(pictures, [*trials, *probes]),
        REST,
        duration_s,
        class_sets=class_sets or {},
        never_adjacent=never_adjacent,
        staircase=staircase,
        pool=tuple(picture for picture in pictures.values() if isinstance(picture, Photo)),
    )


def target(name: str, onset_s: float, scene: Scene, shown_s: float, response_s: float) -> Trial:
    """Any button answers it, from as soon as anyone could until `response_s` after it came."""
    deaf_s = min(shown_s, _SOONEST_S)
    phases = (
        Phase(deaf_s, (scene,)),
        Phase(shown_s - deaf_s, (scene,), response="accept"),
        Phase(response_s - shown_s, response="accept"),
    )
    return Trial(name, tuple(phase for phase in phases if phase.duration_s), round(onset_s, 9))


def colour_change(protocol: Scanned, onset_s: float) -> Trial:
    return target("colour_change", onset_s, WRONG, protocol.task.change_s, protocol.task.response_s)


def image_targets(protocol: Scanned, onsets_s: Sequence[float], duration_s: float) -> list[Trial]:
    """Repeats or oddballs, which the stimulus itself shows. The time to answer ends at the next one."""
    name = "oddball" if protocol.task_kind == "oddball" else "repeat"
    windows_s = [min(protocol.task.response_s, b - a) for a, b in pairwise([*onsets_s, duration_s])]
    if min(windows_s, default=math.inf) < 2 * _SOONEST_S:
        raise StriateError(f"Protocol {protocol.name} leaves {min(windows_s):g} s to answer. Slow it down.")
    return [target(name, *(a, Scene(), _SOONEST_S, b)) for a, b in zip(onsets_s, windows_s, strict=True)]


def _random_times(protocol: Scanned, duration_s: float, rng: np.random.Generator) -> list[float]:
    """As irregular as their response windows allow."""
    task = protocol.task
    if task.every_s <= task.response_s:
        raise StriateError(f"Protocol {protocol.name}: task.every_s must be longer than task.response_s.")
    n = max(int((duration_s - task.response_s) / task.every_s), 0)
    free_s = np.sort(rng.uniform(0, max(duration_s - (n + 1) * task.response_s, 0), n))
    return [float(time_s) for time_s in (free_s + task.response_s * np.arange(1, n + 1)).round(3)]


def _two_intervals(
    protocol: Scanned, duration_s: float, rng: np.random.Generator
) -> tuple[list[Trial], dict[str, Picture], Staircase]:
    """The cyan mark dims twice, and button 1 or 2 says which time it was darker."""
    stairs, fixation = protocol.staircase, protocol.fixation
    differences = tuple(round(stairs.step * (i + 1), 6) for i in range(int(1 / stairs.step + 1e-9)))
    pictures = marks(fixation, (0, 255, 255)) | {"fixation_yellow": mark(fixation, (255, 255, 0))}
    for difference in (0.0, *differences):
        level = round(255 * _DIMMED * (1 - difference))
        pictures[f"fixation_{difference:g}"] = mark(fixation, (0, level, level))
    lighter, *darker = (Scene(fixation=(f"fixation_{difference:g}",)) for difference in (0.0, *differences))
    intervals = Phase(stairs.interval_s, tuple(darker), by_level=True), Phase(stairs.interval_s, (lighter,))
    gap, yellow = Phase(stairs.gap_s), Scene(fixation=("fixation_yellow",))
    answering = tuple(
        Phase(length_s, (scene,), response="accept", if_correct=RIGHT, if_wrong=WRONG)
        for length_s, scene in ((stairs.gap_s, Scene()), (stairs.response_s, yellow))
    )
    trial_s = 3 * stairs.gap_s + 2 * stairs.interval_s + stairs.response_s
    trials = [
        Trial(
            "two_intervals",
            (gap, intervals[late], gap, intervals[1 - late], *answering),
            round(i * trial_s, 9),
            correct=(late + 1,),
            n_choices=2,
            onset_phase=3,
        )
        for i, late in enumerate(rng.permutation(np.arange(int(duration_s / trial_s + 1e-9)) % 2).tolist())
    ]
    return trials, pictures, Staircase(differences, stairs.n_down).at(stairs.start)
