"""All that is measured of one participant's patch, from betas in memory."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from striate.analysis.betas import Betas
from striate.analysis.classifying.curves import draw_subsets
from striate.analysis.classifying.folds import Method
from striate.analysis.classifying.labelled import Labelled, label_sets
from striate.analysis.context.decoding import MIN_WEIGHTS, area_curves, main_size, weight_correlations
from striate.analysis.context.results import FULL, OCCLUDED, Context, Curve, WeightCorrelation
from striate.analysis.series import threads
from striate.analysis.trials import Flags
from striate.protocols.errors import StriateError
from striate.protocols.files import software_versions
from striate.protocols.geometry import Floats
from striate.protocols.study import StudySettings

type Tell = Callable[[str], None]
_CARRY_OVER = (
    "These betas were not fitted by ols. What an occluded trial picks up from neighbouring full scenes can "
    "then lift accuracy above chance, most of all from occluded to full. Permutations of single trials allow "
    "for that; a comparison with chance does not."
)


def measure_context(
    data: Betas,
    path: Path,
    patches: Mapping[str, Flags],
    maps: Mapping[str, Floats],
    settings: StudySettings,
    tell: Tell = lambda message: None,
) -> Context:
    """`data` were read from `path`. `patches`, of which the first is pooled, and `maps` fit their layout."""
    if not ((made := data.provenance) and data.layout and OCCLUDED in data.class_sets) or data.voxels is None:
        raise StriateError(
            f"{path} is no fit of an occlusion protocol by striate. Use striate decode --curve."
        )
    for name, shape in ((name, np.shape(values)) for name, values in (*patches.items(), *maps.items())):
        if shape != data.layout.shape:
            raise StriateError(
                f"The map of {name} has the shape {shape}, but {path} was fitted on {data.layout.shape}. "
                "Give maps on the grid or mesh that was fitted."
            )
    scenes = [name.removesuffix(f"_{OCCLUDED}") for name in data.class_sets[OCCLUDED]]
    inside = np.any([patch[tuple(data.voxels.T)] for patch in patches.values()], axis=0)
    try:
        sets = _label(data, inside, settings) if inside.any() else {}
    except StriateError as error:
        raise StriateError(f"{path}: {error}") from error
    places = tuple(data.voxels[inside][sets[OCCLUDED].units if sets else []].T)
    warnings = [warning for own in sets.values() for warning in own.warnings]
    methods = [Method(name, settings.decoding) for name in dict.fromkeys(settings.analysis.classifiers)]
    areas = {area: np.flatnonzero(patch[places]) for area, patch in patches.items()}

    curves: list[Curve] = []
    weights: list[WeightCorrelation] = []
    with threads() as workers:
        for number, (area, units) in enumerate(areas.items()):
            tell(f"sub-{made.sub}: decoding subsets of {len(units)} units of the patch in {area}")
            for method in methods:
                found = (
                    area_curves(area, units, sets, method, settings.decoding, not number, workers)
                    if sets
                    else []
                )
                if not found:
                    warnings.append(
                        f"The patch has {len(units)} units in {area}, which allows no size of the curve."
                    )
                elif (
                    not number
                    and (size := main_size(len(units), sets, method, settings.decoding)) >= MIN_WEIGHTS
                ):
                    drawn = draw_subsets(
                        len(units), size, settings.decoding.n_subsets, settings.decoding.seed
                    )
                    t = {name: values[places] for name, values in maps.items()}
                    weights += weight_correlations(sets[OCCLUDED], units[drawn], method, scenes, t)
                curves += found
    # Condition betas do not record the order rule.
    if FULL in sets and made.method != "ols" and (data.never_adjacent or made.method == "conditions"):
        warnings.append(_CARRY_OVER)
    return Context(
        sub=made.sub,
        task=made.task,
        betas=path.name,
        glm_method=made.method,
        simulated=made.simulated,
        settings=settings.decoding,
        scenes=scenes,
        n_units={area: len(units) for area, units in areas.items()},
        centred_runs=any(own.centred for own in sets.values()),
        curves=curves,
        weights=weights,
        warnings=list(dict.fromkeys(warnings)),
        software=software_versions(),
    )


def _label(data: Betas, inside: Flags, settings: StudySettings) -> dict[str, Labelled]:
    kinds = {kind: data.class_sets[kind] for kind in (OCCLUDED, FULL) if data.class_sets.get(kind)}
    noise_sd = None if data.noise_sd is None else data.noise_sd[:, inside]
    labelled = label_sets(
        replace(data, betas=data.betas[:, inside], noise_sd=noise_sd),
        list(kinds.values()),
        settings.analysis.permutations,
        settings.decoding.seed,
        centre_runs=settings.decoding.centre_runs,
    )
    return dict(zip(kinds, labelled, strict=True))
