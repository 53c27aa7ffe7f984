"""Population receptive fields from arrays, from image files, or from a study's logs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from striate.analysis.brain import brain_voxels
from striate.analysis.design import nuisance_basis
from striate.analysis.fmriprep import find_input
from striate.analysis.jobs import open_jobs
from striate.analysis.options import InputOptions
from striate.analysis.prf.fitting import Model
from striate.analysis.prf.forward import Timing
from striate.analysis.prf.inputs import PrfInput, from_files, from_job
from striate.analysis.prf.results import Fields, report_fields
from striate.analysis.prf.stimulus import check_apertures, from_apertures
from striate.analysis.scans import log_of
from striate.analysis.sections import Section
from striate.analysis.series import load_series, threads
from striate.analysis.volumes import Singles, Voxels, all_voxels
from striate.protocols.analyses.prf import PrfSettings
from striate.protocols.errors import StriateError
from striate.protocols.regressors import drift_basis
from striate.protocols.settings import validate
from striate.protocols.study import Study

_BLOCK = 2048
_N_SAMPLED = 10_000
_MIN_DOF = 12
type _Paths = Path | str | Sequence[Path | str]


@dataclass(frozen=True)
class PrfResult:
    table: pd.DataFrame
    """As in prf.tsv."""
    section: Section


def fit_fields(
    bold: Sequence[NDArray[Any]],
    apertures: Sequence[NDArray[Any]],
    extent_deg: Sequence[float],
    tr_s: float,
    **options: object,
) -> pd.DataFrame:
    """A row for each unit of `bold`, a list of runs, each (volumes, units). `options` are `PrfSettings`.

    `apertures` lists one array, (volumes, rows, columns), for each run or for all. Gain is in the data's
    units.
    """
    settings, runs = (
        validate(PrfSettings, options, "fit_fields"),
        [np.asarray(run, np.float32) for run in bold],
    )
    if len({run.shape[1:] for run in runs}) != 1 or runs[0].ndim != 2 or len(apertures) not in (1, len(runs)):
        raise StriateError(
            "Give a list of runs, each volumes x units, and a list of apertures: one for each or for all."
        )
    apertures = list(apertures) * (len(runs) // len(apertures))
    for number, (run, own) in enumerate(zip(runs, apertures, strict=True), start=1):
        check_apertures(own, extent_deg, len(run), "The array of apertures", f"run {number}")
    with np.errstate(invalid="ignore"):
        usable = np.flatnonzero(
            np.all([np.isfinite(spread := np.ptp(run, axis=0)) & (spread > 0) for run in runs], axis=0)
        )
    if not (len(usable) and tr_s > 0):
        raise StriateError(
            f"The TR is {tr_s:g} s and {len(usable)} units vary in every run. Both must be above 0."
        )

    def at(units: NDArray[np.intp]) -> list[Singles]:
        return [(own := run.take(units, axis=1)) - own.mean(axis=0) for run in runs]

    timings = _checked([Timing(tr_s, 0.0, drift_basis(len(run), tr_s)) for run in runs], "These runs")
    with threads() as workers:
        model = Model(
            from_apertures(apertures, extent_deg),
            timings,
            settings,
            at(usable[:: -(-len(usable) // _N_SAMPLED)]),
        )
        parts = workers.map(
            lambda units: model.fit(at(units)), np.array_split(usable, -(-len(usable) // _BLOCK))
        )
        return pd.concat(parts).set_axis(usable).reindex(range(runs[0].shape[1]))


def fit_prf(
    bold: _Paths,
    apertures: _Paths,
    extent_deg: Sequence[float],
    out: Path | str,
    *,
    tr_s: float | None = None,
    mask: Path | str | None = None,
    progress: Callable[[float], None] = lambda share: None,
    **options: object,
) -> PrfResult:
    """Fit the images `bold`, one run each, and write prf.tsv, maps and figures into `out`.

    `options` are `PrfSettings`, `smooth_mm` and `confounds`. Nothing here corrects motion or slice timing.
    """
    settings, reading = _split(options, {})
    data = from_files(_listed(bold), _listed(apertures), extent_deg, tr_s, reading)
    layout, own_mask = data.recordings[0].header.grid, Path(mask) if mask else None
    fields = fit_input(data, settings, own_mask, reading.smooth_mm, progress)
    # With no mask, the rows are the whole image's, so that they need no file to be placed.
    return _finish(fields, Path(out), "", fields.mask if mask else all_voxels(layout.shape))


def fit_study_prf(
    bids: Path | str,
    out: Path | str,
    *,
    task: str | None = None,
    subs: Sequence[str] = (),
    mask: Path | str | None = None,
    derivatives: Path | str | None = None,
    tell: Callable[[str], None] = lambda message: None,
    progress: Callable[[float], None] = lambda share: None,
    **options: object,
) -> list[PrfResult]:
    """Fit each participant's runs of a sweeping bar, as the logs describe them.

    `options` are `PrfSettings`, which override those of study.toml, and `InputOptions`.
    """
    study, folder = Study(bids), Path(derivatives) if derivatives else None
    stored = study.settings.prf.model_dump() if study.settings_file.is_file() else {}
    settings, reading = _split(options, stored)
    jobs = open_jobs(bids, task or _bar_task(study.root, subs, folder), subs, folder, reading, tell)
    results: list[PrfResult] = []
    for job, data in [(job, from_job(job)) for job in jobs]:
        fields = fit_input(
            data,
            settings,
            Path(mask) if mask else None,
            reading.smooth_mm,
            lambda share: progress((len(results) + share) / len(jobs)),
        )
        results.append(_finish(fields, Path(out), f"{job.stem}_", fields.mask))
        results[-1].section.headline = f"sub-{job.sub}: {results[-1].section.headline}"
    return results


def fit_input(
    data: PrfInput,
    settings: PrfSettings,
    mask: Path | None,
    smooth_mm: float | None,
    progress: Callable[[float], None],
) -> Fields:
    recordings = data.recordings
    timings = [Timing(own.tr_s, own.start_s, nuisance_basis(own)) for own in recordings]
    _checked(timings, f"The runs beside {recordings[0].header.path}")
    voxels = brain_voxels(recordings, mask)
    with threads() as workers, load_series(recordings, voxels, smooth_mm, workers) as series:
        model = Model(data.stimulus, timings, settings, list(map(series.sample_in_time, range(len(timings)))))
        parts, blocks = [], series.blocks
        for part in workers.map(lambda units: model.fit(series.block_in_time(units)), blocks):
            parts.append(part)
            progress(len(parts) / len(blocks))
        table = pd.concat(parts, ignore_index=True)
        best = int(table.r2.argmax())
        block = next(block for block in blocks if best < block.stop)
        example = model.traces([run[:, [best - block.start]] for run in series.block_in_time(block)])
        return Fields(
            table,
            data,
            settings,
            voxels,
            series.voxels,
            series.mean,
            series.centred,
            smooth_mm,
            model.delay_s,
            model.width,
            np.vstack(example),
        )


def _finish(fields: Fields, out: Path, prefix: str, rows: Voxels) -> PrfResult:
    return PrfResult(*report_fields(fields, out, prefix, rows, {}))


def _checked(timings: list[Timing], name: str) -> list[Timing]:
    if (dof := min(len(own.nuisance) - own.nuisance.shape[1] for own in timings)) < _MIN_DOF:
        raise StriateError(
            f"{name} include one with {dof} volumes beyond its drift and confounds; a fit needs {_MIN_DOF}."
        )
    return timings


def _split(options: dict[str, object], stored: dict[str, Any]) -> tuple[PrfSettings, InputOptions]:
    reading = {
        name: value for name, value in options.items() if name in ("smooth_mm", "confounds", "space", "skip")
    }
    own = {name: value for name, value in options.items() if name not in reading}
    return validate(PrfSettings, stored | own, "prf"), validate(InputOptions, reading, "prf")


def _listed(paths: _Paths) -> list[Path]:
    if not paths:
        raise StriateError("Give at least one image and one file of apertures.")
    return [Path(paths)] if isinstance(paths, Path | str) else [Path(path) for path in paths]


def _bar_task(root: Path, subs: Sequence[str], derivatives: Path | None) -> str:
    tasks = {
        task
        for (_, task), runs in find_input(root, None, subs, derivatives)[1].items()
        if any((log := log_of(run)) and not log.practice and log.design == "retinotopy" for run in runs)
    }
    if len(tasks) != 1:
        raise StriateError(
            f"{root} has logs of {len(tasks)} tasks with a sweeping bar. "
            + (
                f"Give --task one of: {', '.join(sorted(tasks))}."
                if tasks
                else "Give images and --apertures."
            )
        )
    return tasks.pop()
