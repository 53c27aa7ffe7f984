"""From one participant's betas and patch to the stored results, tables and figures of the occlusion study."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from striate.analysis.classifying.reporting import save_table, with_p
from striate.analysis.context.figures import add_confusions, add_curves, add_weights
from striate.analysis.context.measure import Tell, measure_context
from striate.analysis.context.results import MAPS, Context, context_file
from striate.analysis.context.wording import TITLE, main_table, methods, weight_table
from striate.analysis.decode import read_trial_betas
from striate.analysis.layouts import read_maps, read_region
from striate.analysis.sections import Section
from striate.analysis.trials import Flags
from striate.protocols.errors import StriateError
from striate.protocols.files import write_json
from striate.protocols.geometry import Floats
from striate.protocols.study import Study, StudySettings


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
    return report_context(measure_context(data, betas, patches, maps, study.settings, tell), out, stem)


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
    found = measure_context(data, path, masks, maps, settings or StudySettings(), tell)
    return report_context(found, Path(out), path.stem.removesuffix("_betas"))


def report_context(found: Context, out: Path, stem: str) -> Section:
    """Write the tables and figures, and store what the group's analysis needs."""
    section = _describe(found, out, stem)
    write_json(context_file(out, stem), found.model_dump())
    section.add_files(out, context_file(out, stem))
    return section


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
