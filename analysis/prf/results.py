"""Fitted receptive fields as a table, maps, checks and a section of the report."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from scipy.stats import theilslopes

from striate.analysis.layouts import Layout, write_map
from striate.analysis.methods import AS_GIVEN
from striate.analysis.prf import figures
from striate.analysis.prf.inputs import PrfInput
from striate.analysis.prf.overlaps import SIGMA_RANGE
from striate.analysis.sections import Section
from striate.analysis.surfaces import CORTEX
from striate.analysis.trials import Flags
from striate.analysis.volumes import Grid, Singles, Voxels
from striate.protocols.analyses.prf import PrfSettings
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.tables import write_table

_MAPS = {
    "angle": "angle_deg",
    "eccentricity": "eccentricity_deg",
    "size": "size_deg",
    "r2": "r2",
    "r2HeldOut": "r2_held_out",
    "x": "x_deg",
    "y": "y_deg",
    "delay": "delay_s",
}
_MIN_R2 = {"r2_held_out": 0.05, "r2": 0.3}
_USUAL_DELAY_S = 3.0
_FEW = 20


@dataclass(frozen=True)
class Fields:
    table: pd.DataFrame
    """A row for each of `voxels`."""
    data: PrfInput
    settings: PrfSettings
    mask: Voxels
    voxels: Voxels
    """Those of `mask` that could be fitted."""
    mean: Singles
    centred: bool
    smooth_mm: float | None
    delay_s: float
    """That of the clearest units, as is `width`."""
    width: float
    example: Singles
    """The best unit's series and its fit: (2, volumes)."""

    @property
    def layout(self) -> Layout:
        return self.data.recordings[0].header.grid

    @property
    def criterion(self) -> tuple[str, float]:
        """The column by which a field is reliable, and what it must exceed."""
        column = "r2_held_out" if len(self.data.recordings) > 1 else "r2"
        return column, _MIN_R2[column] if self.settings.min_r2 is None else self.settings.min_r2

    @property
    def reliable(self) -> Flags:
        column, least = self.criterion
        return np.asarray((self.table[column] > least) & (self.table.gain > 0))


def report_fields(
    fields: Fields, out: Path, prefix: str, rows: Voxels, regions: Mapping[str, Flags]
) -> tuple[pd.DataFrame, Section]:
    """Write everything. The table has a row for each of `rows`, and figures set each of `regions` apart."""
    section = Section(title="Population receptive fields")
    table = _write(section, fields, out, prefix, rows)
    _describe(section, fields, out, prefix, regions)
    return table, section


def _write(section: Section, fields: Fields, out: Path, prefix: str, rows: Voxels) -> pd.DataFrame:
    layout, stem = fields.layout, f"{prefix}prf"
    fitted, wanted = (np.ravel_multi_index(tuple(own.T), layout.shape) for own in (fields.voxels, rows))
    table = fields.table.round(4).set_axis(fitted).reindex(wanted).reset_index(drop=True)
    table[list("ijk") if isinstance(layout, Grid) else ["row"]] = rows
    write_table(out / f"{stem}.tsv", table)
    record = {
        "format_version": FORMAT_VERSION,
        **fields.settings.model_dump(),
        "runs": [
            {
                "image": own.header.path.name,
                "tr_s": own.tr_s,
                "start_s": own.start_s,
                "confounds": own.confound_names,
            }
            for own in fields.data.recordings
        ],
        "extent_deg": fields.data.stimulus.extent_deg,
        "smooth_mm": fields.smooth_mm,
        "common_delay_s": round(fields.delay_s, 3),
        "common_hrf_width": round(fields.width, 3),
        "simulated": fields.data.simulated,
        "methods": _methods(fields),
        "software": software_versions("scipy", "numba"),
    }
    write_json(out / f"{stem}.json", record)
    section.add_files(out, out / f"{stem}.tsv", out / f"{stem}.json")
    maps = {f"desc-{name}_map": fields.table[column].fillna(0).to_numpy() for name, column in _MAPS.items()}
    for name, values in (maps | {"desc-reliable_mask": fields.reliable}).items():
        section.add_files(out, *write_map(layout, out / f"{prefix or 'prf_'}{name}", fields.voxels, values))
    return table


def _describe(section: Section, fields: Fields, out: Path, prefix: str, regions: Mapping[str, Flags]) -> None:
    reliable, (column, least), extent_deg = fields.reliable, fields.criterion, fields.data.stimulus.extent_deg
    rule = f"{'held-out ' * (column != 'r2')}R² above {least:g}"
    section.headline = (
        f"{reliable.sum():,} of {len(reliable):,} units have a field with {rule}"
        + (f"; their median R² is {fields.table.r2[reliable].median():.2f}" * bool(reliable.any()))
        + " (simulated)" * fields.data.simulated
        + "."
    )
    section.methods = _methods(fields)
    section.warnings += [*fields.data.warnings, *_warnings(fields)]
    motion = [
        {
            "Image": own.header.path.name,
            "Mean (mm)": own.motion_mm.mean(),
            "Largest (mm)": own.motion_mm.max(),
        }
        for own in fields.data.recordings
        if own.motion_mm is not None
    ]
    if motion:
        section.add_table("Motion from volume to volume", pd.DataFrame(motion).round(2))
    stem, lengths = f"{prefix}prf", [own.n_volumes for own in fields.data.recordings]
    for name, ending in product(("coverage", "size", "maps"), ("png", "svg")):  # an earlier fit's
        (out / "figures" / f"{stem}_{name}.{ending}").unlink(missing_ok=True)
    if reliable.any():
        inside = {name: region[tuple(fields.voxels.T)] for name, region in regions.items()}
        groups = {name: fields.table[reliable & own] for name, own in ({"All": reliable} | inside).items()}
        section.add_table(
            f"Fields with {rule}", pd.DataFrame(_row(name, own) for name, own in groups.items())
        )
        drawn = {name: own for name, own in groups.items() if len(own) >= _FEW or name == "All"}
        section.add_figure(
            out,
            f"{stem}_coverage",
            figures.coverage_figure(drawn, fields.data.stimulus),
            "The highest of the fields, each peaking at 1, with their centres and the stimulus's outline.",
        )
        caption = "Size by eccentricity, as medians with quartiles, and the delays of the response."
        section.add_figure(out, f"{stem}_size", figures.size_figure(drawn, extent_deg), caption)
        if isinstance(fields.layout, Grid) and sorted(fields.layout.shape)[1] > 1:
            shown = fields.table.where(pd.Series(reliable), axis=0)
            figure = figures.maps_figure(shown, fields.layout, fields.voxels, fields.mean, extent_deg)
            section.add_figure(
                out, f"{stem}_maps", figure, f"Fields with {rule}, on the slices with most of them."
            )
    figure = figures.example_figure(fields.example, lengths)
    section.add_figure(out, f"{stem}_example", figure, "The best unit, less drift, and its fit.")


def _row(name: str, fields: pd.DataFrame) -> dict[str, object]:
    sample = fields.iloc[:: len(fields) // 1000 + 1]
    spread = len(sample) >= _FEW and np.ptp(sample.eccentricity_deg) > 0
    return {
        "Region": name,
        "Units": len(fields),
        "Median R²": fields.r2.median(),
        "Held out": fields.r2_held_out.median(),
        "Eccentricity (deg)": fields.eccentricity_deg.median(),
        "Size (deg)": fields.size_deg.median(),
        "Size per degree": theilslopes(sample.size_deg, sample.eccentricity_deg)[0] if spread else np.nan,
        "Delay (s)": fields.delay_s.median(),
    }


def _warnings(fields: Fields) -> Iterator[str]:
    reliable = fields.table[fields.reliable]
    if n_dropped := len(fields.mask) - len(fields.voxels):
        yield f"{n_dropped:,} units are constant, NaN or near zero in some run, and have n/a."
    if reliable.empty:
        yield "No unit has a reliable field. Check the TR, and that the apertures are these runs', in order."
        return
    if abs(fields.delay_s) > _USUAL_DELAY_S:
        yield (
            f"The response is {fields.delay_s:+.1f} s from the usual, which is more than physiology "
            "explains. Check the TR, and which volume the stimulus began with."
        )
    smallest_deg = SIGMA_RANGE[0] * max(fields.data.stimulus.extent_deg)
    if (share := (reliable.sigma_deg < 1.01 * smallest_deg).mean()) > 0.2:
        yield f"{share:.0%} of the reliable fields have the least sigma allowed, {smallest_deg:.2g} deg."
    if _sees_own_side(fields):
        yield (
            "Each hemisphere's fields lie in its own side of the visual field, where they should lie in the "
            "other. The stimulus was probably seen mirrored, or the image's left and right are swapped."
        )


def _sees_own_side(fields: Fields) -> bool:
    layout, x_deg = fields.layout, fields.table.x_deg.to_numpy()
    if isinstance(layout, Grid):
        rightwards = apply_affine(layout.affine, fields.voxels)[:, 0] * (sorted(layout.shape)[1] > 1)
    else:
        sides = [{CORTEX["L"]: -1.0, CORTEX["R"]: 1.0}.get(part.structure, 0.0) for part in layout.parts]
        rightwards = np.repeat(sides, [len(part.indices) for part in layout.parts])[fields.voxels[:, 0]]
    left, right = (rightwards[fields.reliable & (sign * x_deg > 1)] for sign in (-1, 1))
    return min(len(left), len(right)) >= _FEW and bool(np.quantile(left, 0.8) < np.quantile(right, 0.2))


def _methods(fields: Fields) -> str:
    data, settings, n_runs = fields.data, fields.settings, len(fields.data.recordings)
    confounds = ", ".join(dict.fromkeys(name for own in data.recordings for name in own.confound_names))
    delay = f"whose delay ({fields.delay_s:+.1f} s in the clearest units) was fitted for each unit"
    hrf = {
        "fitted": f"{delay}, and whose width ({fields.width:.2f} of the usual) was learnt from the "
        "clearest units as a function of delay",
        "delay": delay,
        "canonical": "of the usual delay and width",
    }[settings.hrf]
    sentences = [
        "The BOLD images are simulated." * data.simulated,
        *(data.preprocessing or [AS_GIVEN]),
        f"They were smoothed by {fields.smooth_mm:g} mm (FWHM)." if fields.smooth_mm else "",
        "Each unit's receptive field is an isotropic Gaussian with a positive gain (Dumoulin and Wandell, "
        "2008)"
        + ", whose response is raised to a fitted power (Kay and others, 2013)"
        * (settings.model == "compressive")
        + f", convolved with a double-gamma HRF {hrf}.",
        f"It was fitted to {n_runs} run{'s' * (n_runs > 1)} by a grid search and Levenberg-Marquardt "
        "descent, under weak priors.",
        "R² is of the variance left by each run's linear trend and cosines up to 0.01 Hz"
        + f", and by {confounds}" * bool(confounds)
        + ".",
        "Held-out R² predicts the odd runs from the even ones, and the reverse." * (n_runs > 1),
        f"Gain is in {'the units of the images' if fields.centred else 'percent signal change'}.",
    ]
    return " ".join(filter(None, sentences))
