"""The paragraphs that say what was done."""

from striate.analysis.geometry.results import Geometry

_DISTANCES = (
    "Distances are 1 - r between patterns. Category selectivity is the distance between synths of different "
    "classes less that within a class, and arrangement selectivity is (d_ns - d_ss) / (d_ns + d_ss), "
    "averaged over classes (Jagadeesh and Gardner, 2022). "
)
_TESTS = (
    "A linear support vector machine (C = 1, classes weighted) told natural images from synths within the "
    "classes that trained it, in a class left out, and in one left out of its category. Controls made a "
    "synth the odd image. One-tailed p values come from permuting which image of each class is called "
    "natural ({0.permutations:,} times for selectivity, {0.svm_permutations:,} for the classifier) "
    "or, for category selectivity, the classes of the synths; q is the false discovery rate over {1}."
)


def cortex_methods(made: Geometry) -> str:
    settings = made.settings
    where = "on the other half" if settings.choose_on == "other_runs" else "on all runs, as in the paper"
    scored = "All runs were scored together" if settings.choose_on == "all_runs" else "Each half was scored"
    held_out = (
        "the other half of the runs" if settings.hold_out == "runs" else "a held-out tenth of the trials"
    )
    return (
        f"Responses were condition betas of {made.n_runs} runs, which were not centred. The runs were "
        f"halved up to {settings.n_splits} times. {scored} with the {settings.n_units} units of each "
        f"region whose split-half reliability was highest {where}. {_DISTANCES}"
        "Cross-validated squared distances are mean products of differences from two runs, with each unit "
        "divided by its noise SD where that was known "
        "and each pattern's mean removed. Readouts gave units the non-negative weights that maximised "
        f"selectivity, less {settings.readout_penalty:g} / 2 times their variance. The image-general one was "
        f"scored on a left-out class in other runs, and the image-specific one on {held_out}. "
        + _TESTS.format(settings, "regions")
    )


def network_methods(made: Geometry) -> str:
    return (
        f"Features were all activations of each layer of {made.name}, at {made.options['size_px']} pixels"
        + (f", averaged down to {made.options['pool']} cells a side. " if made.options["pool"] else ". ")
        + _DISTANCES
        + _TESTS.format(made.settings, "layers")
        + f" Within trained classes it was tested on copies shifted by {made.options['shift_px']} pixels."
    )


def group_methods(first: Geometry, n_participants: int) -> str:
    return (
        f"The scores of {n_participants} participants were tested by one-tailed t tests: against the control "
        "with a synth as the odd image for plain arrangement selectivity, the image-specific readout and "
        "trained classes, and otherwise against chance. Regions were compared by paired two-tailed t tests. "
        "q is the false discovery "
        "rate over regions or pairs of them. Images were not treated as a random effect, so the tests "
        f"generalise to people and not to images. The first participant's methods: {cortex_methods(first)}"
    )
