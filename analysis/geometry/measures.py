"""What each measure is called, and which table and panel it belongs to."""

from typing import NamedTuple


class Panel(NamedTuple):
    title: str
    axis: str
    measures: tuple[str, ...]


_DISTANCES = ("natural_synth", "synth_synth", "between_classes")
PANELS = {
    "distances": (
        Panel("Pearson", "1 - r", (*_DISTANCES, "split_half")),
        Panel("Cross-validated", "Squared distance", tuple(f"cv_{name}" for name in _DISTANCES)),
    ),
    "selectivity": (
        Panel("Category", "Between - within classes", ("category",)),
        Panel("Arrangement", "Selectivity index", ("arrangement",)),
        Panel("Category, cross-validated", "Between - within classes", ("cv_category",)),
        Panel("Arrangement, cross-validated", "Natural-synth - synth-synth", ("cv_arrangement",)),
    ),
    "readouts": (
        Panel("Image-general", "Selectivity index", ("general",)),
        Panel("Image-specific", "Selectivity index", ("specific",)),
        Panel("Image-general, cross-validated", "Natural-synth - synth-synth", ("cv_general",)),
        Panel("Image-specific, cross-validated", "Natural-synth - synth-synth", ("cv_specific",)),
    ),
    "svm": (
        Panel("Trained classes", "Balanced accuracy", ("trained_classes",)),
        Panel("New classes", "Balanced accuracy", ("new_classes",)),
        Panel("New classes, within category", "Balanced accuracy", ("within_category",)),
    ),
}
"""By analysis."""
ANALYSES = {
    measure: analysis for analysis, panels in PANELS.items() for panel in panels for measure in panel.measures
} | {"reliability": "distances", "noise_ratio": "distances", "cv_arrangement_index": "selectivity"}
"""By measure."""
IDENTITY = ("specific", "cv_specific", "trained_classes")
"""These exceed chance wherever images can be told apart at all, so only their controls test them."""
BIASED = ("arrangement", "general", "specific")
"""These stray from chance if natural images and synths are unequally noisy."""
GROUP_BIASED = (*BIASED, "trained_classes", "new_classes", "within_category")
"""Accuracies stray too. Permutations allow for that, but a t test across participants does not."""
AGAINST_CONTROL = (*IDENTITY, "arrangement")
"""In a group. A mean of noisy ratios lies a little above 0, and so does its control."""
TESTED = {name for name, analysis in ANALYSES.items() if analysis != "distances"}
NAMES = {
    "natural_synth": "Natural to synth",
    "synth_synth": "Synth to synth",
    "between_classes": "Between classes",
    "split_half": "Split half",
    "category": "Category",
    "arrangement": "Arrangement",
    "arrangement_index": "Arrangement index",
    "general": "Image-general",
    "specific": "Image-specific",
    "trained_classes": "Trained classes",
    "new_classes": "New classes",
    "within_category": "Within category",
    "reliability": "Reliability",
}
SHOWN = {
    "Selectivity": ("category", "arrangement", "cv_category", "cv_arrangement", "cv_arrangement_index"),
    "Readouts on held-out data": ("general", "specific", "cv_general", "cv_specific"),
    "Natural against synth, balanced accuracy": ("trained_classes", "new_classes", "within_category"),
}
"""The short tables of a report, by caption."""
CAPTIONS = {
    "distances": "Distances between responses to images.",
    "selectivity": "Selectivity for category and for the natural arrangement of features.",
    "readouts": "Selectivity of weighted units, on data that the weights had not seen. In one participant, "
    "the image-general readout is tested only if general_permutations is set.",
    "svm": "Natural against synth with a linear support vector machine.",
}


def name_of(measure: str) -> str:
    return NAMES[measure.removeprefix("cv_")] + " (CV)" * measure.startswith("cv_")
