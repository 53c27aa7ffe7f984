"""What each design makes a participant's voxels do. A design is one function, and one entry in `DESIGNS`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from striate.analysis.simulation.bars import covered
from striate.analysis.simulation.cortex import FIELD_DEG, Cortex, context_patterns, picture_response, pool
from striate.analysis.simulation.energy import photo_responses, side_px
from striate.analysis.simulation.higher import PREFERRED
from striate.analysis.simulation.participant import Participant
from striate.analysis.simulation.textures import early_pattern, higher_pattern
from striate.analysis.trials import Trials
from striate.localizers.mapping import aperture, mapping_regions
from striate.protocols.designs.localizers import Floc, Retinotopy
from striate.protocols.designs.natural_images import NaturalImages
from striate.protocols.designs.natural_vs_synth import NaturalVsSynth
from striate.protocols.designs.occlusion import OcclusionBlock, OcclusionEvent, OcclusionMapping
from striate.protocols.errors import StriateError
from striate.protocols.geometry import Box, Floats
from striate.protocols.images import file_hash, read_grey
from striate.protocols.ordering import seeded
from striate.protocols.protocol import Protocol
from striate.protocols.runlog import RunLog
from striate.protocols.tables import numbers, read_table

_BAR_COLUMNS = ("direction_deg", "offset_deg", "width_deg", "radius_deg")
_SUBCATEGORIES = {"faces": {"adult", "child"}, "places": {"house", "corridor"}}
_SPILL_DEG = 2.0
"""How much wider than its own field is the one that spills into a voxel."""
_PICTURE_SHARE = 0.5
"""Of the response to full contrast, for the localizer's pictures."""


@dataclass(frozen=True)
class Rehearsal:
    """An emulated run. Its trials leave out the blanks."""

    name: str
    events: Path
    log: RunLog
    protocol: Protocol
    trials: Trials
    stimuli: Path


@dataclass(frozen=True)
class Responses:
    """In percent signal change, for a stimulus that stays on."""

    early: Mapping[str, Floats] = field(default_factory=dict)
    """Of each voxel of V1 and V2, by trial type."""
    higher: Mapping[str, Floats] = field(default_factory=dict)
    """Likewise for the higher areas, which are otherwise silent."""
    by_trial: Mapping[str, Floats] = field(default_factory=dict)
    """In place of `early`, if the type does not say what was shown: (trials, voxels), by the run's name."""


def _check_unchanged(runs: Sequence[Rehearsal], files: Collection[str]) -> None:
    """Refuse those of `files` that are no longer what the runs showed."""
    hashed = cache(file_hash)
    for run in runs:
        for file, sha256 in run.log.stimulus_hashes.items():
            if file in files and not ((path := run.stimuli / file).is_file() and hashed(path) == sha256):
                raise StriateError(
                    f"{path} has changed or gone since {run.name} showed it. Put the original back, "
                    "or rehearse that run again."
                )


def check_types(run: Rehearsal, known: Collection[str]) -> None:
    if unknown := sorted(set(run.trials.trial_type.tolist()) - set(known)):
        raise StriateError(f"{run.events} has the trial type {unknown[0]!r}, which its protocol lacks.")


def occlusion(
    who: Participant, protocol: OcclusionBlock | OcclusionEvent | OcclusionMapping, runs: Sequence[Rehearsal]
) -> Responses:
    """The mapping's checks and the scenes' oriented contrast, with context under the occluder."""
    cortex, planted, stimuli = who.cortex, who.planted, runs[0].stimuli
    x_deg, y_deg = np.meshgrid(FIELD_DEG, -FIELD_DEG)
    around = replace(cortex, sigma_deg=cortex.sigma_deg + _SPILL_DEG)
    spill = planted.spill * seeded("spill", planted.seed, who.sub).exponential(size=len(cortex.gain))

    def with_spill(respond: Callable[[Cortex, Floats], Floats], picture: Floats) -> Floats:
        return respond(cortex, picture) + (spill * respond(around, picture) if planted.spill else 0)

    regions = {} if isinstance(protocol, OcclusionEvent) else mapping_regions(protocol)
    responses = {
        name: planted.response_psc
        * cortex.gain
        * with_spill(pool, aperture(boxes, x_deg, y_deg).astype(float))
        for name, boxes in regions.items()
    }
    if isinstance(protocol, OcclusionMapping):
        return Responses(responses)
    photos, hidden = protocol.scenes.photos(stimuli), protocol.scenes.occluder.contains(x_deg, y_deg)
    _check_unchanged(runs, {photo.file for photo in photos.values()})
    for name, photo in photos.items():
        inside = photo.box.contains(x_deg, y_deg)
        size_px = int(inside.any(axis=0).sum()), int(inside.any(axis=1).sum())
        picture = np.full(x_deg.shape, protocol.background / 255)
        grey = read_grey(stimuli / photo.file, size_px, protocol.background)
        picture[inside] = np.asarray(grey).ravel() / 255
        picture[hidden & (photo.occluder is not None)] = 1.0
        responses[name] = planted.response_psc * with_spill(picture_response, picture)
    full = {f"{name}_occluded": responses[f"{name}_full"] for name in protocol.scenes.names}
    # The power leaves context to fields that lie almost wholly under the occluder.
    for name, pattern in context_patterns(full, pool(cortex, hidden.astype(float)) ** 4).items():
        responses[name] = responses[name] + planted.context_psc * pattern
    return Responses(responses)


def _logged_bars(run: Rehearsal) -> Floats:
    """Each trial's `_BAR_COLUMNS`. They are as the participant saw the bar, whatever the rig's mirrors."""
    check_types(run, ["bar"])
    rows = read_table(run.events, _BAR_COLUMNS).loc[run.trials.line]
    bars = np.column_stack([numbers(rows, name, run.events) for name in _BAR_COLUMNS])
    if (bad := np.isnan(bars).any(axis=1) | (bars[:, 2:] <= 0).any(axis=1)).any():
        raise StriateError(
            f"{run.events}, line {run.trials.line[bad][0]} does not describe a bar. It needs "
            f"{', '.join(_BAR_COLUMNS)}, the last two above 0."
        )
    return bars


def retinotopy(who: Participant, protocol: Retinotopy, runs: Sequence[Rehearsal]) -> Responses:
    """A power of the share of each receptive field that the bar covers."""

    @cache
    def response(*bar: float) -> Floats:
        return who.planted.response_psc * who.cortex.gain * covered(who.cortex, *bar) ** who.planted.exponent

    return Responses(
        by_trial={run.name: np.array([response(*bar) for bar in _logged_bars(run)]) for run in runs}
    )


def floc(who: Participant, protocol: Floc, runs: Sequence[Rehearsal]) -> Responses:
    """Every category alike, except that face and place regions add to their own."""
    common_psc = _PICTURE_SHARE * who.planted.response_psc
    seen = Box.square(protocol.images.size_deg).contains(*np.meshgrid(FIELD_DEG, -FIELD_DEG))
    early = common_psc * who.cortex.gain * pool(who.cortex, seen.astype(float))
    higher = {}
    for name, parts in protocol.shown.items():
        liking = [
            region
            for region, kind in PREFERRED.items()
            if name.lower() == kind or set(parts) <= _SUBCATEGORIES[kind]
        ]
        added_psc = who.planted.selectivity_psc * np.isin(who.higher.region, liking)
        higher[name] = who.higher.gain * (common_psc + added_psc)
    return Responses(dict.fromkeys(higher, early), higher)


def natural_images(who: Participant, protocol: NaturalImages, runs: Sequence[Rehearsal]) -> Responses:
    """Compressed contrast energy. Each trial's type is its image's file."""
    for run in runs:
        check_types(run, run.log.stimulus_hashes)
    files = sorted({file for run in runs for file in run.trials.trial_type.tolist()})
    _check_unchanged(runs, set(files))
    size_deg, background = protocol.images.size_deg, protocol.background
    greys = (read_grey(runs[0].stimuli / file, (side_px(size_deg),) * 2, background) for file in files)
    contrasts = ((np.asarray(grey, float) - background) / 127.5 for grey in greys)
    responses = photo_responses(who.cortex, who.preferences, contrasts, size_deg)
    return Responses(dict(zip(files, who.planted.response_psc * responses, strict=True)))


def natural_vs_synth(who: Participant, protocol: NaturalVsSynth, runs: Sequence[Rehearsal]) -> Responses:
    """A common response, plus patterns that follow from each image's name and class, not from its pixels."""
    common_psc, points = _PICTURE_SHARE * who.planted.response_psc, np.meshgrid(FIELD_DEG, -FIELD_DEG)
    boxes = [Box.square(protocol.images.size_deg, at) for at in protocol.images.centres_deg]
    seen = who.cortex.gain * pool(who.cortex, np.any([box.contains(*points) for box in boxes], axis=0) * 1.0)
    early, higher = dict[str, Floats](), dict[str, Floats]()
    for run in runs:
        columns = ["trial_type", "stim_file", "class", "set"]
        rows = read_table(run.events, columns).loc[run.trials.line, columns].drop_duplicates()
        for name, file, family, kind in rows[~rows.trial_type.isin(early)].to_numpy().tolist():
            early[name] = seen * (common_psc + early_pattern(who, file))
            higher[name] = who.higher.gain * (
                common_psc + higher_pattern(who, file, family, kind == "natural")
            )
    return Responses(early, higher)


Design = Callable[[Participant, Any, Sequence[Rehearsal]], Responses]
"""Takes a participant, a protocol and all of their runs of it."""
DESIGNS: dict[type[Protocol], Design] = {
    OcclusionBlock: occlusion,
    OcclusionEvent: occlusion,
    OcclusionMapping: occlusion,
    Retinotopy: retinotopy,
    Floc: floc,
    NaturalImages: natural_images,
    NaturalVsSynth: natural_vs_synth,
}
