"""From a betas file to a searchlight's maps, table and figure."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from nibabel.affines import apply_affine
from pydantic import Field

from striate.analysis.classifying.folds import Method
from striate.analysis.classifying.panels import mark_simulated
from striate.analysis.classifying.points import against_null
from striate.analysis.classifying.reporting import describe_classifier, save_table
from striate.analysis.classifying.spheres import Spheres, decode_spheres
from striate.analysis.decode import ClassifierOptions, read_trial_betas, split_classes
from striate.analysis.decoding import train_and_test
from striate.analysis.layouts import write_map
from striate.analysis.sections import Section
from striate.analysis.slices import View
from striate.analysis.volumes import Grid, Voxels
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.plotting import new_figure
from striate.protocols.settings import validate

ALPHA = 0.05
_MOST_SLICES, _COLUMNS = 12, 4


class SearchlightOptions(ClassifierOptions):
    radius_mm: float = Field(6.0, gt=0, le=100)


def searchlight(
    betas: Path | str,
    out: Path | str,
    *,
    classes: Sequence[str] = (),
    test_classes: Sequence[str] = (),
    mask: Path | str | None = None,
    progress: Callable[[float], None] = lambda share: None,
    **options: object,
) -> Section:
    """Decode a sphere about each voxel of a betas file, or of `mask`. `options` are `SearchlightOptions`.

    Without `classes`, the first set that the protocol names is decoded, or else all trial types.
    """
    settings, out = validate(SearchlightOptions, options, "searchlight"), Path(out)
    data = read_trial_betas(betas, mask)
    if not isinstance(grid := data.layout, Grid) or data.voxels is None:
        fault = "lies on a surface" if grid else "does not say where its units lie"
        raise StriateError(f"{betas} {fault}. A searchlight takes betas that striate glm fitted to volumes.")
    out.mkdir(parents=True, exist_ok=True)
    classes = split_classes(data, classes) or next(iter(data.class_sets.values()), [])
    try:
        tested = split_classes(data, test_classes)
        train, test = train_and_test(data, classes, tested, settings.permutations, settings.seed, settings)
        places_mm = apply_affine(grid.affine, voxels := data.voxels[train.units])
        method = Method(settings.classifier, settings)
        found = decode_spheres(train, test, places_mm, settings.radius_mm, method, progress)
    except StriateError as error:
        raise StriateError(f"{betas}: {error}") from error

    simulated, chance = bool(data.provenance and data.provenance.simulated), 1 / len(train.classes)
    peak, section = int(found.accuracy.argmax()), Section(title="Searchlight", warnings=train.warnings)
    maps = {"accuracy": found.accuracy}
    section.headline = (
        f"{', '.join(train.classes)}{' (simulated)' * simulated}: the best of {len(voxels):,} spheres has an "
        f"accuracy of {found.accuracy[peak]:.3f} (chance {chance:.3f}), at "
        f"{', '.join(f'{mm:z.0f}' for mm in places_mm[peak])} mm."
    )
    section.methods = (
        f"Classes were decoded within {settings.radius_mm:g} mm of each voxel by "
        f"{describe_classifier(settings.classifier, settings)}, holding out one run at a time."
    )
    if found.p is not None and found.p_corrected is not None:
        maps |= {"logp": -np.log10(found.p), "logpCorrected": -np.log10(found.p_corrected)}
        section.headline += f" {(found.p_corrected <= ALPHA).sum():,} have a corrected p of {ALPHA} or less."
        section.methods += (
            f" Each was compared with the best sphere of each of {len(found.maxima):,} permutations."
        )
    for name in ("accuracy", "logp", "logpCorrected"):
        if name in maps:
            section.add_files(out, *write_map(grid, out / f"searchlight_{name}", voxels, maps[name]))
        else:  # an earlier call's would pass for this one's
            (out / f"searchlight_{name}.nii.gz").unlink(missing_ok=True)
    columns = dict(zip(["i", "j", "k", "x_mm", "y_mm", "z_mm"], [*voxels.T, *places_mm.T], strict=True))
    columns |= {name: getattr(found, name) for name in ("n_units", "accuracy", "p", "p_corrected")}
    save_table(section, out, "searchlight", pd.DataFrame(columns), simulated)
    caption = f"Accuracy about each voxel. Outlines enclose those with a corrected p of {ALPHA} or less."
    section.add_figure(out, "searchlight", _figure(grid, voxels, found, chance, simulated), caption)
    record = {
        "format_version": FORMAT_VERSION,
        "classes": train.classes,
        "test_classes": tested or None,
        "chance": chance,
        "n_spheres": len(voxels),
        "peak_accuracy": found.accuracy[peak],
        "maximum": against_null(found.accuracy[peak], found.maxima),
        "centred_runs": train.centred,
        "scaling": method.scaling(train),
        "options": settings.model_dump(),
        "betas": Path(betas).name,
        "mask": Path(mask).name if mask else None,
        "simulated": simulated,
        "warnings": section.warnings,
        "software": software_versions(),
    }
    write_json(out / "searchlight.json", record)
    section.add_files(out, out / "searchlight.json")
    return section


def _figure(grid: Grid, voxels: Voxels, found: Spheres, chance: float, simulated: bool) -> Figure:
    """Evenly spaced axial slices, of which one is moved to pass through the peak."""
    view, passed = (
        View(grid),
        np.zeros(len(voxels), bool) if found.p_corrected is None else found.p_corrected <= ALPHA,
    )
    accuracy, inside, significant = (
        view.upright(grid.fill(voxels, values)) for values in (found.accuracy, np.ones_like(passed), passed)
    )
    filled, peak = np.flatnonzero(inside.any(axis=(1, 2))), accuracy.max(axis=(1, 2)).argmax()
    layers = filled[np.linspace(0, len(filled) - 1, min(_MOST_SLICES, len(filled))).round().astype(int)]
    layers[np.abs(layers - peak).argmin()] = peak
    n_columns, n_rows = min(_COLUMNS, len(layers)), -(-len(layers) // _COLUMNS)
    limits = {"cmap": "viridis", "vmin": chance, "vmax": max(found.accuracy.max(), chance + 0.1)}
    with new_figure(0.5 + n_rows * (view.height_in + 0.2), 1.2 + 2.2 * n_columns) as figure:
        panels = figure.subplots(n_rows, n_columns, squeeze=False).ravel()
        for axes, layer in zip(panels, layers, strict=False):
            image = view.show(axes, np.where(inside[layer], accuracy[layer], np.nan), **limits)
            if significant[layer].any():
                fine = np.pad(significant[layer].repeat(4, axis=0).repeat(4, axis=1), 1)
                rows, columns = ((np.arange(n) - 2.5) / 4 for n in fine.shape)
                axes.contour(columns, rows, fine, [0.5], colors="#e8283c", linewidths=0.7)
            axes.set_title(f"Slice {layer + 1}", fontsize=8)
            axes.text(0, 1, "L", va="bottom", transform=axes.transAxes)
        for axes in panels[len(layers) :]:
            axes.set_axis_off()
        figure.colorbar(image, ax=panels, label="Accuracy", extend="min", shrink=0.85)
        mark_simulated(figure, simulated)
    return figure
