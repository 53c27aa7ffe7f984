"""The occlusion experiment's analysis: find the patch in V1 and V2, and decode the scenes within it."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from striate.analysis.betas import read_betas
from striate.analysis.contrasts import TARGET_MINUS_SURROUND
from striate.analysis.decode import DecodeOptions, decode_sets
from striate.analysis.glm import GlmResult
from striate.analysis.patch import select_patch
from striate.analysis.summary import PatchRow, Summary
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, Header, read_mask, read_volume, write_image
from striate.localizers.mapping import SURROUND, TARGET
from striate.protocols.files import write_json
from striate.protocols.study import Study
from striate.protocols.tables import write_table

AREAS = ("V1", "V2")
MIN_VOXELS = 5


def read_areas(study: Study, summary: Summary, image: Header) -> dict[str, Flags]:
    """The participant's masks of V1 and V2, on the grid of `image`. Each that is missing gets a note."""
    areas = {}
    for area in AREAS:
        if (path := study.region_mask(summary.sub, area)).exists():
            areas[area] = read_mask(path, image.grid, image.path)
        else:
            summary.notes.append(
                f"There is no mask of {area}, so the occluded patch is not looked for there. "
                f"Put one at {path.relative_to(study.root).as_posix()}."
            )
    return areas


def decode_patch(
    study: Study,
    summary: Summary,
    fit: GlmResult,
    grid: Grid,
    areas: dict[str, Flags],
    tell: Callable[[str], None],
) -> Flags | None:
    """Add the patch and its decoding to `summary`, write their files, and return the patch, if any."""
    if TARGET_MINUS_SURROUND not in fit.maps:
        summary.notes.append("No run has both target and surround blocks, so there is no occluded patch.")
        return None
    target_t, surround_t, contrast_t, fitted = (
        read_volume(fit.maps[name]) for name in (TARGET, SURROUND, TARGET_MINUS_SURROUND, "mask")
    )
    regions = {"+".join(areas): np.any(list(areas.values()), axis=0), **areas}
    whole = next(iter(regions.values())) & (fitted > 0)
    patch = select_patch(whole, target_t, surround_t, contrast_t, fit.dof[TARGET_MINUS_SURROUND])
    analysis = study.settings.analysis
    source = fit.conditions if analysis.method == "glmdenoise" else fit.betas
    for name, region in regions.items():
        n_selected = int((selected := patch.selected & region).sum())
        summary.patch.append(
            PatchRow(
                area=name,
                n_area=(whole & region).sum(),
                n_prefers_target=(patch.prefers_target & region).sum(),
                n_selected=n_selected,
                target_t=target_t[selected].mean().round(2) if n_selected else None,
                surround_t=surround_t[selected].mean().round(2) if n_selected else None,
            )
        )
        label = f"label-{name.replace('+', '')}"
        write_image(mask := summary.new_file(study, f"{label}_desc-patch_mask.nii.gz"), grid, selected)
        if n_selected < MIN_VOXELS:
            summary.notes.append(f"The patch has {n_selected} voxels in {name}: too few to decode.")
            continue
        if len(fit.provenance.runs) < 2:
            summary.notes.append("Decoding takes at least two runs.")
            continue
        tell(f"sub-{summary.sub}: decoding {n_selected} voxels of the patch in {name}")
        data = read_betas(source, mask)
        for classifier in dict.fromkeys(analysis.classifiers):
            options = DecodeOptions(classifier=classifier, permutations=analysis.permutations)
            report = decode_sets(data, options, source.name, mask.name)
            write_json(
                summary.new_file(study, f"{label}_desc-{classifier}_decoding.json"), report.model_dump()
            )
            summary.decoding.setdefault(name, []).append(report)
    write_table(summary.new_file(study, "patch.tsv"), pd.DataFrame(row.model_dump() for row in summary.patch))
    return patch.selected
