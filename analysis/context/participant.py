"""From one participant's betas and patch to the stored results, tables and figures of the occlusion study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from striate.analysis.betas import Betas, Provenance
from striate.analysis.classifying.curves import draw_subsets
from striate.analysis.classifying.folds import Method
from striate.analysis.classifying.labelled import label_sets
from striate.analysis.classifying.reporting import save_table, with_p
from striate.analysis.context.decoding import MIN_WEIGHTS, area_curves, main_size, weight_correlations
from striate.analysis.context.figures import add_confusions, add_curves, add_weights
from striate.analysis.context.results import FULL, MAPS, OCCLUDED, Context, context_file
from striate.analysis.context.wording import TITLE, main_table, methods, weight_table
from striate.analysis.decode import read_trial_betas
from striate.analysis.layouts import read_maps, read_region
from striate.analysis.sections import Section
from striate.analysis.series import threads
from striate.analysis.trials import Flags
from striate.analysis.volumes import Voxels
from striate.protocols.analyses.decoding import DecodingSettings
from striate.protocols.errors import StriateError
from striate.protocols.files import software_versions, write_json
from striate.protocols.geometry import Floats
from striate.protocols.study import Classifier, Study, StudySettings

type Tell = Callable[[str], None]
_CARRY_OVER = (
    "These betas were fitted by {}, not ols. With this design's order rule, what an occluded trial picks up "
    "from neighbouring full scenes can then lift accuracy above chance, most of all from occluded to full. "
    "The permutation p allows for that; a comparison with chance does not. Fit with the method ols to avoid "
    "it."
)


def analyse_context(
    study: Study,
    betas: Path,
    patches: Mapping[str, Flags],
    target_t: Floats,
    surround_t: Floats,
    out: Path,
    stem: str,
    tell: Tell = lambda message: None,
) -> Section:
    """Decode the patch and write files that begin with `stem` into `out`.

    `patches` is by area, the first being all areas together. They and the t maps have the layout's shape.
    """
    data, maps = read_trial_betas(betas), dict(zip(MAPS, (target_t, surround_t), strict=True))
    return _analyse(study.settings, betas, data, patches, maps, out, stem, tell)


def context_from_files(
    betas: Path | str,
    patches: Mapping[str, Path | str],
    out: Path | str,
    *,
    target_t: Path | str | None = None,
    surround_t: Path | str | None = None,
    settings: StudySettings | None = None,
    tell: Tell = lambda message: None,
) -> Section:
    """The same from files: a mask of the patch in each area, which are also joined, and the t maps."""
    path, data = Path(betas), read_trial_betas(betas)
    if not data.layout or data.voxels is None:
        raise StriateError(f"{path} does not say where its units lie. Use striate decode --curve.")
    if not patches:
        raise StriateError("No patch was given. Name a mask for each area, as in --patch V1=FILE.")
    masks = {name: read_region(Path(mask), data.layout, path) for name, mask in patches.items()}
    masks = {"+".join(masks): np.any(list(masks.values()), axis=0), **masks}
    maps = {
        name: data.layout.fill(data.voxels, read_maps(data.layout, Path(file), data.voxels)[0].astype(float))
        for name, file in zip(MAPS, (target_t, surround_t), strict=True)
        if file
    }
    stem = path.stem.removesuffix("_betas")
    return _analyse(settings or StudySettings(), path, data, masks, maps, Path(out), stem, tell)


def _analyse(
    settings: StudySettings,
    path: Path,
    data: Betas,
    patches: Mapping[str, Flags],
    maps: Mapping[str, Floats],
    out: Path,
    stem: str,
    tell: Tell,
) -> Section:
    if not (data.provenance and data.layout and OCCLUDED in data.class_sets) or data.voxels is None:
        raise StriateError(
            f"{path} is not striate's fit of an occlusion protocol. Use striate decode --curve."
        )
    for name, values in (*patches.items(), *maps.items()):
        if values.shape != data.layout.shape:
            raise StriateError(
                f"The map of {name} has the shape {values.shape}, but {path} was fitted on "
                f"{data.layout.shape}. Give maps on the grid or mesh that was fitted."
            )
    analysis = settings.analysis
    try:
        found = _decode(
            (data, data.provenance, data.voxels),
            patches,
            maps,
            analysis.classifiers,
            analysis.permutations,
            settings.decoding,
            tell,
        ).model_copy(update={"betas": path.name})
    except StriateError as error:
        raise StriateError(f"{path}: {error}") from error
    section = _describe(found, out, stem)
    write_json(context_file(out, stem), found.model_dump())
    section.add_files(out, context_file(out, stem))
    return section


def _decode(
    fit: tuple[Betas, Provenance, Voxels],
    patches: Mapping[str, Flags],
    maps: Mapping[str, Floats],
    classifiers: Sequence[Classifier],
    permutations: int,
    settings: DecodingSettings,
    tell: Tell,
) -> Context:
    (data, made, voxels), curves, weights, centred = fit, [], [], False
    kinds = {kind: data.class_sets[kind] for kind in (OCCLUDED, FULL) if data.class_sets.get(kind)}
    scenes = [name.removesuffix(f"_{OCCLUDED}") for name in kinds[OCCLUDED]]
    inside = np.any([patch[tuple(voxels.T)] for patch in patches.values()], axis=0)
    n_units, warnings = dict.fromkeys(patches, 0), []
    if inside.any():
        noise_sd = None if data.noise_sd is None else data.noise_sd[:, inside]
        data = replace(data, betas=data.betas[:, inside], noise_sd=noise_sd)
        labelled = label_sets(
            data, [*kinds.values()], permutations, settings.seed, centre_runs=settings.centre_runs
        )
        sets, centred = dict(zip(kinds, labelled, strict=True)), labelled[0].centred
        places = tuple(voxels[inside][labelled[0].units].T)
        warnings += dict.fromkeys(warning for own in labelled for warning in own.warnings)
        with threads() as workers:
            for number, (area, patch) in enumerate(patches.items()):
                n_units[area] = len(units := np.flatnonzero(patch[places]))
                tell(f"sub-{made.sub}: decoding subsets of {len(units)} units of the patch in {area}")
                for method in (Method(name, settings) for name in dict.fromkeys(classifiers)):
                    curves += area_curves(area, units, sets, method, settings, not number, workers)
                    size = main_size(len(units), sets, method, settings)
                    if not number and size >= MIN_WEIGHTS:
                        subsets = units[draw_subsets(len(units), size, settings.n_subsets, settings.seed)]
                        t = {name: values[places] for name, values in maps.items()}
                        weights += weight_correlations(sets[OCCLUDED], subsets, method, scenes, t)
    for area, n in n_units.items():
        for name in dict.fromkeys(classifiers):
            if not any(curve.area == area and curve.classifier == name for curve in curves):
                warnings.append(
                    f"The patch has {n} units in {area}, and no size of the curve is possible there."
                )
    if FULL in kinds and data.never_adjacent and made.method != "ols":
        warnings.append(_CARRY_OVER.format(made.method))
    return Context(
        sub=made.sub,
        task=made.task,
        betas="",
        glm_method=made.method,
        simulated=made.simulated,
        settings=settings,
        scenes=scenes,
        n_units=n_units,
        centred_runs=centred,
        curves=curves,
        weights=weights,
        warnings=list(dict.fromkeys(warnings)),
        software=software_versions(),
    )


def _describe(found: Context, out: Path, stem: str) -> Section:
    section = Section(title=TITLE, warnings=found.warnings)
    if (table := found.table()).empty or not table.main.any():
        section.headline = "The patch has too few units to decode."
        return section
    main, first = table[table.main], table[table.main].iloc[0]
    section.headline = (
        f"Occluded scenes{' (simulated)' * found.simulated} were decoded from {first.n_units} units of the "
        f"patch in {first.area} with an accuracy of {first.accuracy:.3f} ({first.classifier.upper()}, single "
        f"trials; chance {first.chance:.3f}{with_p(first.p)})."
    )
    section.methods = methods(found, main)
    section.add_table("Accuracy, averaged over subsets of units.", main_table(main, {"p": "p"}))
    save_table(section, out, f"{stem}_context_curves", table, found.simulated)
    add_curves(section, out, stem, table, found.simulated, "Mean accuracy over random subsets of the patch.")
    add_confusions(section, out, stem, [found])
    if found.weights:
        weights = pd.DataFrame(own.model_dump() for own in found.weights)
        save_table(section, out, f"{stem}_context_weights", weights, found.simulated)
        means = weights.groupby(["classifier", "map"], sort=False, as_index=False).r.mean()
        section.add_table("Correlation of absolute weights with the mapping's t values.", weight_table(means))
        add_weights(section, out, stem, weights, found.simulated, "pair of scenes")
    return section
