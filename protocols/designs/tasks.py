"""The tasks that run beside a scanner design's stimulus, and the schedule that holds both."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from striate.protocols.designs.common import REST, RIGHT, WRONG, mark, marks, shown
from striate.protocols.errors import StriateError
from striate.protocols.pictures import Picture
from striate.protocols.protocol import Scanned
from striate.protocols.schedule import STIMULUS_TRACK, TASK_TRACK, Phase, Scene, Schedule, Staircase, Trial

_SOONEST_S = 0.1
"""A press sooner than this after a repeat cannot be an answer to it."""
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
    """`probes` are the task's targets, where the design places them itself."""
    pictures, staircase = {**pictures, **marks(protocol.fixation)}, None
    if protocol.task_kind == "staircase":
        probes, own, staircase = _two_intervals(protocol, duration_s, rng)
        pictures |= own
    elif protocol.task_kind == "colour-change" and probes is None:
        probes = [colour_change(protocol, onset_s) for onset_s in _random_times(protocol, duration_s, rng)]
    probes = sorted(probes or (), key=lambda probe: probe.onset_s or 0.0)
    return Schedule(
        {STIMULUS_TRACK: tuple(trials), TASK_TRACK: tuple(probes)},
        shown(pictures, [*trials, *probes]),
        REST,
        duration_s,
        class_sets=class_sets or {},
        never_adjacent=never_adjacent,
        staircase=staircase,
    )


def target(name: str, onset_s: float, scene: Scene, shown_s: float, response_s: float) -> Trial:
    """Any button answers it, from when it has gone until `response_s` after it came."""
    phases = (Phase(shown_s, (scene,)), Phase(response_s - shown_s, response="accept"))
    return Trial(name, phases, round(onset_s, 9))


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
    n = int((duration_s - task.response_s) / task.every_s)
    free_s = np.sort(rng.uniform(0, duration_s - (n + 1) * task.response_s, n))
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
