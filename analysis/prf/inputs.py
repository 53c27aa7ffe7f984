"""The runs of a fit and their stimulus, from files that the user names or from a study's logs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from striate.analysis import fmriprep
from striate.analysis.bids import sidecar_values
from striate.analysis.jobs import Job
from striate.analysis.layouts import Image, open_image
from striate.analysis.options import InputOptions
from striate.analysis.prf.stimulus import Stimulus, check_apertures, from_apertures, from_bars
from striate.analysis.scans import SIMULATED_KEY, Recording, check_smoothing, confounds_beside
from striate.analysis.surfaces import both_hemispheres
from striate.analysis.timing import seconds
from striate.analysis.volumes import Header, reading
from striate.localizers.retinotopy import BAR, BAR_COLUMNS
from striate.protocols.errors import StriateError
from striate.protocols.files import read_json
from striate.protocols.tables import numbers, read_table

_TR_RANGE_S = (0.05, 20.0)


@dataclass(frozen=True)
class PrfInput:
    recordings: list[Recording]
    stimulus: Stimulus
    simulated: bool
    preprocessing: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def from_job(job: Job) -> PrfInput:
    """The bars are those of the events files, at their measured times."""
    tables, recordings = [], []
    for scan in job.scans:
        table = read_table(scan.events, ["onset", "duration", "trial_type", *BAR_COLUMNS])
        table = table[table.trial_type == BAR]
        bars = pd.DataFrame(
            {name: numbers(table, name, scan.events) for name in ("onset", "duration", *BAR_COLUMNS)}
        )
        if bars.empty or bars.isna().any(axis=None):
            raise StriateError(
                f"{scan.events} lacks the place of some or all bars. Rebuild it: striate recover."
            )
        removed_s, start_s = scan.start_s // scan.tr_s * scan.tr_s, scan.start_s % scan.tr_s
        tables.append(bars.assign(onset=bars.onset - removed_s))
        recordings.append(
            Recording(scan.header, scan.n_volumes, scan.tr_s, start_s, scan.confounds_file, scan.brain_mask)
        )
    return PrfInput(
        recordings,
        from_bars(tables, [scan.n_volumes for scan in job.scans], [scan.tr_s for scan in job.scans]),
        job.scans[0].simulated,
        job.scans[0].preprocessing,
        list(dict.fromkeys([*job.notes, *(warning for scan in job.scans for warning in scan.warnings)])),
    )


def from_files(
    bold: Sequence[Path],
    apertures: Sequence[Path],
    extent_deg: Sequence[float],
    tr_s: float | None,
    options: InputOptions,
) -> PrfInput:
    images, warnings = [open_image(paths) for paths in both_hemispheres(bold)], []
    if len(apertures) not in (1, len(images)):
        raise StriateError(
            f"There are {len(apertures)} aperture files for {len(images)} runs. Give one for each, or one "
            "for all."
        )
    recordings, sidecars = [], [_sidecar(image.path) for image in images]
    for image, values in zip(images, sidecars, strict=True):
        images[0].grid.check(image.grid, images[0].path, image.path)
        check_smoothing(image, options.smooth_mm)
        own_tr_s, warning = _repetition_time(image, values, tr_s)
        warnings += warning
        recordings.append(
            Recording(
                image,
                image.n_volumes,
                own_tr_s,
                (seconds(values, "StartTime", image) or 0.0) % own_tr_s,
                confounds_beside(image, image.n_volumes, options.confounds),
                fmriprep.brain_mask(image.path) if isinstance(image, Header) else None,
            )
        )
    paths = list(apertures) * (len(images) // len(apertures))
    arrays = {path: _load(path) for path in apertures}
    for path, image in zip(paths, images, strict=True):
        check_apertures(arrays[path], extent_deg, image.n_volumes, path, image.path)
    stimulus = from_apertures([arrays[path] for path in paths], extent_deg)
    return PrfInput(recordings, stimulus, any(SIMULATED_KEY in own for own in sidecars), [], warnings)


def _load(path: Path) -> NDArray[Any]:
    with reading(path, "NumPy .npy"):
        return np.asarray(np.lib.format.open_memmap(path, "r"))  # type: ignore[no-untyped-call]


def _sidecar(image: Path) -> dict[str, Any]:
    image = image.absolute()
    for root in image.parents[2:4] if image.name.startswith("sub-") else ():
        if (root / "dataset_description.json").is_file():
            return sidecar_values(root, image)
    own = image.with_name(f"{image.name.partition('.')[0]}.json")
    return read_json(own) if own.is_file() else {}


def _repetition_time(image: Image, values: dict[str, Any], given_s: float | None) -> tuple[float, list[str]]:
    """A TR that was typed overrides the header's, which converters often leave at 1 s."""
    sidecar_s = seconds(values, "RepetitionTime", image)
    if (tr_s := given_s if given_s is not None else sidecar_s or image.tr_s) is None:
        raise StriateError(f"{image.path} states no TR. Give --tr, in seconds.")
    if not _TR_RANGE_S[0] <= tr_s <= _TR_RANGE_S[1]:
        raise StriateError(f"The TR of {image.path} is given as {tr_s:g} s. Give --tr, in seconds.")
    if sidecar_s and not math.isclose(tr_s, sidecar_s, rel_tol=1e-2):
        raise StriateError(
            f"--tr is {tr_s:g} s, but the sidecar of {image.path} says {sidecar_s:g} s. Correct the wrong "
            "one."
        )
    if image.tr_s and not math.isclose(tr_s, image.tr_s, rel_tol=1e-2):
        return tr_s, [f"The header of {image.path.name} gives a TR of {image.tr_s:g} s; {tr_s:g} s was used."]
    return tr_s, []
