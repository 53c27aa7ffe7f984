"""The regions that need no settings: the areas of the texture study, and the occluded patch."""

from functools import partial

import numpy as np

from striate.analysis.patch import PATCH_AREAS, T_THRESHOLD, patch_of_fit
from striate.analysis.regions.builder import NO_NEIGHBOURS, Builder, Recipe, Region
from striate.analysis.regions.participant import Participant
from striate.analysis.regions.space import Sides
from striate.protocols.analyses.regions import AREAS, PATCH, Definition, RegionSettings
from striate.protocols.errors import StriateError

_PARCELS = {"hV4": ("V4",), "LO": ("LO1", "LO2", "LO3"), "VMV": ("VMV1", "VMV2", "VMV3")}
"""Glasser's, for the areas that are not one parcel of their own name."""


def _selective(settings: RegionSettings) -> dict[str, Definition]:
    faces, places = settings.faces, settings.places
    return {
        "mFus": Definition(contrast=faces, parcels=("FFC",), part="anterior"),
        "pFus": Definition(contrast=faces, parcels=("FFC",), part="posterior"),
        "IOG": Definition(contrast=faces, parcels=("PIT",)),
        "TOS": Definition(contrast=places, parcels=("V3B", "V3CD", "IP0", "PGp")),
        "CoS": Definition(contrast=places, parcels=("PHA1", "PHA2", "PHA3", *_PARCELS["VMV"])),
    }


def study_definitions(who: Participant) -> dict[str, Definition | Recipe]:
    """The built-in regions that the study asks for or has the means to define, and then its own."""
    settings = who.study.settings.regions
    selective = _selective(settings)
    if settings.areas is not None:
        wanted = set(settings.areas)
    elif settings.atlas or who.floc_task:
        wanted = set(AREAS)
    else:
        wanted = set(AREAS) - set(selective) if who.atlas_files else set()
    wanted |= {name for own in settings.define.values() for name in own.regions + own.without}
    wanted |= set(PATCH_AREAS if who.mapping_task else ())
    found: dict[str, Definition | Recipe] = {
        name: selective.get(name) or Definition(parcels=_PARCELS.get(name, (name,)))
        for name in AREAS
        if name in wanted
    }
    if who.floc_task:
        found |= {
            "faces": Definition(contrast=settings.faces),
            "places": Definition(contrast=settings.places),
        }
    if task := who.mapping_task:
        found[PATCH] = Recipe(PATCH, partial(_patch, who, task))
        found |= {f"{PATCH}{area}": Recipe(PATCH, partial(_patch_in, area)) for area in PATCH_AREAS}
    return found | settings.define


def _patch(who: Participant, task: str, builder: Builder) -> Region:
    regions = {name: builder.region(name) for name in PATCH_AREAS}
    areas: dict[str, Sides] = {name: own.sides for name, own in regions.items() if own.sides is not None}
    if not areas:
        raise StriateError(f"That takes {' or '.join(PATCH_AREAS)}.")
    whole = np.max(list(areas.values()), axis=0)
    patch = patch_of_fit(whole > 0, who.fit(task), who.space)
    rule = (
        f"targetMinusSurround t > {patch.contrast_threshold:.2f}, target t > {T_THRESHOLD} and "
        f"surround |t| < {T_THRESHOLD} in {'+'.join(areas)}"
    )
    note = "" if who.space.has_geometry else NO_NEIGHBOURS
    if not patch.selected.any():
        note = f"No {who.space.unit} there respond to the target but not to the surround."
    fits = dict.fromkeys([task, *(fit for own in regions.values() for fit in own.fits)])
    return Region(PATCH, rule, whole * patch.selected, note, tuple(fits))


def _patch_in(area: str, builder: Builder) -> Region:
    whole = builder.region(PATCH)
    if whole.sides is None:
        return Region(PATCH, f"{PATCH} in {area}", None, whole.note)
    sides = whole.sides * (builder.sides(area) > 0)
    note = whole.note if whole.source == PATCH else ""
    return Region(
        PATCH, f"{PATCH} in {area}", sides, note, tuple(dict.fromkeys(whole.fits + builder.region(area).fits))
    )
