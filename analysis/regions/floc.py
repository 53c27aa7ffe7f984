"""The contrasts of the category localizer."""

import re
from collections.abc import Sequence

from striate.analysis.options import InputOptions
from striate.protocols.runlog import RunLog


def floc_categories(log: RunLog) -> list[str]:
    """Those that the run showed and that a fit models. None unless it is an fLoc."""
    shown = log.class_sets.get("categories", []) if log.protocol.get("design") == "floc" else []
    return [name for name in shown if name.lower() not in InputOptions().baseline]


def contrast_names(categories: Sequence[str]) -> dict[str, str]:
    """By category, the name of its contrast with the rest: `human faces` has `humanFacesVsRest`."""
    names: dict[str, str] = {}
    for category in sorted(categories):
        first, *rest = re.findall(r"[A-Za-z0-9]+", category) or ["category"]
        stem = first + "".join(word.capitalize() for word in rest)
        while f"{stem}VsRest".lower() in map(str.lower, names.values()):
            stem += "2"
        names[category] = f"{stem}VsRest"
    return names


def floc_contrasts(log: RunLog) -> list[str]:
    """Each category against the mean of the others, for `GlmOptions.contrasts`. None for another design."""
    categories = floc_categories(log)
    names, n_others = contrast_names(categories), len(categories) - 1
    return [
        f"{names[own]} = {own} - ({' + '.join(name for name in categories if name != own)}) / {n_others}"
        for own in (categories if n_others else [])
    ]
