"""Writing an encoding result: its tables, tuning, maps and figures, and what is said of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from striate.analysis import layouts
from striate.analysis.betas import Betas
from striate.analysis.encoding import tables
from striate.analysis.encoding.figures import accuracy_figure, tuning_figure
from striate.analysis.encoding.filters import ORIENTATIONS_DEG
from striate.analysis.encoding.inputs import Stimuli
from striate.analysis.encoding.model import Encoding
from striate.analysis.encoding.spaces import FIELDS
from striate.analysis.sections import Section
from striate.analysis.trials import Flags
from striate.analysis.volumes import Voxels
from striate.protocols.files import FORMAT_VERSION, replacing, software_versions, write_json
from striate.protocols.tables import MISSING, write_table

TITLE = "Encoding models"
_FEW_TRAINING, _FEW_SCORED = 100, 20


@dataclass(frozen=True)
class Units:
    """What is known of the units besides their responses."""

    areas: dict[str, Flags] = field(default_factory=dict)
    voxels: Voxels | None = None
    layout: layouts.Layout | None = None
    simulated: bool = False

    @classmethod
    def of(cls, data: Betas, areas: dict[str, Flags]) -> "Units":
        return cls(areas, data.voxels, data.layout, bool(data.provenance and data.provenance.simulated))


def write_results(
    result: Encoding, stimuli: Stimuli, units: Units, out: Path, stem: str, inputs: Mapping[str, str]
) -> Section:
    """Write `stem`_encoding.tsv and the files beside it. `inputs` names the files given, for the record."""
    name, table = f"{stem}_encoding" if stem else "encoding", tables.unit_table(result, stimuli.size_deg)
    areas, best = units.areas or {"all": np.ones(len(table), bool)}, tables.well_predicted(table)
    section = Section(
        title=TITLE,
        headline=_headline(result, table, units.simulated),
        warnings=[*stimuli.warnings, *result.showings.warnings, *_warnings(result, table, areas)],
        methods=_methods(result),
    )
    section.add_table(f"Held-out accuracy of the {result.model} model", tables.area_table(table, areas))
    if len(result.r_by_model) > 1:
        section.add_table("The models compared, over all units", tables.model_table(result))
    accuracy = accuracy_figure(result, table, areas)
    tuning = tuning_figure(result, best, stimuli.size_deg) if len(best) else None

    paths = [out / f"{name}{ending}" for ending in (".tsv", "_images.tsv", "_tuning.h5", ".json")]
    write_table(paths[0], pd.concat([_labels(units, len(table)), table.round(6)], axis="columns"))
    write_table(paths[1], tables.image_table(result))
    _write_tuning(paths[2], result, stimuli.size_deg)
    record = {
        "format_version": FORMAT_VERSION,
        "model": result.model,
        "cross_validated": result.cross_validated,
        "n_images": len(result.showings.first),
        "n_scored": sum(len(split.scored) for split in result.splits),
        "n_units": int(result.showings.usable.sum()),
        "median_r": {model: np.nanmedian(r) for model, r in result.r_by_model.items()},
        "identification": {model: curve.round(5) for model, curve in result.identification.items()},
        "size_px": result.showings.images.shape[1],
        "size_deg": stimuli.size_deg,
        "round": stimuli.pictures.round,
        "settings": result.settings.model_dump(),
        "inputs": dict(inputs),
        "simulated": units.simulated,
        "software": software_versions("scipy"),
    }
    write_json(paths[3], record | section.model_dump(include={"warnings", "tables", "methods"}))
    if units.layout and units.voxels is not None:
        maps = {column: table[column].to_numpy() for column in table}
        paths += layouts.write_maps(units.layout, out / f"{name}_maps", units.voxels, maps)
        paths += [path for path in [out / f"{name}_maps.json"] if path.exists()]
    section.add_files(out, *paths)

    caption = "Accuracy on held-out images. Boxes show quartiles, and whiskers the 5th and 95th percentiles."
    section.add_figure(out, f"{name}_accuracy", accuracy, caption)
    for earlier in ("png", "svg"):
        (out / "figures" / f"{name}_tuning.{earlier}").unlink(missing_ok=True)
    if tuning:
        caption = (
            f"The {len(best):,} units with p < {tables.ALPHA}: spatial envelopes of the best, field centres, "
            "and mean predicted responses to gratings, with standard errors. Aligning the peaks makes even "
            "noise look somewhat tuned to orientation."
        )
        section.add_figure(out, f"{name}_tuning", tuning, caption)
    return section


def _labels(units: Units, n_units: int) -> pd.DataFrame:
    labels = pd.DataFrame({"unit": np.arange(n_units)})
    if units.voxels is not None:
        labels[list("ijk") if units.voxels.shape[1] == 3 else ["row"]] = units.voxels
    if units.areas:
        # A spreadsheet would run a cell that starts with =, +, - or @.
        names = np.array([f"'{name}" if name[:1] in "=+-@" else name for name in units.areas])
        labels["area"] = [",".join(names[own]) or MISSING for own in np.transpose(list(units.areas.values()))]
    return labels


def _write_tuning(path: Path, result: Encoding, size_deg: float | None) -> None:
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        file.update(
            gratings=result.tuning.gratings,
            orientation_deg=ORIENTATIONS_DEG,
            cycles_per_image=result.tuning.cycles,
            envelope=result.tuning.envelope,
        )
        file.attrs.update(
            format_version=FORMAT_VERSION,
            model=result.model,
            size_deg=size_deg or np.nan,
            settings=result.settings.model_dump_json(),
        )


def _headline(result: Encoding, table: pd.DataFrame, simulated: bool) -> str:
    n_scored = sum(len(split.scored) for split in result.splits)
    text = (
        f"{'In simulated data, the' if simulated else 'The'} {result.model} model predicts {n_scored:,} "
        f"{'cross-validated' if result.cross_validated else 'validation'} images with a median r of "
        f"{table.r.median():z.2f} over {table.r.count():,} units"
    )
    if table.p.notna().any():
        n_found, n_expected = (table.p < tables.ALPHA).sum(), tables.ALPHA * table.r.count()
        text += f"; {n_found:,} have p < {tables.ALPHA}, where chance gives {n_expected:,.0f}"
    if rivals := [f"{name} {np.nanmedian(r):z.2f}" for name, r in list(result.r_by_model.items())[1:]]:
        text += f". Other models: {', '.join(rivals)}"
    if len(curve := result.identification[result.model]):
        text += f". It identifies {curve[-1]:.0%} of images among {len(curve)} (chance {1 / len(curve):.1%})"
    return f"{text}."


def _warnings(result: Encoding, table: pd.DataFrame, areas: Mapping[str, Flags]) -> list[str]:
    warnings = [
        f"The area {name} has no usable unit." for name, own in areas.items() if not table.r[own].count()
    ]
    n_training, n_scored = len(result.splits[0].training), sum(len(split.scored) for split in result.splits)
    if n_training < _FEW_TRAINING or n_scored < _FEW_SCORED:
        warnings.append(
            f"With {n_training} images to fit and {n_scored} to score, each unit's r, field and tuning are "
            "rough. Good estimates take hundreds of images."
        )
    if 0 < result.settings.permutations < 1 / tables.ALPHA:
        warnings.append(
            f"With {result.settings.permutations} permutations, no p can be below {tables.ALPHA}."
        )
    return warnings


def _methods(result: Encoding) -> str:
    settings, size_px = result.settings, result.showings.images.shape[1]
    sentences = [
        f"Responses to repeats of an image were averaged, and images were scaled to {size_px} pixels.",
        f"The feature spaces were: {', '.join(result.r_by_model)}.",
        f"The Gabor pyramid had 8 orientations at 1 to {size_px // 4} cycles per image, with "
        f"{'quadrature energy' if settings.output == 'energy' else 'half-wave rectified'} outputs."
        * ("gabor" in settings.models),
        f"Filter outputs were raised to the power {settings.exponent:g}." * (settings.exponent != 1),
        "Weights were fitted by ridge regression, with each unit's penalty chosen by leave-one-out."
        if settings.fit == "ridge"
        else "Weights were fitted by gradient descent, stopped early on a fifth of the training images.",
        f"Each unit's field was chosen from {len(FIELDS)} Gaussian windows by the marginal likelihood of the "
        f"{result.model} model, and each model was refitted there; the fit to the whole image was kept where "
        "it did better on the training images." * settings.locate,
        f"Accuracy is the mean Pearson r of {len(result.splits) - 1} folds of cross-validation, with every "
        "choice made within the training folds."
        if result.cross_validated
        else f"Accuracy is Pearson's r on {len(result.splits[0].scored)} validation images.",
        f"One-tailed p values rest on {settings.permutations:,} shuffles of the images"
        f"{', each refitted and pooled over units' * result.cross_validated}." * bool(settings.permutations),
    ]
    return " ".join(filter(None, sentences))
