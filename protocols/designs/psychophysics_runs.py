"""Blocks of oddity and dissimilarity trials, cut from one endless, balanced series for each participant."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from striate.protocols.designs.common import REST, RIGHT, WRONG, Occasion, marks, shown
from striate.protocols.designs.psychophysics import CategoryOddity, Dissimilarity, Oddity, Ring
from striate.protocols.designs.synths import Family
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Box, text_box
from striate.protocols.ordering import digest
from striate.protocols.pictures import Photo, Picture, Words
from striate.protocols.schedule import BREAK, STIMULUS_TRACK, Phase, Retries, Scene, Schedule, Trial
from striate.protocols.tables import MISSING

SERIES_COLUMN = "series_trial"
_BREAK_TEXT = "Take a rest.\nPress a button to go on."
_LEAST_BREAK_S, _LONGEST_BREAK_S = 1.0, 3600.0


class Choice(NamedTuple):
    """What one trial asks."""

    trial_type: str
    files: list[str]
    """One for each place."""
    correct: int | None
    columns: dict[str, str | float]


class Cell[Kind](NamedTuple):
    """One of the kinds of trial over which the series is balanced."""

    kind: Kind
    name: tuple[str, ...]
    files: list[str]


def _cells(families: list[Family]) -> list[Cell[Family]]:
    return [Cell(own, (own.name, own.layer, own.grid), [own.natural, *own.synths]) for own in families]


def _pick(files: Sequence[str], n: int, rng: np.random.Generator) -> list[str]:
    return [files[i] for i in rng.permutation(len(files))[:n]]


def _ring(ring: Ring) -> list[tuple[float, float]]:
    angles, radius = np.radians(ring.angles_deg).tolist(), ring.eccentricity_deg
    return [(radius * math.cos(angle), radius * math.sin(angle)) for angle in angles]


def _condition(family: Family) -> dict[str, str | float]:
    return {"class": family.name, "layer": family.layer, "grid": family.grid}


def oddity_schedule(protocol: Oddity, occasion: Occasion) -> Schedule:
    def choice(family: Family, place: int, rng: np.random.Generator) -> Choice:
        (files := _pick(family.synths, 2, rng)).insert(place, family.natural)
        columns = _condition(family) | {"odd_place": place + 1}
        return Choice(f"{family.layer}_{family.grid}", files, place + 1, columns)

    families = protocol.images.families(occasion.stimuli, 2)
    return _block(protocol, occasion, _cells(families), 3, choice, _ring(protocol.places), 3)


def category_oddity_schedule(protocol: CategoryOddity, occasion: Occasion) -> Schedule:
    members = defaultdict(list)
    for row in protocol.images.rows(occasion.stimuli):
        if row["layer"] == MISSING != row["category"] and row["set"] in ("natural", "sample", MISSING):
            members[row["category"]].append(row["file"])
    if len(members) < 2 or min(map(len, members.values())) < 2:
        found = ", ".join(f"{name} has {len(files)}" for name, files in members.items()) or "it has none"
        raise StriateError(
            f"{protocol.images.source(occasion.stimuli)} needs two or more categories, each with two or more "
            f"natural images; {found}. Fill in its category column."
        )

    def choice(categories: tuple[str, str], place: int, rng: np.random.Generator) -> Choice:
        usual, odd = categories
        (files := _pick(members[usual], 2, rng)).insert(place, *_pick(members[odd], 1, rng))
        return Choice(
            usual, files, place + 1, {"category": usual, "odd_category": odd, "odd_place": place + 1}
        )

    pairs = [Cell(pair, pair, members[pair[0]]) for pair in permutations(sorted(members), 2)]
    return _block(protocol, occasion, pairs, 3, choice, _ring(protocol.places), 3)


def dissimilarity_schedule(protocol: Dissimilarity, occasion: Occasion) -> Schedule:
    def choice(family: Family, variant: int, rng: np.random.Generator) -> Choice:
        """Every other variant holds the natural image, in each of the four places in turn."""
        files, columns, place = _pick(family.synths, 4, rng), _condition(family), (0, 2, 1, 3)[variant // 2]
        if variant % 2:
            return Choice("synths", files, None, columns)
        files[place] = family.natural
        return Choice("natural", files, None, columns | {"natural_place": place + 1})

    x, y = map(abs, protocol.places.centre_deg)
    families = protocol.images.families(occasion.stimuli, 4)
    return _block(protocol, occasion, _cells(families), 8, choice, [(-x, y), (-x, -y), (x, y), (x, -y)], 2)


def _block[Kind](
    protocol: Oddity | CategoryOddity | Dissimilarity,
    occasion: Occasion,
    cells: Sequence[Cell[Kind]],
    n_variants: int,
    choice: Callable[[Kind, int, np.random.Generator], Choice],
    centres_deg: list[tuple[float, float]],
    n_choices: int,
) -> Schedule:
    """The series passes through all cells before any comes again, and through their variants likewise."""
    settings, images, n_cells = protocol.trials, protocol.images, len(cells)
    boxes = [Box.square(images.size_deg, centre) for centre in centres_deg]
    if any(a.overlaps(b) for a, b in permutations(boxes, 2)):
        raise StriateError(
            f"Protocol {protocol.name}: the images overlap. Move them, or lower images.size_deg."
        )
    first = (occasion.run - 1) * settings.n_trials
    indices = [*occasion.left_over[-settings.n_trials :], *range(first, first + settings.n_trials)]
    pictures: dict[str, Picture] = marks(protocol.fixation) | {
        BREAK: Words(_BREAK_TEXT, text_box(occasion.screen))
    }
    trials = []
    for done, index in enumerate(occasion.rng(protocol).permutation(indices).tolist()):
        if done and settings.break_every and not done % settings.break_every:
            rest = (Scene((BREAK,)),)
            trials.append(
                Trial(BREAK, (Phase(_LEAST_BREAK_S, rest), Phase(_LONGEST_BREAK_S, rest, response="end")))
            )
        lap, within = divmod(index, n_cells * n_variants)
        order = occasion.series_rng(protocol, "lap", lap).permutation(n_cells)
        # Cells and variants both cycle; slipping by one cell whenever they realign pairs each with each.
        cell = cells[order[(within + within // math.lcm(n_cells, n_variants)) % n_cells]]
        asked = choice(cell.kind, within % n_variants, occasion.series_rng(protocol, "trial", index))
        own = {
            f"{file}@{place}": Photo(file, box, colour=images.colour)
            for place, (file, box) in enumerate(zip(asked.files, boxes, strict=True), start=1)
        }
        pictures |= own
        files = {f"file_{place}": file for place, file in enumerate(asked.files, start=1)}
        trials.append(
            Trial(
                asked.trial_type,
                _phases(protocol, Scene(tuple(own)), scored=asked.correct is not None),
                correct=None if asked.correct is None else (asked.correct,),
                columns={**asked.columns, **files, SERIES_COLUMN: index},
                n_choices=n_choices,
                onset_phase=2,
            )
        )
    gate = protocol.gate
    retries = Retries(gate.pause_s, gate.max_attempts, gate.recalibrate_after)
    files_used = dict.fromkeys(file for cell in cells for file in cell.files)
    return Schedule(
        {STIMULUS_TRACK: tuple(trials)},
        shown(pictures, trials),
        REST,
        None,
        retries,
        pool=tuple(Photo(file, boxes[0], colour=images.colour) for file in files_used),
        series=digest(occasion.seed, settings.n_trials, [cell.name for cell in cells]),
    )


def _phases(
    protocol: Oddity | CategoryOddity | Dissimilarity, images: Scene, scored: bool
) -> tuple[Phase, ...]:
    settings = protocol.trials
    phases = (
        Phase(protocol.gate.wait_s, gaze="acquire"),
        Phase(settings.fixation_s, gaze="hold"),
        Phase(settings.show_s, (images,), response="end", gaze="hold"),
        Phase(settings.late_s, response="end"),
        Phase(settings.feedback_s * scored, (WRONG,), if_correct=RIGHT),
        Phase(settings.gap_s),
    )
    return tuple(phase for phase in phases if phase.duration_s)
