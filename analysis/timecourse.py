"""From a BIDS dataset to each condition's response over time in some regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from striate.analysis.design import timed_run
from striate.analysis.jobs import Job, open_jobs
from striate.analysis.layouts import read_region
from striate.analysis.models.timecourses import event_averages, fit_fir
from striate.analysis.options import InputOptions
from striate.analysis.series import load_series, threads
from striate.analysis.trials import Flags
from striate.protocols.errors import StriateError
from striate.protocols.files import FORMAT_VERSION, software_versions, write_json
from striate.protocols.plotting import new_figure, save_figure
from striate.protocols.settings import validate
from striate.protocols.tables import write_table

MAX_COLUMNS = 1000
_BEFORE_S, _AFTER_S = 2.0, 20.0
_N_NAMED = 10


class TimecourseOptions(InputOptions):
    window_s: float | None = Field(None, gt=0, le=600)
    """How long after an onset to follow the response. None: 20 s beyond the longest trial."""
    step_s: float | None = Field(None, ge=0.05, le=60)
    """The spacing of the estimates. None: the TR."""


@dataclass(frozen=True)
class TimecourseResult:
    table: pd.DataFrame
    file: Path
    figure: Path
    warnings: list[str]


def fit_timecourses(
    bids: Path | str,
    task: str,
    out: Path | str,
    regions: Sequence[Path | str] | Path | str,
    *,
    subs: Sequence[str] = (),
    derivatives: Path | str | None = None,
    tell: Callable[[str], None] = lambda message: None,
    **options: object,
) -> list[TimecourseResult]:
    """FIR responses and event-related averages of each region's mean. `options` are `TimecourseOptions`.

    Onsets are used as listed, plus `latency_s` if it is given, so that a logging fault shows.
    """
    settings = validate(TimecourseOptions, options, "timecourse")
    paths = [Path(path) for path in ([regions] if isinstance(regions, str | Path) else regions)]
    if not paths or len({path.name for path in paths}) < len(paths):
        raise StriateError("Give one or more regions, in files of different names, with --region.")
    results = []
    for job in open_jobs(bids, task, subs, derivatives, settings, tell):
        image = job.scans[0].header
        masks = {path.name: read_region(path, image.grid, image.path) for path in paths}
        tell(f"sub-{job.sub}: reading {len(job.scans)} runs")
        table = _fit(job, masks, settings)
        warnings = [*job.notes, *dict.fromkeys(warning for scan in job.scans for warning in scan.warnings)]
        if table.fir.isna().any():
            warnings.append(
                "Some FIR values are n/a: the trials are too regular to pull those lags apart. "
                "Try a shorter --window or a longer --step."
            )
        file = Path(out) / f"{job.stem}_timecourse.tsv"
        write_table(file, table.round(5))
        record = {"format_version": FORMAT_VERSION, "simulated": job.scans[0].simulated, "warnings": warnings}
        write_json(
            file.with_suffix(".json"),
            record | {"options": settings.model_dump(), "software": software_versions("scipy")},
        )
        save_figure(file.with_suffix(".png"), _figure(table, job.scans[0].simulated))
        results.append(TimecourseResult(table, file, file.with_suffix(".png"), warnings))
    return results


def _fit(job: Job, masks: dict[str, Flags], options: TimecourseOptions) -> pd.DataFrame:
    names = np.unique(np.concatenate([scan.trials.trial_type for scan in job.scans]))
    step_s = options.step_s or max(scan.tr_s for scan in job.scans)
    window_s = options.window_s or _AFTER_S + max(scan.trials.duration_s.max() for scan in job.scans)
    lags_s = step_s * np.arange(-np.ceil(_BEFORE_S / step_s), np.ceil(window_s / step_s - 1e-9) + 1)
    if len(names) * len(lags_s) > MAX_COLUMNS:
        raise StriateError(
            f"{job.scans[0].events}: {len(names)} conditions at {len(lags_s)} lags are too many; the limit "
            f"is {MAX_COLUMNS:,} in all. Lower --window, raise --step, or group conditions with "
            "--condition-column."
        )
    if not len(inside := np.argwhere(np.any(list(masks.values()), axis=0))):
        raise StriateError(f"{next(iter(masks))} is empty. Give a region with some units in it.")
    with threads() as workers, load_series(job.scans, inside, options.smooth_mm, workers) as series:
        shares = np.array([mask[tuple(series.voxels.T)] for mask in masks.values()], np.float32).T
        n_units = shares.sum(axis=0)
        if not n_units.all():
            raise StriateError(
                f"{list(masks)[n_units.argmin()]} holds no usable unit of {job.scans[0].header.path}."
            )
        # As if the raw signal were averaged, so that dim voxels at the brain's edge cannot swamp the rest.
        weights = shares if series.centred else shares * series.mean[:, None]
        weights = weights / weights.sum(axis=0)
        means = [np.zeros((scan.n_volumes, len(masks)), np.float32) for scan in job.scans]
        for units in series.blocks:
            for mean, run in zip(means, series.block(units), strict=True):
                mean += run @ weights[units]
    runs = [timed_run(scan, options.latency_s or 0.0) for scan in job.scans]
    members = [scan.trials.members(names) for scan in job.scans]
    index = pd.MultiIndex.from_product(
        [list(masks), names, lags_s.round(6)], names=["region", "trial_type", "time_s"]
    )
    table = index.to_frame(index=False).assign(
        n_units=np.repeat(n_units.astype(int), len(names) * len(lags_s))
    )
    for name, estimator in (("fir", fit_fir), ("average", event_averages)):
        found = estimator(runs, members, means, lags_s)
        table[name], table[f"{name}_se"] = (
            np.moveaxis(own, 2, 0).ravel() for own in (found.response, found.standard_error)
        )
    return table


def _figure(table: pd.DataFrame, simulated: bool) -> Figure:
    regions = table.groupby("region", sort=False)
    with new_figure(2.9 * len(regions)) as figure:
        subfigures = figure.subfigures(len(regions), squeeze=False)[:, 0]
        for subfigure, (region, rows) in zip(subfigures, regions, strict=True):
            subfigure.suptitle(f"{region}{' (simulated)' * simulated}", fontweight="bold")
            row = subfigure.subplots(1, 2, sharey=True)
            for axes, kind, title in zip(
                row, ("fir", "average"), ("FIR", "Event-related average"), strict=True
            ):
                axes.axhline(0, color="0.8", lw=0.8)
                for _, own in rows.groupby("trial_type"):
                    axes.plot(own.time_s, own[kind], lw=1.3)
                    axes.fill_between(
                        own.time_s,
                        *(own[kind] + sign * own[f"{kind}_se"] for sign in (-1, 1)),
                        alpha=0.2,
                        lw=0,
                    )
                axes.set(title=title, xlabel="Time from onset (s)")
            row[0].set_ylabel("Signal change")
            if len(names := sorted(set(rows.trial_type))) <= _N_NAMED:
                row[1].legend(row[1].lines[1:], names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure
