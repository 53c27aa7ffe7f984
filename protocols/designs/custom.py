"""A lab's own block or event design, from its settings alone."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from striate.protocols.designs.common import Occasion, blank, checked_length, flashes
from striate.protocols.designs.image_trials import (
    N_BACK,
    SEPARATOR,
    Deck,
    check_enough,
    deal_block,
    probed_blocks,
    repeats_for,
)
from striate.protocols.designs.localizers import Name, check_names
from striate.protocols.designs.tasks import image_targets, scanner_schedule
from striate.protocols.efficiency import Design
from striate.protocols.geometry import Box
from striate.protocols.ordering import Order, even_orders, with_repeats
from striate.protocols.pictures import Photo, Picture
from striate.protocols.protocol import Degrees, Offset, Pause, Scanned, Seconds
from striate.protocols.schedule import BLANK, Phase, Schedule, Trial
from striate.protocols.settings import Settings
from striate.protocols.stimuli import InStimuli, find_files

MAX_TRIALS = 2000


class Condition(Settings):
    files: tuple[InStimuli, ...] = Field(min_length=1)
    """Files, folders or patterns such as "faces/*.jpg", in stimuli/. Each is shown before any comes again."""
    n_trials: int | None = Field(None, ge=0, le=MAX_TRIALS)
    """Replaces trials.n_each; 0 leaves the condition out."""
    size_deg: tuple[Degrees, Degrees] | None = None
    """Replaces trials.size_deg."""
    centre_deg: tuple[Offset, Offset] = (0.0, 0.0)
    """Right and up are positive."""


class Trials(Settings):
    n_each: int = Field(ge=1, le=MAX_TRIALS)
    """Trials, or blocks, of each condition."""
    n_images: int = Field(1, ge=1, le=200)
    """Images in a trial: one for an event, more for a block."""
    on_s: Seconds
    """How long each image stays."""
    off_s: Pause = 0.0
    """The gap between the images of a block."""
    gaps_s: tuple[Pause, ...] = Field((0.0,), min_length=1, max_length=MAX_TRIALS)
    """Fixation between trials. Each is used equally often, in random order."""
    n_blanks: int = Field(0, ge=0, le=MAX_TRIALS)
    """Trials that show only fixation."""
    lead_s: Pause = 12.0
    """Fixation before the first trial."""
    tail_s: Pause = 12.0
    """Fixation after the last."""
    may_repeat: bool = True
    """Whether a condition may follow itself. In a one-back event design it does so only as a target."""
    size_deg: tuple[Degrees, Degrees]
    """Width and height. An image of another shape is cropped about its centre."""
    colour: bool = True
    """Keep the images' colours."""

    @property
    def trial_s(self) -> float:
        return self.on_s if self.n_images == 1 else round(self.n_images * (self.on_s + self.off_s), 9)


class Custom(Scanned):
    tasks = ("colour-change", "staircase", "one-back", "two-back", "none")

    trials: Trials
    conditions: dict[Name, Condition] = Field(min_length=1, max_length=200)
    """One table for each, such as [conditions.faces]. Its name is the trial type."""

    @property
    def counts(self) -> dict[str, int]:
        own = {
            name: self.trials.n_each if c.n_trials is None else c.n_trials
            for name, c in self.conditions.items()
        }
        return {name: n for name, n in own.items() if n}

    @model_validator(mode="after")
    def _check_trials(self) -> Self:
        check_names("conditions", list(self.conditions))
        if not 1 <= (total := sum(self.counts.values())) <= MAX_TRIALS - self.trials.n_blanks:
            raise ValueError(f"there are {total} trials. A run holds 1 to {MAX_TRIALS}, blanks included.")
        if self.task_kind == "two-back" and self.trials.n_images == 1:
            raise ValueError("the two-back task needs blocks. Set trials.n_images.")
        if self.task_kind == "one-back" and self.trials.n_images > 1 and not self.trials.off_s:
            raise ValueError("a repeat cannot be seen without a gap. Set trials.off_s.")
        if self.task_kind == "one-back" and self.trials.n_images == 1 and len(self.counts) < 2:
            raise ValueError("one-back events need two conditions: only a target repeats its condition.")
        if self.task_kind == "one-back" and self.trials.n_images == 1 and not min(self.trials.gaps_s):
            raise ValueError("a repeat cannot be seen without a gap. Set trials.gaps_s.")
        return self


def custom_schedule(protocol: Custom, occasion: Occasion) -> Schedule:
    settings, names, rng = protocol.trials, list(protocol.counts), occasion.rng(protocol)
    files = {name: find_files(occasion.stimuli, protocol.conditions[name].files) for name in names}
    counts = np.array([*protocol.counts.values(), settings.n_blanks])
    gaps_s = np.resize(settings.gaps_s, counts.sum() - 1)
    busy_s = float(counts.sum() * settings.trial_s + gaps_s.sum())
    duration_s = checked_length(protocol, settings.lead_s + busy_s + settings.tail_s)
    one_back_events = protocol.task_kind == "one-back" and settings.n_images == 1
    n_repeats = np.r_[repeats_for(protocol, counts[:-1]), 0] if one_back_events else 0 * counts
    apart = np.r_[[one_back_events or not settings.may_repeat] * len(names), False]
    kinds = [*(Trial(name, (Phase(settings.trial_s),)) for name in names), blank(settings.trial_s)]

    def timed(order: Order) -> list[Trial]:
        onsets_s = settings.lead_s + np.r_[0, np.cumsum(rng.permutation(gaps_s) + settings.trial_s)]
        return [replace(kinds[i], onset_s=round(float(t), 9)) for i, t in zip(order, onsets_s, strict=True)]

    orders = even_orders(counts - n_repeats, np.diag(apart), rng)
    candidates = (timed(with_repeats(order, n_repeats, rng)) for order in orders)
    trials = Design(duration_s, protocol.tr_s).best(candidates, names)
    pictures, targets_s = _deal(protocol, trials, files, occasion.run, rng)
    probes = image_targets(protocol, targets_s, duration_s) if protocol.task_kind in N_BACK else None
    class_sets = {"conditions": tuple(names)} if len(names) > 1 else {}
    never = tuple((name, name) for name in names if not settings.may_repeat and not n_repeats.any())
    return scanner_schedule(protocol, trials, pictures, duration_s, rng, probes, class_sets, never)


def _deal(
    protocol: Custom, trials: list[Trial], files: Mapping[str, list[str]], run: int, rng: np.random.Generator
) -> tuple[dict[str, Picture], list[float]]:
    """Put images in `trials`; return their pictures, and the onsets of the repeats among them."""
    settings, pictures, targets_s = protocol.trials, dict[str, Picture](), []
    in_blocks, n_back = settings.n_images > 1, N_BACK.get(protocol.task_kind, 0)
    for name, own in files.items():
        condition = protocol.conditions[name]
        box = Box.centred(*(condition.size_deg or settings.size_deg), condition.centre_deg)
        pictures |= {f"{name}/{file}": Photo(file, box, colour=settings.colour) for file in own}
        if in_blocks:
            check_enough(protocol, name, own)
    decks = {name: Deck(own, rng) for name, own in files.items()}
    places = [i for i, trial in enumerate(trials) if trial.trial_type != BLANK]
    probed = probed_blocks(protocol, [trials[i].trial_type for i in places], run, rng) if in_blocks else set()
    again = {i + 1 for i, (a, b) in enumerate(pairwise(trials)) if a.trial_type == b.trial_type}
    dealt: list[str] = []
    for number, i in enumerate(places):
        name, onset_s = trials[i].trial_type, trials[i].onset_s or 0.0
        before, place = dealt, None
        if in_blocks or not n_back or i not in again:
            dealt, place = deal_block(protocol, decks[name], settings.n_images, number in probed, rng)
        if not in_blocks and dealt == before:  # also across a blank
            place = 0
        if place is not None:
            targets_s.append(onset_s + place * (settings.on_s + settings.off_s))
        frames = [(f"{name}/{file}",) for file in dealt]
        phase = flashes(frames, settings.on_s, settings.off_s * in_blocks, settings.trial_s)
        columns = {"stim_files" if in_blocks else "stim_file": SEPARATOR.join(dealt)}
        trials[i] = replace(trials[i], phases=(phase,), columns=columns)
    return pictures, targets_s
