"""The occlusion experiment's analysis: tabulate the patch in V1 and V2, and decode the scenes within it."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from striate.analysis.betas import read_betas
from striate.analysis.context.participant import analyse_context
from striate.analysis.decode import DecodeOptions, decode_sets
from striate.analysis.glm import GlmResult
from striate.analysis.layouts import Image, Layout, write_map
from striate.analysis.patch import PATCH_AREAS, Patch, patch_of_fit
from striate.analysis.regions.masks import as_one
from striate.analysis.regions.participant import Participant
from striate.analysis.regions.paths import relative_text
from striate.analysis.regions.table import read_regions
from striate.analysis.regions.univariate import HEADINGS, METHODS, patch_statistics
from striate.analysis.sections import Section
from striate.analysis.summary import PatchRow, Summary
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid
from striate.protocols.analyses.regions import PATCH
from striate.protocols.errors import StriateError
from striate.protocols.files import write_json
from striate.protocols.study import Study
from striate.protocols.tables import write_table

MIN_UNITS = 5


def read_areas(study: Study, summary: Summary, image: Image) -> dict[str, Flags]:
    """The participant's V1 and V2, on the grid or mesh of `image`. Each that is missing gets a note."""
    regions = read_regions(study, summary.sub, image.grid, image.path)
    for area in (area for area in PATCH_AREAS if area not in regions.masks):
        path = study.region_mask(summary.sub, area).relative_to(study.root).as_posix()
        advice = regions.rows[area].note if area in regions.rows else f"Put one at {path}."
        summary.notes.append(
            f"There is no mask of {area}, so the occluded patch is not looked for there. {advice}"
        )
    return {area: regions.masks[area] for area in PATCH_AREAS if area in regions.masks}


def _together_and_apart(areas: dict[str, Flags]) -> dict[str, Flags]:
    return {"+".join(areas): np.any(list(areas.values()), axis=0), **areas}


def _find_patch(study: Study, sub: str, layout: Layout, areas: dict[str, Flags]) -> Patch:
    """From the stored fit of the mapping blocks, whichever task has them. A user's own `patch` wins."""
    who = Participant(study, sub, lambda message: None)
    if not who.mapping_task:
        raise StriateError("No run has both target and surround blocks. Add a run of occlusion-mapping.")
    patch = patch_of_fit(np.any(list(areas.values()), axis=0), who.fit(who.mapping_task), who.space)
    regions = read_regions(study, sub, layout, who.reference)
    if (row := regions.rows.get(PATCH)) is None or row.source == PATCH:
        return patch
    if PATCH not in regions.masks:
        raise StriateError(f"Your own region {PATCH} is {row.status}. {row.note}")
    return replace(patch, selected=regions.masks[PATCH] & patch.searched)


def find_patch(study: Study, summary: Summary, layout: Layout, areas: dict[str, Flags]) -> Patch | None:
    """If there is none, `summary` gets a note that says why."""
    try:
        return _find_patch(study, summary.sub, layout, areas)
    except StriateError as error:
        summary.notes.append(f"There is no occluded patch. {relative_text(str(error), [study.root])}")
        return None


def _by_run(study: Study, fit: GlmResult) -> Path:
    """The betas of which a run can be held out."""
    return fit.conditions if study.settings.analysis.method == "glmdenoise" else fit.betas


def decode_patch(
    study: Study,
    summary: Summary,
    fit: GlmResult,
    patch: Patch,
    areas: dict[str, Flags],
    tell: Callable[[str], None],
) -> None:
    """Add the patch and its decoding to `summary`, and write their files."""
    layout, source = fit.layout, _by_run(study, fit)
    analysis, unit = study.settings.analysis, "voxels" if isinstance(layout, Grid) else "vertices"
    # The mapping may have been fitted on units that these runs lack.
    fitted = layout.fill(fit.voxels, np.ones(len(fit.voxels), bool))
    for name, region in _together_and_apart(areas).items():
        n_selected = int((selected := patch.selected & region).sum())
        summary.patch.append(
            PatchRow(
                area=name,
                n_area=(patch.searched & region).sum(),
                n_prefers_target=(patch.prefers_target & region).sum(),
                n_selected=n_selected,
                target_t=patch.target_t[selected].mean().round(2) if n_selected else None,
                surround_t=patch.surround_t[selected].mean().round(2) if n_selected else None,
            )
        )
        label = f"label-{name.replace('+', '')}"
        base = summary.file(study, f"{label}_desc-patch_mask")
        paths = write_map(layout, base, np.argwhere(selected), np.ones(n_selected, bool))
        summary.files += [path.name for path in paths]
        if (n_usable := int((selected & fitted).sum())) < MIN_UNITS:
            summary.notes.append(f"The patch has {n_usable} {unit} in {name}: too few to decode.")
            continue
        if len(fit.provenance.runs) < 2:
            summary.notes.append("Decoding takes at least two runs.")
            continue
        tell(f"sub-{summary.sub}: decoding {n_usable} {unit} of the patch in {name}")
        data = read_betas(source, mask := as_one(paths)[0])
        for classifier in dict.fromkeys(analysis.classifiers):
            options = DecodeOptions(classifier=classifier, permutations=analysis.permutations)
            report = decode_sets(data, options, source.name, mask.name)
            write_json(
                summary.new_file(study, f"{label}_desc-{classifier}_decoding.json"), report.model_dump()
            )
            summary.decoding.setdefault(name, []).append(report)
    write_table(summary.new_file(study, "patch.tsv"), pd.DataFrame(row.model_dump() for row in summary.patch))


def context_section(
    study: Study,
    summary: Summary,
    fit: GlmResult,
    patch: Patch,
    areas: dict[str, Flags],
    tell: Callable[[str], None],
) -> Section:
    """Curves, cross-generalisation and weights, in the areas that `decode_patch` could decode."""
    patches = {
        name: patch.selected & own
        for name, own in _together_and_apart(areas).items()
        if name in summary.decoding
    }
    out = summary.folder(study)
    return analyse_context(
        study, _by_run(study, fit), patches, patch.target_t, patch.surround_t, out, summary.stem, tell
    )


def patch_section(
    study: Study, summary: Summary, fit: GlmResult, patch: Patch, areas: dict[str, Flags]
) -> Section:
    """The paper's tables S1 to S3."""
    selected = {name: patch.selected & region for name, region in _together_and_apart(areas).items()}
    table = patch_statistics(selected, patch, read_betas(fit.conditions))
    write_table(path := summary.file(study, "desc-statistics_patch.tsv"), table)
    section = Section(title="The occluded patch", methods=METHODS)
    section.headline = f"The patch has {table.n_units[0]:,} units in {table.area[0]}."
    if pd.notna(n_significant := table.n_significant_occluded[0]):
        section.headline += (
            f" Of these, {n_significant} tell the occluded scenes apart singly at p < .05, "
            f"where chance gives {0.05 * table.n_units[0]:.1f}."
        )
    section.add_table(
        "Mapping t values and univariate tests of the scenes", table.astype(object).rename(columns=HEADINGS)
    )
    section.add_files(summary.folder(study), path)
    return section
